"""The interface through which the code generators use an element-wise function.

ops/elementwise/operation.py implements it. In its methods, `arguments` are the operands that come
from matrices, and `scalars` are those that were Python numbers.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.nest import Term


class Expression(ABC):
    """The operation of a `Term` node."""

    @property
    @abstractmethod
    def scalar_types(self) -> list[DType]:
        """The type in which it takes each of its scalars."""

    @property
    @abstractmethod
    def instructions(self) -> float:
        """Roughly what one evaluation costs, where an addition of float32 costs 1."""

    @abstractmethod
    def evaluate(self, arguments: Sequence[Array], scalars: Sequence[Any]) -> Array:
        """Return its value, computed by NumPy. The result shares no memory with a matrix."""

    @abstractmethod
    def in_cuda(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        """Return it as a CUDA expression, given those of its operands."""

    def is_square(self, term: Term) -> bool:
        """Return whether `term`, which applies this function, multiplies a value by itself."""
        return False

    @property
    def fast_path_instructions(self) -> float:
        """What `cuda_fast_path` costs, or 0 if the function has no fast path."""
        return 0

    @property
    def divides_by_argument(self) -> bool:
        """Whether `cuda_fast_path` applies, and pays if many points share the last argument."""
        return False

    def cuda_fast_path(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        """Return a cheaper CUDA expression, which clears the bool `is_exact` where it may be wrong.

        The kernel then computes `in_cuda` after all. Division by a scalar, for example, has a fast
        path that multiplies by the reciprocal and corrects the result.
        """
        raise NotImplementedError


def expression_of(term: Term) -> Expression:
    assert isinstance(term.operation, Expression)
    return term.operation
