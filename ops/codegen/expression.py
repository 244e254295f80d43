"""An element-wise function, as the generators of code see it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.nest import Term


class Expression(ABC):
    @property
    @abstractmethod
    def scalar_types(self) -> list[DType]: ...

    @property
    @abstractmethod
    def instructions(self) -> float:
        """Roughly what one evaluation costs, where an addition of float32 costs 1."""

    @abstractmethod
    def evaluate(self, arguments: Sequence[Array], scalars: Sequence[Any]) -> Array:
        """Its value in NumPy. It shares no memory with a matrix."""

    @abstractmethod
    def in_cuda(self, arguments: Sequence[str], scalars: Sequence[str]) -> str: ...

    def cuda_shortcut(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        """A quicker form, if it has one, which clears the bool `is_exact` where it may be wrong."""
        return ""


def expression_of(term: Term) -> Expression:
    assert isinstance(term.operation, Expression)
    return term.operation
