"""Recognises the fusions that pay whatever the tiling, so that no schedule need be searched.

Each function takes a draft before and after a command has joined it. It gives True if the fusion
pays, and False if only the cost model can tell. In `(x * 2).sum()`, for example, each product is
computed once either way, and fusing saves a launch.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

from cuelist.engine.ir.nest import Reduce
from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape
from cuelist.engine.passes.fusion import roofline
from cuelist.engine.passes.fusion.cones import Cone, Cones
from cuelist.engine.passes.fusion.draft import Draft
from cuelist.engine.passes.fusion.fusible import fusible

LAUNCH_BOUND_POINTS = 1 << 16  # up to here a launch costs more than its work
TINY_POINTS = 1 << 12
CLEAR_SHARE = 0.75  # of the cost of storing. Repeated work that costs more is a close call

# One block reduces so many elements sooner than a second launch starts. It takes several columns at
# once, to read whole sectors, and so has fewer threads for each.
SHORT_ROW, SHORT_COLUMN = 2048, 128

MAX_HELD_BYTES = 400  # of a row's totals and results. A thread's other registers are for loads
FEW_POINTS = 4  # a thread holds all of so short an axis, and so repeats nothing along it
MAX_SIDE_BY_SIDE_POINTS = 1 << 20  # beyond it, the registers of many totals may slow a kernel


def is_free(command: Command, before: Draft, after: Draft, cones: Cones) -> bool:
    """Whether it is element-wise work that nothing repeats, and that changes no schedule."""
    result, loads = command.writes[0], before.loads_of(command.writes[0])
    if fusible(command).reduces or len(loads) > 1:
        return False
    if not after.could_be_epilogue and (
        _works_in_place(command, after) or cones.of(command).anchor is not None
    ):
        return False
    if (points := prod(after.extents)) <= LAUNCH_BOUND_POINTS:
        return True
    return (loads[0].layout(before.extents) if loads else result.layout).size >= points


def is_cheap_to_repeat(
    command: Command, before: Draft, after: Draft, cones: Cones, target: Target
) -> bool:
    """Whether element-wise work costs clearly less than storing it, even if it and all that feeds
    it were computed anew by each of its loads, at every point of the nest.
    """
    cone, result = cones.of(command), command.writes[0]
    if fusible(command).reduces or cone.anchor is not None or after.extents != before.extents:
        return False
    if _works_in_place(command, after):
        return False
    if before.could_be_epilogue and not after.could_be_epilogue:
        slots = [load.slot for load in after.open_loads]
        if any(map(cones.could_be_epilogue, slots)):
            return False
    loads, size = before.loads_of(result), result.layout.size
    long = {axis for axis, extent in enumerate(after.extents) if extent > FEW_POINTS}
    points = sum(prod([after.extents[a] for a in long.union(load.address.axes)]) for load in loads)
    more_points = max(0, points - size)
    # Loads that move together along the long axes, as a stencil's do, share their cache lines.
    read: dict[Shape, int] = defaultdict(int)
    for load in loads:
        read[load.address.strides(long)] += load.layout(after.extents).size
    more_reads = max(0, sum(min(count / size, 1) for count in read.values()) - 1)
    more_bytes = sum([leaf.layout.nbytes for leaf in cone.leaves]) - result.layout.nbytes
    repeated = roofline.repeating(element_wise(cone), len(cone.leaves), more_points, target)
    repeated += roofline.moving(more_reads * more_bytes, target)
    return repeated < CLEAR_SHARE * roofline.round_trip(result.layout.nbytes, target)


def keeps_its_rows(before: Draft, after: Draft) -> bool:
    """Whether a nest gains only reductions that each block can finish for its own rows.

    They all bind the same axes and depend on all the others, so nothing is computed twice. Either
    the rows are short, as in a softmax, or the nest is small and already has such reductions, and
    none of them waits for another.
    """
    reductions = [node for node in after.nodes if isinstance(node, Reduce)]
    if after.extents != before.extents or len({node.axes for node in reductions}) != 1:
        return False
    totals = sum(node.dtype.itemsize * len(node.arguments) for node in reductions)
    if totals + sum(store.dtype.itemsize for store in after.stores) > MAX_HELD_BYTES:
        return False
    every, bound = tuple(range(len(after.extents))), reductions[0].axes
    free = tuple([axis for axis in every if axis not in bound])
    loaded = {load.slot for load in (*after.open_loads, *after.settled_loads)}
    if any(store.table or store.slot in loaded for store in after.stores):
        return False
    stored = {store.address.axes for store in after.stores}
    if not stored <= {free, every}:
        return False
    walks = [load.address for load in after.open_loads if load.address.axes == every]
    lies_along_rows = bool(walks) and all(1 in address.strides(bound) for address in walks)
    length = prod([after.extents[axis] for axis in bound])
    if length <= (SHORT_ROW if lies_along_rows else SHORT_COLUMN):
        return True
    is_small = not before.is_pointwise and prod(after.extents) <= MAX_SIDE_BY_SIDE_POINTS
    return is_small and stored == {free} and _are_independent(reductions, after)


def covers_all_points(reduction: Command, draft: Draft) -> bool:
    """Whether no point of the nest would repeat another's share of this reduction."""
    return reduction.reads[0].layout.size == prod(draft.extents)


def surely_has_a_tiling(draft: Draft) -> bool:
    """Pointwise work can give each point a thread, unless several would then share a store."""
    every = len(draft.extents)
    return draft.is_pointwise and all(len(store.address.steps) == every for store in draft.stores)


def is_tiny(draft: Draft) -> bool:
    """Whether it takes hardly longer than its launch, whatever its tiling."""
    return prod(draft.extents) <= TINY_POINTS and surely_has_a_tiling(draft)


def element_wise(cone: Cone) -> list[Command]:
    return [command for command in cone.commands if not fusible(command).reduces]


def _are_independent(reductions: Sequence[Reduce], draft: Draft) -> bool:
    waiting, seen = [number for node in reductions for number in node.arguments], set()
    while waiting:
        if (number := waiting.pop()) not in seen:
            seen.add(number)
            if isinstance(node := draft.nodes[number], Reduce):
                return False
            waiting += [draft.replaced[number]] if number in draft.replaced else node.arguments
    return True


def _works_in_place(command: Command, draft: Draft) -> bool:
    slots = {slot for slot, _ in command.reads}
    return any(store.slot in slots for store in draft.stores)
