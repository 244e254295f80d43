"""The output of the full planner: launches, their dependencies, and the places of temporaries."""

from __future__ import annotations

from attrs import frozen

from cuelist.engine.ir.group import StoreReason
from cuelist.engine.ir.launch import HostCall, KernelCall, LibraryCall
from cuelist.engine.ir.operation import Region


@frozen
class Repeat:
    """A loop on the device, which runs `body` while the bool at `condition` is true.

    `operands` says where each of the body's bound slots starts, and then where its arena does. The
    body's scalars are the program's from number `first_scalar` on.
    """

    body: Schedule
    operands: tuple[Region, ...]
    first_scalar: int
    condition: Region


@frozen
class Launch:
    """One node of a schedule.

    Its dependencies are derived from `reads` and `writes`, so those must cover all that `work`
    touches. The fields after them describe the launch, as `explain` shows it.
    """

    name: str
    work: KernelCall | LibraryCall | HostCall | Repeat
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]
    position: int  # of the recorded operation that it is shown under
    route: str = ""  # the kernel family and configuration, as for a product
    reason: str = ""  # why that route was chosen
    flops: int = 0
    schedule: str = ""  # a nest's tiling, in words
    microseconds: float = 0.0  # as a cost model estimates them, where there is one
    stored: tuple[StoreReason, ...] = ()

    @property
    def bytes_moved(self) -> int:
        """The bytes read plus the bytes written. A broadcast or a repeated region counts once."""
        return sum(r.layout.distinct.nbytes for r in (*set(self.reads), *set(self.writes)))


@frozen(eq=False)
class Schedule:
    """A compiled program: launches in an order in which they can run, and their dependencies.

    `follows[n]` lists the launches that launch n must wait for. Any order that respects those is
    valid.

    A run is given the address of each of the `bound_slots`, and then that of the arena, which is
    one block of `arena_bytes` for all temporaries. `offsets` has the place of each temporary within
    it.
    """

    launches: tuple[Launch, ...]
    follows: tuple[tuple[int, ...], ...]
    bound_slots: tuple[int, ...]
    offsets: dict[int, int]
    arena_bytes: int

    def places(self) -> dict[int, tuple[int, int]]:
        """Return each slot's place, as (index among the addresses of a run, offset in bytes)."""
        arena = len(self.bound_slots)
        bound = {slot: (number, 0) for number, slot in enumerate(self.bound_slots)}
        return bound | {slot: (arena, offset) for slot, offset in self.offsets.items()}
