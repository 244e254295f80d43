"""Gives a second buffer to a matrix that stencils update in place again and again.

It takes commands, and gives commands that alternate between the two buffers.

`u[1:-1] = f(u[:-2], u[2:])` is recorded as `f` into a temporary, and a copy of that into `u`. The
two cannot fuse, since one thread would overwrite what another has yet to read. With a second buffer
`v` they can, so each update is one pass over memory. Two such updates become:

    v[:] = u[:]                    brings v up to date, for the sake of u[0] and u[-1]
    v[1:-1] = f(u[:-2], u[2:])
    u[1:-1] = f(v[:-2], v[2:])     needs no copy: u lacks only the part that it overwrites
"""

from collections import defaultdict
from collections.abc import Sequence

from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.fusion.producers import ProducerAnalysis
from cuelist.engine.passes.slots import Slots

MAX_WRITTEN_REGIONS = 8  # of one matrix. Each may need a copy of its own at every swap


def double_buffer(commands: Sequence[Command], slots: Slots) -> list[Command]:
    """Return the commands with their regions redirected, and with the copies that this needs."""
    buffers = _choose_pairs(commands, slots)
    if not buffers:
        return list(commands)
    result = []
    for number, command in enumerate(commands):
        reads = tuple(
            [buffers[r.slot].current(r) if r.slot in buffers else r for r in command.reads]
        )
        writes = []
        for region in command.writes:
            if pair := buffers.get(region.slot):
                result += pair.prepare_write(number, command, region.layout)
            writes.append(pair.current(region) if pair else region)
        result.append(command._replace(reads=reads, writes=tuple(writes)))
    return result


class _BufferPair:
    """The two buffers of one matrix, as the commands are rewritten in order.

    Each command whose number is in `swaps` writes to the other buffer, which then becomes the
    current one.
    """

    def __init__(self, whole: Region, spare: int, swaps: Sequence[int]) -> None:
        self._slots = [whole.slot, spare]  # the current buffer, and then the other
        self._whole = whole.layout
        self._swaps = set(swaps)
        self._stale = [whole.layout]  # the parts in which the other buffer is out of date

    def current(self, region: Region) -> Region:
        """Return the same elements in the buffer that is now current."""
        return Region(self._slots[0], region.layout)

    def prepare_write(self, number: int, command: Command, layout: Layout) -> list[Command]:
        """Note that the command with this number writes `layout`, and swap buffers if it is to.

        Return the copies that must run before it, to bring the rest of its target up to date.
        """
        layout = layout.distinct
        if number not in self._swaps:
            if layout not in self._stale:
                self._stale = [*self._stale, layout]
            return []
        source, target = self._slots
        stale = [part for part in self._stale if part != layout]
        if self._whole in stale:
            stale = [self._whole]
        self._slots, self._stale = [target, source], [layout]
        # A command that swaps is itself a copy, so its operation serves for these too.
        return [
            command._replace(reads=(Region(source, x),), writes=(Region(target, x),)) for x in stale
        ]


def _choose_pairs(commands: Sequence[Command], slots: Slots) -> dict[int, _BufferPair]:
    """Return a pair of buffers for each slot that would be swapped at least twice."""
    copies: dict[int, list[int]] = defaultdict(list)
    for number, command in enumerate(commands):
        if isinstance(command.operation, Fusible) and command.operation.is_copy:
            copies[command.writes[0].slot].append(number)
    copies = {slot: numbers for slot, numbers in copies.items() if len(numbers) > 1}
    if not copies:
        return {}
    layouts: dict[int, set[Layout]] = defaultdict(set)
    written: dict[int, set[Layout]] = defaultdict(set)
    for command in commands:
        for slot, layout in command.reads + command.writes:
            if slot in copies:
                layouts[slot].add(layout)
        for slot, layout in command.writes:
            written[slot].add(layout)
    analysis, pairs = None, {}
    for slot, numbers in copies.items():
        has_several_types = len({layout.dtype for layout in layouts[slot]}) > 1
        if has_several_types or len(written[slot]) > MAX_WRITTEN_REGIONS:
            continue
        analysis = analysis or ProducerAnalysis(commands, slots)
        dtype, spans = commands[numbers[0]].writes[0].layout.dtype, [x.span for x in layouts[slot]]
        low, high = min(span[0] for span in spans), max(span[1] for span in spans)
        whole = Layout(dtype, ((high - low) // dtype.itemsize,), (1,), low)
        swaps = [n for n in numbers if _is_stencil(commands[n], analysis, whole)]
        if slots.is_kept(slot) and len(swaps) % 2:
            swaps = swaps[1:]  # an even number of swaps leaves the result in the original buffer
        if len(swaps) > 1:
            pairs[slot] = _BufferPair(Region(slot, whole), slots.scratch(whole).slot, swaps)
    return pairs


def _is_stencil(copy: Command, analysis: ProducerAnalysis, whole: Layout) -> bool:
    """Return whether a copy overwrites most of a matrix with values from other places in it."""
    slot, layout = copy.writes[0]
    if 2 * layout.size <= whole.size:
        return False
    inputs = analysis.of(copy).inputs
    return any(read.slot == slot and read.layout != layout.distinct for read in inputs)
