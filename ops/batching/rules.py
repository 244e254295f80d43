"""What each class of operation becomes for a batch. One with no rule runs once for each example.

Most operations already take any number of leading axes, or one batch axis into which the examples
can be merged. A sort of [rows, length] for each of 256 examples is one of [256 * rows, length].
"""

from collections.abc import Callable

from attrs import evolve

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Operation
from cuelist.engine.layout import contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_contiguous, as_shape, swap_last_axes
from cuelist.ops.attention.operation import Attention, AttentionBackward, AttentionOperation
from cuelist.ops.batching import searches
from cuelist.ops.batching.step import MappedStep, one_by_one
from cuelist.ops.derivatives.tensor import Tensor, where
from cuelist.ops.elementwise.operation import Apply, Concat
from cuelist.ops.elementwise.record import apply, as_type, assign
from cuelist.ops.fft.cuda import lengths_of
from cuelist.ops.fft.operation import Fourier
from cuelist.ops.fft.record import transform
from cuelist.ops.fft.scale import Scale
from cuelist.ops.fft.stages import AxisTransform
from cuelist.ops.gemm.expansion import Expand
from cuelist.ops.gemm.operation import Product
from cuelist.ops.gemm.record import product
from cuelist.ops.indexing.operation import LastWrite, Put, Take
from cuelist.ops.indexing.record import last_writes
from cuelist.ops.linalg.operation import Factorisation
from cuelist.ops.normalization.operation import Normalization
from cuelist.ops.reduce.correlation import Correlate
from cuelist.ops.reduce.operation import Reduction
from cuelist.ops.refusal import Refusal
from cuelist.ops.scan.operation import Compact, Scan
from cuelist.ops.scatter.operation import ScatterAdd
from cuelist.ops.scatter.record import add_rows
from cuelist.ops.sort.interpolation import Interpolate
from cuelist.ops.sort.operation import Search, Sort


def merged(view: View) -> View:
    """Merge the first two axes. If that takes a copy, the other axes stay broadcast."""
    layout = view.layout
    count, others = layout.shape[0] * layout.shape[1], layout.shape[2:]
    for axis in range(2, len(layout.shape)):
        if not layout.strides[axis] and layout.shape[axis]:
            layout = layout.narrow(axis, 0, 1)
    flat = as_shape(view.with_layout(layout), (count, *layout.shape[2:]))
    return flat.with_layout(flat.layout.broadcast((count, *others)))


def _with_leading_axis(mapped: MappedStep) -> None:
    mapped.record(mapped.reads, mapped.writes)


def _with_merged_batch(mapped: MappedStep) -> None:
    mapped.record_contiguous(list(map(merged, mapped.reads)), merges=True)


def _with_merged_rows(mapped: MappedStep) -> None:
    mapped.record_contiguous([as_contiguous(merged(mapped.reads[0]))], merges=True)


def _concat(mapped: MappedStep) -> None:
    operation = mapped.step.operation
    assert isinstance(operation, Concat)
    mapped.record_contiguous(mapped.reads, Concat(operation.axis + 1))


def _refusal(mapped: MappedStep) -> None:
    checked = len(mapped.reads) - len(mapped.writes)
    mapped.record([*map(as_contiguous, mapped.reads[:checked]), *mapped.writes], mapped.writes)


def _normalization(mapped: MappedStep) -> None:
    operation, (x, *coefficients) = mapped.step.operation, mapped.reads
    assert isinstance(operation, Normalization)
    operation = evolve(operation, axis=operation.axis + 1)
    if not any(mapped.is_mapped[1:]):
        mapped.record_contiguous([x, *map(mapped.shared, range(1, len(mapped.reads)))], operation)
        return
    # The operation takes one weight and one bias, so those of each example are applied after it.
    x = as_type(x, dtypes.arithmetic_type(x.layout.dtype))
    result = mapped.runtime.new_view(contiguous(x.layout.dtype, x.layout.shape))
    mapped.record([x], [result], evolve(operation, has_weight=False, has_bias=False))
    shape = (mapped.size, *[1] * (len(x.layout.shape) - 2), x.layout.shape[-1])
    names = ["multiply"] * operation.has_weight + ["add"] * operation.has_bias
    for name, coefficient in zip(names, coefficients, strict=True):
        result = apply(name, result, as_shape(coefficient, shape))
    assign(mapped.writes[0], result)


def _product(mapped: MappedStep) -> None:
    """A shared B gives one tall product, so a shared A takes B's place if it can."""
    operation, (a, b), (result,) = mapped.step.operation, mapped.reads, mapped.writes
    assert isinstance(operation, Product) and not operation.norm
    result = as_shape(result, (*a.layout.shape[:3], b.layout.shape[2]))
    assert result.buffer is mapped.writes[0].buffer
    if not mapped.is_mapped[0] and 1 in result.layout.shape[2:]:
        a, b, result = b, a, swap_last_axes(result)
    a, b, dtype = merged(a), swap_last_axes(merged(b)), result.layout.dtype
    shape = (*a.layout.shape[:2], b.layout.shape[2])
    if layout := result.layout.reshape(shape):
        product(a, b, False, operation.precision, result.with_layout(layout), dtype)
    else:
        found = product(a, b, False, operation.precision, dtype=dtype)
        assign(result, as_shape(found, result.layout.shape))


def _attention(mapped: MappedStep) -> None:
    operation = mapped.step.operation
    assert isinstance(operation, AttentionOperation)
    last = len(mapped.reads) - 1
    # The shortcut's flag is the one operand that has no batch axis.
    flag = 4 + operation.has_length + operation.has_mask if operation.has_shortcut else None
    reads = []
    for number, view in enumerate(mapped.reads):
        if number == flag:
            reads.append(Tensor(view).reduce("all", 0).reshape().view)
        elif isinstance(operation, AttentionBackward) and number == last - 1:  # the log-sum-exp
            reads.append(as_shape(as_contiguous(view), reads[0].layout.shape[:3]))
        else:
            reads.append(merged(view))
    mapped.record_contiguous(reads, merges=not isinstance(operation, Attention))


def _fourier(mapped: MappedStep) -> None:
    operation, source, result = mapped.step.operation, mapped.step.reads[0], mapped.step.writes[-1]
    assert isinstance(operation, Fourier)
    lengths = lengths_of(source, result)
    is_halved = result.dtype.kind != "c" or source.shape != result.shape
    transforms = tuple(
        [
            AxisTransform(2 + number, length, is_halved and number == len(lengths) - 1)
            for number, length in enumerate(lengths)
        ]
    )
    found = transform(
        mapped.reads[0],
        transforms if operation.is_inverse else transforms[::-1],
        dtypes.real_type(result.dtype),
        is_inverse=operation.is_inverse,
        scale=1,
    )
    assign(mapped.writes[-1], found)


def _rows_of_all(rows: Tensor, extent: int) -> Tensor:
    """Renumber each example's rows as rows of all the examples. One out of range stays so."""
    size = rows.shape[0]
    is_valid = (rows >= 0) & (rows < extent)
    found: Tensor = where(is_valid, rows + rows.arange(size).with_axis(1) * extent, size * extent)
    return found


def _last_write(mapped: MappedStep) -> None:
    operation, (marks,) = mapped.step.operation, mapped.writes
    assert isinstance(operation, LastWrite)
    given = Tensor(mapped.reads[0])
    rows = given.astype(dtypes.int64)
    rows = _rows_of_all(where(given < 0, rows + operation.extent, rows), operation.extent)
    numbers = rows.reshape(*marks.layout.shape).view
    assign(marks, last_writes(numbers, mapped.size * operation.extent))


def _scatter_add(mapped: MappedStep) -> None:
    (target,), (_, rows, values) = mapped.writes, mapped.reads
    size, extent, columns = target.layout.shape
    flat = as_shape(target, (size * extent, columns))
    add_rows(flat, _rows_of_all(Tensor(rows).astype(dtypes.int64), extent).view, values)
    if flat.buffer is not target.buffer:
        assign(target, as_shape(flat, target.layout.shape))


RULES: dict[type[Operation], Callable[[MappedStep], None]] = {
    **dict.fromkeys([Apply, Expand, Put, Reduction, Scale, Take], _with_leading_axis),
    **dict.fromkeys([Scan, Sort], _with_merged_rows),
    AttentionOperation: _attention,
    Compact: searches.compact,
    Concat: _concat,
    Correlate: searches.correlate,
    Factorisation: _with_merged_batch,
    Fourier: _fourier,
    Interpolate: searches.interpolate,
    LastWrite: _last_write,
    Normalization: _normalization,
    Product: _product,
    Refusal: _refusal,
    ScatterAdd: _scatter_add,
    Search: searches.search,
}


def rule_for(operation: Operation) -> Callable[[MappedStep], None]:
    return next((RULES[base] for base in type(operation).__mro__ if base in RULES), one_by_one)
