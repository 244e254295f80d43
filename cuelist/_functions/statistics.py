"""Spread and covariance."""

from math import prod
from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix, real_number, unrounded
from cuelist._array.matrix import Matrix, stored
from cuelist._functions import elementwise
from cuelist._functions.complex_numbers import squared_magnitude
from cuelist._functions.joining import vstack
from cuelist._functions.reduction_options import (
    for_averaging,
    lost_degrees,
    mask_for,
    total_type_for,
    with_parameters,
)
from cuelist._functions.views import broadcast_to, squeeze
from cuelist._functions.working_types import float64_if_default
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import axes_or_all, flag
from cuelist.ops.promotion import as_float, result_type


@with_parameters()
def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float = 0,
) -> Matrix:
    """Return the variance over some axes: the mean squared deviation from the mean.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The variances. Floats keep their type. Integers and bools give the engine's default
        float, and only the result is rounded to it.

    Examples
    --------
    >>> float(cl.var([1, 3]))
    1.0
    >>> float(cl.var([1, 3], ddof=1))
    2.0
    """
    values, dtype = _for_spread(as_matrix(x), total_type_for(dtype, out))
    variance = _variance(values, axis, lost_degrees(ddof, correction), keepdims, where, mean)
    return stored(variance.astype(dtype, copy=False), out)


@with_parameters()
def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float = 0,
) -> Matrix:
    """Return the standard deviation over some axes: the square root of ``var``.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The standard deviations, in the type that ``var`` gives.

    Examples
    --------
    >>> cl.std([[1, 5], [2, 2]], axis=1).tolist()
    [2.0, 0.0]
    """
    values, dtype = _for_spread(as_matrix(x), total_type_for(dtype, out))
    variance = _variance(values, axis, lost_degrees(ddof, correction), keepdims, where, mean)
    deviation = elementwise.record_function("root_of_squares", None, variance)
    return stored(deviation.astype(dtype, copy=False), out)


def cov(
    x: Any, y: Any = None, /, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Matrix:
    """Return the covariance of each pair of variables.

    Parameters
    ----------
    x : array_like
        The observations, with a row for each variable. A vector is one variable.
    y : array_like, optional
        Further variables, with as many observations each.
    rowvar
        If false, the variables are the columns instead.
    bias
        Whether to divide by the number of observations, in place of one less than that.
    ddof
        Divide by the number of observations minus this. If given, it overrides ``bias``.

    Returns
    -------
    Matrix
        A square matrix with a row for each variable, or a 0-d one for a single variable. It is
        float64 if that is the engine's default float. Otherwise floats keep their type, and
        integers give float32.

    Examples
    --------
    >>> cl.cov([1, 2, 3], [6, 4, 2]).tolist()
    [[1.0, -2.0], [-2.0, 4.0]]
    """
    given = as_matrices(*[x] if y is None else [x, y])
    if any(m.ndim > 2 for m in given):
        raise ShapeError(f"cov takes at most two axes; got {[m.shape for m in given]}.")
    if not flag(rowvar, "rowvar"):  # as in NumPy, a `y` of one row is one variable even then
        given = [given[0].T, *[m if m.shape[:1] == (1,) else m.T for m in given[1:]]]
    rows = vstack(list(map(unrounded, given)))
    rows = rows.astype(float64_if_default(rows, rows.dtype), copy=False)
    centred = rows - rows.mean(1, keepdims=True)
    lost = int(not flag(bias, "bias")) if ddof is None else real_number(ddof, "ddof")
    if lost % 1:
        raise ArgumentError(f"ddof is a whole number; got {ddof}.")
    dtype = float64_if_default(rows, _float_type(*given))
    products = centred @ centred.conj().T
    return squeeze((products / max(rows.shape[1] - lost, 0)).astype(dtype, copy=False))


def _float_type(*matrices: Matrix) -> DType:
    return as_float(result_type([x.dtype for x in matrices]), matrices[0].engine.default_float)


def _for_spread(x: Matrix, dtype: Any) -> tuple[Matrix, DType]:
    """Return `x` in the floats to compute in, and the type of its variance, which is real."""
    if dtype is not None and x.dtype in dtypes.COMPLEXES:
        asked = dtypes.resolve(dtype)
        dtype = dtypes.complex_type(asked) if asked in dtypes.FLOATS else asked
    values, dtype = for_averaging(x, dtype)
    return values, dtypes.real_type(dtype)


def _variance(x: Matrix, axis: Any, ddof: float, keepdims: bool, where: Any, mean: Any) -> Matrix:
    if mean is None:
        mean = x.mean(axis, keepdims=True, where=where)
    else:
        mean = broadcast_to(as_matrices(x, mean)[1], x.shape)
    squares = squared_magnitude(x - mean).sum(axis, keepdims=keepdims, where=where)
    if (mask := mask_for(x, where)) is None:
        count = prod(x.shape[number] for number in axes_or_all(axis, x.ndim))
        return squares / max(count - ddof, 0)
    counts = mask.sum(axis, keepdims=keepdims).astype(squares.dtype)
    return squares / elementwise.maximum(counts - ddof, 0)
