"""Functions that give another view of the same elements.

A view shares its storage with the original, so making one records no work, and a write through
either shows in both. The last few functions here are helpers for the other modules.
"""

from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import BY_ROWS, Matrix, is_by_columns
from cuelist._array.operands import as_view
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.layout import Layout, Shape
from cuelist.ops import arrange, checks
from cuelist.ops.checks import flag


def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Matrix:
    """Give the elements another shape, in row-major order.

    Parameters
    ----------
    x : array_like
        The matrix.
    shape : int or tuple of int
        The new shape, with the same number of elements. One size may be -1, to have it worked
        out from the others.
    order : {"C", "F"}
        The order in which elements are counted: "C" by rows, and "F" by columns.
    copy
        True always copies. False never does, and raises ``ArgumentError`` if no view is possible.

    Returns
    -------
    Matrix
        By default a view if strides can describe it, and otherwise a copy.

    Examples
    --------
    >>> cl.reshape(cl.arange(6), (2, -1)).tolist()
    [[0, 1, 2], [3, 4, 5]]
    """
    x = as_matrix(x).copy(order) if flag(copy, "copy") else as_matrix(x)
    result: Matrix = x.reshape(shape, order=order)
    if copy is False and x.ndim and result._view.buffer is not x._view.buffer:
        raise ArgumentError(f"With copy=False, no view of this matrix has the shape {shape}.")
    return result


def ravel(x: Any, /, order: str = "C") -> Matrix:
    """Return the elements as a contiguous vector, in row-major order.

    Parameters
    ----------
    x : array_like
        The matrix.
    order : {"C", "F"}
        The order in which elements are counted: "C" by rows, and "F" by columns.

    Returns
    -------
    Matrix
        A view if ``x`` is contiguous, and otherwise a copy.

    Examples
    --------
    >>> cl.ravel([[1, 2], [3, 4]]).tolist()
    [1, 2, 3, 4]
    """
    x = as_matrix(x)
    return row_major(x.T if order is not BY_ROWS and is_by_columns(x, order) else x).reshape(-1)


def permute_dims(x: Any, /, axes: Any) -> Matrix:
    """Put the axes in another order.

    Parameters
    ----------
    x : array_like
        The matrix.
    axes : tuple of int
        For each axis of the result, the axis of ``x`` that it is.

    Returns
    -------
    Matrix
        A view of ``x``.

    Examples
    --------
    >>> cl.permute_dims(cl.zeros((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    return as_matrix(x).transpose(axes)


def transpose(x: Any, /, axes: Any = None) -> Matrix:
    """Reverse the order of the axes, or put them in a given order.

    Parameters
    ----------
    x : array_like
        The matrix.
    axes : tuple of int, optional
        For each axis of the result, the axis of ``x`` that it is. The default reverses them all.

    Returns
    -------
    Matrix
        A view of ``x``.

    Examples
    --------
    >>> cl.transpose([[1, 2], [3, 4]]).tolist()
    [[1, 3], [2, 4]]
    """
    return permute_dims(x, axes)


def matrix_transpose(x: Any, /) -> Matrix:
    """Swap the last two axes, as ``x.mT`` does. This transposes each matrix of a batch.

    Parameters
    ----------
    x : array_like
        A matrix with at least two axes.

    Returns
    -------
    Matrix
        A view of ``x``.

    Examples
    --------
    >>> cl.matrix_transpose(cl.zeros((5, 2, 3))).shape
    (5, 3, 2)
    """
    return as_matrix(x).mT


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Matrix:
    """Swap two axes.

    Parameters
    ----------
    x : array_like
        The matrix.
    axis1, axis2
        The axes to swap.

    Returns
    -------
    Matrix
        A view of ``x``.

    Examples
    --------
    >>> cl.swapaxes(cl.zeros((2, 3, 4)), 0, 1).shape
    (3, 2, 4)
    """
    order = list(range((x := as_matrix(x)).ndim))
    first, second = (checks.check_axis(axis, x.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return permute_dims(x, order)


def moveaxis(x: Any, source: Any, destination: Any, /) -> Matrix:
    """Move some axes to new positions. The others keep their order.

    Parameters
    ----------
    x : array_like
        The matrix.
    source : int or tuple of int
        The axes to move.
    destination : int or tuple of int
        The position of each in the result.

    Returns
    -------
    Matrix
        A view of ``x``.

    Examples
    --------
    >>> cl.moveaxis(cl.zeros((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    x = as_matrix(x)
    moved, places = (checks.check_axes(axes, x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ArgumentError(f"source {source} and destination {destination} differ in length.")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def expand_dims(x: Any, /, axis: Any = 0) -> Matrix:
    """Insert axes of size 1.

    Parameters
    ----------
    x : array_like
        The matrix.
    axis : int or tuple of int
        The positions of the new axes in the result.

    Returns
    -------
    Matrix
        A view of ``x``.

    Examples
    --------
    >>> cl.expand_dims(cl.zeros(3), (0, -1)).shape
    (1, 3, 1)
    """
    view, places = as_matrix(x)[...]._view, checks.integers(axis, "axis")
    layout = view.layout
    for place in sorted(checks.check_axes(places, len(layout.shape) + len(places))):
        layout = layout.insert_axis(place)
    checks.check_rank(layout.shape)
    return Matrix(view.with_layout(layout))


def squeeze(x: Any, /, axis: Any = None) -> Matrix:
    """Remove axes of size 1.

    Parameters
    ----------
    x : array_like
        The matrix.
    axis : int or tuple of int, optional
        The axes to remove. The default is all that have size 1.

    Returns
    -------
    Matrix
        A view of ``x``.

    Raises
    ------
    ShapeError
        If one of the axes given has another size.

    Examples
    --------
    >>> cl.squeeze(cl.zeros((1, 3, 1))).shape
    (3,)
    """
    x = as_matrix(x)
    axes = checks.axes_or_all(axis, x.ndim)
    if axis is not None and any(x.shape[number] != 1 for number in axes):
        raise ShapeError(f"Only an axis of size 1 can be squeezed; got axis {axis} of {x.shape}.")
    return x.reshape([n for number, n in enumerate(x.shape) if n != 1 or number not in axes])


def flip(x: Any, /, axis: Any = None) -> Matrix:
    """Reverse the order of the elements along some axes.

    Parameters
    ----------
    x : array_like
        The matrix.
    axis : int or tuple of int, optional
        The axes to reverse. The default is all of them.

    Returns
    -------
    Matrix
        A view of ``x``.

    Examples
    --------
    >>> cl.flip([[1, 2], [3, 4]], axis=1).tolist()
    [[2, 1], [4, 3]]
    """
    matrix = as_matrix(x)
    axes = checks.axes_or_all(axis, matrix.ndim)
    return matrix[*[slice(None, None, -1 if n in axes else 1) for n in range(matrix.ndim)]]


def broadcast_to(x: Any, shape: Any) -> Matrix:
    """Repeat a matrix to fill a larger shape, without copying it.

    Parameters
    ----------
    x : array_like
        The matrix.
    shape : int or tuple of int
        The shape of the result. It may add leading axes, and enlarge axes of size 1.

    Returns
    -------
    Matrix
        A read-only view of ``x``.

    Examples
    --------
    >>> cl.broadcast_to([1, 2], (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    return Matrix(arrange.broadcast_to(as_view(x), shape))


def broadcast_shapes(*shapes: Any) -> Shape:
    """Return the shape that operands of these shapes would broadcast to.

    Parameters
    ----------
    *shapes : int or tuple of int
        The shapes.

    Returns
    -------
    tuple of int
        The common shape.

    Raises
    ------
    ShapeError
        If they do not broadcast together.

    Examples
    --------
    >>> cl.broadcast_shapes((3, 1), (4,))
    (3, 4)
    """
    return checks.common_shape(*map(checks.check_shape, shapes))


def broadcast_arrays(*matrices: Any) -> tuple[Matrix, ...]:
    """Broadcast several matrices to their common shape, without copying them.

    Parameters
    ----------
    *matrices : array_like
        The matrices.

    Returns
    -------
    tuple of Matrix
        A view of each. Those whose shape had to change are read-only.

    Examples
    --------
    >>> x, y = cl.broadcast_arrays([[1], [2]], [3, 4])
    >>> x.tolist(), y.tolist()
    ([[1, 1], [2, 2]], [[3, 4], [3, 4]])
    """
    given = as_matrices(*matrices)
    shape = checks.common_shape(*[x.shape for x in given])
    return tuple([x if x.shape == shape else broadcast_to(x, shape) for x in given])


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Matrix, ...]:
    """Take a matrix apart along an axis. This is the reverse of ``stack``.

    Parameters
    ----------
    x : array_like
        The matrix.
    axis
        The axis to remove.

    Returns
    -------
    tuple of Matrix
        A view for each index along that axis. The elements of a vector are copies, as ``x[0]`` is.

    Examples
    --------
    >>> [column.tolist() for column in cl.unstack([[1, 2], [3, 4]], axis=1)]
    [[1, 3], [2, 4]]
    """
    moved = moveaxis(x, checks.integer(axis, "axis"), 0)
    return tuple(moved)


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Matrix]:
    """Cut a matrix into parts along an axis.

    Parameters
    ----------
    x : array_like
        The matrix.
    indices_or_sections : int or sequence of int
        The number of equal parts, or the indices before which to cut. If it is a matrix, it is
        read on the host, which waits for the device and cannot be captured.
    axis
        The axis to cut.

    Returns
    -------
    list of Matrix
        Views of the parts, in order.

    Raises
    ------
    ShapeError
        If the number of parts does not divide the size of the axis.

    Examples
    --------
    >>> [part.tolist() for part in cl.split(cl.arange(4), 2)]
    [[0, 1], [2, 3]]
    >>> [part.tolist() for part in cl.split(cl.arange(4), [1])]
    [[0], [1, 2, 3]]
    """
    axis = checks.check_axis(axis, (x := as_matrix(x)).ndim)
    length, bounds = x.shape[axis], indices_or_sections
    if isinstance(bounds, list | tuple | range) or getattr(bounds, "ndim", 0) > 0:
        bounds = [checks.integer(bound, "Each of indices_or_sections") for bound in bounds]
    elif length % (count := checks.integer(bounds, "indices_or_sections", 1)):
        raise ShapeError(f"An axis of size {length} does not split into {count} equal sections.")
    else:
        bounds = [length // count * number for number in range(1, count)]
    return [along(x, axis, *ends) for ends in zip([0, *bounds], [*bounds, length], strict=True)]


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Matrix:
    """Return a diagonal of two axes.

    Parameters
    ----------
    x : array_like
        A matrix with at least two axes.
    offset
        Which diagonal: 0 is the main one, positive ones lie above it and negative ones below.
    axis1, axis2
        The axes that count as the rows and the columns.

    Returns
    -------
    Matrix
        A view without those two axes, and with the diagonal as its last axis. Unlike NumPy's, it
        can be written to.

    Notes
    -----
    As in NumPy, this takes the first two axes by default. ``linalg.diagonal`` takes the last two.

    Examples
    --------
    >>> cl.diagonal([[1, 2, 3], [4, 5, 6]], 1).tolist()
    [2, 6]
    """
    offset = checks.diagonal_offset(offset, "offset")
    rows = moveaxis(x, (axis1, axis2), (-2, -1))
    view = rows[..., max(-offset, 0) :, max(offset, 0) :]._view
    dtype, shape, strides, start = view.layout
    layout = Layout(
        dtype, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])), start
    )
    return Matrix(view.with_layout(layout))


def row_major(x: Matrix) -> Matrix:
    """Return ``x`` if it is contiguous, and otherwise a contiguous copy.

    Functions pass their results through this because NumPy's new arrays are contiguous, and
    programs rely on ``ravel`` or ``reshape`` of one being a view.
    """
    return x if x._view.layout.is_contiguous else x.copy()


def with_rank(x: Matrix, least: int) -> Matrix:
    """Add leading axes of size 1 until ``x`` has at least ``least`` axes."""
    return x.reshape((1,) * (least - x.ndim) + x.shape)


def along(x: Matrix, axis: int, start: int | None, stop: int | None) -> Matrix:
    """Return the slice ``start:stop`` of one axis, which must not be negative."""
    return x[*[slice(None)] * axis, start:stop]


def flat_or_axis(x: Any, axis: int | None) -> tuple[Matrix, int]:
    """Return the matrix and its checked axis. As in NumPy, an axis of None flattens it first."""
    x = as_matrix(x)
    return (x.reshape(-1), 0) if axis is None else (x, checks.check_axis(axis, x.ndim))
