"""A recording without its addresses and scalars: the key of everything that is compiled."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from cuelist.engine.ir.operation import Command, Region, Step
from cuelist.engine.runtime.storage import Buffer

SCALAR_BYTES = 8

# A step, the buffers that it reads and then writes, and its scalars.
Entry: TypeAlias = tuple[Step, list[Buffer], bytes]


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


def encode(entries: Iterable[Entry]) -> tuple[tuple[Any, ...], list[Buffer], bytes]:
    """Splits a recording into a program's code, the buffer of each slot, and the scalars."""
    slots: dict[Buffer, int] = {}
    code: list[Any] = []
    scalars = []
    for step, buffers, words in entries:
        code.append(step)
        scalars.append(words)
        for buffer in buffers:
            code.append(slots.setdefault(buffer, len(slots)))  # noqa: PERF401 (hot path)
    return tuple(code), list(slots), b"".join(scalars)


def still_wanted(buffers: Iterable[Buffer]) -> tuple[bool, ...]:
    return tuple([b.address is not None or b.holder() is not None for b in buffers])
