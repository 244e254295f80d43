"""Reads and writes through several device indices, which become one index into memory."""

from collections.abc import Sequence
from math import prod

from cuelist.engine import dtypes
from cuelist.engine.errors import OutOfRangeError, ShapeError
from cuelist.engine.layout import Shape, row_major_strides
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_rank, common_shape
from cuelist.ops.elementwise.record import Operand, apply, as_type, full
from cuelist.ops.indexing import record as lookup
from cuelist.ops.indexing.selection import Selection


class IndexShapeError(ShapeError, OutOfRangeError):
    """NumPy raises an IndexError for indices that do not broadcast."""


def shape_of(selection: Selection) -> Shape:
    view, indices, axis = selection
    try:
        picked = common_shape(*[index.layout.shape for index in indices])
    except ShapeError as error:
        raise IndexShapeError(f"These indices do not fit. {error}") from None
    return check_rank(view.layout.shape[:axis] + picked + view.layout.shape[axis + len(indices) :])


def gather(selection: Selection) -> View:
    view, indices, axis = selection
    if len(indices) == 1:
        return lookup.take(view, indices[0], axis)
    shape = shape_of(selection)
    if not prod(shape):
        view.runtime.require_values(view, *indices)
        return full(view.runtime, shape, 0, view.layout.dtype)
    table, offsets, is_valid = _as_one_axis(selection, writes=False)
    is_valid = is_valid.with_layout(lookup.spread(is_valid.layout, shape, axis))
    return apply("where", is_valid, lookup.take(table, offsets, axis), False)


def scatter(selection: Selection, value: Operand) -> None:
    view, indices, axis = selection
    if len(indices) == 1:
        lookup.put(view, indices[0], axis, value)
    elif prod(shape_of(selection)):
        table, offsets, is_valid = _as_one_axis(selection, writes=True)
        extents = view.layout.shape[axis : axis + len(indices)]
        rows, _ = combined_index(indices, extents, row_major_strides(extents), writes=True)
        counts = lookup.last_writes(apply("where", is_valid, rows, prod(extents)), prod(extents))
        lookup.put(table, offsets, axis, value, counts)


def combined_index(
    indices: Sequence[View], extents: Shape, strides: Shape, *, writes: bool
) -> tuple[View, View]:
    """The sum of the indices times their strides, and whether each is within its extent."""
    total: Operand = 0
    all_valid: Operand = True
    for index, extent, stride in zip(indices, extents, strides, strict=True):
        # A bad index is reported by the look-up, which then gives False.
        true = full(index.runtime, (), True, dtypes.boolean)
        table = true.with_layout(true.layout.insert_axis(0, extent))
        is_valid = lookup.take(table, index, 0, guards_write=writes)
        wide = as_type(index, dtypes.int64)
        wrapped = apply("where", apply("less", wide, 0), apply("add", wide, extent), wide)
        total = apply("add", apply("multiply", wrapped, stride), total)
        all_valid = apply("logical_and", is_valid, all_valid)
    assert isinstance(total, View) and isinstance(all_valid, View)
    return total, all_valid


def _as_one_axis(selection: Selection, *, writes: bool) -> tuple[View, View, View]:
    """A view with one axis that runs through all the memory that the indexed axes span."""
    view, indices, axis = selection
    layout, picked = view.layout, range(axis, axis + len(indices))
    part = layout.select_axes(picked)
    total, is_valid = combined_index(indices, part.shape, part.strides, writes=writes)
    (low, high), itemsize = part.span, layout.dtype.itemsize
    others = layout.select_axes([n for n in range(len(layout.shape)) if n not in picked])
    table = others._replace(offset=low).insert_axis(axis, (high - low) // itemsize, 1)
    offsets = apply("where", is_valid, apply("add", total, (layout.offset - low) // itemsize), 0)
    return view.with_layout(table), offsets, is_valid
