"""Computes attention in NumPy. The CPU device runs this in place of a kernel."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.errors import bad_device_index
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Region
from cuelist.ops.attention.dropout import is_kept, kept_factor
from cuelist.ops.attention.problem import AttentionProblem

HOST_SCORES = 1 << 22  # the CPU takes as many queries at a time as give this many scores


class QueryChunk(NamedTuple):
    """Some queries of some sequences, with their scores for the keys that any of them may see.

    `queries` and `keys` index arrays of the shape [batch, key heads, group, tokens, ...]. The
    scores are scaled and masked, and are -inf for a hidden key.
    """

    queries: tuple[slice, ...]
    keys: tuple[slice, ...]
    scores: Array
    values: Array  # of those keys, in the type of the scores


def attend(problem: AttentionProblem, scale_number: int, frame: Frame) -> tuple[Array, Array]:
    """Return the result, as [batch, heads, queries, dim], and each query's log-sum-exp.

    The scale is the scalar with the number `scale_number`.
    """
    q, k, v = (grouped(problem, frame, region) for region in (problem.q, problem.k, problem.v))
    result = np.zeros((*q.shape[:-1], problem.value_dim), dtypes.arithmetic_type(problem.dtype))
    log_sum_exp = np.full(q.shape[:-1], -np.inf, result.dtype)
    scale = frame.scalar(scale_number, result.dtype)
    for queries, keys, scores, values in chunks(problem, frame, q, k, v, scale):
        weights, totals, maxima = exponentials(scores)
        if problem.seed:
            weights *= dropout_factors(problem, frame, queries, keys)
        result[queries] = weighted_sums(weights, scores, values) / totals
        log_sum_exp[queries] = (maxima + np.log(totals))[..., 0]
    shape = problem.q.layout.shape[:3]
    return result.reshape(*shape, -1), log_sum_exp.reshape(shape)


def grouped(problem: AttentionProblem, frame: Frame, region: Region) -> Array:
    """Return an operand as [batch, key heads, group, tokens, dim]. In k and v, a group is one."""
    batch, _, tokens, dim = region.layout.shape
    return frame.array(region).reshape(batch, problem.k.layout.shape[1], -1, tokens, dim)


def chunks(
    problem: AttentionProblem, frame: Frame, q: Array, k: Array, v: Array, scale: Array
) -> Iterator[QueryChunk]:
    """Yield the scores of the grouped q and k, a few queries at a time.

    A chunk is left out if causality and the length hide all keys from it.
    """
    wide, window = dtypes.arithmetic_type(problem.dtype), problem.most_keys
    region = problem.mask
    if problem.shortcut and frame.array(problem.shortcut[1]):
        region = problem.shortcut[0]
    mask = grouped(problem, frame, region) if region else None
    for sequences, length in _lengths(problem, frame):
        heads = (sequences, slice(None), slice(None))
        used_keys, values = (x[*heads, :length].astype(wide, copy=False) for x in (k, v))
        step = max(1, HOST_SCORES // (prod(q[heads].shape[:3]) * max(length, 1)))
        for start in range(0, problem.queries, step):
            queries, keys = slice(start, start + step), slice(0, length)
            if problem.causal:
                ends = np.arange(problem.queries)[queries, None] + 1 + length - problem.queries
                keys = slice(max(ends.min() - window, 0), max(ends.max(), 0))
            if keys.start >= keys.stop:
                continue
            scores = q[*heads, queries].astype(wide, copy=False) @ used_keys[..., keys, :].mT
            scores *= scale
            if mask is not None:
                _apply_mask(scores, mask[*heads, queries, keys])
            if problem.causal:
                numbers = np.arange(keys.start, keys.stop)
                np.copyto(scores, -np.inf, where=(numbers >= ends) | (numbers < ends - window))
            yield QueryChunk((*heads, queries), (*heads, keys), scores, values[..., keys, :])


def dropout_factors(
    problem: AttentionProblem, frame: Frame, queries: tuple[slice, ...], keys: tuple[slice, ...]
) -> Array:
    """Return the factors by which dropout multiplies the weights of a `QueryChunk`."""
    assert problem.seed
    batch, heads = (np.arange(n, dtype=np.int64) for n in problem.q.layout.shape[:2])

    def apply(name: str, a: Any, b: Any) -> Any:
        return getattr(np, name)(a, b)

    kept = is_kept(
        apply,
        problem.dropout,
        frame.array(problem.seed),
        batch[queries[0]].reshape(-1, 1, 1, 1, 1),
        heads.reshape(-1, problem.heads_per_key_head, 1, 1),
        np.arange(problem.queries, dtype=np.int64)[queries[-1], None],
        np.arange(problem.capacity, dtype=np.int64)[keys[-1]],
    )
    factors: Array = kept * dtypes.arithmetic_type(problem.dtype).type(kept_factor(problem.dropout))
    return factors


def exponentials(scores: Array) -> tuple[Array, Array, Array]:
    """Return exp(scores - maxima), its totals and the maxima. With no key seen, the total is 1."""
    maxima = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(maxima == -np.inf, 0, maxima))
    return weights, np.where(maxima == -np.inf, 1, weights.sum(-1, keepdims=True)), maxima


def weighted_sums(weights: Array, scores: Array, values: Array) -> Array:
    """Return weights @ values. A term whose score is -inf is left out, even if its value is NaN.

    An infinite value that is not left out counts with its own sign, whatever its weight.
    """
    sums: Array = weights @ values
    if not np.isfinite(sums).all():
        sums = weights @ np.where(np.isfinite(values), values, 0)
        is_seen = (scores != -np.inf).astype(sums.dtype)
        for infinity in (np.inf, -np.inf):  # NaN counts as both, and their sum is NaN again
            sums[is_seen @ (np.isnan(values) | (values == infinity)) > 0] += infinity
    return sums


def _lengths(problem: AttentionProblem, frame: Frame) -> list[tuple[slice, int]]:
    """Return slices of the batch, each with its number of keys. Report lengths out of range."""
    lengths = frame.array(problem.length).tolist() if problem.length else [problem.capacity]
    for number, length in enumerate(lengths):
        if not 0 <= length <= problem.capacity:
            frame.fail(bad_device_index(length, problem.capacity))
            lengths[number] = 0
    if len(set(lengths)) == 1:
        return [(slice(None), lengths[0])]
    return [(slice(number, number + 1), length) for number, length in enumerate(lengths)]


def _apply_mask(scores: Array, mask: Array) -> None:
    if mask.dtype != dtypes.boolean:
        mask = mask.astype(scores.dtype, copy=False)
        scores += mask
        mask = mask != -np.inf
    np.copyto(scores, -np.inf, where=~mask)
