"""Maps a product to the representative of its class of sizes, for which the router ranks routes.

For a large product, M and N are rounded up to multiples of 32, which leaves the number of tiles the
same for every tile size: 1000 x 1500 x 700 is represented by 1024 x 1504 x 704. Small products have
small tiles, and round to multiples of 16. Operands keep their order in memory and their alignment,
so with N = 1501 the representative has 1503, whose rows are misaligned too.
"""

from attrs import evolve

from cuelist.engine.ir.size_classes import LARGEST_EXACT, rounded, rounded_strides
from cuelist.engine.layout import ALIGNMENT, Layout, Shape, round_up
from cuelist.ops.gemm.problem import ROWS, GemmProblem, K, has_vectors, is_mn_major

SMALL_FLOPS = 1 << 25  # up to this, the launch itself takes most of the time
SMALL_GEMV_FLOPS, FEW_ROWS = 1 << 19, 8  # for a GEMV up to this, it takes nearly all of it
SHORT_K = 512  # a longer K may get split-K, whose factor depends on its length
GEMV_BITS, SMALL_BITS, BITS = 1, 4, 7  # how many leading bits of a size tell classes apart
TILE_GRAIN, FINE_GRAIN = 32, 16  # sizes are then rounded up to a multiple of one of these

# A size up to NARROW (SMALL_NARROW in a small product) keeps NARROW_BITS bits, and is rounded only
# to whole vectors, since tiles of a few rows may suit it.
SMALL_NARROW, NARROW, NARROW_BITS = 64, 128, 3


def representative(problem: GemmProblem) -> GemmProblem:
    """Return the problem with rounded sizes. The less a route matters, the coarser the rounding."""
    bits, narrow, grain = BITS, NARROW, TILE_GRAIN
    is_gemv = min(problem.m, problem.n) <= FEW_ROWS
    if is_gemv and problem.flops <= SMALL_GEMV_FLOPS and problem.k <= SHORT_K:
        bits, narrow, grain = GEMV_BITS, FEW_ROWS, FINE_GRAIN
    elif problem.flops <= SMALL_FLOPS:
        bits, narrow, grain = SMALL_BITS, SMALL_NARROW, FINE_GRAIN
    a, b, width = problem.a, problem.b, ALIGNMENT // problem.dtype.itemsize

    def size(exact: int, grain: int, is_contiguous: bool) -> int:
        if exact <= min(narrow, LARGEST_EXACT):
            return exact
        top = rounded(exact, NARROW_BITS if exact <= narrow else bits)
        top = round_up(top, width if exact <= narrow else grain)
        # A contiguous axis that is not whole vectors must stay that way.
        return top - 1 if is_contiguous and exact % width else top

    batch = rounded(problem.batch, bits)
    m = size(problem.m, grain, is_mn_major(a))
    n = size(problem.n, grain, True)  # the result's rows lie along N
    k = size(problem.k, FINE_GRAIN, not (is_mn_major(a) and is_mn_major(b)))
    return evolve(problem, a=_like(a, (batch, m, k), width), b=_like(b, (batch, n, k), width))


def _like(operand: Layout, shape: Shape, width: int) -> Layout:
    """Return a layout of `shape` with the operand's order of axes, and aligned only if it is.

    Routes ask only whether an operand is aligned, and not by how much it is off.
    """
    dtype, old_shape, strides, _ = operand
    strides = tuple([s if n > 1 or s == 1 else 0 for n, s in zip(old_shape, strides, strict=True)])
    if has_vectors(operand, K) or has_vectors(operand, ROWS):
        return Layout(dtype, shape, rounded_strides(strides, old_shape, shape, 1, width))
    return Layout(dtype, shape, rounded_strides(strides, old_shape, shape, 1, 1), dtype.itemsize)
