"""A function of the table as an operation."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.formula import Term
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Role
from cuelist.ops.codegen.parameters import cuda_type
from cuelist.ops.codegen.pointwise import ElementWise
from cuelist.ops.elementwise.table import FUNCTIONS, LONG_FUNCTIONS


@frozen(cache_hash=True)
class Apply(ElementWise):
    """A row of the table, on operands converted to `types`. Some operands may be scalars."""

    role: ClassVar = Role.POINTWISE
    name: str
    types: tuple[DType, ...]
    is_scalar: tuple[bool, ...]
    result: DType

    @property
    def code_size(self) -> int:
        return 5 if self.name in LONG_FUNCTIONS else 1

    @property
    def scalar_types(self) -> list[DType]:
        return [t for t, is_scalar in zip(self.types, self.is_scalar, strict=True) if is_scalar]

    def evaluate(self, term: Term, arguments: Sequence[Array], frame: Frame) -> Any:
        function, arrays, scalar = FUNCTIONS[self.name], iter(arguments), term.first_scalar
        operands = []
        for dtype, is_scalar in zip(self.types, self.is_scalar, strict=True):
            value = frame.scalar(scalar, dtype) if is_scalar else next(arrays)
            scalar += is_scalar
            value = value.astype(dtype, copy=False)
            widens = function.widens and dtype in dtypes.HALF_FLOATS
            operands.append(value.astype(dtypes.float32) if widens else value)
        return np.asarray(function.numpy(*operands)).astype(self.result, copy=False)

    def expression(self, arguments: Sequence[str], scalars: Iterator[str], table: str) -> str:
        function, values = FUNCTIONS[self.name], iter(arguments)
        operands = []
        for dtype, is_scalar in zip(self.types, self.is_scalar, strict=True):
            value = f"cast<{cuda_type(dtype)}>({next(scalars if is_scalar else values)})"
            operands.append(f"widen({value})" if function.widens else value)
        return f"cast<{cuda_type(self.result)}>({function.cuda.format(*operands)})"


def is_plain_copy(term: Term) -> bool:
    return (
        isinstance(term.operation, Apply) and term.operation.name == "copy" and bool(term.arguments)
    )
