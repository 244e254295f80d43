"""Functions that join several matrices into one."""

from collections.abc import Iterable
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_views
from cuelist._functions.views import with_rank
from cuelist.engine.errors import ArgumentError
from cuelist.engine.runtime.runtime import View
from cuelist.ops import arrange


def concat(matrices: Iterable[Any], axis: int | None = 0) -> Matrix:
    """Join matrices along an axis that they already have.

    ``concatenate`` is NumPy's name for the same function.

    Parameters
    ----------
    matrices : iterable of array_like
        One or more matrices, whose shapes may differ only along ``axis``.
    axis
        The axis to join along. With None, each matrix is flattened first.

    Returns
    -------
    Matrix
        A new matrix, in the type that the parts would have in arithmetic together.

    Examples
    --------
    >>> cl.concat([cl.asarray([1, 2]), [3]]).tolist()
    [1, 2, 3]
    >>> cl.concat([cl.ones((2, 3)), cl.zeros((2, 1))], axis=1).shape
    (2, 4)
    """
    return Matrix(arrange.concat(_parts(matrices), axis))


concatenate = concat


def stack(matrices: Iterable[Any], axis: int = 0) -> Matrix:
    """Join matrices of one shape along a new axis.

    Parameters
    ----------
    matrices : iterable of array_like
        One or more matrices of the same shape.
    axis
        The position of the new axis in the result.

    Returns
    -------
    Matrix
        A new matrix, in the type that the parts would have in arithmetic together.

    Examples
    --------
    >>> x, y = cl.asarray([1, 2]), cl.asarray([3, 4])
    >>> cl.stack([x, y], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    return Matrix(arrange.stack(_parts(matrices), axis))


def hstack(matrices: Iterable[Any]) -> Matrix:
    """Join matrices side by side: along the second axis, or end to end if they are vectors.

    Parameters
    ----------
    matrices : iterable of array_like
        One or more matrices. A number counts as a vector of one element.

    Returns
    -------
    Matrix
        A new matrix, in the type that the parts would have in arithmetic together.

    Examples
    --------
    >>> cl.hstack([cl.asarray([[1], [2]]), [[3], [4]]]).tolist()
    [[1, 3], [2, 4]]
    """
    parts = [with_rank(Matrix(view), 1) for view in _parts(matrices)]
    return concat(parts, int(parts[0].ndim > 1))


def vstack(matrices: Iterable[Any]) -> Matrix:
    """Join matrices one below the other, along the first axis.

    Parameters
    ----------
    matrices : iterable of array_like
        One or more matrices. A vector counts as one row.

    Returns
    -------
    Matrix
        A new matrix with at least two axes, in the type that the parts would have in arithmetic
        together.

    Examples
    --------
    >>> cl.vstack([cl.asarray([1, 2]), [3, 4]]).tolist()
    [[1, 2], [3, 4]]
    """
    return concat([with_rank(Matrix(view), 2) for view in _parts(matrices)])


def _parts(matrices: Iterable[Any]) -> list[View]:
    parts = list(matrices) if isinstance(matrices, Iterable) else []
    if not parts:
        raise ArgumentError(f"Joining needs a sequence of one or more matrices; got {matrices!r}.")
    return as_views(*parts)
