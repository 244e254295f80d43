"""The layers of neural networks. 16-bit inputs are computed in float32."""

from typing import Any

import numpy as np

from cuelist._array.coercion import in_floats, widened
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, as_operand, as_view, as_views
from cuelist._functions.elementwise import exp, isfinite, log, where
from cuelist.engine.engine import check_precision
from cuelist.ops.attention import record as attending
from cuelist.ops.checks import check_axis, flag
from cuelist.ops.normalization import record as normalization


def softmax(x: Any, axis: int = -1) -> Matrix:
    """exp(x) over its sum along `axis`, without overflow."""
    return Matrix(normalization.softmax(as_view(x), axis))


def logsumexp(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """log(sum(exp(x))), without overflow."""
    x = in_floats(x)
    if x.size == 0:
        return log(exp(x).sum(axis, keepdims=keepdims))
    peak = _finite_peak(widened(x), axis)
    logs = log(exp(widened(x) - peak).sum(axis, keepdims=keepdims))
    return (logs + peak.reshape(logs.shape)).astype(x.dtype, copy=False)


def log_softmax(x: Any, axis: int = -1) -> Matrix:
    """log(softmax(x)), without overflow or underflow."""
    axis = check_axis(axis, (x := in_floats(x)).ndim)
    shifted = widened(x) - _finite_peak(widened(x), axis) if x.size else widened(x)
    return (shifted - log(exp(shifted).sum(axis, keepdims=True))).astype(x.dtype, copy=False)


def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5) -> Matrix:
    """(x - mean) / sqrt(variance + eps) * weight + bias on the last axis. Either may be None."""
    return _norm("layer_norm", x, weight, bias, eps)


def rms_norm(x: Any, weight: Any, eps: float = 1e-5) -> Matrix:
    """x / sqrt(mean(x * x) + eps) * weight on the last axis. The weight may be None."""
    return _norm("rms_norm", x, weight, None, eps)


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    length: Any = None,
    scale: float | None = None,
    mask: Any = None,
    window: int | None = None,
    precision: str | None = None,
) -> Matrix:
    """softmax(q @ k.mT * scale + mask) @ v on [..., heads, tokens, dim]. No scores are stored.

    `k` and `v` may have fewer heads than `q`. `length` is how many keys count: a number, or a
    matrix with one for each sequence. `causal` lines the last query up with the last key that
    counts, and with a `window` a query sees at most that many keys. Where a bool `mask` is true, a
    key takes part. A query that is left with no key gives zeros.
    """
    queries, keys, values, *masks = as_views(q, k, v, *([] if mask is None else [mask]))
    runtime = queries.runtime
    length = as_number(length) if isinstance(length, np.integer) else length
    return Matrix(
        attending.attention(
            queries,
            keys,
            values,
            causal=flag(causal, "causal"),
            length=None if length is None else as_operand(length, Matrix(queries)),
            scale=scale,
            mask=masks[0] if masks else None,
            window=window,
            precision=runtime.precision if precision is None else check_precision(precision),
        )
    )


def _finite_peak(x: Matrix, axis: Any) -> Matrix:
    peak = x.max(axis, keepdims=True)
    return where(isfinite(peak), peak, 0)


def _norm(kind: str, x: Any, weight: Any, bias: Any, eps: float) -> Matrix:
    view, *given = as_views(x, *(value for value in (weight, bias) if value is not None))
    scale = None if weight is None else given[0]
    return Matrix(normalization.norm(kind, view, scale, None if bias is None else given[-1], eps))
