"""Stand-ins for PyTorch's attention functions, which call `cuelist::attention` while it traces.

`attention_rewrite` puts them into Dynamo's graphs. Dynamo has called the real functions on fake
tensors by then, so bad arguments have already raised PyTorch's own errors.
"""

from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from cuelist._torch.attention_operators import (
    attention,
    masked_scores,
    size_hint,
    with_heads_of,
)
from cuelist._torch.seeds import draw_seeds
from cuelist._torch.values import widened_tensor
from cuelist.engine.limits import MAX_HEAD_SIZE

FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    tensors = [x for x in (query, key, value, attn_mask) if x is not None]
    if not (all(map(_is_ordinary, tensors)) and query.dtype in FLOATS and 0 <= dropout_p <= 1):
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    q, k, v, mask = (_autocast(x) for x in (query, key, value, attn_mask))
    # PyTorch's own operator takes these as constants too, so Dynamo already guards their values.
    options = float(dropout_p), bool(is_causal), None if scale is None else float(scale)
    is_fused = _suits_operator(q, k, v, mask)
    if enable_gqa and not (is_fused and k.shape[-3] == v.shape[-3]):
        k, v = with_heads_of(q, k), with_heads_of(q, v)
    return (_fused if is_fused else _decomposed)(q, k, v, mask, *options)


def lower_right_attention(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float, scale: float | None
) -> Any:
    """Causal attention that lines up the last query with the last key. Heads may be grouped."""
    queries, keys = (torch.arange(-x.shape[-2], 0, device=q.device) for x in (q, k))
    return _fused(q, k, v, keys <= queries[:, None], float(dropout_p), False, scale)


def _calling_our_attention(function: Any) -> Any:
    """Return a copy of one of PyTorch's functions, so nothing changes for its other callers."""
    names = function.__globals__ | {"scaled_dot_product_attention": scaled_dot_product_attention}
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    names[function.__name__] = copy  # under a torch function mode, it calls itself by this name
    return copy


_multi_head_attention = _calling_our_attention(functional.multi_head_attention_forward)


def multi_head_attention(*arguments: Any, **options: Any) -> Any:
    """A graph finds a function by its name, and the copy still has that of the original."""
    return _multi_head_attention(*arguments, **options)


def _is_ordinary(x: Tensor) -> bool:
    """Nested tensors, and subclasses such as DTensor, have rules only for PyTorch's operators."""
    return x.layout == torch.strided and not x.is_nested and not is_traceable_wrapper_subclass(x)


def _autocast(x: Any) -> Any:
    if x is None or not x.is_floating_point() or x.dtype == torch.float64:
        return x
    kind = x.device.type
    is_enabled = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return x.to(torch.get_autocast_dtype(kind)) if is_enabled else x


def _suits_operator(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
    """Our operator has no gradient for a mask, and no rules for `torch.func` or dual tensors."""
    return not (
        (mask is not None and mask.requires_grad and torch.is_grad_enabled())
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or any(size_hint(x.shape[-1]) > MAX_HEAD_SIZE for x in (k, v))
        or any(size_hint(extent) == 0 for x in (q, k, v) for extent in x.shape)
    )


def _decomposed(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> Tensor:
    """Attention from plain operators. As in PyTorch, 16-bit floats are widened throughout."""
    with torch._C._DisableAutocast():
        weights = torch._safe_softmax(masked_scores(q, k, mask, is_causal, scale), -1)
        if dropout_p:
            weights, _ = torch.native_dropout(weights, dropout_p, True)
        return (weights @ widened_tensor(v)).to(q.dtype)


def _fused(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> Any:
    """Bring operands of any rank to [batch, heads, tokens, dim], and call our operator."""
    rank = max(x.ndim for x in (q, k, v, mask) if x is not None)
    q, k, v = (_with_rank(x, max(rank, 4)) for x in (q, k, v))
    batch = torch.broadcast_shapes(*[x.shape[:-3] for x in (q, k, v)])
    (key_heads,) = torch.broadcast_shapes(k.shape[-3:-2], v.shape[-3:-2])
    heads = key_heads if _is_one(q.shape[-3]) else q.shape[-3]
    q = _with_one_batch_axis(q, batch, heads)
    k, v = (_with_one_batch_axis(x, batch, key_heads) for x in (k, v))
    if mask is not None:
        mask = _with_rank(mask, max(rank, 4))
        if rank > 4:
            is_shared = all(map(_is_one, mask.shape[:-3]))
            mask = _with_one_batch_axis(
                mask, mask.shape[:-3] if is_shared else batch, mask.shape[-3]
            )
    seed = draw_seeds(1, q.device)[0] if dropout_p else None
    result, _ = attention(q, k, v, mask, seed, dropout_p, is_causal, scale)
    if rank > 4:
        return result.unflatten(0, batch)
    return result if rank == 4 else result[(0,) * (4 - rank)]


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.ndim == rank else x[(None,) * (rank - x.ndim)]


def _with_one_batch_axis(x: Tensor, batch: Any, heads: int) -> Tensor:
    leading = (*batch, heads)
    if any(_is_one(own) and not _is_one(n) for own, n in zip(x.shape[:-2], leading, strict=True)):
        x = x.expand(*leading, -1, -1)
    return x.flatten(0, -4)


def _is_one(size: Any) -> bool:
    return bool(statically_known_true(size == 1))
