"""Stable sorts, and the largest few."""

from math import isqrt
from typing import Any, NamedTuple

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix
from cuelist._functions.arrange import concat
from cuelist._functions.create import arange
from cuelist._functions.select import take_along_axis
from cuelist._functions.views import broadcast_to, flat_or_axis, moveaxis, row_major
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, OutOfRangeError
from cuelist.ops.checks import check_axis, check_choice, flag, integer
from cuelist.ops.sort import record
from cuelist.ops.sort.order import Order

SHORT_ROW = 256  # up to here, sorting it whole is as quick as picking from it first
LEAST_CHUNK = 4


class TopK(NamedTuple):
    values: Matrix
    indices: Matrix


def sort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Matrix:
    """A sorted copy. It is stable whatever the `kind`, and NaN goes last."""
    x, axis = flat_or_axis(x, axis)
    return row_major(Matrix(record.sort(x._view, axis, _order(kind, descending, stable))[0]))


def argsort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Matrix:
    """The indices that would sort `x`."""
    (x, axis), order = flat_or_axis(x, axis), _order(kind, descending, stable)
    return row_major(
        Matrix(record.sort(x._view, axis, order, values=False, places=dtypes.int64)[0])
    )


def topk(x: Any, /, k: int, axis: int = -1) -> TopK:
    """The `k` largest values and their indices. Among equals the first wins; NaN is above all."""
    x, k = as_matrix(x), integer(k, "k", 0)
    axis = check_axis(axis, x.ndim)
    if k > x.shape[axis]:
        raise OutOfRangeError(f"k is {k}, but the axis has {x.shape[axis]} elements.")
    moved = moveaxis(x, axis, -1)
    rows = moved.reshape(-1, x.shape[axis]) if x.size else moved
    return TopK(*[moveaxis(m.reshape(*moved.shape[:-1], k), -1, axis) for m in _largest(rows, k)])


def _order(kind: str | None, descending: bool, stable: bool | None) -> Order:
    """A stable sort is a valid answer for every `kind`, and with `stable=False` too."""
    if kind is not None:
        check_choice(kind, "kind", "stable", "quicksort", "mergesort", "heapsort")
    if stable is not None:
        flag(stable, "stable")
        if kind is not None:
            raise ArgumentError("kind and stable both choose the sort. Pass only one.")
    return Order(flag(descending, "descending"))


def _largest(rows: Matrix, k: int) -> tuple[Matrix, Matrix]:
    """The k largest values lie in the k chunks with the largest maxima, or in the ragged end."""
    length = rows.shape[-1]
    chunk = 1 << isqrt(length // max(k, 1)).bit_length() - 1 if rows.size else 1
    if length <= SHORT_ROW or chunk < LEAST_CHUNK or not k:
        order = Order(descending=True, nan_first=True)
        both = record.sort(rows._view, rows.ndim - 1, order, places=dtypes.int64)
        return Matrix(both[0])[..., :k].copy(), Matrix(both[1])[..., :k].copy()
    whole, engine = length - length % chunk, rows.engine
    _, best = _largest(rows[:, :whole].reshape(len(rows), -1, chunk).max(-1), k)
    (starts,) = record.sort(best._view, 1, Order(bits=(whole // chunk).bit_length()))
    places = (Matrix(starts)[..., None] * chunk + arange(chunk, engine=engine)).reshape(
        len(rows), -1
    )
    end = broadcast_to(arange(whole, length, engine=engine), (len(rows), length - whole))
    places = concat([places, end], 1)
    values, picked = _largest(take_along_axis(rows, places), k)
    return values, take_along_axis(places, picked)
