"""Computes products in NumPy. The CPU device runs this in place of a kernel."""

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout
from cuelist.ops.gemm.problem import K
from cuelist.ops.normalization.operation import Normalization

# BLAS adds along K in float32, which loses accuracy over a long K. So a K of more than two chunks
# of this length is multiplied chunk by chunk, and the results are added in float64.
K_CHUNK = 2048


def multiply(norm: Normalization | None, command: Command, frame: Frame) -> Array:
    """Return the product of the command's operands, after normalizing A if `norm` is given."""
    left, right, *parameters = command.reads
    a, dtype = frame.array(left), left.layout.dtype
    if norm:
        eps = frame.scalar(command.first_scalar, dtypes.arithmetic_type(dtype))
        a = _normalized(norm, a.astype(eps.dtype), eps, *map(frame.array, parameters)).astype(dtype)
    return _product(a, frame.array(right))


def multiply_into(a: Layout, b: Layout, result: Layout, frame: Frame) -> None:
    """Multiply for the quick planner, which puts A, B and the result in slots 0, 1 and 2."""
    left, right = frame.array(Region(0, a)), frame.array(Region(1, b))
    frame.array(Region(2, result))[...] = _product(left, right)


def _product(a: Array, b: Array) -> Array:
    wide = dtypes.arithmetic_type(a.dtype)
    a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
    k = a.shape[K]
    if k <= 2 * K_CHUNK or wide == dtypes.float64:
        return np.asarray(a @ b.mT)
    total = np.zeros((*a.shape[:K], b.shape[1]))
    for start in range(0, k, K_CHUNK):
        total += a[..., start : start + K_CHUNK] @ b[..., start : start + K_CHUNK].mT
    return total


def _normalized(norm: Normalization, row: Array, eps: Array, *coefficients: Array) -> Array:
    """Apply a layer norm or an RMS norm to one row, as kernels_cu/gemm/row_norm.cuh does."""
    if norm.kind == "layer_norm":
        row = row - row[..., :1]
        row -= row.mean()
    row /= np.sqrt(np.square(row).mean() + eps)
    if norm.has_weight:
        row *= coefficients[0].astype(row.dtype)
    if norm.has_bias:
        row += coefficients[-1].astype(row.dtype)
    return row
