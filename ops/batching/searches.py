"""The rules for operations whose kernels take one vector, built from ones that take batches."""

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Layout
from cuelist.ops.arrange import as_contiguous, as_shape
from cuelist.ops.batching.step import MappedStep
from cuelist.ops.derivatives.tensor import Tensor, call, where
from cuelist.ops.elementwise.record import assign, convert
from cuelist.ops.indexing.operation import Put
from cuelist.ops.indexing.record import take_along
from cuelist.ops.reduce.correlation import Correlate
from cuelist.ops.scan.record import scan
from cuelist.ops.sort.operation import Search


def _picked(table: Tensor, places: Tensor) -> Tensor:
    return Tensor(take_along(table.view, places.view, 1))


def _sorts_before(x: Tensor, y: Tensor) -> Tensor:
    """Compare as a sort does, which puts NaN last."""
    return (x < y) | ((y != y) & (x == x)) if x.dtype in dtypes.FLOATS else x < y


def _bisect(table: Tensor, sought: Tensor, after_equals: bool) -> Tensor:
    """Return the place of each value of a row of `sought` in the same row of the sorted `table`."""
    length = table.shape[1]
    places = sought.constant(0, dtypes.int64).broadcast(sought.shape)
    for bit in reversed(range(length.bit_length())):
        further = places + (1 << bit)
        entry = _picked(table, call("minimum", further, length) - 1)
        passes = ~_sorts_before(sought, entry) if after_equals else _sorts_before(entry, sought)
        places = where(passes & (further <= length), further, places)
    return places


def search(mapped: MappedStep) -> None:
    operation, (table, sought) = mapped.step.operation, mapped.reads
    assert isinstance(operation, Search)
    if mapped.is_mapped[0]:
        places = _bisect(Tensor(table), Tensor(sought), operation.after_equals)
        assign(mapped.writes[0], places.view)
    else:
        flat = as_shape(as_contiguous(sought), (sought.layout.size,))
        mapped.record_contiguous([mapped.shared(0), flat], merges=True)


def interpolate(mapped: MappedStep) -> None:
    (result,), size = mapped.writes, mapped.size
    if not any(mapped.is_mapped[1:]):
        mapped.record_contiguous([as_contiguous(mapped.reads[0]), *map(mapped.shared, range(1, 5))])
        return
    points, knots, values, left, right = (
        Tensor(view).reshape(size, view.layout.size // size) for view in mapped.reads
    )
    passed, last = _bisect(knots, points, True), knots.shape[1] - 1
    # The last knot pairs with the one before it, so that a point on it has that segment's slope.
    near, far = call("maximum", passed - 1, 0), where(passed > last, max(last - 1, 0), passed)
    (x0, x1), (y0, y1) = ([_picked(t, at) for at in (near, far)] for t in (knots, values))
    slope = (y1 - y0) / where(x0 == x1, 1, x1 - x0)
    # An infinite value gives NaN from one end of its segment, but not from the other end.
    found = slope * (points - x0) + y0
    found = where(found == found, found, where(y0 == y1, y0, slope * (points - x1) + y1))
    found = where((points == x0) & ~call("isfinite", slope), y0, found)
    found = where(points > knots.sliced(1, last), right, found)
    found = where(points < knots.sliced(1, 0, 1), left, found)
    found = where(call("isnan", points), points if last else y0, found)
    assign(result, found.reshape(*result.layout.shape).view)


def correlate(mapped: MappedStep) -> None:
    """Sum the products over a sliding window. A draft only saves work, so it is not used."""
    operation, (result,) = mapped.step.operation, mapped.writes
    assert isinstance(operation, Correlate)
    signal, taps = map(Tensor, mapped.reads[:2])
    (size, count), length, width = result.layout.shape, signal.shape[1], taps.shape[1]
    before, after = -operation.start, operation.start + count + width - 1 - length
    padded = signal.padded(1, before, after)
    dtype, _, (pitch, stride), offset = padded.layout
    windows = padded.viewed(Layout(dtype, (size, count, width), (pitch, stride, stride), offset))
    terms = windows * taps.with_axis(1)
    if before > 0 or after > 0:  # a tap that is not finite must not meet the padding
        places = signal.arange(count).with_axis(1) + signal.arange(width) - before
        terms = where((places >= 0) & (places < length), terms, 0)
    assign(result, terms.sum(2).reshape(size, count).view)


def compact(mapped: MappedStep) -> None:
    """Write each chosen value to the place that a running count of the mask gives it."""
    (result, *count), mask = mapped.writes, Tensor(mapped.reads[0])
    totals = Tensor(scan(mask.view, 1, dtypes.int64))
    if count:
        assign(count[0], totals.sliced(1, -1).reshape(*count[0].layout.shape).view)
    fits = mask & (totals <= result.layout.shape[1])
    values = mapped.reads[1] if len(mapped.reads) > 1 else mask.arange(mask.shape[1]).view
    values = convert(values) if values.overlaps(result) else values
    reads = [Tensor(values).broadcast(mask.shape), where(fits, totals - 1, 0), fits]
    table = result.layout.insert_axis(1, mask.shape[1])
    step = make_step(Put(), tuple([x.layout for x in reads]), (table,))
    mapped.runtime.record(step, [*[x.view for x in reads], result])
