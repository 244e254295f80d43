"""A fusion group: the work of one kernel."""

from __future__ import annotations

from typing import NamedTuple

from attrs import frozen

from cuelist.engine.ir.nest import BoundNest, Nest
from cuelist.engine.ir.operation import Command, Region, Role

NO_NEST = BoundNest(Nest((), (), ()), (), ())


class Stored(NamedTuple):
    """Why the result of the operation at `position` goes through memory."""

    position: int
    reason: str


@frozen
class Group:
    """A nest alone, an operation with a nest as its epilogue, or an operation alone.

    `lead` is that operation, or one of the nest's. `names` tell what went into the nest.
    """

    lead: Command
    fused: BoundNest = NO_NEST
    names: tuple[str, ...] = ()
    stored: tuple[Stored, ...] = ()
    others: tuple[Group, ...] = ()

    @property
    def members(self) -> tuple[Group, ...]:
        """This group, and those that horizontal fusion has put into its launch."""
        return (self, *self.others)

    @property
    def reads(self) -> tuple[Region, ...]:
        own = () if self.lead.operation.role is Role.NEST else self.lead.reads
        return own + self.fused.reads

    @property
    def writes(self) -> tuple[Region, ...]:
        return self.lead.writes if self.lead.operation.role is Role.OPAQUE else self.fused.writes
