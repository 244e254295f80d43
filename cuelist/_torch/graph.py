"""One graph from AOTAutograd. Each call finds the partition for its inputs, and runs it."""

from collections.abc import Hashable, Sequence
from functools import cache
from threading import RLock
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node

from cuelist._torch.editing import is_mutation
from cuelist._torch.fixed_inputs import FixedInputs
from cuelist._torch.lowering import is_view
from cuelist._torch.padding.axes import Factoring
from cuelist._torch.padding.saved import from_padded, save_padded
from cuelist._torch.partition import TorchStep, signature
from cuelist._torch.partition_cache import Choice, PartitionCache
from cuelist._torch.partitioner import PartitionSettings, partition_of
from cuelist._torch.results import mark_saved
from cuelist._torch.segment import Segment
from cuelist._torch.table import entry_for
from cuelist._torch.values import Expression, Symbols, expression_of, geometry, is_symbolic
from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.engine import Engine
from cuelist.engine.runtime import registry

MAX_REMEMBERED_CALLS = 512  # one that is forgotten needs no planning, only its sizes worked out

_lock = RLock()


class CompiledGraph:
    """What the backend returns to PyTorch.

    A forward graph is given its `backward` module, and then has the `factoring` that both share.
    """

    def __init__(
        self,
        module: GraphModule,
        precision: str | None,
        fallback: bool,
        *,
        backward: GraphModule | None = None,
        factoring: Factoring | None = None,
    ) -> None:
        self._boxed_call = True  # tells PyTorch to pass the inputs as one list, which we may empty
        _merge_equal_nodes(module)
        self._module, self._precision, self._fallback = module, precision, fallback
        fakes = [node.meta.get("val") for node in module.graph.nodes]
        devices = {str(fake.device) for fake in fakes if isinstance(fake, torch.Tensor)}
        self._device = min((name for name in devices if name.startswith("cuda")), default="cpu")
        inputs = module.graph.find_nodes(op="placeholder")
        self._varying = [n for n, node in enumerate(inputs) if is_symbolic(node.meta.get("val"))]
        self._fixed: FixedInputs | None = None
        self._sources = _sources_of_symbols(inputs)
        if backward:
            mark_saved(module, backward)
        self.factoring = factoring
        if self._varying and not factoring:
            self.factoring = Factoring([part.graph for part in (module, backward) if part])
            if backward:
                save_padded(module, backward, self._device)
        self._cache: PartitionCache | None = None
        self._calls = BoundedCache[Hashable, tuple[Choice, Symbols]](MAX_REMEMBERED_CALLS)
        self._latest: Choice | None = None

    @property
    def plan_count(self) -> int:
        """The number of classes and sizes that have a partition."""
        return len(self._cache.partitions) if self._cache else 0

    @property
    def steps(self) -> list[Segment | TorchStep]:
        """The steps of the partition that ran last. There are none before the first call."""
        return self._latest.partition.steps if self._latest else []

    def __call__(self, given: list[Any]) -> Any:
        precision = self._precision or _global_precision()
        varying = tuple([signature(given[number]) for number in self._varying])
        with _lock:
            if not self._fixed:
                self._fixed = FixedInputs(sorted(set(range(len(given))) - {*self._varying}), given)
            key = self._fixed.key(given, precision), varying
            known = self._calls.get(key)
            if not (known and self._cache and self._cache.count_call(known[0])):
                known = self._choose(key, given, precision)
            self._latest, symbols = known
        with torch.no_grad():
            return known[0].partition.run(given, symbols)

    def _choose(
        self, key: tuple[object, Hashable], given: list[Any], precision: str
    ) -> tuple[Choice, Symbols]:
        engine, graph = _engine_on(self._device), self._module.graph
        if not self._cache:
            factoring = self.factoring if self._varying else None
            self._cache = PartitionCache(graph, factoring, engine._runtime.device.target)
        symbols = Symbols(
            {
                expression: given[number] if place is None else geometry(given[number])[place]
                for expression, (number, place) in self._sources.items()
            }
        )
        settings = PartitionSettings(engine, precision, self._fallback)

        def plan(padding: Any) -> Any:
            self._calls.clear()  # other sizes may fit the new plan better
            return partition_of(settings, graph, given, symbols, padding)

        choice = self._cache.choose(*key, symbols, plan)
        self._cache.count_call(choice)
        return self._calls.remember(key, (choice, symbols))


def _sources_of_symbols(inputs: Sequence[Node]) -> dict[Expression, tuple[int, int | None]]:
    """Returns where a call gives each symbol: the input's number, and a place in its geometry."""
    sources: dict[Expression, tuple[int, int | None]] = {}
    for number, node in enumerate(inputs):
        fake = node.meta.get("val")
        if not is_symbolic(fake) or any(user.target is from_padded for user in node.users):
            continue
        if not isinstance(fake, torch.Tensor):
            sources[expression_of(fake)] = number, None
        elif fake.layout == torch.strided:
            for place, expression in enumerate(map(expression_of, geometry(fake))):
                # A gradient's strides may not be the traced ones, so no size is read from those.
                is_size = place < fake.ndim and type(expression) is not int
                if is_size or isinstance(expression, sympy.Symbol):
                    sources.setdefault(expression, (number, place))
    return sources


@cache
def _engine_on(device: str) -> Engine:
    if device != "cpu":
        torch.cuda.init()  # a graph that has no inputs may be PyTorch's first use of the GPU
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
        if node.op == "output" or is_mutation(node) or (node in leaving and is_view(node)):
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
