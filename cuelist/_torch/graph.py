"""One graph from AOTAutograd, with a partition for each set of sizes that it meets."""

from collections import OrderedDict
from collections.abc import Hashable
from functools import cache
from threading import RLock
from typing import Any

import torch
from torch.fx import GraphModule, Node

from cuelist._torch import layers
from cuelist._torch.lowering import is_view
from cuelist._torch.partition import Partition, TorchStep
from cuelist._torch.segment import Segment
from cuelist._torch.table import entry_for
from cuelist.engine.engine import Engine
from cuelist.engine.errors import ArgumentError
from cuelist.engine.layout import ALIGNMENT
from cuelist.engine.runtime import registry

MAX_PARTITIONS, MAX_REMEMBERED = 16, 32

# Sizes that change at every call, as with a growing cache, are not worth a plan each. Once a graph
# has this many partitions, new sizes run in PyTorch until they have come this often.
EAGER_PARTITIONS, SIGHTINGS = 8, 3

_lock = RLock()


class CompiledGraph:
    """What the backend returns to PyTorch. A call finds or builds the partition for its inputs."""

    def __init__(self, module: GraphModule, precision: str | None, fallback: bool) -> None:
        self._boxed_call = True  # tells PyTorch to pass the inputs as one list, which we may empty
        _merge_equal_nodes(module)
        self._module, self._precision, self._fallback = module, precision, fallback
        fakes = [node.meta.get("val") for node in module.graph.nodes]
        devices = {str(fake.device) for fake in fakes if isinstance(fake, torch.Tensor)}
        self._device = min((name for name in devices if name.startswith("cuda")), default="cpu")
        self.partitions: OrderedDict[Hashable, Partition] = OrderedDict()
        self._sightings: dict[Hashable, int] = {}

    def __call__(self, given: list[Any]) -> Any:
        precision = self._precision or _global_precision()
        key = (
            precision,
            *[
                (x.shape, x.stride(), x.data_ptr() % ALIGNMENT)
                if isinstance(x, torch.Tensor)
                else x
                for x in given
            ],
        )
        with _lock:
            if partition := self.partitions.get(key):
                self.partitions.move_to_end(key)
            elif self._is_worth_compiling(key):
                partition = self.partitions[key] = self._build(given, precision)
                if len(self.partitions) > MAX_PARTITIONS:
                    self.partitions.popitem(last=False)
        with torch.no_grad():
            return partition.run(given) if partition else self._module(*given)

    @property
    def steps(self) -> list[Segment | TorchStep]:
        """The steps of the partition that ran last. There are none before the first call."""
        return next(reversed(self.partitions.values())).steps if self.partitions else []

    def _is_worth_compiling(self, key: Hashable) -> bool:
        self._sightings[key] = count = self._sightings.pop(key, 0) + 1
        if len(self._sightings) > MAX_REMEMBERED:
            del self._sightings[next(iter(self._sightings))]
        return not self._fallback or len(self.partitions) < EAGER_PARTITIONS or count >= SIGHTINGS

    def _build(self, given: list[Any], precision: str) -> Partition:
        layers.precision.set(precision)
        partition = Partition(self._module, _engine_on(self._device), given)
        for step in partition.steps:
            if isinstance(step, TorchStep) and step.reason and not self._fallback:
                raise ArgumentError(
                    f"{step.node.target} would stay in PyTorch, and fallback is off: {step.reason}."
                )
        return partition


@cache
def _engine_on(device: str) -> Engine:
    with registry.lock:
        engine = Engine(device)
        registry.keep_private(engine._runtime)
    return engine


def _global_precision() -> str:
    """Reads `fp32_precision`, since the older TF32 switches set it too but do not follow it."""
    return "fast" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "fp32"


def _merge_equal_nodes(module: GraphModule) -> None:
    """Eliminates common subexpressions, such as one mask that every layer converts again.

    Values that the graph returns or mutates are not merged, since they must not share memory.
    """
    nodes, leaving = list(module.graph.nodes), set[Node]()
    for node in reversed(nodes):
        is_mutation = getattr(getattr(node.target, "_schema", None), "is_mutable", False)
        if node.op == "output" or is_mutation or (node in leaving and is_view(node)):
            leaving.update(node.all_input_nodes)
    first: dict[str, Node] = {}
    for node in nodes:
        if node.op != "call_function" or not (entry_for(node.target) or is_view(node)):
            if node.op == "call_function" and node.target is torch.ops.aten.copy_.default:
                first.clear()
        elif node not in leaving:
            same = first.setdefault(f"{node.target}{node.args}{node.kwargs}", node)
            if same is not node:
                node.replace_all_uses_with(same)
                module.graph.erase_node(node)
    module.recompile()
