"""Spread, quantiles and covariance."""

from math import nan, prod
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices, as_matrix, as_real_matrix, real_number, unrounded
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.complex_numbers import squared_magnitude
from cuelist._functions.create import full
from cuelist._functions.elementwise import ceil, floor, isnan, sqrt, where
from cuelist._functions.joining import vstack
from cuelist._functions.select import take
from cuelist._functions.sorting import sort
from cuelist._functions.views import moveaxis, row_major, squeeze
from cuelist._functions.working_types import float64_if_default
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import axes_or_all, flag
from cuelist.ops.promotion import as_float, result_type
from cuelist.ops.refusal import refuse_where


def var(
    x: Any, /, axis: Any = None, *, correction: float = 0, keepdims: bool = False, ddof: float = 0
) -> Matrix:
    """Return the variance over some axes: the mean squared deviation from the mean.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    correction
        The sum of squared deviations is divided by the number of values minus this. Pass 1 to
        estimate from a sample.
    keepdims
        Whether the reduced axes stay in the result, with size 1.
    ddof
        NumPy's name for ``correction``. Pass only one of the two.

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
    variance = _variance(x := as_matrix(x), axis, correction, ddof, keepdims)
    return variance.astype(dtypes.real_type(_float_type(x)), copy=False)


def std(
    x: Any, /, axis: Any = None, *, correction: float = 0, keepdims: bool = False, ddof: float = 0
) -> Matrix:
    """Return the standard deviation over some axes: the square root of ``var``.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    correction
        The sum of squared deviations is divided by the number of values minus this. Pass 1 to
        estimate from a sample.
    keepdims
        Whether the reduced axes stay in the result, with size 1.
    ddof
        NumPy's name for ``correction``. Pass only one of the two.

    Returns
    -------
    Matrix
        The standard deviations, in the type that ``var`` gives.

    Examples
    --------
    >>> cl.std([[1, 5], [2, 2]], axis=1).tolist()
    [2.0, 0.0]
    """
    variance = _variance(x := as_matrix(x), axis, correction, ddof, keepdims)
    return sqrt(variance).astype(dtypes.real_type(_float_type(x)), copy=False)


def quantile(x: Any, /, q: Any, axis: Any = None, *, keepdims: bool = False) -> Matrix:
    """Return the value that lies a given share of the way through the sorted values.

    Between two values it interpolates linearly. NumPy's other methods are not offered.

    Parameters
    ----------
    x : array_like
        The values.
    q : float or array_like
        One or more shares, from 0 for the least value to 1 for the greatest.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.

    Returns
    -------
    Matrix
        The quantiles, with the axes of ``q`` first. One is NaN if any of its values is. Floats
        keep their type, and integers give the engine's default float. Two cases follow NumPy: an
        integer ``q`` keeps the type of any ``x``, and a float64 array or a list as ``q`` gives
        float64 if that is the default float.

    Raises
    ------
    ArgumentError
        If a share is not from 0 to 1. For one in a matrix, the error comes at the next wait or
        read.
    ShapeError
        If a reduced axis is empty.
    DTypeError
        If ``x`` holds bools and ``q`` floats.

    Examples
    --------
    >>> cl.quantile([10, 20, 30], [0.25, 1.0]).tolist()
    [15.0, 30.0]
    """
    x = as_real_matrix("quantile", x)
    shares, given_type = _shares(q, x)
    are_whole = given_type in dtypes.INTEGERS
    if x.dtype == dtypes.boolean and not are_whole:
        raise DTypeError("quantile interpolates, which bools cannot. Convert them with .astype().")
    if 0 in [x.shape[number] for number in axes_or_all(axis, x.ndim)]:
        raise ShapeError(f"quantile has no value over an empty axis; the shape is {x.shape}.")
    is_bad = row_major(~((shares >= 0) & (shares <= 1)))
    low, high, weight = _neighbours(x, where(is_bad, 0, shares), axis, keepdims)
    if are_whole:  # the least value or the greatest, which keeps its type
        result = low
    else:
        dtype = _float_type(x)
        if given_type == dtypes.float64 and not isinstance(q, float):
            dtype = float64_if_default(x, dtype)
        low, high = (
            unrounded(m.astype(dtype) if dtype == dtypes.float64 else m) for m in (low, high)
        )
        weight, span = weight.astype(low.dtype), high - low
        between = where(weight < 0.5, low + span * weight, high - span * (1 - weight))
        result = where(low == high, low, between).astype(dtype, copy=False)
    if isinstance(q, Matrix):
        message = "A value of q, held on the device, is not from 0 to 1."
        refuse_where(is_bad._view, ArgumentError, message, result=result._view)
    return result


def median(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Matrix:
    """Return the middle value over some axes, or the mean of the middle two.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.

    Returns
    -------
    Matrix
        The medians. One is NaN if any of its values is, or if there are none. Floats keep their
        type, and integers and bools give the engine's default float.

    Examples
    --------
    >>> float(cl.median([7, 1, 2, 100]))
    4.5
    """
    half = full((), 0.5, dtypes.float64, engine=(x := as_matrix(x)).engine)
    low, high = map(unrounded, _neighbours(x, half, axis, keepdims)[:2])
    return where(low == high, low, low / 2 + high / 2).astype(_float_type(x), copy=False)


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


def _variance(x: Matrix, axis: Any, correction: float, ddof: float, keepdims: bool) -> Matrix:
    if real_number(correction, "correction") and real_number(ddof, "ddof"):
        raise ArgumentError("correction and ddof are two names for one argument. Pass only one.")
    count, wide = prod(x.shape[number] for number in axes_or_all(axis, x.ndim)), unrounded(x)
    squares = squared_magnitude(wide - wide.mean(axis, keepdims=True)).sum(axis, keepdims=keepdims)
    return squares / max(count - correction - real_number(ddof, "ddof"), 0)


def _shares(q: Any, x: Matrix) -> tuple[Matrix, DType]:
    """Return `q` in float64, and the type that it was given in."""
    shares = asarray(q, dtypes.float64, engine=x.engine)
    if isinstance(q, Matrix):
        return shares, q.dtype
    given = np.asarray(q)
    if not np.all((given >= 0) & (given <= 1)):
        raise ArgumentError(f"q is from 0 to 1; got {q!r:.60}.")
    return shares, given.dtype


def _neighbours(x: Matrix, shares: Matrix, axis: Any, keepdims: bool) -> tuple[Matrix, ...]:
    """Return the sorted values on either side of each quantile, and how far between them it is."""
    axes = axes_or_all(axis, x.ndim)
    kept = [
        1 if n in axes else size
        for n, size in enumerate(x.shape)
        if flag(keepdims, "keepdims") or n not in axes
    ]
    count = prod(x.shape[number] for number in axes)
    lines = moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, count)
    ordered = sort(lines) if count else full((*kept, 1), nan, _float_type(x), engine=x.engine)
    ordered = moveaxis(ordered, -1, 0)
    place = shares * (len(ordered) - 1)
    low, high = (take(ordered, side(place).astype(dtypes.int64), axis=0) for side in (floor, ceil))
    if x.dtype in dtypes.INEXACT:  # NaN is sorted last
        low, high = (where(isnan(ordered[-1]), ordered[-1], side) for side in (low, high))
    return low, high, (place - floor(place)).reshape(shares.shape + (1,) * len(kept))
