"""Helps passes to read and edit a graph from AOTAutograd. Nothing here adds a guard on a size."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg


def fake_of(node: Any) -> Any:
    """Return the tensor without data that stands for the node's value while PyTorch traces."""
    return node.meta.get("val")


def is_call(value: Any, *targets: Any) -> bool:
    return isinstance(value, Node) and value.op == "call_function" and value.target in targets


def is_mutation(node: Node) -> bool:
    """Return whether the node calls an operator that writes to one of its operands."""
    return bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False))


def is_tensor(value: Any) -> bool:
    return isinstance(value, Node) and isinstance(fake_of(value), torch.Tensor)


def surely_equal(sizes: Sequence[Any], others: Sequence[Any]) -> bool:
    """Return whether two lists of sizes are equal for every value of their symbols."""
    return len(sizes) == len(others) and all(
        statically_known_true(size == other) for size, other in zip(sizes, others, strict=True)
    )


def have_same_layout(node: Node, other: Node) -> bool:
    """Return whether two tensors surely have one shape, and the same strides where those count."""
    x, y = fake_of(node), fake_of(other)
    return surely_equal(x.shape, y.shape) and all(
        surely_equal([size], [1]) or surely_equal([x.stride(axis)], [y.stride(axis)])
        for axis, size in enumerate(x.shape)
    )


def is_cast(value: Any) -> bool:
    """Return whether the node only converts a tensor's type, on the same device."""
    return (
        is_call(value, torch.ops.aten._to_copy.default)
        and is_tensor(value.args[0])
        and fake_of(value).device == fake_of(value.args[0]).device
    )


def call_before(place: Node, target: Any, *arguments: Any, **options: Any) -> Node:
    """Insert a call. It inherits the notes of `place`, such as whether it is checkpointed."""
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, arguments, options)
    fakes, fake_options = map_arg((arguments, options), fake_of)
    with fake_of(place).fake_mode, enable_python_dispatcher():
        node.meta = place.meta | {"val": target(*fakes, **fake_options)}
    node.meta.pop("tensor_meta", None)
    return node


def replace(old: Node, new: Node) -> None:
    """Give the users of `old` the equal value `new`, unless their views need other strides."""
    if fake_of(old).dtype == fake_of(new).dtype and have_same_layout(old, new):
        old.replace_all_uses_with(new)
