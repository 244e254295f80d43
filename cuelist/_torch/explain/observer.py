"""Counts what runs during a call, inside our graphs and outside them."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from cuelist._torch.backend import compile_graph
from cuelist._torch.explain.dynamo import is_users
from cuelist._torch.explain.snapshot import SavedState, addresses
from cuelist._torch.graph import CompiledGraph
from cuelist._torch.partition import TorchStep
from cuelist._torch.segment import Segment

aten = torch.ops.aten

# Like views, these compute nothing, so they are not reported.
BOOKKEEPING = {aten._unsafe_view, aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
# Batch norm updates these, although its schema does not say so.
RUNNING_STATISTICS = "running_mean", "running_var"


class Tally:
    """What ran in one pass, forward or backward."""

    def __init__(self) -> None:
        self.graphs = self.plans = 0
        self.kernels: Counter[str] = Counter()
        self.in_pytorch: Counter[str] = Counter()
        self.has_eager = False

    def add_graph(self, steps: Sequence[Any]) -> None:
        self.graphs += 1
        for step in steps:
            if isinstance(step, Segment) and step.plan.launches:
                self.plans += 1
                self.kernels.update(launch.name for launch in step.plan.launches)
            elif isinstance(step, TorchStep) and step.reason:
                self.in_pytorch[f"{step.node.target}: {step.reason}"] += 1

    def lines(self) -> list[str]:
        launches = self.kernels.total()
        return [
            f"Graphs: {self.graphs}. Plans: {self.plans}. Launches in cuelist: {launches}.",
            *[f"{count:6} x {name}" for name, count in self.kernels.most_common()],
            f"Operators that stay in PyTorch: {self.in_pytorch.total()}.",
            *[f"{count:6} x {text}" for text, count in self.in_pytorch.most_common()],
        ]


class Observer(TorchDispatchMode):  # type: ignore[misc]
    """Sees each operator that runs eagerly. `backend` compiles graphs that report their calls.

    It also tells `snapshot` of each tensor that is about to be overwritten.
    """

    supports_higher_order_operators = True

    def __init__(self, snapshot: SavedState, options: dict[str, Any]) -> None:
        super().__init__()
        self.forward, self.backward = Tally(), Tally()
        self.refusals: list[str] = []
        self._snapshot = snapshot
        # Without the fallback, the call would end at the first operator that we are to report.
        self._options = options | {"fallback": True}
        self._graphs: list[CompiledGraph] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Without this, Dynamo would compile nothing while the mode is active."""
        return True

    def backend(self, module: GraphModule, example_inputs: Sequence[Any]) -> Any:
        with warnings.catch_warnings(record=True, action="always") as caught:
            compiled = compile_graph(module, example_inputs, options=self._options, wrap=self._wrap)
        if compiled == module.forward:  # the backend refused the whole graph, and warned why
            self.refusals += [str(warning.message) for warning in caught]
        return compiled

    def release(self) -> None:
        """Frees the plans, even if PyTorch still holds the functions that called them."""
        self._graphs.clear()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = tree_leaves((args, kwargs))
        if any(isinstance(x, FakeTensor) for x in operands):
            return func(*args, **kwargs)
        self._keep(operands)
        for tensor in _overwritten(func, args, kwargs):
            if isinstance(tensor, torch.Tensor):
                self._snapshot.save_values(tensor)
        if _computes(func):
            tally = self._tally()
            tally.in_pytorch[f"{func}: it ran outside any graph, {_origin()}"] += 1
            tally.has_eager = True
        result = func(*args, **kwargs)
        self._snapshot.add_new(tree_leaves(result), addresses(operands))
        return result

    def _wrap(self, graph: CompiledGraph, module: GraphModule) -> Any:
        number, overwritten = len(self._graphs), _overwritten_inputs(module)
        self._graphs.append(graph)

        def run(given: list[Any]) -> Any:
            with _disable_current_modes():
                self._keep(given)
                known = addresses(given)
                for position in overwritten:
                    self._snapshot.save_values(given[position])
                result = self._graphs[number](given)
                self._snapshot.add_new(tree_leaves(result), known)
            self._tally().add_graph(self._graphs[number].steps)
            return result

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _tally(self) -> Tally:
        return self.forward if torch._C._current_graph_task_id() == -1 else self.backward

    def _keep(self, operands: list[Any]) -> None:
        """Finds the parameters and generators that the model's attributes do not lead to."""
        for x in operands:
            if isinstance(x, torch.nn.Parameter | torch.Generator):
                self._snapshot.keep(x)


def _computes(func: Any) -> bool:
    if getattr(func, "is_view", False) or torch.Tag.inplace_view in getattr(func, "tags", ()):
        return False
    is_bookkeeping = getattr(func, "overloadpacket", None) in BOOKKEEPING
    return not is_bookkeeping and func.namespace not in ("prim", "profiler")


def _origin() -> str:
    """The node of the backward pass that is running, or else the user's line."""
    if (node := torch._C._current_autograd_node()) and not torch.is_grad_enabled():
        return f"in {node.name()}"
    frame: FrameType | None = sys._getframe()
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return f"at {frame.f_code.co_filename}:{frame.f_lineno}" if frame else "in PyTorch's own code"


def _overwritten(func: Any, args: Sequence[Any], kwargs: Any) -> Iterator[Any]:
    """The arguments that an operator writes to."""
    for position, formal in enumerate(func._schema.arguments if hasattr(func, "_schema") else []):
        if formal.is_write or formal.name in RUNNING_STATISTICS:
            yield from tree_leaves(
                args[position] if position < len(args) else kwargs.get(formal.name)
            )


def _overwritten_inputs(module: GraphModule) -> list[int]:
    """A graph from AOTAutograd writes to whole inputs, and never through a view."""
    nodes = list(module.graph.nodes)
    written = {
        x
        for node in nodes
        for x in _overwritten(node.target, node.args, node.kwargs)
        if isinstance(x, Node)
    }
    inputs = [node for node in nodes if node.op == "placeholder"]
    return [position for position, node in enumerate(inputs) if node in written]
