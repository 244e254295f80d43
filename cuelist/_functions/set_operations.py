"""The union, intersection and differences of two sets of values. They all work by sorting."""

from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices
from cuelist._array.matrix import Matrix
from cuelist._functions.joining import concat
from cuelist._functions.select import flatnonzero
from cuelist._functions.sets import isin, unique
from cuelist._functions.sorting import argsort, sort
from cuelist.engine import dtypes
from cuelist.ops.checks import flag


def union1d(ar1: Any, ar2: Any) -> Matrix:
    """Return the distinct values that are in either of two matrices.

    Parameters
    ----------
    ar1, ar2 : array_like
        The values, of any shapes.

    Returns
    -------
    Matrix
        A sorted vector, in a type that holds the values of both. All NaN count as one value.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> cl.union1d([3, 1], [2, 3]).tolist()
    [1, 2, 3]
    """
    return unique(_joined(*_as_sets(ar1, ar2, assume_unique=True)))


def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """Return the distinct values that are in both of two matrices.

    Parameters
    ----------
    ar1, ar2 : array_like
        The values, of any shapes.
    assume_unique
        Whether you promise that neither repeats a value, which saves sorting each by itself.
    return_indices
        Whether to return where each value first occurs too.

    Returns
    -------
    values : Matrix
        A sorted vector, in a type that holds the values of both. It never holds NaN.
    indices1, indices2 : Matrix
        Only with ``return_indices``: their int64 indices in the flattened ``ar1`` and ``ar2``.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> cl.intersect1d([3, 1, 3], [2, 3]).tolist()
    [3]
    """
    if not flag(return_indices, "return_indices"):
        ordered = sort(_joined(*_as_sets(ar1, ar2, assume_unique)))
        return ordered[1:][ordered[1:] == ordered[:-1]]
    x, y = _as_sets(ar1, ar2, assume_unique=True)
    if not flag(assume_unique, "assume_unique"):
        (x, x_places), (y, y_places) = (unique(part, return_index=True) for part in (x, y))
    both = _joined(x, y)
    ordered = both[order := argsort(both)]
    # The sort is stable, so in each pair of equal values the first comes from x.
    pairs = flatnonzero(ordered[1:] == ordered[:-1])
    in_x, in_y = order[pairs], order[pairs + 1] - x.size
    return ordered[pairs], *((in_x, in_y) if assume_unique else (x_places[in_x], y_places[in_y]))


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Matrix:
    """Return the distinct values of one matrix that are not in another.

    Parameters
    ----------
    ar1 : array_like
        The values, of any shape.
    ar2 : array_like
        The values to leave out, of any shape.
    assume_unique
        Whether you promise that ``ar1`` repeats no value. Its values then keep their order.

    Returns
    -------
    Matrix
        A vector in the type of ``ar1``. It is sorted unless ``assume_unique`` is true.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> cl.setdiff1d([3, 1, 2, 3], [2]).tolist()
    [1, 3]
    """
    x, unwanted = as_matrices(ar1, ar2)
    x = x.reshape(-1) if flag(assume_unique, "assume_unique") else unique(x)
    return x[isin(x, unwanted, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Matrix:
    """Return the distinct values that are in exactly one of two matrices.

    Parameters
    ----------
    ar1, ar2 : array_like
        The values, of any shapes.
    assume_unique
        Whether you promise that neither repeats a value, which saves sorting each by itself.

    Returns
    -------
    Matrix
        A sorted vector, in a type that holds the values of both.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.

    Examples
    --------
    >>> cl.setxor1d([3, 1], [2, 3]).tolist()
    [1, 2]
    """
    ordered = sort(_joined(*_as_sets(ar1, ar2, assume_unique)))
    if not ordered.size:
        return ordered
    is_boundary = concat([[True], ordered[1:] != ordered[:-1], [True]])
    return ordered[is_boundary[1:] & is_boundary[:-1]]


def _as_sets(ar1: Any, ar2: Any, assume_unique: bool) -> list[Matrix]:
    """Return the values of each as a vector, without repeats unless ``assume_unique`` is true."""
    is_unique = flag(assume_unique, "assume_unique")
    return [x.reshape(-1) if is_unique else unique(x) for x in as_matrices(ar1, ar2)]


def _joined(x: Matrix, y: Matrix) -> Matrix:
    """Join two vectors in NumPy's common type.

    Ours would put int64 beside float32 into float32, and so make distinct large integers equal.
    """
    types = [dtypes.float32 if v.dtype == dtypes.bfloat16 else v.dtype for v in (x, y)]
    dtype = x.dtype if x.dtype == y.dtype else np.promote_types(*types)
    return concat([x.astype(dtype, copy=False), y.astype(dtype, copy=False)])
