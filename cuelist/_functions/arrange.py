"""Functions that join and repeat elements."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_views
from cuelist._functions.create import arange, full, zeros
from cuelist._functions.elementwise import clip, minimum, where
from cuelist._functions.select import take
from cuelist._functions.views import along, broadcast_to, diagonal, flat_or_axis, ravel, with_rank
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.runtime.runtime import View
from cuelist.ops import arrange
from cuelist.ops.checks import (
    check_axis,
    check_choice,
    check_rank,
    check_shape,
    diagonal_offset,
    flag,
    integer,
    integers,
)
from cuelist.ops.scan.record import read_size, scan
from cuelist.ops.sort.record import search


def concat(matrices: Iterable[Any], axis: int | None = 0) -> Matrix:
    """The matrices joined along an axis that they have."""
    return Matrix(arrange.concat(_parts(matrices), axis))


concatenate = concat


def stack(matrices: Iterable[Any], axis: int = 0) -> Matrix:
    """The matrices joined along a new axis."""
    return Matrix(arrange.stack(_parts(matrices), axis))


def hstack(matrices: Iterable[Any]) -> Matrix:
    """Joined along their second axis, or along the only one."""
    parts = [with_rank(Matrix(view), 1) for view in _parts(matrices)]
    return concat(parts, int(parts[0].ndim > 1))


def vstack(matrices: Iterable[Any]) -> Matrix:
    """Joined along their first axis. A vector counts as a row."""
    return concat([with_rank(Matrix(view), 2) for view in _parts(matrices)])


def roll(x: Any, /, shift: Any, axis: Any = None) -> Matrix:
    """With the elements moved on by `shift`. Those that pass the end come back at the start."""
    x, shifts = as_matrix(x), integers(shift, "shift")
    if axis is None:
        return roll(x.reshape(-1), sum(shifts), 0).reshape(x.shape)
    axes, result = [check_axis(number, x.ndim) for number in integers(axis, "axis")], x.copy()
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ArgumentError(f"shift {shift} and axis {axis} differ in length.")
    for distance, number in np.broadcast(np.array(shifts, object), np.array(axes, object)):
        cut = -distance % max(x.shape[number], 1)
        result = concat([along(result, number, cut, None), along(result, number, 0, cut)], number)
    return result


def tile(x: Any, repetitions: Any, /) -> Matrix:
    """`x` repeated as a whole, so many times along each axis."""
    counts = check_shape(repetitions)
    x = with_rank(as_matrix(x), len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = x if count == 1 else _repeat_evenly(x, axis, count, 0)
    return as_matrix(x).copy()


def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Matrix:
    """Each element so many times. With a matrix of counts, it waits for their total."""
    x, axis = flat_or_axis(x, axis)
    if isinstance(repeats, int | np.integer):
        return _repeat_evenly(x, axis, integer(repeats, "repeats", 0), 1)
    _, counts = as_matrices(x, repeats)
    if counts.size and counts.dtype in dtypes.FLOATS:
        raise DTypeError(f"repeats are integers; got {counts.dtype}.")
    counts = broadcast_to(counts.astype(dtypes.int64), x.shape[axis])
    if isinstance(repeats, Matrix):
        checked = where((counts < 0).any(), -1, counts.sum())
        total = read_size(checked._view, "Pass the repeats as a list.")
    else:
        on_host = np.broadcast_to(repeats, x.shape[axis])
        total = -1 if (on_host < 0).any() else int(on_host.sum())
    if total < 0:
        raise ArgumentError("repeats cannot be negative.")
    ends, places = scan(counts._view, 0, dtypes.int64), arange(total, engine=x.engine)
    return take(x, Matrix(search(ends, places._view, after_equals=True)), axis)


def pad(
    x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Matrix:
    """With so many elements before and after each axis, as in NumPy. The default constant is 0."""
    check_choice(mode, "mode", "constant", "edge", "reflect", "symmetric", "wrap")
    if constant_values is None:
        constant_values = 0
    elif mode != "constant":
        raise ArgumentError(f"The mode {mode!r} takes no constant_values. Use mode='constant'.")
    result = as_matrix(x).copy()
    widths = _pairs(pad_width, result.ndim, "pad_width")
    for axis, values in enumerate(_pairs(constant_values, result.ndim, "constant_values")):
        before, after = (integer(width, "pad_width", 0) for width in widths[axis])
        if mode == "constant":
            shapes = [(*result.shape[:axis], n, *result.shape[axis + 1 :]) for n in (before, after)]
            start, end = (
                full(shape, value, result.dtype, engine=result.engine)
                for shape, value in zip(shapes, values, strict=True)
            )
            result = concat([start, result, end], axis)
        elif before or after:
            places = arange(-before, result.shape[axis] + after, engine=result.engine)
            result = take(result, _folded(places, result.shape[axis], mode), axis=axis)
    return result


def meshgrid(*vectors: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Matrix, ...]:
    """Each vector repeated over the grid of all. With "xy" the first two axes are swapped.

    With `sparse` they are only shaped to broadcast to that grid.
    """
    flat, axes = list(map(ravel, as_matrices(*vectors))), list(range(len(vectors)))
    if check_choice(indexing, "indexing", "xy", "ij") == "xy":
        axes[:2] = axes[1::-1]
    shape = check_rank(tuple([flat[number].size for number in axes]))
    columns = [x[:, *[None] * (len(axes) - 1 - axis)] for x, axis in zip(flat, axes, strict=True)]
    if flag(sparse, "sparse"):
        return tuple([with_rank(column, len(shape)).copy() for column in columns])
    return tuple([broadcast_to(column, shape).copy() for column in columns])


def tril(x: Any, /, k: int = 0) -> Matrix:
    """With zeros above diagonal `k` of the last two axes. A vector is each row of a square."""
    return where(_diagonal_numbers(x := as_matrix(x)) <= diagonal_offset(k, "k"), x, False)


def triu(x: Any, /, k: int = 0) -> Matrix:
    """With zeros below diagonal `k` of the last two axes. A vector is each row of a square."""
    return where(_diagonal_numbers(x := as_matrix(x)) >= diagonal_offset(k, "k"), x, False)


def diag(x: Any, /, k: int = 0) -> Matrix:
    """Diagonal `k` of a matrix, or a square matrix that has a vector there."""
    x, k = as_matrix(x), diagonal_offset(k, "k")
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag takes one axis or two; the shape is {x.shape}.")
    result = zeros((x.size + abs(k),) * 2, x.dtype, engine=x.engine)
    diagonal(result, k)[...] = x
    return result


def _parts(matrices: Iterable[Any]) -> list[View]:
    parts = list(matrices) if isinstance(matrices, Iterable) else []
    if not parts:
        raise ArgumentError(f"Joining needs a sequence of one or more matrices; got {matrices!r}.")
    return as_views(*parts)


def _repeat_evenly(x: Matrix, axis: int, count: int, is_inner: int) -> Matrix:
    shape = check_shape((*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :]))
    repeated = x._view.with_layout(x._view.layout.insert_axis(axis + is_inner, count))
    return Matrix(repeated).copy().reshape(shape)


def _pairs(given: Any, rank: int, name: str) -> Any:
    try:
        return np.broadcast_to(np.array(given, object), (rank, 2))
    except ValueError:
        raise ShapeError(
            f"{name} is one value, a pair, or a pair for each of {rank} axes."
        ) from None


def _folded(places: Matrix, length: int, mode: str) -> Matrix:
    if mode == "edge":
        return clip(places, 0, length - 1)
    if mode == "wrap":
        return places % length
    mirror = 2 * length - 2 + (mode == "symmetric")
    places = places % max(mirror + (mode == "symmetric"), 1)
    return minimum(places, mirror - places)


def _diagonal_numbers(x: Matrix) -> Matrix:
    if not x.ndim:
        raise ShapeError("A triangle needs at least one axis; got a 0-d matrix.")
    rows, columns = (arange(extent, engine=x.engine) for extent in (x.shape * 2)[-2:])
    return columns - rows[:, None]
