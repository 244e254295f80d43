"""Softmax and the norms as an operation."""

from functools import partial
from typing import ClassVar

from attrs import frozen

from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.operation import Command, Role
from cuelist.engine.layout import Shape
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.cuda_formula import formula_name
from cuelist.ops.codegen.numpy_formula import with_epilogue
from cuelist.ops.rows import cuda, meaning
from cuelist.ops.rows.function import RowFunction


@frozen
class Rows(Primitive):
    role: ClassVar = Role.TAKES_EPILOGUE
    function: RowFunction

    def result_grid(self, command: Command) -> Shape:
        return command.reads[0].layout.shape

    def in_numpy(self, group: Group) -> HostLaunch:
        run = with_epilogue(group, partial(meaning.evaluate, self.function))
        return HostLaunch(
            formula_name(group.formula, "rows", self.function.kind), run, _flops(group)
        )

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        name = formula_name(group.formula, "rows", self.function.kind)
        call = cuda.rows_call(self.function, group, name, lowering.target)
        lowering.emit(group, name, call, flops=_flops(group))


def _flops(group: Group) -> int:
    return 5 * group.lead.reads[0].layout.size
