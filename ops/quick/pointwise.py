"""Makes the call of kernels_cu/quick/pointwise.cu, for a tree whose root does not reduce.

The points are numbered in row-major order, and each block takes a consecutive range of them. For
`a * 2 + b` on 3000 elements that is 3 blocks, in which each of 256 threads takes up to 4 points.
"""

from functools import lru_cache
from math import prod
from operator import floordiv
from typing import ClassVar

from cuelist.engine import dtypes
from cuelist.engine.ir.chain import Call, Tree
from cuelist.engine.ir.operation import Step
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, Shape, ceil_div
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
from cuelist.ops.quick.node import TreeNode, TreeSignature, flatten
from cuelist.ops.quick.on_cpu import tree_call


class PointwiseNode(TreeNode):
    """An operation that does its work at each point independently of the others."""

    # True if `cuda_at_point` gives a value. A scatter gives statements that store instead.
    is_pointwise: ClassVar[bool] = True

    def points(self, step: Step) -> Shape:
        """Return the shape that the kernel iterates over."""
        return step.writes[0].shape

    def generic_call(self, tree: Tree, target: Target) -> Call | None:
        return tree_call(tree) if target.is_cpu else _kernel_call(tree, self.points(tree[0]))


def _kernel_call(tree: Tree, shape: Shape) -> Call | None:
    """Return the call, or None if it would need more blocks than a grid can have."""
    accesses: list[Layout] = []
    constants: list[int] = []
    signature, count = flatten(tree, accesses, constants), prod(shape)
    accesses.append(tree[0].writes[0])
    types, _, strides, offsets = zip(*accesses, strict=True)
    itemsizes = [dtype.itemsize for dtype in types]
    axes, rank, reach = axis_words(zip(shape, *strides, strict=False), len(accesses))
    schedule, per_block = _schedule(signature, rank, max(reach, count) < MAX_NARROW_INDEX)
    if (blocks := ceil_div(count, per_block)) > MAX_BLOCKS:
        return None
    # In the order of `size_words` below. The last word pads the constants.
    words = count, *map(floordiv, offsets, itemsizes), *axes, *constants, 0
    return Call(tree, schedule, 0, ((blocks, words),), count * sum(itemsizes))


@lru_cache(maxsize=1024)
def _schedule(signature: TreeSignature, rank: int, fits_32_bits: bool) -> tuple[Schedule, int]:
    """Return the schedule of the kernel for such trees, and how many points a block takes."""
    node: TreeNode = signature[0]
    formula = Formula(signature)
    root, items = formula.root, items_at_once(formula.code_size)
    work = node.cuda_at_point(root)
    if node.is_pointwise:
        work = f"*{root.result} = cast<{cuda_type(root.dtype)}>({work});"
    config: Config = {
        "Index": dtypes.int32 if fits_32_bits else dtypes.int64,
        "ACCESSES": formula.access_count,
        "ITEMS": items,
    }
    size_words = {
        "count": None,
        "first": formula.access_count,
        "axes": rank * (1 + formula.access_count),
        "constants": formula.constant_count + 1,  # C++ has no empty arrays
    }
    schedule = generic_schedule(
        formula.kernel_name("generic_map"),
        "quick/pointwise.cu",
        config,
        {"formula": formula.finish(work)},
        size_words,
        slots=formula.leaf_count + 1,
    )
    return schedule, THREADS * items
