"""Records running totals and compaction."""

from math import prod

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.transfer import download
from cuelist.ops.arrange import as_contiguous, as_rows, move_axis
from cuelist.ops.elementwise.record import convert, full
from cuelist.ops.reduce.record import reduce
from cuelist.ops.scan.operation import Compact, Scan

# Fewer columns, of more elements than this, leave a GPU idle. They are transposed into rows.
MANY_COLUMNS, SHORT_COLUMN = 8192, 256


def scan(view: View, axis: int, dtype: DType, *, multiplies: bool = False) -> View:
    """`dtype` holds every value of the operand's type."""
    shape, last = view.layout.shape, len(view.layout.shape) - 1
    outer, length, inner = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    if view.layout.size == 0:
        return convert(view, dtype)
    if inner == 1:
        view = as_rows(view, length)
    elif outer * inner < MANY_COLUMNS and length > SHORT_COLUMN:
        rows = scan(move_axis(view, axis, last), last, dtype, multiplies=multiplies)
        return move_axis(rows, last, axis)
    else:
        view = as_contiguous(view)
    source = view.layout.reshape((outer, length, inner))
    assert source is not None
    step = make_step(Scan(multiplies), (source,), (contiguous(dtype, source.shape),))
    return view.runtime.compute(step, (view,)).with_layout(contiguous(dtype, shape))


def count_true(mask: View, way_out: str) -> int:
    """Waits for the count, since a shape depends on it."""
    return int(read_size(reduce("sum", mask, None, False), way_out))


def read_size(size: View, way_out: str) -> int:
    size.runtime.require_outside_capture("make a result whose shape depends on data", way_out)
    return int(download(size))


def compact(mask: View, source: View | None, size: int, fill: int | None = None) -> View:
    """The first `size` values of `source`, or flat places, at which `mask` is true."""
    runtime, result = (
        mask.runtime,
        contiguous(source.layout.dtype if source else dtypes.int64, (size,)),
    )
    packed = (
        runtime.new_view(result) if fill is None else full(runtime, (size,), fill, result.dtype)
    )
    operands = [as_contiguous(view) for view in (mask, source) if view]
    runtime.require_values(*operands)
    if size and mask.layout.size:
        reads = tuple(
            [x._replace(shape=(x.size,), strides=(1,)) for x in (v.layout for v in operands)]
        )
        runtime.record(make_step(Compact(), reads, (result,)), (*operands, packed))
    return packed
