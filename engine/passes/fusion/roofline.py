"""Estimates of time in closed form, from a datasheet's peak rates and with no search.

They serve the CPU, which has no tilings, and decide the fusions on a GPU that are not close calls.
Adding two vectors of a million floats moves 12 MB, and so comes to a launch and 3.6 us on an H100.
"""

from collections.abc import Sequence

from cuelist.engine.ir.machine import (
    CLOCK,
    GRAPH_LAUNCH,
    INSTRUCTIONS_PER_CYCLE,
    datasheet,
    whole_sm_count,
)
from cuelist.engine.ir.nest import Nest, Reduce, Term
from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.fusion.fusible import fusible

LOAD_INSTRUCTIONS = 5  # including those that compute its address
NODE_CYCLES = 4  # the latency from one instruction to the next that needs its result
EPILOGUE_SHARE = 0.25  # what the loads and stores of an epilogue cost, as a share of a launch


def memory_microseconds(nbytes: float, target: Target) -> float:
    """Return the time to read or write so many bytes."""
    return nbytes / (datasheet(target).memory_bytes * whole_sm_count(target))


def compute_microseconds(instructions: float, target: Target) -> float:
    """Return the time for so many instructions, counted over all threads."""
    return instructions / (INSTRUCTIONS_PER_CYCLE * CLOCK * target.sm_count)


def nest_microseconds(nest: Nest, target: Target) -> float:
    """Return a nest's time if each node is computed once over its own axes, as in NumPy."""
    instructions = 0.0
    for node, axes in zip(nest.nodes, nest.free_axes, strict=True):
        if isinstance(node, Term):
            instructions += node.operation.instructions * nest.volume(axes)
        else:
            instructions += nest.volume(axes.union(node.axes) if isinstance(node, Reduce) else axes)
    nbytes = sum(nest.volume(a.address.axes) * a.dtype.itemsize for a in nest.accesses)
    return (
        GRAPH_LAUNCH
        + memory_microseconds(nbytes, target)
        + compute_microseconds(instructions, target)
    )


def tiny_microseconds(nodes: int, *, is_epilogue: bool) -> float:
    """Return the time of a nest so small that each point has a thread, and only latency counts."""
    return GRAPH_LAUNCH * (EPILOGUE_SHARE if is_epilogue else 1) + nodes * NODE_CYCLES / CLOCK


def round_trip(nbytes: int, target: Target) -> float:
    """Return the microseconds that it costs to store a value and load it in one more launch."""
    return GRAPH_LAUNCH + memory_microseconds(2 * nbytes, target)


def recompute_microseconds(
    commands: Sequence[Command], loads: int, points: int, target: Target
) -> float:
    """Return the time to compute element-wise commands at `points` more points.

    Each point also makes `loads` loads, which are assumed to hit a cache.
    """
    each = sum(fusible(command).instructions for command in commands)
    return compute_microseconds(points * (each + LOAD_INSTRUCTIONS * loads), target)
