"""Matrix products. `precision` applies to float32, and defaults to the engine's."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_destination, as_views
from cuelist.engine.engine import check_precision
from cuelist.ops.gemm import record


def matmul_nt(a: Any, b: Any, *, out: Matrix | None = None, precision: str | None = None) -> Matrix:
    """A times B transposed: [..., K] by [N, K] gives [..., N]."""
    left, right = (a._view, b._view) if type(a) is type(b) is Matrix else as_views(a, b)
    precision = left.runtime.precision if precision is None else check_precision(precision)
    if out is None:
        return Matrix(record.product(left, right, True, precision))
    record.product(left, right, True, precision, as_destination(out, "out"))
    return out


def matmul(a: Any, b: Any, *, out: Matrix | None = None, precision: str | None = None) -> Matrix:
    """A times B, by NumPy's rules for vectors and batches."""
    left, right = (a._view, b._view) if type(a) is type(b) is Matrix else as_views(a, b)
    precision = left.runtime.precision if precision is None else check_precision(precision)
    target = None if out is None else as_destination(out, "out")
    result = record.matmul(left, right, precision, target)
    return Matrix(result) if out is None else out


def linear(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    activation: str | None = None,
    out: Matrix | None = None,
    precision: str | None = None,
) -> Matrix:
    """`activation(matmul_nt(x, weight) + bias)` in one kernel, with "relu", "gelu" or "silu"."""
    left, right, *shift = as_views(x, weight, *([] if bias is None else [bias]))
    precision = left.runtime.precision if precision is None else check_precision(precision)
    target = None if out is None else as_destination(out, "out")
    result = record.linear(left, right, shift[0] if shift else None, activation, precision, target)
    return Matrix(result) if out is None else out
