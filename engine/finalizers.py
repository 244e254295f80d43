"""Finalizers that run no Python code. Ctrl-C that lands in a `__del__` is lost, with its work."""

import gc
from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import ref


class Lease(ref[Any]):
    """While kept alive, `Lease(owner, spares.append)` brings `value` back when its owner dies."""

    __slots__ = ("value",)
    value: Any


class Releases(deque[Callable[[], object]]):
    """Calls that wait until the work started so far has ended."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[int, _Release] = {}

    def after_death(self, owner: object, call: Callable[[], object]) -> None:
        release = _Release(owner, self.append)
        release.call, release.waiting = call, self._waiting
        self._waiting[id(release)] = release

    def clear(self) -> None:
        super().clear()
        self._waiting.clear()


class _Release(ref[Any]):
    __slots__ = ("call", "waiting")
    call: Callable[[], object]
    waiting: dict[int, "_Release"]

    def __call__(self) -> None:
        self.waiting.pop(id(self), None)
        self.call()


class NoCollections:
    """Pauses the garbage collector. Planning makes many objects and no cycles, and collecting among
    them is slower than linear.
    """

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *exception: object) -> None:
        if self._was_enabled:
            gc.enable()
