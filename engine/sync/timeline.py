"""Tracks which submissions have ended, what they reported, and what may then be released."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable
from math import inf
from numbers import Real
from threading import RLock, Thread, current_thread
from time import perf_counter
from typing import Any
from weakref import ref

from cuelist.engine.devices.interface import Device, Marker, Runnable, Start
from cuelist.engine.errors import ArgumentError, Error, WaitTimeout
from cuelist.engine.limits import MAX_IN_FLIGHT
from cuelist.engine.sync.deferred_errors import Failure, Unreported
from cuelist.engine.sync.event import Event, Stretch

CHECKPOINT_EVERY = 64
PATIENCE = 0.02  # seconds; how often a wait looks at its deadline and at newer markers

Collect = Callable[[], Error | None]


class Timeline:
    """Counts started work in `submitted`.

    A marker costs as much host time as a small product, so one is placed only before work that
    could keep an earlier event's waiter for long. Until then, an idle device says as much.
    """

    def __init__(self, device: Device, lock: RLock, require_usable: Callable[[str], None]) -> None:
        self.device = device
        self.submitted = 0
        self.completed = 0
        self.has_unwatched_work = False
        self.captures: dict[int, Any] = {}
        self._suspects: frozenset[Thread] = frozenset()
        self._lock = lock
        self._require_usable = require_usable
        self._stretch = Stretch()
        self._marked = 0
        self._everything = self._event()
        self._next_checkpoint = CHECKPOINT_EVERY
        self._checkpoints: deque[tuple[int, Marker]] = deque()
        self._releases: deque[tuple[int, Callable[[], object]]] = deque()
        self._watched: deque[tuple[Collect, int, ref[Event], frozenset[Thread]]] = deque()
        self._unreported = Unreported()

    def start(
        self,
        calls: Start,
        runnable: Runnable,
        queue: list[Any] | None = None,
        recorders: tuple[Thread, ...] = (),
        count: int | None = None,
    ) -> Event:
        """Starts work, under the lock, and takes its `count` entries off `queue` as it does.

        `recorders` are the threads that recorded those entries. A plan is the caller's own work.
        """
        if self.submitted >= self._next_checkpoint:
            self._checkpoint()
        elif not runnable.is_brief and self.completed < self.submitted > self._marked:
            self.mark()
        if runnable.may_fail:
            self._suspects |= set(recorders or [current_thread()])
        # Ctrl-C lands only on a call or a loop, so the work starts exactly once.
        if queue:
            del queue[:count]
        try:
            worst = max(calls, default=None)
        except BaseException:
            deque(calls, maxlen=0)
            raise
        finally:
            self.submitted += runnable.weight
            self.has_unwatched_work |= runnable.may_fail
        self.device.check(worst)
        return self._event()

    def replay(self, start: Callable[[], Any]) -> Event:
        """`start` for one brief graph, with no further call: these would outlast its kernels."""
        if self.submitted >= self._next_checkpoint:
            self._checkpoint()
        try:
            outcome = start()
        finally:
            self.submitted += 1
        if outcome[0]:
            self.device.check(outcome)
        event = Event()
        event._timeline, event._sequence, event._stretch = self, self.submitted, self._stretch
        return event

    def mark(self, timed: bool = False) -> Marker:
        """Ends the stretch of the latest events."""
        marker, following = self.device.mark(timed), Stretch()
        self._stretch.marker = marker
        self._stretch, self._marked = following, self.submitted
        return marker

    def watch(self, event: Event) -> None:
        """Has waits look for an error in the work started since the last call."""
        collect = self.device.collect_failure()
        self.mark(event._began is not None)
        self.has_unwatched_work = False
        self._watched.append((collect, event._sequence, ref(event), self._suspects))
        self._suspects = frozenset()

    def end(self) -> Event:
        """An event for all that has been started."""
        with self._lock:
            if self.submitted >= self._next_checkpoint:
                self._checkpoint()
            self.submitted += 1
            event = self._event()
            if self.has_unwatched_work:  # Ctrl-C cut its submit short
                self.watch(event)
            return event

    def everything(self) -> Event:
        """Like `end`, but takes no place in flight, so polling it never runs into that bound."""
        with self._lock:
            if self.has_unwatched_work:
                self.end()
            if self._everything._sequence != self.submitted:
                self._everything = self._event()
                self.mark()
            return self._everything

    def poll(self, event: Event) -> bool:
        if self.device.refusal:
            raise self.device.refusal()
        if event._sequence > self.completed and self.device.reached(event._stretch.marker, 0.0):
            self.completed = max(self.completed, event._sequence)
        return event._sequence <= self.completed

    def wait(self, event: Event, timeout: float | None = None, *, report_all: bool = False) -> None:
        device = self.device
        if device.refusal or self.captures:
            self._require_usable("wait")
        if timeout is not None:
            self._wait_at_most(event, timeout)
        elif event._sequence > self.completed:
            if event._stretch.marker or not device.goes_idle_soon():
                while not device.reached(event._stretch.marker, PATIENCE):
                    pass
            if event._sequence > self.completed:
                self.completed = event._sequence
        has_errors = self._watched or self._unreported.has_any or event._error
        if has_errors or self._releases or device.releases:
            self._report(event, report_all)

    def finish(self) -> None:
        """Waits for everything, under the lock, and keeps errors for a later wait."""
        while not self.device.reached(None, PATIENCE):
            pass
        self.completed = self.submitted
        self._retire()

    def first_unreported(self) -> Error | None:
        """The error that waiting for everything would raise next, of those known so far."""
        with self._lock:
            return self._unreported.first()

    def _event(self) -> Event:
        event = Event()
        event._timeline, event._sequence, event._stretch = self, self.submitted, self._stretch
        return event

    def _wait_at_most(self, event: Event, timeout: float) -> None:
        if not isinstance(timeout, Real) or not 0 <= timeout <= inf:
            raise ArgumentError(f"timeout is a number of seconds, 0 or more; got {timeout!r}.")
        deadline = perf_counter() + timeout
        while not self.poll(event):
            left = deadline - perf_counter()
            if left <= 0:
                raise WaitTimeout(f"The work did not end within {timeout} s. It is still running.")
            self.device.reached(event._stretch.marker, min(left, PATIENCE))

    def _report(self, event: Event, report_all: bool) -> None:
        with self._lock:
            self._retire()
            if error := self._unreported.take(event, report_all):
                raise error
        if event._error:
            raise copy.copy(event._error)

    def _checkpoint(self) -> None:
        """Bounds the work in flight, also for a program that never waits."""
        checkpoints = self._checkpoints
        checkpoints.append((self.submitted, self.mark()))
        self._next_checkpoint = self.submitted + CHECKPOINT_EVERY
        while checkpoints:
            sequence, marker = checkpoints[0]
            must_wait = self._next_checkpoint - sequence > MAX_IN_FLIGHT
            if sequence <= self.completed or self.device.reached(marker, PATIENCE * must_wait):
                self.completed = max(self.completed, sequence)
                checkpoints.popleft()
            elif not must_wait:
                break
        self._retire()

    def _retire(self) -> None:
        while self._watched and self._watched[0][1] <= self.completed:
            collect, sequence, owner, threads = self._watched.popleft()
            if error := collect():
                if event := owner():
                    event._error = copy.copy(error)
                self._unreported.add(Failure(error, sequence, owner, threads))
        while self.device.releases:
            self._releases.append((self.submitted, self.device.releases.popleft()))
        while self._releases and self._releases[0][0] <= self.completed:
            self._releases.popleft()[1]()
