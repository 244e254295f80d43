"""Norms of vectors and of matrices."""

from math import inf
from numbers import Real
from typing import Any

from cuelist._array.coercion import in_floats, real_number, widened
from cuelist._array.matrix import Matrix
from cuelist._functions.elementwise import abs, sqrt, square
from cuelist._functions.factorisations import svdvals, two_axes
from cuelist._functions.views import expand_dims, moveaxis
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import axes_or_all, flag


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Matrix:
    """The p-norm over these axes, or all. With `ord` 0, the number of values that are not zero."""
    x, power = in_floats(x), real_number(ord, "ord")
    sizes = abs(widened(x))
    if power == 2:
        result = sqrt(square(widened(x)).sum(axis, keepdims=keepdims))
    elif power == -inf or (power == inf and x.size):
        result = (sizes.max if power > 0 else sizes.min)(axis, keepdims=keepdims)
    elif power in (0, 1, inf):
        result = (sizes if power else sizes != 0).sum(axis, keepdims=keepdims)
    else:
        result = (sizes**power).sum(axis, keepdims=keepdims) ** (1 / power)
    return result.astype(x.dtype, copy=False)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Matrix:
    """Over the last two axes: "fro", "nuc", or plus or minus 1, 2 or inf."""
    x = widened(given := two_axes(in_floats(x)))
    if not isinstance(ord, str | Real) or ord not in ("fro", "nuc", 1, -1, 2, -2, inf, -inf):
        raise ArgumentError(f"ord is 'fro', 'nuc', or plus or minus 1, 2 or inf; got {ord!r:.60}.")
    if isinstance(ord, str):
        result = vector_norm(x, axis=(-2, -1)) if ord == "fro" else svdvals(x).sum(-1)
    else:
        sizes = svdvals(x) if ord in (2, -2) else abs(x).sum(-2 if ord in (1, -1) else -1)
        result = vector_norm(sizes, axis=-1, ord=float(ord) * inf)
    result = result.astype(given.dtype, copy=False)
    return result[..., None, None] if flag(keepdims, "keepdims") else result


def norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Matrix:
    """NumPy's `norm`: of vectors over one axis, of matrices over two, or else of all the values."""
    axes = axes_or_all(axis, (x := in_floats(x)).ndim)
    if axis is not None and len(axes) not in (1, 2):
        raise ShapeError(f"norm takes one axis or two; got {axis}. vector_norm takes any number.")
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ShapeError(f"With ord, norm takes one axis or two; got {len(axes)}.")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if flag(keepdims, "keepdims") else result
