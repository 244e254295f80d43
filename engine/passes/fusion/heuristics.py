"""Rules that recognise fusions which pay under any tiling, and so spare the search for one.

A rule takes a group `before` and `after` a command has joined it. It gives True if the fusion
clearly pays. False does not reject the fusion: it leaves the decision to the cost model. In
`(x * 2).sum()`, for example, each product is computed once either way and fusing saves a launch, so
`is_free` accepts it.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

from cuelist.engine.ir.machine import GRAPH_LAUNCH
from cuelist.engine.ir.nest import Reduce, Term
from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape
from cuelist.engine.passes.fusion import roofline
from cuelist.engine.passes.fusion.fusible import element_wise, fusible
from cuelist.engine.passes.fusion.partial_group import PartialGroup
from cuelist.engine.passes.fusion.producers import ProducerAnalysis

LAUNCH_BOUND_POINTS = 1 << 16  # up to this size, a nest's launch costs more than its work
TINY_POINTS = 1 << 12  # up to this size, a pointwise nest's tiling hardly matters

# Repeated work clearly pays if it costs less than this share of storing. More is a close call.
MAX_REPEAT_SHARE = 0.75
SHORT_AXIS = 4  # one thread holds all of an axis up to this extent, so it repeats nothing along it

# One block reduces this many elements in less time than a second launch takes. A block that reduces
# columns takes several at once, to read whole sectors, and so has fewer threads for each.
SHORT_ROW, SHORT_COLUMN = 2048, 128

MAX_ROW_STATE_BYTES = 400  # of one row's accumulators and results. Loads need the other registers
MAX_MULTI_REDUCTION_POINTS = 1 << 20  # in a larger nest, the registers of many totals may slow it
LONG_NEST_POINTS, DWARFING_FACTOR = 1 << 24, 256

# An epilogue of up to so many nodes, with one store, can run on a product's accumulators.
MAX_LIGHT_EPILOGUE_NODES = 12
EPILOGUE_SLOWDOWN = 2  # few warps run a costly epilogue, so it has about half the peak rate
ACCESS_INSTRUCTIONS = 8  # for an epilogue's load or store of one element, its wait included


def is_free(
    command: Command, before: PartialGroup, after: PartialGroup, analysis: ProducerAnalysis
) -> bool:
    """Return whether the command is element-wise work that costs nothing extra in this group.

    That holds if each element is still computed only once, or if the nest is too small for repeats
    to matter.
    """
    result, loads = command.writes[0], before.loads_of(command.writes[0])
    if fusible(command).reduces or len(loads) > 1:
        return False
    # In a nest that is not plainly pointwise, an update in place limits the tilings. Such a nest
    # would also take the command away from an epilogue that it could have been in.
    if not after.could_be_epilogue and (
        _works_in_place(command, after) or analysis.of(command).anchor is not None
    ):
        return False
    if (points := prod(after.extents)) <= LAUNCH_BOUND_POINTS:
        return True
    elements = loads[0].layout(before.extents).size if loads else result.layout.size
    return elements >= points  # otherwise it is broadcast, and points would repeat each other


def is_cheap_to_repeat(
    command: Command,
    before: PartialGroup,
    after: PartialGroup,
    analysis: ProducerAnalysis,
    target: Target,
) -> bool:
    """Return whether inlining element-wise work is clearly cheaper than storing it, at worst.

    The worst case is that the command and its producers are computed anew for each load of its
    result, at every point of the nest.
    """
    producers, result = analysis.of(command), command.writes[0]
    if fusible(command).reduces or after.extents != before.extents:
        return False
    if producers.anchor is not None or _works_in_place(command, after):
        return False
    if before.could_be_epilogue and not after.could_be_epilogue:
        slots = [load.slot for load in after.open_loads]
        if any(map(analysis.is_available_in_epilogue, slots)):
            return False  # the group would lose its chance to become an epilogue

    # The extra arithmetic: all evaluations beyond the one for each element that storing takes.
    loads, extents, size = before.loads_of(result), after.extents, result.layout.size
    long_axes = {axis for axis, extent in enumerate(extents) if extent > SHORT_AXIS}
    evaluations = sum(
        prod([extents[axis] for axis in long_axes.union(load.address.axes)]) for load in loads
    )
    extra_time = roofline.recompute_microseconds(
        element_wise(producers.commands), len(producers.inputs), max(0, evaluations - size), target
    )

    # The extra traffic: every pass after the first reads the inputs instead of the result. Loads
    # with equal strides along the long axes, as in a stencil, share cache lines and count as one.
    elements_by_strides: dict[Shape, int] = defaultdict(int)
    for load in loads:
        elements_by_strides[load.address.strides(long_axes)] += load.layout(extents).size
    passes = sum(min(elements / size, 1) for elements in elements_by_strides.values())
    extra_bytes = sum([layout.nbytes for _, layout in producers.inputs]) - result.layout.nbytes
    extra_time += roofline.memory_microseconds(max(0, passes - 1) * extra_bytes, target)
    return extra_time < MAX_REPEAT_SHARE * roofline.round_trip(result.layout.nbytes, target)


def adds_only_row_reductions(before: PartialGroup, after: PartialGroup) -> bool:
    """Return whether the group gains only reductions that each block can finish for its own rows.

    A row is the points that differ only along the reduced axes, which must be the same for all the
    reductions. The caller checks with `spans_nest` that none is repeated. Then there are two clear
    cases:

    - The rows are short, as in a softmax.
    - The nest is small and reduces already, and it only computes independent totals, such as the
      minimum and the maximum of each row.
    """
    reductions = [node for node in after.nodes if isinstance(node, Reduce)]
    if after.extents != before.extents or len({node.axes for node in reductions}) != 1:
        return False
    accumulator_bytes = sum(node.dtype.itemsize * len(node.arguments) for node in reductions)
    result_bytes = sum(store.dtype.itemsize for store in after.stores)
    if accumulator_bytes + result_bytes > MAX_ROW_STATE_BYTES:
        return False

    # Each store must be a plain one, of one value for each row or of one for each point.
    all_axes, reduced_axes = tuple(range(len(after.extents))), reductions[0].axes
    other_axes = tuple([axis for axis in all_axes if axis not in reduced_axes])
    loaded = {load.slot for load in (*after.open_loads, *after.closed_loads)}
    if any(store.table or store.slot in loaded for store in after.stores):
        return False
    store_axes = {store.address.axes for store in after.stores}
    if not store_axes <= {other_axes, all_axes}:
        return False

    full_loads = [load.address for load in after.open_loads if load.address.axes == all_axes]
    is_contiguous = bool(full_loads) and all(1 in x.strides(reduced_axes) for x in full_loads)
    row_length = prod([after.extents[axis] for axis in reduced_axes])
    if row_length <= (SHORT_ROW if is_contiguous else SHORT_COLUMN):
        return True
    return (
        not before.is_pointwise
        and prod(after.extents) <= MAX_MULTI_REDUCTION_POINTS
        and store_axes == {other_axes}
        and _are_independent(reductions, after)
    )


def spans_nest(reduction: Command, group: PartialGroup) -> bool:
    """Return whether the reduction has one term for each point of the nest, so none is repeated."""
    return reduction.reads[0].layout.size == prod(group.extents)


def dwarfs(group: PartialGroup, reductions: Sequence[Command]) -> bool:
    """Return whether the group is so much larger than some unrelated reductions that they stay out.

    This rule rejects. Joining would save a launch, which such a nest does not
    notice, but would bind its tiling before all its work is known. A loss beside its gradient is
    the usual case.
    """
    points = prod(group.extents)
    terms = max(reduction.reads[0].layout.size for reduction in reductions)
    return points > max(LONG_NEST_POINTS, DWARFING_FACTOR * terms)


def is_quicker_alone(group: PartialGroup, stores_result: bool, target: Target) -> bool:
    """Return whether a pointwise group should read a 16-bit result, not be its costly epilogue.

    This rule rejects. In a kernel of its own, the group's arithmetic hides behind its traffic. As
    an epilogue it adds to the anchor's time. `stores_result` says that the result is stored either
    way, as an activation's input is in training, so that fusing would save only one read of it.
    """
    nest = group.bound_nest().nest
    is_light = len(nest.stores) == 1 and len(nest.nodes) <= MAX_LIGHT_EPILOGUE_NODES
    if is_light and not stores_result:
        return False
    points = prod(nest.extents)
    instructions = sum(node.operation.instructions for node in nest.nodes if isinstance(node, Term))
    # The epilogue would not load the result, and its first store comes with the anchor.
    instructions += ACCESS_INSTRUCTIONS * (len(nest.accesses) - 2 + stores_result)
    fused = EPILOGUE_SLOWDOWN * roofline.compute_microseconds(points * instructions, target)
    nbytes = sum(nest.volume(x.address.axes) * x.dtype.itemsize for x in nest.accesses)
    return GRAPH_LAUNCH + roofline.memory_microseconds(nbytes, target) < fused


def surely_has_a_tiling(group: PartialGroup) -> bool:
    """Return whether the group can simply give each point a thread.

    That takes pointwise work whose stores use every axis, so that no two threads store to one
    element.
    """
    rank = len(group.extents)
    return group.is_pointwise and all(len(store.address.steps) == rank for store in group.stores)


def is_tiny(group: PartialGroup) -> bool:
    """Return whether the group takes hardly longer than its launch, whatever its tiling."""
    return prod(group.extents) <= TINY_POINTS and surely_has_a_tiling(group)


def _are_independent(reductions: Sequence[Reduce], group: PartialGroup) -> bool:
    """Return whether none of the reductions needs the result of a reduction."""
    stack, seen = [number for node in reductions for number in node.arguments], set()
    while stack:
        if (number := stack.pop()) not in seen:
            seen.add(number)
            if isinstance(node := group.nodes[number], Reduce):
                return False
            stack += [group.replaced[number]] if number in group.replaced else node.arguments
    return True


def _works_in_place(command: Command, group: PartialGroup) -> bool:
    """Return whether the command reads a slot that the group stores to."""
    slots = {slot for slot, _ in command.reads}
    return any(store.slot in slots for store in group.stores)
