"""Functions that make a matrix of a given shape, or from given values."""

from typing import Any

import numpy as np

from cuelist._array.matrix import BY_ROWS, Matrix, asarray
from cuelist._array.operands import (
    as_assigned,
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
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.layout import contiguous
from cuelist.engine.limits import MAX_RANK
from cuelist.ops.checks import check_choice, check_shape, diagonal_offset, integer
from cuelist.ops.creation import record as create
from cuelist.ops.elementwise import record as elementwise
from cuelist.ops.elementwise.numpy_scalars import as_array
from cuelist.ops.promotion import default_type


def type_or(requested: Any, default: DType) -> DType:
    """Return the type that the user asked for, or ``default`` if they passed None."""
    return default if requested is None else dtypes.resolve(requested)


def empty(
    shape: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix without setting its values.

    Parameters
    ----------
    shape : int or tuple of int
        The size of each axis. A matrix has at most 32 axes.
    dtype : dtype, optional
        The type of the result. The default is the engine's default float.
    order : {"C", "F"}
        Whether the result is stored by rows or by columns.
    engine
        The engine that holds the result. The default is the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.

    Returns
    -------
    Matrix
        A new matrix, whose values are undefined until they are written.

    Examples
    --------
    >>> x = cl.empty(3)
    >>> x[:] = 5
    >>> x.tolist()
    [5.0, 5.0, 5.0]
    """
    if order is not BY_ROWS and check_choice(order, "order", "C", "F") == "F":
        return empty(check_shape(shape)[::-1], dtype, engine=engine, device=device).T
    runtime = runtime_of(engine, device)
    layout = contiguous(type_or(dtype, runtime.default_float), check_shape(shape))
    return Matrix(as_array(runtime.new_view(layout)))


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix that is filled with a given value.

    Parameters
    ----------
    shape : int or tuple of int
        The size of each axis. A matrix has at most 32 axes.
    fill_value : array_like
        A number, or a matrix, array or list that broadcasts to ``shape``.
    dtype : dtype, optional
        The type of the result. By default a float gives the engine's default float and a Python
        int gives int64. A matrix or an array keeps its type.
    order : {"C", "F"}
        Whether the result is stored by rows or by columns.
    engine
        The engine that holds the result. The default is that of ``fill_value`` if it is a
        matrix, and otherwise the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``.

    Returns
    -------
    Matrix
        A new matrix.

    Examples
    --------
    >>> cl.full(3, 7).tolist()
    [7, 7, 7]
    >>> cl.full((2, 2), [0.5, 1.5]).tolist()
    [[0.5, 1.5], [0.5, 1.5]]
    """
    if order is not BY_ROWS and check_choice(order, "order", "C", "F") == "F":
        return full(shape, fill_value, dtype, engine=engine, device=device).copy(order)
    shape, engine = check_shape(shape), engine_for(engine, device)
    number = as_typed_number(fill_value)
    if number is not None:
        runtime = runtime_of(engine)
        dtype = type_or(dtype, default_type(type(number), runtime.default_float))
        return Matrix(as_array(elementwise.full(runtime, shape, number, dtype)))
    is_matrix = isinstance(fill_value, Matrix)
    runtime = fill_value._view.runtime if is_matrix and engine is None else runtime_of(engine)
    dtype = None if dtype is None else dtypes.resolve(dtype)
    value = fill_value._view if is_matrix else snapshot(fill_value, runtime, dtype)
    result = runtime.new_view(contiguous(type_or(dtype, value.layout.dtype), shape))
    elementwise.assign(result, value)
    return Matrix(as_array(result))


def zeros(
    shape: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix of zeros.

    Parameters
    ----------
    shape : int or tuple of int
        The size of each axis. A matrix has at most 32 axes.
    dtype : dtype, optional
        The type of the result. The default is the engine's default float.
    order : {"C", "F"}
        Whether the result is stored by rows or by columns.
    engine
        The engine that holds the result. The default is the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.

    Returns
    -------
    Matrix
        A new matrix.

    Notes
    -----
    The default float is float32, where NumPy's is float64, unless the engine was opened with
    ``default_float=cl.float64``.

    Examples
    --------
    >>> x = cl.zeros((1, 2))
    >>> x.tolist(), x.dtype.name
    ([[0.0, 0.0]], 'float32')
    """
    return full(shape, 0.0, dtype, order, engine=engine, device=device)


def ones(
    shape: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix of ones.

    Parameters
    ----------
    shape : int or tuple of int
        The size of each axis. A matrix has at most 32 axes.
    dtype : dtype, optional
        The type of the result. The default is the engine's default float.
    order : {"C", "F"}
        Whether the result is stored by rows or by columns.
    engine
        The engine that holds the result. The default is the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.

    Returns
    -------
    Matrix
        A new matrix.

    Examples
    --------
    >>> cl.ones(3, cl.int32).tolist()
    [1, 1, 1]
    """
    return full(shape, 1.0, dtype, order, engine=engine, device=device)


def empty_like(
    x: Any,
    dtype: Any = None,
    *,
    shape: Any = None,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix with the shape, type and engine of another, without setting its values.

    Parameters
    ----------
    x : array_like
        The matrix whose shape the result takes.
    dtype : dtype, optional
        The type of the result. The default is that of ``x``.
    shape : int or tuple of int, optional
        The shape of the result, in place of that of ``x``.
    engine
        The engine that holds the result. The default is that of ``x``.
    device : Engine or str, optional
        The array API standard's name for ``engine``.

    Returns
    -------
    Matrix
        A new contiguous matrix, whose values are undefined until they are written.

    Examples
    --------
    >>> x = cl.empty_like(cl.ones((2, 3), cl.int8))
    >>> x.shape, x.dtype.name
    ((2, 3), 'int8')
    """
    view = as_view(x)
    dtype, engine = type_or(dtype, view.layout.dtype), engine_for(engine, device)
    return empty(
        view.layout.shape if shape is None else shape,
        dtype,
        engine=engine_of(view.runtime) if engine is None else engine,
    )


def full_like(
    x: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    shape: Any = None,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix with the shape, type and engine of another, filled with a given value.

    Parameters
    ----------
    x : array_like
        The matrix whose shape the result takes.
    fill_value : array_like
        A number, or values that broadcast to that shape. They are converted to the result's type.
    dtype : dtype, optional
        The type of the result. The default is that of ``x``.
    shape : int or tuple of int, optional
        The shape of the result, in place of that of ``x``.
    engine
        The engine that holds the result. The default is that of ``x``.
    device : Engine or str, optional
        The array API standard's name for ``engine``.

    Returns
    -------
    Matrix
        A new contiguous matrix.

    Examples
    --------
    >>> cl.full_like(cl.zeros(2), 7).tolist()
    [7.0, 7.0]
    """
    result = empty_like(x, dtype, shape=shape, engine=engine, device=device)
    elementwise.assign(result._view, as_assigned(fill_value, result._view))
    return result


def zeros_like(
    x: Any,
    dtype: Any = None,
    *,
    shape: Any = None,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix of zeros with the shape, type and engine of another.

    Parameters
    ----------
    x : array_like
        The matrix whose shape the result takes.
    dtype : dtype, optional
        The type of the result. The default is that of ``x``.
    shape : int or tuple of int, optional
        The shape of the result, in place of that of ``x``.
    engine
        The engine that holds the result. The default is that of ``x``.
    device : Engine or str, optional
        The array API standard's name for ``engine``.

    Returns
    -------
    Matrix
        A new contiguous matrix.

    Examples
    --------
    >>> cl.zeros_like(cl.arange(3)).tolist()
    [0, 0, 0]
    """
    return full_like(x, 0, dtype, shape=shape, engine=engine, device=device)


def ones_like(
    x: Any,
    dtype: Any = None,
    *,
    shape: Any = None,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix of ones with the shape, type and engine of another.

    Parameters
    ----------
    x : array_like
        The matrix whose shape the result takes.
    dtype : dtype, optional
        The type of the result. The default is that of ``x``.
    shape : int or tuple of int, optional
        The shape of the result, in place of that of ``x``.
    engine
        The engine that holds the result. The default is that of ``x``.
    device : Engine or str, optional
        The array API standard's name for ``engine``.

    Returns
    -------
    Matrix
        A new contiguous matrix.

    Examples
    --------
    >>> cl.ones_like(cl.arange(2), cl.bool).tolist()
    [True, True]
    """
    return full_like(x, 1, dtype, shape=shape, engine=engine, device=device)


def eye(
    n: int,
    m: Any = None,
    *positional: Any,
    k: int = 0,
    dtype: Any = None,
    engine: Engine | None = None,
    device: Any = None,
) -> Matrix:
    """Make a matrix with ones on one diagonal and zeros elsewhere.

    Parameters
    ----------
    n
        The number of rows.
    m : int, optional
        The number of columns. The default is ``n``.
    *positional
        ``k`` and then ``dtype``. A type may also come earlier, as in ``eye(3, cl.int32)``.
    k
        Which diagonal: 0 is the main one, positive ones lie above it and negative ones below.
    dtype : dtype, optional
        The type of the result. The default is the engine's default float.
    engine
        The engine that holds the result. The default is the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.

    Returns
    -------
    Matrix
        A new matrix of shape ``(n, m)``.

    Examples
    --------
    >>> cl.eye(2, 3, 1).tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    if _may_be_type(m) and m is not None:
        m, positional = None, (m, *positional)
    if positional and not _may_be_type(positional[0]) and k == 0:
        k, positional = positional[0], positional[1:]
    if len(positional) + (dtype is not None) > 1 or not all(map(_may_be_type, positional)):
        raise DTypeError("eye takes n, m, k and dtype, each at most once and in that order.")
    dtype = positional[0] if positional else dtype
    rows, columns = check_shape((n, n if m is None else m))
    runtime = runtime_of(engine, device)
    dtype = type_or(dtype, runtime.default_float)
    return Matrix(create.eye(runtime, rows, columns, diagonal_offset(k, "k"), dtype))


def _may_be_type(value: Any) -> bool:
    return value is None or isinstance(value, np.dtype | type | str)


def array(
    values: Any,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
    device: Any = None,
    copy: bool | None = True,
    ndmin: int = 0,
    order: str = "K",
) -> Matrix:
    """Make a matrix from given values. Unlike ``asarray``, this copies a matrix too by default.

    Parameters
    ----------
    values : array_like
        A matrix, a NumPy array, another library's tensor, a nested list or a number. Its values
        are taken as they are at the call.
    dtype : dtype, optional
        The type of the result. By default Python floats give the engine's default float and
        Python ints give int64. Anything else keeps its type.
    engine
        The engine that holds the result. The default is that of ``values`` if it is a matrix,
        and otherwise the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``.
    copy
        True always copies. None returns a matrix itself if its type and engine are right. False
        shares the memory of a matrix or a tensor, and raises ``ArgumentError`` if it cannot.
    ndmin
        The least number of axes. Missing ones are added in front, with size 1.
    order : {"K", "A", "C", "F"}
        "F" stores the result by columns, and "C" by rows. The others make no copy for the sake of
        an order, and store any copy by rows.

    Returns
    -------
    Matrix
        A matrix with those values.

    Examples
    --------
    >>> x = cl.array([1, 2])
    >>> y = cl.array(x, ndmin=2)
    >>> y += 10
    >>> x.tolist(), y.tolist()
    ([1, 2], [[11, 12]])
    """
    rank = min(integer(ndmin, "ndmin", 0), MAX_RANK + 1)
    result = asarray(values, dtype, engine=engine, device=device, copy=copy)
    is_free = check_choice(order, "order", "K", "A", "C", "F") in ("K", "A")
    if not is_free and not (result if order == "C" else result.T)._view.layout.is_contiguous:
        if copy is False:
            raise ArgumentError(f"order={order!r} needs a copy here. Pass copy=None.")
        result = result.copy(order)
    return with_rank(result, rank) if rank > result.ndim else result
