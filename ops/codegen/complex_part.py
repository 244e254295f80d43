"""The term that takes the real or the imaginary part of a complex node."""

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.operation import Operation
from cuelist.ops.codegen.expression import Expression


@frozen
class ComplexPart(Operation, Expression):
    """It replaces a load of `z.real` or `z.imag` when the fuser inlines the computation of `z`."""

    is_imaginary: bool

    @property
    def scalar_types(self) -> list[DType]:
        return []

    @property
    def instructions(self) -> float:
        return 0

    def evaluate(self, arguments: Sequence[Array], scalars: Sequence[Any]) -> Array:
        return (arguments[0].imag if self.is_imaginary else arguments[0].real).copy()

    def in_cuda(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        return f"{arguments[0]}.{'im' if self.is_imaginary else 're'}"
