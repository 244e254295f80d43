"""Reads a program as values that flow between commands, and simplifies it before fusion."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence

from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout

MAX_ABSORBERS = 3  # each repeats the work


class Slots:
    """A program's slots, and the temporaries that the passes add."""

    def __init__(self, kept: Container[int], unused: Iterator[int]) -> None:
        self._kept, self._unused = kept, unused

    def is_kept(self, slot: int) -> bool:
        return slot in self._kept

    def scratch(self, layout: Layout) -> Region:
        return Region(next(self._unused), layout)

    def keeping(self, kept: Container[int]) -> "Slots":
        """The same slots, as a part of the program sees them that must leave `kept` behind."""
        return Slots(kept, self._unused)


def live_commands(commands: Sequence[Command], slots: Slots) -> list[Command]:
    live, read = [], set[int]()
    for command in reversed(commands):
        # A command that writes nothing is there for another effect, such as printing.
        has_effect = not command.writes or command.operation.may_fail
        if has_effect or any(s in read or slots.is_kept(s) for s, _ in command.writes):
            read.update([region.slot for region in command.reads])
            live.append(command)
    return live[::-1]


def values_of(commands: Sequence[Command], slots: Slots) -> dict[int, int]:
    """For each temporary that just one command writes: how many commands read it."""
    writers = Counter([slot for command in commands for slot, _ in command.writes])
    readers = Counter([slot for command in commands for slot in {r.slot for r in command.reads}])
    return {s: readers[s] for s, count in writers.items() if count == 1 and not slots.is_kept(s)}


def absorb_feeders(commands: Sequence[Command], slots: Slots) -> list[Command]:
    """Drops a command if all that read its result, as their first operand, can do its work too."""
    readers, result = values_of(commands, slots), dict(enumerate(commands))
    last_writer: dict[int, int] = {}
    willing: dict[int, dict[int, Command]] = defaultdict(dict)
    for number, command in enumerate(commands):
        first, *others = [slot for slot, _ in command.reads] or [-1]
        if first in readers and first in last_writer and first not in others:
            feeder = result[made_at := last_writer[first]]
            merged = command.operation.absorb(command, feeder)
            if merged and all(last_writer.get(slot, -1) < made_at for slot, _ in feeder.reads):
                willing[first][number] = merged
                if len(willing[first]) == readers[first] <= MAX_ABSORBERS:
                    result |= willing[first]
                    del result[made_at]
        last_writer.update([(slot, number) for slot, _ in command.writes])
    return list(result.values())


def decompose(commands: Sequence[Command], slots: Slots, target: Target) -> list[Command]:
    return [part for c in commands for part in c.operation.decompose(c, target, slots.scratch)]
