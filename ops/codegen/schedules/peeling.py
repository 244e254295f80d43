"""Peels the borders off a nest that concatenates, as a roll or a pad does. The interior, which is
nearly all of the work, then needs no guards.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod

from cuelist.engine.ir.affine import Access, Affine, Box, ranges_of
from cuelist.engine.ir.nest import BoundNest, Index, Load, Nest, Select, Store
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ALIGNMENT, round_up
from cuelist.engine.passes.fusion.finishing import finish
from cuelist.ops.codegen.schedules.by_class import best_schedule
from cuelist.ops.codegen.schedules.cost import FITTED

FEWEST_POINTS = 1 << 20  # below this, the borders' launches cost more than the guards
SMALLEST_INTERIOR = 0.75  # of an axis


@lru_cache(maxsize=256)
def quickest_parts(nest: Nest, target: Target) -> tuple[float, Sequence[BoundNest]]:
    """The nest's microseconds, and its parts in its own slots. It has none if whole is quicker."""
    whole, parts = best_schedule(nest, target).microseconds, _parts(nest, target)
    if len(parts) > 1:
        *borders, interior = [best_schedule(part.nest, target).microseconds for part in parts]
        peeled = interior + max(borders) + FITTED.launch_microseconds * len(borders) / 2
        if peeled < whole:
            return peeled, parts
    return whole, ()


def _parts(nest: Nest, target: Target) -> list[BoundNest]:
    """The interior comes last."""
    boxes = [node.box for node in nest.nodes if isinstance(node, Select)]
    points = prod(nest.extents)
    if not boxes or nest.reductions or points < FEWEST_POINTS or target.resident_threads:
        return []
    if any(access.table or nest.volume(access.address.axes) < points for access, _ in nest.stores):
        return []
    sides = [side for box in (*boxes, *[access.box for access in nest.accesses]) for side in box]
    inside, windows = ranges_of(nest.extents), []
    for axis, extent in enumerate(nest.extents):
        cuts = sorted({0, extent, *[cut for side in sides if side[0] == axis for cut in side[1:]]})
        start, stop = max(pairwise(cuts), key=lambda gap: gap[1] - gap[0])
        start = round_up(start, ALIGNMENT)  # so that the interior keeps its vectors
        stop = stop if stop == extent else min(stop, extent - 2) // ALIGNMENT * ALIGNMENT
        if stop - start >= SMALLEST_INTERIOR * extent:
            borders = filter(None, (range(start), range(stop, extent)))
            windows += [[*inside[:axis], border, *inside[axis + 1 :]] for border in borders]
            inside[axis] = range(start, stop)
    return [_within(nest, window) for window in (*windows, inside)]


def _within(nest: Nest, window: Sequence[range]) -> BoundNest:
    def shifted(form: Affine) -> Affine:
        return Affine(form.at_corner(window), form.steps)

    def clipped(box: Box) -> Box:
        sides = [
            (
                axis,
                max(start - window[axis].start, 0),
                min(stop, window[axis].stop) - window[axis].start,
            )
            for axis, start, stop in box
        ]
        return tuple([side for side in sides if side[1:] != (0, len(window[side[0]]))])

    def is_outside(box: Box) -> bool:
        return any(start >= stop for _, start, stop in clipped(box))

    def moved(access: Access) -> Access:
        return access._replace(address=shifted(access.address), box=clipped(access.box))

    nodes, replaced, unused = list(nest.nodes), {}, set()  # no point of the window reads `unused`
    for number, node in enumerate(nest.nodes):
        if isinstance(node, Select):
            first, second = node.arguments
            nodes[number] = node._replace(box=clipped(node.box))
            if is_outside(node.box) or first in unused:
                replaced[number] = second
            elif not clipped(node.box) or second in unused:
                replaced[number] = first
            if replaced.get(number) in unused:
                unused.add(number)
        elif not unused.isdisjoint(node.arguments) or (
            isinstance(node, Load) and is_outside(node.access.box)
        ):
            unused.add(number)
        elif isinstance(node, Load):
            nodes[number] = node._replace(access=moved(node.access))
        elif isinstance(node, Index):
            nodes[number] = node._replace(form=shifted(node.form))
    stores = [Store(moved(access), arguments) for access, arguments in nest.stores]
    return finish(list(map(len, window)), nodes, replaced, stores)
