"""Products in NumPy."""

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Region
from cuelist.ops.gemm.problem import K
from cuelist.ops.rows import meaning as rows
from cuelist.ops.rows.function import RowFunction

# BLAS adds along K in float32. Past this length the pieces are added in float64 instead.
HOST_PIECE = 2048


def multiply(norm: RowFunction | None, command: Command, frame: Frame) -> Array:
    left, right, *parameters = command.reads
    a, dtype = frame.array(left), left.layout.dtype
    if norm:
        row = Region(left.slot, left.layout.select_axes([1, K]))
        normed = rows.evaluate(norm, command._replace(reads=(row, *parameters)), frame)
        a = normed.astype(dtype)[None]
    wide = dtypes.arithmetic_type(dtype)
    a, b = a.astype(wide, copy=False), frame.array(right).astype(wide, copy=False)
    k = a.shape[K]
    if k <= 2 * HOST_PIECE or wide == dtypes.float64:
        return np.asarray(a @ b.mT)
    total = np.zeros(command.operation.result_grid(command))
    for start in range(0, k, HOST_PIECE):
        total += a[..., start : start + HOST_PIECE] @ b[..., start : start + HOST_PIECE].mT
    return total
