"""Functions that make values which are evenly spaced on a logarithmic scale.

They compute in 64-bit floats and round once, because an error in an exponent grows in the power.
"""

from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._functions.elementwise import log10, sign, where
from cuelist._functions.ranges import evenly_spaced, type_of_range, widened_together
from cuelist._functions.views import moveaxis, row_major
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine
from cuelist.engine.errors import ArgumentError
from cuelist.ops.checks import integer
from cuelist.ops.refusal import refuse_where

POWER_ERROR = 1e-13  # a bound on the relative error of a float64 power that fits in an integer


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
    *,
    engine: Engine | None = None,
) -> Matrix:
    """Make the powers of a base, for evenly spaced exponents.

    Parameters
    ----------
    start, stop : array_like
        The first and the last exponent. They broadcast with each other and with ``base``.
    num
        The number of values.
    endpoint
        Whether the last exponent is ``stop``. If not, the exponents end one step before it.
    base : array_like
        The number that is raised to each exponent.
    dtype : dtype, optional
        The type of the result. The default is that of the matrices and arrays of floats among
        the arguments, or else the engine's default float.
    axis
        The position, in the result, of the axis that has ``num`` values.
    engine
        The engine that holds the result. The default is that of the matrices among the arguments,
        or else the current engine.

    Returns
    -------
    Matrix
        A new matrix, with one axis more than the arguments have.

    Notes
    -----
    An integer type drops each value's fraction. Unlike in NumPy, a value that misses a whole
    number only by a rounding error gives that number, so both devices agree.

    Examples
    --------
    >>> cl.logspace(0, 3, 4, dtype=cl.int64).tolist()
    [1, 10, 100, 1000]
    """
    first, last, bases = widened_together(engine, start, stop, base)
    exponents = evenly_spaced(first, last, num, endpoint)
    return _as_requested(bases**exponents, dtype, axis, start, stop, base)


def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
    *,
    engine: Engine | None = None,
) -> Matrix:
    """Make a geometric progression, in which each value is the same multiple of the one before.

    Parameters
    ----------
    start, stop : array_like
        The first and the last value. They broadcast together. Real ones of opposite signs give
        NaN in between.
    num
        The number of values.
    endpoint
        Whether the last value is ``stop``. If not, the values end one step before it.
    dtype : dtype, optional
        The type of the result. The default is that of the matrices and arrays of floats among
        the bounds, or else the engine's default float.
    axis
        The position, in the result, of the axis that has ``num`` values.
    engine
        The engine that holds the result. The default is that of the matrices among the bounds,
        or else the current engine.

    Returns
    -------
    Matrix
        A new matrix, with one axis more than the bounds have.

    Raises
    ------
    ArgumentError
        If a bound is zero. For one in a matrix, the error comes at the next wait or read.

    Notes
    -----
    An integer type drops each value's fraction. Unlike in NumPy, a value that misses a whole
    number only by a rounding error gives that number, so both devices agree.

    Examples
    --------
    >>> cl.geomspace(1, 256, 5, dtype=cl.int64).tolist()
    [1, 4, 16, 64, 256]
    """
    first, last = widened_together(engine, start, stop)
    message = "A geometric progression cannot start or stop at zero."
    if not all(isinstance(bound, Matrix) or np.all(bound) for bound in (start, stop)):
        raise ArgumentError(message)
    if dtype is not None and dtypes.resolve(dtype).kind == "c":  # -1 to 1 then passes through 1j
        first, last = (bound.astype(dtypes.complex128) for bound in (first, last))
    # Dividing by the sign of the start makes it positive, so that it has a real logarithm.
    direction = sign(first)
    exponents = evenly_spaced(log10(first / direction), log10(last / direction), num, endpoint)
    values = direction * 10.0**exponents
    if endpoint:
        values[-1:] = last
    values[:1] = first
    result = _as_requested(values, dtype, axis, start, stop)
    for bound in (start, stop):
        if isinstance(bound, Matrix):
            refuse_where((bound == 0)._view, ArgumentError, message, result=result._view)
    return result


def _as_requested(values: Matrix, dtype: Any, axis: int, *arguments: Any) -> Matrix:
    dtype = type_of_range(values, dtype, *arguments)
    if dtype in dtypes.INTEGERS:
        nearest = values.round()
        values = where(abs(values - nearest) <= POWER_ERROR * abs(values), nearest, values)
    return row_major(moveaxis(values.astype(dtype, copy=False), 0, integer(axis, "axis")))
