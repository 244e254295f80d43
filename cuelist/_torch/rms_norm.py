"""Finds an RMS norm that a graph spells out, and makes it one operator.

A product of one row can then normalise that row itself, which saves a launch in each half of a
decoder's layer. As with Inductor, the row is no longer rounded before the weight multiplies it.
"""

from typing import Any

import torch
from torch.fx import Graph, Node

from cuelist._torch.editing import call_before, fake_of, is_call, is_cast, is_tensor, replace

aten = torch.ops.aten


def recognise_rms_norms(graph: Graph) -> None:
    """Replace each `weight * (x * rsqrt(mean(x ** 2, -1) + eps))`, with or without casts."""
    for node in list(graph.nodes):
        for weight, normed in _factors(node.args[0] if is_cast(node) else node):
            for x, scale in _factors(_without_cast(normed, fake_of(node).dtype)):
                if (eps := _epsilon_of(scale, x)) is not None:
                    _replace(node, x, weight, eps)


def _factors(node: Any) -> list[tuple[Any, Any]]:
    """Return both orders of the two tensors that the node multiplies, if that is what it does."""
    if is_call(node, aten.mul.Tensor) and all(map(is_tensor, node.args)):
        return [node.args, node.args[::-1]]
    return []


def _without_cast(node: Any, dtype: Any) -> Any:
    return node.args[0] if is_cast(node) and fake_of(node).dtype == dtype else node


def _epsilon_of(scale: Any, x: Node) -> Any:
    """Return eps if `scale` is `rsqrt(mean(x ** 2, -1, keepdim=True) + eps)`, or else None."""
    if not is_call(scale, aten.rsqrt.default):
        return None
    shifted = scale.args[0]
    if not is_call(shifted, aten.add.Tensor, aten.add.Scalar) or shifted.kwargs:
        return None
    mean, eps, *alpha = shifted.args
    if not is_call(mean, aten.mean.dim) or mean.kwargs or alpha or type(eps) is not float:
        return None
    square, *how = mean.args
    is_along_rows = how in ([[-1], True], [[fake_of(x).ndim - 1], True])
    is_square = is_call(square, aten.pow.Tensor_Scalar) and square.args == (x, 2)
    return eps if is_along_rows and is_square and eps >= 0 else None


def _replace(result: Node, wide: Any, weight: Node, eps: float) -> None:
    x, row = _without_cast(wide, torch.float32), fake_of(wide).shape[-1:]
    if fake_of(x).dtype != fake_of(result).dtype:
        x = wide
    if (
        fake_of(wide).dtype == torch.float32
        and fake_of(x).is_floating_point()
        and fake_of(x).dtype == fake_of(weight).dtype == fake_of(result).dtype
        and all(isinstance(size, int) for size in (*row, *fake_of(weight).shape))
        and fake_of(weight).shape == row != ()
    ):
        replace(result, call_before(result, aten.rms_norm.default, x, list(row), weight, eps))
