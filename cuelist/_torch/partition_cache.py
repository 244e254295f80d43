"""Chooses the partition for the sizes of a call, and decides when a new one is worth planning.

Planning takes seconds, and padding costs a little at every call. So a graph starts with
wide classes, such as the lengths from 65 to 96. It adds up the time that padding is estimated to
have cost, and plans a narrower class once that is as much as planning costs. A size that keeps
coming ends with a plan of its own, with no padding. No clock is read, so every run chooses alike.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from math import prod
from typing import Any, NamedTuple

import torch
from torch.fx import Graph

from cuelist._torch.lowering import is_view
from cuelist._torch.padding.axes import Axis, Capacities, Factoring, Padding
from cuelist._torch.padding.saved import from_padded, keep_padded
from cuelist._torch.partition import Partition
from cuelist._torch.segment import Segment
from cuelist._torch.values import Expression, Symbols
from cuelist.engine.ir.machine import GRAPH_LAUNCH, datasheet
from cuelist.engine.ir.target import Target

MAX_PARTITIONS, MAX_COUNTED_CLASSES = 48, 1024

# The leading bits of the capacities, from the widest classes to the narrowest.
CLASS_BITS = 2, 4
# A forward and a backward pass must pad alike, and so must the two runs of a checkpointed forward
# pass. Training therefore keeps to one width.
TRAINING_CLASS_BITS = 3

# Estimates, in microseconds.
PLANNING_PRICE = 2e6  # to plan a graph and compile its kernels
STAGING_PRICE = 20.0  # to copy one segment's tensors into and out of their padding
TOLERATED_LOSS = 500.0  # in a call that borrows the plan of a larger class

Sizes = tuple[int, ...]  # one for each symbolic factor of the graph


class PartitionKey(NamedTuple):
    """`fixed` describes the inputs that are not padded. With no `capacities`, none is."""

    fixed: Hashable
    capacities: Sizes | None


class Choice(NamedTuple):
    """A partition, and the time that each call loses by not having the `better` one."""

    key: PartitionKey
    partition: Partition
    better: PartitionKey | None = None
    loss: float = 0.0


class PartitionCache:
    """The partitions of one graph. The least recently used is dropped to make room."""

    def __init__(self, graph: Graph, factoring: Factoring | None, target: Target) -> None:
        self._factoring, self._target = factoring, target
        self._all_factors = factoring.factors_in(graph) if factoring else []
        self._is_training = any(node.target in (keep_padded, from_padded) for node in graph.nodes)
        # The bytes of one element of all the tensors with these factors.
        self._weights = Counter[Axis]()
        for node in graph.nodes if factoring else ():
            if isinstance(fake := node.meta.get("val"), torch.Tensor) and not is_view(node):
                assert factoring
                factors = [factor for axis in factoring.axes_of(fake) for factor in axis]
                fixed = prod(factor for factor in factors if type(factor) is int)
                symbolic = tuple([factor for factor in factors if type(factor) is not int])
                self._weights[symbolic] += fixed * fake.dtype.itemsize
        self.partitions: OrderedDict[PartitionKey, Partition] = OrderedDict()
        self._microseconds: dict[PartitionKey, float] = {}
        self._losses: dict[PartitionKey, float] = {}

    def choose(
        self,
        fixed: Hashable,
        varying: Hashable,
        symbols: Symbols,
        plan: Callable[[Padding | None], Partition],
    ) -> Choice:
        """Returns the best partition for a call, and has `plan` make one if that is due."""
        exact = PartitionKey((fixed, varying), None)
        if exact in self.partitions or not self._factoring:
            return Choice(exact, self.partitions.get(exact) or self._add(exact, plan(None)))
        factoring = self._factoring
        sizes = {f: symbols.evaluate(f) for f in self._all_factors if symbols.knows(f)}

        def padded(key: PartitionKey) -> Capacities:
            return dict(zip(sizes, key.capacities or sizes.values(), strict=True))

        def planned(key: PartitionKey) -> Partition:
            padding = None if key is exact else Padding(factoring, padded(key), symbols)
            return self.partitions.get(key) or self._add(key, plan(padding))

        classes = [
            PartitionKey(fixed, tuple([factoring.capacity(*item, bits) for item in sizes.items()]))
            for bits in ((TRAINING_CLASS_BITS,) if self._is_training else CLASS_BITS)
        ]
        if self._is_training:
            return Choice(classes[0], planned(classes[0]))

        def volume(key: PartitionKey) -> int:
            return self._bytes(padded(key))

        def loss(key: PartitionKey) -> float:
            return self._microseconds[key] * (1 - self._bytes(sizes) / max(volume(key), 1))

        def fits(key: PartitionKey) -> bool:
            if key.fixed != fixed or key.capacities is None:
                return False
            return all(map(factoring.fits, sizes, sizes.values(), key.capacities))

        fitting = filter(fits, self.partitions)
        best = min(fitting, key=volume, default=None)
        if best is None or (volume(best) > volume(classes[0]) and loss(best) > TOLERATED_LOSS):
            planned(best := classes[0])
        better = next((key for key in classes if volume(key) < volume(best)), exact)
        if self._is_due(better):
            planned(better)
            return self.choose(fixed, varying, symbols, plan)
        segments = sum(isinstance(step, Segment) for step in self.partitions[best].steps)
        return Choice(best, self.partitions[best], better, loss(best) + segments * STAGING_PRICE)

    def count_call(self, choice: Choice) -> bool:
        """Notes a call, and returns whether its choice still holds."""
        if choice.key not in self.partitions:
            return False
        self.partitions.move_to_end(choice.key)
        if choice.better is None:
            return True
        self._losses[choice.better] = self._losses.pop(choice.better, 0.0) + choice.loss
        if len(self._losses) > MAX_COUNTED_CLASSES:
            del self._losses[next(iter(self._losses))]
        return not self._is_due(choice.better)

    def _is_due(self, key: PartitionKey) -> bool:
        """A narrower class must not push out the wide ones, which would be planned again."""
        has_room = len(self.partitions) < MAX_PARTITIONS
        return has_room and self._losses.get(key, 0.0) >= PLANNING_PRICE

    def _add(self, key: PartitionKey, partition: Partition) -> Partition:
        self.partitions[key], self._microseconds[key] = partition, self._estimate(partition)
        self._losses.pop(key, None)
        if len(self.partitions) > MAX_PARTITIONS:
            del self._microseconds[self.partitions.popitem(last=False)[0]]
        return partition

    def _bytes(self, sizes: dict[Expression, int]) -> int:
        """Returns the bytes of all the graph's tensors, which stand for its work."""
        return sum(
            weight * prod([sizes.get(factor, 1) for factor in factors])
            for factors, weight in self._weights.items()
        )

    def _estimate(self, partition: Partition) -> float:
        sheet = datasheet(self._target)
        bandwidth = sheet.memory_bytes * sheet.sm_count
        steps: list[Any] = [step for step in partition.steps if isinstance(step, Segment)]
        return sum(
            max(launch.microseconds, launch.bytes_moved / bandwidth, GRAPH_LAUNCH)
            for step in steps
            for launch in step.schedule.launches
        )
