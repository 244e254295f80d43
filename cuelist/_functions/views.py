"""Functions that give another view of the same elements."""

from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_view
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.layout import Layout, Shape
from cuelist.ops import arrange, checks
from cuelist.ops.checks import flag


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Matrix:
    """A view if strides allow one, else a copy. `copy` insists on one or the other."""
    x = as_matrix(x).copy() if flag(copy, "copy") else as_matrix(x)
    result: Matrix = x.reshape(shape)
    if copy is False and x.ndim and result._view.buffer is not x._view.buffer:
        raise ArgumentError(f"With copy=False, no view of this matrix has the shape {shape}.")
    return result


def ravel(x: Any, /) -> Matrix:
    """With one axis. As in NumPy, it is a view only if `x` is contiguous."""
    return row_major(as_matrix(x)).reshape(-1)


def permute_dims(x: Any, /, axes: Any) -> Matrix:
    """With the axes in this order."""
    return as_matrix(x).transpose(axes)


def transpose(x: Any, /, axes: Any = None) -> Matrix:
    """With the axes in this order, or reversed."""
    return permute_dims(x, axes)


def matrix_transpose(x: Any, /) -> Matrix:
    """With the last two axes swapped."""
    return as_matrix(x).mT


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Matrix:
    """With two axes swapped."""
    order = list(range((x := as_matrix(x)).ndim))
    first, second = (checks.check_axis(axis, x.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return permute_dims(x, order)


def moveaxis(x: Any, source: Any, destination: Any, /) -> Matrix:
    """With some axes in new places, and the others in their order."""
    x = as_matrix(x)
    moved, places = (checks.check_axes(axes, x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ArgumentError(f"source {source} and destination {destination} differ in length.")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def expand_dims(x: Any, /, axis: Any = 0) -> Matrix:
    """With new axes of size 1 at these places of the result."""
    view, places = as_matrix(x)[...]._view, checks.integers(axis, "axis")
    layout = view.layout
    for place in sorted(checks.check_axes(places, len(layout.shape) + len(places))):
        layout = layout.insert_axis(place)
    checks.check_rank(layout.shape)
    return Matrix(view.with_layout(layout))


def squeeze(x: Any, /, axis: Any = None) -> Matrix:
    """Without these axes of size 1, or without all of them."""
    x = as_matrix(x)
    axes = checks.axes_or_all(axis, x.ndim)
    if axis is not None and any(x.shape[number] != 1 for number in axes):
        raise ShapeError(f"Only an axis of size 1 can be squeezed; got axis {axis} of {x.shape}.")
    return x.reshape([n for number, n in enumerate(x.shape) if n != 1 or number not in axes])


def flip(x: Any, /, axis: Any = None) -> Matrix:
    """Reversed along these axes, or all."""
    matrix = as_matrix(x)
    axes = checks.axes_or_all(axis, matrix.ndim)
    return matrix[*[slice(None, None, -1 if n in axes else 1) for n in range(matrix.ndim)]]


def broadcast_to(x: Any, shape: Any) -> Matrix:
    """A read-only view that repeats `x` to fill `shape`."""
    return Matrix(arrange.broadcast_to(as_view(x), shape))


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that these broadcast to."""
    return checks.common_shape(*map(checks.check_shape, shapes))


def broadcast_arrays(*matrices: Any) -> tuple[Matrix, ...]:
    """Views of one shape. Those that repeat their elements are read-only."""
    given = as_matrices(*matrices)
    shape = checks.common_shape(*[x.shape for x in given])
    return tuple([x if x.shape == shape else broadcast_to(x, shape) for x in given])


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Matrix, ...]:
    """A view for each index along `axis`. The elements of a vector are copies, as in `x[0]`."""
    moved = moveaxis(x, checks.integer(axis, "axis"), 0)
    return tuple(moved)


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Matrix]:
    """Views of so many equal parts, or of the parts between these indices."""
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
    """A view whose last axis is a diagonal of these two. A positive `offset` is above the main."""
    offset = checks.diagonal_offset(offset, "offset")
    rows = moveaxis(x, (axis1, axis2), (-2, -1))
    view = rows[..., max(-offset, 0) :, max(offset, 0) :]._view
    dtype, shape, strides, start = view.layout
    layout = Layout(
        dtype, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])), start
    )
    return Matrix(view.with_layout(layout))


def row_major(x: Matrix) -> Matrix:
    """`x`, or a contiguous copy. NumPy's new arrays are contiguous, so their `ravel` is a view."""
    return x if x._view.layout.is_contiguous else x.copy()


def with_rank(x: Matrix, least: int) -> Matrix:
    return x.reshape((1,) * (least - x.ndim) + x.shape)


def along(x: Matrix, axis: int, start: int | None, stop: int | None) -> Matrix:
    return x[*[slice(None)] * axis, start:stop]


def flat_or_axis(x: Any, axis: int | None) -> tuple[Matrix, int]:
    """As in NumPy, no axis means the only one of the flattened matrix."""
    x = as_matrix(x)
    return (x.reshape(-1), 0) if axis is None else (x, checks.check_axis(axis, x.ndim))
