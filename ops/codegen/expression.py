"""What a formula is made of: operations with a NumPy and a CUDA meaning for each point."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.formula import Term
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Operation


class Expression(Operation, ABC):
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
