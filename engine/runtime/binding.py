"""Separates recorded steps into a program, and the addresses that it is given at launch.

It takes steps with their buffers and scalars. It gives a `Program`, which holds no address and no
scalar, so that it can be the key of compiled code. There are two stages:

1. `encode` replaces each buffer by a number, called its slot.
2. `rebase` moves the offsets of views out of the program and into the slots' addresses.

Take ``y = x[5] * 2``, where ``x`` has rows of 32 bytes::

    encode:  multiply reads slot 0 at byte 160, writes slot 1     buffers: [x, y]
    rebase:  multiply reads slot 0 at byte 0, writes slot 1       addresses: [x + 160, y + 0]

So ``x[6] * 3`` gives the same program, and runs the same compiled code.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from cuelist.engine.ir.operation import Region, Step, make_step
from cuelist.engine.ir.program import Program
from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.runtime.overlaps import overlapping_runs
from cuelist.engine.runtime.storage import Buffer

# One recorded operation: its step, the buffers that it reads and then writes, and its scalars.
Entry: TypeAlias = tuple[Step, list[Buffer], bytes]


class BufferOffset(NamedTuple):
    """A symbolic address: `offset` bytes into the buffer that `encode` numbered `buffer`."""

    buffer: int
    offset: int


# Imported buffers may share memory. For each one that overlaps an import at a lower address, this
# has its number, and its start relative to the lowest import of their group.
Aliases: TypeAlias = tuple[tuple[int, BufferOffset], ...]

# What tells the slots of a rebased program apart: the slot's start, and the number of its group of
# overlapping regions. The number is needed because two groups can round down to the same start.
_SlotKey: TypeAlias = tuple[BufferOffset, int]


class _RegionUse(NamedTuple):
    """A region, and whether any step writes it. `start` is its lowest byte in the buffer."""

    region: Region
    start: int
    is_written: bool


def encode(entries: Iterable[Entry]) -> tuple[tuple[Any, ...], list[Buffer], bytes]:
    """Returns a program's code, the buffer of each slot, and all the scalars.

    The code is each step followed by its operands' slots, which are numbered in order of first use.
    """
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
    """Says which buffers must be in memory: those that already are, and those that a view holds.

    The others are temporaries, which the planner may fuse away.
    """
    return tuple([b.address is not None or b.holder() is not None for b in buffers])


def aliases_among(buffers: Sequence[Buffer]) -> Aliases:
    """Finds the imported buffers that share memory. The engine's own buffers never do."""
    spans = [(*b.byte_range, number) for number, b in enumerate(buffers) if b.is_imported]
    aliases: Aliases = ()
    for start, (lowest, *others) in overlapping_runs(spans):
        for number in others:
            aliases += ((number, BufferOffset(lowest, (buffers[number].address or 0) - start)),)
    return aliases


def rebase(recorded: Program, aliases: Aliases) -> tuple[Program, tuple[BufferOffset, ...]]:
    """Returns the program without its views' offsets, and the address of each of its new slots.

    What stays of an offset is its alignment, on which the choice of kernels depends. Regions that
    overlap keep their distance and share a slot, even if they belong to different imports, because
    the passes look for hazards only within a slot. Temporaries are left as they are.
    """
    steps = list(_steps_with_regions(recorded.code))
    rebased = _rebase_regions(steps, recorded.kept, dict(aliases))
    slots: dict[_SlotKey, int] = {}
    code: list[Any] = []
    for step, regions in steps:
        numbers, layouts = [], []
        for region in regions:
            key, layout = rebased.get(region) or ((BufferOffset(region.slot, 0), 0), region.layout)
            numbers.append(slots.setdefault(key, len(slots)))
            layouts.append(layout)
        reads, writes = tuple(layouts[: len(step.reads)]), tuple(layouts[len(step.reads) :])
        is_unchanged = (reads, writes) == (step.reads, step.writes)
        code.append(
            step if is_unchanged else make_step(step.operation, reads, writes, step.scalar_count)
        )
        code += numbers
    starts = tuple([start for start, _ in slots])
    return Program(tuple(code), tuple([recorded.kept[start.buffer] for start in starts])), starts


def _steps_with_regions(code: Iterable[Any]) -> Iterator[tuple[Step, list[Region]]]:
    words = iter(code)
    for step in words:
        yield step, [Region(next(words), layout) for layout in step.reads + step.writes]


def _rebase_regions(
    steps: Iterable[tuple[Step, list[Region]]],
    kept: Sequence[bool],
    aliases: dict[int, BufferOffset],
) -> dict[Region, tuple[_SlotKey, Layout]]:
    """Gives each region of a kept buffer its new slot, and its layout within that slot."""
    is_written: dict[Region, bool] = defaultdict(bool)
    for step, regions in steps:
        for number, region in enumerate(regions):
            if kept[region.slot]:
                is_written[region] |= number >= len(step.reads)

    # An aliased import counts as a part of the lowest import that it overlaps.
    spans: dict[int, list[tuple[int, int, _RegionUse]]] = defaultdict(list)
    for region, written in is_written.items():
        buffer, offset = aliases.get(region.slot, (region.slot, 0))
        low, high = region.layout.span
        use = _RegionUse(region, offset + low, written)
        spans[buffer].append((offset + low, offset + high, use))

    rebased = {}
    for buffer, of_buffer in spans.items():
        for number, (group_start, group) in enumerate(overlapping_runs(of_buffer)):
            is_read_only = not any(use.is_written for use in group)
            largest = max(use.region.layout.distinct.size for use in group)
            for use in group:
                slot, layout = use.region
                # Reads have no hazards, so a small one gets a slot of its own: `x - x[i]` is then
                # one program for every i. Reads of similar size, as in a stencil, stay together so
                # that the passes see that they load the same memory.
                has_own_slot = is_read_only and 2 * layout.distinct.size <= largest
                base = round_down(use.start if has_own_slot else group_start, ALIGNMENT)
                offset = aliases[slot].offset if slot in aliases else 0
                rebased[use.region] = (
                    (BufferOffset(buffer, base), number),
                    layout.shifted(offset - base),
                )
    return rebased
