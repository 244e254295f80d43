"""Moves the writes of a graph's inputs up to where their values are computed.

PyTorch puts all such writes at the end of a graph. An optimiser's new state is then read both by
its write and by the parameter's update, so the fuser stores it and copies it afterwards. With the
writes in their natural places, the whole update becomes one pass that works in place:

    n = 0.9 * m + g                 n = 0.9 * m + g
    q = p - n              ->       m.copy_(n)
    p.copy_(q)                      q = p - m
    m.copy_(n)                      p.copy_(q)
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from cuelist._torch.editing import is_mutation
from cuelist._torch.lowering import is_view
from cuelist._torch.table import entry_for
from cuelist._torch.values import SYMBOLIC

aten = torch.ops.aten

COPIES = aten.copy.default, aten._to_copy.default, torch.ops.prims.convert_element_type.default


def write_inputs_early(module: GraphModule) -> None:
    """Reorders the graph in place. Only the writes of element-wise results move."""
    graph = module.graph
    writes = graph.find_nodes(op="call_function", target=aten.copy_.default)
    if not (writes := [write for write in writes if _is_element_wise_update(*write.args[:2])]):
        return
    nodes = list(graph.nodes)
    places: dict[Node, float] = {node: place for place, node in enumerate(nodes)}
    # An operator that stays in PyTorch would end the segment if a write came before it. Work on
    # numbers, such as a learning rate, may be PyTorch's if it is on the CPU, so it goes first.
    last_input = max(places[node] for node in nodes if node.op == "placeholder")
    places |= dict.fromkeys(_work_on_numbers(nodes), last_input)
    earliest = max(places[node] for node in nodes[:-1] if not _is_ours(node))
    for write in writes:
        target, value = write.args[:2]
        readers = [places[reader] for reader in _readers(target) if reader is not write]
        places[write] = min(max(earliest, places[value], *readers) + 0.5, places[write])
        for user in list(value.users):
            if places[user] > places[write] and _is_element_wise(user):
                user.replace_input_with(value, write)
    for node in sorted(nodes[:-1], key=places.__getitem__):
        nodes[-1].prepend(node)
    module.recompile()


def _work_on_numbers(nodes: list[Node]) -> set[Node]:
    """Returns the nodes that compute single values from nothing but inputs that never change."""
    numbers = set[Node]()
    for node in nodes:
        value = node.meta.get("val")
        is_symbolic = isinstance(value, SYMBOLIC)
        if not (is_symbolic or (isinstance(value, torch.Tensor) and value.ndim == 0)):
            continue
        if node.op == "placeholder":
            is_number = not any(map(is_mutation, _readers(node)))
        else:
            is_pure = is_symbolic or (_is_ours(node) and not is_mutation(node))
            is_number = is_pure and numbers.issuperset(node.all_input_nodes)
        if is_number:
            numbers.add(node)
    return {node for node in numbers if node.op == "call_function"}


def _is_element_wise_update(target: Any, value: Any) -> bool:
    if not (target.op == "placeholder" and isinstance(value, Node) and _is_element_wise(value)):
        return False
    old, new = target.meta["val"], value.meta["val"]
    is_fixed = all(isinstance(size, int) for size in (*old.shape, *new.shape))
    return is_fixed and (old.shape, old.dtype, old.device) == (new.shape, new.dtype, new.device)


def _is_element_wise(node: Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return bool(entry_for(node.target)) and (is_pointwise or node.target in COPIES)


def _is_ours(node: Node) -> bool:
    return bool(entry_for(node.target)) or is_view(node) or node.target is aten.copy_.default


def _readers(node: Node) -> Iterator[Node]:
    """Yields all that use the memory of `node`, directly or through what may be a view of it."""
    pending, seen = [node], set[Node]()
    while pending:
        for user in pending.pop().users.keys() - seen:
            seen.add(user)
            yield user
            is_number = isinstance(user.meta.get("val"), SYMBOLIC)
            if is_view(user) or not (_is_ours(user) or is_number):
                pending.append(user)
