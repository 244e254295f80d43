"""Lowers a group that has only element-wise work."""

from math import prod

from cuelist.engine.ir.formula import Formula, Group
from cuelist.engine.ir.launch import KernelCall
from cuelist.engine.layout import ceil_div
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.cuda_formula import CudaFormula, formula_name, merged_axes, operand_layouts
from cuelist.ops.codegen.expression import Expression
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.numpy_formula import NumpyFormula
from cuelist.ops.codegen.parameters import Value

THREADS = 256


class ElementWise(Expression, Primitive):
    """It leads a group only if the group has nothing but element-wise work."""

    def in_numpy(self, group: Group) -> HostLaunch:
        formula = group.formula
        return HostLaunch(formula_name(formula, "map"), NumpyFormula(formula).run, _flops(formula))

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        formula, name = group.formula, formula_name(group.formula, "map")
        lowering.emit(group, name, _call(formula, name), flops=_flops(formula))


def _flops(formula: Formula) -> int:
    return prod(formula.shape) * len(formula.terms)


def _call(formula: Formula, name: str) -> KernelCall:
    # Points are visited in the order in which the last thing written lies in memory.
    written = operand_layouts(formula)[-1].strides
    axes = sorted(range(len(formula.shape)), key=lambda axis: -abs(written[axis]) or -(2**63))
    shape, strides = merged_axes(formula, axes)
    code = CudaFormula(formula, shape, strides)
    width = code.vector_width
    parameters: dict[str, Value] = {
        "formula": code.struct,
        "shape": list(shape),
        "count": prod(shape),
        "in_vectors": code.allows_vectors(width),
    }
    config: Config = {"THREADS": THREADS, "WIDTH": width}
    blocks = ceil_div(prod(shape), THREADS * width)
    return kernel_call(
        name, "elementwise/pointwise.cu", config, parameters, blocks=blocks, block=THREADS
    )
