"""Lets the forward pass hand values to the backward pass with their padding still on.

Otherwise each saved activation would be copied twice more, and for a while be held twice. Autograd
only stores these tensors, so their shapes need not be the true ones. Both graphs get a marker:

    forward     return loss, keep_padded(hidden)
    backward    hidden = from_padded(saved_hidden)

The two passes agree on the capacities, because each is a function of the true size alone.
"""

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols

from cuelist._torch.values import DTYPES, Expression, expression_of, is_symbolic
from cuelist.engine.errors import StateError


def keep_padded(tensor: Any) -> Any:
    """Marks a value that leaves the forward graph padded. Only the backend runs this graph."""
    raise StateError("Only cuelist's backend can run this forward graph.")


def from_padded(tensor: Any) -> Any:
    """Marks an input of the backward graph that is padded."""
    raise StateError(
        "The forward pass ran with sizes that vary, and saved its values in a form that only "
        "cuelist's backend reads. For compiled autograd, set "
        "torch._dynamo.config.compiled_autograd = True before the forward pass."
    )


def save_padded(forward: GraphModule, backward: GraphModule, device: str) -> None:
    """Marks the saved tensors that have symbolic shapes and lie on `device`."""
    if torch._dynamo.config.compiled_autograd:  # it copies the backward graph into one of its own
        return
    output = forward.graph.output_node()
    results = list(output.args[0])
    # A value that is returned to the user too comes twice. The saved one is the last.
    places = {node.name: n for n, node in enumerate(results) if isinstance(node, Node)}
    inputs = backward.graph.find_nodes(op="placeholder")
    # A padded tensor does not show its true sizes, so the backward pass must get them as numbers.
    numbers = [x for node in inputs if isinstance(x := node.meta.get("val"), torch.SymInt)]
    known = set(map(expression_of, numbers))
    for given in inputs:
        if given.name in places and _can_be_padded(fake := given.meta.get("val"), device, known):
            saved = results[places[given.name]]
            after = forward.graph.find_nodes(op="placeholder")[-1]
            with forward.graph.inserting_after(after if saved.op == "placeholder" else saved):
                results[places[given.name]] = kept = forward.graph.call_function(
                    keep_padded, (saved,)
                )
            with backward.graph.inserting_after(inputs[-1]):
                restored = backward.graph.call_function(from_padded, (given,))
            given.replace_all_uses_with(restored, lambda user: user.target is not from_padded)
            kept.meta["val"] = restored.meta["val"] = fake
    output.args = (type(output.args[0])(results),)
    forward.recompile()
    backward.recompile()


def _can_be_padded(fake: Any, device: str, known: set[Expression]) -> bool:
    is_dense = isinstance(fake, torch.Tensor) and fake.layout == torch.strided
    if not is_dense or fake.dtype not in DTYPES or fake.is_neg() or str(fake.device) != device:
        return False
    if not is_symbolic(fake.shape) or free_unbacked_symbols(fake):
        return False
    return known.issuperset(free_symbols(fake))
