"""Calls kernels_cu/quick/product.cu, for a product that is too small to be worth a tuned kernel."""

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

SIDE, STEP = 32, 64  # as in the kernel
SHORTEST_SIDE = 8  # with less, a tile would be mostly padding
MOST_UNSPLIT_STEPS, MOST_STEPS = 8, 32  # more take longer than a second launch; or round too much

# Multiply-adds, padding included. Below these the kernel is about as quick as cuBLAS's on an H100.
TOO_MUCH_WORK = {dtypes.float32: 2**27, dtypes.float64: 2**26}
TOO_MUCH_WORK |= dict.fromkeys(dtypes.HALF_FLOATS, 2**25)


def product_call(tree: Tree, a: Layout, b: Layout, result: Layout, target: Target) -> Call | None:
    """A is [batch, M, K], B is [batch, N, K], and the result is [batch, M, N]."""
    (batch, m, k), n = a.shape, b.shape[1]
    tiles, steps = batch * ceil_div(m, SIDE) * ceil_div(n, SIDE), ceil_div(k, STEP)
    if min(m, n, k) < SHORTEST_SIDE or tiles * steps * SIDE * SIDE * STEP >= TOO_MUCH_WORK[a.dtype]:
        return None
    filling = min(2 * target.sm_count // tiles, steps // 2) if steps > MOST_UNSPLIT_STEPS else 1
    k_per_split = round_up(ceil_div(k, max(filling, ceil_div(steps, MOST_STEPS))), STEP)
    splits = ceil_div(k, k_per_split)
    first = [layout.offset // layout.dtype.itemsize for layout in (a, b, result)]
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
