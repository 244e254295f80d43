"""Moves launches up if that frees large temporaries sooner. It takes launches and gives launches.

The fuser puts work where its result is first needed, which can be long after its inputs are ready.
In a training step, the sum that gives a bias's gradient ends up beside the optimiser:

    0: g = dy @ w                 g is large
    1: dx = g @ v
    2: ...                        the backward pass of all the earlier layers
    3: s = sum(g, axis=0)         s is small

Launch 3 moves up to follow launch 1, so that launch 2 can reuse the memory of `g`.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence

from cuelist.engine.ir.schedule import Launch
from cuelist.engine.passes.hazards import Hazards
from cuelist.engine.passes.slots import Slots

MIN_FREED_BYTES = 8 << 20
MIN_SHRINKAGE = 8  # a launch must free so many times the bytes that it writes


def hoist_last_readers(launches: Sequence[Launch], slots: Slots) -> Sequence[Launch]:
    """Return the launches in an order with the same dependencies, which holds less memory."""
    movable = _movable(launches, slots)
    if not movable:
        return launches
    # Launches are sorted by these keys. A moved one extends the key of the one that it follows.
    keys: list[tuple[int, ...]] = []
    hazards = Hazards()
    for number, launch in enumerate(launches):
        key: tuple[int, ...] = ()
        if number in movable:
            follows = [*movable[number], *hazards.conflicts(launch.reads, launch.writes)]
            key = max(keys[earlier] for earlier in follows)
        keys.append((*key, number))
        hazards.add(number, launch.reads, launch.writes)
    return [launches[key[-1]] for key in sorted(keys)]


def _movable(launches: Sequence[Launch], slots: Slots) -> dict[int, list[int]]:
    """Find the launches that are worth moving, each with the other users of what it frees."""
    users: dict[int, list[int]] = defaultdict(list)
    sizes: dict[int, int] = defaultdict(int)
    for number, launch in enumerate(launches):
        for slot, layout in launch.reads + launch.writes:
            if not slots.is_kept(slot):
                users[slot].append(number)
                sizes[slot] = max(sizes[slot], layout.span[1])
    freed_by: dict[int, list[int]] = defaultdict(list)
    large = [slot for slot in users if sizes[slot] >= MIN_FREED_BYTES]
    for slot in large:
        freed_by[users[slot][-1]].append(slot)
    allocations = sorted([users[slot][0] for slot in large])

    movable = {}
    for number, freed in freed_by.items():
        written = {slot for slot, _ in launches[number].writes}
        # What the user can observe, such as printing or a write to a matrix, keeps its place.
        if not written or any(map(slots.is_kept, written)):
            continue
        others = [user for slot in freed for user in users[slot] if user != number]
        shrinks = sum(sizes[x] for x in freed) >= MIN_SHRINKAGE * sum(sizes[x] for x in written)
        # It gains only by passing a launch that needs a large temporary of its own.
        if (
            shrinks
            and others
            and bisect(allocations, max(others)) < bisect(allocations, number - 1)
        ):
            movable[number] = others
    return movable
