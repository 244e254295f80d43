"""Functions that find elements, pick them, and add to them."""

from typing import Any

from cuelist._array.coercion import as_matrix, comparable
from cuelist._array.matrix import Matrix, unwrapped
from cuelist._array.operands import as_destination, as_operand, runtime_among, snapshot
from cuelist._functions.views import flat_or_axis, ravel
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_choice, integer
from cuelist.ops.indexing import masks
from cuelist.ops.indexing import record as lookup
from cuelist.ops.indexing.selection import device_indices
from cuelist.ops.scatter import record as scatter
from cuelist.ops.sort.record import search


def take(x: Any, indices: Any, axis: int | None = None) -> Matrix:
    """The entries of `x` along `axis` at these integers, which may be held on the device.

    Only a vector needs no `axis`: NumPy would flatten a table, and other libraries take its rows.
    """
    if axis is None and (x := _as_table(x, indices)).ndim > 1:
        raise ArgumentError(
            f"take needs an axis for a matrix of shape {x.shape}. Pass axis=0 for its rows, or "
            "take from x.ravel()."
        )
    return Matrix(lookup.take(*_table_and_indices(x, indices, axis)))


def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> Matrix:
    """Each line along `axis` is picked from by its own line of `indices`."""
    return Matrix(lookup.take_along(*_table_and_indices(x, indices, axis)))


def add_at(x: Matrix, index: Any, values: Any) -> None:
    """`x[index] += values`, where repeated indices add up. Every run gives the same bits."""
    scatter.add_at(as_destination(x, "x"), unwrapped(index), as_operand(values, x))


def nonzero(x: Any, /, *, size: int | None = None, fill_value: int = 0) -> tuple[Matrix, ...]:
    """For each axis, the indices of the values that are not zero. It waits for their number.

    With a `size` it does not: the indices are cut to that, or filled up with `fill_value`.
    """
    mask = as_matrix(x).astype(dtypes.boolean, copy=False)
    if not mask.ndim:
        raise ShapeError("nonzero needs at least one axis; got a 0-d matrix.")
    size = None if size is None else integer(size, "size", 0)
    return tuple(map(Matrix, masks.nonzero(mask._view, size, integer(fill_value, "fill_value"))))


def flatnonzero(x: Any, /) -> Matrix:
    """`nonzero` of the flattened matrix."""
    return nonzero(ravel(x))[0]


def searchsorted(x: Any, values: Any, /, side: str = "left", sorter: Any = None) -> Matrix:
    """Where in the sorted vector `x` each value would go: before its equals, or after them."""
    after_equals = check_choice(side, "side", "left", "right") == "right"
    table, sought = comparable(x, values)
    if table.ndim != 1:
        raise ShapeError(f"searchsorted looks in a vector; the shape is {table.shape}.")
    table = table if sorter is None else take(table, sorter)
    types = table.dtype, sought.dtype
    if dtypes.uint64 in types and any(dtype.kind == "i" for dtype in types):
        return _search_across_signs(table, sought, side)
    return Matrix(search(table._view, sought._view, after_equals=after_equals))[()]


def _search_across_signs(table: Matrix, sought: Matrix, side: str) -> Matrix:
    """Their common type is float64, which would round them."""
    places = searchsorted(table.clip(0).astype("uint64"), sought.clip(0).astype("uint64"), side)
    return places * (sought >= 0) if sought.dtype.kind == "i" else places.clip((table < 0).sum())


def _as_table(x: Any, indices: Any) -> Matrix:
    return x if isinstance(x, Matrix) else Matrix(snapshot(x, runtime_among([indices])))


def _table_and_indices(x: Any, indices: Any, axis: int | None) -> tuple[View, View, int]:
    table, axis = flat_or_axis(_as_table(x, indices), axis)
    chosen = indices._view if isinstance(indices, Matrix) else indices
    return table._view, device_indices(table._view, chosen, table.shape[axis]), axis
