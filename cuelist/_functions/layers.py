"""The layers of neural networks. 16-bit inputs are computed in float32."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cuelist._array.coercion import as_real_matrix, in_floats, is_under_gradient, widened
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, as_operand, as_view, as_views
from cuelist._functions.elementwise import exp, isfinite, log, where
from cuelist.engine.engine import check_precision
from cuelist.engine.runtime.runtime import View
from cuelist.ops.attention import record as attending
from cuelist.ops.checks import check_axis, flag
from cuelist.ops.normalization import record as normalization
from cuelist.ops.normalization.composite import LogSoftmax
from cuelist.ops.transforms.constructs import record_opaque
from cuelist.ops.transforms.markers import StopGradient, snapshot_of


def softmax(x: Any, axis: int = -1) -> Matrix:
    """Return ``exp(x)`` divided by its sum along an axis. Large values do not overflow.

    Parameters
    ----------
    x : array_like
        The scores.
    axis
        The axis along which the results add up to 1.

    Returns
    -------
    Matrix
        The shares, in the shape of ``x``. Floats keep their type, though 16-bit ones are computed
        in float32. Integers and bools give the engine's default float.

    Examples
    --------
    >>> cl.softmax([1000.0, 1000.0, -cl.inf]).round(2).tolist()
    [0.5, 0.5, 0.0]
    """
    return Matrix(normalization.softmax(as_view(x), axis))


def logsumexp(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Return ``log(sum(exp(x)))`` over some axes. Large values do not overflow.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.

    Returns
    -------
    Matrix
        The logarithms, which are ``-inf`` over an empty axis. The type is as for ``softmax``.

    Examples
    --------
    >>> round(float(cl.logsumexp([1000.0, 1000.0])), 2)
    1000.69
    """
    x = in_floats(as_real_matrix("logsumexp", x))
    if x.size == 0:
        return log(exp(x).sum(axis, keepdims=keepdims))
    peak = _finite_peak(widened(x), axis)
    logs = log(exp(widened(x) - peak).sum(axis, keepdims=keepdims))
    return (logs + peak.reshape(logs.shape)).astype(x.dtype, copy=False)


def log_softmax(x: Any, axis: int = -1) -> Matrix:
    """Return the logarithm of ``softmax``. It stays finite where a tiny share would round to 0.

    Parameters
    ----------
    x : array_like
        The scores.
    axis
        The axis along which the shares add up to 1.

    Returns
    -------
    Matrix
        The logarithms, in the shape of ``x``. The type is as for ``softmax``.

    Examples
    --------
    >>> cl.log_softmax([0.0, -1000.0]).tolist()
    [0.0, -1000.0]
    """
    x = in_floats(as_real_matrix("log_softmax", x))
    axis = check_axis(axis, x.ndim)
    (result,) = record_opaque(LogSoftmax(axis), partial(_log_softmax, axis), widened(x)._view)
    return Matrix(result).astype(x.dtype, copy=False)


def _log_softmax(axis: int, operands: Sequence[View]) -> list[View]:
    x = Matrix(operands[0])
    shifted = x - _finite_peak(x, axis) if x.size else x
    return [(shifted - log(exp(shifted).sum(axis, keepdims=True)))._view]


def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5) -> Matrix:
    """Give each row a mean of 0 and a variance of 1, and then scale and shift it.

    The result is ``(x - mean) / sqrt(variance + eps) * weight + bias``, where the mean and the
    variance are taken over the last axis. The variance divides by the length of that axis.

    Parameters
    ----------
    x : array_like
        The values, with at least one axis.
    weight, bias : array_like or None
        Vectors as long as the last axis of ``x``. None leaves that step out.
    eps
        A number, 0 or more, that keeps a constant row from dividing by zero.

    Returns
    -------
    Matrix
        The result, in the shape of ``x`` and the float type of arithmetic on the operands.
        16-bit floats are computed in float32.

    Examples
    --------
    >>> y = cl.layer_norm([[1.0, 3.0]], [2.0, 2.0], [10.0, 10.0])
    >>> cl.round(y).tolist()
    [[8.0, 12.0]]
    """
    return _norm("layer_norm", x, weight, bias, eps)


def rms_norm(x: Any, weight: Any, eps: float = 1e-5) -> Matrix:
    """Divide each row by its root mean square, and then scale it.

    The result is ``x / sqrt(mean(x * x) + eps) * weight``, with the mean over the last axis.

    Parameters
    ----------
    x : array_like
        The values, with at least one axis.
    weight : array_like or None
        A vector as long as the last axis of ``x``. None leaves the scaling out.
    eps
        A number, 0 or more, that keeps a row of zeros from dividing by zero.

    Returns
    -------
    Matrix
        The result, in the shape of ``x`` and the float type of arithmetic on the operands.
        16-bit floats are computed in float32.

    Examples
    --------
    >>> cl.round(cl.rms_norm([[5.0, -5.0]], None)).tolist()
    [[1.0, -1.0]]
    """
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
    """Compute ``softmax(q @ k.mT * scale + mask) @ v`` for each head, without storing the scores.

    ``q``, ``k`` and ``v`` have one float type, and their axes before the heads broadcast. The
    options combine. A query that they leave with no key gives zeros.

    Parameters
    ----------
    q : array_like
        The queries, of shape ``[..., heads, queries, dim]``. ``dim`` is at most 512.
    k : array_like
        The keys, of shape ``[..., key_heads, keys, dim]``. ``key_heads`` must divide ``heads``.
        If it is smaller, consecutive query heads share one head of keys and values.
    v : array_like
        The values, of shape ``[..., key_heads, keys, value_dim]``. ``value_dim`` is at most 512.
    causal
        Whether each query sees only the keys up to its own. The last query is lined up with the
        last key that counts.
    length : int or Matrix, optional
        How many keys count, from the first on. The rest may hold anything, even NaN. An integer
        matrix gives a count for each sequence: it broadcasts to the axes before the heads, and
        can change between the replays of a plan.
    scale
        The factor of the scores. The default is ``1 / sqrt(dim)``.
    mask : array_like, optional
        It broadcasts to ``[..., heads, queries, keys]``. Where a bool mask is true, the key takes
        part. A float mask is added to the scores.
    window
        The most keys that a query sees, counting back from its own. It needs ``causal``.
    precision : {"fp32", "fast", "bf16"}, optional
        How accurately float32 operands are multiplied. The default is the engine's setting.

    Returns
    -------
    Matrix
        The result, of shape ``[..., heads, queries, value_dim]``, in the type of ``q``.

    Raises
    ------
    OutOfRangeError
        If ``length`` is negative or exceeds the number of keys. For a matrix, the error comes at
        the next wait or read.

    Notes
    -----
    NaN in a key or a value reaches only the queries that see it. A float mask hides a key in that
    sense only where it is ``-inf``.

    Examples
    --------
    With equal scores, each query gets the mean of the values that it sees.

    >>> q = k = cl.zeros((1, 3, 8))
    >>> v = cl.asarray([[[2.0], [4.0], [6.0]]])
    >>> cl.round(cl.attention(q, k, v, causal=True)).tolist()
    [[[2.0], [3.0], [4.0]]]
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
    """Return the maximum to subtract before ``exp``, or 0 where subtracting it would give NaN."""
    peak = x.max(axis, keepdims=True)
    if is_under_gradient(x):  # the shift cancels, so its gradient would be work for nothing
        peak = Matrix(snapshot_of(peak._view, StopGradient))
    return where(isfinite(peak), peak, 0)


def _norm(kind: str, x: Any, weight: Any, bias: Any, eps: float) -> Matrix:
    view, *given = as_views(x, *(value for value in (weight, bias) if value is not None))
    scale = None if weight is None else given[0]
    return Matrix(normalization.norm(kind, view, scale, None if bias is None else given[-1], eps))
