"""The layers of neural networks. 16-bit inputs are computed in float32."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_operand, as_view, as_views
from cuelist.ops.attention import record as attending
from cuelist.ops.normalization import record as normalization


def softmax(x: Any, axis: int = -1) -> Matrix:
    """exp(x) over its sum along `axis`, without overflow."""
    return Matrix(normalization.softmax(as_view(x), axis))


def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5) -> Matrix:
    """(x - mean) / sqrt(variance + eps) * weight + bias on the last axis. Either may be None."""
    return _norm("layer_norm", x, weight, bias, eps)


def rms_norm(x: Any, weight: Any, eps: float = 1e-5) -> Matrix:
    """x / sqrt(mean(x * x) + eps) * weight on the last axis. The weight may be None."""
    return _norm("rms_norm", x, weight, None, eps)


def attention(
    q: Any, k: Any, v: Any, *, causal: bool = False, length: Any = None, scale: float | None = None
) -> Matrix:
    """softmax(q @ k.mT * scale) @ v on [..., heads, tokens, dim], without storing the scores.

    `k` and `v` may have fewer heads than `q`. `length`, a number or a 0-d matrix, is how many keys
    count. `causal` lines the last query up with the last key that counts.
    """
    queries, keys, values = as_views(q, k, v)
    counted = None if length is None else as_operand(length, queries.runtime)
    return Matrix(attending.attention(queries, keys, values, bool(causal), counted, scale))


def _norm(kind: str, x: Any, weight: Any, bias: Any, eps: float) -> Matrix:
    view, *given = as_views(x, *(value for value in (weight, bias) if value is not None))
    scale = None if weight is None else given[0]
    return Matrix(normalization.norm(kind, view, scale, None if bias is None else given[-1], eps))
