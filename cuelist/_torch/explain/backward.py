"""Runs the backward pass of one call, and spares the autograd graphs of earlier calls."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch.autograd.graph import GradientEdge

from cuelist._torch.explain.snapshot import reachable


def without_history(argument: Any) -> Any:
    """A copy of a tensor from an earlier computation, at which the backward pass stops."""
    if not isinstance(argument, torch.Tensor) or argument.is_leaf:
        return argument
    return argument.detach().requires_grad_().clone()


def backward_pass(result: Any, first_node: int) -> Callable[[], Any] | None:
    """Returns a function that runs the pass, or None if `result` needs no gradient.

    It starts at the result's `loss` if there is one, and otherwise at all of its tensors.
    `first_node` is the number that autograd gave to the first node of the call.
    """
    loss = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
    outputs = [
        x
        for x in reachable(loss if isinstance(loss, torch.Tensor) else [result])
        if isinstance(x, torch.Tensor) and x.grad_fn and x.grad_fn._sequence_nr() >= first_node
    ]
    if not outputs:
        return None
    nodes, ends, has_history = set(), set(), False
    pending: list[Any] = [x.grad_fn for x in outputs]
    while pending:
        if (node := pending.pop()) in nodes:
            continue
        nodes.add(node)
        for earlier, position in node.next_functions:
            if earlier is None:
                continue
            is_old = earlier._sequence_nr() < first_node
            has_history |= is_old
            if is_old or hasattr(earlier, "variable"):
                ends.add(GradientEdge(earlier, position))
            else:
                pending.append(earlier)
    weights = [torch.ones_like(x) for x in outputs]
    # Unlike `backward`, `grad` does not run the hooks by which DDP and optimisers act on gradients.
    # But reentrant checkpointing refuses it.
    if any(node.name() == "CheckpointFunctionBackward" for node in nodes):
        return partial(torch.autograd.backward, outputs, weights, retain_graph=has_history)
    return partial(
        torch.autograd.grad,
        outputs,
        list(ends),
        weights,
        retain_graph=has_history,
        allow_unused=True,
    )
