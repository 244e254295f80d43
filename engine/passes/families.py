"""Finds the branches of one element-wise expression, which save memory traffic in one kernel."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from cuelist.engine.ir.operation import Command, Role


class Families:
    """A family is the buffers that element-wise commands link, other than by broadcasting."""

    def __init__(self, commands: Sequence[Command]) -> None:
        self._commands = commands
        self._parents: dict[int, int] = {}

    def joins(self, command: Command, other: Command) -> bool:
        """Whether both are of one family, which takes no producer's fused work away from it."""
        producers = self._producer_counts
        family = self._root(command.writes[0].slot)
        return family == self._root(other.writes[0].slot) and producers[family] <= 1

    @cached_property
    def _producer_counts(self) -> Counter[int]:
        """Also links the families. Programs of small matrices never ask."""
        for operation, reads, writes, *_ in self._commands:
            if operation.role is Role.POINTWISE:
                for slot, layout in reads:
                    if all(layout.squeeze().strides):
                        self._parents[self._root(writes[0].slot)] = self._root(slot)
        producers = [c for c in self._commands if c.operation.role is Role.TAKES_EPILOGUE]
        return Counter([self._root(command.writes[0].slot) for command in producers])

    def _root(self, slot: int) -> int:
        parents = self._parents
        while (parent := parents.get(slot, slot)) != slot:
            parents[slot] = parents.get(parent, parent)
            slot = parent
        return slot
