"""Caches the programs that the full planner has compiled.

It takes a recorded program and its buffers. It gives code that is loaded on the device, and the
buffer and offset of each address that this code needs. Each of these levels is tried in turn:

1. The program as it was recorded, offsets and all. This takes one look-up.
2. The program after `rebase`, so that ``x[6] * 2`` finds the code of ``x[5] * 2``.
3. Its schedule on disk, from an earlier process (`stored_schedules`).
4. The full planner.
"""

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.devices.interface import Device, Executable, Runnable
from cuelist.engine.finalizers import NoCollections
from cuelist.engine.ir.operation import Step
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.log import counted, log_work
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.runtime import stored_schedules
from cuelist.engine.runtime.binding import Aliases, BufferOffset, aliases_among, rebase
from cuelist.engine.runtime.storage import Buffer

MAX_PROGRAMS = 1024
MAX_CODE_LENGTH = 1 << 16  # of all cached programs together: some 15,000 operations, and 40 MB
MAX_BINDINGS = 8


class Bindings:
    """Binds an executable to addresses and scalars, and caches the last few results.

    A loop usually gets the same blocks from the pool again. Its arguments then need no packing, and
    a runnable that is started often enough can become a CUDA graph.
    """

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._known: dict[tuple[Any, ...], Runnable] = {}

    def bind(self, addresses: Sequence[int], scalars: bytes) -> Runnable:
        key, known = (scalars, *addresses), self._known
        runnable = known.get(key)
        if runnable is None:
            if len(known) >= MAX_BINDINGS:
                del known[next(iter(known))]
            runnable = known[key] = self._executable.bind(addresses, scalars)
        return runnable


class LoadedProgram(NamedTuple):
    """A rebased program's schedule, with its kernels loaded on the device."""

    schedule: Schedule
    executable: Executable
    bindings: Bindings


class LinkedProgram(NamedTuple):
    """A loaded program, with the address of each of its `bound_slots` in a recording's buffers."""

    loaded: LoadedProgram
    starts: tuple[BufferOffset, ...]


class ProgramCache:
    """The compiled programs of one device. The caller holds the runtime's lock.

    The methods' `why` completes the log message that says why something had to be planned.
    """

    # Tests and tuners turn this off, because they patch the planner and the disk's keys miss that.
    uses_disk = True

    def __init__(self, device: Device) -> None:
        self._device = device
        self.has_seen_imports = False  # until it has, no buffers overlap and none are compared
        self._linked = BoundedCache[Any, LinkedProgram](MAX_PROGRAMS, MAX_CODE_LENGTH)
        self._programs = BoundedCache[Program, LoadedProgram](MAX_PROGRAMS, MAX_CODE_LENGTH)
        if not device.target.is_cpu:
            # Hash the source files now, before an edit or an upgrade can change them.
            stored_schedules.planner_digest()

    def aliases(self, buffers: Sequence[Buffer]) -> Aliases:
        """Finds the buffers that share memory."""
        return aliases_among(buffers) if self.has_seen_imports else ()

    def link(self, recorded: Program, buffers: Sequence[Buffer], why: str) -> LinkedProgram:
        """Finds or compiles the code for a program whose slots are `buffers`."""
        aliases = self.aliases(buffers)
        if linked := self._linked.get((recorded, aliases)):
            return linked
        with NoCollections():
            program, starts = rebase(recorded, aliases)
        loaded = self._programs.get(program)
        if loaded is None:
            schedule = self.schedule(program, why)
            executable = self._device.load(schedule)
            loaded = LoadedProgram(schedule, executable, Bindings(executable))
            self._programs.remember(program, loaded, len(program.code))
        linked = LinkedProgram(
            loaded, tuple([starts[slot] for slot in loaded.schedule.bound_slots])
        )
        return self._linked.remember((recorded, aliases), linked, len(recorded.code))

    def schedule(
        self, program: Program, why: str, *, is_nested: bool = False, is_stored: bool = True
    ) -> Schedule:
        """Loads a program's schedule from the disk, or else plans it and stores it there.

        The disk is not used if `is_stored` is false, nor for the CPU, whose schedules hold Python
        functions. `is_nested` says that the schedule will run as a part of larger work.
        """
        target, began = self._device.target, perf_counter()
        with NoCollections():
            is_stored = is_stored and self.uses_disk and not target.is_cpu
            key = stored_schedules.key_of(program, target, is_nested) if is_stored else ""
            stored = stored_schedules.load(key) if key else None
            schedule = stored or make_schedule(program, target, is_nested=is_nested)
        if key and not stored:
            stored_schedules.store(key, schedule)
        steps = counted(list(map(type, program.code)).count(Step), "operation")
        what = "loaded the stored schedule of" if stored else "fully planned"
        log_work(f"{what} {steps} as {counted(len(schedule.launches), 'launch')}", why, began)
        return schedule

    def clear(self) -> None:
        self._linked.clear()
        self._programs.clear()
