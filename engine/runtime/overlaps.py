"""Groups ranges of bytes that overlap, directly or through other ranges.

It takes half-open ranges that each carry an item. It gives each group, or *run*, as its first byte
and its items from the lowest to the highest::

    [(0, 8, a), (16, 24, b), (4, 12, c)]  ->  [(0, [a, c]), (16, [b])]
"""

from collections.abc import Iterable
from operator import itemgetter
from typing import TypeVar

Item = TypeVar("Item")
_ENDS = itemgetter(0, 1)


def overlapping_runs(spans: Iterable[tuple[int, int, Item]]) -> list[tuple[int, list[Item]]]:
    """Returns the runs in ascending order. Ranges that merely touch do not overlap."""
    runs: list[tuple[int, list[Item]]] = []
    end = 0
    for low, high, item in sorted(spans, key=_ENDS):
        if not runs or low >= end:
            runs.append((low, []))
            end = high
        runs[-1][1].append(item)
        end = max(end, high)
    return runs
