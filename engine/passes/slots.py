"""Tells the passes which slots are temporaries, and gives them new ones."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout


class Slots:
    """A program's slots. `unused` yields the numbers that are free for new temporaries."""

    def __init__(self, kept: Container[int], unused: Iterator[int]) -> None:
        self._kept, self._unused = kept, unused

    def is_kept(self, slot: int) -> bool:
        """Return whether the buffer outlives the run, so that writes to it must reach memory."""
        return slot in self._kept

    def scratch(self, layout: Layout) -> Region:
        """Return a region with this layout in a new temporary."""
        return Region(next(self._unused), layout)

    def keeping(self, kept: Container[int]) -> "Slots":
        """Return the slots as a part of the program sees them, for which `kept` must outlive it.

        New temporaries are numbered from the same supply, so they cannot collide.
        """
        return Slots(kept, self._unused)


def reader_counts(commands: Sequence[Command], slots: Slots) -> dict[int, int]:
    """Return the number of commands that read each temporary, for those with exactly one writer."""
    writers = Counter([slot for command in commands for slot, _ in command.writes])
    readers = Counter([slot for command in commands for slot in {r.slot for r in command.reads}])
    return {s: readers[s] for s, count in writers.items() if count == 1 and not slots.is_kept(s)}
