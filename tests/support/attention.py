"""Attention as a plain float64 formula, a query at a time."""

import numpy as np


def reference(q, k, v, *, causal=False, length=None, scale=None, mask=None, window=None):
    q, k, v = (np.asarray(x).astype(np.float64) for x in (q, k, v))
    batch = np.broadcast_shapes(*(x.shape[:-3] for x in (q, k, v)))
    q, k, v = (np.broadcast_to(x, batch + x.shape[-3:]) for x in (q, k, v))
    (heads, queries, dim), keys = q.shape[-3:], k.shape[-2]
    lengths = np.broadcast_to(keys if length is None else np.asarray(length), batch)
    mask = np.asarray(True if mask is None else mask)
    added = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(np.float64)
    added = np.broadcast_to(added, (*q.shape[:-1], keys))
    result = np.zeros((*q.shape[:-1], v.shape[-1]))
    for at in np.ndindex(q.shape[:-1]):
        *sequence, head, query = at
        end = int(lengths[*sequence]) - (queries - 1 - query if causal else 0)
        seen = np.arange(max(end - (window or keys), 0), max(end, 0))
        seen = seen[added[at][seen] != -np.inf]
        if len(seen):
            rows = (*sequence, head // (heads // k.shape[-3]), seen)
            with np.errstate(invalid="ignore"):
                scores = k[rows] @ q[at] * (dim**-0.5 if scale is None else scale) + added[at][seen]
                weights = np.exp(scores - scores.max())
                result[at] = (weights[:, None] * v[rows]).sum(0) / weights.sum()
    return result
