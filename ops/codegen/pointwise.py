"""Lowers a group that has only element-wise work."""

from math import prod

from cuelist.engine.ir.formula import Formula, Group
from cuelist.engine.ir.launch import HostCall, KernelCall
from cuelist.engine.layout import ceil_div
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.cuda_formula import CudaFormula, formula_name, merged_axes, operand_layouts
from cuelist.ops.codegen.kernel_source import kernel_call, kernel_source
from cuelist.ops.codegen.numpy_formula import HostFormula

THREADS = 256


def lower_formula(group: Group, lowering: Lowering) -> None:
    formula = group.formula
    name = formula_name(formula, "map")
    work = HostCall(HostFormula(formula).run) if lowering.target.is_cpu else _call(formula, name)
    lowering.emit(group, name, work, flops=prod(formula.shape) * len(formula.terms))


def _call(formula: Formula, name: str) -> KernelCall:
    # Points are visited in the order in which the last thing written lies in memory.
    written = operand_layouts(formula)[-1].strides
    axes = sorted(range(len(formula.shape)), key=lambda axis: -abs(written[axis]) or -(2**63))
    shape, strides = merged_axes(formula, axes)
    code = CudaFormula(formula, shape, strides)
    width = code.vector_width
    source = kernel_source(
        name, "elementwise/pointwise.cu", {"THREADS": THREADS, "WIDTH": width}, code.text
    )
    words = [*code.words, *shape, prod(shape), int(code.allows_vectors(width))]
    return kernel_call(source, ceil_div(prod(shape), THREADS * width), THREADS, words)
