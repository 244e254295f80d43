"""The derivative of attention, composed of products and a softmax. It stores the scores.

With S = scale Q Kᵀ + mask, P = softmax(S) and O = P V, and with G the cotangent of O:

    dV = Pᵀ G      dS = P (G Vᵀ - rowsum(G O))      dQ = scale dS K      dK = scale dSᵀ Q

The heads of q that share one of k are taken as more rows, so that the products sum over them.
"""

from collections.abc import Sequence
from functools import reduce
from math import inf
from operator import and_

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Step
from cuelist.ops.attention.operation import Attention
from cuelist.ops.derivatives.rule import RESULT, Backward, Cotangent, Rule
from cuelist.ops.derivatives.tensor import Tensor, where
from cuelist.ops.normalization.record import softmax


def _visible(
    operation: Attention, q: Tensor, keys: int, length: Tensor | None, mask: Tensor | None
) -> Tensor | None:
    """Return which keys each query sees, broadcast to four axes, or None if it sees them all."""
    queries, numbers = q.shape[2], q.arange(keys).reshape(1, 1, 1, keys)
    count = keys if length is None else length.astype(dtypes.int64).reshape(q.shape[0], 1, 1, 1)
    conditions = [] if length is None else [numbers < count]
    if operation.causal:
        own_keys = q.arange(queries).with_axis(1) - queries + count
        conditions.append(numbers <= own_keys)
        if operation.window is not None:
            conditions.append(numbers > own_keys - operation.window)
    if mask is not None:
        conditions.append(mask if mask.dtype == dtypes.boolean else mask != -inf)
    return reduce(and_, conditions) if conditions else None


def _attention(backward: Backward) -> Sequence[Cotangent]:
    operation: Attention = backward.operation
    values, wanted, precision = backward.values, backward.wanted, operation.precision
    q, k, v, g = (x.widened() for x in (values[0], values[1], values[2], backward.cotangent))
    (batch, heads, queries, _), (_, key_heads, keys, _) = q.shape, k.shape
    scale, mask_number = backward.scalar(0, q.dtype), 3 + operation.has_length
    mask = None
    if operation.has_mask:
        mask = values[mask_number].without_repeats(backward.step.reads[mask_number])
    visible = _visible(operation, q, keys, values[3] if operation.has_length else None, mask)

    def grouped(x: Tensor) -> Tensor:
        return x.reshape(batch, key_heads, heads // key_heads * queries, x.shape[3])

    def by_head(x: Tensor) -> Tensor:
        return x.reshape(batch, heads, queries, x.shape[3])

    # With a causal mask alone, each query sees its own key, and the last one sees all.
    is_plain = not (
        operation.has_length or operation.has_mask or operation.window or queries > keys
    )
    if visible is not None and not is_plain:
        # Keys that no query sees may hold anything, as the unused end of a cache does.
        by_any_query = visible.reduce("any", 2).broadcast((batch, heads, 1, keys))
        is_used = by_any_query.reshape(batch, key_heads, heads // key_heads, keys).reduce("any", 2)
        k, v = where(is_used.mT, k, 0), where(is_used.mT, v, 0)

    g = g.reshape(batch, heads, queries, v.shape[3])
    scores = by_head(grouped(q).matmul(k.mT, precision)) * scale
    if mask is not None and mask.dtype != dtypes.boolean:
        scores = scores + mask.astype(q.dtype)
    if visible is not None:
        # A row of nothing but -inf would make the softmax NaN.
        hidden = -inf if is_plain else where(visible.reduce("any", 3), q.constant(-inf), 0)
        scores = where(visible, scores, hidden)
    weights = Tensor(softmax(scores.view, 3))
    if visible is not None and not is_plain:
        weights = where(visible, weights, 0)

    cotangents: list[Cotangent] = [None] * len(wanted)
    if wanted[2]:
        cotangents[2] = grouped(weights).mT.matmul(grouped(g), precision)
    totals = (g * values[RESULT].reshape(*g.shape).widened()).sum(3)
    of_scores = weights * (by_head(grouped(g).matmul(v.mT, precision)) - totals)
    if wanted[0]:
        cotangents[0] = by_head(grouped(of_scores).matmul(k, precision)) * scale
    if wanted[1]:
        cotangents[1] = grouped(of_scores).mT.matmul(grouped(q), precision) * scale
    if mask is not None:
        cotangents[mask_number] = of_scores
    return cotangents


def _depends_on(step: Step, number: int) -> bool:
    """The two operands of a shortcut come last, and change no result."""
    assert isinstance(step.operation, Attention)
    return number < len(step.reads) - 2 * step.operation.has_shortcut


ATTENTION = Rule(_attention, lambda step, wanted: [*range(len(step.reads)), RESULT], _depends_on)
