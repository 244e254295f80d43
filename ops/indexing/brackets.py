"""Reads and writes `x[index]`."""

from typing import Any

from cuelist.engine.layout import new_layout
from cuelist.engine.runtime.runtime import View
from cuelist.ops.elementwise.numpy_scalars import is_scalar
from cuelist.ops.elementwise.record import Operand, apply, as_scalar, as_type, assign, convert, full
from cuelist.ops.elementwise.steps import element_step, fit
from cuelist.ops.indexing.gather import gather, scatter
from cuelist.ops.indexing.masks import WAY_OUT
from cuelist.ops.indexing.selection import basic_selection, check_mask, is_mask, select
from cuelist.ops.scan.record import compact_all


def read_row(view: View, row: int) -> View:
    """`read` for one Python integer, which loops over rows and elements use at every turn."""
    dtype, shape, strides, offset = view.layout
    if not shape or not -shape[0] <= row < shape[0]:
        return read(view, (row,))
    offset += row % shape[0] * strides[0] * dtype.itemsize
    if len(shape) > 1:
        return view.with_layout(new_layout((dtype, shape[1:], strides[1:], offset)))
    return view.runtime.compute(element_step(dtype, offset), (view,))


def read(view: View, index: tuple[Any, ...]) -> View:
    if not view.layout.shape and is_scalar(view) and index:
        view = convert(view)  # nothing is a view of a scalar
    if layout := basic_selection(view.layout, index):
        if not layout.shape and ... not in index:
            return view.runtime.compute(element_step(layout.dtype, layout.offset), (view,))
        part = view.with_layout(layout)
    else:
        mask = index[0] if len(index) == 1 else None
        if isinstance(mask, View) and is_mask(mask) and mask.layout.shape == view.layout.shape:
            return compact_all(mask, view, WAY_OUT)
        selection = select(view, index)
        if selection.indices:
            return gather(selection)
        part = selection.view
    if part.layout.shape:
        return part
    for item in index:
        if item is ...:
            return part
    # As in NumPy, one element is a value and no view, so `x[0], x[1] = x[1], x[0]` swaps.
    return as_scalar(part)


def write(view: View, index: tuple[Any, ...], value: Operand) -> None:
    if layout := basic_selection(view.layout, index):
        assign(view.with_layout(layout), value)
        return
    if _fill_where_true(view, index, value):
        return
    selection = select(view, index)
    if selection.indices:
        scatter(selection, value)
    else:
        assign(selection.view, value)


def _fill_where_true(view: View, index: tuple[Any, ...], value: Operand) -> bool:
    """If every place that one device mask picks gets the same, there is no count to wait for."""
    views = [n for n, item in enumerate(index) if isinstance(item, View)]
    if len(views) != 1 or not is_mask(mask := index[views[0]]):
        return False
    before, after, rank = index[: views[0]], index[views[0] + 1 :], len(mask.layout.shape)
    is_number = not isinstance(value, View) or value.layout.size == 1
    kinds = (slice, type(...), type(None), *[int] * is_number)
    if not all(type(item) in kinds for item in (*before, *after)):
        return False
    part = select(view, (*before, *[slice(None)] * rank, *after, *[...] * (... not in index))).view
    axis = _axis_of_mask(before, after, part, rank)
    shape, behind = part.layout.shape, len(part.layout.shape) - axis - rank
    check_mask(mask, shape[axis:])
    if not isinstance(value, View):
        value = full(view.runtime, (), value, view.layout.dtype)
    if len(value.layout.shape) > behind and value.layout.shape[-behind - 1] != 1:
        return False
    if mask.layout.size == 0:
        return True
    filling = fit(value.layout, (*shape[:axis], 1, *shape[axis + rank :]))
    filling = filling.select_axes([n for n in range(len(filling.shape)) if n != axis])
    spread = mask.layout
    for _ in range(rank):
        filling = filling.insert_axis(axis)
    for _ in range(behind):
        spread = spread.insert_axis(rank)
    value = as_type(value.with_layout(filling), view.layout.dtype)
    apply("where", mask.with_layout(spread), value, part, out=part)
    return True


def _axis_of_mask(before: tuple[Any, ...], after: tuple[Any, ...], part: View, rank: int) -> int:
    if ... in before:
        return len(part.layout.shape) - rank - sum(type(item) is not int for item in after)
    return sum(type(item) is not int for item in before)
