"""Moves operators up in a graph, so that the planner finds related work side by side."""

import operator
from collections import defaultdict
from itertools import takewhile
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from cuelist._torch.editing import fake_of, is_call, is_cast, is_mutation, is_tensor
from cuelist._torch.table import entry_for
from cuelist._torch.values import SYMBOLIC

aten = torch.ops.aten

CONSTANTS = aten.scalar_tensor.default, aten.full.default, aten.arange.start_step
NOTHING = -1  # what a value waits for if cheap work on the graph's inputs gives it


def hoist_element_wise(module: GraphModule) -> None:
    """Move each element-wise operator of a backward pass to just after what it depends on.

    Autograd finishes one branch before it starts the next. So the two gradients of `silu(a) * b`
    are separated by the products that use the first, and could not share a kernel. Work on the
    graph's inputs alone stays just before its first use. Nothing moves above an operator that stays
    in PyTorch: no kernel is shared across one, so the result would have to be stored.
    """
    module.graph.eliminate_dead_code()
    nodes = list(module.graph.nodes)
    if any(map(is_mutation, nodes)):
        return
    # For each node, the number of the last other operator, such as a product, that it waits for.
    waits_for: dict[Node, int] = {}
    followers: dict[int, list[Node]] = defaultdict(list)
    last_in_pytorch = NOTHING
    for number, node in enumerate(nodes):
        if node.op in ("placeholder", "get_attr") or _is_element_wise(node):
            last = max(map(waits_for.__getitem__, node.all_input_nodes), default=NOTHING)
            waits_for[node] = last if last == NOTHING else max(last, last_in_pytorch)
        else:
            waits_for[node] = number
            last_in_pytorch = last_in_pytorch if entry_for(node.target) else number
        followers[waits_for[node]].append(node)

    output, places = nodes[-1], {node: number for number, node in enumerate(nodes)}
    pending = {node for node in followers.pop(NOTHING, []) if node.op != "placeholder"}
    for node in (node for group in followers.values() for node in group):
        for step in sorted(_take_ancestors(node, pending), key=places.__getitem__):
            output.prepend(step)
        if node is not output:
            output.prepend(node)
    module.recompile()


def hoist_write_indices(graph: Graph) -> None:
    """Compute the indices of writes at the start, where they depend on the inputs alone.

    Each layer of a decoder finds its own place in its cache. At the start, all those sums share
    one launch, and all their checks another.
    """
    start = next(node for node in graph.nodes if node.op != "placeholder")
    movable: dict[Node, int] = {}  # with each one's place in the graph
    indices: list[Node] = []
    for node in takewhile(lambda node: not is_mutation(node), graph.nodes):
        operands = [x for x in node.all_input_nodes if x.op != "placeholder"]
        if _is_element_wise(node) and all(x in movable for x in operands):
            movable[node] = len(movable)
        elif is_call(node, aten.index_copy.default) and node.args[2] in movable:
            indices.append(node.args[2])
    if not indices:
        return
    # The counters advance there too, or else each sum would wait for its own counter's update.
    values = [write.args[1] for write in graph.nodes if is_call(write, aten.copy_.default)]
    indices += [x for x in values if x in movable and is_tensor(x) and not fake_of(x).ndim]
    pending = movable.keys() - indices
    needed = {*indices, *[node for index in indices for node in _take_ancestors(index, pending)]}
    for node in sorted(needed, key=movable.__getitem__):
        if node is start:
            start = node.next
        else:
            start.prepend(node)


def _is_element_wise(node: Any) -> bool:
    """Views, constants and sizes count too, since they stand between such operators."""
    tags = getattr(node.target, "tags", ())
    if node.op != "call_function" or torch.Tag.nondeterministic_seeded in tags:
        return False
    return (
        torch.Tag.pointwise in tags
        or getattr(node.target, "is_view", False)
        or node.target in (operator.getitem, aten._unsafe_view.default, *CONSTANTS)
        or isinstance(fake_of(node), SYMBOLIC)
        or is_cast(node)
    )


def _take_ancestors(node: Node, pending: set[Node]) -> list[Node]:
    """Remove from `pending` the nodes that this one needs, and return them."""
    taken: list[Node] = []
    stack = [node]
    while stack:
        needed = pending.intersection(stack.pop().all_input_nodes)
        pending -= needed
        taken += needed
        stack += needed
    return taken
