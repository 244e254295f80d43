"""Reductions that leave out NaN.

Each replaces NaN by a value that has no effect, such as 0 in a sum, and then reduces as usual. The
mask of the values that count is computed anew for each use. That lets it fuse into the reduction,
where a shared one would be stored. The usual cases of plain work take one step instead, which is
quicker to record and reads the values once.

Where NumPy warns of a slice with no values, these give the same result with no warning, which would
have to wait for the device.
"""

from math import inf, nan
from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import Matrix, stored
from cuelist._functions import elementwise, reduce
from cuelist._functions.complex_numbers import squared_magnitude
from cuelist._functions.cumulative import cumprod, cumsum
from cuelist._functions.data_types import iinfo
from cuelist._functions.reduction_options import (
    ONE_AXIS,
    for_averaging,
    initial_for,
    lost_degrees,
    mask_for,
    total_type_for,
    with_parameters,
)
from cuelist._functions.views import broadcast_to, row_major
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.ops.checks import axes_or_all
from cuelist.ops.reduce.record import reduce_skipping_nan
from cuelist.ops.reduce.skipping_nan import all_nan_message
from cuelist.ops.refusal import refuse_where

ONE_STEP_TYPES = {dtypes.float32, dtypes.float64}


@with_parameters()
def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Add up the values that are not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The sums, in the type that ``sum`` gives. One is 0 if no value counts.

    Examples
    --------
    >>> cl.nansum([[1, cl.nan], [3, 5]], axis=1).tolist()
    [1.0, 8.0]
    """
    x = as_matrix(a)
    if dtype is out is initial is None and _takes_one_step(x, where):
        return Matrix(reduce_skipping_nan("sum", x._view, axis, keepdims))
    return reduce.sum(_filled(x, True, 0), axis, dtype, out, keepdims, initial, where)


@with_parameters()
def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Multiply the values that are not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The products, in the type that ``prod`` gives. One is 1 if no value counts.

    Examples
    --------
    >>> cl.nanprod([[1, cl.nan], [3, 5]], axis=1).tolist()
    [1.0, 15.0]
    """
    return reduce.prod(_filled(as_matrix(a), True, 1), axis, dtype, out, keepdims, initial, where)


@with_parameters()
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Matrix:
    """Return the mean of the values that are not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The means, in the type that ``mean`` gives. One is NaN if no value counts.

    Examples
    --------
    >>> cl.nanmean([[1, cl.nan], [3, 5]], axis=1).tolist()
    [1.0, 4.0]
    """
    x = as_matrix(a)
    if dtype is out is None and x.dtype in ONE_STEP_TYPES:  # there is nothing to convert or store
        return _mean(x, axis, keepdims, where)
    x, dtype = for_averaging(x, total_type_for(dtype, out))
    return stored(_mean(x, axis, keepdims, where).astype(dtype, copy=False), out)


@with_parameters()
def nanvar(
    a: Any,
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
    """Return the variance of the values that are not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The variances, in the type that ``var`` gives. One is NaN if no more values
        count than ``ddof``.

    Examples
    --------
    >>> cl.nanvar([[1, cl.nan], [3, 5]], axis=1).tolist()
    [0.0, 1.0]
    """
    x, dtype = for_averaging(as_matrix(a), total_type_for(dtype, out))
    variance = _variance(x, axis, lost_degrees(ddof, correction), keepdims, where, mean)
    return stored(variance.astype(dtypes.real_type(dtype), copy=False), out)


@with_parameters()
def nanstd(
    a: Any,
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
    """Return the standard deviation of the values that are not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The standard deviations, in the type that ``std`` gives. One is NaN if no more values
        count than ``ddof``.

    Examples
    --------
    >>> cl.nanstd([[1, cl.nan], [3, 5]], axis=1).tolist()
    [0.0, 1.0]
    """
    x, dtype = for_averaging(as_matrix(a), total_type_for(dtype, out))
    variance = _variance(x, axis, lost_degrees(ddof, correction), keepdims, where, mean)
    deviation = elementwise.record_function("root_of_squares", None, variance)
    return stored(deviation.astype(dtypes.real_type(dtype), copy=False), out)


@with_parameters()
def nanmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Return the greatest value that is not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The results, in the type of ``a``. One is NaN if all its values are.

    Raises
    ------
    ShapeError
        If a reduced axis is empty, and there is no ``initial``.
    ArgumentError
        If ``where`` is given without ``initial``.

    Examples
    --------
    >>> cl.nanmax([[1, cl.nan], [3, 5]], axis=1).tolist()
    [1.0, 5.0]
    """
    return stored(_extreme("max", as_matrix(a), axis, keepdims, initial, where), out)


@with_parameters()
def nanmin(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Return the least value that is not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The results, in the type of ``a``. One is NaN if all its values are.

    Raises
    ------
    ShapeError
        If a reduced axis is empty, and there is no ``initial``.
    ArgumentError
        If ``where`` is given without ``initial``.

    Examples
    --------
    >>> cl.nanmin([[1, cl.nan], [3, 5]], axis=1).tolist()
    [1.0, 3.0]
    """
    return stored(_extreme("min", as_matrix(a), axis, keepdims, initial, where), out)


@with_parameters(axis=ONE_AXIS)
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Matrix:
    """Return the index of the greatest value that is not NaN, along an axis.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The int64 index of the first greatest value.

    Raises
    ------
    ArgumentError
        If all the values of a result are NaN. For a matrix, that comes at the next wait or read.

    Examples
    --------
    >>> cl.nanargmax([[1, cl.nan], [3, 5]], axis=1).tolist()
    [0, 1]
    """
    return stored(_place_of_extreme("max", a, axis, keepdims), out)


@with_parameters(axis=ONE_AXIS)
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Matrix:
    """Return the index of the least value that is not NaN, along an axis.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The int64 index of the first least value.

    Raises
    ------
    ArgumentError
        If all the values of a result are NaN. For a matrix, that comes at the next wait or read.

    Examples
    --------
    >>> cl.nanargmin([[1, cl.nan], [3, 5]], axis=1).tolist()
    [0, 0]
    """
    return stored(_place_of_extreme("min", a, axis, keepdims), out)


@with_parameters(axis=ONE_AXIS)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Matrix:
    """Return the running sums along an axis, with NaN taken as 0.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The running sums, in the type that ``cumsum`` gives.

    Examples
    --------
    >>> cl.nancumsum([2, cl.nan, 3]).tolist()
    [2.0, 2.0, 5.0]
    """
    return cumsum(_filled(as_matrix(a), True, 0), axis, dtype, out)


@with_parameters(axis=ONE_AXIS)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Matrix:
    """Return the running products along an axis, with NaN taken as 1.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The running products, in the type that ``cumprod`` gives.

    Examples
    --------
    >>> cl.nancumprod([2, cl.nan, 3]).tolist()
    [2.0, 2.0, 6.0]
    """
    return cumprod(_filled(as_matrix(a), True, 1), axis, dtype, out)


def _takes_one_step(x: Matrix, where: Any) -> bool:
    """Return whether `reduce_skipping_nan` applies.

    A recording gets the separate operations, which is all that its planner and transforms know.
    """
    dtype, shape, _, _ = x._view.layout
    is_usual = where is True and dtype in ONE_STEP_TYPES and bool(shape) and 0 not in shape
    return is_usual and x._view.runtime.is_plain


def _counted(x: Matrix, where: Any) -> Matrix:
    """Return for each value whether it counts: it is not NaN, and `where` includes it."""
    is_number, mask = x == x, mask_for(x, where)
    return is_number if mask is None else is_number & mask


def _filled(x: Matrix, where: Any, filler: float) -> Matrix:
    """Replace the values that do not count, without changing the type."""
    if where is True and x.dtype not in dtypes.INEXACT:
        return x
    return elementwise.where(_counted(x, where), x, bool(filler) if x.dtype.kind == "b" else filler)


def _mean(x: Matrix, axis: Any, keepdims: bool, where: Any) -> Matrix:
    if _takes_one_step(x, where):
        return Matrix(reduce_skipping_nan("mean", x._view, axis, keepdims))
    total = reduce.sum(_filled(x, where, 0), axis, keepdims=keepdims)
    return total / reduce.sum(_counted(x, where), axis, keepdims=keepdims)


def _variance(x: Matrix, axis: Any, ddof: float, keepdims: bool, where: Any, mean: Any) -> Matrix:
    if mean is None:
        mean = _mean(x, axis, True, where)
    else:
        mean = broadcast_to(as_matrices(x, mean)[1], x.shape)
    deviations = elementwise.where(_counted(x, where), x - mean, 0)
    total = reduce.sum(squared_magnitude(deviations), axis, keepdims=keepdims)
    count = reduce.sum(_counted(x, where), axis, keepdims=keepdims)
    if not ddof:
        return total / count
    divisor = count.astype(total.dtype) - ddof
    return elementwise.where(divisor > 0, total / divisor, nan)


def _loser(kind: str, x: Matrix) -> Any:
    """Return the value of this type that never beats another in a "max" or a "min"."""
    if x.dtype in dtypes.INEXACT:
        bound = -inf if kind == "max" else inf
        return complex(bound, bound) if x.dtype in dtypes.COMPLEXES else bound
    if x.dtype == dtypes.boolean:
        return kind == "min"
    return iinfo(x.dtype).min if kind == "max" else iinfo(x.dtype).max


def _extreme(kind: str, x: Matrix, axis: Any, keepdims: bool, initial: Any, where: Any) -> Matrix:
    if initial is None and _takes_one_step(x, where):
        return Matrix(reduce_skipping_nan(kind, x._view, axis, keepdims))
    if where is not True and initial is None:
        raise ArgumentError(f"With where, nan{kind} needs initial, for when no value counts.")
    if initial is not None and 0 in [x.shape[number] for number in axes_or_all(axis, x.ndim)]:
        shape = reduce.any(_counted(x, where), axis, keepdims=keepdims).shape
        return broadcast_to(initial_for(x, initial), shape).copy()
    best: Matrix = getattr(reduce, kind)(
        _filled(x, where, _loser(kind, x)), axis, keepdims=keepdims
    )
    if x.dtype in dtypes.INEXACT:
        best = elementwise.where(reduce.any(_counted(x, where), axis, keepdims=keepdims), best, nan)
    if initial is None:
        return best
    start = initial_for(x, initial)
    is_beaten = start > best if kind == "max" else start < best
    return elementwise.where(is_beaten | (best != best), start, best)


def _place_of_extreme(kind: str, a: Any, axis: Any, keepdims: bool) -> Matrix:
    x = as_matrix(a)
    if x is a and _takes_one_step(x, True):
        return Matrix(reduce_skipping_nan(f"arg{kind}", x._view, axis, keepdims))
    place: Matrix = getattr(reduce, f"arg{kind}")(
        _filled(x, True, _loser(kind, x)), axis, keepdims=keepdims
    )
    if x.dtype in dtypes.INEXACT:
        is_bad = row_major(reduce.all(elementwise.isnan(x), axis, keepdims=keepdims))
        message = all_nan_message(f"arg{kind}")
        # Data from the host is refused at the call, unless a capture forbids the wait.
        if x is not a and not x._view.runtime.recording and is_bad.any():
            raise ArgumentError(message)
        refuse_where(is_bad._view, ArgumentError, message, result=place._view)
    return place
