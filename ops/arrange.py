"""Operations that only rearrange elements."""

from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

from cuelist.engine.errors import ShapeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous, replaced
from cuelist.engine.runtime.runtime import View
from cuelist.ops import checks
from cuelist.ops.elementwise.operation import Concat
from cuelist.ops.elementwise.record import assign, convert
from cuelist.ops.promotion import result_type

MAX_FUSED_PIECES = 4  # at each point, a nest evaluates every piece

_concat = cache(Concat)


def reshape(view: View, requested: Any) -> View:
    """A view if strides can describe it, else a copy."""
    shape, size = checks.check_rank(checks.integers(requested, "A shape")), view.layout.size
    if shape.count(-1) == 1 and (known := -prod(shape)) > 0:
        shape = replaced(shape, shape.index(-1), size // known)
    if prod(shape) != size or (shape and min(shape) < 0):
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
    if axes is None:
        return view.with_layout(view.layout.transposed())
    rank = len(view.layout.shape)
    order = checks.check_axes(axes, rank)
    if len(order) != rank:
        raise ShapeError(f"The axes {axes} do not match the shape {view.layout.shape}.")
    return view.with_layout(view.layout.select_axes(order))


def swap_last_axes(view: View) -> View:
    if len(view.layout.shape) < 2:
        raise ShapeError(f"mT needs at least 2 axes; the shape is {view.layout.shape}.")
    return view.with_layout(view.layout.swap_last_axes())


def broadcast_to(view: View, requested: Any) -> View:
    shape = checks.check_view_size(checks.check_shape(requested))
    checks.check_broadcast(view.layout.shape, shape)
    return view.with_layout(view.layout.broadcast(shape), writable=False)


def concat(views: Sequence[View], axis: Any) -> View:
    if axis is None:
        views, axis = [reshape(view, -1) for view in views], 0
    return _join(views, checks.check_axis(axis, len(views[0].layout.shape)), False)


def stack(views: Sequence[View], axis: Any) -> View:
    first = views[0].layout.shape
    for view in views:
        if view.layout.shape != first:
            raise ShapeError(f"stack needs equal shapes; got {first} and {view.layout.shape}.")
    return _join(views, checks.check_axis(axis, len(checks.check_rank((len(views), *first)))), True)


def _join(views: Sequence[View], axis: int, is_new_axis: bool) -> View:
    runtime, layouts = views[0].runtime, tuple([view.layout for view in views])
    if len(views) <= MAX_FUSED_PIECES and (step := _join_step(layouts, axis, is_new_axis)):
        return runtime.compute(step, views)
    if is_new_axis:
        views = [view.with_layout(view.layout.insert_axis(axis)) for view in views]
    joined = _joined([view.layout for view in views], axis)
    pieces = [view for view in views if view.layout.size]
    if 0 < len(pieces) <= MAX_FUSED_PIECES:
        runtime.require_values(*views)
        step = make_step(_concat(axis), tuple([view.layout for view in pieces]), (joined,))
        return runtime.compute(step, pieces)
    result, start = runtime.new_view(joined), 0
    for view in views:
        extent = view.layout.shape[axis]
        assign(result.with_layout(joined.narrow(axis, start, extent)), view)
        start += extent
    return result


@lru_cache(maxsize=1024)
def _join_step(layouts: tuple[Layout, ...], axis: int, is_new_axis: bool) -> Step | None:
    """None if a piece is empty, since a nest cannot read it."""
    for layout in layouts:
        if 0 in layout.shape:
            return None
    if is_new_axis:
        layouts = tuple([layout.insert_axis(axis) for layout in layouts])
    return make_step(_concat(axis), layouts, (_joined(layouts, axis),))


def _joined(layouts: Sequence[Layout], axis: int) -> Layout:
    first, total = layouts[0].shape, 0
    for _, shape, _, _ in layouts:
        if shape != first and (
            len(shape) != len(first) or replaced(shape, axis, first[axis]) != first
        ):
            raise ShapeError(f"The shapes {first} and {shape} cannot be joined on axis {axis}.")
        total += shape[axis]
    return contiguous(result_type([x.dtype for x in layouts]), replaced(first, axis, total))
