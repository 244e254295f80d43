"""Distinct values and membership. Both work by sorting, which puts equal values side by side."""

from itertools import compress
from math import prod
from typing import Any, NamedTuple

from cuelist._array.coercion import as_matrix, comparable
from cuelist._array.matrix import Matrix
from cuelist._functions.create import empty_like, full, full_like, ones
from cuelist._functions.cumulative import cumulative_sum, diff
from cuelist._functions.elementwise import minimum
from cuelist._functions.joining import concat
from cuelist._functions.ordering import lexsort
from cuelist._functions.select import flatnonzero, searchsorted, take
from cuelist._functions.sorting import argsort, sort
from cuelist._functions.views import moveaxis
from cuelist.engine import dtypes
from cuelist.ops.checks import check_axis, flag


class UniqueAll(NamedTuple):
    """The result of ``unique_all``, which describes its fields."""

    values: Matrix
    indices: Matrix
    inverse_indices: Matrix
    counts: Matrix


class UniqueCounts(NamedTuple):
    """The result of ``unique_counts``: the distinct values, and how often each occurs."""

    values: Matrix
    counts: Matrix


class UniqueInverse(NamedTuple):
    """The result of ``unique_inverse``: the distinct values, and each element's index in them."""

    values: Matrix
    inverse_indices: Matrix


def unique_values(x: Any, /) -> Matrix:
    """Return the distinct values of a matrix, sorted.

    Parameters
    ----------
    x : array_like
        The values, of any shape.

    Returns
    -------
    Matrix
        A vector in the type of ``x``. Each NaN counts as distinct, and they come last.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> cl.unique_values([3, 1, 3, 2]).tolist()
    [1, 2, 3]
    """
    ordered = sort(x, None)
    return ordered[_starts_a_run(ordered)]


def unique_counts(x: Any, /) -> UniqueCounts:
    """Return the distinct values of a matrix, and how often each occurs.

    Parameters
    ----------
    x : array_like
        The values, of any shape.

    Returns
    -------
    values : Matrix
        The distinct values, sorted. Each NaN counts as distinct.
    counts : Matrix
        How often each occurs, as int64.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> found = cl.unique_counts([3, 1, 3])
    >>> found.values.tolist(), found.counts.tolist()
    ([1, 3], [1, 2])
    """
    ordered = sort(x, None)
    starts = flatnonzero(_starts_a_run(ordered))
    return UniqueCounts(ordered[starts], _run_lengths(starts, ordered.size))


def unique_inverse(x: Any, /) -> UniqueInverse:
    """Return the distinct values of a matrix, and the indices that rebuild it from them.

    Parameters
    ----------
    x : array_like
        The values, of any shape.

    Returns
    -------
    values : Matrix
        The distinct values, sorted. Each NaN counts as distinct.
    inverse_indices : Matrix
        For each element, its int64 index in ``values``. It has the shape of ``x``.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> found = cl.unique_inverse([30, 10, 30])
    >>> found.values.tolist(), found.inverse_indices.tolist()
    ([10, 30], [1, 0, 1])
    """
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_all(x: Any, /) -> UniqueAll:
    """Return the distinct values of a matrix, with where and how often each occurs.

    Parameters
    ----------
    x : array_like
        The values, of any shape.

    Returns
    -------
    values : Matrix
        The distinct values, sorted. Each NaN counts as distinct.
    indices : Matrix
        Where each first occurs in the flattened ``x``. This and the next two are int64.
    inverse_indices : Matrix
        For each element, its index in ``values``. It has the shape of ``x``.
    counts : Matrix
        How often each value occurs.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> found = cl.unique_all([30, 10, 30])
    >>> found.values.tolist(), found.indices.tolist(), found.counts.tolist()
    ([10, 30], [1, 0], [1, 2])
    """
    flat = (x := as_matrix(x)).reshape(-1)
    ordered = flat[order := argsort(flat)]
    is_start = _starts_a_run(ordered)
    starts, inverse = flatnonzero(is_start), empty_like(order)
    inverse[order] = cumulative_sum(is_start) - 1
    counts = _run_lengths(starts, flat.size)
    return UniqueAll(ordered[starts], order[starts], inverse.reshape(x.shape), counts)


def unique(
    x: Any,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """Return the distinct values of a matrix, sorted, by NumPy's rules.

    All NaN count as one value here, whereas ``unique_values`` and its relatives keep each.

    Parameters
    ----------
    x : array_like
        The values, of any shape. There is no ``axis`` argument.
    return_index
        Whether to return where each value first occurs in the flattened ``x``.
    return_inverse
        Whether to return each element's index among the values, in the shape of ``x``.
    return_counts
        Whether to return how often each value occurs.
    axis
        With an axis, whole entries along it are compared, such as rows for 0. By default ``x`` is
        flattened.

    Returns
    -------
    Matrix or tuple of Matrix
        The values alone, or a tuple of them and the int64 results asked for, in the order above.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> values, counts = cl.unique([2.0, cl.nan, 2.0, cl.nan], return_counts=True)
    >>> values.tolist(), counts.tolist()
    ([2.0, nan], [2, 2])
    """
    return_index, return_counts = (
        flag(return_index, "return_index"),
        flag(return_counts, "return_counts"),
    )
    return_inverse = flag(return_inverse, "return_inverse")
    if axis is not None:
        axis = check_axis(axis, (x := as_matrix(x)).ndim)
    if axis is not None and x.ndim > 1:
        entries = unique_all(_ranks_of_entries(moveaxis(x, axis, 0)))
        wanted = return_index, return_inverse, return_counts
        distinct, extras = take(x, entries.indices, axis), list(compress(entries[1:], wanted))
        return (distinct, *extras) if extras else distinct
    found = unique_all(x) if return_index or return_inverse else None
    values, counts = (found.values, found.counts) if found else unique_counts(x)
    count = len(values)
    if values.dtype in dtypes.INEXACT:  # each NaN is listed, at the end; keep only the first
        count = min(count, int((values == values).sum()) + 1)
    counts = concat([counts[: count - 1], counts[count - 1 :].sum(keepdims=True)])[:count]
    extras = [found.indices[:count]] if found and return_index else []
    extras += [minimum(found.inverse_indices, count - 1)] if found and return_inverse else []
    extras += [counts] if return_counts else []
    return (values[:count], *extras) if extras else values[:count]


def isin(x: Any, candidates: Any, /, *, invert: bool = False) -> Matrix:
    """Test for each element whether it equals one of some candidates.

    Parameters
    ----------
    x : array_like
        The values to test.
    candidates : array_like
        The values to look among, in any shape. NaN equals none of them.
    invert
        Whether to test for absence instead.

    Returns
    -------
    Matrix
        Bools in the shape of ``x``.

    Examples
    --------
    >>> cl.isin([1, 2, 3], [3, 1]).tolist()
    [True, False, True]
    """
    x, candidates = comparable(x, candidates)
    if not candidates.size:
        return full_like(x, flag(invert, "invert"), dtypes.boolean)
    ordered = sort(candidates, None)
    nearest = ordered[minimum(searchsorted(ordered, x), ordered.size - 1)]
    return nearest != x if flag(invert, "invert") else nearest == x


def _ranks_of_entries(x: Matrix) -> Matrix:
    """Number the entries along the first axis in their sorted order. Equal ones share a number."""
    rows = x.reshape(len(x), prod(x.shape[1:]))
    ranks = full(len(x), 0, engine=x.engine)
    if rows.size:
        order = lexsort(rows.T[::-1])
        ordered = rows[order]
        ranks[order[1:]] = cumulative_sum((ordered[1:] != ordered[:-1]).any(1))
    return ranks


def _starts_a_run(ordered: Matrix) -> Matrix:
    """Mark each element of a sorted vector that differs from the one before it, and the first."""
    first = ones(min(ordered.size, 1), dtypes.boolean, engine=ordered.engine)
    return concat([first, ordered[1:] != ordered[:-1]])


def _run_lengths(starts: Matrix, size: int) -> Matrix:
    return diff(starts, append=full(1, size, engine=starts.engine))
