"""The normalisation of a transform, as part of a nest or an expression tree."""

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.nest import Term
from cuelist.engine.ir.operation import Step
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.ops.codegen.expression import Expression
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.elementwise.complex_meanings import make_complex
from cuelist.ops.quick.node import NodeCode
from cuelist.ops.quick.pointwise import PointwiseNode


@frozen(cache_hash=True)
class Scale(NestOperation, PointwiseNode, Expression):
    """Multiplies each part of complex numbers by a real scalar.

    `multiply` would make the scalar complex. An infinity or a NaN in one part would then spoil the
    other, even if it is an imaginary part that `irfft` must ignore.
    """

    dtype: DType

    @property
    def scalar_types(self) -> list[DType]:
        return [dtypes.real_type(self.dtype)]

    @property
    def instructions(self) -> float:
        return 2 if self.dtype == dtypes.complex64 else 4

    def define(self, point: Point) -> int:
        return point.add(Term(self, self.dtype, (point.load(0),), (point.command.first_scalar,)))

    def evaluate(self, arguments: Sequence[Array], scalars: Sequence[Any]) -> Array:
        (values,), (factor,) = arguments, scalars
        scaled: Array = make_complex(values.real * factor, values.imag * factor)
        return scaled

    def in_cuda(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        (value,), (factor,) = arguments, scalars
        return f"op::scaled({value}, {factor})"

    def cuda_at_point(self, code: NodeCode) -> str:
        return self.in_cuda([code.accesses[0].value()], code.scalars)

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        return self.evaluate(operands, scalars)
