"""Points the attention calls in one of Dynamo's graphs at the stand-ins in `attention_calls`.

This happens before AOTAutograd traces the graph. There PyTorch would pick a kernel by device and by
sizes, convert and pad the mask, and take attention with dropout apart on the CPU.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch.utils.checkpoint import CheckpointPolicy

from cuelist._torch import attention_calls
from cuelist._torch.attention_operators import attention, memory_order
from cuelist._torch.values import SYMBOLIC

aten = torch.ops.aten

ATTENTION = (
    functional.scaled_dot_product_attention,
    aten.scaled_dot_product_attention,
    aten.scaled_dot_product_attention.default,
)
# What a policy for selective checkpointing may know attention as.
FUSED_OPERATORS = (
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
)
SAVES = True, CheckpointPolicy.MUST_SAVE, CheckpointPolicy.PREFER_SAVE
# Methods that write nothing, and that accept a tensor with any strides.
REARRANGING = "transpose", "permute", "reshape", "flatten", "unsqueeze", "squeeze", "expand"
LOWER_RIGHT = 2  # as a `custom_mask_type`


def use_our_attention(module: GraphModule) -> None:
    """Rewrite one graph in place, but not its subgraphs."""
    for node in list(module.graph.nodes):
        if node.op != "call_function":
            continue
        if node.target in ATTENTION:
            node.target = attention_calls.scaled_dot_product_attention
            _share_repeated_heads(node)
            _keep_memory_order(node)
        elif node.target is functional.multi_head_attention_forward:
            node.target = attention_calls.multi_head_attention
        else:
            _replace_lower_right(node)
    if make_contexts := module.meta.get("_checkpoint_context_fn"):
        module.meta["_checkpoint_context_fn"] = partial(_checkpoint_contexts, make_contexts)
    module.recompile()


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else node


def _is_method(node: Any, *names: str) -> bool:
    return isinstance(node, Node) and node.op == "call_method" and node.target in names


def _share_repeated_heads(call: Node) -> None:
    """Pass k and v as they were before `repeat_kv` of transformers copied each of their heads."""
    if len(call.args) < 3 or not all(_is_method(x, "reshape") for x in call.args[1:3]):
        return
    q, k, v, *others = call.args
    sources = [_before_repeating(x, _example(q), call) for x in (k, v)]
    if all(sources):
        with call.graph.inserting_before(call):
            k, v = (call.graph.call_method("squeeze", (x, 2)) for x in sources)
        call.args = q, k, v, *others
        call.update_kwarg("enable_gqa", True)


def _before_repeating(node: Any, q: Any, call: Node) -> Any:
    """Return the [batch, heads, 1, tokens, dim] that `node` repeats for the heads of q, or None."""
    expanded = node.args[0]
    if not _is_method(expanded, "expand"):
        return None
    source = expanded.args[0]
    before, during, after = (_example(x) for x in (source, expanded, node))
    if [getattr(x, "ndim", 0) for x in (before, during, after, q)] != [5, 5, 4, 4]:
        return None
    batch, heads, repeats, tokens, dim = during.shape
    sizes = (*before.shape, *after.shape, q.shape[1])
    wanted = (batch, heads, 1, tokens, dim, batch, heads * repeats, tokens, dim, heads * repeats)
    if not all(statically_known_true(a == b) for a, b in zip(sizes, wanted, strict=True)):
        return None
    # The copy and its source could differ if anything wrote to either before the call.
    while (node := node.next) is not call:
        is_harmless = _is_method(node, *REARRANGING, "size", "contiguous")
        if not (
            is_harmless or node.target is operator.getitem or isinstance(_example(node), SYMBOLIC)
        ):
            return None
    return source


def _keep_memory_order(call: Node) -> None:
    """Give the result the order in memory that it has in eager, if later code might rely on that.

    A `view`, for one, fails on another order. Most models call `contiguous` first.
    """
    example = _example(call)
    if not isinstance(example, Tensor) or example.is_nested or _ignores_memory_order(call):
        return
    with call.graph.inserting_after(call):
        ordered = call.graph.call_function(_in_memory_order, (call, memory_order(example)))
    call.replace_all_uses_with(ordered, lambda user: user is not ordered)
    ordered.meta["example_value"] = example


def _ignores_memory_order(node: Node) -> bool:
    return all(
        _is_method(user, "contiguous", "size")
        or user.target is functional.linear
        or (_is_method(user, *REARRANGING) and _ignores_memory_order(user))
        for user in node.users
    )


def _in_memory_order(x: Tensor, order: list[int]) -> Tensor:
    return x.permute(*order).contiguous().permute(*[order.index(n) for n in range(x.ndim)])


def _replace_lower_right(node: Node) -> None:
    """On a GPU, `causal_lower_right` calls one of PyTorch's kernels by name, and takes result 0."""
    uses = [user for user in node.users if user.users]
    if not all(user.target is operator.getitem and user.args[1] == 0 for user in uses):
        return
    options = node.kwargs
    stand_in: Callable[..., Any] | None = None
    if node.target is aten._scaled_dot_product_flash_attention:
        if len(node.args) == 4 and options.get("is_causal") is True:
            stand_in = _flash_lower_right
    elif node.target is aten._efficient_attention_forward:
        given = {name for name, value in options.items() if value is not None}
        is_plain = given <= {"dropout_p", "custom_mask_type", "compute_log_sumexp", "scale"}
        if len(node.args) == 3 and is_plain and options.get("custom_mask_type") == LOWER_RIGHT:
            stand_in = _efficient_lower_right
    if stand_in:
        node.target = stand_in
        for user in node.users.keys() - uses:
            node.graph.erase_node(user)


def _flash_lower_right(q: Tensor, k: Tensor, v: Tensor, dropout_p: float, **options: Any) -> Any:
    return (attention_calls.lower_right_attention(q, k, v, dropout_p, options.get("scale")),)


def _efficient_lower_right(*operands: Tensor, dropout_p: float, **options: Any) -> Any:
    """This kernel's tensors are [batch, tokens, heads, dim]."""
    q, k, v = (x.transpose(1, 2) for x in operands)
    (result,) = _flash_lower_right(q, k, v, dropout_p, **options)
    return (result.transpose(1, 2).contiguous(),)


def _checkpoint_contexts(make_contexts: Callable[[], Any]) -> Any:
    """Make a policy that saves the result of one of PyTorch's attention kernels save ours too."""
    contexts = make_contexts()
    for context in contexts:
        if policy := getattr(context, "policy_fn", None):
            context.policy_fn = partial(_policy, policy)
    return contexts


def _policy(policy: Any, context: Any, op: Any, /, *arguments: Any, **options: Any) -> Any:
    verdict = policy(context, op, *arguments, **options)
    if op is not attention or verdict in SAVES:
        return verdict
    others = (policy(context, fused, *arguments[:3]) for fused in FUSED_OPERATORS)
    return next((other for other in others if other in SAVES), verdict)
