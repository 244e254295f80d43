"""Reads and writes through indices that are held on the device."""

from functools import lru_cache

from cuelist.engine import dtypes
from cuelist.engine.errors import OutOfRangeError, ShapeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous, new_layout
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_shape
from cuelist.ops.checks import check_rank, check_writable, common_shape
from cuelist.ops.elementwise.record import Operand, as_type, convert, full
from cuelist.ops.elementwise.steps import fit
from cuelist.ops.indexing.operation import LastWrite, Put, Take


def take(view: View, indices: View, axis: int, *, guards_write: bool = False) -> View:
    step = _take_step(view.layout, indices.layout, axis, guards_write)
    return view.runtime.compute(step, (view, indices))


@lru_cache(maxsize=4096)
def _take_step(layout: Layout, indices: Layout, axis: int, guards_write: bool) -> Step:
    table, shape = _table(layout, indices.shape, axis)
    reads = (table, spread(indices, shape, axis))
    return make_step(Take(guards_write), reads, (contiguous(layout.dtype, shape),))


def take_along(view: View, indices: View, axis: int) -> View:
    """`indices` has the rank of `view`, and broadcasts with it on the other axes."""
    layout = view.layout
    if len(indices.layout.shape) != len(layout.shape):
        raise ShapeError(f"The indices {indices.layout.shape} need the rank of {layout.shape}.")
    _table(layout, (indices.layout.size,), axis)
    others = layout._replace(shape=(*layout.shape[:axis], 1, *layout.shape[axis + 1 :]))
    shape = common_shape(others.shape, indices.layout.shape)
    table = others.broadcast(shape).insert_axis(
        len(shape), layout.shape[axis], layout.strides[axis]
    )
    step = make_step(
        Take(), (table, indices.layout.broadcast(shape)), (contiguous(layout.dtype, shape),)
    )
    return view.runtime.compute(step, (view, indices))


def put(view: View, indices: View, axis: int, value: Operand, counts: View | None = None) -> None:
    """Only the writes for which `counts` is true happen. By default, as in NumPy, each last one."""
    check_writable(view)
    runtime, dtype = view.runtime, view.layout.dtype
    table, shape = _table(view.layout, indices.layout.shape, axis)
    value = as_type(value, dtype) if isinstance(value, View) else full(runtime, (), value, dtype)
    value, indices = (convert(x) if x.overlaps(view) else x for x in (value, indices))
    operands = [value, indices]
    reads = [fit(value.layout, shape), spread(indices.layout, shape, axis)]
    if counts is None and indices.layout.size > 1:
        counts = last_writes(indices, table.shape[-1])
    if counts:
        operands.append(counts)
        reads.append(spread(counts.layout, shape, axis))
    runtime.record(make_step(Put(), tuple(reads), (table,)), (*operands, view))


def last_writes(indices: View, extent: int) -> View:
    flat = as_shape(indices, (indices.layout.size,))
    marks = contiguous(dtypes.boolean, indices.layout.shape)
    return indices.runtime.compute(make_step(LastWrite(extent), (flat.layout,), (marks,)), (flat,))


def _table(layout: Layout, index_shape: Shape, axis: int) -> tuple[Layout, Shape]:
    """The result's axes, followed by the indexed axis; and the result's shape."""
    dtype, extents, steps, offset = layout
    if extents[axis] == 0 and 0 not in index_shape:
        raise OutOfRangeError(f"No index is in range for axis {axis} of the shape {extents}.")
    shape = check_rank(extents[:axis] + index_shape + extents[axis + 1 :])
    strides = steps[:axis] + (0,) * len(index_shape) + steps[axis + 1 :]
    return new_layout((dtype, (*shape, extents[axis]), (*strides, steps[axis]), offset)), shape


def spread(indices: Layout, shape: Shape, axis: int) -> Layout:
    after = len(shape) - axis - len(indices.shape)
    strides = (0,) * axis + indices.strides + (0,) * after
    return new_layout((indices.dtype, shape, strides, indices.offset))
