"""Records attention's backward pass: from the result's gradient, those of q, k and v.

With the weights P = softmax(scores), and G for the result's gradient:

    dv = P.T @ G
    dP = G @ v.T
    dS = P * (dP - delta)        where delta = sum(P * dP, -1) = sum(G * result, -1)
    dq = dS @ k * scale
    dk = dS.T @ q * scale

Given each query's log-sum-exp and delta, any tile of P and dS can be computed by itself, so neither
is ever stored. A hidden pair of a query and a key adds nothing to any gradient, even if it has NaN.

Dropout multiplies the weights by factors D. Then dv = (P * D).T @ G and dP = (G @ v.T) * D, and the
rest stays as it is.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import make_step
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape, contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_contiguous
from cuelist.ops.attention.composed import (
    Gradients,
    as_gradient_of,
    check_like,
    composed_backward,
)
from cuelist.ops.attention.dropout import Dropout
from cuelist.ops.attention.operation import AttentionBackward
from cuelist.ops.attention.record import as_heads, check_call, new_in_order
from cuelist.ops.elementwise.record import Operand

MAX_FUSED_DIM = 128  # the sums for wider keys and values do not fit in a thread's registers


def has_fused_backward(target: Target, q: View, v: View) -> bool:
    """Return whether the backward pass is one operation, which never stores the scores."""
    is_narrow = max(q.layout.shape[-1], v.layout.shape[-1]) <= MAX_FUSED_DIM
    has_kernels = target.capability == 90 and q.layout.dtype != dtypes.float64 and is_narrow
    return target.is_cpu or has_kernels


def attention_backward(
    q: View,
    k: View,
    v: View,
    result: View,
    log_sum_exp: View,
    gradient: View,
    *,
    causal: bool,
    length: Operand | None,
    scale: Any,
    mask: View | None,
    window: Any,
    precision: str,
    dropout: Dropout | None = None,
    axis_orders: Sequence[Shape | None] = (None, None, None),
) -> Gradients:
    """Record the gradients of q, k and v, each with the shape and type of its operand.

    `result` and `log_sum_exp` come from `attention_with_log_sum_exp` with the same arguments, and
    `gradient` is the result's. Where there is no fused kernel, this records `composed_backward`.
    Otherwise the gradients are stored with these `axis_orders` (see `new_in_order`).
    """
    runtime, dtype = q.runtime, q.layout.dtype
    call = check_call(q, k, v, causal, length, scale, mask, window, precision, dropout=dropout)
    shape = call.result.shape
    check_like("result", result, shape, dtype)
    check_like("log_sum_exp", log_sum_exp, shape[:-1], dtypes.arithmetic_type(dtype))
    check_like("gradient", gradient, shape, dtype)
    if not call.operands or not has_fused_backward(runtime.device.target, q, v):
        return composed_backward(
            *(q, k, v, gradient),
            causal=causal,
            length=length,
            scale=scale,
            mask=mask,
            window=window,
            precision=precision,
            dropout=dropout,
        )
    batch = shape[:-3]
    reads = [*call.operands, as_heads(result, batch), as_contiguous(log_sum_exp)]
    reads.append(as_heads(gradient, batch))
    writes = [
        new_in_order(runtime, contiguous(dtype, (prod(batch), *operand.layout.shape[1:])), order)
        for operand, order in zip(call.operands[:3], axis_orders, strict=True)
    ]
    read, written = (tuple([view.layout for view in views]) for views in (reads, writes))
    step = make_step(AttentionBackward(*call.options), read, written, 1)
    runtime.record(step, (*reads, *writes), call.scale)
    of_q, of_k, of_v = writes
    return Gradients(
        as_gradient_of(q, of_q, batch),
        as_gradient_of(k, of_k, batch),
        as_gradient_of(v, of_v, batch),
    )
