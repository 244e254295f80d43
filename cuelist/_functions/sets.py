"""Distinct values, sorted. Each NaN counts as distinct. The `unique` functions wait for a count."""

from typing import Any, NamedTuple

from cuelist._array.coercion import as_matrix, comparable
from cuelist._array.matrix import Matrix
from cuelist._functions.arrange import concat
from cuelist._functions.create import empty_like, full, full_like, ones
from cuelist._functions.cumulative import cumulative_sum, diff
from cuelist._functions.elementwise import minimum
from cuelist._functions.select import flatnonzero, searchsorted
from cuelist._functions.sorting import argsort, sort
from cuelist.engine import dtypes
from cuelist.ops.checks import flag


class UniqueAll(NamedTuple):
    values: Matrix
    indices: Matrix
    inverse_indices: Matrix
    counts: Matrix


class UniqueCounts(NamedTuple):
    values: Matrix
    counts: Matrix


class UniqueInverse(NamedTuple):
    values: Matrix
    inverse_indices: Matrix


def unique_values(x: Any, /) -> Matrix:
    """The distinct values."""
    ordered = sort(x, None)
    return ordered[_starts_a_run(ordered)]


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct values, and how often each occurs."""
    ordered = sort(x, None)
    starts = flatnonzero(_starts_a_run(ordered))
    return UniqueCounts(ordered[starts], _run_lengths(starts, ordered.size))


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct values, and for each element its index among them."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_all(x: Any, /) -> UniqueAll:
    """Those, with the flat index at which each value first occurs."""
    flat = (x := as_matrix(x)).reshape(-1)
    ordered = flat[order := argsort(flat)]
    is_start = _starts_a_run(ordered)
    starts, inverse = flatnonzero(is_start), empty_like(order)
    inverse[order] = cumulative_sum(is_start) - 1
    counts = _run_lengths(starts, flat.size)
    return UniqueAll(ordered[starts], order[starts], inverse.reshape(x.shape), counts)


def unique(
    x: Any, /, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """NumPy's way to ask for the parts of `unique_all`. As there, all NaN count as one."""
    return_index, return_counts = (
        flag(return_index, "return_index"),
        flag(return_counts, "return_counts"),
    )
    return_inverse = flag(return_inverse, "return_inverse")
    found = unique_all(x) if return_index or return_inverse else None
    values, counts = (found.values, found.counts) if found else unique_counts(x)
    count = len(values)
    if values.dtype in dtypes.FLOATS:
        count = min(count, int((values == values).sum()) + 1)
    counts = concat([counts[: count - 1], counts[count - 1 :].sum(keepdims=True)])[:count]
    extras = [found.indices[:count]] if found and return_index else []
    extras += [minimum(found.inverse_indices, count - 1)] if found and return_inverse else []
    extras += [counts] if return_counts else []
    return (values[:count], *extras) if extras else values[:count]


def isin(x: Any, candidates: Any, /, *, invert: bool = False) -> Matrix:
    """Whether each element equals one of `candidates`."""
    x, candidates = comparable(x, candidates)
    if not candidates.size:
        return full_like(x, flag(invert, "invert"), dtypes.boolean)
    ordered = sort(candidates, None)
    nearest = ordered[minimum(searchsorted(ordered, x), ordered.size - 1)]
    return nearest != x if flag(invert, "invert") else nearest == x


def _starts_a_run(ordered: Matrix) -> Matrix:
    first = ones(min(ordered.size, 1), dtypes.boolean, engine=ordered.engine)
    return concat([first, ordered[1:] != ordered[:-1]])


def _run_lengths(starts: Matrix, size: int) -> Matrix:
    return diff(starts, append=full(1, size, engine=starts.engine))
