"""Computes attention in NumPy. The CPU device runs this in place of a kernel."""

from math import prod

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.errors import bad_device_index
from cuelist.engine.ir.launch import Frame
from cuelist.ops.attention.problem import AttentionProblem

HOST_SCORES = 1 << 22  # the CPU takes as many queries at a time as give this many scores


def attend(problem: AttentionProblem, scale_number: int, frame: Frame) -> Array:
    """Return the result as [batch, heads, queries, dim]. The scale is scalar `scale_number`."""
    wide = dtypes.arithmetic_type(problem.dtype)
    q, k, v = (frame.array(region) for region in (problem.q, problem.k, problem.v))
    grouped = (len(q), k.shape[1], problem.heads_per_key_head, problem.queries, -1)
    region = problem.mask
    if problem.shortcut and frame.array(problem.shortcut[1]):
        region = problem.shortcut[0]
    mask = frame.array(region).reshape(grouped) if region else None
    result = np.zeros((*q.shape[:3], problem.value_dim), wide)
    for sequences, length in _lengths(problem, frame):
        _attend_to_all(
            problem,
            q.reshape(grouped)[sequences].astype(wide, copy=False),
            k[sequences, :, None, :length].astype(wide, copy=False),
            v[sequences, :, None, :length].astype(wide, copy=False),
            None if mask is None else mask[sequences],
            frame.scalar(scale_number, wide),
            result.reshape(grouped)[sequences],
        )
    return result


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


def _attend_to_all(
    problem: AttentionProblem,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    scale: Array,
    result: Array,
) -> None:
    """Fill `result` for sequences of one length, taking a chunk of the queries at a time."""
    length, window = k.shape[-2], problem.most_keys
    step = max(1, HOST_SCORES // (prod(q.shape[:3]) * max(length, 1)))
    for start in range(0, problem.queries, step):
        queries, keys = slice(start, start + step), slice(0, length)
        if problem.causal:
            ends = np.arange(problem.queries)[queries, None] + 1 + length - problem.queries
            keys = slice(max(ends.min() - window, 0), max(ends.max(), 0))
        if keys.start >= keys.stop:
            continue
        scores = q[..., queries, :] @ k[..., keys, :].mT * scale
        if mask is not None:
            part = mask[..., queries, keys]
            if part.dtype != dtypes.boolean:
                part = part.astype(scores.dtype, copy=False)
                scores += part
                part = part != -np.inf
            np.copyto(scores, -np.inf, where=~part)
        if problem.causal:
            numbers = np.arange(keys.start, keys.stop)
            np.copyto(scores, -np.inf, where=(numbers >= ends) | (numbers < ends - window))
        result[..., queries, :] = _weighted_mean(scores, v[..., keys, :])


def _weighted_mean(scores: Array, values: Array) -> Array:
    """Return softmax(scores) @ values. A key that scores -inf is left out, even if it holds NaN."""
    maxima = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(maxima == -np.inf, 0, maxima))
    sums: Array = weights @ values
    if not np.isfinite(sums).all():
        sums = weights @ np.where(np.isfinite(values), values, 0)
        is_seen = (scores != -np.inf).astype(sums.dtype)
        for infinity in (np.inf, -np.inf):  # NaN counts as both, and their sum is NaN again
            sums[is_seen @ (np.isnan(values) | (values == infinity)) > 0] += infinity
    mean: Array = sums / np.where(maxima == -np.inf, 1, weights.sum(-1, keepdims=True))
    return mean
