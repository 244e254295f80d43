"""A recording that is compiled once and can be called many times, on different memory.

It takes a finished recording, and the buffers that are its parameters. It gives a runnable for any
addresses of those. For ``cl.jit(lambda x: x @ w + 1)``:

    parameters    x and the result, whose addresses each call supplies
    own buffers   w, which is the same at every call
    temporaries   x @ w, which is fused away or lives in the arena that each call supplies

A capture is a routine with no parameters. The PyTorch backend makes one for each part of a graph.
"""

from collections.abc import Sequence
from weakref import ref

from cuelist.engine.devices.interface import Device, Runnable
from cuelist.engine.ir.program import Program
from cuelist.engine.runtime.binding import encode, still_wanted
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.program_cache import ProgramCache
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.sync.failed_results import LoggedRun


class Routine:
    """A fully planned recording. The caller holds the runtime's lock.

    Its buffers are numbered: first the parameters, then `own_buffers`, then all the others.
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
        loaded, starts = programs.link(Program(code, kept), buffers, why)
        self.schedule, self._executable, bindings = loaded
        self._bind = bindings.bind
        self.lines = recording.lines
        self._pool = pool
        self._borrowed = recording.borrowed  # never read: it keeps those matrices alive

        bound = dict.fromkeys(buffers[start.buffer] for start in starts)
        self.own_buffers = [buffer for buffer in bound if buffer not in numbers]
        numbers |= {buffer: n for n, buffer in enumerate(self.own_buffers, len(parameters))}
        # For each address that the executable takes: the number of a buffer, and an offset.
        self._starts = [(numbers[buffers[start.buffer]], start.offset) for start in starts]
        # The same in two parts, so that `bind` loops in Python only over the few nonzero offsets.
        self._numbers = [number for number, _ in self._starts]
        self._offsets = [(n, offset) for n, (_, offset) in enumerate(self._starts) if offset]

        # The log of failed results needs every step with all its buffers, temporaries included.
        others = [buffer for buffer in buffers if buffer not in numbers]
        numbers |= {buffer: n for n, buffer in enumerate(others, len(numbers))}
        self._steps = [step for step, _, _ in recording.entries]
        self._slots = [
            numbers[buffer] for _, operands, _ in recording.entries for buffer in operands
        ]
        self._internal = [ref(buffer) for buffer in (*self.own_buffers, *others)]

    def bind(self, addresses: list[int], arena: int) -> Runnable:
        """Returns the runnable for one call, given the address of each parameter.

        Calls with the same addresses share it. The caller must first start all the pending work,
        which may write the own buffers.
        """
        if self.own_buffers:
            addresses = addresses + [b.address or self._pool.allocate(b) for b in self.own_buffers]
        bound = [*map(addresses.__getitem__, self._numbers), arena]
        for place, offset in self._offsets:
            bound[place] += offset
        return self._bind(bound, self._scalars)

    def prepare_for_foreign_streams(self, device: Device) -> bool:
        """Makes `bind` return runnables for `Timeline.start_on`, and returns whether it could.

        Such runnables must not be given to `Timeline.submit`.
        """
        relocatable = None if self.own_buffers else device.relocatable(self._executable)
        self._bind = relocatable.bind if relocatable else self._bind
        return relocatable is not None

    def bind_privately(self, arena: int) -> Runnable:
        """Returns a runnable that no cache holds, so that closing a plan frees its graph.

        The routine has no parameters, and its own buffers have their addresses.
        """
        bound = [(self.own_buffers[n].address or 0) + offset for n, offset in self._starts]
        return self._executable.bind([*bound, arena], self._scalars)

    def logged_run(
        self, may_fail: bool, given: Sequence[Buffer], offsets: Sequence[int], repeat: int = 1
    ) -> LoggedRun:
        """Describes one call for the log of failed results.

        Parameter n starts at byte ``offsets[n]`` of ``given[n]``, or at 0 if it has no offset.
        """
        buffers = list(map(ref, given))
        return LoggedRun(
            may_fail, self._steps, self._slots, buffers, self._internal, offsets, None, repeat
        )
