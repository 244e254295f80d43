"""Products, norms and attention, each kept whole."""

from collections.abc import Sequence
from contextvars import ContextVar
from math import inf, prod
from typing import Any

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.table import operator
from cuelist._torch.values import Unsupported
from cuelist.engine import dtypes
from cuelist.ops.attention.job import without_repeats

precision: ContextVar[str] = ContextVar("precision")
shared_masks: ContextVar[dict[Any, cl.Matrix]] = ContextVar("shared_masks")  # of one segment
HIDING = 6e4  # PyTorch and transformers hide keys with -65504 or less, rather than with -inf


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


def _with_infinities(mask: cl.Matrix) -> cl.Matrix:
    """Only -inf lets attention skip a key. A row that hides all its keys stays as it is."""
    view, known = mask._view, shared_masks.get()
    if mask.dtype == cl.bool or not mask.size:
        return mask
    if (view.buffer, view.layout) not in known:
        distinct = cl.Matrix(view.with_layout(without_repeats(view.layout)))
        gaps = widened(distinct.max(-1, keepdims=True)) - widened(distinct)
        known[view.buffer, view.layout] = cl.where(gaps > HIDING, -inf, distinct)
    return known[view.buffer, view.layout]


def _attention(
    out: Any, q: Any, k: Any, v: Any, mask: Any, dropout: float, is_causal: bool, scale: Any
) -> Any:
    if any(extra is not None for extra in out[1:]):
        raise Unsupported("its backward pass is PyTorch's, and needs what that kernel saves")
    if dropout:
        raise Unsupported("it has dropout")
    if mask is not None:
        mask = cl.broadcast_to(_with_infinities(mask), (*q.shape[:-1], k.shape[-2]))

    def attend(queries: slice, keys: slice, causal: bool) -> cl.Matrix:
        operands = q[..., queries, :], k[..., keys, :], v[..., keys, :]
        part = None if mask is None else mask[..., queries, keys]
        return cl.attention(
            *operands, causal=causal, mask=part, scale=scale, precision=precision.get()
        )

    # PyTorch lines up the first query with the first key, and we the last with the last.
    square = slice(min(q.shape[-2], k.shape[-2]) if is_causal else None)
    result = attend(square, square, is_causal)
    if result.shape[-2] < q.shape[-2]:
        result = cl.concat([result, attend(slice(square.stop, None), square, False)], -2)
    return result, *[None] * len(out[1:])


@operator("_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention.default")
def _flash(
    out: Any,
    q: Any,
    k: Any,
    v: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *_: Any,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    return _attention(out, q, k, v, attn_mask, dropout_p, is_causal, scale)


@operator("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def _with_bias(
    out: Any,
    q: Any,
    k: Any,
    v: Any,
    bias: Any,
    saves: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *_: Any,
    scale: Any = None,
) -> Any:
    return _attention(out, q, k, v, bias, dropout_p, is_causal, scale)
