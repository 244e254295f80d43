"""Reductions over one axis, several, or (with None) all."""

from typing import Any, Protocol

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_view
from cuelist.ops.reduce.record import reduce


class Reduction(Protocol):
    def __call__(self, x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix: ...


def _reduction(kind: str, meaning: str) -> Reduction:
    def function(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
        return Matrix(reduce(kind, as_view(x), axis, keepdims))

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = meaning
    return function


sum = _reduction("sum", "The sum. Integers and bools give int64.")
mean = _reduction("mean", "The mean. Integers and bools give float32.")
max = _reduction("max", "The greatest value, or NaN if there is one.")
min = _reduction("min", "The least value, or NaN if there is one.")
argmax = _reduction("argmax", "The index of the first greatest value, or of the first NaN.")
argmin = _reduction("argmin", "The index of the first least value, or of the first NaN.")
any = _reduction("any", "Whether any value is nonzero.")
all = _reduction("all", "Whether every value is nonzero.")
