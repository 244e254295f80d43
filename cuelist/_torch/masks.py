"""Lets attention skip the keys that a mask hides with a large negative number instead of -inf.

Such a key counts after all if its score makes up for the mask, or if it holds NaN. So the keys to
skip are found once for each mask, and each layer checks on the device that it may skip them.
"""

from contextvars import ContextVar
from math import inf
from typing import Any

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.checks import distinct
from cuelist.ops.attention.record import Shortcut

shared_masks: ContextVar[dict[Any, tuple[cl.Matrix, cl.Matrix]]] = ContextVar("shared_masks")

LEAST_GAP = 6e4  # PyTorch and transformers hide keys with -65504 or less
FEW_QUERIES = 16  # for these, the check would cost as much as attending to every key
# Two scores can close half of a gap, which leaves a weight of exactly zero, however they round.
SCORES_PER_GAP = 4


def shortcut(
    q: cl.Matrix, k: cl.Matrix, v: cl.Matrix, mask: cl.Matrix, scale: float | None
) -> Shortcut | None:
    """For attention that is not causal, where each query sees the best key of its mask's row."""
    if mask.dtype == cl.bool or q.shape[-2] <= FEW_QUERIES or not (k.size and v.size):
        return None
    kept, least_gap = kept_keys(mask)
    query, key, value = (widened(abs(distinct(x)).max()) for x in (q, k, v))
    dim = q.shape[-1]
    largest_score = query * key * (dim * abs(dim**-0.5 if scale is None else scale))
    is_exact = (SCORES_PER_GAP * largest_score < least_gap) & cl.isfinite(value)
    return Shortcut(kept._view, is_exact._view)


def kept_keys(mask: cl.Matrix) -> tuple[cl.Matrix, cl.Matrix]:
    """The mask with -inf for keys far below the best of their row, and the least of those gaps."""
    known, identity = shared_masks.get(), (mask._view.buffer, mask._view.layout)
    if identity not in known:
        entries = distinct(mask)
        gaps = widened(entries.max(-1, keepdims=True)) - widened(entries)
        is_far = gaps > LEAST_GAP
        known[identity] = cl.where(is_far, -inf, entries), cl.where(is_far, gaps, inf).min()
    return known[identity]
