"""A compiled recording whose arguments and results get their addresses at each call."""

from collections.abc import Sequence

from cuelist.engine.devices.interface import Runnable
from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.runtime.binding import encode, still_wanted
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer


class Routine:
    """`parameters` stand for what a call brings. All other buffers stay the recording's own.

    The caller holds the runtime's lock.
    """

    def __init__(
        self, runtime: Runtime, recording: Recording, parameters: Sequence[Buffer]
    ) -> None:
        code, buffers, self._scalars = encode(recording.entries)
        numbers = {buffer: number for number, buffer in enumerate(parameters)}
        wanted = zip(buffers, still_wanted(buffers), strict=True)
        kept = tuple([is_wanted or buffer in numbers for buffer, is_wanted in wanted])
        self._compiled, places = runtime.programs.link(code, buffers, kept)
        self.schedule, self.lines = self._compiled.schedule, recording.lines
        self.own = [b for b in dict.fromkeys(buffers[p.buffer] for p in places) if b not in numbers]
        numbers |= {buffer: number for number, buffer in enumerate(self.own, len(parameters))}
        self._places = [(numbers[buffers[place.buffer]], place.offset) for place in places]
        self._borrowed, self._pool = recording.borrowed, runtime.pool

    def bind(self, addresses: list[int], arena: int) -> Runnable:
        """Takes an address for each parameter, once all pending work has started."""
        if self.own:
            addresses = addresses + [b.address or self._pool.fill(b) for b in self.own]
        bound = [addresses[number] + offset for number, offset in self._places]
        bound.append(arena)
        return self._compiled.bind(bound, self._scalars)


def stand_ins(runtime: Runtime, layouts: Sequence[Layout], writable: Sequence[bool]) -> list[View]:
    """Views of one new parameter, in the recording that is under way."""
    whole = Layout(layouts[0].dtype, (0,), (1,))
    base = runtime.new_view(whole)
    base.buffer.nbytes = max(layout.span[1] for layout in layouts)
    return [base.with_layout(x, writable=may) for x, may in zip(layouts, writable, strict=True)]


def start_of(layout: Layout) -> int:
    """Where a parameter would start that holds just this layout, and keeps its alignment."""
    return round_down(layout.span[0], ALIGNMENT)
