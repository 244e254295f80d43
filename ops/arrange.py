"""Operations that only rearrange elements."""

from collections.abc import Sequence
from math import prod
from typing import Any

from cuelist.engine.errors import ShapeError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Shape, contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops import checks
from cuelist.ops.elementwise.operation import Concat
from cuelist.ops.elementwise.record import assign, convert
from cuelist.ops.promotion import result_type

MAX_FUSED_PIECES = 4  # at each point, a nest evaluates every piece


def reshape(view: View, requested: Any) -> View:
    """A view if strides can describe it, else a copy."""
    shape, size = checks.check_rank(checks.integers(requested, "A shape")), view.layout.size
    known = prod(extent for extent in shape if extent != -1)
    if shape.count(-1) == 1 and known > 0:
        shape = tuple([size // known if extent == -1 else extent for extent in shape])
    if prod(shape) != size or any(extent < 0 for extent in shape):
        raise ShapeError(f"The shape {view.layout.shape} cannot be reshaped to {requested}.")
    return as_shape(view, checks.check_view_size(shape))


def as_shape(view: View, shape: Shape) -> View:
    layout = view.layout.reshape(shape)
    if layout is None:
        view = convert(view)
        layout = contiguous(view.layout.dtype, shape)
    return view.with_layout(layout)


def as_contiguous(view: View) -> View:
    return view if view.layout.is_contiguous else convert(view)


def as_rows(view: View, length: int) -> View:
    """As [rows, length], where each row is contiguous."""
    rows = as_shape(view, (view.layout.size // length, length))
    return rows if rows.layout.strides[1] == 1 or length == 1 else convert(rows)


def move_axis(view: View, source: int, destination: int) -> View:
    order = [axis for axis in range(len(view.layout.shape)) if axis != source]
    order.insert(destination, source)
    return view.with_layout(view.layout.select_axes(order))


def transpose(view: View, axes: Any = None) -> View:
    rank = len(view.layout.shape)
    order = tuple(reversed(range(rank))) if axes is None else checks.check_axes(axes, rank)
    if len(order) != rank:
        raise ShapeError(f"The axes {axes} do not match the shape {view.layout.shape}.")
    return view.with_layout(view.layout.select_axes(order))


def swap_last_axes(view: View) -> View:
    rank = len(view.layout.shape)
    if rank < 2:
        raise ShapeError(f"mT needs at least 2 axes; the shape is {view.layout.shape}.")
    return view.with_layout(view.layout.select_axes([*range(rank - 2), rank - 1, rank - 2]))


def broadcast_to(view: View, requested: Any) -> View:
    shape = checks.check_view_size(checks.check_shape(requested))
    checks.check_broadcast(view.layout.shape, shape)
    return view.with_layout(view.layout.broadcast(shape), writable=False)


def concat(views: Sequence[View], axis: Any) -> View:
    if axis is None:
        views, axis = [reshape(view, -1) for view in views], 0
    shapes = [view.layout.shape for view in views]
    axis = checks.check_axis(axis, len(shapes[0]))
    for shape in shapes:
        if len(shape) != len(shapes[0]) or _replaced(shape, axis, 0) != _replaced(
            shapes[0], axis, 0
        ):
            raise ShapeError(f"The shapes {shapes[0]} and {shape} cannot be joined on axis {axis}.")
    joined = _replaced(shapes[0], axis, sum(shape[axis] for shape in shapes))
    dtype = result_type([view.layout.dtype for view in views])
    pieces = [view for view in views if view.layout.size]
    if 0 < len(pieces) <= MAX_FUSED_PIECES:
        views[0].runtime.require_values(*views)
        layouts = tuple([view.layout for view in pieces])
        return views[0].runtime.compute(
            make_step(Concat(axis), layouts, (contiguous(dtype, joined),)), pieces
        )
    result, start = views[0].runtime.new_view(contiguous(dtype, joined)), 0
    for view, shape in zip(views, shapes, strict=True):
        assign(result.with_layout(result.layout.narrow(axis, start, shape[axis])), view)
        start += shape[axis]
    return result


def stack(views: Sequence[View], axis: Any) -> View:
    first = views[0].layout.shape
    for view in views:
        if view.layout.shape != first:
            raise ShapeError(f"stack needs equal shapes; got {first} and {view.layout.shape}.")
    axis = checks.check_axis(axis, len(checks.check_rank((len(views), *first))))
    return concat([view.with_layout(view.layout.insert_axis(axis)) for view in views], axis)


def _replaced(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])
