"""PyTorch's fused attention operators."""

from typing import Any

import cuelist as cl
from cuelist._torch import masks
from cuelist._torch.layers import precision
from cuelist._torch.table import operator
from cuelist._torch.values import Unsupported
from cuelist.ops.attention.record import attention


def _require_plain_attention(out: Any, dropout: float) -> None:
    if any(extra is not None for extra in out[1:]):
        raise Unsupported("its backward pass is PyTorch's, and needs what that kernel saves")
    if dropout:
        raise Unsupported("it has dropout")


def _attention(
    out: Any, q: Any, k: Any, v: Any, mask: Any, dropout: float, is_causal: bool, scale: Any
) -> Any:
    _require_plain_attention(out, dropout)
    if is_causal:
        result = _causal_from_the_first(q, k, v, mask, scale)
    elif mask is None or not mask.size or masks.is_from_bools(_mask_node(out[0].node)):
        mask = masks.kept_keys(mask)[0] if mask is not None and mask.size else None
        result = cl.attention(q, k, v, mask=mask, scale=scale, precision=precision.get())
    else:
        view = attention(
            *[x._view for x in (q, k, v)],
            causal=False,
            length=None,
            scale=scale,
            mask=mask._view,
            window=None,
            precision=precision.get(),
            shortcut=masks.shortcut(q, k, v, mask, scale),
        )
        result = cl.Matrix(view)
    return result, *[None] * len(out[1:])


def _mask_node(node: Any) -> Any:
    return node.kwargs.get("attn_mask") or node.kwargs.get("attn_bias") or node.args[3]


def _causal_from_the_first(q: Any, k: Any, v: Any, mask: Any, scale: Any) -> cl.Matrix:
    """Lines up the first query with the first key, where `cl.attention` lines up the last."""
    if mask is not None:
        mask = cl.broadcast_to(mask, (*q.shape[:-1], k.shape[-2]))

    def attend(queries: slice, keys: slice, causal: bool) -> cl.Matrix:
        operands = q[..., queries, :], k[..., keys, :], v[..., keys, :]
        part = None if mask is None else mask[..., queries, keys]
        return cl.attention(
            *operands, causal=causal, mask=part, scale=scale, precision=precision.get()
        )

    square = slice(min(q.shape[-2], k.shape[-2]))
    result = attend(square, square, True)
    if result.shape[-2] < q.shape[-2]:
        result = cl.concat([result, attend(slice(square.stop, None), square, False)], -2)
    return result


@operator("_scaled_dot_product_flash_attention.default")
def _flash(
    out: Any,
    q: Any,
    k: Any,
    v: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *_: Any,
    scale: Any = None,
) -> Any:
    """Of PyTorch's operators, only this one lines up the last query with the last key."""
    _require_plain_attention(out, dropout_p)
    result = cl.attention(q, k, v, causal=is_causal, scale=scale, precision=precision.get())
    return result, *[None] * len(out[1:])


@operator("_scaled_dot_product_flash_attention_for_cpu")
def _flash_for_cpu(
    out: Any,
    q: Any,
    k: Any,
    v: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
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
