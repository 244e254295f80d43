"""Checks and records sorts and searches."""

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.limits import MAX_SORTED_LENGTH
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_contiguous, as_rows, as_shape, move_axis
from cuelist.ops.elementwise.record import as_type, convert, full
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
        return [convert(view, dtype) for dtype in types]
    if length > MAX_SORTED_LENGTH:
        raise ArgumentError(
            f"A sorted axis has at most {MAX_SORTED_LENGTH} elements; got {length}."
        )
    view = move_axis(view, axis, last)
    rows = as_rows(view, length)
    results = [runtime.new_view(contiguous(dtype, view.layout.shape)) for dtype in types]
    writes = tuple([contiguous(dtype, rows.layout.shape) for dtype in types])
    step = make_step(Sort(order, values, places is not None), (rows.layout,), writes)
    runtime.record(step, (rows, *results))
    return [move_axis(result, last, axis) for result in results]


def search(table: View, sought: View, *, after_equals: bool) -> View:
    """Where in the sorted vector each value would go."""
    runtime, shape = table.runtime, sought.layout.shape
    if table.layout.size == 0 or sought.layout.size == 0:
        runtime.require_values(table, sought)
        return full(runtime, shape, 0, dtypes.int64)
    types = [view.layout.dtype for view in (table, sought)]
    is_mixed = (types[0] in dtypes.FLOATS) != (types[1] in dtypes.FLOATS)
    dtype = dtypes.float64 if is_mixed else result_type(types)  # as in a comparison
    operands = [
        as_shape(as_contiguous(as_type(x, dtype)), (x.layout.size,)) for x in (table, sought)
    ]
    result = contiguous(dtypes.int64, (sought.layout.size,))
    step = make_step(Search(after_equals), tuple([x.layout for x in operands]), (result,))
    return as_shape(runtime.compute(step, operands), shape)
