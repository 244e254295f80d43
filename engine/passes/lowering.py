"""Turns each fused group into launches, for the CPU or for a GPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from attrs import evolve

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame, HostCall, KernelCall
from cuelist.engine.ir.operation import Operation, Region
from cuelist.engine.ir.schedule import Launch, Repeat
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout
from cuelist.engine.passes.values import Slots

Derived = TypeVar("Derived")


class HostLaunch(NamedTuple):
    """A group as one call on the CPU, with what `explain` shows of it."""

    name: str
    run: Callable[[Frame], None]
    flops: int = 0
    route: str = ""
    reason: str = ""
    schedule: str = ""


class Lowerable(Operation, ABC):
    """An operation that can lead a group."""

    @abstractmethod
    def lower(self, group: Group, lowering: Lowering) -> None:
        """Emits the launches of the group."""


class Primitive(Lowerable):
    """An operation with a meaning in NumPy and a lowering to CUDA."""

    @abstractmethod
    def in_numpy(self, group: Group) -> HostLaunch: ...

    @abstractmethod
    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None: ...

    def lower(self, group: Group, lowering: Lowering) -> None:
        if lowering.target.is_cpu:
            name, run, flops, route, reason, schedule = self.in_numpy(group)
            lowering.emit(
                group,
                name,
                HostCall(run),
                flops=flops,
                route=route,
                reason=reason,
                schedule=schedule,
            )
        else:
            self.lower_to_cuda(group, lowering)


class Lowering:
    """Collects the launches of one program."""

    def __init__(
        self, target: Target, slots: Slots, groups: Sequence[Group], is_nested: bool
    ) -> None:
        self.target = target
        self.launches: list[Launch] = []
        self.slots = slots
        self._is_nested = is_nested
        self._written = {r.slot for group in groups for m in group.members for r in m.writes}
        self._readers = Counter(
            [r for group in groups for r in {r for m in group.members for r in m.lead.reads}]
        )
        self._derived: dict[int, dict[Hashable, Any]] = defaultdict(dict)

    def lower(self, group: Group) -> None:
        operation = group.lead.operation
        assert isinstance(operation, Lowerable)
        operation.lower(group, self)
        if stored := tuple([note for member in group.members for note in member.stored]):
            self.launches[-1] = evolve(self.launches[-1], stored=stored)

    def scratch(self, layout: Layout) -> Region:
        """A new temporary in the arena."""
        return self.slots.scratch(layout)

    def is_constant(self, region: Region) -> bool:
        """Whether no launch that may still be running writes `region`."""
        is_input = self.slots.is_kept(region.slot) and region.slot not in self._written
        return is_input and not self._is_nested

    def reader_count(self, region: Region) -> int:
        """How many groups read all the same values from `region`, and could share a copy."""
        return 1 if region.slot in self._written else self._readers[region]

    def derive(self, source: Region, recipe: Hashable, make: Callable[[], Derived]) -> Derived:
        """Calls `make` once for all the readers of `source` until something writes to it."""
        known = self._derived[source.slot]
        if (source, recipe) not in known:
            known[source, recipe] = make()
        derived: Derived = known[source, recipe]
        return derived

    def emit(
        self,
        group: Group,
        name: str,
        work: KernelCall | HostCall | Repeat,
        *,
        reads: Sequence[Region] | None = None,
        writes: Sequence[Region] | None = None,
        route: str = "",
        reason: str = "",
        flops: int = 0,
        schedule: str = "",
        microseconds: float = 0.0,
    ) -> None:
        """Adds a launch, which by default reads and writes what the whole group does."""
        if reads is None:
            reads = [region for member in group.members for region in member.reads]
        if writes is None:
            writes = [region for member in group.members for region in member.writes]
        for region in writes:
            self._derived.pop(region.slot, None)
        regions, position = (tuple(reads), tuple(writes)), group.lead.position
        self.launches.append(
            Launch(name, work, *regions, position, route, reason, flops, schedule, microseconds)
        )
