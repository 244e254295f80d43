"""Takes commands, and gives them with an update of a copy made in place, if it is copied back.

Code that may not write to its inputs, such as a graph from PyTorch, updates a cache this way:

    t = copy(cache)
    t[i] = k                becomes   cache[i] = k
    y = attend(q, t)                  y = attend(q, cache)
    cache[...] = t

That is legal if nothing else touches the cache between the two copies, and nothing touches `t`
outside them.
"""

from collections import defaultdict
from collections.abc import Sequence

from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import ALIGNMENT
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.slots import Slots


def update_in_place(commands: Sequence[Command], slots: Slots) -> Sequence[Command]:
    """Return the commands without each such pair of copies."""
    copies = {
        (command.reads[0], command.writes[0]): number
        for number, command in enumerate(commands)
        if isinstance(command.operation, Fusible) and command.operation.is_copy
    }
    round_trips = [
        (original, copy, first, last)
        for (original, copy), first in copies.items()
        if first < (last := copies.get((copy, original), -1))
        and slots.is_kept(original.slot)
        and not slots.is_kept(copy.slot)
        and _have_same_arrangement(original, copy)
    ]
    if not round_trips:
        return commands
    uses: dict[int, list[tuple[int, Region]]] = defaultdict(list)
    for number, command in enumerate(commands):
        for region in command.reads + command.writes:
            uses[region.slot].append((number, region))

    originals: dict[int, tuple[int, int]] = {}  # for a removed copy: a slot, and an offset in it
    removed: set[int] = set()
    for original, copy, first, last in round_trips:
        start, end = copy.layout.span
        if not any(first < number < last for number, _ in uses[original.slot]) and all(
            first <= number <= last
            and start <= layout.span[0] <= layout.span[1] <= end
            and not commands[number].operation.has_body
            for number, (_, layout) in uses[copy.slot]
        ):
            originals[copy.slot] = original.slot, original.layout.offset - copy.layout.offset
            removed |= {first, last}

    def in_original(region: Region) -> Region:
        slot, offset = originals.get(region.slot, (region.slot, 0))
        return Region(slot, region.layout.shifted(offset))

    return [
        c._replace(reads=tuple(map(in_original, c.reads)), writes=tuple(map(in_original, c.writes)))
        for number, c in enumerate(commands)
        if number not in removed
    ]


def _have_same_arrangement(original: Region, copy: Region) -> bool:
    """Return whether both fill their spans, with the same type, order and alignment."""
    x, y = original.layout, copy.layout
    return (
        (x.dtype, x.shape, x.strides_in_use) == (y.dtype, y.shape, y.strides_in_use)
        and (x.offset - y.offset) % ALIGNMENT == 0
        and x.select_axes(sorted(range(len(x.shape)), key=lambda n: -x.strides[n])).is_contiguous
    )
