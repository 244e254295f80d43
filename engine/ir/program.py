"""The input of the full planner: a recording without addresses or the values of scalars."""

from typing import Any, NamedTuple

from cuelist.engine.ir.operation import Command, Region

SCALAR_BYTES = 8


class Program(NamedTuple):
    """A recording in a flat, hashable form. It is also the cache key of its schedule.

    `code` has each step followed by the slots that it reads and then those that it writes. With `a`
    and `b` in slots 0 and 1, `exp(a + b)` is `(add, 0, 1, 2, exp, 2, 3)`.

    `kept[slot]` says whether the buffer outlives the run, as inputs and held results do. The other
    slots are temporaries, like slot 2 here, which need never reach memory.
    """

    code: tuple[Any, ...]
    kept: tuple[bool, ...]

    def commands(self) -> list[Command]:
        """Decode `code` into the commands that the passes work on."""
        commands: list[Command] = []
        words, first_scalar = iter(self.code), 0
        for step in words:
            reads = tuple([Region(next(words), layout) for layout in step.reads])
            writes = tuple([Region(next(words), layout) for layout in step.writes])
            commands.append(Command(step.operation, reads, writes, first_scalar, len(commands)))
            first_scalar += step.scalar_count
        return commands
