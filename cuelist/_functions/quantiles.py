"""Medians, quantiles and percentiles, with and without NaN.

The values are sorted, which puts NaN last. Each of NumPy's methods is then a formula for a place
among those that count, from 0 for the first. A place that is not whole lies between two values.
"""

from collections.abc import Callable
from math import nan, prod
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrix, unrounded
from cuelist._array.matrix import Matrix, asarray, stored
from cuelist._functions.composites import clip
from cuelist._functions.cumulative import cumsum
from cuelist._functions.elementwise import ceil, floor, isfinite, isnan, maximum, where
from cuelist._functions.reduction_options import weights_along, with_parameters
from cuelist._functions.select import take_along_axis
from cuelist._functions.sorting import argsort
from cuelist._functions.views import broadcast_to, moveaxis, row_major, with_rank
from cuelist._functions.working_types import float64_if_default
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.ops.checks import axes_or_all, check_choice, flag
from cuelist.ops.promotion import as_float, check_real
from cuelist.ops.refusal import refuse_where
from cuelist.ops.sort.unstable import sort_last_axis

# Sorting this many values takes a GPU longer than the host takes for one more submit.
LONG_SORT = 1 << 20

# Shares and places are matrices. But a single share from the host is a NumPy float, and so is its
# place if the number of values is known. That saves recording a dozen operations.
Formula = Callable[[Any, Any], Any]


def _floor(place: Any) -> Any:
    return floor(place) if isinstance(place, Matrix) else np.floor(place)


def _ceil(place: Any) -> Any:
    return ceil(place) if isinstance(place, Matrix) else np.ceil(place)


def _plotting_position(offset: float) -> Formula:
    """Make the formula of Hyndman and Fan's methods in which alpha and beta are both `offset`."""
    return lambda n, q: n * q + (offset + q * (1 - offset - offset)) - 1


# The place of the share `q` among `n` values. These methods always pick one of the values.
PICKING: dict[str, Formula] = {
    "lower": lambda n, q: _floor((n - 1) * q),
    "higher": lambda n, q: _ceil((n - 1) * q),
    "nearest": lambda n, q: ((n - 1) * q).round(),
    "inverted_cdf": lambda n, q: _ceil(n * q - 1),
    "closest_observation": lambda n, q: (n * q).round() - 1,
}
METHODS: dict[str, Formula] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (_floor((n - 1) * q) + _ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (_ceil(n * q - 1) + _floor(n * q)) / 2,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": _plotting_position(1 / 2),
    "weibull": _plotting_position(0),
    "median_unbiased": _plotting_position(1 / 3),
    "normal_unbiased": _plotting_position(3 / 8),
    **PICKING,
}

SHARES = "float or array_like", "One or more shares, from 0 for the least value to 1."
PERCENTAGES = "float or array_like", "One or more percentages, from 0 for the least value to 100."
OPTIONS = {
    "method": (
        "str",
        'How to estimate between two values: "linear", "lower", "higher", "nearest",\n'
        '    "midpoint", or any other of NumPy\'s methods.',
    ),
    "weights": (
        "array_like, optional",
        'How much each value counts, for the method "inverted_cdf" only. They have the shape\n'
        "    of the values, or of their axes ``axis``.",
    ),
}


@with_parameters(q=SHARES, **OPTIONS)
def quantile(
    x: Any,
    /,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Matrix:
    """Return the value that lies a given share of the way through the sorted values.

    Parameters
    ----------
    {parameters}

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
    flag(overwrite_input, "overwrite_input")
    return stored(quantiles(x, q, 1, axis, method, keepdims, weights, skips_nan=False), out)


@with_parameters()
def median(
    x: Any,
    /,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Matrix:
    """Return the middle value over some axes, or the mean of the middle two.

    Parameters
    ----------
    {parameters}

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
    flag(overwrite_input, "overwrite_input")
    return stored(_medians(as_matrix(x), axis, keepdims, skips_nan=False), out)


@with_parameters(q=PERCENTAGES, **OPTIONS)
def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Matrix:
    """Return the value that lies a given percentage of the way through the sorted values.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The percentiles, with the axes of ``q`` first. One is NaN if any of its values is. The type
        is that of ``quantile``, or that of ``a`` if the method always picks one of the values.

    Raises
    ------
    ArgumentError
        If ``q`` is out of range. For one in a matrix, the error comes at the next wait or read.
    ShapeError
        If a reduced axis is empty.

    Examples
    --------
    >>> cl.percentile([10, 20, 30], [25, 100]).tolist()
    [15.0, 30.0]
    """
    flag(overwrite_input, "overwrite_input")
    return stored(quantiles(a, q, 100, axis, method, keepdims, weights, skips_nan=False), out)


@with_parameters(q=PERCENTAGES, **OPTIONS)
def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Matrix:
    """Return percentiles of the values that are not NaN.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        What ``percentile`` gives for the values that count. A result is NaN if there are none.

    Raises
    ------
    ArgumentError
        If ``q`` is out of range. For one in a matrix, the error comes at the next wait or read.
    ShapeError
        If a reduced axis is empty.

    Examples
    --------
    >>> float(cl.nanpercentile([10, cl.nan, 30], 25))
    15.0
    """
    flag(overwrite_input, "overwrite_input")
    return stored(quantiles(a, q, 100, axis, method, keepdims, weights, skips_nan=True), out)


@with_parameters(q=SHARES, **OPTIONS)
def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Matrix:
    """Return quantiles of the values that are not NaN.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        What ``quantile`` gives for the values that count. A result is NaN if there are none.

    Raises
    ------
    ArgumentError
        If ``q`` is out of range. For one in a matrix, the error comes at the next wait or read.
    ShapeError
        If a reduced axis is empty.

    Examples
    --------
    >>> float(cl.nanquantile([10, cl.nan, 30], 0.25))
    15.0
    """
    flag(overwrite_input, "overwrite_input")
    return stored(quantiles(a, q, 1, axis, method, keepdims, weights, skips_nan=True), out)


@with_parameters()
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Matrix:
    """Return the median of the values that are not NaN, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The medians, in the type that ``median`` gives. One is NaN if no value counts.

    Examples
    --------
    >>> float(cl.nanmedian([7, cl.nan, 1, 2]))
    2.0
    """
    flag(overwrite_input, "overwrite_input")
    return stored(_medians(as_matrix(a), axis, keepdims, skips_nan=True), out)


def _medians(x: Matrix, axis: Any, keepdims: bool, *, skips_nan: bool) -> Matrix:
    (lines, shape), dtype = _lines(x, axis, keepdims), as_float(x.dtype, x.engine.default_float)
    if not x.size:
        return lines.mean(-1).reshape(shape)  # NaN, or no results at all
    ordered, may_hold_nan = _sorted(lines), x.dtype in dtypes.INEXACT
    count = (lines == lines).sum(-1) if skips_nan and may_hold_nan else float(lines.shape[-1])
    # If nothing counts, the places are -1 and 0, and both hold NaN.
    low, high = (unrounded(_at(ordered, place)) for place in ((count - 1) // 2, count // 2))
    middle = where(low == high, low, low / 2 + high / 2)
    if may_hold_nan and not skips_nan:
        middle = where(isnan(ordered[..., -1]), ordered[..., -1], middle)
    return middle.astype(dtype, copy=False).reshape(shape)


def quantiles(
    a: Any,
    q: Any,
    whole: int,
    axis: Any,
    method: str,
    keepdims: bool,
    weights: Any,
    *,
    skips_nan: bool,
) -> Matrix:
    """Return the quantiles at the shares `q / whole`."""
    x, formula = as_matrix(a), METHODS[check_choice(method, "method", *METHODS)]
    check_real("A quantile", x.dtype)
    lines, shape = _lines(x, axis, keepdims)
    if not lines.shape[-1]:
        raise ShapeError(f"A quantile has no value over an empty axis; the shape is {x.shape}.")
    shares, given_type, faults = _shares(q, whole, x)
    if not isinstance(shares, float):
        shares = shares.reshape(shares.shape + (1,) * (lines.ndim - 1))
    # As in NumPy, a share that is the integer 0 or 1 picks a value, which keeps its type.
    picks = method in PICKING or (method == "linear" and whole == 1 and given_type.kind in "biu")
    if x.dtype == dtypes.boolean and not picks:
        raise DTypeError("This method interpolates, which bools cannot. Convert with .astype().")
    may_hold_nan = x.dtype in dtypes.FLOATS

    if weights is None:
        ordered = _sorted(lines)
        count: Any = lines.shape[-1]
        if skips_nan and may_hold_nan:
            count = maximum((lines == lines).sum(-1), 1)  # if all are NaN, the first is the result
            shares = asarray(shares, dtypes.float64, engine=x.engine)
        place = formula(count, shares)
        place = place if method == "linear" else place.clip(0, count - 1)
    elif method == "inverted_cdf":
        given = weights_along(x, asarray(weights, dtypes.float64, engine=x.engine), axis)
        masses, _ = _lines(broadcast_to(given, x.shape), axis, keepdims)
        shares = asarray(shares, dtypes.float64, engine=x.engine)
        ordered, place, is_bad = _weighted_places(lines, masses, shares, skips_nan)
        faults["The weights must be finite, not negative, and not all zero."] = is_bad
    else:
        raise ArgumentError(f"Only the method 'inverted_cdf' takes weights; got {method!r}.")

    result = _at(ordered, place)
    if picks:
        result = result.copy()  # a view would keep all the sorted values in memory
    else:
        dtype = as_float(x.dtype, x.engine.default_float)
        if given_type == dtypes.float64 and type(q) is not float:
            dtype = float64_if_default(x, dtype)
        result = _between(result, _at(ordered, _ceil(place)), place % 1, dtype)
    if may_hold_nan and not skips_nan:
        result = where(isnan(ordered[..., -1]), nan, result)
    for message, is_bad in faults.items():
        refuse_where(row_major(is_bad)._view, ArgumentError, message, result=result._view)
    return result.reshape(result.shape[:-1] + shape) if shape else result


def _lines(x: Matrix, axis: Any, keepdims: bool) -> tuple[Matrix, Shape]:
    """Return a row that holds the values of each result, and the shape of the results.

    For a single result it returns a vector.
    """
    axes, keeps = axes_or_all(axis, x.ndim), flag(keepdims, "keepdims")
    kept = [1 if n in axes else size for n, size in enumerate(x.shape) if keeps or n not in axes]
    count = prod(x.shape[number] for number in axes)
    lines = moveaxis(x, axes, range(-len(axes), 0)).reshape((prod(kept), count) if kept else count)
    return lines, tuple(kept)


def _sorted(lines: Matrix) -> Matrix:
    """Sort each line. A long sort starts at once, and so runs while the rest is being recorded."""
    ordered = sort_last_axis(lines._view)
    if lines.size >= LONG_SORT and ordered.runtime.is_plain:
        ordered.runtime.submit(None)
    return Matrix(ordered)


def _shares(q: Any, whole: int, x: Matrix) -> tuple[Any, DType, dict[str, Matrix]]:
    """Return `q / whole` in float64, the type of `q`, and the checks left to the device."""
    if type(q) in (int, float) and 0 <= q <= whole:
        return np.float64(q / whole), np.dtype(type(q)), {}
    shares = asarray(q, dtypes.float64, engine=x.engine)
    shares = shares if whole == 1 else shares / whole
    if isinstance(q, Matrix):
        is_bad = ~((shares >= 0) & (shares <= 1))
        message = f"A value of q, held on the device, is not from 0 to {whole}."
        return where(is_bad, 0, shares), q.dtype, {message: is_bad}
    given = np.asarray(q)
    if not np.all((given >= 0) & (given <= whole)):
        raise ArgumentError(f"q is from 0 to {whole}; got {q!r:.60}.")
    # NumPy's division by 100 turns an array of integers into float64.
    is_divided_array = whole != 1 and given.dtype.kind in "biu"
    return shares, dtypes.float64 if is_divided_array else given.dtype, {}


def _weighted_places(
    lines: Matrix, weights: Matrix, shares: Matrix, skips_nan: bool
) -> tuple[Matrix, Matrix, Matrix]:
    """Return the sorted lines, where their weights reach each share, and whether any is bad."""
    order = argsort(lines)
    ordered, masses = take_along_axis(lines, order), take_along_axis(weights, order)
    running = cumsum(where(ordered == ordered, masses, 0) if skips_nan else masses, -1)
    total = running[..., -1:]
    is_short = (running / total < shares[..., None]) | (running == 0)
    is_weightless = (
        (total == 0) & (ordered[..., :1] == ordered[..., :1]) if skips_nan else total == 0
    )
    is_bad = (masses < 0) | ~isfinite(total) | is_weightless
    return ordered, clip(is_short.sum(-1), None, lines.shape[-1] - 1), is_bad.any()


def _at(ordered: Matrix, place: Any) -> Matrix:
    """Pick from each line at `place`, rounded down. It has any axes of `q`, and then the lines'."""
    if isinstance(place, float):
        return ordered[..., int(place)]
    index = place.astype(dtypes.int64, copy=False)[..., None]
    return take_along_axis(with_rank(ordered, index.ndim), index)[..., 0]


def _between(low: Matrix, high: Matrix, weight: Any, dtype: DType) -> Matrix:
    """Interpolate from the nearer of two values, so that the result is exact at both ends."""
    low, high = (
        m.astype(dtype, copy=False) if dtype == dtypes.float64 else unrounded(m)
        for m in (low, high)
    )
    span = high - low
    if isinstance(weight, float):
        between = low + span * weight if weight < 0.5 else high - span * (1 - weight)
    else:
        weight = weight.astype(low.dtype, copy=False)
        between = where(weight < 0.5, low + span * weight, high - span * (1 - weight))
    return where(low == high, low, between).astype(dtype, copy=False)
