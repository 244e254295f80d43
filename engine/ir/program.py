"""A recording without its addresses and scalars: the key of everything that is compiled."""

from typing import Any, NamedTuple

from cuelist.engine.ir.operation import Command, Region

SCALAR_BYTES = 8


class Program(NamedTuple):
    """`code` is each step followed by its operands' slots. Only `kept` slots outlive a run."""

    code: tuple[Any, ...]
    kept: tuple[bool, ...]

    def commands(self) -> list[Command]:
        commands: list[Command] = []
        words, first_scalar = iter(self.code), 0
        for step in words:
            reads = tuple([Region(next(words), layout) for layout in step.reads])
            writes = tuple([Region(next(words), layout) for layout in step.writes])
            commands.append(Command(step.operation, reads, writes, first_scalar, len(commands)))
            first_scalar += step.scalar_count
        return commands
