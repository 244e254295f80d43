"""Spread, quantiles and covariance."""

from math import nan, prod
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices, as_matrix, real_number, unrounded
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.arrange import vstack
from cuelist._functions.create import full
from cuelist._functions.elementwise import ceil, floor, isnan, sqrt, square, where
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
    """The variance. Its divisor is the count less `correction`, which NumPy calls `ddof`."""
    variance = _variance(x := as_matrix(x), axis, correction, ddof, keepdims)
    return variance.astype(_float_type(x), copy=False)


def std(
    x: Any, /, axis: Any = None, *, correction: float = 0, keepdims: bool = False, ddof: float = 0
) -> Matrix:
    """The square root of `var`."""
    variance = _variance(x := as_matrix(x), axis, correction, ddof, keepdims)
    return sqrt(variance).astype(_float_type(x), copy=False)


def quantile(x: Any, /, q: Any, axis: Any = None, *, keepdims: bool = False) -> Matrix:
    """The values with a share `q` of the others below them, by linear interpolation."""
    x = as_matrix(x)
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
    """The middle value, or the mean of the middle two."""
    half = full((), 0.5, dtypes.float64, engine=(x := as_matrix(x)).engine)
    low, high = map(unrounded, _neighbours(x, half, axis, keepdims)[:2])
    return where(low == high, low, low / 2 + high / 2).astype(_float_type(x), copy=False)


def cov(
    x: Any, y: Any = None, /, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Matrix:
    """The covariance matrix of the rows, or without `rowvar` of the columns."""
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
    return squeeze((centred @ centred.T / max(rows.shape[1] - lost, 0)).astype(dtype, copy=False))


def _float_type(*matrices: Matrix) -> DType:
    return as_float(result_type([x.dtype for x in matrices]), matrices[0].engine.default_float)


def _variance(x: Matrix, axis: Any, correction: float, ddof: float, keepdims: bool) -> Matrix:
    if real_number(correction, "correction") and real_number(ddof, "ddof"):
        raise ArgumentError("correction and ddof are two names for one argument. Pass only one.")
    count, wide = prod(x.shape[number] for number in axes_or_all(axis, x.ndim)), unrounded(x)
    squares = square(wide - wide.mean(axis, keepdims=True)).sum(axis, keepdims=keepdims)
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
    if x.dtype in dtypes.FLOATS:
        low, high = (where(isnan(ordered[-1]), nan, side) for side in (low, high))
    return low, high, (place - floor(place)).reshape(shares.shape + (1,) * len(kept))
