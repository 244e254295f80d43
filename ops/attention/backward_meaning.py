"""Computes attention's backward pass in NumPy. The CPU device runs this in place of kernels."""

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.launch import Frame
from cuelist.ops.attention.meaning import (
    chunks,
    dropout_factors,
    exponentials,
    grouped,
    weighted_sums,
)
from cuelist.ops.attention.problem import BackwardProblem


def differentiate(problem: BackwardProblem, scale_number: int, frame: Frame) -> tuple[Array, ...]:
    """Return the gradients of q, k and v, computed for a chunk of the queries at a time.

    A chunk has whole rows of scores, so it needs neither the result nor the log-sum-exp.
    """
    forward, wide = problem.forward, dtypes.arithmetic_type(problem.forward.dtype)
    operands = forward.q, forward.k, forward.v
    q, k, v, gradient = (
        grouped(forward, frame, region).astype(wide, copy=False)
        for region in (*operands, problem.gradient)
    )
    scale = frame.scalar(scale_number, wide)
    of_q, of_k, of_v = results = [np.zeros(operand.shape, wide) for operand in (q, k, v)]
    for queries, keys, scores, values in chunks(forward, frame, q, k, v, scale):
        is_hidden = scores == -np.inf
        weights, totals, _ = exponentials(scores)
        weights = np.where(is_hidden, 0, weights / totals)
        factors = dropout_factors(forward, frame, queries, keys) if forward.seed else 1
        of_weights = np.where(is_hidden, 0, gradient[queries] @ values.mT * factors)
        deltas = (weights * of_weights).sum(-1, keepdims=True)
        of_products = np.where(is_hidden, 0, weights * (of_weights - deltas) * scale)
        of_q[queries] = weighted_sums(of_products, scores, k[keys])
        of_k[keys] += weighted_sums(of_products.mT, scores.mT, q[queries]).sum(2, keepdims=True)
        weights *= factors
        of_v[keys] += weighted_sums(weights.mT, scores.mT, gradient[queries]).sum(2, keepdims=True)
    return tuple([x.reshape(like.layout.shape) for x, like in zip(results, operands, strict=True)])
