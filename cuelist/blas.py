"""Four routines of BLAS, from its levels 1 to 3.

All but ``dot`` work in place on their last argument, and return it. The matrices of one call have
one float type, real or complex. 16-bit floats are computed in float32, and nothing is conjugated.
``alpha`` and ``beta`` are numbers or 0-d matrices. A matrix stays on the device, so its value can
change between the replays of a plan.
"""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_destination, as_operand, as_views
from cuelist.engine import dtypes
from cuelist.engine.errors import DTypeError, ShapeError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_writable
from cuelist.ops.elementwise.record import Operand, apply, as_type, assign
from cuelist.ops.gemm.record import product
from cuelist.ops.reduce.record import reduce

__all__ = ["axpy", "dot", "gemm", "gemv"]


def dot(x: Any, y: Any) -> Matrix:
    """Return the inner product of two vectors.

    Parameters
    ----------
    x, y : array_like
        Vectors of the same length.

    Returns
    -------
    Matrix
        A 0-d matrix in their type.

    Raises
    ------
    ShapeError
        If the shapes are not as above. Nothing broadcasts.
    DTypeError
        If the matrices do not all have the same float type.

    Examples
    --------
    >>> float(cl.blas.dot([1.0, 2.0], [3.0, 4.0]))
    11.0
    """
    left, right = as_views(x, y)
    _check("dot", "x [N] and y [N]", [left, right], [(left.layout.size,)] * 2)
    total = reduce("sum", apply("multiply", _widened(left), right), None, False)
    return Matrix(as_type(total, left.layout.dtype))


def axpy(alpha: Any, x: Any, y: Matrix) -> Matrix:
    """Add a multiple of one matrix to another, in place: ``y += alpha * x``.

    Parameters
    ----------
    alpha : float or Matrix
        The factor of ``x``: a number or a 0-d matrix.
    x : array_like
        The values to add, in the shape of ``y``.
    y
        The matrix to update, of any shape.

    Returns
    -------
    Matrix
        ``y`` itself.

    Raises
    ------
    ShapeError
        If the shapes are not as above. Nothing broadcasts.
    DTypeError
        If the matrices do not all have the same float type.

    Examples
    --------
    >>> y = cl.ones(2)
    >>> cl.blas.axpy(10, [1.0, 2.0], y).tolist()
    [11.0, 21.0]
    """
    target, source = as_destination(y, "y"), as_views(x, y)[0]
    _check("axpy", "x and y of one shape", [source, target], [target.layout.shape] * 2)
    apply("add", apply("multiply", _widened(source), _scalar(alpha, target)), target, out=target)
    return y


def gemv(alpha: Any, a: Any, x: Any, beta: Any, y: Matrix) -> Matrix:
    """Update a vector with a matrix-vector product: ``y[...] = alpha * (a @ x) + beta * y``.

    Parameters
    ----------
    alpha : float or Matrix
        The factor of the product: a number or a 0-d matrix.
    a : array_like
        A matrix of shape ``[M, N]``.
    x : array_like
        A vector of shape ``[N]``.
    beta : float or Matrix
        The factor of the old ``y``. If it is 0, the old values are ignored, even NaN.
    y
        The vector to update, of shape ``[M]``.

    Returns
    -------
    Matrix
        ``y`` itself.

    Raises
    ------
    ShapeError
        If the shapes are not as above. Nothing broadcasts.
    DTypeError
        If the matrices do not all have the same float type.

    Examples
    --------
    >>> y = cl.ones(2)
    >>> cl.blas.gemv(2, [[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0], 1, y).tolist()
    [7.0, 15.0]
    """
    target, views = as_destination(y, "y"), as_views(a, x, y)
    m, n = target.layout.size, views[1].layout.size
    _check("gemv", "a [M,N], x [N] and y [M]", views, [(m, n), (n,), (m,)])
    _update(alpha, views[0], views[1], beta, target)
    return y


def gemm(alpha: Any, a: Any, b: Any, beta: Any, c: Matrix) -> Matrix:
    """Update a matrix with a matrix product: ``c[...] = alpha * (a @ b) + beta * c``.

    float32 operands are multiplied with the engine's ``precision``.

    Parameters
    ----------
    alpha : float or Matrix
        The factor of the product: a number or a 0-d matrix.
    a : array_like
        A matrix of shape ``[M, K]``. To transpose an operand, pass its view ``a.T``.
    b : array_like
        A matrix of shape ``[K, N]``.
    beta : float or Matrix
        The factor of the old ``c``. If it is 0, the old values are ignored, even NaN.
    c
        The matrix to update, of shape ``[M, N]``.

    Returns
    -------
    Matrix
        ``c`` itself.

    Raises
    ------
    ShapeError
        If the shapes are not as above. Nothing broadcasts.
    DTypeError
        If the matrices do not all have the same float type.

    Examples
    --------
    >>> c = cl.full((2, 2), cl.nan)
    >>> cl.blas.gemm(2, cl.eye(2), [[1.0, 2.0], [3.0, 4.0]], 0, c).tolist()
    [[2.0, 4.0], [6.0, 8.0]]
    """
    target, views = as_destination(c, "c"), as_views(a, b, c)
    # The zeros stand in for missing axes, so that a wrong rank reaches the check below.
    (m, k), n = (0, 0, *views[0].layout.shape)[-2:], (0, *views[1].layout.shape)[-1]
    _check("gemm", "a [M,K], b [K,N] and c [M,N]", views, [(m, k), (k, n), (m, n)])
    _update(alpha, views[0], views[1], beta, target)
    return c


def _check(name: str, needs: str, views: list[View], shapes: list[tuple[int, ...]]) -> None:
    """Refuse operands that do not have exactly these shapes and one float type."""
    if (found := [view.layout.shape for view in views]) != shapes:
        raise ShapeError(f"{name} needs {needs}; got {', '.join(map(str, found))}.")
    types = [view.layout.dtype for view in views]
    if len(set(types)) > 1 or types[0] not in dtypes.INEXACT:
        raise DTypeError(
            f"{name} takes one float type, real or complex; got {', '.join(map(str, types))}."
        )


def _widened(view: View) -> View:
    return as_type(view, dtypes.arithmetic_type(view.layout.dtype))


def _scalar(value: Any, target: View) -> Operand:
    scalar = as_operand(value, Matrix(target))
    if isinstance(scalar, View) and scalar.layout.shape:
        raise ShapeError(f"alpha and beta are numbers or 0-d; got the shape {scalar.layout.shape}.")
    return scalar


def _update(alpha: Any, a: View, b: View, beta: Any, target: View) -> None:
    """Record ``target[...] = alpha * (a @ b) + beta * target``, which rounds to 16 bits once."""
    check_writable(target)
    scale, keep = _scalar(alpha, target), _scalar(beta, target)
    wide = dtypes.arithmetic_type(target.layout.dtype)
    result = apply("multiply", product(a, b, False, a.runtime.precision, dtype=wide), scale)
    # With a beta of 0 the old values must not be multiplied, since 0 times NaN is NaN.
    if isinstance(keep, View):
        blended = apply("add", result, apply("multiply", _widened(target), keep))
        result = apply("where", keep, blended, result)
    elif keep != 0:
        result = apply("add", result, apply("multiply", _widened(target), keep))
    assign(target, result)
