"""BLAS levels 1 to 3. All but `dot` work in place on their last argument, and return it.

A scalar is a number or a 0-d matrix. Where `beta` is 0 the old values are ignored, even NaN.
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
    """The inner product of two vectors, as a 0-d matrix."""
    left, right = as_views(x, y)
    _check("dot", "x [N] and y [N]", [left, right], [(left.layout.size,)] * 2)
    total = reduce("sum", apply("multiply", _widened(left), right), None, False)
    return Matrix(as_type(total, left.layout.dtype))


def axpy(alpha: Any, x: Any, y: Matrix) -> Matrix:
    """y = alpha * x + y."""
    target, source = as_destination(y, "y"), as_views(x, y)[0]
    _check("axpy", "x and y of one shape", [source, target], [target.layout.shape] * 2)
    apply("add", apply("multiply", _widened(source), _scalar(alpha, target)), target, out=target)
    return y


def gemv(alpha: Any, a: Any, x: Any, beta: Any, y: Matrix) -> Matrix:
    """y = alpha * (a @ x) + beta * y."""
    target, views = as_destination(y, "y"), as_views(a, x, y)
    m, n = target.layout.size, views[1].layout.size
    _check("gemv", "a [M,N], x [N] and y [M]", views, [(m, n), (n,), (m,)])
    _update(alpha, views[0], views[1], beta, target)
    return y


def gemm(alpha: Any, a: Any, b: Any, beta: Any, c: Matrix) -> Matrix:
    """c = alpha * (a @ b) + beta * c."""
    target, views = as_destination(c, "c"), as_views(a, b, c)
    (m, k), n = (0, 0, *views[0].layout.shape)[-2:], (0, *views[1].layout.shape)[-1]
    _check("gemm", "a [M,K], b [K,N] and c [M,N]", views, [(m, k), (k, n), (m, n)])
    _update(alpha, views[0], views[1], beta, target)
    return c


def _check(name: str, needs: str, views: list[View], shapes: list[tuple[int, ...]]) -> None:
    if (found := [view.layout.shape for view in views]) != shapes:
        raise ShapeError(f"{name} needs {needs}; got {', '.join(map(str, found))}.")
    types = [view.layout.dtype for view in views]
    if len(set(types)) > 1 or types[0] not in dtypes.FLOATS:
        raise DTypeError(f"{name} takes one float type; got {', '.join(map(str, types))}.")


def _widened(view: View) -> View:
    return as_type(view, dtypes.arithmetic_type(view.layout.dtype))


def _scalar(value: Any, target: View) -> Operand:
    scalar = as_operand(value, Matrix(target))
    if isinstance(scalar, View) and scalar.layout.shape:
        raise ShapeError(f"alpha and beta are numbers or 0-d; got the shape {scalar.layout.shape}.")
    return scalar


def _update(alpha: Any, a: View, b: View, beta: Any, target: View) -> None:
    check_writable(target)
    scale, keep = _scalar(alpha, target), _scalar(beta, target)
    wide = dtypes.arithmetic_type(target.layout.dtype)
    result = apply("multiply", product(a, b, False, a.runtime.precision, dtype=wide), scale)
    if isinstance(keep, View):
        blended = apply("add", result, apply("multiply", _widened(target), keep))
        result = apply("where", keep, blended, result)
    elif keep != 0:
        result = apply("add", result, apply("multiply", _widened(target), keep))
    assign(target, result)
