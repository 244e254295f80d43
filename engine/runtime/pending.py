"""Holds the plain work that is recorded but not yet started, and submits it.

It takes steps one at a time. On a submit it cuts them into batches (`cuts`), has each batch planned
and given its memory (`tiers`), and starts it on the timeline. That happens when the user submits or
needs a value, and also when the list grows too long.

Some errors, such as running out of memory, appear only at this point. The steps are then run one at
a time, so that only the faulty step and those that need its result are lost.
"""

from threading import Thread, current_thread
from weakref import ref

from cuelist.engine.devices.interface import Runnable
from cuelist.engine.errors import ArgumentError, CompileError, OutOfMemoryError, StateError
from cuelist.engine.finalizers import NoCollections
from cuelist.engine.ir.operation import Step
from cuelist.engine.limits import MAX_PENDING_OPERATIONS
from cuelist.engine.runtime.cuts import LONGEST_BATCH, Cutter
from cuelist.engine.runtime.step_list import StepList
from cuelist.engine.runtime.storage import Buffer, Restriction
from cuelist.engine.runtime.tiers import Tiers
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.failed_results import LoggedRun
from cuelist.engine.sync.timeline import Timeline

# The errors that appear only when a step is planned, compiled or given memory. Such a step is
# dropped, since it would otherwise fail every later submit too.
CANNOT_RUN = (OutOfMemoryError, CompileError, ArgumentError)

# Once a long loop has reached MAX_PENDING_OPERATIONS, a batch is submitted whenever this many steps
# are pending. The latest steps stay behind, because the function that recorded them may not have
# returned: its local variables still hold results that will soon be temporaries.
STREAMING_LIMIT = LONGEST_BATCH + 128


class PendingWork:
    """The queue of recorded steps. The caller holds the runtime's lock.

    Others may read `steps`, but only this class changes it. Before adding a step, the caller calls
    `make_room` if there are `limit` steps or more.
    """

    def __init__(self, tiers: Tiers, timeline: Timeline) -> None:
        self._work = StepList([], [], [])
        self.steps, self._buffers, self._scalars = self._work
        self.limit = MAX_PENDING_OPERATIONS
        self.upload_bytes = 0  # copied from the host since the last submit
        self._tiers = tiers
        self._cutter = Cutter()
        self._timeline = timeline
        # An error on the device must reach the threads that recorded the work, so they are tracked.
        self._last_thread = current_thread()
        self._thread_switches: list[
            tuple[int, Thread]
        ] = []  # where each earlier thread's part ends
        self._recorders: tuple[Thread, ...] = ()  # the threads of the work that is being submitted

    def add(self, step: Step, buffers: list[Buffer], scalars: bytes) -> None:
        if self._last_thread is not current_thread():
            if self.steps:
                self._thread_switches.append((len(self.steps), self._last_thread))
            self._last_thread = current_thread()
        # Unlike `append`, these make no call, so Ctrl-C cannot come between them.
        self.steps += (step,)
        self._buffers += buffers
        self._scalars += (scalars,)

    def submit(self) -> Event | None:
        """Starts all the work and returns its event, or None if it had to run step by step."""
        runnable = self.prepare()
        if runnable is None:
            return None
        self.upload_bytes = 0
        if self._timeline.must_log(runnable):
            self._log(self._work, runnable)
        return self._timeline.submit(runnable, self._work.remover(), self._recorders)

    def prepare(self, as_one_batch: bool = False) -> Runnable | None:
        """Compiles the last batch and gives it memory. Its steps stay pending until `start`.

        Any earlier batches are started here. A timed submit asks for one batch instead, so that no
        work starts before its timer. The result is None if the work has run step by step.
        """
        self._recorders, self.limit = (self._last_thread,), MAX_PENDING_OPERATIONS
        try:
            if as_one_batch:
                self._recorders += tuple({thread for _, thread in self._thread_switches})
                self._thread_switches = []
            elif self._thread_switches or len(self.steps) > LONGEST_BATCH:
                self._submit_batches(leaving=LONGEST_BATCH)
            return self._tiers.bind(self._work)
        except CANNOT_RUN:
            pass  # retry outside this block, where no traceback keeps dead buffers allocated
        self._run_step_by_step()
        return None

    def start(self, runnable: Runnable) -> None:
        """Starts what `prepare` returned. The caller ends the submission on the timeline."""
        dequeue = self._work.remover()
        if self._timeline.must_log(runnable):
            self._log(self._work, runnable)
        self._timeline.start(runnable.ready(1), runnable, dequeue, self._recorders)
        self.upload_bytes = 0

    def make_room(self) -> None:
        """Submits the oldest steps, and sets the `limit` at which to do so again."""
        self._recorders = (self._last_thread,)
        try:
            with NoCollections():
                self._submit_batches(leaving=STREAMING_LIMIT - 1)
        except CANNOT_RUN:
            pass  # as in `prepare`
        else:
            # A huge result can forbid every cut. A later one may do, so let the list grow for now.
            was_cut = len(self.steps) < STREAMING_LIMIT
            self.limit = STREAMING_LIMIT if was_cut else MAX_PENDING_OPERATIONS
            if len(self.steps) >= MAX_PENDING_OPERATIONS:
                self.submit()
            return
        self._run_step_by_step()

    def drop(self) -> None:
        """Forgets the work without running it."""
        self._work.remover()()
        self._thread_switches.clear()

    def _submit_batches(self, leaving: int) -> None:
        """Submits all the steps of earlier threads, and all but about `leaving` of the last one."""
        switches, self._thread_switches = self._thread_switches, []
        self._recorders += tuple({thread for _, thread in switches})
        # No batch mixes threads: they interleave differently each time, so it would never recur.
        start = 0
        for end, thread in switches:
            part, _ = self._work.split(end - start)
            lengths = self._cutter.batch_lengths(part, LONGEST_BATCH)
            for length in (*lengths, end - start - sum(lengths)):
                self._submit_batch(length, thread)
            start = end
        for length in self._cutter.batch_lengths(self._work, leaving):
            self._submit_batch(length, self._last_thread)
        self._recorders = (self._last_thread,)

    def _submit_batch(self, length: int, thread: Thread) -> None:
        batch, later = self._work.split(length)
        self._submit_front(batch, self._tiers.bind(batch, set(later.buffers)), (thread,))

    def _submit_front(
        self, front: StepList, runnable: Runnable, recorders: tuple[Thread, ...]
    ) -> None:
        """Starts `runnable`, and takes its steps, `front`, off the front of the queue."""
        if self._timeline.must_log(runnable):
            self._log(front, runnable)
        self._timeline.submit(runnable, self._work.remover(front), recorders)

    def _log(self, work: StepList, runnable: Runnable) -> None:
        given = list(map(ref, work.buffers))
        slots, sites = range(len(given)), runnable.sites
        self._timeline.log(
            LoggedRun(runnable.may_fail, work.steps.copy(), slots, given, sites=sites)
        )

    def _run_step_by_step(self) -> None:
        """Runs every step that can run, and then raises the error of the first that could not."""
        first_failure = None
        while self.steps:
            failure = self._run_first_step()
            first_failure = first_failure or failure
        self.drop()
        if first_failure:
            raise first_failure.kind(first_failure.reason)

    def _run_first_step(self) -> Restriction | None:
        """Runs or skips the first step. If it is skipped, this returns why.

        The new results of a skipped step are restricted, so that any later use raises that error.
        """
        first, _ = self._work.split(1)
        (step,), operands, _ = first
        # A restriction of the kind StateError comes from a recording, and not from a skipped step.
        failure = next(
            (
                b.restriction
                for b in operands
                if b.restriction and b.restriction.kind is not StateError
            ),
            None,
        )
        if failure is None:
            try:
                runnable = self._tiers.bind(first, needed_later=operands)
            except CANNOT_RUN as error:
                skipped = "That operation, and those that needed its result, did not run."
                failure = Restriction(type(error), f"{error} {skipped}")
            else:
                self._submit_front(first, runnable, self._recorders)
                return None
        for buffer in operands[len(step.reads) :]:
            if buffer.address is None:
                buffer.restriction = failure
        self._work.remover(first)()
        return failure
