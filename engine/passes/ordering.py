"""Takes launches in program order, and gives a schedule: their dependencies and their memory.

A launch depends on each earlier one whose regions conflict with its own. Each temporary gets a
place in the arena from its first use to its last. One pass does both, because reusing a place adds
a dependency on its former users. For example:

    0: t = f(x)       follows nothing    t is placed at offset 0
    1: u = g(x)       follows nothing    u is placed after t
    2: y = h(t, u)    follows 0 and 1    t and u are free after this
    3: v = k(y)       follows 2          v takes the place of t
"""

from collections.abc import Sequence

from cuelist.engine.ir.schedule import Launch, Schedule
from cuelist.engine.passes.arena import Arena
from cuelist.engine.passes.hazards import Hazards

# Launches are taken in windows of this many. The last launch of a window is a barrier: it waits for
# the whole window, and all later launches wait for it. So a set of ancestors need only cover one
# window, however long the program is.
WINDOW = 2048


def order_and_place(launches: Sequence[Launch], kept: Sequence[bool]) -> Schedule:
    """Return the schedule of `launches`. Every slot that is not `kept` is placed in the arena."""
    sizes: dict[int, int] = {}  # of each temporary, in bytes
    last_use: dict[int, int] = {}
    bound_slots: set[int] = set()
    for number, launch in enumerate(launches):
        for slot, layout in launch.reads + launch.writes:
            if slot < len(kept) and kept[slot]:
                bound_slots.add(slot)
            else:
                sizes[slot] = max(sizes.get(slot, 0), layout.span[1])
                last_use[slot] = number

    arena, hazards, dependencies = Arena(), Hazards(), _Dependencies()
    offsets: dict[int, int] = {}
    # For each temporary, the launches that have used it, and those that used its bytes before it.
    # These sets and `ancestors` are bit sets, which include all ancestors of their members.
    users: dict[int, int] = {}
    former_users: dict[int, int] = {}
    for number, launch in enumerate(launches):
        ancestors = 0
        for earlier in hazards.conflicts(launch.reads, launch.writes):
            ancestors |= dependencies.with_ancestors(earlier)
        hazards.add(number, launch.reads, launch.writes)
        temporaries = sorted({r.slot for r in launch.reads + launch.writes if r.slot in sizes})
        for slot in temporaries:
            if slot not in offsets:
                offsets[slot], former_users[slot] = arena.take(sizes[slot], ancestors)
            # Every user waits for the former ones. It is not enough that the first does, since a
            # second may write a different part of the temporary in parallel with it.
            ancestors |= former_users.get(slot, 0)
        with_ancestors = dependencies.add(ancestors)
        for slot in temporaries:
            users[slot] = users.get(slot, 0) | with_ancestors
            if last_use[slot] == number:
                arena.give_back(offsets[slot], sizes[slot], users.pop(slot))
        if (number + 1) % WINDOW == 0:
            arena.forget_users()
            users.clear()
            former_users.clear()
    follows = tuple(dependencies.follows)
    return Schedule(tuple(launches), follows, tuple(sorted(bound_slots)), offsets, arena.size)


class _Dependencies:
    """The dependency graph so far. `follows` has the direct predecessors of each launch.

    In a set of launches, bit n stands for launch n of the current window.
    """

    def __init__(self) -> None:
        self.follows: list[tuple[int, ...]] = []
        self._first = 0  # the number of the window's first launch
        self._closures: list[int] = []  # for each launch of the window, itself and its ancestors

    def with_ancestors(self, number: int) -> int:
        """Return the set of a launch and its ancestors, which is empty for an earlier window's."""
        return self._closures[number - self._first] if number >= self._first else 0

    def add(self, ancestors: int) -> int:
        """Add the next launch, which waits for `ancestors`. Return that set plus the launch."""
        own = 1 << len(self._closures)
        ends_window = len(self._closures) == WINDOW - 1
        if ends_window:
            ancestors = own - 1
        # Transitive reduction: an edge to the latest ancestor implies all of its own ancestors.
        direct, remaining = [], ancestors
        while remaining:
            latest = remaining.bit_length() - 1
            direct.append(self._first + latest)
            remaining &= ~self._closures[latest]
        if not direct and self._first:
            direct.append(self._first - 1)
        self.follows.append(tuple(direct))
        self._closures.append(ancestors | own)
        if ends_window:
            self._first, self._closures = len(self.follows), []
        return ancestors | own
