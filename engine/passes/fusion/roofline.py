"""Estimates in closed form, from a datasheet's peak rates. They take no search for a tiling.

They serve the CPU, which has no tilings, and settle the fusions on a GPU that are not close calls.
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
from cuelist.engine.passes.fusion.fusible import Fusible, fusible

LOAD_INSTRUCTIONS = 5  # with those for its address
NODE_CYCLES = 4  # from one instruction of a thread to the next that needs its result
EPILOGUE_SHARE = 0.25  # of a launch, which its loads and stores still take


def moving(nbytes: float, target: Target) -> float:
    """The microseconds to read or write so many bytes."""
    return nbytes / (datasheet(target).memory_bytes * whole_sm_count(target))


def computing(instructions: float, target: Target) -> float:
    """The microseconds for so many instructions, counted over all threads."""
    return instructions / (INSTRUCTIONS_PER_CYCLE * CLOCK * target.sm_count)


def nest_microseconds(nest: Nest, target: Target) -> float:
    """If each node is computed once for each point that it depends on, as NumPy does it."""
    instructions = 0.0
    for node, axes in zip(nest.nodes, nest.free_axes, strict=True):
        if isinstance(node, Term):
            assert isinstance(node.operation, Fusible)
            instructions += node.operation.instructions * nest.volume(axes)
        else:
            instructions += nest.volume(axes.union(node.axes) if isinstance(node, Reduce) else axes)
    nbytes = sum(nest.volume(a.address.axes) * a.dtype.itemsize for a in nest.accesses)
    return GRAPH_LAUNCH + moving(nbytes, target) + computing(instructions, target)


def tiny_microseconds(nodes: int, *, is_epilogue: bool) -> float:
    """For so few points that each thread has one. As an epilogue they need no launch."""
    return GRAPH_LAUNCH * (EPILOGUE_SHARE if is_epilogue else 1) + nodes * NODE_CYCLES / CLOCK


def round_trip(nbytes: int, target: Target) -> float:
    """One more launch, which reads what the one before it has written."""
    return GRAPH_LAUNCH + moving(2 * nbytes, target)


def repeating(commands: Sequence[Command], loads: int, points: int, target: Target) -> float:
    """To compute element-wise commands at so many more points, with loads that hit a cache."""
    each = sum(fusible(command).instructions for command in commands)
    return computing(points * (each + LOAD_INSTRUCTIONS * loads), target)
