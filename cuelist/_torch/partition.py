"""The steps that run one graph: plans of cuelist's, and operators that stay in PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from cuelist._torch.segment import Segment, conforming
from cuelist._torch.values import Symbols, expression_of
from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.layout import ALIGNMENT, Layout

MAX_SIZES_OF_ONE_OPERATOR = 64


class TorchStep(NamedTuple):
    """An operator that PyTorch runs, and the reason that cuelist does not.

    The reason is empty for bookkeeping, such as making a view, which is no fallback.
    """

    node: Node
    reason: str

    @property
    def reads(self) -> list[Node]:
        return list(self.node.all_input_nodes)

    def run(self, values: dict[Node, Any], symbols: Symbols) -> None:
        arguments, options = map_arg((self.node.args, self.node.kwargs), values.__getitem__)
        values[self.node] = self.node.target(*arguments, **options)


class NumberStep:
    """Works out a number that follows from the sizes, for a later step or for the output."""

    reads: Sequence[Node] = ()

    def __init__(self, node: Node) -> None:
        fake = node.meta["val"]
        self._node, self._expression, self._type = node, expression_of(fake), fake.node.pytype

    def run(self, values: dict[Node, Any], symbols: Symbols) -> None:
        values[self._node] = symbols.evaluate(self._expression, self._type)


class TrueSizeStep:
    """An operator that cannot run on padded operands, so it is planned alone for each size."""

    def __init__(
        self, node: Node, plan: Callable[[Graph, Sequence[Any], Symbols], "Partition"]
    ) -> None:
        self._node, self._plan, self.reads = node, plan, list(node.all_input_nodes)
        self._partitions = BoundedCache[Any, Partition](MAX_SIZES_OF_ONE_OPERATOR)
        self.latest: Partition | None = None
        self._graph = graph = Graph()
        copies = {source: graph.placeholder(source.name) for source in self.reads}
        for source, copy in copies.items():
            copy.meta = source.meta
        copies[node] = result = graph.node_copy(node, copies.__getitem__)
        if isinstance(node.meta["val"], tuple | list):  # its users pick its results by number
            parts = {u.args[1]: graph.node_copy(u, copies.__getitem__) for u in node.users}
            result = [parts.get(number) for number in range(len(node.meta["val"]))]
        for copy in graph.nodes:  # the other notes are about the whole graph
            copy.meta = {"val": copy.meta.get("val")}
        graph.output(result)

    def run(self, values: dict[Node, Any], symbols: Symbols) -> None:
        given = [values[node] for node in self.reads]
        key = tuple(map(signature, given))
        self.latest = partition = self._partitions.get(key) or self._partitions.remember(
            key, self._plan(self._graph, given, symbols)
        )
        values[self._node] = partition.run(given, symbols)


PartitionStep: TypeAlias = Segment | TorchStep | NumberStep | TrueSizeStep


def signature(value: Any) -> Any:
    """Returns all that a plan without padding assumes of an input."""
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.data_ptr() % ALIGNMENT
    return value if value else repr(value)  # 0.0 and -0.0 are equal, but give other results


class Partition:
    """`restrided` has the inputs that must first be given the strides that the plans assume."""

    def __init__(
        self,
        graph: Graph,
        steps: Sequence[PartitionStep],
        constants: Mapping[Node, Any],
        restrided: Mapping[Node, Layout],
    ) -> None:
        self._inputs, output = graph.find_nodes(op="placeholder"), graph.output_node()
        self._results = output.args[0]
        self._steps, self._constants, self._restrided = steps, constants, restrided
        last_reader = {node: number for number, step in enumerate(steps) for node in step.reads}
        self._dead_after: list[list[Node]] = [[] for _ in steps]
        for node in last_reader.keys() - set(output.all_input_nodes):
            self._dead_after[last_reader[node]].append(node)

    @property
    def steps(self) -> list[Segment | TorchStep]:
        """The plans and PyTorch's operators, in order."""
        found: list[Segment | TorchStep] = []
        for step in self._steps:
            if isinstance(step, Segment | TorchStep):
                found.append(step)
            elif isinstance(step, TrueSizeStep) and step.latest:
                found += step.latest.steps
        return found

    def run(self, given: list[Any], symbols: Symbols) -> Any:
        """Runs the steps. It empties `given`, so that each tensor is freed after its last use."""
        values = dict(zip(self._inputs, given, strict=True))
        values.update(self._constants)
        given.clear()
        for node, layout in self._restrided.items():
            values[node] = conforming(values[node], layout)
        for step, dead in zip(self._steps, self._dead_after, strict=True):
            step.run(values, symbols)
            for node in dead:
                del values[node]
        return map_arg(self._results, values.__getitem__)
