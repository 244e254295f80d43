"""Attention's backward pass on matrices, and as a plain float64 formula, a query at a time."""

from types import SimpleNamespace

import numpy as np

import cuelist as cl
from cuelist.ops.attention.backward import attention_backward
from cuelist.ops.attention.composed import composed_backward
from cuelist.ops.attention.record import attention_with_log_sum_exp

DEFAULTS = {"causal": False, "length": None, "scale": None, "mask": None, "window": None}


def _recorded(function, operands, options):
    options = {**DEFAULTS, "precision": "fp32", **options}
    views = {name: x._view if isinstance(x, cl.Matrix) else x for name, x in options.items()}
    results = function(*[x._view for x in operands], **views)
    return [cl.Matrix(view) for view in results if view is not None]


def forward(q, k, v, **options):
    """The result and the log-sum-exp."""
    return _recorded(attention_with_log_sum_exp, (q, k, v), options)


def backward(q, k, v, result, log_sum_exp, gradient, **options):
    return _recorded(attention_backward, (q, k, v, result, log_sum_exp, gradient), options)


def composed(q, k, v, gradient, **options):
    return _recorded(composed_backward, (q, k, v, gradient), options)


def _index_in(array, index):
    """Where an index of the broadcast array lies in the array itself."""
    own = index[len(index) - array.ndim :] if array.ndim else ()
    return tuple(i if n > 1 else i * 0 for i, n in zip(own, array.shape, strict=True))


@np.errstate(invalid="ignore", over="ignore")
def reference(q, k, v, gradient, *, causal=False, length=None, scale=None, mask=None, window=None):
    """The result, the log-sum-exp, and `gradients`, which are those of q, k, v and the mask."""
    q, k, v, gradient = (np.asarray(x).astype(np.float64) for x in (q, k, v, gradient))
    (heads, queries, dim), keys = q.shape[-3:], k.shape[-2]
    scale = dim**-0.5 if scale is None else scale
    lengths = np.asarray(keys if length is None else length)
    mask = np.asarray(True if mask is None else mask)
    added = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(np.float64)
    of_q, of_k, of_v, of_mask = gradients = [np.zeros(x.shape) for x in (q, k, v, added)]
    result, log_sum_exp = np.zeros(gradient.shape), np.full(gradient.shape[:-1], -np.inf)
    for at in np.ndindex(log_sum_exp.shape):
        *sequence, head, query = at
        end = int(lengths[_index_in(lengths, sequence)]) - (queries - 1 - query if causal else 0)
        row = np.broadcast_to(added, (*log_sum_exp.shape, keys))[at]
        seen = np.arange(max(end - (window or keys), 0), max(end, 0))
        seen = seen[row[seen] != -np.inf]
        if not len(seen):
            continue
        rows = (*sequence, head // (heads // k.shape[-3]), seen)
        in_q, in_k, in_v = (_index_in(x[..., 0], i) for x, i in ((q, at), (k, rows), (v, rows)))
        scores = k[in_k] @ q[in_q] * scale + row[seen]
        weights = np.exp(scores - scores.max())
        log_sum_exp[at] = scores.max() + np.log(weights.sum())
        weights /= weights.sum()
        result[at] = weights @ v[in_v]
        of_scores = weights * (v[in_v] @ gradient[at] - result[at] @ gradient[at])
        of_q[in_q] += of_scores @ k[in_k] * scale
        of_k[in_k] += np.outer(of_scores, q[in_q]) * scale
        of_v[in_v] += np.outer(weights, gradient[at])
        if added.ndim:
            np.add.at(of_mask, _index_in(added, (*at, seen)), of_scores)
    return SimpleNamespace(result=result, log_sum_exp=log_sum_exp, gradients=gradients)
