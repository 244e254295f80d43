"""Products and norms, each kept whole."""

from collections.abc import Sequence
from contextvars import ContextVar
from math import prod
from typing import Any

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.table import operator
from cuelist.engine import dtypes

precision: ContextVar[str] = ContextVar("precision")


@operator("mm.default bmm.default")
def _product(out: Any, a: cl.Matrix, b: cl.Matrix) -> Any:
    return cl.matmul(a, b, precision=precision.get())


@operator("addmm.default")
def _add_product(out: Any, c: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    if (beta, alpha, c.shape) == (1, 1, b.shape[1:]) and a.dtype in dtypes.FLOATS:
        return cl.linear(a, b.T, c, precision=precision.get())
    scaled = widened(_product(out, a, b)) * alpha
    return scaled + widened(c) * beta if beta else scaled


@operator("native_layer_norm")
def _layer_norm(out: Any, x: Any, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    rows = x.reshape(*x.shape[: x.ndim - len(shape)], prod(shape))
    weight, bias = (None if part is None else part.reshape(-1) for part in (weight, bias))
    if out[1] is None and out[2] is None:
        return cl.layer_norm(rows, weight, bias, eps), None, None
    mean = widened(rows).mean(-1, keepdims=True)
    centred = widened(rows) - mean
    scale = cl.rsqrt(cl.square(centred).mean(-1, keepdims=True) + eps)
    normed = centred * scale if weight is None else centred * scale * weight
    return normed if bias is None else normed + bias, mean, scale
