"""Operators that reduce, scan or sort along axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.table import operator, register
from cuelist._torch.values import Expected


def lines(x: cl.Matrix) -> cl.Matrix:
    """PyTorch lets a 0-d tensor have an axis 0."""
    return x if x.ndim else x[None]


def _axes(dim: Any) -> Any:
    return None if dim == [] else dim


def _total(
    function: Callable[..., cl.Matrix],
    out: Expected,
    x: cl.Matrix,
    dim: Any = None,
    *_: Any,
    **__: Any,
) -> Any:
    return function(lines(x.astype(out.dtype, copy=False)), _axes(dim))


def _picking(
    function: Callable[..., cl.Matrix], out: Expected, x: cl.Matrix, dim: Any = None, *_: Any
) -> Any:
    return function(lines(x), _axes(dim))


for _name in ("sum", "mean", "prod", "cumsum"):
    register(_name, partial(_total, getattr(cl, _name)))
register("amax max.default", partial(_picking, cl.max))
register("amin min.default", partial(_picking, cl.min))
register("argmax", partial(_picking, cl.argmax))
register("argmin", partial(_picking, cl.argmin))
register("max.dim", lambda out, x, dim, *_: (lines(x).max(dim), lines(x).argmax(dim)))
register("min.dim", lambda out, x, dim, *_: (lines(x).min(dim), lines(x).argmin(dim)))
register("any", lambda out, x, dim=None, *_: lines(x).any(dim))


@operator("var.correction")
def _variance(
    out: Expected, x: cl.Matrix, dim: Any = None, *, correction: Any = None, **_: Any
) -> Any:
    return cl.var(lines(x), _axes(dim), correction=1 if correction is None else correction)


@operator("var_mean.correction")
def _variance_and_mean(out: Any, x: cl.Matrix, dim: Any = None, **options: Any) -> Any:
    return _variance(out[0], x, dim, **options), lines(x).mean(_axes(dim))


@operator("_softmax")
def _softmax(out: Expected, x: cl.Matrix, dim: int, half_to_float: bool) -> Any:
    return cl.softmax(lines(widened(x) if half_to_float else x), dim)


@operator("_log_softmax")
def _log_softmax(out: Expected, x: cl.Matrix, dim: int, half_to_float: bool) -> Any:
    """Unlike `cl.log_softmax`, PyTorch makes NaN of a whole line that holds infinity."""
    x = lines(widened(x))
    shifted = x - x.max(dim, keepdims=True)
    return shifted - cl.log(cl.exp(shifted).sum(dim, keepdims=True))


@operator("topk")
def _topk(out: Any, x: cl.Matrix, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    if largest:
        return cl.topk(lines(x), k, dim)
    indices = cl.moveaxis(cl.moveaxis(cl.argsort(lines(x), dim), dim, 0)[:k], 0, dim)
    return cl.take_along_axis(lines(x), indices, dim), indices


@operator("sort")
def _sort(out: Any, x: cl.Matrix, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    """Unlike NumPy, PyTorch has NaN first in a descending sort."""
    return _topk(out, x, lines(x).shape[dim], dim, descending)
