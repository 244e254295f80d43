"""Running totals, and differences."""

from typing import Any

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix
from cuelist._functions.arrange import concat
from cuelist._functions.create import full
from cuelist._functions.views import along, broadcast_to, flat_or_axis, row_major
from cuelist._functions.working_types import in_working_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.ops.checks import check_axis, flag, integer
from cuelist.ops.promotion import total_type
from cuelist.ops.scan.record import scan


def cumsum(x: Any, /, axis: int | None = None, dtype: Any = None) -> Matrix:
    """The running sum along an axis, or through all the elements."""
    return _running(*flat_or_axis(x, axis), dtype, multiplies=False)


def cumprod(x: Any, /, axis: int | None = None, dtype: Any = None) -> Matrix:
    """The running product along an axis, or through all the elements."""
    return _running(*flat_or_axis(x, axis), dtype, multiplies=True)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Matrix:
    """`cumsum`, perhaps after a 0. Only a vector needs no axis."""
    x, axis = _vector_or_axis(x, axis)
    return (
        _after(0, cumsum(x, axis, dtype), axis)
        if flag(include_initial, "include_initial")
        else cumsum(x, axis, dtype)
    )


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Matrix:
    """`cumprod`, perhaps after a 1. Only a vector needs no axis."""
    x, axis = _vector_or_axis(x, axis)
    return (
        _after(1, cumprod(x, axis, dtype), axis)
        if flag(include_initial, "include_initial")
        else cumprod(x, axis, dtype)
    )


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Matrix:
    """Each element less the one before it, `n` times over. With `n` 0 it is `x` itself."""
    x, n = as_matrix(x), integer(n, "n", 0)
    if not n:
        return x
    axis = check_axis(axis, x.ndim)
    given = [part for part in (prepend, x, append) if part is not None]
    parts, dtype = in_working_type(*given, rounds_once=n == 1)
    result = concat([m if m.ndim else broadcast_to(m, _one_layer(x, axis)) for m in parts], axis)
    for _ in range(min(n, result.shape[axis])):
        later, earlier = along(result, axis, 1, None), along(result, axis, 0, -1)
        result = later != earlier if result.dtype == dtypes.boolean else later - earlier
    return result.astype(dtype, copy=False)


def _running(x: Matrix, axis: int, dtype: Any, *, multiplies: bool) -> Matrix:
    x = x if dtype is None else x.astype(dtype, copy=False)
    total = total_type(x.dtype) if dtype is None or x.dtype == dtypes.boolean else x.dtype
    result = row_major(Matrix(scan(x._view, axis, total, multiplies=multiplies)))
    return result if dtype is None else result.astype(dtype, copy=False)


def _vector_or_axis(x: Any, axis: int | None) -> tuple[Matrix, int]:
    if axis is None and (x := as_matrix(x)).ndim > 1:
        raise ArgumentError(f"A matrix of shape {x.shape} needs an axis. cumsum flattens it.")
    return flat_or_axis(x, axis)


def _after(initial: int, x: Matrix, axis: int) -> Matrix:
    return concat([full(_one_layer(x, axis), initial, x.dtype, engine=x.engine), x], axis)


def _one_layer(x: Matrix, axis: int) -> tuple[int, ...]:
    return (*x.shape[:axis], 1, *x.shape[axis + 1 :])
