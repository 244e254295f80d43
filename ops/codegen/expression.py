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

    def is_square(self, term: Term) -> bool:
        """Whether this term of it is some value times itself."""
        return False

    @property
    def shortcut_instructions(self) -> float:
        """What `cuda_shortcut` costs, or 0 if it has none."""
        return 0

    def cuda_shortcut(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        """A quicker form, which clears the bool `is_exact` where it may be wrong."""
        raise NotImplementedError


def expression_of(term: Term) -> Expression:
    assert isinstance(term.operation, Expression)
    return term.operation
