"""Records running totals and compaction."""

from functools import lru_cache
from math import prod

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, contiguous, new_layout
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.transfer import download
from cuelist.ops.arrange import as_contiguous, as_rows, move_axis
from cuelist.ops.elementwise.record import convert, full
from cuelist.ops.reduce.record import reduce
from cuelist.ops.scan.operation import Compact, Scan

# Fewer columns, of more elements than this, leave a GPU idle. They are transposed into rows.
MANY_COLUMNS, SHORT_COLUMN = 8192, 256

# A selection of up to so many bytes is first given room for everything, of which it then keeps at
# most so many times its own size.
MAX_SPARE_BYTES, MAX_WASTE = 32 << 20, 3
DEPENDS_ON_DATA = "make a result whose shape depends on data"
_COUNT = contiguous(dtypes.int64, ())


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


def read_size(size: View, way_out: str) -> int:
    size.runtime.require_outside_capture(DEPENDS_ON_DATA, way_out)
    return int(download(size))


def compact_all(mask: View, source: View | None, way_out: str) -> View:
    """All the values of `source`, or flat places, at which `mask` is true. It waits."""
    dtype, length = source.layout.dtype if source else dtypes.int64, mask.layout.size
    if not 0 < length * dtype.itemsize <= MAX_SPARE_BYTES:
        return compact(mask, source, read_size(reduce("sum", mask, None, False), way_out))
    # With room for all, one submission both packs and counts, and its sizes do not rest on data.
    mask.runtime.require_outside_capture(DEPENDS_ON_DATA, way_out)
    packed, count = mask.runtime.new_view(_vector(dtype, length)), mask.runtime.new_view(_COUNT)
    _record_compaction(mask, source, packed, count)
    found = packed.with_layout(_vector(dtype, size := int(download(count))))
    # A short result moves, so that it does not keep all of that room.
    return found if size * MAX_WASTE >= length else convert(found)


def compact(mask: View, source: View | None, size: int, fill: int | None = None) -> View:
    """The first `size` values of `source`, or flat places, at which `mask` is true."""
    runtime, dtype = mask.runtime, source.layout.dtype if source else dtypes.int64
    if fill is None:
        packed = runtime.new_view(contiguous(dtype, (size,)))
    else:
        packed = full(runtime, (size,), fill, dtype)
    if size and mask.layout.size:
        _record_compaction(mask, source, packed)
    else:
        runtime.require_values(mask, source or mask)
    return packed


def _vector(dtype: DType, length: int, offset: int = 0) -> Layout:
    return new_layout((dtype, (length,), (1,), offset))


def _record_compaction(mask: View, source: View | None, *results: View) -> None:
    operands = [as_contiguous(mask), *([as_contiguous(source)] if source else ()), *results]
    step = _compaction_step(len(results), *[view.layout for view in operands])
    mask.runtime.record(step, operands)


@lru_cache(maxsize=256)
def _compaction_step(results: int, *layouts: Layout) -> Step:
    reads = tuple([_vector(x.dtype, x.size, x.offset) for x in layouts[:-results]])
    return make_step(Compact(), reads, layouts[-results:])
