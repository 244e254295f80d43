"""The derivatives of gathers, scatters, masks, sorts and interpolation.

The cotangent of a gather is a scatter-add, which sorts its indices, so its bits never vary.
"""

from collections.abc import Sequence
from functools import partial
from math import prod

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Layout, contiguous
from cuelist.ops.derivatives.rule import (
    Backward,
    Cotangent,
    Rule,
    Sparse,
    broadcast_axes,
    needing,
    needing_reads,
)
from cuelist.ops.derivatives.tensor import Tensor, call, where
from cuelist.ops.indexing.operation import Put, Take
from cuelist.ops.indexing.record import put, take
from cuelist.ops.scan.record import scan
from cuelist.ops.scatter.record import add_rows
from cuelist.ops.sort.record import search, sort


def add_elements(target: Tensor, values: Tensor, rows: Tensor | None = None) -> None:
    """Add `values` to `target` in place, even if several of its elements are one in memory.

    With `rows`, the target has one more axis, along which each of those picks. They are in range.
    """
    layout, itemsize = target.layout, target.dtype.itemsize
    low, high = layout.span
    places = target.constant((layout.offset - low) // itemsize, dtypes.int64)
    for axis, extent in enumerate(values.shape):
        along = target.arange(extent).reshape(extent, *[1] * (len(values.shape) - axis - 1))
        places = places + along * layout.strides[axis]
    if rows is not None:
        places = places + rows * layout.strides[-1]
    column = target.viewed(Layout(target.dtype, ((high - low) // itemsize, 1), (1, 1), low))
    add_rows(column.view, places.broadcast(values.shape).view, values.view)


def _in_range(indices: Tensor, extent: int) -> Tensor:
    """Count negative indices from the end. Bad ones, which are reported already, get any row."""
    rows = indices.astype(dtypes.int64)
    rows = call("minimum", call("maximum", where(rows < 0, rows + extent, rows), 0), extent - 1)
    assert isinstance(rows, Tensor)
    return rows


def _read_table(table: Tensor, indices: Tensor) -> Tensor:
    """Record a `Take` from a table that already has the form in which that reads it."""
    result = contiguous(table.dtype, indices.shape)
    step = make_step(Take(), (table.layout, indices.layout), (result,))
    return Tensor(table.runtime.compute(step, (table.view, indices.view)))


def _write_table(table: Tensor, *operands: Tensor) -> None:
    step = make_step(Put(), tuple([x.layout for x in operands]), (table.layout,))
    table.runtime.record(step, [x.view for x in (*operands, table)])


def _take(backward: Backward) -> Sequence[Cotangent]:
    """The table has the result's axes, and then the one that the indices pick along."""
    g, (table, spread) = backward.cotangent, backward.step.reads
    extent, axes = table.shape[-1], range(len(g.shape))
    rows = _in_range(backward.values[1].without_repeats(spread), extent)
    # Along these axes the table stays the same, so the same element may be picked several times.
    shared = [axis for axis in broadcast_axes(table) if axis in axes]
    columns = [axis for axis in axes if axis not in shared]
    picks_whole_rows = all(rows.shape[axis] == 1 for axis in columns)
    by_rows = table.select_axes([len(axes), *columns])
    width = prod(by_rows.shape[1:])

    def add_to_one_row(target: Tensor) -> None:
        row = rows.broadcast(g.shape)
        _write_table(target, _read_table(target, row) + g.astype(target.dtype), row)

    def add_to_rows(target: Tensor) -> None:
        matrix = target.permuted([len(axes), *columns]).reshape(extent, width)
        add_rows(matrix.view, picks.view, g.permuted(shared + columns).view)

    if not by_rows.repeats_itself:
        if not shared and picks_whole_rows:
            return [Sparse(add_to_one_row)]
        if not shared:  # each line of the table is picked from once, so this can fuse
            return [where(rows.with_axis(-1) == g.arange(extent), g.with_axis(-1), 0)]
        if picks_whole_rows and by_rows.reshape((extent, width)):
            picks = rows.broadcast(tuple([g.shape[n] if n in shared else 1 for n in axes]))
            return [Sparse(add_to_rows)]
    return [Sparse(partial(add_elements, values=g, rows=rows))]


def _put(backward: Backward) -> Sequence[Cotangent]:
    """The reads are the values, the indices, and perhaps which of the writes take place."""
    table, indices, counts = backward.cotangent, backward.values[1], backward.values.get(2)
    conditions = [] if counts is None else [counts]
    if counts is not None:  # a write that is skipped may have any index
        indices = where(counts, indices, 0)
    taken = _read_table(table, indices) if backward.wanted[0] else None
    _write_table(table, table.constant(0).broadcast(indices.shape), indices, *conditions)
    return [taken if taken is None or counts is None else where(counts, taken, 0)]


def _scatter_add(backward: Backward) -> Sequence[Cotangent]:
    g = backward.cotangent
    if not backward.wanted[2]:
        return [g]
    rows = backward.values[1].astype(dtypes.int64)
    exists = rows < g.shape[0]
    taken = Tensor(take(g.view, where(exists, rows, 0).view, 0))
    return [g, None, where(exists.with_axis(1), taken, 0)]


def _compact(backward: Backward) -> Sequence[Cotangent]:
    g, mask = backward.cotangent, backward.values[0]
    places = Tensor(scan(mask.view, 0, dtypes.int64)) - 1
    is_kept = mask & (places < g.shape[0])
    return [None, where(is_kept, Tensor(take(g.view, where(is_kept, places, 0).view, 0)), 0)]


def _sort(backward: Backward) -> Sequence[Cotangent]:
    """Sorting again for the places costs nothing in a forward pass that needs no gradient."""
    g, order = backward.cotangent, backward.operation.order
    count, length = g.shape
    (found,) = sort(backward.values[0].view, 1, order, values=False, places=dtypes.int64)
    places = (Tensor(found) + g.arange(count).with_axis(1) * length).reshape(count * length)
    result = g.runtime.new_view(contiguous(g.dtype, places.shape))
    every = g.constant(True, dtypes.boolean).broadcast(places.shape)  # no place repeats
    put(result, places.view, 0, g.reshape(*places.shape).view, every.view)
    return [Tensor(result).reshape(count, length)]


def _interpolate(backward: Backward) -> Sequence[Cotangent]:
    """The reads are the points, the knots, their values, and the values to the left and right."""
    points, knots, values = (backward.values[number] for number in range(3))
    shape, last = points.shape, knots.shape[0] - 1
    points, g = points.reshape(prod(shape)), backward.cotangent.reshape(prod(shape))
    is_left, is_right = points < knots.sliced(0, 0, 1), points > knots.sliced(0, last)
    inside = where(is_left | is_right, 0, g)
    following = Tensor(search(knots.view, points.view, after_equals=True))
    upper = call("minimum", call("maximum", following, 1), last)
    lower = call("maximum", upper - 1, 0)

    def at(table: Tensor, places: Tensor) -> Tensor:
        return Tensor(take(table.view, places.view, 0))

    width = at(knots, upper) - at(knots, lower)
    is_flat = is_left | is_right | (width == 0)
    share = where(is_flat, 1, (points - at(knots, lower)) / width)  # of the upper knot
    along = where(is_flat, 0, inside * (at(values, upper) - at(values, lower)) / width)

    def to_both_knots(amounts: Tensor) -> Sparse:
        def add_to(target: Tensor) -> None:
            for places, weights in ((lower, 1 - share), (upper, share)):
                terms = (amounts * weights).astype(target.dtype)
                add_rows(target.with_axis(1).view, places.view, terms.view)

        return Sparse(add_to)

    ends = [where(is_beyond, g, 0).sum(0).reshape() for is_beyond in (is_left, is_right)]
    return [along.reshape(*shape), to_both_knots(-along), to_both_knots(inside), *ends]


TAKE = Rule(_take, needing(1))
PUT = Rule(_put, lambda step, wanted: range(1, len(step.reads)), updates=True)
SCATTER_ADD = Rule(_scatter_add, needing(1))
COMPACT = Rule(_compact, needing(0))
SORT = Rule(_sort, needing(0))
INTERPOLATE = Rule(_interpolate, needing_reads)
