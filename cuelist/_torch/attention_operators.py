"""Defines the operators `cuelist::attention` and `cuelist::attention_backward` in PyTorch.

q, k and v are [batch, heads, tokens, dim], and k and v may have fewer heads than q. The mask is
bool or float, and broadcasts to the scores. `is_causal` lines up the first query with the first
key. With dropout, `seed` is a 0-d int64. The log-sum-exp is -inf for a query that sees no key.

`attention_calls` puts these operators into graphs, and `attention` lowers them. The implementations
here serve only a node that stays in PyTorch. They store all the scores.
"""

from math import inf, prod, sqrt
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from cuelist._torch.values import widened_tensor
from cuelist.ops.attention.dropout import is_kept, kept_factor

_library = torch.library.Library("cuelist", "FRAGMENT")
_library.define(
    "attention(Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? seed, float dropout_p, "
    "bool is_causal, float? scale) -> (Tensor result, Tensor log_sum_exp)"
)
_library.define(
    "attention_backward(Tensor gradient, Tensor q, Tensor k, Tensor v, Tensor? mask, "
    "Tensor result, Tensor log_sum_exp, Tensor? seed, float dropout_p, bool is_causal, "
    "float? scale) -> (Tensor, Tensor, Tensor)"
)
attention = torch.ops.cuelist.attention.default
attention_backward = torch.ops.cuelist.attention_backward.default


def size_hint(size: Any) -> float:
    """Return a size's value in the call that is being traced. This adds no guard."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    return inf if hint is None else int(hint)


def memory_order(x: Tensor) -> list[int]:
    """Return the axes from the outermost in memory to the innermost. Broadcast ones come first."""
    return sorted(range(x.ndim), key=lambda axis: -(size_hint(x.stride(axis)) or inf))


def masked_scores(
    q: Tensor, k: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    """Return the scores in float32 or float64, with -inf for hidden keys. Heads are not grouped."""
    scores = widened_tensor(q) @ widened_tensor(k).mT * _scale_factor(scale, q)
    if mask is not None:
        scores = scores.where(mask, -inf) if mask.dtype == torch.bool else scores + mask
    if is_causal:
        queries, keys = (torch.arange(n, device=q.device) for n in scores.shape[-2:])
        scores = scores.where(keys <= queries[:, None], -inf)
    return scores


def with_heads_of(q: Tensor, x: Tensor) -> Tensor:
    """Repeat each head of k or v for all the heads of q that share it."""
    return x.repeat_interleave(q.shape[-3] // x.shape[-3], -3)


def _scale_factor(scale: float | None, q: Tensor) -> float:
    """A symbolic dim becomes a constant, or PyTorch would compute the factor in CPU tensors."""
    return 1 / sqrt(max(int(q.shape[-1]), 1)) if scale is None else scale


def _empty_in_order_of(x: Tensor, dim: int) -> Tensor:
    """A model that transposed its heads out of [batch, tokens, heads, dim] gets that order back."""
    order = [axis for axis in memory_order(x) if axis != 3]
    return torch.empty_permuted((*x.shape[:3], dim), (*order, 3), dtype=x.dtype, device=x.device)


def _empty_results(q: Tensor, k: Tensor, v: Tensor, mask: Any, *_: Any) -> tuple[Tensor, Tensor]:
    if mask is not None:
        mask.expand(*q.shape[:3], k.shape[2])  # raises if it does not broadcast to the scores
    wide = torch.promote_types(q.dtype, torch.float32)
    return _empty_in_order_of(q, v.shape[3]), q.new_empty(q.shape[:3], dtype=wide)


def _empty_gradients(gradient: Tensor, q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Any:
    return tuple([_empty_in_order_of(x, x.shape[3]) for x in (q, k, v)])


def _weights(scores: Tensor) -> Tensor:
    return scores.softmax(-1).masked_fill(scores == -inf, 0)


def _dropout_factors(weights: Tensor, seed: Tensor | None, probability: float) -> Any:
    if not probability:
        return 1
    coordinates = [
        torch.arange(extent, device=weights.device).view(-1, *[1] * (3 - axis))
        for axis, extent in enumerate(weights.shape)
    ]
    kept: Any = is_kept(
        lambda name, a, b: getattr(torch, name)(a, b), probability, seed, *coordinates
    )
    return kept.to(weights.dtype) * kept_factor(probability)


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    result, log_sum_exp = _empty_results(q, k, v, mask)
    scores = masked_scores(q, with_heads_of(q, k), mask, is_causal, scale)
    weights = _weights(scores) * _dropout_factors(scores, seed, dropout_p)
    result.copy_(weights @ widened_tensor(with_heads_of(q, v)))
    return result, log_sum_exp.copy_(scores.logsumexp(-1))


def _differentiate(
    gradient: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    result: Tensor,
    log_sum_exp: Tensor,
    seed: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> tuple[Tensor, ...]:
    """ops/attention/backward.py has the formulas."""
    keys, values = (widened_tensor(with_heads_of(q, x)) for x in (k, v))
    weights = _weights(masked_scores(q, keys, mask, is_causal, scale))
    factors = _dropout_factors(weights, seed, dropout_p)
    of_weights = widened_tensor(gradient) @ values.mT * factors
    deltas = (weights * of_weights).sum(-1, keepdim=True)
    of_products = weights * (of_weights - deltas) * _scale_factor(scale, q)
    of_q, of_k, of_v = _empty_gradients(gradient, q, k, v)

    def summed_over_groups(x: Tensor) -> Tensor:
        return x.unflatten(1, (k.shape[1], -1)).sum(2)

    return (
        of_q.copy_(of_products @ keys),
        of_k.copy_(summed_over_groups(of_products.mT @ widened_tensor(q))),
        of_v.copy_(summed_over_groups((weights * factors).mT @ widened_tensor(gradient))),
    )


def _save_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    q, k, v, mask, seed, *ctx.options = inputs
    ctx.save_for_backward(q, k, v, mask, *output, seed)
    ctx.mark_non_differentiable(output[1])


def _backward(ctx: Any, gradient: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    return *attention_backward(gradient, *ctx.saved_tensors, *ctx.options), *[None] * 5


def _forward_flops(q: Any, k: Any, v: Any, *_: Any, **__: Any) -> Any:
    """PyTorch passes the tensors' shapes. Its partitioner weighs recomputation by the result."""
    return 2 * prod(q[:3]) * k[2] * (k[3] + v[3])


def _backward_flops(gradient: Any, q: Any, k: Any, v: Any, *_: Any, **__: Any) -> Any:
    return 2 * prod(q[:3]) * k[2] * (3 * k[3] + 2 * v[3])


_library.impl("attention", _attend, "CompositeExplicitAutograd")
_library.impl("attention_backward", _differentiate, "CompositeExplicitAutograd")
torch.library.register_fake(attention, _empty_results, lib=_library)
torch.library.register_fake(attention_backward, _empty_gradients, lib=_library)
torch.library.register_autograd(
    attention, _backward, setup_context=_save_for_backward, lib=_library
)
register_flop_formula(attention.overloadpacket)(_forward_flops)
register_flop_formula(attention_backward.overloadpacket)(_backward_flops)
