"""Operations that make each element from its position."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.operation import Command, Role
from cuelist.engine.layout import Shape, ceil_div
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.cuda_formula import CudaFormula, formula_name
from cuelist.ops.codegen.kernel_source import kernel_call
from cuelist.ops.codegen.numpy_formula import with_epilogue
from cuelist.ops.codegen.parameters import Value

THREADS = 256


class FromPosition(Primitive):
    """Makes its elements from their row-major position alone."""

    role: ClassVar = Role.TAKES_EPILOGUE

    def result_grid(self, command: Command) -> Shape:
        return (command.writes[0].layout.size,)


@frozen
class Iota(FromPosition):
    """0, 1, 2, ..."""

    def in_numpy(self, group: Group) -> HostLaunch:
        (count,), name = self.result_grid(group.lead), formula_name(group.formula, "iota")
        return HostLaunch(name, with_epilogue(group, lambda *_: np.arange(count)))

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        (count,), name = self.result_grid(group.lead), formula_name(group.formula, "iota")
        code = CudaFormula.over_grid(group.formula, (count,))
        parameters: dict[str, Value] = {"formula": code.struct, "count": count}
        blocks = ceil_div(count, THREADS)
        call = kernel_call(
            name, "elementwise/iota.cu", {}, parameters, blocks=blocks, block=THREADS
        )
        lowering.emit(group, name, call)
