"""The base class of the operations that can be part of a loop nest.

The planner in engine/ may not import the code generator. It reaches it through these methods, on
whichever operation leads a nest, to estimate the nest and to lower it for either device.
"""

from math import inf

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.machine import GRAPH_LAUNCH
from cuelist.engine.ir.nest import Nest, Term
from cuelist.engine.ir.operation import Operation
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.fusion import roofline
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.complex_part import ComplexPart
from cuelist.ops.codegen.numpy_nest import NumpyNest
from cuelist.ops.codegen.terms import kernel_name


class NestOperation(Fusible, Primitive):
    """An operation whose value at a point is a few nodes of a nest. A subclass supplies `define`.

    The methods here concern a whole nest, and do not depend on which of its operations they are
    called on. They import the search and the CUDA generator only when a GPU needs them, which keeps
    `import cuelist` quick.
    """

    def estimate(self, nest: Nest, target: Target, epilogue_bytes: int = 0) -> float:
        if target.is_cpu:
            time = roofline.nest_microseconds(nest, target)
            saved = roofline.round_trip(epilogue_bytes, target) if epilogue_bytes else 0.0
        else:
            from cuelist.ops.codegen.schedules import cost, peeling

            time, _ = peeling.quickest_parts(nest, target)
            saved = cost.round_trip(epilogue_bytes, target) if epilogue_bytes else 0.0
        # However much an epilogue saves, its own work is never free.
        return max(time - saved, time / 10)

    def has_schedule(self, nest: Nest, target: Target) -> bool:
        if target.is_cpu:
            return True
        from cuelist.ops.codegen.schedules.by_class import suits_the_plainest_tiling

        return suits_the_plainest_tiling(nest, target) or self.estimate(nest, target) < inf

    def least_estimate(self, target: Target) -> float:
        if target.is_cpu:
            return GRAPH_LAUNCH
        from cuelist.ops.codegen.schedules import cost

        return cost.rates_for(target).launch_microseconds

    def complex_part(self, is_imaginary: bool) -> Operation:
        return ComplexPart(is_imaginary)

    def in_numpy(self, group: Group) -> HostLaunch:
        nests = [NumpyNest(member.fused) for member in group.members]

        def run(frame: Frame) -> None:
            for nest in nests:
                nest.run(frame)

        return HostLaunch(_name(group), run, _flops(group), schedule="whole arrays, in NumPy")

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.codegen.nest_launches import emit_nest, emit_siblings

        emit = emit_siblings if group.others else emit_nest
        emit(group, lowering, _name(group), _flops(group))


def _flops(group: Group) -> int:
    return sum(_nest_flops(member.fused.nest) for member in group.members)


def _name(group: Group) -> str:
    return kernel_name(group, "reduce" if group.fused.nest.reductions else "map")


def _nest_flops(nest: Nest) -> int:
    """Return 2MNK for a nest with products, or else one for each term and each reduced element."""
    free, reductions = nest.free_axes, nest.reductions.items()
    elements = {number: nest.volume(free[number].union(node.axes)) for number, node in reductions}
    products = sum(elements[number] for number, node in reductions if node.combiner == "dot")
    terms = [nest.volume(free[n]) for n, node in enumerate(nest.nodes) if isinstance(node, Term)]
    return 2 * products or sum(elements.values()) + sum(terms)
