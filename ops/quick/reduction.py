"""Makes the call of kernels_cu/quick/reduce.cu, for a tree whose root is a reduction.

A formula, not a search, decides how many threads share each result. The row sums of a 4096 x 1024
matrix get 128 threads for each row, which add 8 elements each. If there are too few results to fill
the GPU, several blocks share each one, and a second launch merges their partial results.

The order of the additions depends only on the reduction's own step and on the device. So a sum has
the same bits whatever is fused into it, and whichever intermediate results the user holds.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.chain import Call, LaunchSizes, Tree
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.machine import datasheet
from cuelist.engine.ir.operation import Step
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div
from cuelist.ops.codegen.kernel_source import MAX_BLOCKS, Config
from cuelist.ops.codegen.parameters import cuda_type
from cuelist.ops.quick.formula import Formula
from cuelist.ops.quick.kernel import (
    MAX_NARROW_INDEX,
    THREADS,
    axis_words,
    generic_schedule,
    items_at_once,
)
from cuelist.ops.quick.node import NodeCode, TreeNode, TreeSignature, flatten
from cuelist.ops.quick.on_cpu import tree_call

THREAD_BITS, WARP_BITS = 8, 5  # the base-2 logarithms of the threads in a block, and in a warp
ELEMENTS_PER_THREAD = 8  # what a thread reduces, as long as there are threads to spare
MAX_UNSPLIT_PER_THREAD = 32  # more elements take longer than the second launch of a split
MAX_SERIAL_ADDS = 1024  # by one thread into one total, which bounds its rounding error
STATE_BYTES = 16  # the largest accumulator: an argmax's float64 and its position

_FINISH = """\
  DEVICE void finish(const State& state, const Config::Index* at, i64 length) const {{
    *{result} = cast<{kind}>({total});
  }}
"""


class ReducingNode(TreeNode):
    """An operation that reduces those axes of its operands that come after the result's.

    Its `cuda_at_point` adds the current point to the accumulator `state`. It may also use `place`,
    the point's row-major position along the reduced axes.
    """

    @abstractmethod
    def cuda_state(self, code: NodeCode) -> tuple[str, str]:
        """Return the CUDA type of `state`, and the expression for the result.

        That expression may use `state`, and `length`, which is the number of elements reduced.
        If the operation may fail, it may also report to `failure`.
        """

    def generic_call(self, tree: Tree, target: Target) -> Call | None:
        return tree_call(tree) if target.is_cpu else _kernel_call(tree, target)

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        """A reduction reads its operand with the reduced axes moved last, so any order will do."""
        read = step.reads[0]
        starts_alike = len(step.reads) == 1 and read.dtype == result.dtype and read.offset == 0
        return starts_alike and _axes_by_stride(read) == _axes_by_stride(result)

    def view_of_inlined(self, step: Step, value: Array, written: Layout) -> Array:
        order = _matching_axes(step.reads[0], written)
        ones = [axis for axis in range(value.ndim) if axis not in order]
        return value.transpose(*order, *ones).reshape(step.reads[0].shape)


def _kernel_call(tree: Tree, target: Target) -> Call | None:
    """Return the call, or None if it would need more blocks than a grid can have."""
    step: Step = tree[0]
    accesses: list[Layout] = []
    constants: list[int] = []
    signature, read, result = flatten(tree, accesses, constants), step.reads[0], step.writes[0]
    strides, rank = [layout.strides for layout in accesses], len(result.shape)
    if tree[1]:
        # The inlined steps' strides follow their own axes. Put them in the reduction's order.
        order = iter(_matching_axes(read, tree[1][0].writes[0]))
        axes = [next(order) if extent > 1 else None for extent in read.shape]
        strides = [tuple([0 if axis is None else own[axis] for axis in axes]) for own in strides]
    # The result does not move along the reduced axes, which come last.
    strides.append(result.strides + (0,) * (len(read.shape) - rank))
    accesses.append(result)
    all_axes = list(zip(read.shape, *strides, strict=False))
    kept, kept_rank, kept_reach = axis_words(all_axes[:rank], len(accesses))
    reduced, reduced_rank, reduced_reach = axis_words(all_axes[rank:], len(accesses))

    results, length = prod(result.shape), prod(read.shape[rank:])
    lane_bits, apart_bits, splits = _tiling(results, length, _is_along_rows(step), target)
    if (blocks := ceil_div(results, THREADS >> lane_bits) * splits) > MAX_BLOCKS:
        return None
    first = [layout.offset // layout.dtype.itemsize for layout in accesses]
    # A launch's words are in the order of `size_words` below.
    common = [results, length, *first, *kept, *reduced, *constants, 0]
    sizes: list[LaunchSizes] = [(blocks, (lane_bits, apart_bits, splits, 0, *common))]
    if splits > 1:  # a second launch merges the partial results, about four for each thread
        lane_bits = min(THREAD_BITS, _bits_for(ceil_div(splits, 4)))
        blocks = ceil_div(results, THREADS >> lane_bits)
        sizes.append((blocks, (lane_bits, 0, 1, splits, *common)))
    fits_32_bits = max(kept_reach + reduced_reach, results, length) < MAX_NARROW_INDEX
    schedule = _schedule(signature, kept_rank, reduced_rank, fits_32_bits, len(sizes))
    bytes_moved = results * length * sum([layout.dtype.itemsize for layout in accesses[:-1]])
    return Call(tree, schedule, results * splits * STATE_BYTES * (splits > 1), sizes, bytes_moved)


def _tiling(results: int, length: int, is_along_rows: bool, target: Target) -> tuple[int, int, int]:
    """Return `lane_bits`, `apart_bits` and `splits` for so many reductions of this length.

    In a block, 2**lane_bits threads share each result, and their indices are 2**apart_bits apart.
    `splits` blocks share each result.
    """
    blocks_at_once = target.sm_count * datasheet(target).threads // THREADS
    lane_bits, apart_bits = min(THREAD_BITS, _bits_for(ceil_div(length, ELEMENTS_PER_THREAD))), 0
    if not is_along_rows:
        # For coalesced loads, neighbouring threads take neighbouring results. A result gets more
        # than one thread only as far as that is needed to fill the GPU.
        most = THREAD_BITS - min(WARP_BITS, _bits_for(results))
        lane_bits = min(lane_bits, most, _bits_for(ceil_div(blocks_at_once * THREADS, results)))
        apart_bits = THREAD_BITS - lane_bits
    tiles, per_thread = ceil_div(results, THREADS >> lane_bits), ceil_div(length, 1 << lane_bits)
    to_fill_gpu = (
        min(blocks_at_once // tiles, per_thread // ELEMENTS_PER_THREAD)
        if per_thread > MAX_UNSPLIT_PER_THREAD
        else 1
    )
    return lane_bits, apart_bits, max(to_fill_gpu, ceil_div(per_thread, MAX_SERIAL_ADDS))


def _bits_for(count: int) -> int:
    """Return the base-2 logarithm of `count`, rounded up."""
    return (count - 1).bit_length()


def _is_along_rows(step: Step) -> bool:
    """Return whether the largest operand's shortest stride is along a reduced axis."""
    read = step.reads[0] if len(step.reads) == 1 else max(step.reads, key=lambda x: x.distinct.size)
    distances = [abs(stride) or inf for stride in read.strides_in_use]
    rank = len(step.writes[0].shape)
    return min(distances[rank:], default=inf) <= min(distances[:rank], default=inf)


def _axes_by_stride(layout: Layout) -> list[tuple[int, int]]:
    return sorted([axis for axis in zip(layout.strides, layout.shape, strict=True) if axis[1] > 1])


def _matching_axes(read: Layout, written: Layout) -> Sequence[int]:
    """Return the axis of `written` that matches each axis of `read` that is longer than 1."""
    strides = written.strides_in_use
    return [strides.index(stride) for stride in read.strides_in_use if stride]


@lru_cache(maxsize=1024)
def _schedule(
    signature: TreeSignature, kept: int, reduced: int, fits_32_bits: bool, launches: int
) -> Schedule:
    """Return the schedule of the kernel for such trees. `kept` and `reduced` are ranks."""
    node: ReducingNode = signature[0]
    formula = Formula(signature)
    root, accesses = formula.root, formula.access_count
    state, total = node.cuda_state(root)
    struct = formula.finish(node.cuda_at_point(root), ", State& state, Config::Index place")
    finish = _FINISH.format(result=root.result, kind=cuda_type(root.dtype), total=total)
    if "failure" in total:
        struct.members["failure"] = FailureWord()
    struct.methods = f"  using State = {state};\n{struct.methods}{finish}"
    config: Config = {
        "Index": dtypes.int32 if fits_32_bits else dtypes.int64,
        "ACCESSES": accesses,
        "ITEMS": items_at_once(formula.code_size),
    }
    size_words = {
        **dict.fromkeys(("lane_bits", "apart_bits", "splits", "merged_splits")),
        **dict.fromkeys(("results", "length")),
        "first": accesses,
        "kept_axes": kept * (1 + accesses),
        "axes": reduced * (1 + accesses),
        "constants": formula.constant_count + 1,  # C++ has no empty arrays
    }
    return generic_schedule(
        formula.kernel_name("generic_reduce"),
        "quick/reduce.cu",
        config,
        {"formula": struct},
        size_words,
        slots=formula.leaf_count + 1,
        launches=launches,
    )
