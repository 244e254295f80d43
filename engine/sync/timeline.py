"""Tracks which submissions have ended, what they reported, and what may then be released."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable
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
from cuelist.engine.sync.deferred_errors import DeferredErrors, Failure
from cuelist.engine.sync.event import Event, Stretch
from cuelist.engine.sync.failed_results import FailedResults, Run

NO_THREADS: frozenset[Thread] = frozenset()
CHECKPOINT_EVERY = 64
PATIENCE = 0.02  # seconds; how often a wait looks at its deadline and at newer device events

# A call that gives a report once the work has ended, and the runs that the report is about.
Awaited = tuple[Callable[[], Report | None], list[Run]]


class Timeline:
    """Counts started work in `submitted`.

    A device event costs as much host time as a small product, so one is placed only before work
    that could keep an earlier event's waiter for long. Until then, an idle device says as much.
    """

    def __init__(
        self,
        device: Device,
        lock: AbstractContextManager[object],
        require_usable: Callable[[str], None],
    ) -> None:
        self.submitted = 0
        self.failed_results = FailedResults()
        self._device = device
        self._completed = 0
        self._suspects: frozenset[Thread] = NO_THREADS  # whose unwatched work may have failed
        self._is_replayed_elsewhere = False  # by another library's graph, and it may fail
        self._lock = lock
        self._require_usable = require_usable
        self._stretch = Stretch()
        self._stretch_start = 0
        self._everything = self.conclude()
        self._next_checkpoint = CHECKPOINT_EVERY
        self._checkpoints: deque[tuple[int, DeviceEvent]] = deque()
        self._releases: deque[tuple[int, Callable[[], object]]] = deque()
        self._awaited: list[Awaited] = []  # of the submission that is being started
        self._watched: deque[tuple[list[Awaited], int, ref[Event], frozenset[Thread]]] = deque()
        self._deferred = DeferredErrors()

    def __reduce__(self) -> NoReturn:
        raise DTypeError(NOT_PICKLABLE)

    def submit(
        self,
        runnable: Runnable,
        dequeue: Callable[[], object] | None = None,
        recorders: tuple[Thread, ...] = (),
    ) -> Event:
        """Starts one run as a submission of its own, under the lock. See `start`."""
        if runnable.brief_start:
            return self.replay(runnable.brief_start, dequeue)
        self.start(runnable.ready(1), runnable, dequeue, recorders)
        return self.conclude()

    def start(
        self,
        calls: Start,
        runnable: Runnable,
        dequeue: Callable[[], object] | None = None,
        recorders: tuple[Thread, ...] = (),
    ) -> None:
        """Starts work, under the lock. The caller ends its submission with `conclude`.

        `dequeue` has no Python frame, and is called if and only if the work starts. `recorders` are
        the threads that recorded the work. A plan is the caller's own.
        """
        if self.submitted >= self._next_checkpoint:
            self._checkpoint()
        elif not runnable.is_brief and self._completed < self.submitted > self._stretch_start:
            self._end_stretch()
        if runnable.may_fail:
            self._suspects |= set(recorders or [current_thread()])
        # Ctrl-C lands only after a call or in a loop, so the work starts exactly once.
        try:
            if dequeue:
                dequeue()
            worst = max(calls, default=None)
        except BaseException:
            deque(calls, maxlen=0)
            raise
        finally:
            self.submitted += runnable.weight
        self._device.check(worst)

    def conclude(self, began: DeviceEvent | None = None) -> Event:
        """The event of the work just started, under the lock. It is timed from `began`."""
        event = Event()
        event._timeline, event._sequence, event._stretch = self, self.submitted, self._stretch
        if began is not None:
            event._began = began
        if self._suspects:
            self._watch(event)
        elif began is not None:
            self._end_stretch(timed=True)
        return event

    def log(self, run: Run) -> None:
        """Call it just before work starts, if that may fail or `failed_results.is_logging`."""
        self.failed_results.log(run)
        self._catch_up_on_results()

    def _catch_up_on_results(self) -> None:
        if self.failed_results.is_logging and not (self._watched or self._suspects):
            self.failed_results.catch_up()

    def ask_for_report(self) -> None:
        """Keeps the failures of the work started so far apart from those of what comes next."""
        self._awaited.append((self._device.collect_failure(), self.failed_results.take_log()))

    def replay(
        self, start: Callable[[], Any], dequeue: Callable[[], object] | None = None
    ) -> Event:
        """`start` and `conclude` for one brief graph, whose kernels those calls would outlast."""
        if self.submitted >= self._next_checkpoint:
            self._checkpoint()
        try:
            outcome = start()
        finally:
            self.submitted += 1
            if dequeue:
                dequeue()
        if outcome[0]:
            self._device.check(outcome)
        event = Event()
        event._timeline, event._sequence, event._stretch = self, self.submitted, self._stretch
        return event

    def end(self, began: DeviceEvent | None = None) -> Event:
        """An event for all that has been started."""
        with self._lock:
            if self.submitted >= self._next_checkpoint:
                self._checkpoint()
            self.submitted += 1
            if self._is_replayed_elsewhere:
                self._suspects |= {current_thread()}
            return self.conclude(began)

    def add_to_capture(self, runnable: Runnable, stream: int) -> None:
        """That graph may be replayed at any time, so earlier work must have ended."""
        self.finish()
        runnable.add_to_capture(stream)
        self._is_replayed_elsewhere |= runnable.may_fail

    def wait_for_all(self, timeout: float | None = None) -> None:
        """It takes no place in flight, so polling with it never runs into that bound."""
        self._require_usable("wait")
        with self._lock:
            if self._suspects or self._is_replayed_elsewhere:  # Ctrl-C may cut a submit short
                self.end()
            if self._everything._sequence != self.submitted:
                self._everything = self.conclude()
                self._end_stretch()
            event = self._everything
        self.wait(event, timeout, report_all=True)

    def poll(self, event: Event) -> bool:
        if self._device.refusal:
            raise self._device.refusal()
        if event._sequence > self._completed and self._device.reached(
            event._stretch.device_event, 0.0
        ):
            self._completed = max(self._completed, event._sequence)
        return event._sequence <= self._completed

    def wait(self, event: Event, timeout: float | None = None, *, report_all: bool = False) -> None:
        if type(event) is not Event or event._timeline is not self:
            raise ArgumentError(f"wait takes an event from this engine's submit(); got {event!r}.")
        self._require_usable("wait")
        device = self._device
        if timeout is not None:
            self._wait_at_most(event, timeout)
        elif event._sequence > self._completed:
            if event._stretch.device_event or not device.goes_idle_soon():
                while not device.reached(event._stretch.device_event, PATIENCE):
                    pass
            if event._sequence > self._completed:
                self._completed = event._sequence
        has_errors = self._watched or self._deferred.has_any or event._error
        if has_errors or self._releases or device.releases:
            self._report(event, report_all)

    def finish(self) -> None:
        """Waits for everything, under the lock, and keeps errors for a later wait."""
        while not self._device.reached(None, PATIENCE):
            pass
        self._completed = self.submitted
        self._retire()

    def first_deferred_error(self) -> Error | None:
        """The error that waiting for everything would raise next, of those known so far."""
        with self._lock:
            return self._deferred.first()

    def unreported_error(self, patience: float) -> Error | None:
        """An error that no wait has raised, for the process's exit. It takes no lock."""
        runs = [run for awaited, *_ in self._watched for _, runs in awaited for run in runs]
        checks = any(step.operation.may_fail for run in runs for step in run.steps)
        if checks and self._device.reached(None, patience):
            self._completed = self.submitted
            self._retire()
        return self._deferred.first()

    def elapsed_ms(self, event: Event) -> float:
        if event._began is None:
            raise StateError("This submission was not timed. Pass timed=True to submit().")
        self.wait(event)
        return self._device.elapsed_ms(event._began, event._stretch.device_event)

    def _end_stretch(self, timed: bool = False) -> DeviceEvent:
        """Ends the stretch of the latest events."""
        device_event, following = self._device.record_event(timed), Stretch()
        self._stretch.device_event = device_event
        self._stretch, self._stretch_start = following, self.submitted
        return device_event

    def _watch(self, event: Event) -> None:
        """Has waits look for an error in the work started since the last call."""
        self.ask_for_report()
        self._end_stretch(event._began is not None)
        watched = self._awaited, event._sequence, ref(event), self._suspects
        # With no call from here on, Ctrl-C cannot come between these.
        self._watched += (watched,)
        self._awaited, self._suspects = [], NO_THREADS

    def _wait_at_most(self, event: Event, timeout: float) -> None:
        if not isinstance(timeout, Real) or not 0 <= timeout <= inf:
            raise ArgumentError(f"timeout is a number of seconds, 0 or more; got {timeout!r}.")
        deadline = perf_counter() + timeout
        while not self.poll(event):
            left = deadline - perf_counter()
            if left <= 0:
                raise WaitTimeout(f"The work did not end within {timeout} s. It is still running.")
            self._device.reached(event._stretch.device_event, min(left, PATIENCE))

    def _report(self, event: Event, report_all: bool) -> None:
        with self._lock:
            self._retire()
            if error := self._deferred.take(event, report_all):
                raise error
        if event._error:
            raise copy.copy(event._error)

    def _checkpoint(self) -> None:
        """Bounds the work in flight, also for a program that never waits."""
        checkpoints = self._checkpoints
        checkpoints.append((self.submitted, self._end_stretch()))
        self._next_checkpoint = self.submitted + CHECKPOINT_EVERY
        while checkpoints:
            sequence, device_event = checkpoints[0]
            must_wait = self._next_checkpoint - sequence > MAX_IN_FLIGHT
            if sequence <= self._completed or self._device.reached(
                device_event, PATIENCE * must_wait
            ):
                self._completed = max(self._completed, sequence)
                checkpoints.popleft()
            elif not must_wait:
                break
        self._retire()

    def _retire(self) -> None:
        while self._watched and self._watched[0][1] <= self._completed:
            awaited, sequence, owner, threads = self._watched.popleft()
            error = None
            for collect, runs in awaited:
                report = collect()
                # A copy, since the error that is raised will hold on to the frames that it passes.
                kept = report and report._replace(error=copy.copy(report.error))
                self.failed_results.follow(runs, kept)
                error = error or (report.error if report else None)
            if error:
                if event := owner():
                    event._error = copy.copy(error)
                self._deferred.add(Failure(error, sequence, owner, threads))
        self._catch_up_on_results()
        while self._device.releases:
            self._releases.append((self.submitted, self._device.releases.popleft()))
        while self._releases and self._releases[0][0] <= self._completed:
            self._releases.popleft()[1]()
