"""Sorting, and picking the largest few values."""

from math import isqrt
from typing import Any, NamedTuple

from cuelist._array.coercion import as_real_matrix
from cuelist._array.matrix import Matrix
from cuelist._functions.joining import concat
from cuelist._functions.ranges import arange
from cuelist._functions.select import take_along_axis
from cuelist._functions.views import broadcast_to, flat_or_axis, moveaxis, row_major
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, OutOfRangeError
from cuelist.ops.checks import check_axis, check_choice, flag, integer
from cuelist.ops.sort import record
from cuelist.ops.sort.order import Order

SHORT_ROW = 256  # up to this length, topk sorts a row whole, which is as quick as picking chunks
LEAST_CHUNK = 4  # it also sorts the row whole if its chunks would be smaller than this


class TopK(NamedTuple):
    """The result of ``topk``: the largest values, and their indices."""

    values: Matrix
    indices: Matrix


def sort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Matrix:
    """Return a sorted copy of a matrix.

    The sort is always stable, so equal values keep their order. NaN goes last in both directions.

    Parameters
    ----------
    x : array_like
        The values.
    axis
        The axis to sort along. With None, ``x`` is flattened first.
    kind : {"stable", "quicksort", "mergesort", "heapsort"}, optional
        NumPy's choice of algorithm. A stable sort is a valid answer for each, so all give the
        same result.
    descending
        Whether the largest value comes first.
    stable
        The array API standard's way to choose. The sort is stable either way. Pass this or
        ``kind``, but not both.

    Returns
    -------
    Matrix
        The sorted values, in the type of ``x``. The method ``x.sort()`` sorts in place instead.

    Examples
    --------
    >>> cl.sort([[3, 1, 2], [9, 8, 7]]).tolist()
    [[1, 2, 3], [7, 8, 9]]
    >>> cl.sort([1.0, cl.nan, 2.0], descending=True).tolist()
    [2.0, 1.0, nan]
    """
    x, axis = flat_or_axis(x, axis)
    return row_major(Matrix(record.sort(x._view, axis, _order(kind, descending, stable))[0]))


def argsort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Matrix:
    """Return the indices that would sort a matrix.

    The sort is always stable, so equal values keep their order. NaN goes last in both directions.

    Parameters
    ----------
    x : array_like
        The values.
    axis
        The axis to sort along. With None, ``x`` is flattened first.
    kind : {"stable", "quicksort", "mergesort", "heapsort"}, optional
        NumPy's choice of algorithm. A stable sort is a valid answer for each, so all give the
        same result.
    descending
        Whether the largest value comes first.
    stable
        The array API standard's way to choose. The sort is stable either way. Pass this or
        ``kind``, but not both.

    Returns
    -------
    Matrix
        The int64 indices along ``axis``. ``take_along_axis`` turns them into the sorted values.

    Examples
    --------
    >>> cl.argsort([30, 10, 20, 10]).tolist()
    [1, 3, 2, 0]
    """
    (x, axis), order = flat_or_axis(x, axis), _order(kind, descending, stable)
    return row_major(
        Matrix(record.sort(x._view, axis, order, values=False, places=dtypes.int64)[0])
    )


def topk(x: Any, /, k: int, axis: int = -1) -> TopK:
    """Return the ``k`` largest values along an axis, and their indices.

    Among equal values the one with the lowest index comes first. NaN counts as larger than all.

    Parameters
    ----------
    x : array_like
        The values.
    k
        How many to return.
    axis
        The axis to search along. In the results it has size ``k``.

    Returns
    -------
    values : Matrix
        The values, largest first.
    indices : Matrix
        Their int64 indices along ``axis``.

    Raises
    ------
    OutOfRangeError
        If the axis has fewer than ``k`` elements.

    Examples
    --------
    >>> values, indices = cl.topk([5, 9, 1, 9], 3)
    >>> values.tolist(), indices.tolist()
    ([9, 9, 5], [1, 3, 0])
    """
    x, k = as_real_matrix("topk", x), integer(k, "k", 0)
    axis = check_axis(axis, x.ndim)
    if k > x.shape[axis]:
        raise OutOfRangeError(f"k is {k}, but the axis has {x.shape[axis]} elements.")
    moved = moveaxis(x, axis, -1)
    rows = moved.reshape(-1, x.shape[axis]) if x.size else moved
    return TopK(*[moveaxis(m.reshape(*moved.shape[:-1], k), -1, axis) for m in _largest(rows, k)])


def _order(kind: str | None, descending: bool, stable: bool | None) -> Order:
    """Check the options of a sort, and return its order.

    A stable sort is a valid answer for every ``kind``, and for ``stable=False`` too.
    """
    if kind is not None:
        check_choice(kind, "kind", "stable", "quicksort", "mergesort", "heapsort")
    if stable is not None:
        flag(stable, "stable")
        if kind is not None:
            raise ArgumentError("kind and stable both choose the sort. Pass only one.")
    return Order(flag(descending, "descending"))


def _largest(rows: Matrix, k: int) -> tuple[Matrix, Matrix]:
    """Return the ``k`` largest values of each row, and their indices.

    A long row is cut into chunks of about ``sqrt(length / k)`` elements. The largest values must
    lie in the ``k`` chunks with the largest maxima, or in the elements left over after the last
    whole chunk, so only those are searched further. For the 2 largest of 1,024 values, it picks
    2 of 64 chunks by their maxima, and then sorts those 32 values.
    """
    length = rows.shape[-1]
    chunk = 1 << isqrt(length // max(k, 1)).bit_length() - 1 if rows.size else 1
    if length <= SHORT_ROW or chunk < LEAST_CHUNK or not k:
        order = Order(descending=True, nan_first=True)
        both = record.sort(rows._view, rows.ndim - 1, order, places=dtypes.int64)
        return Matrix(both[0])[..., :k].copy(), Matrix(both[1])[..., :k].copy()
    whole, engine = length - length % chunk, rows.engine
    _, best = _largest(rows[:, :whole].reshape(len(rows), -1, chunk).max(-1), k)
    # The chosen chunks go back into their order in the row, so that the lowest index wins a tie.
    (starts,) = record.sort(best._view, 1, Order(bits=(whole // chunk).bit_length()))
    places = (Matrix(starts)[..., None] * chunk + arange(chunk, engine=engine)).reshape(
        len(rows), -1
    )
    end = broadcast_to(arange(whole, length, engine=engine), (len(rows), length - whole))
    places = concat([places, end], 1)
    values, picked = _largest(take_along_axis(rows, places), k)
    return values, take_along_axis(places, picked)
