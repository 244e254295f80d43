"""A dictionary that forgets its oldest entries."""

from collections import deque
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedCache(dict[Key, Value], Generic[Key, Value]):
    """It holds at most `most_entries`, whose weights add up to at most `most_weight`."""

    def __init__(self, most_entries: int, most_weight: int = 0) -> None:
        self._most_entries, self._most_weight = most_entries, most_weight
        self._ages: deque[tuple[Key, int]] = deque()
        self._weight = 0

    def remember(self, key: Key, value: Value, weight: int = 0) -> Value:
        """Adds a new key, unless it would push out more than a quarter of the others."""
        if 4 * weight <= self._most_weight:
            self._ages.append((key, weight))
            self._weight += weight
            self[key] = value
            while len(self._ages) > self._most_entries or self._weight > self._most_weight:
                oldest, its_weight = self._ages.popleft()
                self._weight -= its_weight
                self.pop(oldest, None)
        return value

    def clear(self) -> None:
        super().clear()
        self._ages.clear()
        self._weight = 0
