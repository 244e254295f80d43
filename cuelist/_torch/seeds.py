"""Draws the seeds of dropout from the generator of PyTorch, so it follows `torch.manual_seed`.

While PyTorch traces, each dropout draws a seed of its own. `merge_draws` then replaces all of a
graph's draws with one at its start, so that the rest of the graph can be one segment:

    a = draw_seeds(1)                   seeds = draw_seeds(2)
    ...                       ->        a = seeds[0:1]
    b = draw_seeds(1)                   ...
                                        b = seeds[1:2]

The seeds are saved for the backward pass. A mask is a pure function of its seed, so a checkpoint
can compute it again like any other value.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch._guards import detect_fake_mode
from torch._prims import rng_prims
from torch.fx import GraphModule, Node
from torch.fx.node import has_side_effect, map_arg
from torch.utils.checkpoint import CheckpointPolicy

from cuelist.ops.elementwise.table import SPLIT_MIX_ROUNDS, SPLIT_MIX_STEP

Partitioner: TypeAlias = Callable[..., tuple[GraphModule, GraphModule]]

# The wrappers with which a checkpoint repeats a draw, and which argument is its operator.
REPLAYS = {rng_prims.run_with_rng_state: 1, rng_prims.graphsafe_run_with_rng_state: 0}

_library = torch.library.Library("cuelist", "FRAGMENT")
_library.define(
    "draw_seeds(int count, Device device) -> Tensor", tags=(torch.Tag.nondeterministic_seeded,)
)


def split_mix(seed: Any, positions: Any) -> Any:
    """Returns the same bits as the element-wise function of that name, for tensors of int64."""
    state = seed + positions * (SPLIT_MIX_STEP - 2**64)
    for shift, multiplier in SPLIT_MIX_ROUNDS:
        shifted = (state >> shift) & (2 ** (64 - shift) - 1)  # without the copies of the sign bit
        state = (state ^ shifted) * (multiplier - 2**64)
    return state


def _draw_seeds(count: int, device: Any) -> Any:
    """Neither the first seeds nor the generator's next state depend on `count`.

    A training graph may have more draws than the inference graph that it must repeat, if its
    backward pass has some. CUDA's generator behaves so by itself, and the CPU's does not.
    """
    is_serial = device.type == "cpu"
    seeds = torch.randint(-(2**63), 2**63 - 1, (1 if is_serial else count,), device=device)
    return split_mix(seeds, torch.arange(count, device=device)) if is_serial else seeds


def _fake_seeds(count: int, device: Any) -> Any:
    return torch.empty(count, dtype=torch.int64, device=device)


_library.impl("draw_seeds", _draw_seeds, "CompositeExplicitAutograd")
torch.library.register_fake("cuelist::draw_seeds", _fake_seeds, lib=_library)

draw_seeds = torch.ops.cuelist.draw_seeds.default

# A reentrant checkpoint runs an inference graph and later a training graph, which must number their
# draws alike. So a draw stays in a graph even if nothing there uses it.
has_side_effect(draw_seeds)


def merge_draws(module: GraphModule) -> None:
    """Leaves one `draw_seeds` for each device, at the start of the graph."""
    graph, by_device = module.graph, defaultdict(list)
    for node in graph.find_nodes(op="call_function", target=draw_seeds):
        by_device[node.meta["val"].device].append(node)
    for device, draws in by_device.items():
        first = next(node for node in graph.nodes if node.op != "placeholder")
        if draws == [first]:
            continue
        total, start = sum(draw.args[0] for draw in draws), 0
        with graph.inserting_before(first):
            seeds = graph.call_function(draw_seeds, (total, device))
        with draws[0].meta["val"].fake_mode:
            seeds.meta["val"] = draw_seeds(total, device)
            for draw in draws:
                count = draw.args[0]
                with graph.inserting_before(draw):
                    part = graph.call_function(
                        torch.ops.aten.slice.Tensor, (seeds, 0, start, start + count)
                    )
                draw.replace_all_uses_with(part)
                graph.erase_node(draw)
                _retrace_views(part)
                start += count
    if by_device:
        module.recompile()


def _retrace_views(node: Node) -> None:
    """Updates the offsets of a view of the seeds, and of its own views. None of them is saved."""
    node.meta["val"] = node.target(*_fakes(node.args), **_fakes(node.kwargs))
    node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    for user in node.users:
        if getattr(user.target, "is_view", False):
            _retrace_views(user)


def _fakes(arguments: Any) -> Any:
    return map_arg(arguments, lambda node: node.meta["val"])


def saving_draws(partition: Partitioner) -> Partitioner:
    """Returns a partition function that prepares the joint graph's draws, and calls `partition`."""

    def partition_with_draws(joint: GraphModule, *arguments: Any, **options: Any) -> Any:
        # This must come first: PyTorch takes equal calls of `draw_seeds` for common subexpressions.
        merge_draws(joint)
        _choose_what_to_save(joint)
        forward, backward = partition(joint, *arguments, **options)
        for node in backward.graph.find_nodes(op="call_function", target=draw_seeds):
            backward.graph.erase_node(node)  # it is unused, and was kept for its side effect
        backward.recompile()
        _describe_replays(forward)
        _describe_replays(backward)
        return forward, backward

    return partition_with_draws


def _choose_what_to_save(joint: GraphModule) -> None:
    """Masks are recomputed, unless a checkpoint's policy demands that they be saved.

    A draw that reads no tensor, such as `draw_seeds` or `randn`, is saved even inside a checkpoint.
    Repeating it would either cut the backward pass into segments, or happen before its one segment
    starts, which takes as much memory as saving it.
    """
    for node in joint.graph.nodes:
        is_mask = getattr(node.target, "_name", None) == "cuelist::dropout_mask"
        if is_mask and node.meta.get("recompute") is not CheckpointPolicy.MUST_SAVE:
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
        is_draw = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        operands = [other.meta.get("val") for other in node.all_input_nodes]
        if is_draw and not any(isinstance(operand, torch.Tensor) for operand in operands):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _describe_replays(module: GraphModule) -> None:
    """Gives each repeated draw its shape and type, which PyTorch leaves out when it wraps one."""
    for node in module.graph.nodes:
        if node.target in REPLAYS and "val" not in node.meta:
            draw, *arguments = node.args[REPLAYS[node.target] :]
            options = {name: x for name, x in node.kwargs.items() if name != "rng_state"}
            with detect_fake_mode():
                node.meta["val"] = draw(*_fakes(arguments), **_fakes(options))
