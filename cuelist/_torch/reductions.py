"""Operators that reduce, scan or sort along axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.pointwise import MEAN
from cuelist._torch.table import DECOMPOSITIONS, operator, register
from cuelist._torch.values import Expected

aten = torch.ops.aten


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


for _name in ("sum", "mean", "prod", "cumsum", "cumprod"):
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


def _log_softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    """Once it is taken apart, a backward pass can recompute it from two numbers for each line."""
    if not x.is_floating_point():
        return NotImplemented  # it then stays in PyTorch, which refuses it
    return decomposition_table[aten._log_softmax.default](x, dim, half_to_float)


def _negative_log_likelihood_backward(
    gradient: Any,
    x: Any,
    target: Any,
    weight: Any,
    reduction: int,
    ignore_index: int,
    total_weight: Any,
) -> Any:
    """Compares each class with the target, which fuses, where PyTorch would scatter into zeros.

    The forward pass has checked the targets.
    """
    axis = min(x.ndim - 1, 1)
    target = target.long().unsqueeze(axis) if x.ndim > 1 else target.long().reshape(1)
    counts = target != ignore_index
    if reduction == MEAN:
        gradient = gradient / total_weight
    elif gradient.ndim and x.ndim > 1:
        gradient = gradient.unsqueeze(axis)
    if weight is not None:
        gradient = gradient * aten._unsafe_index(weight, [torch.where(counts, target, 0)])
    classes = torch.arange(x.shape[axis], device=x.device)
    classes = classes.view([-1 if number == axis else 1 for number in range(x.ndim)])
    return torch.where(classes == target, torch.where(counts, -gradient, 0), 0)


DECOMPOSITIONS[aten._log_softmax.default] = _log_softmax
DECOMPOSITIONS[aten.nll_loss_backward.default] = _negative_log_likelihood_backward
DECOMPOSITIONS[aten.nll_loss2d_backward.default] = _negative_log_likelihood_backward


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
