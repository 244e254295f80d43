"""Separates recorded work into a program, and the addresses that it is given at launch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from cuelist.engine.ir.operation import Region, Step, make_step
from cuelist.engine.ir.program import Program
from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.runtime.overlaps import overlapping_runs
from cuelist.engine.runtime.storage import Buffer

# A step, the buffers that it reads and then writes, and its scalars.
Entry: TypeAlias = tuple[Step, list[Buffer], bytes]


class Place(NamedTuple):
    """So many bytes into the recording's buffer with this number."""

    buffer: int
    offset: int


# For each import that overlaps an earlier one: its number, and where in that one it starts.
Aliases: TypeAlias = tuple[tuple[int, Place], ...]


class _Access(NamedTuple):
    low: int
    high: int
    is_write: bool
    region: Region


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


def aliases_among(buffers: Sequence[Buffer]) -> Aliases:
    imports = [(b.address or 0, b.nbytes, n) for n, b in enumerate(buffers) if b.is_imported]
    aliases: Aliases = ()
    for start, (first, *others) in overlapping_runs(
        [(at, at + size, n) for at, size, n in imports]
    ):
        for number in others:
            aliases += ((number, Place(first, (buffers[number].address or 0) - start)),)
    return aliases


def rebase(recorded: Program, aliases: Aliases) -> tuple[Program, tuple[Place, ...]]:
    """The program with its offsets moved out to the place of each slot.

    Only their alignment stays, and how regions overlap if they are large or one is written. So one
    program serves every row of a matrix, and imports that overlap share a slot, in which their
    hazards show.
    """
    operands = list(_operands(recorded.code))
    parts = _parts(operands, recorded.kept, dict(aliases))
    slots: dict[tuple[Place, int], int] = {}
    code: list[Any] = []
    for step, regions in operands:
        numbers, layouts = [], []
        for region in regions:
            part, layout = parts.get(region) or ((Place(region.slot, 0), 0), region.layout)
            numbers.append(slots.setdefault(part, len(slots)))
            layouts.append(layout)
        reads, writes = tuple(layouts[: len(step.reads)]), tuple(layouts[len(step.reads) :])
        is_unchanged = (reads, writes) == (step.reads, step.writes)
        code.append(
            step if is_unchanged else make_step(step.operation, reads, writes, step.scalar_count)
        )
        code += numbers
    places = tuple([place for place, _ in slots])
    return Program(tuple(code), tuple([recorded.kept[p.buffer] for p in places])), places


def _operands(code: Iterable[Any]) -> Iterator[tuple[Step, list[Region]]]:
    words = iter(code)
    for step in words:
        yield step, [Region(next(words), layout) for layout in step.reads + step.writes]


def _parts(
    operands: Iterable[tuple[Step, list[Region]]], kept: Sequence[bool], aliases: dict[int, Place]
) -> dict[Region, tuple[tuple[Place, int], Layout]]:
    """For each region of a kept buffer: the part that becomes its slot, and its layout there."""
    is_written: dict[Region, bool] = defaultdict(bool)
    for step, regions in operands:
        for number, region in enumerate(regions):
            if kept[region.slot]:
                is_written[region] |= number >= len(step.reads)
    accesses: dict[int, list[_Access]] = defaultdict(list)
    for region, is_write in is_written.items():
        (buffer, start), (low, high) = (
            aliases.get(region.slot, (region.slot, 0)),
            region.layout.span,
        )
        accesses[buffer].append(_Access(start + low, start + high, is_write, region))

    parts = {}
    for buffer, of_buffer in accesses.items():
        spans = [(access.low, access.high, access) for access in of_buffer]
        for number, (low, run) in enumerate(overlapping_runs(spans)):
            has_write = any(access.is_write for access in run)
            largest = max(access.region.layout.distinct.size for access in run)
            for access in run:
                # A stencil's reads stay together, so that the passes see that they share memory.
                is_apart = not has_write and 2 * access.region.layout.distinct.size <= largest
                base = round_down(access.low if is_apart else low, ALIGNMENT)
                slot, layout = access.region
                start = aliases[slot].offset if slot in aliases else 0
                parts[access.region] = (Place(buffer, base), number), layout.shifted(start - base)
    return parts
