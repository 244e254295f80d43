"""Work that is recorded and not yet submitted. The caller holds the runtime's lock."""

from functools import partial
from itertools import chain
from operator import itemgetter
from threading import Thread, current_thread

from cuelist.engine.devices.interface import Runnable
from cuelist.engine.errors import ArgumentError, CompileError, OutOfMemoryError, StateError
from cuelist.engine.finalizers import NoCollections
from cuelist.engine.runtime.binding import Entry
from cuelist.engine.runtime.cuts import LONGEST, Cutter
from cuelist.engine.runtime.storage import Gate
from cuelist.engine.runtime.tiers import Tiers
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline

# Known only at submit. The operation at fault is dropped, or it would fail every later submit.
CANNOT_RUN = (OutOfMemoryError, CompileError, ArgumentError)

_buffers_of = itemgetter(1)


class PendingWork:
    """Only this class changes `entries`."""

    def __init__(self, tiers: Tiers, timeline: Timeline) -> None:
        self.entries: list[Entry] = []
        self.upload_bytes = 0
        self._tiers = tiers
        self._cutter = Cutter()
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

        Unless it must stay `whole`, only its last batch does, and the earlier ones are started.
        """
        self._recorders = (self._last_thread,)
        try:
            if whole:
                self._recorders += tuple({thread for _, thread in self._handovers})
                self._handovers = []
            elif self._handovers or len(self.entries) > LONGEST:
                self._start_batches(leaving=LONGEST)
            return self._tiers.bind(self.entries)
        except CANNOT_RUN:
            pass  # out of this block, each result that is done with frees its memory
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
        self.upload_bytes = 0
        return self._timeline.submit(runnable, self.entries.clear, self._recorders)

    def make_room(self) -> None:
        """Starts all but the latest steps. Those may be in the middle of an expression, whose
        temporaries would have to be stored.
        """
        self._recorders, before = (self._last_thread,), len(self.entries)
        try:
            with NoCollections():
                self._start_batches(leaving=LONGEST + LONGEST // 2)
        except CANNOT_RUN:
            pass
        else:
            if len(self.entries) == before:
                self.submit()
            return
        self._run_one_by_one()

    def drop(self) -> None:
        self.entries.clear()
        self._handovers.clear()

    def _start_batches(self, leaving: int) -> None:
        """Each thread's part is cut apart, since threads interleave in ever new ways."""
        handovers, self._handovers = self._handovers, []
        self._recorders += tuple({thread for _, thread in handovers})
        ends, start = [], 0
        for end, thread in handovers:
            cuts = self._cutter.batch_ends(self.entries[start:end], LONGEST)
            ends += [*[(start + cut, thread) for cut in cuts], (end, thread)]
            start = end
        cuts = self._cutter.batch_ends(self.entries[start:], leaving)
        ends += [(start + cut, self._last_thread) for cut in cuts]
        start = 0
        for end, thread in ends:
            count, start = end - start, end
            needed_later = set(chain.from_iterable(map(_buffers_of, self.entries[count:])))
            runnable = self._tiers.bind(self.entries[:count], needed_later)
            self._submit_first(runnable, count, (thread,))
        self._recorders = (self._last_thread,)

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
                runnable = self._tiers.bind(self.entries[:1], operands)
            except CANNOT_RUN as error:
                skipped = "That operation, and those that needed its result, did not run."
                failure = Gate(type(error), f"{error} {skipped}")
            else:
                self._submit_first(runnable, 1, self._recorders)
                return None
        for buffer in operands[len(step.reads) :]:
            if buffer.address is None:
                buffer.gate = failure
        del self.entries[0]
        return failure

    def _submit_first(self, runnable: Runnable, count: int, threads: tuple[Thread, ...]) -> None:
        """Submits the first `count` entries by themselves, so that an error is known by them."""
        self._timeline.submit(runnable, partial(self.entries.__delitem__, slice(count)), threads)
