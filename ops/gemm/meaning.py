"""Products in NumPy."""

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout
from cuelist.ops.gemm.problem import K
from cuelist.ops.normalization.operation import Normalization

# BLAS adds along K in float32. Past this length the pieces are added in float64 instead.
HOST_PIECE = 2048


def multiply(norm: Normalization | None, command: Command, frame: Frame) -> Array:
    left, right, *parameters = command.reads
    a, dtype = frame.array(left), left.layout.dtype
    if norm:
        eps = frame.scalar(command.first_scalar, dtypes.arithmetic_type(dtype))
        a = _normalized(norm, a.astype(eps.dtype), eps, *map(frame.array, parameters)).astype(dtype)
    return _product(a, frame.array(right))


def multiply_into(a: Layout, b: Layout, result: Layout, frame: Frame) -> None:
    """For operands and a result in the frame's first three slots."""
    left, right = frame.array(Region(0, a)), frame.array(Region(1, b))
    frame.array(Region(2, result))[...] = _product(left, right)


def _product(a: Array, b: Array) -> Array:
    wide = dtypes.arithmetic_type(a.dtype)
    a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
    k = a.shape[K]
    if k <= 2 * HOST_PIECE or wide == dtypes.float64:
        return np.asarray(a @ b.mT)
    total = np.zeros((*a.shape[:K], b.shape[1]))
    for start in range(0, k, HOST_PIECE):
        total += a[..., start : start + HOST_PIECE] @ b[..., start : start + HOST_PIECE].mT
    return total


def _normalized(norm: Normalization, row: Array, eps: Array, *coefficients: Array) -> Array:
    if norm.kind == "layer_norm":
        row = row - row[..., :1]
        row -= row.mean()
    row /= np.sqrt(np.square(row).mean() + eps)
    if norm.has_weight:
        row *= coefficients[0].astype(row.dtype)
    if norm.has_bias:
        row += coefficients[-1].astype(row.dtype)
    return row
