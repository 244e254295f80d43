"""Simplifies the graphs that AOTAutograd traces, before they are lowered.

For training there is one joint graph, which is then split into a forward and a backward pass.
PyTorch's minimum cut chooses what is saved between them, and recomputes cheap element-wise work.
The rewrites come first, so that it saves a cross entropy's logits and two numbers for each row.
"""

from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from cuelist._torch.editing import fake_of, is_call
from cuelist._torch.lowering import is_view
from cuelist._torch.reordering import hoist_element_wise, hoist_write_indices
from cuelist._torch.rms_norm import recognise_rms_norms
from cuelist._torch.sparse_access import rewrite_sparse_accesses
from cuelist._torch.values import SYMBOLIC


def for_inference(module: GraphModule) -> GraphModule:
    """Rewrite a graph that has no backward pass, in place, and return it."""
    recognise_rms_norms(module.graph)
    hoist_write_indices(module.graph)
    _simplify(module)
    return module


def split_for_training(joint: GraphModule, *arguments: Any, **options: Any) -> Any:
    """Return the graphs of the forward and the backward pass. It is AOTAutograd's partition_fn."""
    _remove_detaches(joint.graph)
    _simplify(joint)
    _save_what_reads_mutated_inputs(joint.graph)
    forward, backward = min_cut_rematerialization_partition(joint, *arguments, **options)
    hoist_element_wise(backward)
    return forward, backward


def _simplify(module: GraphModule) -> None:
    rewrite_sparse_accesses(module.graph)
    module.graph.eliminate_dead_code()
    module.recompile()


def _save_what_reads_mutated_inputs(graph: Graph) -> None:
    """Forbid the backward pass to recompute a value from an input that the forward pass overwrites.

    The minimum cut would save `state` in place of `state.clone()`, and later read its new values.
    """
    pending = _mutated_inputs(graph)
    while pending:
        for reader in pending.pop().users:
            if is_view(reader):
                pending.append(reader)
            elif reader.meta.get("partitioner_tag") == "is_forward" and not _is_number(reader):
                reader.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _mutated_inputs(graph: Graph) -> list[Any]:
    """The graph writes some itself. It returns the new values of those that need a gradient."""
    writes = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    results = graph.output_node().meta.get("desc", ())
    returned = [x.mutated_input for x in results if isinstance(x, InputMutationAOTOutput)]
    inputs = graph.find_nodes(op="placeholder")
    return [write.args[0] for write in writes] + [
        x for x in inputs if x.meta.get("desc") in returned
    ]


def _is_number(node: Node) -> bool:
    return isinstance(fake_of(node), SYMBOLIC)


def _remove_detaches(graph: Graph) -> None:
    """Autograd detaches each result that it saves, and the minimum cut never recomputes those."""
    for node in graph.nodes:
        is_detach = is_call(node, torch.ops.aten.detach.default)
        if is_detach and all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
