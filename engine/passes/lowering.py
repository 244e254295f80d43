"""Lowering: takes fused groups, and gives the launches that run them on the CPU or on a GPU.

The operations in `ops/` do the work. This module has the base classes that they implement, and the
`Lowering` to which they emit launches. The group for `relu(a @ b)`, for example, is led by the
product. On a GPU that may emit a launch that repacks `b` into a temporary, and then its main kernel
with `relu` as the epilogue. On the CPU it emits one call to NumPy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from attrs import evolve

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame, HostCall, KernelCall, LibraryCall
from cuelist.engine.ir.operation import Operation, Region
from cuelist.engine.ir.schedule import Launch, Repeat
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout
from cuelist.engine.passes.slots import Slots

Derived = TypeVar("Derived")


class HostLaunch(NamedTuple):
    """The function that runs a group on the CPU. The other fields are those of `Launch`."""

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
        """Emit the launches of a group that this operation leads."""

    def cut_like(self, group: Group, other: Group) -> Sequence[Group]:
        """Return groups of the size of `other` that do this anchor's work between them, or none.

        Horizontal fusion asks this of neighbours with the same operation and first operand.
        """
        return ()


class Primitive(Lowerable):
    """An operation with two implementations: one in NumPy for the CPU, and one in CUDA."""

    @abstractmethod
    def in_numpy(self, group: Group) -> HostLaunch:
        """Return the function that runs the group on the CPU."""

    @abstractmethod
    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        """Emit the group's kernels, by calling `lowering.emit` for each."""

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
    """Collects the launches of one program, and answers questions about the program as a whole.

    `is_nested` says that the program is part of a larger one, as a loop's body is. Launches that it
    does not know of may then be running just before its own.
    """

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
        """Append a group's launches. The last one carries the reasons for the group's stores."""
        operation = group.lead.operation
        assert isinstance(operation, Lowerable)
        operation.lower(group, self)
        if stored := tuple([note for member in group.members for note in member.stored]):
            self.launches[-1] = evolve(self.launches[-1], stored=stored)

    def scratch(self, layout: Layout) -> Region:
        """Return a new temporary, which will be placed in the arena."""
        return self.slots.scratch(layout)

    def is_constant(self, region: Region) -> bool:
        """Return whether `region` is an input that no launch which may still be running writes.

        A kernel that starts early, as a dependent launch, may load it before waiting for its
        predecessor.
        """
        is_input = self.slots.is_kept(region.slot) and region.slot not in self._written
        return is_input and not self._is_nested

    def reader_count(self, region: Region) -> int:
        """Return how many groups could share a copy that `derive` makes of `region`.

        If the program writes to the slot, its readers may see different values, so the answer is 1.
        It is also 1 for a region that only an operation's own lowering knows, such as a block.
        """
        return 1 if region.slot in self._written else max(self._readers[region], 1)

    def derive(self, source: Region, recipe: Hashable, make: Callable[[], Derived]) -> Derived:
        """Return something made from `source`, such as a repacked copy, and share it among readers.

        `make` emits the launches that make it. Later calls with the same source and `recipe` reuse
        the result, until a launch writes to the source's slot.
        """
        known = self._derived[source.slot]
        if (source, recipe) not in known:
            known[source, recipe] = make()
        derived: Derived = known[source, recipe]
        return derived

    def emit(
        self,
        group: Group,
        name: str,
        work: KernelCall | LibraryCall | HostCall | Repeat,
        *,
        reads: Sequence[Region] | None = None,
        writes: Sequence[Region] | None = None,
        route: str = "",
        reason: str = "",
        flops: int = 0,
        schedule: str = "",
        microseconds: float = 0.0,
    ) -> None:
        """Append a launch. Unless told otherwise, it reads and writes all that the group does."""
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
