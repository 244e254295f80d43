"""NumPy's functions written in terms of cuelist's, giving the types that NumPy would give.

Each has NumPy's parameters in NumPy's order, but only those that it honours. A call with any
other does not match the signature, and so runs on the host. `subok` is honoured by doing nothing,
since it only concerns subclasses of NumPy's array.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

import cuelist as cl
from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._dask.memory_order import copy_in_order, has_order, outermost_first, reordered
from cuelist.engine import dtypes

Function = Callable[..., Any]

UFUNCS: dict[str, Function] = {
    ufunc.__name__: getattr(cl, name)
    for name in cl.__all__
    if isinstance(ufunc := getattr(np, name, None), np.ufunc) and ufunc.nout == 1
}

# For these, cuelist's function of the same name already does what NumPy's does.
SAME = """argsort broadcast_to diag diagonal expand_dims flip imag isclose moveaxis nonzero pad
    real repeat roll searchsorted sort squeeze swapaxes tile transpose tril triu
    argwhere array_split digitize dsplit flatnonzero fliplr flipud hsplit iscomplex isneginf
    isposinf isreal isrealobj rollaxis rot90 size vsplit"""
# The same, once NumPy's conversion of integers to float64 has been made.
SAME_FOR_FLOATS = "median nanmedian sinc"
TRANSFORMS = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"


class NeedsHost(Exception):
    """A function has this parameter, but cannot honour this value of it."""


def astype(
    x: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: Any = True,
    copy: Any = True,
) -> Any:
    _check_cast(x, dtype, casting)
    if x.dtype.kind == "c" and np.dtype(dtype).kind not in "cb":
        # Dask casts its own samples like this, and silences NumPy's warning while it does.
        message = f"Converting {x.dtype} to {np.dtype(dtype)} drops the imaginary parts."
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)
        return copy_in_order(x.real, order, dtype)
    if not copy and x.dtype == dtypes.resolve(dtype) and has_order(x, order):
        return x
    return copy_in_order(x, order, dtype)


def _check_cast(x: Any, dtype: Any, casting: Any) -> None:
    if casting != "unsafe" and not np.can_cast(x.dtype, dtype, casting):
        raise cl.DTypeError(
            f"casting={casting!r} does not allow {x.dtype} to become {np.dtype(dtype)}. "
            "Pass casting='unsafe' to convert it anyway."
        )


def _promoted(*operands: Any) -> list[cl.Matrix]:
    dtype = _result_type(*operands)
    return [x.astype(dtype, copy=False) for x in as_matrices(*operands)]


def _result_type(*operands: Any) -> Any:
    return np.result_type(*[x.dtype if isinstance(x, cl.Matrix) else x for x in operands])


def _in_result_type(function: Function, x: Any, dtype: Any = None) -> Any:
    """Converts `x` to the type that this NumPy function would return for it."""
    options = {} if dtype is None else {"dtype": dtype}
    return x.astype(function(np.ones((1, 1), x.dtype), **options).dtype, copy=False)


def _where(condition: Any, x: Any, y: Any) -> Any:
    dtype = _result_type(x, y)
    return cl.where(condition, *[cl.asarray(value, dtype) for value in (x, y)])


def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    dtype = _result_type(*[operand for operand in (x, min, max) if operand is not None])
    return cl.clip(as_matrix(x).astype(dtype, copy=False), min, max)


def _reducing(
    name: str, x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    x = _in_result_type(getattr(np, name), x, dtype)
    if name == "mean" and x.dtype not in dtypes.INEXACT:
        raise NeedsHost
    return getattr(cl, name)(x, axis, keepdims=keepdims).astype(x.dtype, copy=False)


def _spread(
    name: str, x: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    if dtype is not None and not (np.can_cast(x.dtype, dtype) and np.dtype(dtype).kind == "f"):
        raise NeedsHost  # NumPy rounds only some of its steps to such a type
    if x.dtype not in dtypes.COMPLEXES:  # the result is real, but a complex operand must stay so
        x = _in_result_type(getattr(np, name), x, dtype)
    return getattr(cl, name)(x, axis, ddof=ddof, keepdims=keepdims)


def _scanning(name: str, x: Any, axis: Any = None, dtype: Any = None) -> Any:
    x = _in_result_type(getattr(np, name), x, dtype)
    return getattr(cl, name)(x, axis).astype(x.dtype, copy=False)


def _extreme(name: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return getattr(cl, name)(x, axis, keepdims=keepdims)


def _without_nan(x: Any, neutral: float) -> Any:
    return cl.where(cl.isnan(x), neutral, x) if x.dtype in dtypes.INEXACT else x


def _reducing_without_nan(
    name: str, neutral: int, x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    return _reducing(name, _without_nan(x, neutral), axis, dtype, keepdims=keepdims)


def _scanning_without_nan(
    name: str, neutral: int, x: Any, axis: Any = None, dtype: Any = None
) -> Any:
    return _scanning(name, _without_nan(x, neutral), axis, dtype)


def _extreme_without_nan(
    name: str, neutral: float, x: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    result = _extreme(name, _without_nan(x, neutral), axis, keepdims=keepdims)
    if x.dtype not in dtypes.INEXACT:
        return result
    is_all_nan = cl.all(cl.isnan(x), axis, keepdims=keepdims)
    if not name.startswith("arg"):
        return cl.where(is_all_nan, math.nan, result)
    if cl.any(is_all_nan):
        raise ValueError(f"np.nan{name} met a slice that is all NaN.")  # Dask catches this type
    return result


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = _promoted(a, b)
    return cl.tensordot(a, b, axes=axes)


def _trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return _reducing("sum", cl.diagonal(x, offset, axis1, axis2), -1, dtype)


def _round(x: Any, decimals: int = 0) -> Any:
    return cl.round(_in_result_type(np.round, x), decimals)


def _in_floats(x: Any) -> Any:
    """Converts integers and bools to the float type in which NumPy computes their functions."""
    return x if x.dtype in dtypes.INEXACT else _in_result_type(np.angle, x)


def _of_floats(function: Function) -> Function:
    """Makes a function that first converts integers and bools to float64, as NumPy's does."""

    @wraps(function)
    def converting(x: Any, *arguments: Any, **options: Any) -> Any:
        x = as_matrix(x)
        floats = x if x.dtype in dtypes.INEXACT else x.astype(dtypes.float64)
        return function(floats, *arguments, **options)

    return converting


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x if x.dtype in dtypes.INEXACT else x.astype(cl.float64)
    return cl.linalg.norm(x, ord, axis, keepdims)


def _diff(x: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return x
    # Here NumPy gives even a Python number a type of its own.
    parts = {"x": x, "prepend": prepend, "append": append}
    given = {
        name: part if isinstance(part, cl.Matrix) else np.asarray(part)
        for name, part in parts.items()
        if part is not None
    }
    ends = dict(zip(given, _promoted(*given.values()), strict=True))
    return cl.diff(ends.pop("x"), n, axis, **ends)


def _full_like(
    x: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
) -> Any:
    dtype = x.dtype if dtype is None else dtype
    full = cl.full(x.shape if shape is None else shape, fill_value, dtype, engine=x.engine)
    axes = outermost_first(x, order, full.ndim)
    return full if axes == sorted(axes) else reordered(full, axes, cl.Matrix.copy)


def _like(
    value: Any, x: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
) -> Any:
    return _full_like(x, value, dtype, order, subok, shape)


def _arange(start: Any, stop: Any, step: Any, dtype: Any = None) -> Any:
    return cl.arange(
        start, stop, step, np.result_type(start, stop, step) if dtype is None else dtype
    )


def _array(x: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    is_matrix = isinstance(x, cl.Matrix)
    given = x if is_matrix else cl.asarray(np.asarray(x, dtype))
    result = astype(given, given.dtype if dtype is None else dtype, order, copy=is_matrix and copy)
    if copy is False and result is not x:
        raise cl.ArgumentError("This chunk cannot be made without a copy. Pass copy=None.")
    return result


def _einsum(
    subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = False, casting: Any = "safe"
) -> Any:
    if not isinstance(subscripts, str):
        raise NeedsHost
    dtype = _result_type(*operands) if dtype is None else dtype
    matrices = as_matrices(*operands)
    for x in matrices:
        _check_cast(x, dtype, casting)
    converted = [x.astype(dtype, copy=False) for x in matrices]
    return cl.einsum(subscripts, *converted, optimize=optimize)


_BY_NAME: dict[str, Function] = {name: getattr(cl, name) for name in SAME.split()}
_BY_NAME |= {name: _of_floats(getattr(cl, name)) for name in SAME_FOR_FLOATS.split()}
for _function, _names in (
    (_reducing, "sum prod mean"),
    (_spread, "std var"),
    (_scanning, "cumsum cumprod"),
    (_extreme, "max min argmax argmin any all"),
):
    _BY_NAME |= {name: partial(_function, name) for name in _names.split()}
for _name, _neutral in (("sum", 0), ("prod", 1)):
    _BY_NAME[f"nan{_name}"] = partial(_reducing_without_nan, _name, _neutral)
    _BY_NAME[f"nancum{_name}"] = partial(_scanning_without_nan, f"cum{_name}", _neutral)
for _name, _worst in (("max", -math.inf), ("min", math.inf)):
    _BY_NAME[f"a{_name}"] = _BY_NAME[_name]
    _BY_NAME[f"nan{_name}"] = partial(_extreme_without_nan, _name, _worst)
    _BY_NAME[f"nanarg{_name}"] = partial(_extreme_without_nan, f"arg{_name}", _worst)

FUNCTIONS: dict[Any, Function] = {getattr(np, name): entry for name, entry in _BY_NAME.items()}
FUNCTIONS |= {
    getattr(np.fft, name): _of_floats(getattr(cl.fft, name)) for name in TRANSFORMS.split()
}
FUNCTIONS |= {
    np.fft.fftshift: cl.fft.fftshift,
    np.fft.ifftshift: cl.fft.ifftshift,
    np.lib.stride_tricks.sliding_window_view: lambda x, window_shape, axis=None: (
        cl.lib.stride_tricks.sliding_window_view(x, window_shape, axis)
    ),
    np.ptp: lambda a, axis=None, *, keepdims=False: cl.ptp(a, axis, keepdims=keepdims),
    np.kron: lambda a, b: cl.kron(*_promoted(a, b)),
    np.inner: lambda a, b: cl.inner(*_promoted(a, b)),
    np.vdot: lambda a, b: cl.vdot(*_promoted(a, b)),
    np.concatenate: lambda arrays, axis=0: cl.concat(_promoted(*arrays), axis),
    np.stack: lambda arrays, axis=0: cl.stack(_promoted(*arrays), axis),
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.nan_to_num: lambda x, *, nan=0.0, posinf=None, neginf=None: cl.nan_to_num(
        x, nan=nan, posinf=posinf, neginf=neginf
    ),
    np.take: lambda a, indices, axis=None: cl.asarray(a).take(indices, axis),
    np.trace: _trace,
    np.dot: lambda a, b: cl.dot(*_promoted(a, b)),
    np.outer: lambda a, b: cl.outer(*_promoted(a, b)),
    np.tensordot: _tensordot,
    np.einsum: _einsum,
    np.ravel: lambda a: as_matrix(a).ravel(),  # any other order is left to NumPy
    np.reshape: lambda x, shape: x.reshape(shape),
    np.copy: lambda x, order="K", subok=False: copy_in_order(x, order),
    np.diff: _diff,
    np.empty_like: partial(_like, 0),
    np.zeros_like: partial(_like, 0),
    np.ones_like: partial(_like, 1),
    np.full_like: _full_like,
    np.arange: _arange,
    np.array: lambda x, dtype=None, *, copy=True, order="K", subok=False: _array(
        x, dtype, order, copy=copy
    ),
    np.asarray: _array,
    np.asanyarray: _array,
    np.result_type: _result_type,
    np.shape: lambda x: as_matrix(x).shape,
    np.ndim: lambda x: as_matrix(x).ndim,
    np.iscomplexobj: lambda x: x.dtype in dtypes.COMPLEXES,
    np.angle: lambda z, deg=False: cl.angle(_in_floats(z), deg),
    np.linalg.norm: _norm,
}
