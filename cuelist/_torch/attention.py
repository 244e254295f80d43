"""The entries for our attention operators, and for those of PyTorch that a model calls by name."""

from math import inf
from typing import Any

import cuelist as cl
from cuelist._torch import attention_operators, masks  # noqa: F401 (it defines the operators)
from cuelist._torch.checks import distinct
from cuelist._torch.layers import precision
from cuelist._torch.table import operator
from cuelist._torch.values import Expected, Unsupported
from cuelist.engine.layout import Shape
from cuelist.ops.attention.backward import attention_backward
from cuelist.ops.attention.dropout import Dropout
from cuelist.ops.attention.record import attention, attention_with_log_sum_exp


@operator("cuelist.attention")
def _attention(
    out: Any,
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    seed: Any,
    dropout_p: float,
    is_causal: bool,
    scale: Any,
) -> Any:
    options = _options(q, k, mask, seed, dropout_p, is_causal, scale)
    if mask is not None and mask.size and not is_causal:
        options["shortcut"] = masks.shortcut(q, k, v, mask, scale)
    operands = q._view, k._view, v._view
    if out[1] is None:  # the result can then take an epilogue, which also gives it its strides
        return cl.Matrix(attention(*operands, **options)), None
    results = attention_with_log_sum_exp(*operands, **options, axis_order=_axis_order(out[0]))
    return [cl.Matrix(view) for view in results]


@operator("cuelist.attention_backward")
def _attention_backward(
    out: Any,
    gradient: Any,
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    result: Any,
    log_sum_exp: Any,
    seed: Any,
    dropout_p: float,
    is_causal: bool,
    scale: Any,
) -> Any:
    gradients = attention_backward(
        *[x._view for x in (q, k, v, result, log_sum_exp, gradient)],
        **_options(q, k, mask, seed, dropout_p, is_causal, scale),
        axis_orders=[_axis_order(part) for part in out],
    )
    return [cl.Matrix(view) for view in gradients[:3]]


def _options(
    q: Any, k: Any, mask: Any, seed: Any, dropout_p: float, is_causal: bool, scale: Any
) -> dict[str, Any]:
    """PyTorch lines up the first query with the first key, where our kernels line up the last."""
    queries, keys, length = q.shape[-2], k.shape[-2], None
    if is_causal and queries < keys:
        length = queries  # no query sees the other keys
    elif is_causal and queries > keys:
        numbers = cl.arange(queries, engine=q.engine)
        is_seen, is_causal = numbers[:keys] <= numbers[:, None], False
        if mask is None:
            mask = is_seen
        elif mask.dtype == cl.bool:
            mask = is_seen & distinct(mask)
        else:
            mask = cl.where(is_seen, distinct(mask), -inf)
    return {
        "causal": is_causal,
        "length": length,
        "scale": scale,
        "mask": None if mask is None else mask._view,
        "window": None,
        "precision": precision.get(),
        "dropout": Dropout(dropout_p, seed._view) if dropout_p else None,
    }


def _axis_order(out: Expected | None) -> Shape | None:
    """Return the order in memory that PyTorch expects, so that the kernel can store it that way."""
    if out is None:
        return None
    strides = out.layout.strides
    return *sorted(range(3), key=lambda axis: -strides[axis]), 3


def _require_plain_attention(out: Any, dropout: float) -> None:
    advice = "call scaled_dot_product_attention instead"
    if any(extra is not None for extra in out[1:]):
        raise Unsupported(f"its backward pass needs what PyTorch's kernel saves; {advice}")
    if dropout:
        raise Unsupported(f"it has dropout; {advice}")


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
    _require_plain_attention(out, dropout_p)
    result, _unused = _attention(out, q, k, v, bias, None, 0.0, is_causal, scale)
    return result, *[None] * len(out[1:])
