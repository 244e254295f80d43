"""Makes the call of kernels_cu/quick/product.cu, for a product too small to need a tuned kernel.

Each block computes a 32 x 32 tile of the result, so the product of two 64 x 64 matrices takes 4
blocks. A long K is split among blocks, and a second launch then adds their partial tiles.
"""

from functools import cache

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.chain import Call, LaunchSizes, Tree
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, round_up
from cuelist.ops.codegen.parameters import Output
from cuelist.ops.quick.formula import pointer
from cuelist.ops.quick.kernel import generic_schedule

SIDE, STEP = 32, 64  # the side of a tile of results, and the length of a step along K
SHORTEST_SIDE = 8  # if M, N or K is less, a tile would be mostly padding
MOST_UNSPLIT_STEPS = 8  # more steps take longer than the second launch that split-K needs
MOST_STEPS = 32  # in one block, which bounds the rounding error of its sums

# The multiply-adds, padding included, from which a product goes to the full planner. Below these
# the kernel is about as quick as cuBLAS's on an H100.
TOO_MUCH_WORK = {dtypes.float32: 2**27, dtypes.float64: 2**26}
TOO_MUCH_WORK |= dict.fromkeys(dtypes.HALF_FLOATS, 2**25)


def product_call(tree: Tree, a: Layout, b: Layout, result: Layout, target: Target) -> Call | None:
    """Return the call, or None if the product is too large or too thin for this kernel.

    `a` is [batch, M, K], `b` is [batch, N, K], and the result is [batch, M, N].
    """
    (batch, m, k), n = a.shape, b.shape[1]
    tiles, steps = batch * ceil_div(m, SIDE) * ceil_div(n, SIDE), ceil_div(k, STEP)
    if min(m, n, k) < SHORTEST_SIDE or tiles * steps * SIDE * SIDE * STEP >= TOO_MUCH_WORK[a.dtype]:
        return None
    # K is split to give each SM two blocks of at least two steps, or further for accuracy.
    to_fill_gpu = min(2 * target.sm_count // tiles, steps // 2) if steps > MOST_UNSPLIT_STEPS else 1
    k_per_split = round_up(ceil_div(k, max(to_fill_gpu, ceil_div(steps, MOST_STEPS))), STEP)
    splits = ceil_div(k, k_per_split)
    first = [layout.offset // layout.dtype.itemsize for layout in (a, b, result)]
    # A launch's words are in the order of `size_words` below.
    common = [m, n, k, k_per_split, *first, *a.strides, *b.strides, *result.strides]
    sizes: list[LaunchSizes] = [(tiles * splits, (splits, 0, *common))]
    scratch_bytes = 0
    if splits > 1:
        sizes.append((tiles, (1, splits, *common)))
        scratch_bytes = tiles * splits * SIDE * SIDE * dtypes.arithmetic_type(a.dtype).itemsize
    schedule = _schedule(a.dtype, result.dtype, len(sizes))
    bytes_moved = a.nbytes + b.nbytes + result.nbytes
    return Call(tree, schedule, scratch_bytes, sizes, bytes_moved, 2 * batch * m * n * k)


@cache
def _schedule(dtype: DType, result: DType, launches: int) -> Schedule:
    size_words = {
        **dict.fromkeys(("splits", "merged_splits", "m", "n", "k", "k_per_split")),
        **dict.fromkeys(("first", "a_strides", "b_strides", "result_strides"), 3),
    }
    return generic_schedule(
        "generic_product",
        "quick/product.cu",
        {"Element": dtype, "Result": result},
        {"a": pointer(0, dtype), "b": pointer(1, dtype), "result": Output(pointer(2, result))},
        size_words,
        slots=3,
        launches=launches,
    )
