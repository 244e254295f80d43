"""Takes commands, and gives them without copies made only in case their source would change.

Transforms make such snapshots where they cannot know what comes later. A whole program shows that:

    s = snapshot(w)
    y = x @ s           becomes y = x @ w, since nothing writes w before s is last read
    w -= y
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence

from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import ALIGNMENT
from cuelist.engine.passes.slots import Slots


def forward_snapshots(commands: Sequence[Command], slots: Slots) -> Sequence[Command]:
    """Return the commands, with the readers of each needless snapshot reading its source."""
    if not any(command.operation.is_snapshot for command in commands):
        return commands
    writers: dict[int, list[int]] = defaultdict(list)
    last_reader: dict[int, int] = {}
    for number, command in enumerate(commands):
        last_reader.update([(slot, number) for slot, _ in command.reads])
        for slot, _ in command.writes:
            writers[slot].append(number)

    sources: dict[int, tuple[int, int]] = {}  # for a removed snapshot: a slot, and an offset in it

    def at_source(region: Region) -> Region:
        slot, offset = sources.get(region.slot, (region.slot, 0))
        return Region(slot, region.layout.shifted(offset))

    def is_needless(number: int, source: Region, copy: Region) -> bool:
        changes = writers[source.slot]
        following = bisect(changes, number)
        return (
            not slots.is_kept(copy.slot)
            and len(writers[copy.slot]) == 1
            and source.layout.is_contiguous
            and copy.layout.offset == source.layout.offset % ALIGNMENT == 0
            and (following == len(changes) or changes[following] > last_reader[copy.slot])
        )

    result = []
    for number, command in enumerate(commands):
        reads = tuple(map(at_source, command.reads))
        if command.operation.is_snapshot and is_needless(number, reads[0], command.writes[0]):
            sources[command.writes[0].slot] = reads[0].slot, reads[0].layout.offset
        else:
            result.append(command._replace(reads=reads))
    return result
