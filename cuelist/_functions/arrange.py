"""Functions that copy elements into a new arrangement: repeated, rolled, padded or triangular."""

from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import Matrix
from cuelist._functions.composites import clip
from cuelist._functions.create import full, zeros
from cuelist._functions.elementwise import minimum, where
from cuelist._functions.joining import concat
from cuelist._functions.ranges import arange
from cuelist._functions.select import take
from cuelist._functions.views import along, broadcast_to, diagonal, flat_or_axis, ravel, with_rank
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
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


def roll(x: Any, /, shift: Any, axis: Any = None) -> Matrix:
    """Shift the elements along an axis, so that those that pass one end return at the other.

    Parameters
    ----------
    x : array_like
        The matrix.
    shift : int or tuple of int
        How many places to move toward higher indices. It may be negative.
    axis : int or tuple of int, optional
        The axis for each shift. A single shift applies to every axis given, and several shifts
        of a single axis add up. By default the elements move as if ``x`` were flat.

    Returns
    -------
    Matrix
        A copy with the shape and type of ``x``.

    Examples
    --------
    >>> cl.roll(cl.arange(5), 2).tolist()
    [3, 4, 0, 1, 2]
    """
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
    """Repeat a whole matrix along each axis.

    Parameters
    ----------
    x : array_like
        The matrix.
    repetitions : int or tuple of int
        The number of copies along each of the last axes. If there are more counts than axes,
        ``x`` gains leading axes of size 1.

    Returns
    -------
    Matrix
        A new matrix of the type of ``x``.

    Examples
    --------
    >>> cl.tile(cl.asarray([1, 2]), (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    counts = check_shape(repetitions)
    x = with_rank(as_matrix(x), len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = x if count == 1 else _repeat_evenly(x, axis, count, each_element=False)
    return as_matrix(x).copy()


def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Matrix:
    """Repeat each element, with its copies next to each other.

    Parameters
    ----------
    x : array_like
        The matrix.
    repeats : int or array_like of int
        One count for all, or a count for each index along ``axis``. None may be negative.
    axis
        The axis to repeat along. By default ``x`` is flattened first.

    Returns
    -------
    Matrix
        A new matrix of the type of ``x``.

    Notes
    -----
    If ``repeats`` is a ``Matrix``, the size of the result depends on data on the device. The call
    then waits for it, and inside a capture raises ``StateError``. Counts in a list or a NumPy
    array need no wait.

    Examples
    --------
    >>> cl.repeat(cl.asarray([7, 8]), 2).tolist()
    [7, 7, 8, 8]
    >>> cl.repeat(cl.asarray([7, 8]), [1, 3]).tolist()
    [7, 8, 8, 8]
    """
    x, axis = flat_or_axis(x, axis)
    if isinstance(repeats, int | np.integer):
        return _repeat_evenly(x, axis, integer(repeats, "repeats", 0), each_element=True)
    _, counts = as_matrices(x, repeats)
    if counts.size and counts.dtype in dtypes.INEXACT:
        raise DTypeError(f"repeats are integers; got {counts.dtype}.")
    counts = broadcast_to(counts.astype(dtypes.int64), x.shape[axis])
    if isinstance(repeats, Matrix):
        # One read serves both needs: a total of -1 stands for a negative count.
        checked = where((counts < 0).any(), -1, counts.sum())
        total = read_size(checked._view, "Pass the repeats as a list.")
    else:
        on_host = np.broadcast_to(repeats, x.shape[axis])
        total = -1 if (on_host < 0).any() else int(on_host.sum())
    if total < 0:
        raise ArgumentError("repeats cannot be negative.")
    # Each place of the result takes the first element whose copies end after that place.
    ends, places = scan(counts._view, 0, dtypes.int64), arange(total, engine=x.engine)
    return take(x, Matrix(search(ends, places._view, after_equals=True)), axis)


def pad(
    x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Matrix:
    """Surround a matrix with a border.

    Parameters
    ----------
    x : array_like
        The matrix.
    pad_width : int or sequence
        How many elements to add: one number for all sides, one ``(before, after)`` pair for all
        axes, or such a pair for each axis.
    mode : {"constant", "edge", "reflect", "symmetric", "wrap"}
        What the border holds. ``"edge"`` repeats the outermost element. ``"reflect"`` mirrors
        the elements without repeating the outermost, and ``"symmetric"`` mirrors that one too.
        ``"wrap"`` continues from the opposite end. NumPy's other modes are refused.
    constant_values : array_like, optional
        The border's value, in the same forms as ``pad_width``. The default is 0. Only the mode
        ``"constant"`` accepts it.

    Returns
    -------
    Matrix
        A new matrix of the type of ``x``.

    Examples
    --------
    >>> x = cl.asarray([1, 2, 3])
    >>> cl.pad(x, (1, 2)).tolist()
    [0, 1, 2, 3, 0, 0]
    >>> cl.pad(x, 2, "reflect").tolist()
    [3, 2, 1, 2, 3, 2, 1]
    """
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
            if not result.shape[axis]:
                raise ShapeError(
                    f"Axis {axis} is empty, so the mode {mode!r} has no elements to repeat. "
                    "Use mode='constant'."
                )
            places = arange(-before, result.shape[axis] + after, engine=result.engine)
            result = take(result, _folded(places, result.shape[axis], mode), axis=axis)
    return result


def meshgrid(*vectors: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Matrix, ...]:
    """Return the coordinates of every point of the grid that some vectors span.

    Parameters
    ----------
    *vectors : array_like
        The coordinates along each axis of the grid. Each is flattened.
    indexing : {"xy", "ij"}
        With ``"ij"``, vector number n runs along axis n. With ``"xy"``, the first two swap
        places, so that the first runs along each row.
    sparse
        If true, each result has size 1 along all axes but its own, and only broadcasts to the
        grid.

    Returns
    -------
    tuple of Matrix
        One new matrix for each vector, in that vector's type.

    Examples
    --------
    >>> xs, ys = cl.meshgrid([1, 2, 3], [10, 20])
    >>> (xs + ys).tolist()
    [[11, 12, 13], [21, 22, 23]]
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
    """Keep the lower triangle of each matrix, and put zeros above it.

    Parameters
    ----------
    x : array_like
        Matrices in the last two axes. A vector is first repeated as each row of a square.
    k
        The highest diagonal to keep. The main one is 0, and those above it are positive.

    Returns
    -------
    Matrix
        A new matrix of the type of ``x``.

    Examples
    --------
    >>> cl.tril([[1, 2], [3, 4]]).tolist()
    [[1, 0], [3, 4]]
    """
    return where(_diagonal_numbers(x := as_matrix(x)) <= diagonal_offset(k, "k"), x, False)


def triu(x: Any, /, k: int = 0) -> Matrix:
    """Keep the upper triangle of each matrix, and put zeros below it.

    Parameters
    ----------
    x : array_like
        Matrices in the last two axes. A vector is first repeated as each row of a square.
    k
        The lowest diagonal to keep. The main one is 0, and those above it are positive.

    Returns
    -------
    Matrix
        A new matrix of the type of ``x``.

    Examples
    --------
    >>> cl.triu([[1, 2], [3, 4]], 1).tolist()
    [[0, 2], [0, 0]]
    """
    return where(_diagonal_numbers(x := as_matrix(x)) >= diagonal_offset(k, "k"), x, False)


def diag(x: Any, /, k: int = 0) -> Matrix:
    """Return a diagonal of a matrix, or build a diagonal matrix from a vector.

    Parameters
    ----------
    x : array_like
        A matrix with one axis or two.
    k
        Which diagonal: 0 is the main one, positive ones lie above it and negative ones below.

    Returns
    -------
    Matrix
        If ``x`` has two axes, a view of its diagonal. If it has one, a new square matrix with
        ``x`` on that diagonal and zeros elsewhere.

    Examples
    --------
    >>> cl.diag([1, 2]).tolist()
    [[1, 0], [0, 2]]
    >>> cl.diag([[1, 2], [3, 4]]).tolist()
    [1, 4]
    """
    x, k = as_matrix(x), diagonal_offset(k, "k")
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag takes one axis or two; the shape is {x.shape}.")
    result = zeros((x.size + abs(k),) * 2, x.dtype, engine=x.engine)
    diagonal(result, k)[...] = x
    return result


def _repeat_evenly(x: Matrix, axis: int, count: int, *, each_element: bool) -> Matrix:
    """Repeat each element along ``axis``, or else the whole axis, ``count`` times.

    It copies a view that has an extra axis of stride 0, and then merges the two axes.
    """
    shape = check_shape((*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :]))
    repeated = x._view.with_layout(x._view.layout.insert_axis(axis + each_element, count))
    return Matrix(repeated).copy().reshape(shape)


def _pairs(given: Any, rank: int, name: str) -> list[tuple[Any, Any]]:
    """Return ``given`` as a (before, after) pair for each of ``rank`` axes.

    NumPy broadcasts the positions of the entries, and not the entries themselves, because it would
    read a matrix among them on the host.
    """
    entries: list[Any] = []

    def positions(item: Any) -> Any:
        if hasattr(item, "tolist") and not isinstance(item, Matrix | np.generic):
            item = item.tolist()
        if isinstance(item, list | tuple | range) or (isinstance(item, Matrix) and item.ndim):
            return [positions(part) for part in item]
        entries.append(item)
        return len(entries) - 1

    try:
        pairs = np.broadcast_to(positions(given), (rank, 2))
    except ValueError:
        raise ShapeError(
            f"{name} is one value, a pair, or a pair for each of {rank} axes."
        ) from None
    return [(entries[before], entries[after]) for before, after in pairs]


def _folded(places: Matrix, length: int, mode: str) -> Matrix:
    """Map the indices of a padded axis to those of the elements that ``mode`` puts there."""
    if mode == "edge":
        return clip(places, 0, length - 1)
    if mode == "wrap":
        return places % length
    # The pattern repeats after one pass forwards and one backwards, where index i is `mirror - i`.
    mirror = 2 * length - 2 + (mode == "symmetric")
    places = places % max(mirror + (mode == "symmetric"), 1)
    return minimum(places, mirror - places)


def _diagonal_numbers(x: Matrix) -> Matrix:
    """Return column minus row, the number of the diagonal, for each place of the last two axes."""
    if not x.ndim:
        raise ShapeError("A triangle needs at least one axis; got a 0-d matrix.")
    rows, columns = (arange(extent, engine=x.engine) for extent in (x.shape * 2)[-2:])
    return columns - rows[:, None]
