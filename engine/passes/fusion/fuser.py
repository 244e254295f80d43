"""Gathers commands into groups that each run as one kernel.

The program is read backwards. A command is computed inside all the nests that read it, if that is
legal and estimated to be quicker than storing it. Otherwise it is stored, by the first group that
must follow it or one beside that, or else by a new group. Groups are numbered from the last, and
one depends only on groups with higher numbers.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import prod

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape
from cuelist.engine.passes.fusion.cones import Cones
from cuelist.engine.passes.fusion.draft import NO_EPILOGUE, Draft, Refused
from cuelist.engine.passes.fusion.fusible import fusible
from cuelist.engine.passes.fusion.profit import Profit
from cuelist.engine.passes.fusion.shortcuts import LAUNCH_BOUND_POINTS
from cuelist.engine.passes.hazards import Hazards
from cuelist.engine.passes.values import Slots

MAX_READERS = 64  # past this a value is stored, which keeps the time linear in the program
HELD = "it is still held"


def fuse(commands: Sequence[Command], slots: Slots, target: Target) -> list[Group]:
    fuser = _Fuser(Cones(commands, slots), slots, target)
    for command in reversed(commands):
        fuser.place(command)
    return [
        Group(g.lead, g.finished(), g.names, g.stored[::-1]) if isinstance(g, Draft) else Group(g)
        for g in reversed(fuser.groups)
    ]


class _Fuser:
    def __init__(self, cones: Cones, slots: Slots, target: Target) -> None:
        self.groups: list[Draft | Command] = []
        self._cones, self._slots, self._profit = cones, slots, Profit(cones, target)
        self._hazards = Hazards()
        self._readers: dict[int, set[int]] = defaultdict(set)  # the drafts that may load a slot
        self._in_memory: dict[int, str] = {}  # why all writes to a slot must be stored
        self._neighbours: dict[int | Shape, int] = {}  # the earliest draft with an input or a shape

    def place(self, command: Command) -> None:
        operation = command.operation
        if operation.role is Role.OPAQUE:
            self._add(len(self.groups), command, command)
            return
        slot = command.writes[0].slot
        readers = {
            number: draft
            for number in self._readers[slot]
            if (draft := self._draft(number)).loads_of(command.writes[0])
        }
        reason = HELD if self._slots.is_kept(slot) else self._in_memory.get(slot, "")
        if not reason and not readers:
            if not operation.may_fail:
                return
            reason = "nothing reads it, but it must check its operands"
        if operation.role is not Role.NEST:
            self._place_anchor(command, readers, reason)
        elif reason := reason or self._inline(command, readers):
            if parts := fusible(command).parts_to_store(command):
                self._settle(command.writes[0], reason)
                for part in reversed(parts):
                    self.place(part)
            else:
                self._store(command, reason)

    def _inline(self, command: Command, readers: dict[int, Draft]) -> str:
        """Computes the command wherever it is read, or tells why not."""
        if max(self._hazards.conflicts(command.reads, ()), default=-1) > min(readers):
            return "an input changes before it is read"
        try:
            inlined = {number: draft.inlining(command) for number, draft in readers.items()}
        except Refused as refusal:
            return str(refusal)
        follower = self._follower(command) if len(readers) > 1 else -1
        if reason := self._profit.against_inlining(command, readers, inlined, follower):
            return reason
        for number, draft in inlined.items():
            self.groups[number] = draft
            self._note_reads(number, draft, command)
        return ""

    def _store(self, command: Command, reason: str) -> None:
        follower, cone = self._follower(command), self._cones.of(command)
        result = command.writes[0].layout
        near = [self._neighbours.get(leaf.slot, -1) for leaf in cone.leaves]
        if result.size <= LAUNCH_BOUND_POINTS:
            near += [self._neighbours.get(result.squeeze().shape, -1), len(self.groups) - 1]
        for number in [follower, *sorted({n for n in near if n > follower})[-2:][::-1]]:
            draft = self.groups[number] if number >= 0 else None
            if isinstance(draft, Draft) and _could_hold(draft, command):
                with suppress(Refused):
                    joined = draft.storing(command, reason)
                    if self._profit.favours_joining(command, draft, joined):
                        self._add(number, joined, command)
                        return
        self._add(len(self.groups), Draft(command).storing(command, reason), command)

    def _place_anchor(self, command: Command, readers: dict[int, Draft], reason: str) -> None:
        follower = self._follower(command)
        why = NO_EPILOGUE
        if follower in readers:
            shared = "several kernels read it" * (len(readers) > 1)
            try:
                joined = readers[follower].after(command, reason or shared)
            except Refused as refusal:
                why = str(refusal)
            else:
                if self._profit.favours_epilogue(joined):
                    self._add(follower, joined, command)
                    return
        self._add(len(self.groups), Draft(command).after(command, reason or why), command)

    def _add(self, number: int, group: Draft | Command, command: Command) -> None:
        """`command` has joined the group with this number, which may write its result."""
        self.groups[number : number + 1] = [group]
        self._hazards.add(number, (), command.writes)
        for region in command.writes:
            self._settle(region, "a later write changes part of it", but=number)
        if isinstance(group, Draft) and command.operation.role is Role.NEST:
            self._note_reads(number, group, command)
            self._neighbours[command.writes[0].layout.squeeze().shape] = number
        else:
            self._hazards.add(number, command.reads, ())
            for slot, _ in command.reads:
                self._in_memory[slot] = f"{command.operation.name} reads it from memory"

    def _note_reads(self, number: int, draft: Draft, command: Command) -> None:
        self._hazards.add(number, command.reads, ())
        for slot, _ in command.reads:
            if len(self._readers[slot]) < MAX_READERS:
                self._readers[slot].add(number)
            else:
                self._in_memory[slot] = "many kernels read it"
        for access in draft.settled_loads:
            if access.table:
                self._in_memory[access.slot] = "indices on the device pick from it"
        for slot, _ in (*self._cones.of(command).leaves, *command.reads):
            if number > self._neighbours.get(slot, -1):
                self._neighbours[slot] = number

    def _settle(self, region: Region, reason: str, but: int = -1) -> None:
        """Loads of `region` now read memory, so no earlier write may be left out of it."""
        for number in self._readers[region.slot] - {but}:
            if self._draft(number).settle(region):
                self._in_memory.setdefault(region.slot, reason)

    def _follower(self, command: Command) -> int:
        return max(self._hazards.conflicts(command.reads, command.writes), default=-1)

    def _draft(self, number: int) -> Draft:
        draft = self.groups[number]
        assert isinstance(draft, Draft)
        return draft


def _could_hold(draft: Draft, command: Command) -> bool:
    """A quick first test. A result that is not read there must take some axes, or all and more."""
    result, points = command.writes[0], prod(draft.extents)
    if points % result.layout.size == 0 or result.layout.size % points == 0:
        return True
    return fusible(command).writes_through_table or bool(draft.loads_of(result))
