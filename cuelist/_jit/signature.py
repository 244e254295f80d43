"""What a trace rests on: the layouts of the arguments, how they overlap, and outer names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from cuelist._array.matrix import Matrix
from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.runtime.runtime import View

# For each matrix: the first one that shares its parameter, its layout there, and if it is writable.
Placement = tuple[tuple[int, Layout, bool], ...]


def placement(views: Sequence[View]) -> Placement:
    """Matrices that overlap share a parameter. Of their offsets only the alignment counts."""
    if len({view.buffer for view in views if not view.buffer.is_imported}) == len(views):
        return tuple([(n, _aligned(view.layout), view.writable) for n, view in enumerate(views)])
    spaces = [0 if view.buffer.is_imported else id(view.buffer) for view in views]
    layouts = [v.layout.shifted((v.buffer.address or 0) * v.buffer.is_imported) for v in views]
    found: dict[int, tuple[int, Layout, bool]] = {}
    first, start, end = -1, 0, 0
    for n in sorted(range(len(views)), key=lambda n: (spaces[n], layouts[n].span)):
        low, high = layouts[n].span
        if first < 0 or spaces[n] != spaces[first] or low >= end:
            first, start, end = n, round_down(low, ALIGNMENT), high
        end = max(end, high)
        found[n] = first, layouts[n].shifted(-start), views[n].writable
    return tuple([found[n] for n in range(len(views))])


def _aligned(layout: Layout) -> Layout:
    return layout.shifted(-round_down(layout.span[0], ALIGNMENT)) if layout.offset else layout


class OuterName(NamedTuple):
    """A matrix or a float that a function finds by name. Rebinding it calls for a new trace."""

    read: Callable[[], Any]
    value: Any

    def is_stale(self) -> bool:
        try:
            return self.read() is not self.value
        except (KeyError, ValueError):
            return True


def outer_names(function: Any, arguments: Sequence[Any]) -> list[OuterName]:
    """Its own globals and closure, and the attributes of objects that it takes, such as `self`."""
    owners = [*arguments, getattr(function, "__self__", function)]
    spaces = [(vars(x), list(vars(x))) for x in owners if hasattr(x, "__dict__")]
    if code := getattr(function, "__code__", None):
        spaces.append((function.__globals__, code.co_names))
    readers = [
        partial(space.__getitem__, n) for space, names in spaces for n in names if n in space
    ]
    cells = getattr(function, "__closure__", None) or ()
    readers += [partial(getattr, cell, "cell_contents") for cell in cells]
    found = []
    for read in readers:
        with suppress(ValueError):  # a cell may be empty
            if isinstance(value := read(), Matrix | float):
                found.append(OuterName(read, value))
    return found
