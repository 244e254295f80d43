"""Softmax and the norms in NumPy."""

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command
from cuelist.ops.rows.function import RowFunction


def evaluate(function: RowFunction, command: Command, frame: Frame) -> Array:
    wide = dtypes.arithmetic_type(command.reads[0].layout.dtype)
    x, *parameters = (frame.array(region).astype(wide, copy=False) for region in command.reads)
    if function.kind == "softmax":
        x = np.exp(x - x.max(1, keepdims=True))
        x /= x.sum(1, keepdims=True)
        return np.asarray(x)
    if function.kind == "layer_norm":
        x = x - x[:, :1]  # exact for near values, so a large mean costs no accuracy
        x -= x.mean(1, keepdims=True)
    eps = frame.scalar(command.first_scalar, wide)
    x = x / np.sqrt(np.square(x).mean(1, keepdims=True) + eps)
    if function.has_weight:
        x *= parameters[0]
    if function.has_bias:
        x += parameters[-1]
    return np.asarray(x)
