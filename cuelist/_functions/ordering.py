"""Sorting by several keys, and partitioning. Both are built on the stable sort."""

from typing import Any

from cuelist._array.coercion import as_matrices
from cuelist._array.matrix import Matrix
from cuelist._functions.index_arguments import as_indices, within
from cuelist._functions.select import take_along_axis
from cuelist._functions.sorting import argsort, sort
from cuelist._functions.views import flat_or_axis
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import check_axis, check_choice


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Matrix:
    """Return a copy in which given positions hold the values that a sort would put there.

    No value before such a position is larger, and none after it is smaller. NaN goes last.

    Parameters
    ----------
    a : array_like
        The values.
    kth : int or sequence of int
        The positions. Negative ones count from the end.
    axis
        The axis to partition along. With None, ``a`` is flattened first.
    kind : {"introselect"}
        NumPy's only choice of algorithm.

    Returns
    -------
    Matrix
        The rearranged values, in the type of ``a``.

    Notes
    -----
    This sorts the whole axis, so the order on either side of a position may differ from NumPy's.
    For the few largest values of a long axis, ``topk`` is quicker.

    Examples
    --------
    >>> int(cl.partition([30, 10, 40, 20], 1)[1])
    20
    """
    return sort(*_checked(a, kth, axis, kind))


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Matrix:
    """Return the indices that would partition a matrix, as ``partition`` does.

    Parameters
    ----------
    a : array_like
        The values.
    kth : int or sequence of int
        The positions that get the indices which a sort would put there.
    axis
        The axis to partition along. With None, ``a`` is flattened first.
    kind : {"introselect"}
        NumPy's only choice of algorithm.

    Returns
    -------
    Matrix
        The int64 indices along ``axis``.

    Notes
    -----
    This sorts the whole axis, so the order on either side of a position may differ from NumPy's.
    For the few largest values of a long axis, ``topk`` is quicker.

    Examples
    --------
    >>> sorted(cl.argpartition([30, 10, 40, 20], 2)[:2].tolist())
    [1, 3]
    """
    return argsort(*_checked(a, kth, axis, kind))


def lexsort(keys: Any, axis: int = -1) -> Matrix:
    """Return the indices that sort by several keys, of which the last counts most.

    Parameters
    ----------
    keys : sequence of array_like
        Keys of one shape, or a matrix whose first axis runs over them. Each key breaks the ties
        of those after it. Elements that are equal in all keys keep their order.
    axis
        The axis of the keys to sort along.

    Returns
    -------
    Matrix
        The int64 indices along ``axis``, in the shape of a key.

    Examples
    --------
    >>> days, months = [9, 5, 1], [1, 2, 1]
    >>> cl.lexsort((days, months)).tolist()
    [2, 0, 1]
    """
    is_sequence = isinstance(keys, list | tuple) or getattr(keys, "ndim", 0) > 0
    if not is_sequence or not len(keys):
        raise DTypeError(f"keys is a sequence of one or more matrices; got {keys!r:.60}.")
    first, *others = as_matrices(*keys)
    if any(key.shape != first.shape for key in others):
        raise ShapeError(f"All keys need one shape; got {[x.shape for x in (first, *others)]}.")
    axis = check_axis(axis, first.ndim)
    order = argsort(first, axis)
    for key in others:  # each sort is stable, so ties keep the order of the keys before it
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def _checked(a: Any, kth: Any, axis: int | None, kind: str) -> tuple[Matrix, int]:
    """Check the arguments of a partition, and return the matrix and the axis to sort."""
    check_choice(kind, "kind", "introselect")
    (x, axis), positions = flat_or_axis(a, axis), as_indices(kth, "kth")
    if positions.ndim > 1:
        raise ShapeError(f"kth has one axis at most; the shape is {positions.shape}.")
    if x.size:
        within(positions, -x.shape[axis], x.shape[axis] - 1, "kth", ArgumentError)
    return x, axis
