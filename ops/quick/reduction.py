"""Calls kernels_cu/quick/reduce.cu, for a tree whose root is a reduction.

The order of its additions rests only on the reduction's own step and the device. So a sum has the
same bits whatever is fused into it, and whichever results the user happens to hold.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.chain import Call, LaunchSizes, Tree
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
from cuelist.ops.quick.node import Form, NodeCode, TreeNode, flatten
from cuelist.ops.quick.on_cpu import tree_call

THREAD_BITS, WARP_BITS = 8, 5
USUAL_TURNS = 8  # elements of one result for each thread, where there are threads to spare
MOST_UNSPLIT_TURNS = 32  # more take longer than a second launch does
MAX_SERIAL_ADDS = 1024  # by one thread into one total, which bounds its rounding error
STATE_BYTES = 16  # the most: a float64 and its place

_FINISH = """\
  DEVICE void finish(const State& state, const Config::Index* at, i64 length) const {{
    *{result} = cast<{kind}>({total});
  }}
"""


class ReducingNode(TreeNode):
    """It reduces the axes of its operands that come after the result's. Its CUDA adds the point to
    `state`, and may name the point's `place` among all those of one result.
    """

    @abstractmethod
    def cuda_state(self, code: NodeCode) -> tuple[str, str]:
        """The type of `state`, and the result that follows from it and `length`."""

    def generic_call(self, tree: Tree, target: Target) -> Call | None:
        return tree_call(tree) if target.is_cpu else _kernel_call(tree, target)

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        read = step.reads[0]
        starts_alike = len(step.reads) == 1 and read.dtype == result.dtype and read.offset == 0
        return starts_alike and _axes_by_stride(read) == _axes_by_stride(result)

    def view_of_inlined(self, step: Step, value: Array, written: Layout) -> Array:
        order = _matching_axes(step.reads[0], written)
        ones = [axis for axis in range(value.ndim) if axis not in order]
        return value.transpose(*order, *ones).reshape(step.reads[0].shape)


def _kernel_call(tree: Tree, target: Target) -> Call | None:
    step: Step = tree[0]
    accesses: list[Layout] = []
    constants: list[int] = []
    form, read, result = flatten(tree, accesses, constants), step.reads[0], step.writes[0]
    strides, rank = [layout.strides for layout in accesses], len(result.shape)
    if tree[1]:  # the inlined steps have their axes in another order
        order = iter(_matching_axes(read, tree[1][0].writes[0]))
        axes = [next(order) if extent > 1 else None for extent in read.shape]
        strides = [tuple([0 if axis is None else own[axis] for axis in axes]) for own in strides]
    strides.append(result.strides + (0,) * (len(read.shape) - rank))
    accesses.append(result)
    columns = list(zip(read.shape, *strides, strict=False))
    kept, kept_rank, kept_reach = axis_words(columns[:rank], len(accesses))
    reduced, reduced_rank, reduced_reach = axis_words(columns[rank:], len(accesses))
    results, length = prod(result.shape), prod(read.shape[rank:])
    lane_bits, apart_bits, splits = _tiling(results, length, _is_along_rows(step), target)
    if (blocks := ceil_div(results, THREADS >> lane_bits) * splits) > MAX_BLOCKS:
        return None
    first = [layout.offset // layout.dtype.itemsize for layout in accesses]
    common = [results, length, *first, *kept, *reduced, *constants, 0]
    sizes: list[LaunchSizes] = [(blocks, (lane_bits, apart_bits, splits, 0, *common))]
    if splits > 1:
        lane_bits = min(THREAD_BITS, _bits_for(ceil_div(splits, 4)))
        blocks = ceil_div(results, THREADS >> lane_bits)
        sizes.append((blocks, (lane_bits, 0, 1, splits, *common)))
    is_narrow = max(kept_reach + reduced_reach, results, length) < MAX_NARROW_INDEX
    schedule = _schedule(form, kept_rank, reduced_rank, is_narrow, len(sizes))
    bytes_moved = results * length * sum([layout.dtype.itemsize for layout in accesses[:-1]])
    return Call(tree, schedule, results * splits * STATE_BYTES * (splits > 1), sizes, bytes_moved)


def _tiling(results: int, length: int, is_along_rows: bool, target: Target) -> tuple[int, int, int]:
    """The logarithms of the threads that share a result and of their distance; and the splits."""
    room = target.sm_count * datasheet(target).threads // THREADS
    lane_bits, apart_bits = min(THREAD_BITS, _bits_for(ceil_div(length, USUAL_TURNS))), 0
    if not is_along_rows:
        # A warp reads neighbouring columns, and further lanes are only there to fill the GPU.
        most = THREAD_BITS - min(WARP_BITS, _bits_for(results))
        lane_bits = min(lane_bits, most, _bits_for(ceil_div(room * THREADS, results)))
        apart_bits = THREAD_BITS - lane_bits
    tiles, turns = ceil_div(results, THREADS >> lane_bits), ceil_div(length, 1 << lane_bits)
    filling = min(room // tiles, turns // USUAL_TURNS) if turns > MOST_UNSPLIT_TURNS else 1
    return lane_bits, apart_bits, max(filling, ceil_div(turns, MAX_SERIAL_ADDS))


def _bits_for(count: int) -> int:
    return (count - 1).bit_length()


def _is_along_rows(step: Step) -> bool:
    """Whether the largest operand's elements lie closest along an axis that is reduced."""
    read = step.reads[0] if len(step.reads) == 1 else max(step.reads, key=lambda x: x.distinct.size)
    distances = [abs(stride) or inf for stride in read.strides_in_use]
    rank = len(step.writes[0].shape)
    return min(distances[rank:], default=inf) <= min(distances[:rank], default=inf)


def _axes_by_stride(layout: Layout) -> list[tuple[int, int]]:
    return sorted([axis for axis in zip(layout.strides, layout.shape, strict=True) if axis[1] > 1])


def _matching_axes(read: Layout, written: Layout) -> Sequence[int]:
    """For each axis of `read` that is longer than 1, the axis of `written` that it walks."""
    strides = written.strides_in_use
    return [strides.index(stride) for stride in read.strides_in_use if stride]


@lru_cache(maxsize=1024)
def _schedule(form: Form, kept: int, reduced: int, is_narrow: bool, launches: int) -> Schedule:
    node: ReducingNode = form[0]
    formula = Formula(form)
    root, accesses = formula.root, formula.access_count
    state, total = node.cuda_state(root)
    struct = formula.finish(node.cuda_at_point(root), ", State& state, Config::Index place")
    finish = _FINISH.format(result=root.result, kind=cuda_type(root.dtype), total=total)
    struct.methods = f"  using State = {state};\n{struct.methods}{finish}"
    config: Config = {
        "Index": dtypes.int32 if is_narrow else dtypes.int64,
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
