"""Norms of vectors and of matrices, and the condition numbers that they define."""

from math import inf
from numbers import Real
from typing import Any

from cuelist._array.coercion import in_floats, is_under_gradient, real_number, widened
from cuelist._array.matrix import Matrix
from cuelist._functions.complex_numbers import squared_magnitude
from cuelist._functions.elementwise import abs, isnan, record_function, where
from cuelist._functions.factorisations import svdvals
from cuelist._functions.linear_systems import inv
from cuelist._functions.matrix_batches import MatrixShapeError, identity_like, square, two_axes
from cuelist._functions.triangular_factors import slogdet
from cuelist._functions.views import expand_dims, moveaxis
from cuelist.engine.dtypes import real_type
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import axes_or_all, flag


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Matrix:
    """Return the norm of the values along some axes, taken together as one vector.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.
    ord
        The p of ``sum(abs(x) ** p) ** (1 / p)``. ``inf`` gives the greatest magnitude, ``-inf``
        the least, and 0 the number of values that are not zero.

    Returns
    -------
    Matrix
        The norms. Floats keep their type, complex numbers give that of their parts, and others give
        the engine's default float.

    Notes
    -----
    As in NumPy, the values are not scaled first, so the sum of powers can overflow.

    Examples
    --------
    >>> float(cl.linalg.vector_norm([3, -4]))
    5.0
    >>> float(cl.linalg.vector_norm([3, -4], ord=1))
    7.0
    """
    x, power = in_floats(x), real_number(ord, "ord")
    sizes = abs(widened(x))
    if power == 2:
        squares = squared_magnitude(widened(x)).sum(axis, keepdims=keepdims)
        result = record_function("root_of_squares", None, squares)
    elif power == -inf or (power == inf and x.size):
        result = (sizes.max if power > 0 else sizes.min)(axis, keepdims=keepdims)
    elif power in (0, 1, inf):
        result = (sizes if power else sizes != 0).sum(axis, keepdims=keepdims)
    elif power > 0 and is_under_gradient(x):  # the powers have no finite derivative at 0
        total = where(sizes == 0, 0, sizes**power).sum(axis, keepdims=keepdims)
        result = where(total == 0, 0, total ** (1 / power))
    else:
        result = (sizes**power).sum(axis, keepdims=keepdims) ** (1 / power)
    return result.astype(real_type(x.dtype), copy=False)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Matrix:
    """Return the norm of each matrix in the last two axes.

    Parameters
    ----------
    x : array_like
        The matrices.
    keepdims
        Whether those two axes stay in the result, with size 1.
    ord : {"fro", "nuc", 1, -1, 2, -2, inf, -inf}
        ``"fro"`` is the root of the sum of squares, and ``"nuc"`` the sum of the singular values.
        1 is the greatest sum of magnitudes in a column, ``inf`` the greatest in a row, and 2 the
        greatest singular value. The negative orders take the least in place of the greatest.

    Returns
    -------
    Matrix
        The norms. Floats keep their type, complex numbers give that of their parts, and others give
        the engine's default float.

    Notes
    -----
    The orders ``"nuc"``, 2 and -2 use `svd`, and wait as it does. Its notes say which matrices can
    be captured, and which need an extra.

    Examples
    --------
    >>> float(cl.linalg.matrix_norm([[1, -2], [3, 4]], ord=1))
    6.0
    """
    x = widened(given := two_axes(in_floats(x)))
    if not isinstance(ord, str | Real) or ord not in ("fro", "nuc", 1, -1, 2, -2, inf, -inf):
        raise ArgumentError(f"ord is 'fro', 'nuc', or plus or minus 1, 2 or inf; got {ord!r:.60}.")
    if isinstance(ord, str):
        result = vector_norm(x, axis=(-2, -1)) if ord == "fro" else svdvals(x).sum(-1)
    else:
        sizes = svdvals(x) if ord in (2, -2) else abs(x).sum(-2 if ord in (1, -1) else -1)
        result = vector_norm(sizes, axis=-1, ord=float(ord) * inf)
    result = result.astype(real_type(given.dtype), copy=False)
    return result[..., None, None] if flag(keepdims, "keepdims") else result


def norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Return a vector norm or a matrix norm, chosen by the number of axes as in NumPy.

    Parameters
    ----------
    x : array_like
        The values.
    ord : float or str, optional
        An order that ``vector_norm`` takes, over one axis, or that ``matrix_norm`` takes, over
        two. The default is the root of the sum of squares.
    axis : int or pair of int, optional
        The axis of the vectors, or the two axes of the matrices. The default is all axes, of
        which there may be more than two only if ``ord`` is None.
    keepdims
        Whether the reduced axes stay in the result, with size 1.

    Returns
    -------
    Matrix
        The norms. Floats keep their type, complex numbers give that of their parts, and others give
        the engine's default float.

    Notes
    -----
    Over two axes, the orders ``"nuc"``, 2 and -2 use `svd`, and wait as it does.

    Examples
    --------
    >>> cl.linalg.norm([[3, 4], [6, 8]], axis=1).tolist()
    [5.0, 10.0]
    """
    axes = axes_or_all(axis, (x := in_floats(x)).ndim)
    if axis is not None and len(axes) not in (1, 2):
        raise ShapeError(f"norm takes one axis or two; got {axis}. vector_norm takes any number.")
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ShapeError(f"With ord, norm takes one axis or two; got {len(axes)}.")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if flag(keepdims, "keepdims") else result


def cond(x: Any, /, p: Any = None) -> Matrix:
    """Return the condition number of each matrix: its norm times the norm of its inverse.

    Parameters
    ----------
    x : array_like
        Matrices in the last two axes. They must be square, unless ``p`` is None, 2 or -2.
    p : float or str, optional
        An order that ``matrix_norm`` takes. The default is 2, which gives the greatest singular
        value divided by the least.

    Returns
    -------
    Matrix
        A real number for each matrix. Where it is singular, that is infinite or, because of
        rounding, huge. With a negative ``p`` it may then be zero.

    Notes
    -----
    The orders 2 and -2 use `svd`, and the others use `inv`. The call waits as those do.

    Examples
    --------
    >>> float(cl.linalg.cond([[4, 0], [0, 0.5]]).round(3))
    8.0
    """
    x = widened(given := two_axes(in_floats(x)))
    if 0 in x.shape[-2:]:
        raise MatrixShapeError(f"An empty matrix has no condition number; the shape is {x.shape}.")
    if p is None or (isinstance(p, Real) and p in (2, -2)):
        values = svdvals(x)
        greatest, least = values[..., 0], values[..., -1]
        result = least / greatest if p == -2 else greatest / least
        is_singular = greatest == 0
    else:
        # `inv` would raise for a singular matrix, so it gets an identity in that one's place.
        is_singular = slogdet(square(x))[0] == 0
        regular = where(is_singular[..., None, None], identity_like(x, x.shape[-1]), x)
        result = matrix_norm(x, ord=p) * matrix_norm(inv(regular), ord=p)
    is_infinite = (is_singular | isnan(result)) & ~isnan(x).any((-2, -1))
    return where(is_infinite, inf, result).astype(real_type(given.dtype), copy=False)
