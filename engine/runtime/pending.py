"""Work that is recorded and not yet submitted. The caller holds the runtime's lock."""

from threading import Thread, current_thread
from weakref import ref

from cuelist.engine.devices.interface import Runnable
from cuelist.engine.errors import ArgumentError, CompileError, OutOfMemoryError, StateError
from cuelist.engine.finalizers import NoCollections
from cuelist.engine.ir.operation import Step
from cuelist.engine.limits import MAX_PENDING_OPERATIONS
from cuelist.engine.runtime.cuts import LONGEST, Cutter
from cuelist.engine.runtime.step_list import StepList
from cuelist.engine.runtime.storage import Buffer, Gate
from cuelist.engine.runtime.tiers import Tiers
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.failed_results import Run
from cuelist.engine.sync.timeline import Timeline

# Known only at submit. The operation at fault is dropped, or it would fail every later submit.
CANNOT_RUN = (OutOfMemoryError, CompileError, ArgumentError)

# Once a long loop has passed the stated limit, it is submitted a batch at a time. The latest steps
# stay behind: they may be in the middle of a function, whose local results are still held.
STREAMING_LIMIT = LONGEST + 128


class PendingWork:
    """Only this class changes `steps`. The caller makes room once there are `limit` of them."""

    def __init__(self, tiers: Tiers, timeline: Timeline) -> None:
        self._work = StepList([], [], [])
        self.steps, self._buffers, self._scalars = self._work
        self.limit = MAX_PENDING_OPERATIONS
        self.upload_bytes = 0
        self._tiers = tiers
        self._cutter = Cutter()
        self._timeline = timeline
        self._last_thread = current_thread()
        self._recorders: tuple[Thread, ...] = ()  # of the work, once it is prepared
        self._handovers: list[tuple[int, Thread]] = []  # where each earlier thread's part ends

    def add(self, step: Step, buffers: list[Buffer], scalars: bytes) -> None:
        if self._last_thread is not current_thread():
            if self.steps:
                self._handovers.append((len(self.steps), self._last_thread))
            self._last_thread = current_thread()
        # With no call from here on, Ctrl-C cannot come between these.
        self.steps += (step,)
        self._buffers += buffers
        self._scalars += (scalars,)

    def count_upload(self, nbytes: int) -> None:
        self.upload_bytes += nbytes

    def prepare(self, whole: bool = False) -> Runnable | None:
        """Compiles and allocates. The work stays pending until `start`, or is gone if this is None.

        Unless it must stay `whole`, only its last batch does, and the earlier ones are started.
        """
        self._recorders, self.limit = (self._last_thread,), MAX_PENDING_OPERATIONS
        try:
            if whole:
                self._recorders += tuple({thread for _, thread in self._handovers})
                self._handovers = []
            elif self._handovers or len(self.steps) > LONGEST:
                self._start_batches(leaving=LONGEST)
            return self._tiers.bind(self._work)
        except CANNOT_RUN:
            pass  # out of this block, each result that is done with frees its memory
        self._run_one_by_one()
        return None

    def start(self, runnable: Runnable) -> None:
        dequeue = self._work.remover()
        self._log(self._work, runnable)
        self._timeline.start(runnable.ready(1), runnable, dequeue, self._recorders)
        self.upload_bytes = 0

    def submit(self) -> Event | None:
        """Prepares and starts the work. None if it had to run one operation at a time."""
        runnable = self.prepare()
        if runnable is None:
            return None
        self.upload_bytes = 0
        self._log(self._work, runnable)
        return self._timeline.submit(runnable, self._work.remover(), self._recorders)

    def make_room(self) -> None:
        self._recorders = (self._last_thread,)
        try:
            with NoCollections():
                self._start_batches(leaving=STREAMING_LIMIT - 1)
        except CANNOT_RUN:
            pass
        else:
            # Where no cut will do yet, one may come once the function at hand has returned.
            is_cut = len(self.steps) < STREAMING_LIMIT
            self.limit = STREAMING_LIMIT if is_cut else MAX_PENDING_OPERATIONS
            if len(self.steps) >= MAX_PENDING_OPERATIONS:
                self.submit()
            return
        self._run_one_by_one()

    def drop(self) -> None:
        self._work.remover()()
        self._handovers.clear()

    def _start_batches(self, leaving: int) -> None:
        handovers, self._handovers = self._handovers, []
        self._recorders += tuple({thread for _, thread in handovers})
        # Each thread's part is cut apart, since threads interleave in ever new ways.
        start = 0
        for end, thread in handovers:
            lengths = self._cutter.batch_lengths(self._work.split(end - start)[0], LONGEST)
            for length in (*lengths, end - start - sum(lengths)):
                self._submit_batch(length, thread)
            start = end
        for length in self._cutter.batch_lengths(self._work, leaving):
            self._submit_batch(length, self._last_thread)
        self._recorders = (self._last_thread,)

    def _submit_batch(self, length: int, thread: Thread) -> None:
        batch, later = self._work.split(length)
        runnable = self._tiers.bind(batch, set(later.buffers))
        self._log(batch, runnable)
        self._timeline.submit(runnable, self._work.remover(batch), (thread,))

    def _log(self, work: StepList, runnable: Runnable) -> None:
        if runnable.may_fail or self._timeline.failed_results.is_logging:
            given = list(map(ref, work.buffers))
            slots, sites = range(len(given)), runnable.sites
            self._timeline.log(Run(runnable.may_fail, work.steps.copy(), slots, given, sites=sites))

    def _run_one_by_one(self) -> None:
        """Runs all that can run, and skips what cannot together with what depends on it."""
        first_failure = None
        while self.steps:
            failure = self._run_first()
            first_failure = first_failure or failure
        self.drop()
        if first_failure:
            raise first_failure.kind(first_failure.reason)

    def _run_first(self) -> Gate | None:
        first, _ = self._work.split(1)
        (step,), operands, _ = first
        failure = next((b.gate for b in operands if b.gate and b.gate.kind is not StateError), None)
        if failure is None:
            try:
                runnable = self._tiers.bind(first, operands)
            except CANNOT_RUN as error:
                skipped = "That operation, and those that needed its result, did not run."
                failure = Gate(type(error), f"{error} {skipped}")
            else:
                self._log(first, runnable)
                self._timeline.submit(runnable, self._work.remover(first), self._recorders)
                return None
        for buffer in operands[len(step.reads) :]:
            if buffer.address is None:
                buffer.gate = failure
        self._work.remover(first)()
        return failure
