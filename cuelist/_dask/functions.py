"""NumPy's functions as cuelist's, with the arguments that Dask gives them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cuelist as cl
from cuelist._array.coercion import as_matrices, as_matrix
from cuelist.engine import dtypes

Function = Callable[..., Any]

UFUNCS: dict[str, Function] = {
    ufunc.__name__: getattr(cl, name)
    for name in cl.__all__
    if isinstance(ufunc := getattr(np, name, None), np.ufunc)
}
UFUNCS["fabs"] = cl.abs

SAME = """argsort broadcast_to clip cumprod cumsum diag diagonal diff expand_dims flip imag isclose
    moveaxis nonzero outer pad ravel real repeat roll round searchsorted sort squeeze swapaxes take
    tile trace transpose tril triu"""


def _promoting(function: Function, *operands: Any, **options: Any) -> Any:
    dtype = _result_type(*operands)
    return function(*[x.astype(dtype, copy=False) for x in as_matrices(*operands)], **options)


def _result_type(*operands: Any) -> Any:
    return np.result_type(*[x.dtype if isinstance(x, cl.Matrix) else x for x in operands])


def _joining(function: Function, parts: Any, axis: Any = 0) -> Any:
    return _promoting(lambda *matrices: function(matrices, axis), *parts)


def _where(condition: Any, x: Any, y: Any) -> Any:
    dtype = _result_type(x, y)
    return cl.where(condition, *[cl.asarray(value, dtype) for value in (x, y)])


def _reducing(
    name: str,
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    expected = getattr(np, name)(
        np.ones(1, x.dtype), **({} if dtype is None else {"dtype": dtype})
    ).dtype
    x = x.astype(expected, copy=False) if name in ("sum", "prod", "mean", "std", "var") else x
    return getattr(cl, name)(x, axis, keepdims=keepdims, **options).astype(expected, copy=False)


def _extreme(name: str, x: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return getattr(cl, name)(x, axis, keepdims=keepdims)


def _without_nan(name: str, neutral: int, x: Any, *arguments: Any, **options: Any) -> Any:
    x = cl.where(cl.isnan(x), neutral, x) if x.dtype in dtypes.FLOATS else x
    return _reducing(name, x, *arguments, **options)


def _like(
    value: Any, x: Any, dtype: Any = None, order: Any = None, subok: Any = None, shape: Any = None
) -> Any:
    dtype = x.dtype if dtype is None else dtype
    return cl.full(x.shape if shape is None else shape, value, dtype, engine=x.engine)


def _arange(start: Any, stop: Any, step: Any, dtype: Any = None) -> Any:
    return cl.arange(
        start, stop, step, np.result_type(start, stop, step) if dtype is None else dtype
    )


def _einsum(subscripts: str, *operands: Any, dtype: Any = None, **_: Any) -> Any:
    result = _promoting(partial(cl.einsum, subscripts), *operands)
    return result if dtype is None else result.astype(dtype, copy=False)


FUNCTIONS: dict[Any, Function] = {getattr(np, name): getattr(cl, name) for name in SAME.split()}
for _name in ("sum", "prod", "mean", "std", "var"):
    FUNCTIONS[getattr(np, _name)] = partial(_reducing, _name)
for _name in ("max", "min", "argmax", "argmin", "any", "all"):
    FUNCTIONS[getattr(np, _name)] = partial(_extreme, _name)
FUNCTIONS |= {
    np.amax: FUNCTIONS[np.max],
    np.amin: FUNCTIONS[np.min],
    np.nansum: partial(_without_nan, "sum", 0),
    np.nanprod: partial(_without_nan, "prod", 1),
    np.concatenate: partial(_joining, cl.concat),
    np.stack: partial(_joining, cl.stack),
    np.where: _where,
    np.dot: partial(_promoting, cl.dot),
    np.tensordot: lambda a, b, axes=2: _promoting(cl.tensordot, a, b, axes=axes),
    np.einsum: _einsum,
    np.reshape: lambda x, shape, order="C": x.reshape(shape),
    np.copy: lambda x, *_, **__: x.copy(),
    np.empty_like: partial(_like, 0),
    np.zeros_like: partial(_like, 0),
    np.ones_like: partial(_like, 1),
    np.full_like: lambda x, fill_value, *rest, **options: _like(fill_value, x, *rest, **options),
    np.arange: _arange,
    np.array: lambda x, dtype=None, **_: cl.asarray(
        x if isinstance(x, cl.Matrix) else np.array(x), dtype
    ),
    np.result_type: _result_type,
    np.shape: lambda x: as_matrix(x).shape,
    np.ndim: lambda x: as_matrix(x).ndim,
    np.iscomplexobj: lambda x: False,
    np.linalg.norm: cl.linalg.norm,
}
FUNCTIONS[np.asarray] = FUNCTIONS[np.asanyarray] = FUNCTIONS[np.array]
