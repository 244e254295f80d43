"""Attention in NumPy."""

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.errors import bad_device_index
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command

HOST_SCORES = 1 << 22  # the CPU takes as many queries at a time as give this many scores


def attend(causal: bool, command: Command, frame: Frame) -> None:
    q, k, v, *length = (frame.array(region) for region in command.reads)
    (batch, heads, queries, _), (_, key_heads, capacity, _) = q.shape, k.shape
    count = int(length[0]) if length else capacity
    if not 0 <= count <= capacity:
        frame.fail(bad_device_index(count, capacity))
        count = 0
    wide = dtypes.arithmetic_type(q.dtype)
    k, v = (x[:, :, None, :count].astype(wide, copy=False) for x in (k, v))
    q = q.astype(wide, copy=False).reshape(batch, key_heads, heads // key_heads, queries, -1)
    result = frame.array(command.writes[0]).reshape(*q.shape[:-1], -1)
    first_with_keys = queries if count == 0 else max(queries - count, 0) * causal
    result[..., :first_with_keys, :] = 0
    step = max(1, HOST_SCORES // (batch * heads * max(count, 1)))
    for start in range(first_with_keys, queries, step):
        scores = q[..., start : start + step, :] @ k.mT * frame.scalar(command.first_scalar, wide)
        if causal:
            last_keys = np.arange(start, start + scores.shape[-2]) + count - queries
            scores[..., np.arange(count) > last_keys[:, None]] = -np.inf
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        result[..., start : start + step, :] = weights @ v / weights.sum(-1, keepdims=True)
