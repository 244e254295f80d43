"""Gives a matrix a second buffer if stencils update it in place again and again.

`u[1:-1] = f(u[:-2], u[2:])` must read all before it writes, which takes a temporary and a copy.
Going back and forth between two buffers, each step is one pass.
"""

from collections import defaultdict
from collections.abc import Sequence

from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout
from cuelist.engine.passes.fusion.cones import Cones
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.values import Slots

MAX_STALE = 8


def double_buffer(commands: Sequence[Command], slots: Slots) -> list[Command]:
    buffers = _choose(commands, slots)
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


class _Pair:
    """The commands numbered `swaps` write to the other buffer. `_stale` is where that one lags."""

    def __init__(self, whole: Region, spare: int, swaps: Sequence[int]) -> None:
        self._slots = [whole.slot, spare]
        self._whole = whole.layout
        self._swaps = set(swaps)
        self._stale = [whole.layout]

    def current(self, region: Region) -> Region:
        return Region(self._slots[0], region.layout)

    def prepare_write(self, number: int, command: Command, layout: Layout) -> list[Command]:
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
        return [
            command._replace(reads=(Region(source, x),), writes=(Region(target, x),)) for x in stale
        ]


def _choose(commands: Sequence[Command], slots: Slots) -> dict[int, _Pair]:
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
    cones, pairs = None, {}
    for slot, numbers in copies.items():
        if len({layout.dtype for layout in layouts[slot]}) > 1 or len(written[slot]) > MAX_STALE:
            continue
        cones = cones or Cones(commands, slots)
        dtype, spans = commands[numbers[0]].writes[0].layout.dtype, [x.span for x in layouts[slot]]
        low, high = min(span[0] for span in spans), max(span[1] for span in spans)
        whole = Layout(dtype, ((high - low) // dtype.itemsize,), (1,), low)
        swaps = [n for n in numbers if _is_stencil(commands[n], cones, whole)]
        swaps = swaps[len(swaps) % 2 * slots.is_kept(slot) :]  # a kept matrix ends where it began
        if len(swaps) > 1:
            pairs[slot] = _Pair(Region(slot, whole), slots.scratch(whole).slot, swaps)
    return pairs


def _is_stencil(copy: Command, cones: Cones, whole: Layout) -> bool:
    slot, layout = copy.writes[0]
    return 2 * layout.size > whole.size and any(
        leaf.slot == slot and leaf.layout != layout.distinct for leaf in cones.of(copy).leaves
    )
