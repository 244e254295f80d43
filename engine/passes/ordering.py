"""Orders launches and places their temporaries. One pass does both, since reuse adds order."""

from collections.abc import Sequence
from typing import NamedTuple

from cuelist.engine.ir.schedule import Launch
from cuelist.engine.passes.arena import Arena
from cuelist.engine.passes.hazards import Hazards

# Every launch follows the last of the previous stretch, which follows all of its own stretch.
# So the bit sets of ancestors stay this short, however long the program is.
STRETCH = 2048


class Order(NamedTuple):
    """`follows` lists each launch's direct predecessors, without those that others imply."""

    follows: tuple[tuple[int, ...], ...]
    offsets: dict[int, int]
    arena_bytes: int


def order_and_place(launches: Sequence[Launch], kept: Sequence[bool]) -> Order:
    sizes: dict[int, int] = {}
    last_use: dict[int, int] = {}
    for number, launch in enumerate(launches):
        for slot, layout in launch.reads + launch.writes:
            if slot >= len(kept) or not kept[slot]:
                sizes[slot] = max(sizes.get(slot, 0), layout.span[1])
                last_use[slot] = number

    arena, hazards, ancestry = Arena(), Hazards(), _Ancestry()
    offsets: dict[int, int] = {}
    users: dict[int, int] = {}
    former_users: dict[int, int] = {}
    for number, launch in enumerate(launches):
        required = 0
        for earlier in hazards.conflicts(launch.reads, launch.writes):
            required |= ancestry.lineage(earlier)
        hazards.add(number, launch.reads, launch.writes)
        temporaries = sorted({r.slot for r in launch.reads + launch.writes if r.slot in sizes})
        for slot in temporaries:
            if slot not in offsets:
                offsets[slot], former_users[slot] = arena.take(sizes[slot], required)
            # Not just the first user waits: another may write a different part, in parallel.
            required |= former_users.get(slot, 0)
        lineage = ancestry.add(required)
        for slot in temporaries:
            users[slot] = users.get(slot, 0) | lineage
            if last_use[slot] == number:
                arena.give_back(offsets[slot], sizes[slot], users.pop(slot))
        if (number + 1) % STRETCH == 0:
            arena.forget_users()
            users.clear()
            former_users.clear()
    return Order(tuple(ancestry.follows), offsets, arena.size)


class _Ancestry:
    """A lineage is a launch and all its ancestors within the current stretch, as a bit set."""

    def __init__(self) -> None:
        self.follows: list[tuple[int, ...]] = []
        self._first = 0
        self._lineages: list[int] = []

    def lineage(self, number: int) -> int:
        return self._lineages[number - self._first] if number >= self._first else 0

    def add(self, ancestors: int) -> int:
        own = 1 << len(self._lineages)
        ends_stretch = len(self._lineages) == STRETCH - 1
        if ends_stretch:
            ancestors = own - 1
        direct, unexplained = [], ancestors
        while unexplained:
            latest = unexplained.bit_length() - 1
            direct.append(self._first + latest)
            unexplained &= ~self._lineages[latest]
        if not direct and self._first:
            direct.append(self._first - 1)
        self.follows.append(tuple(direct))
        self._lineages.append(ancestors | own)
        if ends_stretch:
            self._first, self._lineages = len(self.follows), []
        return ancestors | own
