"""What the passes hand to a device: launches, their regions, and the order between them."""

from __future__ import annotations

from attrs import frozen

from cuelist.engine.ir.group import Stored
from cuelist.engine.ir.launch import HostCall, KernelCall
from cuelist.engine.ir.operation import Region


@frozen
class Repeat:
    """Runs `body` while the bool at `condition` is true.

    `operands` says where each of the body's bound slots starts, and then where its arena does.
    """

    body: Schedule
    operands: tuple[Region, ...]
    first_scalar: int
    condition: Region


@frozen
class Launch:
    name: str
    work: KernelCall | HostCall | Repeat
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]
    position: int  # of the recorded operation that it is shown under
    route: str = ""
    reason: str = ""
    flops: int = 0
    schedule: str = ""
    microseconds: float = 0.0  # as a cost model estimates them, where there is one
    stored: tuple[Stored, ...] = ()

    @property
    def bytes_moved(self) -> int:
        """Each element that is read, and each that is written, counted once."""
        return sum(r.layout.distinct.nbytes for r in (*set(self.reads), *set(self.writes)))


@frozen(eq=False)
class Schedule:
    """Launches in a valid order, with the edges that any other valid order must keep.

    `bound_slots` get their addresses at launch. The other slots lie at `offsets` in the arena.
    """

    launches: tuple[Launch, ...]
    follows: tuple[tuple[int, ...], ...]
    bound_slots: tuple[int, ...]
    offsets: dict[int, int]
    arena_bytes: int

    def places(self) -> dict[int, tuple[int, int]]:
        """For each slot: which of the addresses given at launch it lies behind, and how far."""
        arena = len(self.bound_slots)
        bound = {slot: (number, 0) for number, slot in enumerate(self.bound_slots)}
        return bound | {slot: (arena, offset) for slot, offset in self.offsets.items()}
