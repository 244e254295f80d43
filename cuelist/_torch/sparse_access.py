"""Rewrites a graph so that work on a few elements of a large tensor does not pass over all of it.

    gather(x - y, i)                        becomes  gather(x, i) - gather(y, i)
    where(arange(n) == i, v, 0).sum()       becomes  v, where i is in range
    a + index_put(zeros, i, v, accumulate)  becomes  index_put(a, i, v, accumulate)

With the first two, a cross entropy stores no log-probabilities, and its gradient is one
element-wise pass. The third adds an embedding's gradient to that of a head with the same weight.
"""

from typing import Any

import torch
from torch.fx import Graph, Node

from cuelist._torch.editing import (
    call_before,
    fake_of,
    have_same_layout,
    is_call,
    is_cast,
    is_tensor,
    replace,
    surely_equal,
)

aten = torch.ops.aten

VIEWS = aten.view.default, aten._unsafe_view.default
ARITHMETIC = aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.neg.default
INDEX_PUTS = aten.index_put.default, aten._unsafe_index_put.default
# A gather moves up through at most so many operators, since each can double the number of gathers.
MAX_DEPTH = 8


def rewrite_sparse_accesses(graph: Graph) -> None:
    """Apply the three rules. The nodes that they replace stay in the graph, with no users."""
    for node in list(graph.nodes):
        if is_call(node, aten.gather.default):
            _gather_first(node)
        elif is_call(node, aten.sum.dim_IntList):
            _sum_of_one_hot(node)
        elif is_call(node, aten.add.Tensor):
            _accumulate_into_addend(node)


def _gather_first(gather: Any) -> None:
    """Pick the elements before the arithmetic, if the gather takes one from each line."""
    source, dim, index = gather.args[:3]
    shape = list(fake_of(source).shape)
    if not shape or surely_equal([shape[dim]], [1]):
        return
    picked_shape, line_shape = shape.copy(), [1] * len(shape)
    picked_shape[dim], line_shape[dim] = 1, shape[dim]
    if not surely_equal(fake_of(index).shape, picked_shape):
        return

    other_axes = [axis for axis in range(len(shape)) if axis != dim % len(shape)]

    def has_shape(operand: Any, *shapes: list[Any]) -> bool:
        return is_tensor(operand) and any(surely_equal(fake_of(operand).shape, s) for s in shapes)

    def picked(node: Any, depth: int) -> Any:
        if not has_shape(node, shape, line_shape):
            return node  # a number, or one value for each line
        if not has_shape(node, shape):  # all lines share it, as they do the classes' weights
            line = call_before(gather, aten.squeeze.dims, node, other_axes)
            return call_before(gather, aten.index.Tensor, line, [index])
        if depth and is_cast(node):
            operand = picked(node.args[0], depth - 1)
            return call_before(gather, node.target, operand, dtype=fake_of(node).dtype)
        if depth and is_call(node, *VIEWS) and is_cast(cast := node.args[0]):
            if have_same_layout(cast, cast.args[0]):
                operand = picked(call_before(gather, node.target, cast.args[0], node.args[1]), 0)
                return call_before(gather, cast.target, operand, dtype=fake_of(cast).dtype)
        elif depth and is_call(node, *ARITHMETIC):
            tensors = list(filter(is_tensor, node.args))
            # One operand must be gathered itself, since only a gather refuses a negative index.
            if any(has_shape(x, shape) for x in tensors) and all(
                has_shape(x, shape, picked_shape, line_shape, []) for x in tensors
            ):
                operands = [picked(x, depth - 1) for x in node.args]
                return call_before(gather, node.target, *operands, **node.kwargs)
        return gather if node is source else call_before(gather, gather.target, node, dim, index)

    if (result := picked(source, MAX_DEPTH)) is not gather:
        replace(gather, result)


def _sum_of_one_hot(total: Any) -> None:
    """A line with one value among zeros adds up to that value."""
    if total.args[2:] != (True,):  # the sum must keep its axis
        return
    terms, dims, _ = total.args
    types: list[Any] = []  # to which the terms are converted on their way, in order
    while is_cast(terms):
        types.insert(0, fake_of(terms).dtype)
        terms = terms.args[0]
    if not (is_call(terms, aten.where.self) and dims and len(dims) == 1):
        return
    is_chosen, values, zero = terms.args
    if not (is_call(is_chosen, aten.eq.Tensor) and _is_zero(zero) and not fake_of(zero).ndim):
        return
    positions, index = is_chosen.args
    shape, total_shape = fake_of(terms).shape, fake_of(total).shape
    if not shape or not is_tensor(index) or fake_of(index).dtype != torch.int64:
        return
    length, along_axis = shape[dims[0]], [1] * len(shape)
    along_axis[dims[0]] = length
    if (
        isinstance(length, int)
        and _counts_from_zero(positions)
        and surely_equal(fake_of(positions).shape, along_axis)
        and all(surely_equal(fake_of(x).shape, total_shape) for x in (index, values))
    ):
        bounds = [
            call_before(total, aten.ge.Scalar, index, 0),
            call_before(total, aten.lt.Scalar, index, length),
        ]
        is_in_range = call_before(total, aten.logical_and.default, *bounds)
        value = call_before(total, aten.where.self, is_in_range, values, zero)
        for dtype in types:
            value = call_before(total, aten._to_copy.default, value, dtype=dtype)
        replace(total, value)


def _accumulate_into_addend(addition: Any) -> None:
    if addition.kwargs or len(addition.args) != 2:
        return
    for addend, put in (addition.args, addition.args[::-1]):
        if (
            is_call(put, *INDEX_PUTS)
            and put.args[3:] == (True,)
            and _is_zero(put.args[0])
            and len(put.users) == 1
            and is_tensor(addend)
            and addend is not put
            and have_same_layout(addend, put)
            and fake_of(addend).dtype == fake_of(put).dtype
            and fake_of(addend).device == fake_of(put).device
        ):
            replace(addition, call_before(addition, put.target, addend, *put.args[1:]))
            return


def _is_zero(node: Any) -> bool:
    if is_call(node, aten.full.default, aten.full_like.default):
        number = node.args[1]
    elif is_call(node, aten.scalar_tensor.default):
        number = node.args[0]
    else:
        return False
    return not isinstance(number, Node) and number == 0


def _counts_from_zero(node: Any) -> bool:
    """Return whether the node is `arange(n)` in int64, in any shape."""
    while is_call(node, *VIEWS, aten.unsqueeze.default):
        node = node.args[0]
    return (
        is_call(node, aten.arange.start_step)
        and fake_of(node).dtype == torch.int64
        and node.args[0] == 0
        and node.args[2:] in ((), (1,))
    )
