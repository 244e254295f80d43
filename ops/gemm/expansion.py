"""The operation that expands a complex operand of a product into real blocks of 2 x 2."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.nest import Index, Term
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.quick.node import NodeCode
from cuelist.ops.quick.pointwise import PointwiseNode


@frozen
class Expand(NestOperation, PointwiseNode):
    """Writes [..., rows, 2, columns], with one of two element-wise functions in each half of a row.

    Its operand is already broadcast to that shape. This is `stack([f(b), g(b)], axis=-2)`, but
    both planners make a single pass of it.
    """

    operands_line_up: ClassVar = False  # the axis of 2 must not be merged with its neighbours
    functions: tuple[str, str]

    def define(self, point: Point) -> int:
        dtype, value = point.command.writes[0].layout.dtype, point.load(0)
        first, second, choose = self._parts(dtype)
        half = point.add(Index(point.index[-2], dtypes.int32))
        options = [point.add(Term(function, dtype, (value,))) for function in (second, first)]
        return point.add(Term(choose, dtype, (half, *options)))

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        return False

    def accesses(self, step: Step) -> tuple[Sequence[Layout], Sequence[int]]:
        """The operand, and the index along the axis of 2."""
        shape = step.writes[0].shape
        return [*step.reads, Layout(dtypes.uint8, shape, (*[0] * (len(shape) - 2), 1, 0))], ()

    def cuda_at_point(self, code: NodeCode) -> str:
        (operand, half), (first, second, choose) = code.accesses, self._parts(code.dtype)
        options = [function.in_cuda([operand.value()], ()) for function in (second, first)]
        return choose.in_cuda([half.position(), *options], ())

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        rows, functions = operands[0][..., 0, :], self._parts(step.writes[0].dtype)[:2]
        return np.stack([function.evaluate([rows], ()) for function in functions], axis=-2)

    def _parts(self, dtype: DType) -> list[Apply]:
        """Return the two functions, and the `where` that chooses between their values."""
        choose = Apply("where", (dtypes.boolean, dtype, dtype), (False,) * 3, dtype)
        return [*[Apply(name, (dtype,), (False,), dtype) for name in self.functions], choose]
