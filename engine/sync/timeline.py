"""Starts work on the device, and tracks which of it has ended and what it reported.

It takes runnables, and gives an `Event` for each submission. The device runs work in order, so
progress is two counters: how much has been started, and how much is known to have ended. An event
holds the value that the first had after its work, and is complete once the second reaches that.

Recording a device event (a CUDA event) costs the host as much as a small product. So consecutive
submissions form an *epoch*, and share one device event at its end. An epoch is closed only when
that is needed, above all before long work that would delay the waits for earlier events::

    submit a (brief)    epoch 1
    submit b (brief)    epoch 1    a wait for a or b now waits until the device is idle
    submit c (long)     epoch 2    first a device event closes epoch 1, for those waits to use

After each submission that may fail, the device is asked for a report. Once the work has ended, the
report goes to `FailedResults`, and its error to `DeferredErrors`.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from math import inf
from numbers import Real
from threading import Thread, current_thread
from time import perf_counter
from typing import Any, NoReturn
from weakref import ref

from cuelist.engine.devices.interface import Device, DeviceEvent, Report, Runnable, Start
from cuelist.engine.errors import (
    NOT_PICKLABLE,
    ArgumentError,
    DTypeError,
    Error,
    StateError,
    WaitTimeout,
)
from cuelist.engine.limits import MAX_IN_FLIGHT
from cuelist.engine.sync.deferred_errors import DeferredError, DeferredErrors
from cuelist.engine.sync.event import Epoch, Event
from cuelist.engine.sync.failed_results import FailedResults, LoggedRun

NO_THREADS: frozenset[Thread] = frozenset()
CHECKPOINT_EVERY = 64  # starts; see `_checkpoint`
POLL_SECONDS = 0.02  # how often a wait checks its deadline, and whether its epoch has been closed

# A call that reads a report once the work has ended, and the runs that the report covers.
ReportRequest = tuple[Callable[[], Report | None], list[LoggedRun]]
# A submission that may fail: its requests, its number, its event, and the threads that recorded it.
WatchedSubmission = tuple[list[ReportRequest], int, ref[Event], frozenset[Thread]]


class Timeline:
    """The started work of one runtime.

    A submission is one or more calls of `start`, and then `end_submission`. `submit` does both.
    For all of these the caller holds the runtime's lock. Waits do not hold it while they block.
    """

    def __init__(
        self,
        device: Device,
        lock: AbstractContextManager[object],
        require_outside_capture: Callable[[str], None],
    ) -> None:
        self._device = device
        self._lock = lock
        self._require_outside_capture = require_outside_capture

        # Progress, counted in entries of the device's queue.
        self.submitted = 0
        self._completed = 0
        self._epoch = Epoch()  # the open epoch
        self._epoch_start = 0
        self._next_checkpoint = CHECKPOINT_EVERY
        self._checkpoints: deque[tuple[int, DeviceEvent]] = deque()
        # Calls that free something, each with the value that `_completed` must first reach.
        self._releases: deque[tuple[int, Callable[[], object]]] = deque()

        self.failed_results = FailedResults()
        self._deferred = DeferredErrors()
        # The threads of work that may fail, and has been started but is not in `_watched` yet.
        self._unwatched_threads: frozenset[Thread] = NO_THREADS
        self._requests: list[ReportRequest] = []  # of the submission that is being started
        self._watched: deque[WatchedSubmission] = deque()  # those whose reports are still unread
        # Whether another library's graph holds work of ours that may fail. It can run at any time.
        self._is_replayed_elsewhere = False

        self._all_work = self.end_submission()  # the latest event of `wait_for_all`

    def __reduce__(self) -> NoReturn:
        raise DTypeError(NOT_PICKLABLE)

    def submit(
        self,
        runnable: Runnable,
        dequeue: Callable[[], object] | None = None,
        recorders: tuple[Thread, ...] = (),
    ) -> Event:
        """Starts one run as a submission of its own. `start` explains the parameters."""
        if runnable.brief_start:
            return self.submit_brief(runnable.brief_start, dequeue)
        self.start(runnable.ready(1), runnable, dequeue, recorders)
        return self.end_submission()

    def start(
        self,
        calls: Start,
        runnable: Runnable,
        dequeue: Callable[[], object] | None = None,
        recorders: tuple[Thread, ...] = (),
    ) -> None:
        """Makes the `calls` that start `runnable`. The caller then calls `end_submission`.

        `dequeue` takes the steps off the pending list. It must run no Python code, and is called if
        and only if the work starts. `recorders` are the threads that must hear of an error in the
        work. By default that is the calling thread.
        """
        if self.submitted >= self._next_checkpoint:
            self._checkpoint()
        elif not runnable.is_brief and self._completed < self.submitted > self._epoch_start:
            self._close_epoch()  # or waits for the epoch's unfinished work would wait for this too
        if runnable.may_fail:
            self._unwatched_threads |= set(recorders or [current_thread()])
        # Ctrl-C is raised only after a call or at a loop's back edge. If it comes in here, the
        # handler makes the remaining calls, so the work starts whole and exactly once.
        try:
            if dequeue:
                dequeue()
            worst = max(calls, default=None)  # success is 0, so this is an error if any is
        except BaseException as error:
            try:
                deque(calls, maxlen=0)
            finally:
                self._device.check_raised(error)
            raise
        finally:
            self.submitted += runnable.queue_entries
        self._device.check(worst)

    def end_submission(self, began: DeviceEvent | None = None) -> Event:
        """Returns the event of the work just started. It is timed from `began`, if given."""
        event = Event()
        event._timeline, event._sequence, event._epoch = self, self.submitted, self._epoch
        if began is not None:
            event._began = began
        if self._unwatched_threads:
            self._watch(event)
        elif began is not None:
            self._close_epoch(timed=True)
        return event

    def must_log(self, runnable: Runnable) -> bool:
        """Whether a run must be given to `log`: it may fail, or may touch results that have."""
        return runnable.may_fail or self.failed_results.is_logging

    def log(self, run: LoggedRun) -> None:
        """Adds a run to the log of failed results. Call it just before that run starts."""
        self.failed_results.log(run)
        self._catch_up_on_results()

    def _catch_up_on_results(self) -> None:
        if self.failed_results.is_logging and not (self._watched or self._unwatched_threads):
            self.failed_results.catch_up()

    def ask_for_report(self) -> None:
        """Queues a report on the work started since the last one. Later work gets another."""
        self._requests.append((self._device.collect_failure(), self.failed_results.take_log()))

    def submit_brief(
        self, start: Callable[[], Any], dequeue: Callable[[], object] | None = None
    ) -> Event:
        """Does the work of `submit` for a `Runnable.brief_start`, with as little Python as it can.

        Such a graph runs for less time than calling `start` and `end_submission` would take.
        """
        if self.submitted >= self._next_checkpoint:
            self._checkpoint()
        try:
            outcome = start()
        finally:
            self.submitted += 1
            if dequeue:
                dequeue()
        if outcome[0]:  # the driver's status
            self._device.check(outcome)
        event = Event()
        event._timeline, event._sequence, event._epoch = self, self.submitted, self._epoch
        return event

    def new_event(self, began: DeviceEvent | None = None) -> Event:
        """Returns a new event that completes after all that is queued, copies included."""
        with self._lock:
            if self.submitted >= self._next_checkpoint:
                self._checkpoint()
            self.submitted += 1
            if self._is_replayed_elsewhere:
                self._unwatched_threads |= {current_thread()}
            return self.end_submission(began)

    def start_on(self, stream: int, runnables: Sequence[Runnable]) -> None:
        """Starts runs on another library's stream, where they have no event and report no error.

        They must use no memory from the engine's pool, which could reuse it while they run. Their
        graphs may be destroyed meanwhile, because the driver puts that off until they have ended.
        """
        for runnable in runnables:
            runnable.start_on(stream)
        if self._device.releases or self._releases:
            self._checkpoint()

    def add_to_capture(self, runnable: Runnable, stream: int) -> None:
        """Adds a run to the graph that another library is capturing on `stream`.

        That graph is not ordered with our stream, so all earlier work is waited for first.
        """
        self.finish()
        runnable.add_to_capture(stream)
        self._is_replayed_elsewhere |= runnable.may_fail

    def wait_for_all(self, timeout: float | None = None) -> None:
        """Waits for all that has been submitted, and raises the first unreported error.

        It reuses its event while nothing new is submitted. So polling with a timeout does not add
        to the work in flight, whose bound would in the end make it block.
        """
        self._require_outside_capture("wait")
        with self._lock:
            # Work may lack a report if Ctrl-C cut its submit short, or another library started it.
            if self._unwatched_threads or self._is_replayed_elsewhere:
                self.new_event()
            if self._all_work._sequence != self.submitted:
                self._all_work = self.end_submission()
                self._close_epoch()
            event = self._all_work
        self.wait(event, timeout, report_all=True)

    def poll(self, event: Event) -> bool:
        """Whether the event's work has ended. It does not wait, or raise that work's errors."""
        if self._device.refusal:
            raise self._device.refusal()
        if event._sequence > self._completed and self._device.reached(
            event._epoch.device_event, 0.0
        ):
            self._completed = max(self._completed, event._sequence)
        return event._sequence <= self._completed

    def wait(self, event: Event, timeout: float | None = None, *, report_all: bool = False) -> None:
        """Waits for the event, and raises its error if it has one.

        With `report_all` it also raises the errors of earlier events that the user still holds.
        """
        if type(event) is not Event or event._timeline is not self:
            raise ArgumentError(f"wait takes an event from this engine's submit(); got {event!r}.")
        self._require_outside_capture("wait")
        device = self._device
        if timeout is not None:
            self._wait_at_most(event, timeout)
        elif event._sequence > self._completed:
            # While the epoch is open it has no device event, and the wait is for an idle device.
            if event._epoch.device_event or not device.goes_idle_soon():
                while not device.reached(event._epoch.device_event, POLL_SECONDS):
                    pass
            if event._sequence > self._completed:
                self._completed = event._sequence
        has_errors = self._watched or self._deferred.has_any or event._error
        if has_errors or self._releases or device.releases:
            self._raise_errors(event, report_all)

    def finish(self) -> None:
        """Waits for all the work, but keeps its errors for a later wait. The lock is held."""
        while not self._device.reached(None, POLL_SECONDS):
            pass
        self._completed = self.submitted
        self._retire()

    def first_deferred_error(self) -> Error | None:
        """Returns the error that a wait for everything would raise next, of those known so far."""
        with self._lock:
            return self._deferred.first()

    def unreported_error(self, timeout: float) -> Error | None:
        """Returns an error that no wait has raised. It is for the exit, and so takes no lock.

        It waits, for at most `timeout` seconds, only if a step in flight checks its values.
        """
        runs = [run for requests, *_ in self._watched for _, runs in requests for run in runs]
        checks = any(step.operation.may_fail for run in runs for step in run.steps)
        if checks and self._device.reached(None, timeout):
            self._completed = self.submitted
            self._retire()
        return self._deferred.first()

    def elapsed_ms(self, event: Event) -> float:
        if event._began is None:
            raise StateError("This submission was not timed. Pass timed=True to submit().")
        self.wait(event)
        return self._device.elapsed_ms(event._began, event._epoch.device_event)

    def _close_epoch(self, timed: bool = False) -> DeviceEvent:
        """Records the device event that ends the open epoch, and opens a new one."""
        device_event, following = self._device.record_event(timed), Epoch()
        self._epoch.device_event = device_event
        self._epoch, self._epoch_start = following, self.submitted
        return device_event

    def _watch(self, event: Event) -> None:
        """Asks for a report on the event's submission, which `_retire` reads once it has ended."""
        self.ask_for_report()
        self._close_epoch(event._began is not None)
        watched = self._requests, event._sequence, ref(event), self._unwatched_threads
        # Unlike `append`, these make no call, so Ctrl-C cannot come between them.
        self._watched += (watched,)
        self._requests, self._unwatched_threads = [], NO_THREADS

    def _wait_at_most(self, event: Event, timeout: float) -> None:
        if not isinstance(timeout, Real) or not 0 <= timeout <= inf:
            raise ArgumentError(f"timeout is a number of seconds, 0 or more; got {timeout!r}.")
        deadline = perf_counter() + timeout
        while not self.poll(event):
            left = deadline - perf_counter()
            if left <= 0:
                raise WaitTimeout(f"The work did not end within {timeout} s. It is still running.")
            self._device.reached(event._epoch.device_event, min(left, POLL_SECONDS))

    def _raise_errors(self, event: Event, report_all: bool) -> None:
        """Ends a wait: reads the reports that are due, and raises an error if there is one."""
        with self._lock:
            self._retire()
            if error := self._deferred.take(event, report_all):
                raise error
        if event._error:  # every wait for a failed event raises, and not only the first
            raise copy.copy(event._error)

    def _checkpoint(self) -> None:
        """Closes the epoch, and blocks if the host is too far ahead of the device.

        This runs at regular intervals. So even a program that never waits keeps to about
        `MAX_IN_FLIGHT` entries, and has its reports read and its memory released.
        """
        checkpoints = self._checkpoints
        checkpoints.append((self.submitted, self._close_epoch()))
        self._next_checkpoint = self.submitted + CHECKPOINT_EVERY
        while checkpoints:
            sequence, device_event = checkpoints[0]
            must_wait = self._next_checkpoint - sequence > MAX_IN_FLIGHT
            timeout = POLL_SECONDS if must_wait else 0.0
            if sequence <= self._completed or self._device.reached(device_event, timeout):
                self._completed = max(self._completed, sequence)
                checkpoints.popleft()
            elif not must_wait:
                break
        self._retire()

    def _retire(self) -> None:
        """Reads the reports of the work that has ended, and makes the releases that are due."""
        while self._watched and self._watched[0][1] <= self._completed:
            requests, sequence, owner, threads = self._watched.popleft()
            error = None
            for collect, runs in requests:
                report = collect()
                # Keep a copy: a raised error holds the frames in its traceback, and their matrices.
                kept = report and report._replace(error=copy.copy(report.error))
                self.failed_results.propagate(runs, kept)
                error = error or (report.error if report else None)
            if error:
                if event := owner():
                    event._error = copy.copy(error)
                self._deferred.add(DeferredError(error, sequence, owner, threads))
        self._catch_up_on_results()
        # Work that was started up to now may still use what finalizers have let go of.
        while self._device.releases:
            self._releases.append((self.submitted, self._device.releases.popleft()))
        while self._releases and self._releases[0][0] <= self._completed:
            self._releases.popleft()[1]()
