"""Drops dead commands, and gathers the others into groups that each run as one kernel.

The program is read backwards. Each command sinks into the first group that must come after it, so
the branches of an expression meet in their consumer. Groups are numbered from the last, and one
depends only on groups with higher numbers.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import prod

from cuelist.engine.ir.formula import ELEMENT_WISE, Formula, Group, build_formula
from cuelist.engine.ir.operation import Command, Role
from cuelist.engine.layout import Shape
from cuelist.engine.passes.families import Families
from cuelist.engine.passes.fusion_group import Access, FusionGroup, accesses_of, domain_of
from cuelist.engine.passes.hazards import Hazards

# Up to this size a kernel's launch costs more than its work, so unrelated work shares one.
LAUNCH_BOUND_POINTS = 1 << 16


def fuse(commands: Sequence[Command], kept: Sequence[bool]) -> list[Group]:
    needed = {slot for slot, is_kept in enumerate(kept) if is_kept}
    live = _live_commands(commands, set(needed))
    fuser = _Fuser(live, kept)
    for command in reversed(live):
        fuser.place(command)

    groups = []
    for formed in fuser.groups:
        if formed.domain is None:
            formula = Formula((), (), ())
        else:
            formula = build_formula(formed.domain, formed.commands[::-1], needed)
        group = Group(formed.anchor or formed.commands[0], formula)
        if group.writes or formed.domain is None:
            needed.update([region.slot for region in group.reads])
            groups.append(group)
    return groups[::-1]


def _live_commands(commands: Sequence[Command], needed: set[int]) -> list[Command]:
    live = []
    for command in reversed(commands):
        # A command that writes nothing is there for another effect, such as printing.
        if not command.writes or any(region.slot in needed for region in command.writes):
            needed.update([region.slot for region in command.reads])
            live.append(command)
    return live[::-1]


class _Fuser:
    def __init__(self, commands: Sequence[Command], kept: Sequence[bool]) -> None:
        self.groups: list[FusionGroup] = []
        self._kept = kept
        self._hazards = Hazards()
        self._families = Families(commands)
        self._first_with_domain: dict[Shape, int] = {}
        self._readers: dict[int, set[int]] = defaultdict(set)
        self._write_counts = Counter(r.slot for command in commands for r in command.writes)
        self._read_counts = Counter(r.slot for command in commands for r in command.reads)

    def place(self, command: Command) -> None:
        follower = max(self._hazards.conflicts(command.reads, command.writes), default=-1)
        number = follower
        if not self._absorb(command, follower):
            accesses, domain = accesses_of(command), domain_of(command)
            number = self._choose_group(command, accesses, domain, follower)
            if number == len(self.groups):
                self.groups.append(FusionGroup(domain))
                if domain is not None:
                    self._first_with_domain[domain] = number
            self.groups[number].add(command, accesses)
        self._hazards.add(number, command.reads, command.writes)
        for region in command.reads:
            self._readers[region.slot].add(number)

    def _choose_group(
        self, command: Command, accesses: list[Access], domain: Shape | None, follower: int
    ) -> int:
        role, new = command.operation.role, len(self.groups)
        if domain is None or role is Role.TAKES_PROLOGUE:
            return new
        if follower >= 0:
            group = self.groups[follower]
            if group.domain == domain and group.accepts(command, accesses):
                return follower
            if (
                domain == ()
                and role is Role.POINTWISE
                and self._feeds_only(command, follower)
                and group.can_repeat_per_point(command, accesses)
            ):
                return follower
        beside = self._first_with_domain.get(domain, -1)
        if beside > follower and role in ELEMENT_WISE:
            group = self.groups[beside]
            is_epilogue = group.anchor and group.anchor.operation.role is Role.TAKES_EPILOGUE
            shares_input = any(group.touches(region.slot) for region in command.reads)
            is_small = prod(domain) <= LAUNCH_BOUND_POINTS and not is_epilogue
            pays = shares_input or is_small or self._families.joins(command, group.commands[0])
            if pays and group.accepts(command, accesses):
                return beside
        return new

    def _feeds_only(self, command: Command, number: int) -> bool:
        """Whether the result of `command` need never reach memory, if it joins that group."""
        slot = command.writes[0].slot
        is_private = not self._kept[slot] and self._write_counts[slot] == 1
        return is_private and self._readers[slot] == {number}

    def _absorb(self, command: Command, follower: int) -> bool:
        if follower < 0 or command.operation.role is not Role.TAKES_EPILOGUE:
            return False
        group = self.groups[follower]
        if group.anchor is None or not self._feeds_only(command, follower):
            return False
        merged = group.anchor.operation.absorb(group.anchor, command)
        if (
            merged is None
            or self._read_counts[command.writes[0].slot] > 1
            or group.races_with([access for access in accesses_of(command) if not access.written])
        ):
            return False
        group.replace_anchor(merged)
        return True
