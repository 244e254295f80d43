"""The keywords that NumPy's reductions share, such as ``out`` and ``where``, and their docs."""

from collections.abc import Callable
from inspect import CO_VARARGS
from typing import Any, TypeVar

import numpy as np

from cuelist._array.coercion import as_matrices, real_number, unrounded, widened
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.views import broadcast_to
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import check_axes

Documented = TypeVar("Documented", bound=Callable[..., Any])

# By a parameter's name: what follows the name on its first line, and its description.
PARAMETERS = {
    "a": ("array_like", "The values."),
    "x": ("array_like", "The values."),
    "*positional": (
        "optional",
        "The following arguments, in NumPy's order. A lone True or False is ``keepdims``.",
    ),
    "axis": ("int or tuple of int, optional", "The axes to reduce. The default is all of them."),
    "dtype": ("dtype, optional", "The type to compute in, which the result has too."),
    "out": ("Matrix, optional", "Where to store the result. It must have the result's shape."),
    "keepdims": ("bool", "Whether the reduced axes stay in the result, with size 1."),
    "initial": ("scalar, optional", "A further value, which takes part in each result."),
    "where": ("array_like of bool, optional", "Which values count. It broadcasts to them."),
    "ddof": ("float", "The divisor is the number of values that count, minus this."),
    "correction": ("float", "The array API standard's name for ``ddof``. Pass only one."),
    "mean": ("array_like, optional", "The mean, if it is known, as ``keepdims=True`` shapes it."),
    "overwrite_input": ("bool", "Whether the input may be used as scratch memory. It never is."),
}
ONE_AXIS = "int, optional", "The axis to work along. By default the values are flattened first."

_DEFAULTS = {"keepdims": False, "where": True}  # the others are None
_DOUBLES = dtypes.float64, dtypes.complex128


def with_parameters(**own: tuple[str, str]) -> Callable[[Documented], Documented]:
    """Make a decorator that replaces "{parameters}" in a docstring by an item for each of them.

    The items come from `own`, or else from `PARAMETERS`.
    """
    described = PARAMETERS | own

    def decorate(function: Documented) -> Documented:
        code = function.__code__
        end = code.co_argcount + code.co_kwonlyargcount
        names = list(code.co_varnames[:end])
        if code.co_flags & CO_VARARGS:
            names.insert(code.co_argcount, "*" + code.co_varnames[end])
        # Since Python 3.13, the compiler takes the indentation out of docstrings.
        before, _, after = (function.__doc__ or "").partition("{parameters}")
        newline = before[before.rfind("\n") :]
        items = [f"{n} : {described[n][0]}\n    {described[n][1]}" for n in names]
        function.__doc__ = before + "\n".join(items).replace("\n", newline) + after
        return function

    return decorate


def in_numpy_order(positional: tuple[Any, ...], **keywords: Any) -> tuple[Any, ...]:
    """Return the values of `keywords`, after filling in those that were passed by position.

    `keywords` are in NumPy's order. A lone truth value is `keepdims`, since NumPy has `dtype` or
    `out` in that place, and neither can be one.
    """
    names, first = list(keywords), positional[0]
    if len(positional) == 1 and isinstance(first, int | np.bool_ | np.integer) and first in (0, 1):
        names = ["keepdims"]
    if len(positional) > len(names):
        raise DTypeError(f"Only {', '.join(names)} can follow axis; got {len(positional)} values.")
    for name, value in zip(names, positional, strict=False):
        if keywords[name] is not _DEFAULTS.get(name):
            raise DTypeError(f"{name} was passed both by position and by name. Pass it once.")
        keywords[name] = value
    return tuple(keywords.values())


def total_type_for(dtype: Any, out: Any) -> Any:
    """Return the type to sum in, or None. An `out` of double precision asks for that accuracy."""
    is_double = isinstance(out, Matrix | np.ndarray) and out.dtype in _DOUBLES
    return out.dtype if dtype is None and is_double else dtype


def initial_for(result: Matrix, initial: Any) -> Matrix:
    """Return the argument `initial` as a 0-d matrix with the type and the engine of `result`."""
    value = asarray(initial, result.dtype, engine=result.engine)
    if value.ndim:
        raise ShapeError(f"initial is one number; got the shape {value.shape}.")
    return value


def lost_degrees(ddof: float, correction: float) -> float:
    """Return what a variance's divisor loses, from the two names of that argument."""
    given = real_number(ddof, "ddof"), real_number(correction, "correction")
    if all(given):
        raise ArgumentError("correction and ddof are two names for one argument. Pass only one.")
    return sum(given)


def for_averaging(x: Matrix, dtype: Any) -> tuple[Matrix, DType]:
    """Return `x` in the floats to compute in, and the type of its mean."""
    if dtype is None:
        return unrounded(x), x.dtype if x.dtype in dtypes.INEXACT else x.engine.default_float
    dtype = dtypes.resolve(dtype)
    if dtype not in dtypes.INEXACT:
        raise DTypeError(f"dtype is a float type here; got {dtype}.")
    return widened(x.astype(dtype, copy=False)), dtype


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
