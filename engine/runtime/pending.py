"""Work that is recorded and not yet submitted. The caller holds the runtime's lock."""

from collections.abc import Container
from functools import partial
from threading import Thread, current_thread

from cuelist.engine.devices.interface import Runnable
from cuelist.engine.errors import ArgumentError, CompileError, OutOfMemoryError, StateError
from cuelist.engine.runtime.binding import Entry, encode, still_wanted
from cuelist.engine.runtime.program_cache import ProgramCache
from cuelist.engine.runtime.storage import Buffer, Gate
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline

# Known only at submit. The operation at fault is dropped, or it would fail every later submit.
CANNOT_RUN = (OutOfMemoryError, CompileError, ArgumentError)


class PendingWork:
    """Only this class changes `entries`."""

    def __init__(self, programs: ProgramCache, timeline: Timeline) -> None:
        self.entries: list[Entry] = []
        self.upload_bytes = 0
        self._programs = programs
        self._timeline = timeline
        self._last_thread = current_thread()
        self._recorders: tuple[Thread, ...] = ()  # of the work, once it is prepared
        self._handovers: list[tuple[int, Thread]] = []  # where each earlier thread's part ends

    def add(self, entry: Entry) -> None:
        if self._last_thread is not current_thread():
            if self.entries:
                self._handovers.append((len(self.entries), self._last_thread))
            self._last_thread = current_thread()
        self.entries.append(entry)

    def count_upload(self, nbytes: int) -> None:
        self.upload_bytes += nbytes

    def prepare(self, whole: bool = False) -> Runnable | None:
        """Compiles and allocates. The work stays pending until `start`, or is gone if this is None.

        Unless it must stay `whole`, only its last thread's part does, and the rest is started.
        """
        self._recorders = (self._last_thread,)
        try:
            if handovers := self._handovers:
                self._handovers = []
                self._recorders += tuple({thread for _, thread in handovers})
                if not whole:
                    self._start_earlier_threads(handovers)
                    self._recorders = (self._last_thread,)
            code, buffers, scalars = encode(self.entries)
            linked = self._programs.link(code, buffers, still_wanted(buffers))
            return self._programs.bind_once(linked, buffers, scalars)
        except CANNOT_RUN:
            buffers = []  # so that each result that is done with frees its memory
        self._run_one_by_one()
        return None

    def start(self, runnable: Runnable) -> None:
        self._timeline.start(runnable.ready(1), runnable, self.entries.clear, self._recorders)
        self.upload_bytes = 0

    def submit(self) -> Event | None:
        """Prepares and starts the work. None if it had to run one operation at a time."""
        runnable = self.prepare()
        if runnable is None:
            return None
        if runnable.brief_start:
            self.upload_bytes = 0
            return self._timeline.replay(runnable.brief_start, self.entries.clear)
        self.start(runnable)
        return self._timeline.conclude()

    def drop(self) -> None:
        self.entries.clear()
        self._handovers.clear()

    def _start_earlier_threads(self, handovers: list[tuple[int, Thread]]) -> None:
        """Threads interleave in ever new ways. As one program, they would never stop compiling."""
        # By identity: holding a buffer here would keep its memory from the parts that follow.
        last_use = {id(b): at for at, (_, buffers, _) in enumerate(self.entries) for b in buffers}
        first = 0
        for end, thread in handovers:
            part = self.entries[: end - first]
            needed_later = {b for _, buffers, _ in part for b in buffers if last_use[id(b)] >= end}
            self._submit_part(self._bind(part, needed_later), len(part), (thread,))
            first = end

    def _run_one_by_one(self) -> None:
        """Runs all that can run, and skips what cannot together with what depends on it."""
        first_failure = None
        while self.entries:
            failure = self._run_first()
            first_failure = first_failure or failure
        self.drop()
        if first_failure:
            raise first_failure.kind(first_failure.reason)

    def _run_first(self) -> Gate | None:
        step, operands, _ = self.entries[0]
        failure = next((b.gate for b in operands if b.gate and b.gate.kind is not StateError), None)
        if failure is None:
            try:
                runnable = self._bind(self.entries[:1], operands)
            except CANNOT_RUN as error:
                skipped = "That operation, and those that needed its result, did not run."
                failure = Gate(type(error), f"{error} {skipped}")
            else:
                self._submit_part(runnable, 1, self._recorders)
                return None
        for buffer in operands[len(step.reads) :]:
            if buffer.address is None:
                buffer.gate = failure
        del self.entries[0]
        return failure

    def _bind(self, part: list[Entry], needed_later: Container[Buffer]) -> Runnable:
        code, buffers, scalars = encode(part)
        wanted = zip(buffers, still_wanted(buffers), strict=True)
        kept = tuple([is_wanted or buffer in needed_later for buffer, is_wanted in wanted])
        return self._programs.bind_once(self._programs.link(code, buffers, kept), buffers, scalars)

    def _submit_part(self, runnable: Runnable, count: int, threads: tuple[Thread, ...]) -> None:
        """A partial submit of the first `count` entries, so that an error is known by its part."""
        dequeue = partial(self.entries.__delitem__, slice(count))
        self._timeline.start(runnable.ready(1), runnable, dequeue, threads)
        self._timeline.conclude()
