"""NumPy's shorthands for common views: more axes, turns and flips, and cuts into parts."""

from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import Matrix
from cuelist._functions.views import flip, moveaxis, split, swapaxes, with_rank
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import check_axes, check_axis, integer


def atleast_1d(*arys: Any) -> Any:
    """Give each matrix at least one axis.

    A number becomes a vector of one element.

    Parameters
    ----------
    *arys : array_like
        The matrices.

    Returns
    -------
    Matrix or tuple of Matrix
        Each matrix itself if it has enough axes, and otherwise a view. Several give a tuple.

    Examples
    --------
    >>> cl.atleast_1d(5).shape
    (1,)
    """
    return _one_or_all([x if x.ndim else with_rank(x, 1) for x in as_matrices(*arys)])


def atleast_2d(*arys: Any) -> Any:
    """Give each matrix at least two axes.

    A vector becomes one row.

    Parameters
    ----------
    *arys : array_like
        The matrices.

    Returns
    -------
    Matrix or tuple of Matrix
        Each matrix itself if it has enough axes, and otherwise a view. Several give a tuple.

    Examples
    --------
    >>> cl.atleast_2d([1, 2, 3]).shape
    (1, 3)
    """
    return _one_or_all([x if x.ndim > 1 else with_rank(x, 2) for x in as_matrices(*arys)])


def atleast_3d(*arys: Any) -> Any:
    """Give each matrix at least three axes.

    The shape ``(n,)`` becomes ``(1, n, 1)``, and ``(m, n)`` becomes ``(m, n, 1)``.

    Parameters
    ----------
    *arys : array_like
        The matrices.

    Returns
    -------
    Matrix or tuple of Matrix
        Each matrix itself if it has enough axes, and otherwise a view. Several give a tuple.

    Examples
    --------
    >>> cl.atleast_3d([1, 2, 3]).shape
    (1, 3, 1)
    """
    return _one_or_all(
        [x if x.ndim > 2 else with_rank(x, 2)[..., None] for x in as_matrices(*arys)]
    )


def fliplr(m: Any) -> Matrix:
    """Reverse the order of the columns, which is the second axis.

    Parameters
    ----------
    m : array_like
        A matrix with at least two axes.

    Returns
    -------
    Matrix
        A view of ``m``.

    Examples
    --------
    >>> cl.fliplr([[1, 2], [3, 4]]).tolist()
    [[2, 1], [4, 3]]
    """
    return flip(m, 1)


def flipud(m: Any) -> Matrix:
    """Reverse the order of the rows, which is the first axis.

    Parameters
    ----------
    m : array_like
        A matrix with at least one axis.

    Returns
    -------
    Matrix
        A view of ``m``.

    Examples
    --------
    >>> cl.flipud([[1, 2], [3, 4]]).tolist()
    [[3, 4], [1, 2]]
    """
    return flip(m, 0)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Matrix:
    """Rotate a matrix by quarter turns, counterclockwise as it is printed.

    Parameters
    ----------
    m : array_like
        A matrix with at least two axes.
    k
        The number of quarter turns. It may be negative.
    axes : pair of int
        The plane of the rotation, which turns the first of these axes toward the second.

    Returns
    -------
    Matrix
        A view of ``m``.

    Examples
    --------
    >>> cl.rot90([[1, 2], [3, 4]]).tolist()
    [[2, 4], [1, 3]]
    """
    x, turns = as_matrix(m), integer(k, "k") % 4
    if len(plane := check_axes(axes, x.ndim)) != 2:
        raise ArgumentError(f"axes names two axes; got {axes!r}.")
    first, second = plane
    flipped = flip(x, [(), second, plane, first][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def rollaxis(a: Any, axis: int, start: int = 0) -> Matrix:
    """Move an axis so that it lies before another. ``moveaxis`` is easier to use.

    Parameters
    ----------
    a : array_like
        The matrix.
    axis
        The axis to move.
    start
        The axis of ``a`` that it goes before. The number of axes puts it last.

    Returns
    -------
    Matrix
        A view of ``a``.

    Examples
    --------
    >>> cl.rollaxis(cl.zeros((2, 3, 4)), 2).shape
    (4, 2, 3)
    """
    axis, start = check_axis(axis, (x := as_matrix(a)).ndim), integer(start, "start")
    before = start if start == x.ndim else check_axis(start, x.ndim)
    return moveaxis(x, axis, before - (axis < before))


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Matrix]:
    """Cut a matrix into parts along an axis, even if they cannot all have one size.

    If the number of parts does not divide the size of the axis, the first ones are longer by one.

    Parameters
    ----------
    ary : array_like
        The matrix.
    indices_or_sections : int or sequence of int
        The number of parts, or the indices before which to cut, as for ``split``.
    axis
        The axis to cut.

    Returns
    -------
    list of Matrix
        Views of the parts, in order.

    Examples
    --------
    >>> [part.tolist() for part in cl.array_split(cl.arange(5), 2)]
    [[0, 1, 2], [3, 4]]
    """
    x, cuts = as_matrix(ary), indices_or_sections
    if not isinstance(cuts, list | tuple | range) and not getattr(cuts, "ndim", 0):
        count = integer(cuts, "indices_or_sections", 1)
        length, longer = divmod(x.shape[check_axis(axis, x.ndim)], count)
        cuts = [number * length + min(number, longer) for number in range(1, count)]
    return split(x, cuts, axis)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Matrix]:
    """Cut a matrix into parts side by side: along the second axis, or a vector's only one.

    Parameters
    ----------
    ary : array_like
        A matrix with at least one axis.
    indices_or_sections : int or sequence of int
        The number of equal parts, or the indices before which to cut, as for ``split``.

    Returns
    -------
    list of Matrix
        Views of the parts, in order.

    Examples
    --------
    >>> [part.shape for part in cl.hsplit(cl.zeros((2, 6)), 2)]
    [(2, 3), (2, 3)]
    """
    return split(x := as_matrix(ary), indices_or_sections, int(x.ndim > 1))


def vsplit(ary: Any, indices_or_sections: Any) -> list[Matrix]:
    """Cut a matrix into parts one below the other, along the first axis.

    Parameters
    ----------
    ary : array_like
        A matrix with at least two axes.
    indices_or_sections : int or sequence of int
        The number of equal parts, or the indices before which to cut, as for ``split``.

    Returns
    -------
    list of Matrix
        Views of the parts, in order.

    Examples
    --------
    >>> [part.shape for part in cl.vsplit(cl.zeros((3, 2)), [1])]
    [(1, 2), (2, 2)]
    """
    if (x := as_matrix(ary)).ndim < 2:
        raise ShapeError(f"vsplit needs at least two axes; the shape is {x.shape}. Use cl.split.")
    return split(x, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Matrix]:
    """Cut a matrix into parts along the third axis.

    Parameters
    ----------
    ary : array_like
        A matrix with at least three axes.
    indices_or_sections : int or sequence of int
        The number of equal parts, or the indices before which to cut, as for ``split``.

    Returns
    -------
    list of Matrix
        Views of the parts, in order.

    Examples
    --------
    >>> [part.shape for part in cl.dsplit(cl.zeros((2, 2, 4)), 2)]
    [(2, 2, 2), (2, 2, 2)]
    """
    return split(ary, indices_or_sections, 2)


def _one_or_all(matrices: list[Matrix]) -> Matrix | tuple[Matrix, ...]:
    return matrices[0] if len(matrices) == 1 else tuple(matrices)
