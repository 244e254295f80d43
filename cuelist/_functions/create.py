"""Functions that make matrices. Each uses the current engine, or its `engine=`."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, as_view, runtime_of, snapshot
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import DTypeError
from cuelist.engine.layout import contiguous
from cuelist.ops.checks import check_shape, integers
from cuelist.ops.creation import record as create
from cuelist.ops.elementwise import record as elementwise
from cuelist.ops.promotion import DEFAULT_TYPES, Number, result_type
from cuelist.ops.random import record as random


def _type(requested: Any, default: DType = dtypes.float32) -> DType:
    return default if requested is None else dtypes.resolve(requested)


def _number(value: Any, what: str) -> Number:
    number = as_number(value)
    if number is None:
        raise DTypeError(f"{what} is a number; got {value!r}.")
    return number


def empty(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """A matrix whose values are undefined until they are written."""
    return Matrix(runtime_of(engine).new_view(contiguous(_type(dtype), check_shape(shape))))


def full(shape: Any, fill_value: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """A matrix filled with a number, or with a matrix or an array that broadcasts."""
    shape, number = check_shape(shape), as_number(fill_value)
    if number is not None:
        dtype = _type(dtype, DEFAULT_TYPES[type(number)])
        return Matrix(elementwise.full(runtime_of(engine), shape, number, dtype))
    is_matrix = isinstance(fill_value, Matrix)
    runtime = fill_value._view.runtime if is_matrix and engine is None else runtime_of(engine)
    value = fill_value._view if is_matrix else snapshot(fill_value, runtime, dtype and _type(dtype))
    result = runtime.new_view(contiguous(_type(dtype, value.layout.dtype), shape))
    elementwise.assign(result, value)
    return Matrix(result)


def zeros(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """A matrix of zeros."""
    return full(shape, 0.0, dtype, engine=engine)


def ones(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """A matrix of ones."""
    return full(shape, 1.0, dtype, engine=engine)


def empty_like(x: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """`empty` with the shape, the type and the engine of `x`."""
    view = as_view(x)
    dtype = _type(dtype, view.layout.dtype)
    return empty(view.layout.shape, dtype, engine=engine or engine_of(view.runtime))


def full_like(
    x: Any, fill_value: Any, dtype: Any = None, *, engine: Engine | None = None
) -> Matrix:
    """`full` with the shape, the type and the engine of `x`."""
    result = empty_like(x, dtype, engine=engine)
    result[...] = fill_value
    return result


def zeros_like(x: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """`zeros` with the shape, the type and the engine of `x`."""
    return full_like(x, 0, dtype, engine=engine)


def ones_like(x: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """`ones` with the shape, the type and the engine of `x`."""
    return full_like(x, 1, dtype, engine=engine)


def eye(
    n: int, m: Any = None, dtype: Any = None, *, k: int = 0, engine: Engine | None = None
) -> Matrix:
    """An n by m matrix with ones on diagonal `k`. `eye(n, dtype)` works as `zeros` does."""
    if dtype is None and m is not None and as_number(m) is None:
        m, dtype = None, m
    rows, columns = check_shape((n, n if m is None else m))
    return Matrix(
        create.eye(runtime_of(engine), rows, columns, integers([k], "k")[0], _type(dtype))
    )


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
) -> Matrix:
    """Evenly spaced values from `start` up to, but without, `stop`."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    first, last, stride = (_number(value, "A bound of arange") for value in bounds)
    dtype = _type(dtype, result_type([dtypes.int64], map(type, (first, last, stride))))
    return Matrix(create.arange(runtime_of(engine), first, last, stride, dtype))


def rand(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Uniform random values on [0, 1)."""
    return Matrix(random.draw_floats(runtime_of(engine), "rand", check_shape(shape), _type(dtype)))


def randn(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Standard normal random values."""
    return Matrix(random.draw_floats(runtime_of(engine), "randn", check_shape(shape), _type(dtype)))


def randint(
    low: int, high: int, shape: Any, dtype: Any = None, *, engine: Engine | None = None
) -> Matrix:
    """Random integers from `low` up to, but without, `high`."""
    low, high = integers((low, high), "(low, high)")
    dtype = _type(dtype, dtypes.int64)
    return Matrix(random.draw_integers(runtime_of(engine), low, high, check_shape(shape), dtype))
