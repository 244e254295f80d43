"""Functions that assemble a new matrix from parts, or from another with parts added or removed."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.create import empty, ones
from cuelist._functions.elementwise import minimum, where
from cuelist._functions.index_arguments import (
    Indices,
    as_indices,
    left_in_place,
    on_device,
    true_places,
    within,
)
from cuelist._functions.joining import concat
from cuelist._functions.ranges import arange
from cuelist._functions.select import nonzero, searchsorted, take
from cuelist._functions.sorting import argsort
from cuelist._functions.view_shorthands import atleast_3d
from cuelist._functions.views import along, flat_or_axis, moveaxis, with_rank
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.layout import replaced
from cuelist.ops.promotion import result_type


def append(arr: Any, values: Any, axis: int | None = None) -> Matrix:
    """Return a copy of a matrix with more values at its end.

    Parameters
    ----------
    arr : array_like
        The matrix.
    values : array_like
        What to add. With an ``axis``, its shape may differ from that of ``arr`` only along it.
    axis
        The axis to extend. By default both are flattened first.

    Returns
    -------
    Matrix
        A new matrix, in the type that the two would have in arithmetic together.

    Examples
    --------
    >>> cl.append([1, 2], 3).tolist()
    [1, 2, 3]
    """
    return concat([arr, values], axis)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Matrix:
    """Return a copy of a matrix with values inserted before given indices.

    Parameters
    ----------
    arr : array_like
        The matrix.
    obj : int, slice or array_like
        The indices of ``arr`` before which to insert, or a mask that is true at them. The size of
        the axis stands for its end. Values for equal indices keep their order.
    values : array_like
        What to insert, converted to the type of ``arr``. A single index takes any number of
        entries, and several indices take one each. If ``obj`` has no axes, the entries run along
        the first axis of ``values``, and otherwise along ``axis``.
    axis
        The axis to extend. By default ``arr`` is flattened first.

    Returns
    -------
    Matrix
        A new matrix of the type of ``arr``.

    Raises
    ------
    OutOfRangeError
        If an index is out of range. For one in a matrix, the error comes at the next wait or read.

    Notes
    -----
    With a mask in a matrix, the shape of the result depends on the data. The call then waits for
    the device, and inside a capture raises ``StateError``.

    Examples
    --------
    >>> cl.insert([1, 2, 3], [0, 3], [7, 8]).tolist()
    [7, 1, 2, 3, 8]
    >>> cl.insert([[1, 2], [3, 4]], 1, [7, 8], axis=1).tolist()
    [[1, 7, 2], [3, 8, 4]]
    """
    x, axis = flat_or_axis(_beside(arr, obj, values), axis)
    length, values = x.shape[axis], asarray(values, x.dtype, engine=x.engine)
    places = _insertion_points(obj, length)
    count = places.size
    if count == 1:
        values = with_rank(values, x.ndim)
        values = values if places.ndim else moveaxis(values, 0, axis)
        count = values.shape[axis]
    entries = empty(replaced(x.shape, axis, count), x.dtype, engine=x.engine)
    entries[...] = values
    if places.size == 1 and not isinstance(places, Matrix):
        cut = places.item()
        return concat([along(x, axis, 0, cut), entries, along(x, axis, cut, None)], axis)
    places = on_device(places, x.engine).reshape(-1)
    return _merged(x, entries, where(places < 0, places + length, places), axis)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Matrix:
    """Return a copy of a matrix without the entries at given indices.

    Parameters
    ----------
    arr : array_like
        The matrix.
    obj : int, slice or array_like
        The indices to leave out, or a mask that is true at them. An index may be repeated.
    axis
        The axis to shorten. By default ``arr`` is flattened first.

    Returns
    -------
    Matrix
        A new matrix of the type of ``arr``.

    Raises
    ------
    OutOfRangeError
        If an index is out of range. For one in a matrix, the error comes at the next wait or read.

    Notes
    -----
    If ``obj`` is a matrix that holds a mask or several indices, the shape of the result depends on
    the data. The call then waits for the device, and inside a capture raises ``StateError``.

    Examples
    --------
    >>> cl.delete([[1, 2, 3], [4, 5, 6]], 1, axis=1).tolist()
    [[1, 3], [4, 6]]
    """
    x, axis = flat_or_axis(_beside(arr, obj), axis)
    length = x.shape[axis]
    removed: slice | Indices
    count: int | None
    if isinstance(obj, slice):
        removed, count = obj, len(_sliced_range(obj, length))
    else:
        removed, count = _removed_places(obj, length)
    if count == 1 and isinstance(removed, np.ndarray):
        cut = int(removed[0])
        return concat([along(x, axis, 0, cut), along(x, axis, cut + 1, None)], axis)
    is_kept = ones(length, dtypes.boolean, engine=x.engine)
    is_kept[removed] = False
    return take(x, nonzero(is_kept, size=None if count is None else length - count)[0], axis)


def column_stack(tup: Iterable[Any]) -> Matrix:
    """Join matrices side by side, taking each vector as a column.

    Parameters
    ----------
    tup : iterable of array_like
        One or more vectors or matrices, with the same number of rows.

    Returns
    -------
    Matrix
        A new matrix, in the type that the parts would have in arithmetic together.

    Examples
    --------
    >>> cl.column_stack([[1, 2], [3, 4]]).tolist()
    [[1, 3], [2, 4]]
    """
    return concat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in _listed(tup)], 1)


def dstack(tup: Iterable[Any]) -> Matrix:
    """Join matrices along the third axis, as the channels of an image are.

    Parameters
    ----------
    tup : iterable of array_like
        One or more matrices. Each is first given three axes, as by ``atleast_3d``.

    Returns
    -------
    Matrix
        A new matrix, in the type that the parts would have in arithmetic together.

    Examples
    --------
    >>> cl.dstack([cl.zeros((4, 5))] * 3).shape
    (4, 5, 3)
    """
    return concat([atleast_3d(x) for x in _listed(tup)], 2)


def block(arrays: Any) -> Matrix:
    """Assemble a matrix from nested lists of blocks.

    The innermost lists are joined along the last axis, the lists of those along the axis before
    it, and so on. Blocks with too few axes gain leading ones of size 1, but do not broadcast.

    Parameters
    ----------
    arrays : nested list of array_like
        The blocks, all at the same depth. Only lists nest: a tuple is refused.

    Returns
    -------
    Matrix
        A new matrix, in the type that the blocks would have in arithmetic together.

    Examples
    --------
    >>> cl.block([[cl.eye(2), cl.zeros((2, 1))], [cl.ones(2), 5]]).tolist()
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [1.0, 1.0, 5.0]]
    """
    leaves, depths = zip(*_leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ShapeError(f"All blocks must lie at one depth of lists; got {sorted(set(depths))}.")
    blocks = as_matrices(*leaves)
    rank, dtype = max(depths[0], *[x.ndim for x in blocks]), result_type([x.dtype for x in blocks])
    remaining = iter(blocks)

    def joined(item: Any, depth: int) -> Matrix:
        if not depth:
            return with_rank(next(remaining), rank).astype(dtype, copy=False)
        return concat([joined(part, depth - 1) for part in item], -depth)

    return joined(arrays, depths[0]) if depths[0] else blocks[0].copy()


def _beside(arr: Any, *others: Any) -> Matrix:
    """Return ``arr`` as a matrix. Data from the host goes to the engine of the other arguments."""
    engines = [other.engine for other in others if isinstance(other, Matrix)]
    return arr if isinstance(arr, Matrix) else asarray(arr, engine=engines[0] if engines else None)


def _sliced_range(item: slice, length: int) -> range:
    try:
        return range(length)[item]
    except (TypeError, ValueError):
        raise ArgumentError(f"A slice holds integers, and its step is not 0; got {item}.") from None


def _insertion_points(obj: Any, length: int) -> Indices:
    """Return the checked indices before which to insert, with one axis or none."""
    places = left_in_place(_sliced_range(obj, length) if isinstance(obj, slice) else obj, "obj")
    if places.dtype == dtypes.boolean:
        places = true_places(places, "insert")
    if places.ndim > 1:
        raise ShapeError(f"obj has one axis at most; the shape is {places.shape}.")
    return within(as_indices(places, "obj"), -length, length, "insert")


def _merged(x: Matrix, entries: Matrix, places: Matrix, axis: int) -> Matrix:
    """Insert entries before ``places``, which holds an index for each of them or one for all.

    For the places [2, 0] in an axis of size 3, the entries land at 3 and 0 in the result, since
    each is pushed on by those before it. Every other position takes the element of ``x`` that it
    would be without the entries before it.
    """
    length, count = x.shape[axis], entries.shape[axis]
    targets = arange(count, engine=x.engine)
    if places.size > 1:
        order = argsort(places)
        places, entries = places[order], take(entries, order, axis)
    if not length:
        return entries
    targets, positions = targets + places, arange(length + count, engine=x.engine)
    result = take(x, minimum(positions - searchsorted(targets, positions), length - 1), axis)
    result[*[slice(None)] * axis, targets] = entries
    return result


def _removed_places(obj: Any, length: int) -> tuple[Indices, int | None]:
    """Return an index for what ``delete`` removes, and the count if it is known without a wait."""
    given = left_in_place(obj, "obj")
    if given.dtype == dtypes.boolean:
        if given.shape != (length,):
            raise ShapeError(f"A mask for an axis of size {length} has the shape {given.shape}.")
        if isinstance(given, Matrix):
            return given, None
        given = np.flatnonzero(given)
    places = as_indices(given, "obj")
    if isinstance(places, Matrix):
        return places, min(places.size, length) if places.size <= 1 else None
    distinct = np.unique(within(places, -length, length - 1, f"an axis of size {length}") % length)
    return distinct, len(distinct)


def _listed(matrices: Iterable[Any]) -> list[Matrix]:
    if not isinstance(matrices, Iterable):
        raise ArgumentError(f"Joining needs a sequence of matrices; got {matrices!r:.60}.")
    return as_matrices(*matrices)


def _leaves(item: Any, depth: int) -> Iterator[tuple[Any, int]]:
    """Yield each block of nested lists, with the number of lists around it."""
    if isinstance(item, tuple):
        raise DTypeError("block takes nested lists, not tuples. Use a list, or make it a matrix.")
    if not isinstance(item, list):
        yield item, depth
    elif not item:
        raise ArgumentError("A list of blocks cannot be empty.")
    else:
        for part in item:
            yield from _leaves(part, depth + 1)
