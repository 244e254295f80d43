"""Programs that the full planner has scheduled, and how any compiled work gets its addresses."""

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
from cuelist.engine.runtime.binding import Aliases, Place, aliases_among, rebase
from cuelist.engine.runtime.storage import Buffer

MAX_PROGRAMS = 1024
MAX_WORDS = 1 << 16  # of all the programs that are kept: some 15,000 operations, and 40 MB
MAX_BINDINGS = 8


class Bindings:
    """An executable, and the last few sets of addresses and scalars that it was given."""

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


class Loaded(NamedTuple):
    schedule: Schedule
    executable: Executable
    bindings: Bindings


class Linked(NamedTuple):
    """A loaded program, and where in one recording's buffers each of its bound slots starts."""

    loaded: Loaded
    places: tuple[Place, ...]


class ProgramCache:
    """The caller holds the runtime's lock. `why` tells the log what called for planning."""

    # Tests and tuners turn this off. They change the planner's rules, which no key on disk shows.
    uses_disk = True

    def __init__(self, device: Device) -> None:
        self._device = device
        self.expects_imports = False  # until then, no time is spent on buffers that overlap
        self._recordings = BoundedCache[Any, Linked](MAX_PROGRAMS, MAX_WORDS)
        self._programs = BoundedCache[Program, Loaded](MAX_PROGRAMS, MAX_WORDS)
        if not device.target.is_cpu:
            stored_schedules.planner_digest()  # now, while the files are the code that is running

    def aliases(self, buffers: Sequence[Buffer]) -> Aliases:
        return aliases_among(buffers) if self.expects_imports else ()

    def link(self, recorded: Program, buffers: Sequence[Buffer], why: str) -> Linked:
        """Work that was recorded before, offsets and all, takes one look-up."""
        aliases = self.aliases(buffers)
        if linked := self._recordings.get((recorded, aliases)):
            return linked
        with NoCollections():
            program, places = rebase(recorded, aliases)
        loaded = self._programs.get(program)
        if loaded is None:
            schedule = self.schedule(program, why)
            executable = self._device.load(schedule)
            loaded = Loaded(schedule, executable, Bindings(executable))
            self._programs.remember(program, loaded, len(program.code))
        linked = Linked(loaded, tuple([places[slot] for slot in loaded.schedule.bound_slots]))
        return self._recordings.remember((recorded, aliases), linked, len(recorded.code))

    def schedule(
        self, program: Program, why: str, *, is_nested: bool = False, is_stored: bool = True
    ) -> Schedule:
        """From the disk, or else planned and put there. The CPU's hold code, so they cannot be."""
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
        self._recordings.clear()
        self._programs.clear()
