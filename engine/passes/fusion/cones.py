"""What lies upstream of each command. Fusion reads backwards, and looks ahead through these."""

from collections.abc import Hashable, Iterable, Sequence
from math import prod
from typing import NamedTuple

from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.passes.fusion.fusible import fusible
from cuelist.engine.passes.values import Slots, values_of

MAX_COMMANDS, MAX_LEAVES = 48, 32  # these keep the time linear in the program
EXPANSION = 8


class Cone(NamedTuple):
    """A command, and before it those that would be computed with it, latest first.

    `leaves` are what they read from memory. `anchor` is the position of the latest operation whose
    epilogue the command could be in. `expands` if its result is far larger than its leaves.
    """

    commands: tuple[Command, ...]
    leaves: frozenset[Region]
    anchor: int | None
    expands: bool


class Cones:
    def __init__(self, commands: Sequence[Command], slots: Slots) -> None:
        self._readers = values_of(commands, slots)
        self._of_slot: dict[int, Cone] = {}
        self._latest: Cone | None = None  # of another command. It is asked for several times
        self._anchors: dict[int, tuple[int, int]] = {}  # the position, and the size of its result
        self._follows: dict[int, int] = {}  # the position of the latest anchor upstream of a slot
        for command in commands:
            role = command.operation.role
            if role is Role.OPAQUE:
                continue
            slot, layout = command.writes[0]
            self._follows[slot] = max([self._follows.get(s, -1) for s, _ in command.reads] or [-1])
            if role is Role.TAKES_EPILOGUE:
                self._follows[slot] = command.position
                self._anchors[slot] = command.position, layout.size
            elif slot in self._readers:
                cone = self._of_slot[slot] = self._build(command)
                if cone.anchor is not None:
                    self._anchors[slot] = cone.anchor, layout.size

    def of(self, command: Command) -> Cone:
        known = self._of_slot.get(command.writes[0].slot) or self._latest
        if not known or known.commands[0] is not command:
            known = self._latest = self._build(command)
        return known

    def could_be_epilogue(self, slot: int) -> bool:
        return slot in self._anchors

    def needs_whole_result(self, slot: int, reads: Iterable[Region]) -> bool:
        """Whether any of `reads` must wait until the anchor of `slot` has ended."""
        anchor, size = self._anchors[slot]
        return any(
            self._follows.get(read, -1) >= anchor
            and (read not in self._anchors or layout.distinct.size != size)
            for read, layout in reads
        )

    def anchors_among(self, slots: Iterable[int]) -> Hashable:
        """All that the two methods above rest on, with ranks in place of the anchors' positions."""
        facts = [(self._follows.get(slot, -1), *self._anchors.get(slot, (-1, 0))) for slot in slots]
        positions = sorted({-1, *[position for fact in facts for position in fact[:2]]})
        rank = {position: number for number, position in enumerate(positions)}
        return tuple([(rank[follows], rank[anchor], size) for follows, anchor, size in facts])

    def _build(self, command: Command) -> Cone:
        leaves: set[Region] = set()
        anchor, size = None, command.writes[0].layout.size
        sources = {}
        for slot, layout in command.reads:
            cone = self._of_slot.get(slot)
            if (
                cone
                and (self._readers[slot] == 1 or cone.expands)
                and len(cone.leaves) < MAX_LEAVES
            ):
                sources[slot] = cone.commands
                leaves |= cone.leaves
            else:
                leaves.add(Region(slot, layout.distinct))
            position, anchor_size = self._anchors.get(slot, (0, 0))
            is_in_step = anchor_size == size == layout.distinct.size
            if (
                is_in_step
                and not fusible(command).reduces
                and not self.needs_whole_result(slot, command.reads)
            ):
                anchor = max(position, anchor or 0)
        upstream = [part for commands in sources.values() for part in commands]
        if len(sources) > 1:  # a temporary's number grows with its writer's place
            by_result = {part.writes[0].slot: part for part in upstream}
            upstream = sorted(by_result.values(), key=lambda c: (-c.position, -c.writes[0].slot))
        expands = size > EXPANSION * sum([prod(leaf.layout.shape) for leaf in leaves])
        return Cone((command, *upstream[:MAX_COMMANDS]), frozenset(leaves), anchor, expands)
