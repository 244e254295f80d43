"""The part of a signature that describes the matrices: their layouts, and how they overlap.

A trace has one parameter, an address, for each group of matrices that overlap. So `f(x[0], x[1])`
and `f(x[2], x[5])` share a trace of two parameters if their alignments agree, while
`f(x[:-1], x[1:])` has one parameter, and the distance between the views is part of its signature.
"""

from collections.abc import Sequence
from functools import lru_cache

from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.runtime.overlaps import overlapping_runs
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.storage import Buffer
from cuelist.ops.elementwise.numpy_scalars import is_scalar

# For one matrix: the number of the first matrix that shares its parameter, its layout within that
# parameter, whether it is writable, and whether it is a scalar.
Place = tuple[int, Layout, bool, bool]
Placement = tuple[Place, ...]


def placement(views: Sequence[View]) -> Placement:
    """Returns the place of each matrix within its parameter.

    Offsets are reduced to what is left past an aligned address, since each call supplies that.
    """
    places: list[Place] = []
    firsts: dict[Buffer | None, int] = {}
    has_offsets = False
    for number, view in enumerate(views):
        buffer, layout = view.buffer, view.layout
        if buffer.is_imported:
            layout = layout.shifted(buffer.address or 0)
        first = firsts.setdefault(None if buffer.is_imported else buffer, number)
        places.append((first, layout, view.writable, not layout.shape and is_scalar(view)))
        has_offsets |= layout.offset != 0
    if len(firsts) < len(places):
        return _by_overlap(tuple(places))
    return tuple(
        [(n, _aligned(x), may, scalar) for n, x, may, scalar in places] if has_offsets else places
    )


@lru_cache(maxsize=256)
def _by_overlap(places: Placement) -> Placement:
    """Regroups matrices that share a buffer, so that only those that overlap share a parameter.

    In `places`, each names the first matrix in the same buffer. All imports count as one buffer.
    """
    found: dict[int, Place] = {}
    for owner in {first for first, *_ in places}:
        spans = [(*x.span, n) for n, (first, x, *_) in enumerate(places) if first == owner]
        for low, numbers in overlapping_runs(spans):
            start = round_down(low, ALIGNMENT)
            found |= {
                n: (numbers[0], places[n][1].shifted(-start), *places[n][2:]) for n in numbers
            }
    return tuple([found[n] for n in range(len(places))])


def _aligned(layout: Layout) -> Layout:
    return layout.shifted(-round_down(layout.span[0], ALIGNMENT)) if layout.offset else layout
