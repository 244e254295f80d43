"""The output of fusion: groups of commands, each of which is lowered as a unit."""

from __future__ import annotations

from typing import NamedTuple

from attrs import frozen

from cuelist.engine.ir.nest import BoundNest, Nest
from cuelist.engine.ir.operation import Command, Region, Role

NO_NEST = BoundNest(Nest((), (), ()), (), ())


class StoreReason(NamedTuple):
    """Why the result of the command at `position` is written to memory. `explain` shows it."""

    position: int
    reason: str


@frozen
class Group:
    """Commands that become one kernel, or the few kernels of one operation.

    The operation of `lead` lowers the group, and its role tells which of three kinds the group is:

    - `Role.NEST`: a loop nest. `fused` is all of the work, and `lead` is one of its commands.
    - `Role.TAKES_EPILOGUE`: `lead` is an anchor, such as a product, and `fused` is its epilogue.
      The epilogue does all the storing, so there is one even if nothing was fused.
    - `Role.OPAQUE`: `lead` runs alone, and `fused` is empty.

    `names` lists the operations in the nest, for the kernel's name. `others` are independent groups
    that horizontal fusion has put into the same launch.
    """

    lead: Command
    fused: BoundNest = NO_NEST
    names: tuple[str, ...] = ()
    stored: tuple[StoreReason, ...] = ()
    others: tuple[Group, ...] = ()

    @property
    def members(self) -> tuple[Group, ...]:
        """This group, and those that horizontal fusion has put into its launch."""
        return (self, *self.others)

    @property
    def reads(self) -> tuple[Region, ...]:
        """The regions that this group reads, not counting `others`."""
        own = () if self.lead.operation.role is Role.NEST else self.lead.reads
        return own + self.fused.reads

    @property
    def writes(self) -> tuple[Region, ...]:
        """The regions that this group writes, not counting `others`."""
        return self.lead.writes if self.lead.operation.role is Role.OPAQUE else self.fused.writes
