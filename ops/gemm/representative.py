"""Takes a product, and gives the product that stands for its class of sizes.

For a large product M and N are rounded up to multiples of 32, which keeps the count of every kind
of tile: 1000 x 1500 x 700 is represented by 1024 x 1504 x 704. Small products have small tiles, and
round to 16. Operands keep their order in memory and their alignment.
"""

from attrs import evolve

from cuelist.engine.ir.size_classes import rounded, rounded_strides
from cuelist.engine.layout import ALIGNMENT, Layout, Shape, round_up
from cuelist.ops.gemm.problem import ROWS, K, Problem, has_vectors, is_mn_major

SMALL_FLOPS = 1 << 25  # up to here the launch takes most of the time
SMALL_GEMV_FLOPS = 1 << 19  # and up to here nearly all of it
GEMV_BITS, SMALL_BITS, BITS = 1, 4, 7  # the leading bits of a size that count
TILE_GRAIN, FINE_GRAIN = 32, 16
FEW_ROWS = 8  # such a side decides the family of routes, and stays exact


def representative(problem: Problem) -> Problem:
    is_small = problem.flops <= SMALL_FLOPS
    bits, width = SMALL_BITS if is_small else BITS, ALIGNMENT // problem.dtype.itemsize
    is_small_gemv = problem.flops <= SMALL_GEMV_FLOPS and min(problem.m, problem.n) <= FEW_ROWS
    bits = GEMV_BITS if is_small_gemv else bits

    def size(exact: int, grain: int, is_contiguous: bool) -> int:
        if exact <= FEW_ROWS:
            return exact
        top = round_up(rounded(exact, bits), grain if exact > TILE_GRAIN else FEW_ROWS)
        return top - 1 if is_contiguous and exact % width else top

    a, b, grain = problem.a, problem.b, FINE_GRAIN if is_small else TILE_GRAIN
    batch = rounded(problem.batch, bits)
    m = size(problem.m, grain, is_mn_major(a))
    n = size(problem.n, grain, True)  # the result's rows lie along N
    k = size(problem.k, FINE_GRAIN, not (is_mn_major(a) and is_mn_major(b)))
    return evolve(problem, a=_like(a, (batch, m, k), width), b=_like(b, (batch, n, k), width))


def _like(operand: Layout, shape: Shape, width: int) -> Layout:
    """Routes ask only whether an operand is aligned, and not how far off it is."""
    dtype, old_shape, strides, _ = operand
    strides = tuple([s if n > 1 or s == 1 else 0 for n, s in zip(old_shape, strides, strict=True)])
    if has_vectors(operand, K) or has_vectors(operand, ROWS):
        return Layout(dtype, shape, rounded_strides(strides, old_shape, shape, 1, width))
    return Layout(dtype, shape, rounded_strides(strides, old_shape, shape, 1, 1), dtype.itemsize)
