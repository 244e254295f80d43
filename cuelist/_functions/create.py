"""Functions that make matrices. Each uses the current engine, or its `engine=`."""

from math import isfinite, nan
from typing import Any

import numpy as np

from cuelist._array.coercion import real_number
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import (
    as_assigned,
    as_number,
    as_typed_number,
    as_view,
    engine_for,
    runtime_of,
    snapshot,
)
from cuelist._functions.views import with_rank
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import DTypeError
from cuelist.engine.layout import contiguous
from cuelist.engine.limits import MAX_RANK
from cuelist.ops.checks import check_shape, diagonal_offset, flag, integer, integers
from cuelist.ops.creation import record as create
from cuelist.ops.elementwise import record as elementwise
from cuelist.ops.elementwise.numpy_scalars import as_array
from cuelist.ops.promotion import Number, default_type, result_type
from cuelist.ops.random import record as random


def _type(requested: Any, default: DType) -> DType:
    return default if requested is None else dtypes.resolve(requested)


def _number(value: Any, what: str) -> Number:
    """A 0-d matrix is what a reduction gives, where NumPy gives a number."""
    is_0d = isinstance(value, (Matrix, np.ndarray)) and not value.ndim
    number = as_number(value.item() if is_0d else value)
    if number is None:
        raise DTypeError(f"{what} is a number; got {value!r}.")
    real_number(number, what)
    return number


def empty(
    shape: Any, dtype: Any = None, *, engine: Engine | None = None, device: Any = None
) -> Matrix:
    """A matrix whose values are undefined until they are written."""
    runtime = runtime_of(engine, device)
    layout = contiguous(_type(dtype, runtime.default_float), check_shape(shape))
    return Matrix(as_array(runtime.new_view(layout)))


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """A matrix filled with a number, or with a matrix or an array that broadcasts."""
    shape, engine = check_shape(shape), engine_for(engine, device)
    number = as_typed_number(fill_value)
    if number is not None:
        runtime = runtime_of(engine)
        dtype = _type(dtype, default_type(type(number), runtime.default_float))
        return Matrix(as_array(elementwise.full(runtime, shape, number, dtype)))
    is_matrix = isinstance(fill_value, Matrix)
    runtime = fill_value._view.runtime if is_matrix and engine is None else runtime_of(engine)
    dtype = None if dtype is None else dtypes.resolve(dtype)
    value = fill_value._view if is_matrix else snapshot(fill_value, runtime, dtype)
    result = runtime.new_view(contiguous(_type(dtype, value.layout.dtype), shape))
    elementwise.assign(result, value)
    return Matrix(as_array(result))


def zeros(
    shape: Any, dtype: Any = None, *, engine: Engine | None = None, device: Any = None
) -> Matrix:
    """A matrix of zeros."""
    return full(shape, 0.0, dtype, engine=engine, device=device)


def ones(
    shape: Any, dtype: Any = None, *, engine: Engine | None = None, device: Any = None
) -> Matrix:
    """A matrix of ones."""
    return full(shape, 1.0, dtype, engine=engine, device=device)


def empty_like(
    x: Any, dtype: Any = None, *, engine: Engine | None = None, device: Any = None
) -> Matrix:
    """`empty` with the shape, the type and the engine of `x`."""
    view = as_view(x)
    dtype, engine = _type(dtype, view.layout.dtype), engine_for(engine, device)
    return empty(
        view.layout.shape, dtype, engine=engine_of(view.runtime) if engine is None else engine
    )


def full_like(
    x: Any, fill_value: Any, dtype: Any = None, *, engine: Engine | None = None, device: Any = None
) -> Matrix:
    """`full` with the shape, the type and the engine of `x`."""
    result = empty_like(x, dtype, engine=engine, device=device)
    elementwise.assign(result._view, as_assigned(fill_value, result._view))
    return result


def zeros_like(
    x: Any, dtype: Any = None, *, engine: Engine | None = None, device: Any = None
) -> Matrix:
    """`zeros` with the shape, the type and the engine of `x`."""
    return full_like(x, 0, dtype, engine=engine, device=device)


def ones_like(
    x: Any, dtype: Any = None, *, engine: Engine | None = None, device: Any = None
) -> Matrix:
    """`ones` with the shape, the type and the engine of `x`."""
    return full_like(x, 1, dtype, engine=engine, device=device)


def eye(
    n: int,
    m: Any = None,
    dtype: Any = None,
    *,
    k: int = 0,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """An n by m matrix with ones on diagonal `k`. `eye(n, dtype)` works as `zeros` does."""
    if dtype is None and m is not None and as_number(m) is None:
        m, dtype = None, m
    rows, columns = check_shape((n, n if m is None else m))
    runtime = runtime_of(engine, device)
    dtype = _type(dtype, runtime.default_float)
    return Matrix(create.eye(runtime, rows, columns, diagonal_offset(k, "k"), dtype))


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Evenly spaced values from `start` up to, but without, `stop`."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    first, last, stride = [_number(value, "A bound of arange") for value in bounds]
    runtime, kinds = runtime_of(engine, device), map(type, (first, last, stride))
    dtype = _type(dtype, result_type([dtypes.int64], kinds, runtime.default_float))
    return Matrix(create.arange(runtime, first, last, stride, dtype))


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    *,
    retstep: bool = False,
    dtype: Any = None,
    engine: Engine | None = None,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`; with `retstep`, their step too."""
    first, last = (float(_number(value, "A bound of linspace")) for value in (start, stop))
    count, engine = integer(num, "num", 0), engine_of(runtime_of(engine, device))
    gaps = max(count - flag(endpoint, "endpoint"), 1)
    step = (last - first) / gaps if isfinite(last - first) else last / gaps - first / gaps
    values = arange(count, dtype=dtypes.float64, engine=engine) * step + first
    if endpoint and count > 1:
        values[-1] = last
    dtype = _type(dtype, engine.default_float)
    values = (values // 1 if dtype in dtypes.INTEGERS else values).astype(dtype, copy=False)
    return (values, step if count > bool(endpoint) else nan) if flag(retstep, "retstep") else values


def array(
    values: Any,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
    device: Any = None,
    copy: bool | None = True,
    ndmin: int = 0,
) -> Matrix:
    """`asarray`, but a copy by default, with at least `ndmin` axes."""
    rank = min(integer(ndmin, "ndmin", 0), MAX_RANK + 1)
    result = asarray(values, dtype, engine=engine, device=device, copy=copy)
    return with_rank(result, rank) if rank > result.ndim else result


def rand(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Uniform random values on [0, 1)."""
    return _draw_floats("rand", shape, dtype, engine)


def randn(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Standard normal random values."""
    return _draw_floats("randn", shape, dtype, engine)


def randint(
    low: int, high: int, shape: Any, dtype: Any = None, *, engine: Engine | None = None
) -> Matrix:
    """Random integers from `low` up to, but without, `high`."""
    low, high = integers((low, high), "(low, high)")
    dtype = _type(dtype, dtypes.int64)
    drawn = random.draw_integers(runtime_of(engine), low, high, check_shape(shape), dtype)
    return Matrix(as_array(drawn))


def _draw_floats(distribution: str, shape: Any, dtype: Any, engine: Engine | None) -> Matrix:
    runtime = runtime_of(engine)
    dtype = _type(dtype, runtime.default_float)
    return Matrix(as_array(random.draw_floats(runtime, distribution, check_shape(shape), dtype)))
