"""A reduction as an operation."""

from math import prod
from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Role
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.cuda_formula import formula_name
from cuelist.ops.codegen.numpy_formula import NumpyFormula
from cuelist.ops.reduce import cuda, meaning


@frozen
class Reduce(Primitive):
    """`is_reduced` has an entry for each axis whose size is not 1."""

    role: ClassVar = Role.TAKES_PROLOGUE
    kind: str
    is_reduced: tuple[bool, ...]

    def in_numpy(self, group: Group) -> HostLaunch:
        formula, result = NumpyFormula(group.formula), group.lead.writes[0]

        def run(frame: Frame) -> None:
            def consume(values: Array) -> None:
                totals = meaning.reduce(self.kind, values, self.is_reduced)
                frame.array(result)[...] = np.reshape(totals, result.layout.shape)

            formula.run(frame, consume=consume)

        name = formula_name(group.formula, "reduce", self.kind)
        return HostLaunch(name, run, prod(group.formula.shape))

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        name = formula_name(group.formula, "reduce", self.kind)
        cuda.emit_reduction(group, lowering, name, self.kind, self.is_reduced)
