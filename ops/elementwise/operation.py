"""The operations that a formula is made of, each with its NumPy and its CUDA meaning."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import bad_device_index
from cuelist.engine.ir.formula import Group, Term
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Operation, Role
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.kernel_source import CUDA_TYPES
from cuelist.ops.elementwise.table import FUNCTIONS, LONG_FUNCTIONS


class ElementWise(Operation):
    name: str

    @abstractmethod
    def evaluate(self, term: Term, arguments: Sequence[Array], frame: Frame) -> Any:
        """The value for all points. It shares no memory with a matrix."""

    @abstractmethod
    def expression(self, arguments: Sequence[str], scalars: Iterator[str], table: str) -> str:
        """The value for one point. `scalars` names this term's scalars in order."""

    @property
    def scalar_types(self) -> list[DType]:
        return []

    def lower(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.codegen.pointwise import lower_formula  # it imports this module

        lower_formula(group, lowering)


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
            widens = function.widens and dtype.itemsize == 2
            operands.append(value.astype(dtypes.float32) if widens else value)
        return np.asarray(function.numpy(*operands)).astype(self.result, copy=False)

    def expression(self, arguments: Sequence[str], scalars: Iterator[str], table: str) -> str:
        function, values = FUNCTIONS[self.name], iter(arguments)
        operands = []
        for dtype, is_scalar in zip(self.types, self.is_scalar, strict=True):
            value = f"cast<{CUDA_TYPES[dtype]}>({next(scalars if is_scalar else values)})"
            operands.append(f"widen({value})" if function.widens else value)
        return f"cast<{CUDA_TYPES[self.result]}>({function.cuda.format(*operands)})"


@frozen
class Gather(ElementWise):
    role: ClassVar = Role.GATHER
    name = "take"

    def evaluate(self, term: Term, arguments: Sequence[Array], frame: Frame) -> Any:
        assert term.table is not None
        table = frame.array(term.table)
        index, is_valid = _checked(arguments[0], len(table), frame)
        if not is_valid.any():
            return np.zeros((), table.dtype)
        if index.size == 1:
            return np.array(table[index.item()])
        values = np.take_along_axis(table, index[None], 0)[0]
        return values if is_valid.all() else np.where(is_valid, values, table.dtype.type(0))

    def expression(self, arguments: Sequence[str], scalars: Iterator[str], table: str) -> str:
        return f"{table}.read(at, lane, {arguments[0]}, failure)"


@frozen
class Scatter(ElementWise):
    """Takes an index, a value and, if the index may repeat, whether this is its last use."""

    role: ClassVar = Role.SCATTER
    name = "put"

    def evaluate(self, term: Term, arguments: Sequence[Array], frame: Frame) -> Any:
        assert term.table is not None
        table = frame.array(term.table)
        index, is_valid = _checked(arguments[0], len(table), frame)
        if len(arguments) == 2:
            if is_valid.all():
                table[index.item()] = arguments[1]
        else:
            shape = table.shape[1:]
            chosen = np.nonzero(np.broadcast_to(is_valid & arguments[2], shape))
            rows, values = (
                np.broadcast_to(array, shape)[chosen] for array in (index, arguments[1])
            )
            table[(rows, *chosen)] = values
        return np.zeros((), table.dtype)

    def expression(self, arguments: Sequence[str], scalars: Iterator[str], table: str) -> str:
        return f"{table}.write(at, lane, failure, {', '.join(arguments)})"


def is_plain_copy(term: Term) -> bool:
    return (
        isinstance(term.operation, Apply) and term.operation.name == "copy" and bool(term.arguments)
    )


def _checked(index: Array, extent: int, frame: Frame) -> tuple[Array, Array]:
    """The index with 0 in place of each bad entry, and where it was good."""
    index = index.astype(np.int64)
    is_valid = np.asarray((-extent <= index) & (index < extent))
    if not is_valid.all():
        frame.fail(bad_device_index(int(np.asarray(index)[~is_valid][0]), extent))
    return np.where(is_valid, index, 0), is_valid
