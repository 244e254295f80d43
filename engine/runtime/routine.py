"""A fully planned recording: a capture, a trace of `jit`, or a part of a PyTorch graph."""

from collections.abc import Sequence
from weakref import ref

from cuelist.engine.devices.interface import Runnable
from cuelist.engine.ir.program import Program
from cuelist.engine.runtime.binding import encode, still_wanted
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.program_cache import ProgramCache
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.sync.failed_results import Run


class Routine:
    """`parameters` stand for what a call brings. All other buffers stay the recording's `own`.

    The caller holds the runtime's lock. `why` tells the log what it is for.
    """

    def __init__(
        self,
        programs: ProgramCache,
        pool: Pool,
        recording: Recording,
        parameters: Sequence[Buffer],
        why: str,
    ) -> None:
        code, buffers, self._scalars = encode(recording.entries)
        numbers = {buffer: number for number, buffer in enumerate(parameters)}
        wanted = zip(buffers, still_wanted(buffers), strict=True)
        kept = tuple([is_wanted or buffer in numbers for buffer, is_wanted in wanted])
        self._loaded, places = programs.link(Program(code, kept), buffers, why)
        self.schedule, self.lines = self._loaded.schedule, recording.lines
        self.own = [b for b in dict.fromkeys(buffers[p.buffer] for p in places) if b not in numbers]
        numbers |= {buffer: number for number, buffer in enumerate(self.own, len(parameters))}
        self._places = [(numbers[buffers[place.buffer]], place.offset) for place in places]
        self._borrowed, self._pool = recording.borrowed, pool
        # The log of failed results needs every step with all its buffers, temporaries included.
        others = [buffer for buffer in buffers if buffer not in numbers]
        numbers |= {buffer: number for number, buffer in enumerate(others, len(numbers))}
        self._steps = [step for step, _, _ in recording.entries]
        self._slots = [
            numbers[buffer] for _, operands, _ in recording.entries for buffer in operands
        ]
        self._own = [ref(b) for b in (*self.own, *others)]

    def run(
        self, may_fail: bool, given: Sequence[Buffer], shifts: Sequence[int], repeat: int = 1
    ) -> Run:
        """One call, for the log of `FailedResults`. The parameters start `shifts` into `given`."""
        buffers = list(map(ref, given))
        return Run(may_fail, self._steps, self._slots, buffers, self._own, shifts, None, repeat)

    def bind(self, addresses: list[int], arena: int, *, is_shared: bool = True) -> Runnable:
        """Takes an address for each parameter, once all pending work has started.

        A shared result is remembered, for other calls with the same addresses.
        """
        if self.own:
            addresses = addresses + [b.address or self._pool.fill(b) for b in self.own]
        bound = [addresses[number] + offset for number, offset in self._places]
        bound.append(arena)
        binder = self._loaded.bindings if is_shared else self._loaded.executable
        return binder.bind(bound, self._scalars)
