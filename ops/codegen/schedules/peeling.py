"""Peels the borders off a large nest that concatenates, as a roll or a pad does.

It takes a nest, and gives smaller nests that cover the same points. A concatenation checks at every
point which of its pieces the point lies in. In the interior, which is nearly all of the work, the
answer is always the same, so the interior's nest needs no checks.

For example, `x + concat([x[:, 1:], x[:, :1]], axis=1)` on 8192 columns can become an interior,
which computes `x[i, j] + x[i, j + 1]` for j below 8176, and a border of 16 columns that keeps the
checks. Each part is one more launch, so the parts are used only if they are estimated to be
quicker.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod

from cuelist.engine.ir.affine import Access, Affine, Box, ranges_of
from cuelist.engine.ir.nest import BoundNest, Index, Load, Nest, Select, Store
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ALIGNMENT, round_up
from cuelist.engine.passes.fusion.canonicalization import canonicalize
from cuelist.ops.codegen.schedules.by_class import best_schedule
from cuelist.ops.codegen.schedules.cost import FITTED

FEWEST_POINTS = 1 << 20  # in a smaller nest, the borders' launches cost more than the checks
SMALLEST_INTERIOR = 0.75  # an axis is peeled only if the interior keeps this fraction of it


@lru_cache(maxsize=256)
def quickest_parts(nest: Nest, target: Target) -> tuple[float, Sequence[BoundNest]]:
    """Return the nest's estimate in microseconds, and its parts, or none if it is quicker whole.

    The parts' slots and scalars are numbered as in `nest`, not as in the program.
    """
    whole, parts = best_schedule(nest, target).microseconds, _parts(nest, target)
    if len(parts) > 1:
        *borders, interior = [best_schedule(part.nest, target).microseconds for part in parts]
        # The borders are independent of each other, so they and their launches partly overlap.
        peeled = interior + max(borders) + FITTED.launch_microseconds * len(borders) / 2
        if peeled < whole:
            return peeled, parts
    return whole, ()


def _parts(nest: Nest, target: Target) -> list[BoundNest]:
    """Return the borders and then the interior, or at most one nest if nothing can be peeled."""
    boxes = [node.box for node in nest.nodes if isinstance(node, Select)]
    points = prod(nest.extents)
    if not boxes or nest.reductions or points < FEWEST_POINTS or target.resident_threads:
        return []
    # Every store must be direct and cover all the points, so that no two parts write one element.
    if any(access.table or nest.volume(access.address.axes) < points for access, _ in nest.stores):
        return []
    sides = [side for box in (*boxes, *[access.box for access in nest.accesses]) for side in box]
    inside, windows = ranges_of(nest.extents), []
    for axis, extent in enumerate(nest.extents):
        # The interior is the longest stretch of the axis that no box starts or stops in.
        cuts = sorted({0, extent, *[cut for side in sides if side[0] == axis for cut in side[1:]]})
        start, stop = max(pairwise(cuts), key=lambda gap: gap[1] - gap[0])
        # Its ends are aligned, so that it can still use vectors.
        start = round_up(start, ALIGNMENT)
        stop = stop if stop == extent else min(stop, extent - 2) // ALIGNMENT * ALIGNMENT
        if stop - start >= SMALLEST_INTERIOR * extent:
            borders = filter(None, (range(start), range(stop, extent)))
            windows += [[*inside[:axis], border, *inside[axis + 1 :]] for border in borders]
            inside[axis] = range(start, stop)
    return [_restricted_to(nest, window) for window in (*windows, inside)]


def _restricted_to(nest: Nest, window: Sequence[range]) -> BoundNest:
    """Return the nest for the points within `window`, with its indices starting from 0 again."""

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

    nodes, replaced = list(nest.nodes), {}
    unused = set()  # the loads whose boxes miss the window, and the nodes that depend on them
    for number, node in enumerate(nest.nodes):
        if isinstance(node, Select):
            # A selection that always goes one way in the window is replaced by that argument.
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
    return canonicalize(list(map(len, window)), nodes, replaced, stores)
