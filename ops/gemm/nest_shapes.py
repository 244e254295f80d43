"""Decides which products skip the router, and become a sum in a generated loop nest.

A nest can fuse the element-wise work before the product as well as after it, and needs no padded
tiles. That wins where there is little arithmetic for each byte: for a batch of 10,000 products of 4
x 4 matrices, say, or for an outer product.
"""

from cuelist.engine.ir.target import Target
from cuelist.ops.gemm.problem import GemmProblem

SMALL_SIDE = 32
LARGE_BATCH = 256
THIN_SIDE = 8  # with a K, M or N up to this, moving the bytes takes longer than the FMAs
NARROW, TALL = 512, 1 << 14  # the most columns and the fewest rows of a tall, skinny matrix
SMALL_COMPLEX_SIDE = 16


def suits_a_nest(problem: GemmProblem, target: Target) -> bool:
    """Return whether the product should be a reduction in a loop nest."""
    if target.resident_threads:  # the body of a loop that runs within one kernel has only nests
        return True
    if target.is_cpu or target.forced_route:  # on the CPU, BLAS suits every shape
        return target.forced_route == "nest"
    (short, long), k = sorted((problem.m, problem.n)), problem.k
    if problem.batch >= LARGE_BATCH and max(long, k) <= SMALL_SIDE:
        return True  # many small matrices, for which a tile would be mostly padding
    if k <= THIN_SIDE:
        return True  # nearly an outer product
    if k <= SMALL_SIDE and short * k <= THIN_SIDE * SMALL_SIDE and long >= TALL:
        return True  # a tall matrix times a tiny one
    # A tall matrix times a few vectors, on either side.
    return short <= THIN_SIDE and min(long, k) <= NARROW and problem.batch * max(long, k) >= TALL


def complex_suits_a_nest(m: int, n: int, k: int, target: Target) -> bool:
    """Return whether a complex product should be a reduction, and not become a real product.

    A nest reads the operands as they are, in one launch. That wins if there is little arithmetic.
    """
    if target.is_cpu:
        return m == n == 1
    return min(m, n) == 1 or 2 * k <= THIN_SIDE or max(m, n, k) <= SMALL_COMPLEX_SIDE
