"""Which products are better off as a loop nest, where they also fuse on both sides."""

from cuelist.engine.ir.target import Target
from cuelist.ops.gemm.problem import Problem

SMALL_SIDE = 32
MANY = 256
THIN_SIDE = 8  # with less than this along K, or across the result, bytes take longer than FMAs
NARROW, TALL = 512, 1 << 14


def suits_a_nest(problem: Problem, target: Target) -> bool:
    if target.resident_threads:
        return True
    if target.is_cpu or target.forced_route:  # BLAS suits every shape
        return target.forced_route == "nest"
    (short, long), k = sorted((problem.m, problem.n)), problem.k
    if problem.batch >= MANY and max(long, k) <= SMALL_SIDE:
        return True  # a tile would be mostly padding
    if k <= THIN_SIDE or (k <= SMALL_SIDE and short * k <= THIN_SIDE * SMALL_SIDE and long >= TALL):
        return True
    # A tall matrix times a few vectors, on either side.
    return short <= THIN_SIDE and min(long, k) <= NARROW and problem.batch * max(long, k) >= TALL
