"""Functions that select, join and repeat elements."""

from collections.abc import Iterable
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_view, as_views, runtime_among, snapshot
from cuelist.engine.errors import ArgumentError
from cuelist.engine.runtime.runtime import View
from cuelist.ops import arrange
from cuelist.ops.checks import check_axis
from cuelist.ops.indexing import record as lookup
from cuelist.ops.indexing.selection import device_indices


def take(x: Any, indices: Any, axis: int | None = 0) -> Matrix:
    """The entries of `x` along `axis` at these integers, which may be held on the device."""
    view = x._view if isinstance(x, Matrix) else snapshot(x, runtime_among([indices]))
    if axis is None:
        view, axis = arrange.reshape(view, -1), 0
    axis = check_axis(axis, len(view.layout.shape))
    chosen = indices._view if isinstance(indices, Matrix) else indices
    return Matrix(lookup.take(view, device_indices(view, chosen, view.layout.shape[axis]), axis))


def concat(matrices: Iterable[Any], axis: int | None = 0) -> Matrix:
    """The matrices joined along an axis that they have."""
    return Matrix(arrange.concat(_parts(matrices), axis))


def stack(matrices: Iterable[Any], axis: int = 0) -> Matrix:
    """The matrices joined along a new axis."""
    return Matrix(arrange.stack(_parts(matrices), axis))


def broadcast_to(x: Any, shape: Any) -> Matrix:
    """A read-only view that repeats `x` to fill `shape`."""
    return Matrix(arrange.broadcast_to(as_view(x), shape))


def _parts(matrices: Iterable[Any]) -> list[View]:
    parts = list(matrices) if isinstance(matrices, Iterable) else []
    if not parts:
        raise ArgumentError(f"Joining needs a sequence of one or more matrices; got {matrices!r}.")
    return as_views(*parts)
