"""Spread, quantiles and covariance."""

from math import nan, prod
from typing import Any

import numpy as np

from cuelist._array.coercion import (
    as_matrices,
    as_matrix,
    in_floats,
    real_number,
    unrounded,
    widened,
)
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.arrange import vstack
from cuelist._functions.create import full
from cuelist._functions.elementwise import ceil, floor, isnan, sqrt, square, where
from cuelist._functions.select import take
from cuelist._functions.sorting import sort
from cuelist._functions.views import moveaxis, squeeze
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import axes_or_all, flag
from cuelist.ops.promotion import as_float, result_type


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
    x, low, high, weight = _neighbours(x, q, axis, keepdims)
    between = where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return where(low == high, low, between).astype(x.dtype, copy=False)


def median(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Matrix:
    """The middle value, or the mean of the middle two."""
    x, low, high, _ = _neighbours(x, 0.5, axis, keepdims)
    return where(low == high, low, low / 2 + high / 2).astype(x.dtype, copy=False)


def cov(
    x: Any, y: Any = None, /, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Matrix:
    """The covariance matrix of the rows, or without `rowvar` of the columns."""
    given = as_matrices(*[x] if y is None else [x, y])
    if any(m.ndim > 2 for m in given):
        raise ShapeError(f"cov takes at most two axes; got {[m.shape for m in given]}.")
    rows = vstack([unrounded(m if flag(rowvar, "rowvar") else m.T) for m in given])
    centred = rows - rows.mean(1, keepdims=True)
    divisor = rows.shape[1] - (
        not flag(bias, "bias") if ddof is None else real_number(ddof, "ddof")
    )
    return squeeze((centred @ centred.T / max(divisor, 0)).astype(_float_type(*given), copy=False))


def _float_type(*matrices: Matrix) -> DType:
    return as_float(result_type([x.dtype for x in matrices]), matrices[0].engine.default_float)


def _variance(x: Matrix, axis: Any, correction: float, ddof: float, keepdims: bool) -> Matrix:
    if real_number(correction, "correction") and real_number(ddof, "ddof"):
        raise ArgumentError("correction and ddof are two names for one argument. Pass only one.")
    count, wide = prod(x.shape[number] for number in axes_or_all(axis, x.ndim)), unrounded(x)
    squares = square(wide - wide.mean(axis, keepdims=True)).sum(axis, keepdims=keepdims)
    return squares / max(count - correction - real_number(ddof, "ddof"), 0)


def _neighbours(x: Any, q: Any, axis: Any, keepdims: bool) -> tuple[Matrix, ...]:
    """`x` in floats; the sorted values on either side of each quantile; and how far between."""
    axes = axes_or_all(axis, (x := in_floats(x)).ndim)
    shares = asarray(q, dtypes.float64, engine=x.engine)
    if not isinstance(q, Matrix) and not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise ArgumentError(f"q is from 0 to 1; got {q!r:.60}.")
    kept = [
        1 if n in axes else size
        for n, size in enumerate(x.shape)
        if flag(keepdims, "keepdims") or n not in axes
    ]
    count = prod(x.shape[number] for number in axes)
    lines = moveaxis(x, axes, range(len(axes))).reshape(count, *kept)
    ordered = sort(lines, 0) if count else full((1, *kept), nan, x.dtype, engine=x.engine)
    # A share on the device that is out of range becomes a bad index.
    place = where((shares >= 0) & (shares <= 1), shares * (len(ordered) - 1), len(ordered))
    low, high = (
        widened(where(isnan(ordered[-1]), nan, take(ordered, side(place).astype(dtypes.int64))))
        for side in (floor, ceil)
    )
    weight = (place - floor(place)).astype(low.dtype).reshape(shares.shape + (1,) * len(kept))
    return x, low, high, weight
