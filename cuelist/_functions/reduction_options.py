"""The keywords that NumPy's reductions share, such as ``out`` and ``where``, and their docs."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from cuelist._array.coercion import as_matrices
from cuelist._array.matrix import Matrix
from cuelist._functions.views import broadcast_to
from cuelist.engine import dtypes
from cuelist.engine.errors import DTypeError, ShapeError
from cuelist.ops.checks import check_axes

Documented = TypeVar("Documented", bound=Callable[..., Any])

# By a parameter's name: what follows the name on its first line, and its description.
PARAMETERS = {
    "a": ("array_like", "The values."),
    "axis": ("int or tuple of int, optional", "The axes to reduce. The default is all of them."),
    "dtype": ("dtype, optional", "The type to compute in, which the result has too."),
    "out": ("Matrix, optional", "Where to store the result. It must have the result's shape."),
    "keepdims": ("bool", "Whether the reduced axes stay in the result, with size 1."),
    "initial": ("scalar, optional", "A further value, which takes part in each result."),
    "where": ("array_like of bool, optional", "Which values count. It broadcasts to ``a``."),
    "ddof": ("float", "The divisor is the number of values that count, minus this."),
    "correction": ("float", "The array API standard's name for ``ddof``. Pass only one."),
    "mean": ("array_like, optional", "The mean, if it is known, as ``keepdims=True`` shapes it."),
    "overwrite_input": ("bool", "Whether ``a`` may be used as scratch memory. It never is."),
}


def with_parameters(**own: tuple[str, str]) -> Callable[[Documented], Documented]:
    """Make a decorator that replaces "{parameters}" in a docstring by an item for each of them.

    The items come from `own`, or else from `PARAMETERS`.
    """
    described = PARAMETERS | own

    def decorate(function: Documented) -> Documented:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        # Since Python 3.13, the compiler takes the indentation out of docstrings.
        before, _, after = (function.__doc__ or "").partition("{parameters}")
        newline = before[before.rfind("\n") :]
        items = [f"{n} : {described[n][0]}\n    {described[n][1]}" for n in names]
        function.__doc__ = before + "\n".join(items).replace("\n", newline) + after
        return function

    return decorate


def stored(result: Matrix, out: Any) -> Matrix:
    """Return `result`, or `out` after writing the result to it."""
    if out is None:
        return result
    if not isinstance(out, Matrix | np.ndarray):
        raise DTypeError(f"out is a matrix or an array; got {out!r:.60}.")
    if out.shape != result.shape:
        raise ShapeError(f"out has the shape {out.shape}, but the result has {result.shape}.")
    out[...] = result
    return out  # type: ignore[return-value]


def mask_for(x: Matrix, where: Any) -> Matrix | None:
    """Return the argument `where` with the shape of `x`, or None if all values count."""
    if where is True:
        return None
    mask = as_matrices(x, where)[1]
    if mask.dtype != dtypes.boolean:
        raise DTypeError(f"where holds bools; got {mask.dtype}. Compare it with 0 first.")
    return broadcast_to(mask, x.shape)


def weights_along(x: Matrix, weights: Matrix, axis: Any) -> Matrix:
    """Shape weights to broadcast against `x`. They have its shape, or that of its axes `axis`."""
    if weights.shape == x.shape:
        return weights
    axes = None if axis is None else check_axes(axis, x.ndim)
    if axes is None or weights.shape != tuple([x.shape[number] for number in axes]):
        raise ShapeError(
            f"weights need the shape {x.shape}, or that of the axes given as axis; "
            f"got {weights.shape}."
        )
    in_order = weights.transpose([axes.index(number) for number in sorted(axes)])
    return in_order.reshape([size if n in axes else 1 for n, size in enumerate(x.shape)])
