"""Checks and records sorts and searches."""

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.limits import MAX_SORTED_LENGTH
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_contiguous, as_rows, as_shape, move_axis
from cuelist.ops.complex_parts import IMAGINARY, REAL, part_of
from cuelist.ops.elementwise.record import apply, as_type, full
from cuelist.ops.indexing.record import take_along
from cuelist.ops.promotion import result_type
from cuelist.ops.sort.operation import Search, Sort
from cuelist.ops.sort.order import Order


def sort(
    view: View, axis: int, order: Order, *, values: bool = True, places: DType | None = None
) -> list[View]:
    """The sorted `values`, and then the `places` in that type that they came from, as asked."""
    runtime, length, last = view.runtime, view.layout.shape[axis], len(view.layout.shape) - 1
    types = [view.layout.dtype] * values + ([] if places is None else [places])
    if view.layout.size == 0:
        runtime.require_values(view)
        return [runtime.new_view(contiguous(dtype, view.layout.shape)) for dtype in types]
    if length > MAX_SORTED_LENGTH:
        raise ArgumentError(
            f"A sorted axis has at most {MAX_SORTED_LENGTH} elements; got {length}."
        )
    if view.layout.dtype in dtypes.COMPLEXES:
        found = _complex_places(view, axis, order)
        ordered = [take_along(view, found, axis)] if values else []
        return ordered if places is None else [*ordered, as_type(found, places)]
    view = move_axis(view, axis, last)
    rows = as_rows(view, length)
    results = [runtime.new_view(contiguous(dtype, view.layout.shape)) for dtype in types]
    writes = tuple([contiguous(dtype, rows.layout.shape) for dtype in types])
    step = make_step(Sort(order, values, places is not None), (rows.layout,), writes)
    runtime.record(step, (rows, *results))
    return [move_axis(result, last, axis) for result in results]


def _complex_places(view: View, axis: int, order: Order) -> View:
    """The places that sort complex numbers as NumPy does, by one stable sort for each key.

    The numbers fall into four classes, by which of their parts are NaN: neither, the imaginary, the
    real, and both. Within a class the real parts decide, and then the imaginary ones.
    """
    real, imaginary = part_of(view, REAL), part_of(view, IMAGINARY)
    real_is_nan, imaginary_is_nan = (
        as_type(apply("isnan", part), dtypes.uint8) for part in (real, imaginary)
    )
    classes = apply("add", apply("multiply", real_is_nan, 2), imaginary_is_nan)
    (found,) = sort(imaginary, axis, order, values=False, places=dtypes.int64)
    for key, own in ((real, order), (classes, Order(descending=order.nan_first))):
        (moved,) = sort(take_along(key, found, axis), axis, own, values=False, places=dtypes.int64)
        found = take_along(found, moved, axis)
    return found


def search(table: View, sought: View, *, after_equals: bool) -> View:
    """Where in the sorted vector each value would go."""
    runtime, shape = table.runtime, sought.layout.shape
    if table.layout.size == 0 or sought.layout.size == 0:
        runtime.require_values(table, sought)
        return full(runtime, shape, 0, dtypes.int64)
    types = [view.layout.dtype for view in (table, sought)]
    dtype = result_type(types)
    if (types[0] in dtypes.INEXACT) != (types[1] in dtypes.INEXACT):  # as in a comparison
        dtype = dtypes.widest_type(dtype)
    operands = [
        as_shape(as_contiguous(as_type(x, dtype)), (x.layout.size,)) for x in (table, sought)
    ]
    result = contiguous(dtypes.int64, (sought.layout.size,))
    step = make_step(Search(after_equals), tuple([x.layout for x in operands]), (result,))
    return as_shape(runtime.compute(step, operands), shape)
