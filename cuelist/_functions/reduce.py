"""Reductions over one axis, several, or (with None) all."""

from typing import Any, Protocol

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_view
from cuelist.engine.dtypes import boolean
from cuelist.ops.elementwise.record import as_type
from cuelist.ops.reduce.record import reduce, reduce_as


class Reduction(Protocol):
    def __call__(self, x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix: ...


def sum(x: Any, /, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Matrix:
    """The sum. Integers and bools give 64 bits."""
    return Matrix(reduce_as("sum", as_view(x), axis, keepdims, dtype))


def prod(x: Any, /, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Matrix:
    """The product. Integers and bools give 64 bits."""
    return Matrix(reduce_as("prod", as_view(x), axis, keepdims, dtype))


def mean(x: Any, /, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Matrix:
    """The mean. Integers and bools give the default float."""
    return Matrix(reduce_as("mean", as_view(x), axis, keepdims, dtype))


def count_nonzero(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """How many values are not zero."""
    return Matrix(reduce("sum", as_type(as_view(x), boolean), axis, keepdims))


def _reduction(kind: str, meaning: str) -> Reduction:
    def function(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
        return Matrix(reduce(kind, as_view(x), axis, keepdims))

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = meaning
    return function


max = _reduction("max", "The greatest value, or NaN if there is one.")
min = _reduction("min", "The least value, or NaN if there is one.")
argmax = _reduction("argmax", "The index of the first greatest value, or of the first NaN.")
argmin = _reduction("argmin", "The index of the first least value, or of the first NaN.")
any = _reduction("any", "Whether any value is nonzero.")
all = _reduction("all", "Whether every value is nonzero.")
