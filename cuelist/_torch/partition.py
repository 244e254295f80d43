"""Splits a PyTorch graph, at fixed sizes, into parts that cuelist runs and parts that it cannot.

It takes the graph and its inputs. It gives a list of steps: a `Segment` for each run of operators
that cuelist compiles together, and a `TorchStep` for each operator that stays in PyTorch.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from cuelist._torch.lowering import aten, lower
from cuelist._torch.segment import Segment, SegmentBuilder, conforming
from cuelist._torch.values import SYMBOLIC, Symbols, Unsupported
from cuelist.engine.engine import Engine
from cuelist.engine.layout import Layout


class TorchStep(NamedTuple):
    """An operator that PyTorch runs, and the reason that cuelist does not."""

    node: Node
    reason: str

    @property
    def reads(self) -> list[Node]:
        return list(self.node.all_input_nodes)

    def run(self, values: dict[Node, Any]) -> None:
        arguments, options = map_arg((self.node.args, self.node.kwargs), values.__getitem__)
        values[self.node] = self.node.target(*arguments, **options)


class Partition:
    """The steps of one graph, for inputs with the sizes, strides and alignment of `given`."""

    def __init__(self, module: GraphModule, engine: Engine, given: Sequence[Any]) -> None:
        nodes = list(module.graph.nodes)
        self._inputs, self._output = [n for n in nodes if n.op == "placeholder"], nodes[-1]
        self._symbols = Symbols([node.meta.get("val") for node in self._inputs], given)
        self._constants = {
            n: operator.attrgetter(n.target)(module) for n in nodes if n.op == "get_attr"
        }
        self._engine, self._given = engine, dict(zip(self._inputs, given, strict=True))
        self._restrided: dict[Node, Layout] = {}
        self._done: set[Node] = set()
        self.steps: list[Segment | TorchStep] = []
        self._builder = SegmentBuilder(engine)
        try:
            for node in nodes:
                if node.op == "call_function" and node not in self._done:
                    self._place(node)
                    self._done.add(node)
            self._end_segment()
        finally:
            self._builder.abandon()
            self._given.clear()
        last_reader = {node: step for step in self.steps for node in step.reads}
        self._dead_after: dict[Any, list[Node]] = {step: [] for step in self.steps}
        for node in last_reader.keys() - set(self._output.all_input_nodes):
            self._dead_after[last_reader[node]].append(node)

    def run(self, given: list[Any]) -> Any:
        """Runs the steps. It empties `given`, so that each tensor is freed after its last use."""
        values = dict(zip(self._inputs, given, strict=True)) | self._constants
        given.clear()
        for node, layout in self._restrided.items():
            values[node] = conforming(values[node], layout)
        for step in self.steps:
            step.run(values)
            for node in self._dead_after[step]:
                del values[node]
        return map_arg(self._output.args[0], values.__getitem__)

    def _place(self, node: Node) -> None:
        builder, fake = self._builder, node.meta.get("val")
        try:
            if isinstance(fake, SYMBOLIC):
                self._constants[node] = self._symbols.resolve(fake)
                return
            if node.target is not operator.getitem:
                value = lower(node, self._value_of, self._symbols, self._engine)
            elif node.args[0] in builder.computed:
                value = builder.values[node.args[0]][node.args[1]]
            else:
                raise Unsupported("")
        except Unsupported as refusal:
            is_mutation = getattr(getattr(node.target, "_schema", None), "is_mutable", True)
            must_follow = builder.has_update or (
                is_mutation and node.target is not operator.getitem
            )
            # An operator that does not depend on the open segment runs first, and does not end it.
            if must_follow or builder.computed.intersection(node.all_input_nodes):
                self._end_segment()
            self.steps.append(TorchStep(node, str(refusal)))
        else:
            builder.values[node] = value
            builder.computed.add(node)
            builder.has_update |= node.target is aten.copy_.default

    def _value_of(self, node: Node) -> Any:
        if node in self._builder.values:
            return self._builder.values[node]
        fake = node.meta.get("val", self._constants.get(node))
        if not isinstance(fake, torch.Tensor):
            return self._symbols.resolve(fake)
        if str(fake.device) != self._engine.device:
            raise Unsupported("an operand is on another device")
        layout = self._symbols.layout(fake)
        if (actual := self._given.get(node)) is not None:
            layout = layout._replace(offset=actual.data_ptr() % 16)
            if layout._replace(strides=actual.stride()).strides_in_use != layout.strides_in_use:
                if any(user.target is aten.copy_.default for user in node.users):
                    raise Unsupported("it has other strides than when it was traced")
                self._restrided[node] = layout
        return self._builder.take(node, layout)

    def _end_segment(self) -> None:
        builder = self._builder
        if not builder.computed:
            return
        needed: list[Node] = []
        for node, value in list(builder.values.items()):
            later = [user for user in node.users if user not in self._done]
            if node in builder.computed and isinstance(value, list):
                parts = {user: value[user.args[1]] for user in later if user.users}
                builder.values |= parts
                needed += parts
                self._done.update(later)
            elif node in builder.computed and later:
                needed.append(node)
        del value
        self.steps.append(builder.finish(needed))
        self._builder = SegmentBuilder(self._engine)
