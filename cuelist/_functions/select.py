"""Functions that find elements, pick them, and add to them."""

from typing import Any

from cuelist._array.coercion import as_matrix, comparable
from cuelist._array.matrix import Matrix, unwrapped
from cuelist._array.operands import as_destination, as_operand, runtime_among, snapshot
from cuelist._functions.views import flat_or_axis, ravel
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_choice, integer
from cuelist.ops.indexing import masks
from cuelist.ops.indexing import record as lookup
from cuelist.ops.indexing.selection import device_indices
from cuelist.ops.scatter import record as scatter
from cuelist.ops.sort.record import search


def take(x: Any, indices: Any, axis: int | None = None) -> Matrix:
    """Copy the entries at given indices along an axis.

    Parameters
    ----------
    x : array_like
        The matrix to take from.
    indices : array_like of int
        The indices, in any shape. Negative ones count from the end. Those in a matrix stay on the
        device, so a plan can use other ones at each replay.
    axis
        The axis that they index. It may be left out only if ``x`` is a vector.

    Returns
    -------
    Matrix
        A copy, in which the axes of ``indices`` stand in place of ``axis``.

    Raises
    ------
    OutOfRangeError
        If an index is out of range. For one in a matrix, the error comes at the next wait or read.

    Notes
    -----
    Without an axis, NumPy flattens ``x`` and some other libraries take its rows, so this function
    refuses to guess. The method ``x.take`` flattens, as NumPy's does.

    Examples
    --------
    >>> table = cl.asarray([[1, 2], [3, 4], [5, 6]])
    >>> cl.take(table, [2, 0], axis=0).tolist()
    [[5, 6], [1, 2]]
    """
    if axis is None and (x := _as_table(x, indices)).ndim > 1:
        raise ArgumentError(
            f"take needs an axis for a matrix of shape {x.shape}. Pass axis=0 for its rows, or "
            "take from x.ravel()."
        )
    return Matrix(lookup.take(*_table_and_indices(x, indices, axis)))


def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> Matrix:
    """Copy entries along an axis, with separate indices for each line along it.

    For two axes and ``axis=1``, the result at ``[i, j]`` is ``x[i, indices[i, j]]``.

    Parameters
    ----------
    x : array_like
        The matrix to take from.
    indices : array_like of int
        The indices, such as ``argsort`` gives. They have as many axes as ``x``, and broadcast
        with it on all but ``axis``.
    axis
        The axis that they index. With None, ``x`` is flattened first.

    Returns
    -------
    Matrix
        A copy, as long along ``axis`` as ``indices`` is.

    Raises
    ------
    OutOfRangeError
        If an index is out of range. For one in a matrix, the error comes at the next wait or read.

    Examples
    --------
    >>> cl.take_along_axis([[10, 20], [30, 40]], [[1], [0]]).tolist()
    [[20], [30]]
    """
    return Matrix(lookup.take_along(*_table_and_indices(x, indices, axis)))


def add_at(x: Matrix, index: Any, values: Any) -> None:
    """Add values to the elements at an index, in place. An index that repeats adds each time.

    This is NumPy's ``np.add.at``. In ``x[index] += values``, by contrast, only the last value of a
    repeated index counts.

    Parameters
    ----------
    x
        The matrix to add to.
    index
        Anything that ``x[index]`` accepts.
    values : array_like
        What to add. It broadcasts to the shape of ``x[index]``.

    Raises
    ------
    OutOfRangeError
        If an index is out of range. For one in a matrix, that addition is skipped and the error
        comes at the next wait or read.
    DTypeError
        If ``values`` is of a higher kind than ``x``, such as floats for a matrix of integers.

    Notes
    -----
    Floats are added in a fixed order, so every run gives the same bits. Integer indices never
    wait for the device. A bool matrix as the index does, and so cannot be captured.

    Examples
    --------
    >>> totals = cl.zeros(3)
    >>> cl.add_at(totals, [0, 2, 0], [1.0, 2.0, 4.0])
    >>> totals.tolist()
    [5.0, 0.0, 2.0]
    """
    scatter.add_at(as_destination(x, "x"), unwrapped(index), as_operand(values, x))


def nonzero(x: Any, /, *, size: int | None = None, fill_value: int = 0) -> tuple[Matrix, ...]:
    """Return the indices of the elements that are not zero, in row-major order.

    Parameters
    ----------
    x : array_like
        The values, with at least one axis.
    size
        A fixed number of indices to return. Any further ones are dropped.
    fill_value
        The index that fills the remaining places if fewer than ``size`` are found.

    Returns
    -------
    tuple of Matrix
        An int64 vector for each axis of ``x``.

    Notes
    -----
    Without ``size``, the shape of the result depends on the data, so the call waits for the
    device, and inside a capture raises ``StateError``. With ``size``, which NumPy lacks, it
    never waits.

    Examples
    --------
    >>> rows, columns = cl.nonzero([[0, 7], [8, 0]])
    >>> rows.tolist(), columns.tolist()
    ([0, 1], [1, 0])
    >>> cl.nonzero([0, 7, 8], size=4, fill_value=-1)[0].tolist()
    [1, 2, -1, -1]
    """
    mask = as_matrix(x).astype(dtypes.boolean, copy=False)
    if not mask.ndim:
        raise ShapeError("nonzero needs at least one axis; got a 0-d matrix.")
    size = None if size is None else integer(size, "size", 0)
    return tuple(map(Matrix, masks.nonzero(mask._view, size, integer(fill_value, "fill_value"))))


def flatnonzero(x: Any, /) -> Matrix:
    """Return the indices, into the flattened matrix, of the elements that are not zero.

    Parameters
    ----------
    x : array_like
        The values.

    Returns
    -------
    Matrix
        An int64 vector, in rising order.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.
    There, use ``nonzero(x.ravel(), size=n)``.

    Examples
    --------
    >>> cl.flatnonzero([[0, 7], [8, 0]]).tolist()
    [1, 2]
    """
    return nonzero(ravel(x))[0]


def searchsorted(x: Any, values: Any, /, side: str = "left", sorter: Any = None) -> Matrix:
    """Find where in a sorted vector each value would have to go to keep it sorted.

    Parameters
    ----------
    x : array_like
        A vector in rising order, with any NaN last. The order is not checked.
    values : array_like
        The values to look for, in any shape.
    side : {"left", "right"}
        Whether a value goes before the elements that equal it, or after them.
    sorter : array_like of int, optional
        The indices that sort ``x``, if it is not sorted itself.

    Returns
    -------
    Matrix
        The int64 positions, from 0 to ``len(x)``, in the shape of ``values``.

    Examples
    --------
    >>> x = cl.asarray([10, 20, 20, 30])
    >>> cl.searchsorted(x, [20, 35]).tolist()
    [1, 4]
    >>> int(cl.searchsorted(x, 20, side="right"))
    3
    """
    after_equals = check_choice(side, "side", "left", "right") == "right"
    table, sought = comparable(x, values)
    if table.ndim != 1:
        raise ShapeError(f"searchsorted looks in a vector; the shape is {table.shape}.")
    table = table if sorter is None else take(table, sorter)
    types = table.dtype, sought.dtype
    if dtypes.uint64 in types and any(dtype.kind == "i" for dtype in types):
        return _search_across_signs(table, sought, side)
    return Matrix(search(table._view, sought._view, after_equals=after_equals))[()]


def _search_across_signs(table: Matrix, sought: Matrix, side: str) -> Matrix:
    """Search when one side is uint64 and the other signed.

    Their common type is float64, which would round them. So both are compared as uint64, with
    negative numbers raised to 0, and the positions that this gets wrong are then corrected.
    """
    places = searchsorted(table.clip(0).astype("uint64"), sought.clip(0).astype("uint64"), side)
    return places * (sought >= 0) if sought.dtype.kind == "i" else places.clip((table < 0).sum())


def _as_table(x: Any, indices: Any) -> Matrix:
    """Return ``x`` as a matrix. Data from the host goes to the engine that holds the indices."""
    return x if isinstance(x, Matrix) else Matrix(snapshot(x, runtime_among([indices])))


def _table_and_indices(x: Any, indices: Any, axis: int | None) -> tuple[View, View, int]:
    table, axis = flat_or_axis(_as_table(x, indices), axis)
    chosen = indices._view if isinstance(indices, Matrix) else indices
    return table._view, device_indices(table._view, chosen, table.shape[axis]), axis
