"""Looks ahead for the fuser: takes a program's commands, and gives the likely producers of each.

The fuser goes backwards, so it decides on a command before it has placed those that compute its
operands. Yet the cost of inlining the command depends on what will be inlined after it. This
forward analysis predicts that, by assuming that a temporary is inlined if it has one reader, or if
it is a large broadcast. For `t = a * b; u = exp(t); v = u + c`, the producers of `v` are the
commands of `v`, `u` and `t`, and their inputs are `a`, `b` and `c`.

It also predicts which commands could end up in the epilogue of an anchor, such as a product.

The predictions only choose among legal alternatives, so a wrong one costs speed, never correctness.
"""

from collections.abc import Hashable, Iterable, Sequence
from math import prod
from typing import NamedTuple

from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.passes.fusion.fusible import fusible
from cuelist.engine.passes.slots import Slots, reader_counts

MAX_COMMANDS, MAX_INPUTS = 48, 32  # these keep the time linear in the length of the program
BROADCAST_FACTOR = 8  # a large broadcast has over so many times the elements of its inputs


class Producers(NamedTuple):
    """A command and the earlier ones that would probably be inlined along with it."""

    commands: tuple[Command, ...]  # the command itself, and then the others from the latest back
    inputs: frozenset[Region]  # what they would load from memory
    anchor: int | None  # the position of the latest anchor whose epilogue the command could be in
    is_large_broadcast: bool  # whether the result is far larger than the inputs, as a[:, None] - a


class ProducerAnalysis:
    """The `Producers` of each command, and the anchors that each slot's value comes from."""

    def __init__(self, commands: Sequence[Command], slots: Slots) -> None:
        self._reader_counts = reader_counts(commands, slots)
        self._of_temporary: dict[int, Producers] = {}
        # The last answer for a command that is not in that table. The fuser asks several times.
        self._last_answer: Producers | None = None
        # For each slot whose value an epilogue could have: its anchor's position, and its size.
        self._epilogue_of: dict[int, tuple[int, int]] = {}
        # For each slot, the position of the latest anchor that its value depends on, or -1.
        self._latest_anchor: dict[int, int] = {}
        self.anchors: dict[int, Command] = {}  # by position
        for command in commands:
            role = command.operation.role
            if role is Role.OPAQUE:
                continue
            slot, layout = command.writes[0]
            if role is Role.TAKES_EPILOGUE:
                self.anchors[command.position] = command
                self._latest_anchor[slot] = command.position
                self._epilogue_of[slot] = command.position, layout.size
                continue
            anchors = [self._latest_anchor.get(read, -1) for read, _ in command.reads]
            self._latest_anchor[slot] = max(anchors or [-1])
            if slot in self._reader_counts:
                producers = self._of_temporary[slot] = self._find_producers(command)
                if producers.anchor is not None:
                    self._epilogue_of[slot] = producers.anchor, layout.size

    def of(self, command: Command) -> Producers:
        """Return the producers of a command whose role is `Role.NEST`."""
        known = self._of_temporary.get(command.writes[0].slot) or self._last_answer
        if not known or known.commands[0] is not command:
            known = self._last_answer = self._find_producers(command)
        return known

    def is_available_in_epilogue(self, slot: int) -> bool:
        """Return whether the slot is an anchor's result, or could be computed in its epilogue."""
        return slot in self._epilogue_of

    def must_wait_for_anchor(self, slot: int, reads: Iterable[Region]) -> bool:
        """Return whether any of `reads` is not ready until the anchor behind `slot` has ended.

        Work that needs such a read cannot be in that epilogue. With `p = a @ b`, the subtraction in
        `p - max(p)` reads `p` element by element, but `max(p)` needs all of the product.
        """
        anchor, size = self._epilogue_of[slot]
        return any(
            self._latest_anchor.get(read, -1) >= anchor
            and (read not in self._epilogue_of or layout.distinct.size != size)
            for read, layout in reads
        )

    def anchor_key(self, slots: Iterable[int]) -> Hashable:
        """Return all that the two methods above know of these slots, as part of a cache key.

        Anchors' positions are replaced by their ranks, so a repeat of the same code has an equal
        key.
        """
        facts = [
            (self._latest_anchor.get(slot, -1), *self._epilogue_of.get(slot, (-1, 0)))
            for slot in slots
        ]
        positions = sorted({-1, *[position for fact in facts for position in fact[:2]]})
        rank = {position: number for number, position in enumerate(positions)}
        return tuple([(rank[latest], rank[anchor], size) for latest, anchor, size in facts])

    def _find_producers(self, command: Command) -> Producers:
        """Combine the producers of the command's operands, which have been found already."""
        inputs: set[Region] = set()
        inlined: dict[int, tuple[Command, ...]] = {}  # the commands behind each inlined operand
        for slot, layout in command.reads:
            operand = self._of_temporary.get(slot)
            if (
                operand
                and (self._reader_counts[slot] == 1 or operand.is_large_broadcast)
                and len(operand.inputs) < MAX_INPUTS
            ):
                inlined[slot] = operand.commands
                inputs |= operand.inputs
            else:
                inputs.add(Region(slot, layout.distinct))
        earlier = [producer for commands in inlined.values() for producer in commands]
        if len(inlined) > 1:
            # Drop duplicates and sort again. The parts of a decomposed operation share a position,
            # so the numbers of their temporaries break the tie.
            by_result = {producer.writes[0].slot: producer for producer in earlier}
            earlier = sorted(by_result.values(), key=lambda c: (-c.position, -c.writes[0].slot))
        input_size = sum([prod(layout.shape) for _, layout in inputs])
        is_large_broadcast = command.writes[0].layout.size > BROADCAST_FACTOR * input_size
        commands = (command, *earlier[:MAX_COMMANDS])
        return Producers(commands, frozenset(inputs), self._anchor_of(command), is_large_broadcast)

    def _anchor_of(self, command: Command) -> int | None:
        """Return the position of the latest anchor whose epilogue could hold the command, if any.

        The command must read a value of that epilogue one element for each element of its own
        result.
        """
        if fusible(command).reduces:
            return None
        anchor, size = None, command.writes[0].layout.size
        for slot, layout in command.reads:
            position, anchor_size = self._epilogue_of.get(slot, (0, 0))
            is_one_for_one = anchor_size == size == layout.distinct.size
            if is_one_for_one and not self.must_wait_for_anchor(slot, command.reads):
                anchor = max(position, anchor or 0)
        return anchor
