"""Checks and records scatter-add."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import row_major_strides
from cuelist.engine.limits import MAX_SORTED_LENGTH
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_contiguous, as_shape
from cuelist.ops.checks import check_writable
from cuelist.ops.elementwise.record import (
    Operand,
    apply,
    as_type,
    assign,
    convert,
    escapes_half,
    full,
)
from cuelist.ops.elementwise.steps import fit
from cuelist.ops.indexing.gather import combined_index, shape_of
from cuelist.ops.indexing.selection import Selection, select
from cuelist.ops.promotion import check_storable, kind_of, result_type
from cuelist.ops.scatter.operation import ScatterAdd


def add_at(view: View, index: tuple[Any, ...], value: Operand) -> None:
    check_writable(view)
    selection, dtype = select(view, index), view.layout.dtype
    if not selection.indices:
        apply("add", selection.view, value, out=selection.view)
        return
    if not isinstance(value, View):
        own = result_type([dtype], [type(value)])
        is_rounded = isinstance(value, np.integer) or escapes_half(value)
        value = full(view.runtime, (), value, dtypes.arithmetic_type(own) if is_rounded else own)
    if kind_of(value.layout.dtype) > kind_of(dtype):  # as in `np.add.at`, signs may differ
        check_storable(value.layout.dtype, dtype)
    if value.layout.dtype not in dtypes.INEXACT:
        value = as_type(value, dtypes.arithmetic_type(dtype))
    update_rows(selection, convert(value) if value.overlaps(view) else value, add_rows)


def update_rows(
    selection: Selection, value: View, update: Callable[[View, View, View], None]
) -> None:
    """Calls `update` as `add_rows` is called, with the axes that the indices pick along as rows."""
    part, indices, first = selection
    shape, picked = shape_of(selection), len(indices)
    extents = part.layout.shape[first : first + picked]
    rows, is_valid = combined_index(indices, extents, row_major_strides(extents), writes=True)
    rows = apply("where", is_valid, rows, prod(extents))

    def with_rows_first(view: View, count: int) -> View:
        others = [*range(first), *range(first + count, len(view.layout.shape))]
        return view.with_layout(view.layout.select_axes([*range(first, first + count), *others]))

    value = with_rows_first(value.with_layout(fit(value.layout, shape)), len(rows.layout.shape))
    part = with_rows_first(part, picked)
    if prod(shape):
        target = as_shape(part, (prod(extents), part.layout.size // prod(extents)))
        update(target, rows, value)
        if target.buffer is not part.buffer:
            assign(part, as_shape(target, part.layout.shape))


def add_rows(target: View, rows: View, values: View) -> None:
    """`target` is [extent, columns]. A row is from 0 to `extent`, which stands for none."""
    (extent, columns), count = target.layout.shape, rows.layout.size
    if count > MAX_SORTED_LENGTH:
        raise ArgumentError(f"At most {MAX_SORTED_LENGTH} indices add at once; got {count}.")
    narrow = dtypes.uint16 if extent < 2**16 else dtypes.index_type(extent)
    rows = as_shape(as_contiguous(as_type(rows, narrow)), (count,))
    operands = target, rows, as_shape(values, (count, columns))
    if count and target.layout.size:
        step = make_step(ScatterAdd(), tuple([view.layout for view in operands]), (target.layout,))
        target.runtime.record(step, (*operands, target))
