"""Tools for PyTorch models that run on cuelist. It needs the extra ``torch``.

``torch.compile(model, backend="cuelist")`` works without importing this module.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

try:
    import torch
except ImportError as error:
    raise ImportError('cuelist.torch needs PyTorch: pip install "cuelist[torch]".') from error

from cuelist._torch.backend import compile_graph
from cuelist._torch.graph import CompiledGraph
from cuelist._torch.partition import TorchStep
from cuelist._torch.segment import Segment

__all__ = ["explain"]


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Run a model once on cuelist, and report what runs there and what stays in PyTorch.

    Parameters
    ----------
    model : callable
        A module or a function of tensors. It may already be compiled.
    *args, **kwargs
        The arguments to call it with.

    Returns
    -------
    str
        The kernels that cuelist launches, and the operators that stay in PyTorch, each with its
        count. For the latter it also gives the reason.

    Examples
    --------
    >>> import torch
    >>> report = cl.torch.explain(lambda x: torch.relu(x * 2 + 1), torch.ones(8))
    >>> print(report)
    Graphs: 1. Plans: 1. Launches in cuelist: 1.
    ...
    Operators that stay in PyTorch: 0.
    """
    graphs: list[CompiledGraph] = []

    def backend(module: Any, example_inputs: Any) -> Any:
        return compile_graph(module, example_inputs, on_graph=graphs.append)

    plain = getattr(model, "_orig_mod", None) or getattr(model, "_torchdynamo_orig_callable", model)
    with torch._dynamo.config.patch(
        recompile_limit=torch._dynamo.config.accumulated_recompile_limit
    ):
        torch.compile(plain, backend=backend)(*args, **kwargs)
    steps = [step for graph in graphs for step in graph.steps]
    plans = [step.plan for step in steps if isinstance(step, Segment) and step.plan.launches]
    kernels = Counter(launch.name for plan in plans for launch in plan.launches)
    left = Counter(
        f"{step.node.target}: {step.reason}"
        for step in steps
        if isinstance(step, TorchStep) and step.reason
    )
    lines = [f"Graphs: {len(graphs)}. Plans: {len(plans)}. Launches in cuelist: {kernels.total()}."]
    lines += [f"{count:6} x {name}" for name, count in kernels.most_common()]
    lines.append(f"Operators that stay in PyTorch: {left.total()}.")
    lines += [f"{count:6} x {text}" for text, count in left.most_common()]
    return "\n".join(lines)
