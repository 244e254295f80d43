"""Describes copies with padded rows, for large 16-bit operands whose rows are not aligned.

A bfloat16 matrix of 4096 x 50257 has rows that start at every even address, so TMA cannot read it.
Its copy has a row every 50304 elements, and serves both the matrix and its transpose.
"""

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import OperandCopy
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, round_up
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.gemm.problem import ROWS, K, has_vectors

LINE_ELEMENTS = 64  # rows start on a cache line of 128 bytes, as those of a packed operand do
# With smaller sizes, the router may choose a kernel that needs no copy at all.
LEAST_SIDE, LEAST_ELEMENTS = 256, 1 << 22


def padded_copies(a: Layout, b: Layout, target: Target) -> list[OperandCopy]:
    """Return a copy for each operand of [1, rows, K] that Hopper's kernel would have to pack."""
    if target.capability != 90 or a.dtype not in dtypes.HALF_FLOATS:
        return []
    if a.shape[0] > 1 or min(*a.shape[1:], b.shape[ROWS]) < LEAST_SIDE:
        return []
    copies = []
    for number, operand in enumerate((a, b)):
        outer, inner = (ROWS, K) if operand.strides[K] == 1 else (K, ROWS)
        source = operand.select_axes([outer, inner])
        is_dense = source.strides[1] == 1 and source.strides[0] >= source.shape[1]
        if is_dense and source.size >= LEAST_ELEMENTS and not has_vectors(operand, inner):
            pitch = round_up(source.shape[1], LINE_ELEMENTS)
            padded = Layout(a.dtype, source.shape, (pitch, 1))
            view = Layout(a.dtype, operand.shape, (0, pitch, 1) if inner == K else (0, 1, pitch))
            copies.append(OperandCopy(number, Apply.copy_to(a.dtype), source, padded, view))
    return copies
