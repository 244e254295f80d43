"""Recognises the fusions that pay whatever the tiling, so that no schedule need be searched.

Each function takes a draft before and after a command has joined it. It gives True if the fusion
pays, and False if only the cost model can tell. In `(x * 2).sum()`, for example, each product is
computed once either way, and fusing saves a launch.
"""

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
CLEAR_SHARE = 0.75  # of the cost of storing. Repeated work that costs more is a close call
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
    points = prod(after.extents)
    size = loads[0].region(before.extents).layout.size if loads else result.layout.size
    return size >= points or points <= LAUNCH_BOUND_POINTS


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
    more_points = max(0, len(loads) * prod(after.extents) - size)
    more_reads = max(0, sum(load.region(after.extents).layout.size for load in loads) / size - 1)
    more_bytes = sum(leaf.layout.nbytes for leaf in cone.leaves) - result.layout.nbytes
    repeated = roofline.repeating(element_wise(cone), len(cone.leaves), more_points, target)
    repeated += roofline.moving(more_reads * more_bytes, target)
    return repeated < CLEAR_SHARE * roofline.round_trip(result.layout.nbytes, target)


def reduces_side_by_side(before: Draft, after: Draft) -> bool:
    """Whether a small nest only gains more reductions like those that it has.

    They all bind the same axes, none waits for another, and every store has just the other axes.
    So the nest keeps its loops, and nothing is computed twice.
    """
    if before.is_pointwise or after.extents != before.extents:
        return False
    if prod(after.extents) > MAX_SIDE_BY_SIDE_POINTS:
        return False
    bound = _common_axes_of_reductions(after)
    if bound is None:
        return False
    loaded = {load.slot for load in (*after.open_loads, *after.settled_loads)}
    free = tuple([axis for axis in range(len(after.extents)) if axis not in bound])
    return all(
        store.address.axes == free and not store.table and store.slot not in loaded
        for store in after.stores
    )


def element_wise(cone: Cone) -> list[Command]:
    return [command for command in cone.commands if not fusible(command).reduces]


def _common_axes_of_reductions(draft: Draft) -> Shape | None:
    """None if they bind different axes, or if one needs another's total."""
    reductions = [node for node in draft.nodes if isinstance(node, Reduce)]
    if len({node.axes for node in reductions}) != 1:
        return None
    waiting, seen = [number for node in reductions for number in node.arguments], set()
    while waiting:
        if (number := waiting.pop()) not in seen:
            seen.add(number)
            if isinstance(node := draft.nodes[number], Reduce):
                return None
            waiting += [draft.replaced[number]] if number in draft.replaced else node.arguments
    return reductions[0].axes


def _works_in_place(command: Command, draft: Draft) -> bool:
    slots = {slot for slot, _ in command.reads}
    return any(store.slot in slots for store in draft.stores)
