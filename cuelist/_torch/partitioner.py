"""Splits a PyTorch graph into parts that cuelist runs and parts that it cannot.

It takes the graph, the inputs of one call, and for symbolic sizes the capacities to pad them to.
It gives a `Partition`, with a `Segment` for each run of operators that cuelist compiles together.

Padding exists only inside a segment. Whatever leaves one is a tensor as PyTorch expects it, except
for the values that the forward pass saves for the backward pass.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

import cuelist as cl
from cuelist._torch import layers
from cuelist._torch.lowering import aten, is_view, lower
from cuelist._torch.padding import attention, indexing, rules, views  # noqa: F401 (their rules)
from cuelist._torch.padding.axes import Padding
from cuelist._torch.padding.calls import NeedsTrueSizes, lower_padded
from cuelist._torch.padding.saved import from_padded, keep_padded
from cuelist._torch.partition import NumberStep, Partition, PartitionStep, TorchStep, TrueSizeStep
from cuelist._torch.results import IS_ONLY_SAVED
from cuelist._torch.segment_builder import SegmentBuilder
from cuelist._torch.values import (
    SYMBOLIC,
    Symbols,
    Unsupported,
    dtype_of,
    expression_of,
    is_symbolic,
)
from cuelist.engine.engine import Engine
from cuelist.engine.errors import ArgumentError, StateError
from cuelist.engine.layout import ALIGNMENT, Layout


class PartitionSettings(NamedTuple):
    engine: Engine
    precision: str
    fallback: bool


def partition_of(
    settings: PartitionSettings,
    graph: Graph,
    given: Sequence[Any],
    symbols: Symbols,
    padding: Padding | None = None,
) -> Partition:
    layers.precision.set(settings.precision)
    partition = _Partitioner(settings, graph, given, symbols, padding).partition()
    for step in partition.steps:
        if isinstance(step, TorchStep) and step.reason and not settings.fallback:
            raise ArgumentError(
                f"{step.node.target} would stay in PyTorch, and fallback is off: {step.reason}."
            )
    return partition


class _Partitioner:
    def __init__(
        self,
        settings: PartitionSettings,
        graph: Graph,
        given: Sequence[Any],
        symbols: Symbols,
        padding: Padding | None,
    ) -> None:
        self._settings, self._graph, self._symbols, self._padding = (
            settings,
            graph,
            symbols,
            padding,
        )
        self._engine = settings.engine
        self._given = dict(zip(graph.find_nodes(op="placeholder"), given, strict=True))
        self._constants = {
            node: operator.attrgetter(node.target)(graph.owning_module)
            for node in graph.find_nodes(op="get_attr")
        }
        self._symbolic = {n for n in graph.nodes if padding and is_symbolic(n.meta.get("val"))}
        self._restrided: dict[Node, Layout] = {}
        self._done: set[Node] = set()
        # Views of padded values, and numbers. They are made again wherever they are needed. A view
        # that leaves the graph is made by PyTorch, so it shares memory as it does in eager.
        self._deferred: set[Node] = set()
        self._steps: list[PartitionStep] = []
        self._builder = SegmentBuilder(self._engine, padding)

    def partition(self) -> Partition:
        try:
            for node in self._graph.nodes:
                if node.op == "call_function" and node not in self._done:
                    self._place(node)
                    self._done.add(node)
            for node in self._graph.output_node().all_input_nodes:
                self._hand_to_pytorch(node)
            self._end_segment()
        finally:
            self._builder.abandon()
            self._given.clear()
        return Partition(self._graph, self._steps, self._constants, self._restrided)

    def _place(self, node: Node) -> None:
        builder, fake = self._builder, node.meta.get("val")
        if isinstance(fake, SYMBOLIC) and self._symbols.knows(expression_of(fake)):
            self._deferred.add(node)
            return
        try:
            builder.values[node] = self._lower(node)
        except Unsupported as refusal:
            reason = "" if self._is_bookkeeping(node) else str(refusal)
            self._add_step(node, TorchStep(node, reason))
        except NeedsTrueSizes:
            plan = partial(partition_of, self._settings)
            self._add_step(node, TorchStep(node, "") if is_view(node) else TrueSizeStep(node, plan))
        else:
            is_deferred = node.target is from_padded or (is_view(node) and self._is_padded(node))
            if node.target is operator.getitem:
                is_deferred = node.args[0] in self._deferred
            (self._deferred if is_deferred else builder.computed).add(node)
            builder.has_update |= node.target is aten.copy_.default

    def _is_padded(self, node: Node) -> bool:
        """Whether the node has symbolic operands or results, or an operand's strides are ours."""
        return node in self._symbolic or any(
            source in self._symbolic or (source in self._deferred and self._padding)
            for source in node.all_input_nodes
        )

    def _is_bookkeeping(self, node: Node) -> bool:
        """Whether a node beside work on a GPU only computes numbers on the host."""
        fakes = [other.meta.get("val") for other in (node, *node.all_input_nodes)]
        return self._engine.device != "cpu" and all(
            isinstance(fake, SYMBOLIC) or _is_host_scalar(fake) for fake in fakes
        )

    def _lower(self, node: Node) -> Any:
        builder = self._builder
        if isinstance(node.meta.get("val"), SYMBOLIC):
            raise Unsupported("a size or a number depends on data")
        if node.target is operator.getitem:
            if node.args[0] not in builder.computed and node.args[0] not in self._deferred:
                raise Unsupported("")
            return self._value_of(node.args[0])[node.args[1]]
        if node.target is keep_padded:
            return self._value_of(node.args[0])
        if node.target is from_padded:
            return self._take_saved(node.args[0])
        if not builder.masking or not self._is_padded(node):
            return lower(node, self._value_of, self._symbols, self._engine)
        if node.target is aten.copy_.default:
            return self._update_padded(*node.args[:2])
        return lower_padded(node, self._value_of, builder.masking)

    def _update_padded(self, target: Node, source: Node) -> Any:
        fake = target.meta["val"]
        if target.op != "placeholder":
            raise Unsupported("it writes to a tensor whose sizes vary, and that is no input")
        if target not in self._symbolic or str(fake.device) != self._engine.device:
            raise Unsupported("it copies between devices, or from a view with symbolic strides")
        assert self._padding
        factoring, layout = self._padding.factoring, self._padding.layout(fake)
        if factoring.axes_of(source.meta["val"]) != factoring.axes_of(fake):
            raise Unsupported("it broadcasts to a tensor whose sizes vary")
        values = self._value_of(source).astype(layout.dtype, copy=False)
        self._builder.update_padded(target, values)
        return values

    def _take_saved(self, node: Node) -> cl.Matrix:
        """Takes a padded tensor from the forward pass, as it comes."""
        assert self._padding
        actual, expected = self._given[node], self._padding.layout(node.meta["val"])
        if actual.shape != expected.shape:
            raise StateError(f"A saved tensor is {tuple(actual.shape)}, not {expected.shape}.")
        layout = expected._replace(strides=actual.stride(), offset=actual.data_ptr() % ALIGNMENT)
        self._restrided[node] = layout
        return self._builder.take(node, layout)

    def _value_of(self, node: Node) -> Any:
        """Returns the node's matrix in the open segment, or its number."""
        fake = node.meta.get("val", self._constants.get(node))
        if node not in self._builder.values:
            is_part = node.target is operator.getitem and node in self._deferred
            if is_part and node.args[0] not in self._deferred:  # PyTorch has made all the parts
                self._steps.append(TorchStep(node, ""))
                self._deferred.remove(node)
            if node in self._deferred and not isinstance(fake, SYMBOLIC):
                self._builder.values[node] = self._lower(node)
            elif isinstance(fake, torch.Tensor):
                self._builder.values[node] = self._take(node, fake)
            else:
                return self._symbols.resolve(fake)
        return self._builder.values[node]

    def _take(self, node: Node, fake: Any) -> cl.Matrix:
        if str(fake.device) != self._engine.device:
            if not _is_host_scalar(fake):
                raise Unsupported("an operand is on another device")
            return self._builder.take_number(node, bytes, dtype_of(fake))
        if self._padding and node in self._symbolic:
            return self._builder.take_padded(node, self._padding.layout(fake))
        layout = self._symbols.layout(fake)
        if (actual := self._given.get(node)) is not None:
            layout = layout._replace(offset=actual.data_ptr() % ALIGNMENT)
            if layout._replace(strides=actual.stride()).strides_in_use != layout.strides_in_use:
                if any(user.target is aten.copy_.default for user in node.users):
                    raise Unsupported("it has other strides than when it was traced")
                self._restrided[node] = layout
        return self._builder.take(node, layout)

    def _add_step(self, node: Node, step: PartitionStep) -> None:
        """A step that does not depend on the open segment runs before it, and does not end it."""
        is_mutation = getattr(getattr(node.target, "_schema", None), "is_mutable", True)
        is_pure = node.target is operator.getitem or isinstance(node.meta.get("val"), SYMBOLIC)
        for source in node.all_input_nodes:
            self._hand_to_pytorch(source)
        is_apart = not self._builder.computed.intersection(node.all_input_nodes)
        if not is_apart or self._builder.has_update or (is_mutation and not is_pure):
            self._end_segment()
        self._steps.append(step)

    def _hand_to_pytorch(self, node: Node) -> None:
        """Sees to it that a deferred node gets a value outside the segments."""
        if node not in self._deferred:
            return
        if isinstance(node.meta.get("val"), SYMBOLIC):
            self._steps.append(NumberStep(node))
        elif node.target is from_padded:
            self._value_of(node)
            self._builder.computed.add(node)
        else:
            self._add_step(node, TorchStep(node, ""))
            self._builder.values.pop(node, None)
        self._deferred.remove(node)

    def _is_needed_later(self, node: Node, *, counts_output: bool = True) -> bool:
        return any(
            user not in self._done or (user in self._deferred and self._is_needed_later(user))
            for user in node.users
            if not isinstance(user.meta.get("val"), SYMBOLIC) or user not in self._deferred
            if counts_output or user.op != "output"
        )

    def _is_only_saved(self, node: Node) -> bool:
        is_saved = node.target is keep_padded or IS_ONLY_SAVED in node.meta
        return is_saved and not self._is_needed_later(node, counts_output=False)

    def _end_segment(self) -> None:
        builder = self._builder
        if not builder.computed:
            return
        needed: list[Node] = []
        for node, value in list(builder.values.items()):
            if node in builder.computed and isinstance(value, list):
                later = [user for user in node.users if user not in self._done]
                parts = {user: value[user.args[1]] for user in later if user.users}
                builder.values |= parts
                needed += parts
                self._done.update(later)
            elif node in builder.computed and self._is_needed_later(node):
                needed.append(node)
        del value
        unpadded = [n for n in needed if n in self._symbolic and n.target is not keep_padded]
        saved = [node for node in needed if node not in unpadded and self._is_only_saved(node)]
        others = {*unpadded, *saved}
        returned = [node for node in needed if node not in others]
        self._steps.append(builder.finish(returned, saved, unpadded))
        self._builder = SegmentBuilder(self._engine, self._padding)


def _is_host_scalar(fake: Any) -> bool:
    """PyTorch lets such a tensor be an operand beside tensors on a GPU."""
    return isinstance(fake, torch.Tensor) and fake.device.type == "cpu" and not fake.ndim
