"""Sums of products over named axes. Each becomes a matrix product or a fused reduction."""

from math import prod
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._functions.arrange import stack
from cuelist._functions.reduce import sum
from cuelist._functions.views import diagonal, moveaxis
from cuelist._functions.working_types import in_working_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import check_axes, check_axis, integer


def dot(a: Any, b: Any, /) -> Matrix:
    """NumPy's `dot`: over the last axis of `a` and the second to last of `b`."""
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    if not x.ndim or not y.ndim:
        result = x * y
    else:
        result = x @ y if y.ndim <= 2 else tensordot(x, y, ((-1,), (-2,)))
    return result.astype(dtype, copy=False)


def outer(a: Any, b: Any, /) -> Matrix:
    """Each element of `a` times each of `b`."""
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    return (x.reshape(x.size, 1) * y.reshape(-1)).astype(dtype, copy=False)


def tensordot(a: Any, b: Any, /, axes: Any = 2) -> Matrix:
    """Over the last so many axes of `a` and the first of `b`, or over a pair of lists of axes."""
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    if not isinstance(axes, list | tuple):
        axes = range(-integer(axes, "axes", 0), 0), range(axes)
    if len(axes) != 2:
        raise ArgumentError(f"axes is a number, or a pair of lists of axes; got {axes!r:.60}.")
    left, right = check_axes(axes[0], x.ndim), check_axes(axes[1], y.ndim)
    shared = [x.shape[axis] for axis in left]
    if shared != [y.shape[axis] for axis in right]:
        raise ShapeError(f"The axes {left} of {x.shape} do not match {right} of {y.shape}.")
    x, y = moveaxis(x, left, range(-len(left), 0)), moveaxis(y, right, range(len(right)))
    rows, columns = x.shape[: x.ndim - len(left)], y.shape[len(right) :]
    flat = x.reshape(prod(rows), prod(shared)) @ y.reshape(prod(shared), prod(columns))
    return flat.astype(dtype, copy=False).reshape(rows + columns)


def vecdot(a: Any, b: Any, /, *, axis: int = -1) -> Matrix:
    """The inner products along one axis. The others broadcast."""
    operands, dtype = in_working_type(a, b)
    x, y = _with_vectors_last(operands, axis)
    if x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"The vectors have {x.shape[-1]} and {y.shape[-1]} elements.")
    return (x * y).sum(-1).astype(dtype, copy=False)


def cross(a: Any, b: Any, /, *, axis: int = -1) -> Matrix:
    """The cross products of vectors of three elements."""
    operands, dtype = in_working_type(a, b)
    x, y = _with_vectors_last(operands, axis)
    if (x.shape[-1], y.shape[-1]) != (3, 3):
        raise ShapeError(f"cross takes vectors of 3; got {x.shape[-1]} and {y.shape[-1]} elements.")
    if dtype == dtypes.boolean:
        raise DTypeError("cross subtracts, which bools cannot. Convert them with .astype().")
    parts = [x[..., n - 2] * y[..., n - 1] - x[..., n - 1] * y[..., n - 2] for n in range(3)]
    return stack(parts, axis).astype(dtype, copy=False)


def trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Matrix:
    """The sum of a diagonal."""
    return sum(diagonal(x, offset, axis1, axis2), -1, dtype=dtype)


def _with_vectors_last(operands: list[Matrix], axis: int) -> list[Matrix]:
    return [moveaxis(x, check_axis(axis, x.ndim), -1) for x in operands]
