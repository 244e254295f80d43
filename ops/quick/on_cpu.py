"""Runs an expression tree with NumPy, one whole array at a time.

It takes a tree, and gives a `Call` of nested closures, one for each node. For add(multiply(a, 2),
b) they compute `result[...] = np.add(np.multiply(a, 2), b)` on the arrays of the frame they are
given.
"""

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
    """Return the call that evaluates a tree and stores its result."""
    node: TreeNode = tree[0].operation
    slots = count()
    evaluate = _evaluator(tree, slots, count())
    result = Region(next(slots), tree[0].writes[0])
    return host_call(
        tree, result.slot + 1, lambda frame: node.numpy_store(frame.array(result), evaluate(frame))
    )


def host_call(tree: Tree, slots: int, run: Callable[[Frame], None]) -> Call:
    """Return a call whose only launch is the Python function `run`, on so many slots."""
    launch = Launch(tree[0].operation.name, HostCall(run), (), (), 0)
    return Call(tree, Schedule((launch,), ((),), tuple(range(slots)), {}, 0))


def _evaluator(
    tree: Tree, slots: Iterator[int], scalar_numbers: Iterator[int]
) -> Callable[[Frame], Any]:
    """Return a function that computes the tree's value.

    `slots` and `scalar_numbers` hand out the numbers of its leaves and of its scalars, in the order
    in which the planner passes those to the call.
    """
    step: Step = tree[0]
    node: TreeNode = tree[0].operation
    sources = [
        _inlined(step, subtree, slots, scalar_numbers) if subtree else Region(next(slots), layout)
        for layout, subtree in zip(step.reads, tree[1:], strict=True)
    ]
    scalars = [(next(scalar_numbers), dtype) for dtype in node.scalar_types]

    def evaluate(frame: Frame) -> Any:
        operands = [frame.array(x) if isinstance(x, Region) else x(frame) for x in sources]
        return node.numpy_on_arrays(step, operands, [frame.scalar(*x) for x in scalars], frame)

    return evaluate


def _inlined(
    reader: Step, tree: Tree, slots: Iterator[int], scalar_numbers: Iterator[int]
) -> Callable[[Frame], Array]:
    """Return a function that computes an inlined subtree, as the operand that `reader` expects."""
    node: TreeNode = reader.operation  # type: ignore[assignment]
    evaluate, written = _evaluator(tree, slots, scalar_numbers), tree[0].writes[0]

    def operand(frame: Frame) -> Array:
        value = evaluate(frame)
        if value.shape != written.shape:
            value = np.broadcast_to(value, written.shape)
        # Lay it out as if it had been stored. NumPy's order of addition follows the layout, and a
        # sum must have the same bits whether or not its operand is inlined.
        return node.view_of_inlined(reader, value.astype(written.dtype, "C", copy=False), written)

    return operand
