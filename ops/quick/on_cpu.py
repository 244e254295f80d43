"""Runs an expression tree with NumPy, one whole array at a time."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.chain import Call, Tree
from cuelist.engine.ir.launch import Frame, HostCall
from cuelist.engine.ir.operation import Region, Step
from cuelist.engine.ir.schedule import Launch, Schedule
from cuelist.ops.quick.node import TreeNode


def tree_call(tree: Tree) -> Call:
    node: TreeNode = tree[0].operation
    slots = count()
    evaluate = _evaluator(tree, slots, count())
    result = Region(next(slots), tree[0].writes[0])
    return host_call(
        tree, result.slot + 1, lambda frame: node.numpy_store(frame.array(result), evaluate(frame))
    )


def host_call(tree: Tree, slots: int, run: Callable[[Frame], None]) -> Call:
    launch = Launch(tree[0].operation.name, HostCall(run), (), (), 0)
    return Call(tree, Schedule((launch,), ((),), tuple(range(slots)), {}, 0))


def _evaluator(tree: Tree, slots: Iterator[int], numbers: Iterator[int]) -> Callable[[Frame], Any]:
    """`slots` and `numbers` count the leaves and the scalars, in the order of the call's."""
    step: Step = tree[0]
    node: TreeNode = tree[0].operation
    sources = [
        _inlined(step, subtree, slots, numbers) if subtree else Region(next(slots), layout)
        for layout, subtree in zip(step.reads, tree[1:], strict=True)
    ]
    scalars = [(next(numbers), dtype) for dtype in node.scalar_types]

    def evaluate(frame: Frame) -> Any:
        operands = [frame.array(x) if isinstance(x, Region) else x(frame) for x in sources]
        return node.numpy_on_arrays(step, operands, [frame.scalar(*x) for x in scalars], frame)

    return evaluate


def _inlined(
    reader: Step, tree: Tree, slots: Iterator[int], numbers: Iterator[int]
) -> Callable[[Frame], Array]:
    node: TreeNode = reader.operation  # type: ignore[assignment]
    evaluate, written = _evaluator(tree, slots, numbers), tree[0].writes[0]

    def operand(frame: Frame) -> Array:
        value = evaluate(frame)
        if value.shape != written.shape:
            value = np.broadcast_to(value, written.shape)
        # As it would lie in memory, since the order of a sum in NumPy follows that.
        return node.view_of_inlined(reader, value.astype(written.dtype, "C", copy=False), written)

    return operand
