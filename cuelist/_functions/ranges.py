"""Functions that make a vector of evenly spaced values."""

from cmath import isfinite
from math import nan
from typing import Any

import numpy as np

from cuelist._array.coercion import promoted, real_number
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, engine_for, runtime_among, runtime_of
from cuelist._functions.create import type_or, zeros
from cuelist._functions.elementwise import where
from cuelist._functions.views import broadcast_arrays, moveaxis, row_major
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import DTypeError
from cuelist.ops.checks import check_axis, flag, integer
from cuelist.ops.creation import record as create
from cuelist.ops.promotion import Number, default_type, result_type


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a vector of values that are a fixed step apart.

    Parameters
    ----------
    start
        The first value. If it is the only bound, it is taken as ``stop`` and the values start at 0.
    stop
        The bound at which the values end. It is not included.
    step
        The difference between neighbours. It may be negative, but not 0.
    dtype : dtype, optional
        The type of the result. The default is int64 if the three numbers are integers, and
        otherwise the engine's default float.
    engine
        The engine that holds the result. The default is the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.

    Returns
    -------
    Matrix
        A new vector of ``ceil((stop - start) / step)`` values, or an empty one.

    Notes
    -----
    A bound or a step may be a 0-d matrix. It is then read as a number, which waits for the device
    and raises ``StateError`` inside a capture. There, do arithmetic on a range of fixed length.

    Examples
    --------
    >>> cl.arange(4).tolist()
    [0, 1, 2, 3]
    >>> cl.arange(1, 0, -0.25).tolist()
    [1.0, 0.75, 0.5, 0.25]
    """
    bounds = (0, start, step) if stop is None else (start, stop, step)
    first, last, stride = map(_real_bound, bounds)
    runtime, kinds = runtime_of(engine, device), map(type, (first, last, stride))
    dtype = type_or(dtype, result_type([dtypes.int64], kinds, runtime.default_float))
    return Matrix(create.arange(runtime, first, last, stride, dtype))


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Any:
    """Make a vector of a given number of evenly spaced values.

    Parameters
    ----------
    start, stop : number or array_like
        The ends of the interval. Arrays broadcast together, and give a range for each element.
    num
        The number of values.
    endpoint
        Whether the last value is ``stop``. If not, the values end one step before it.
    retstep
        Whether to return the step too.
    dtype : dtype, optional
        The type of the result. The default is the engine's default float, or its complex type if a
        bound is complex. Arrays of floats keep their type. The values are computed in double
        precision, and rounded down for an integer type.
    axis
        The axis of the result along which the values run, if the bounds are arrays.
    engine
        The engine that holds the result. The default is the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.

    Returns
    -------
    values : Matrix
        A new vector, or for arrays a matrix with one more axis than they have.
    step : float, complex or Matrix
        Only with ``retstep``: the difference between neighbours, or NaN if there are too few
        values to define it.

    Notes
    -----
    Unless the other bound has axes, a 0-d matrix is read as a number. That waits for the device,
    and raises ``StateError`` inside a capture. There, do arithmetic on a range with fixed bounds.

    Examples
    --------
    >>> cl.linspace(0, 1, 5).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    >>> values, step = cl.linspace(0, 1, 2, endpoint=False, retstep=True)
    >>> values.tolist(), step
    ([0.0, 0.5], 0.5)
    """
    count, engine = integer(num, "num", 0), engine_for(engine, device)
    gaps = max(count - flag(endpoint, "endpoint"), 1)
    if any(_has_axes(bound) or _is_under_transform(bound) for bound in (start, stop)):
        firsts, lasts = widened_together(engine, start, stop)
        values = evenly_spaced(firsts, lasts, count, endpoint)
        step: Any = ((lasts - firsts) / gaps).astype(type_of_range(values, None, start, stop))
        dtype = type_or(dtype, step.dtype)
        values = row_major(moveaxis(values, 0, integer(axis, "axis")))
    else:
        check_axis(axis, 1)
        first, last = (_number(value, "A bound of linspace") * 1.0 for value in (start, stop))
        step = (last - first) / gaps if isfinite(last - first) else last / gaps - first / gaps
        values = arange(count, dtype=dtypes.float64, engine=engine) * step + first
        if endpoint and count > 1:
            values[-1] = last
        dtype = type_or(dtype, default_type(type(step), values.engine.default_float))
    values = (values // 1 if dtype in dtypes.INTEGERS else values).astype(dtype, copy=False)
    return (values, step if count > bool(endpoint) else nan) if flag(retstep, "retstep") else values


def widened_together(engine: Engine | None, *values: Any) -> tuple[Matrix, ...]:
    """Convert the values to matrices of one shape, in float64 or else complex128."""
    engine = engine_of(runtime_among(values)) if engine is None else engine
    wide_partner = zeros((), dtypes.float64, engine=engine)
    return broadcast_arrays(*promoted(wide_partner, *values)[1:])


def evenly_spaced(first: Matrix, last: Matrix, num: int, endpoint: bool) -> Matrix:
    """Return ``num`` values from ``first`` to ``last``, along a new leading axis."""
    count = integer(num, "num", 0)
    gaps = max(count - flag(endpoint, "endpoint"), 1)
    steps = arange(count, engine=first.engine).reshape(count, *[1] * first.ndim)
    return where(steps == gaps, last, steps * ((last - first) / gaps) + first)


def type_of_range(values: Matrix, dtype: Any, *bounds: Any) -> DType:
    """Return the type that was asked for, or else the float type that the bounds call for."""
    types = [dtypes.resolve(x.dtype) for x in bounds if isinstance(x, Matrix | np.ndarray)]
    number = complex if values.dtype.kind == "c" else float
    return type_or(dtype, result_type(types, [number], values.engine.default_float))


def _has_axes(bound: Any) -> bool:
    return isinstance(bound, list | tuple | range) or getattr(bound, "ndim", 0) > 0


def _is_under_transform(bound: Any) -> bool:
    """Return whether this is a matrix that a gradient, a vmap or a loop may need to follow."""
    if not isinstance(bound, Matrix) or not (runtime := bound._view.runtime).scopes:
        return False
    return bool(runtime.scope.transforms)


def _real_bound(value: Any) -> float:
    number = _number(value, "A bound of arange")
    if isinstance(number, complex):
        raise DTypeError(f"arange takes real bounds; got {number}. For complex ones, use linspace.")
    return number


def _number(value: Any, what: str) -> Number:
    """Return a bound as a Python number.

    A 0-d matrix is accepted, and read, so that a reduction can be a bound as it can in NumPy.
    """
    is_0d = isinstance(value, (Matrix, np.ndarray)) and not value.ndim
    number = as_number(value.item() if is_0d else value)
    if number is None:
        raise DTypeError(f"{what} is a number; got {value!r}.")
    real_number(number.real, what)
    return number
