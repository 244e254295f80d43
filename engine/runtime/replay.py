"""A captured program with its addresses bound. The caller holds the runtime's lock."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from cuelist.engine.devices.interface import Runnable, Start
from cuelist.engine.errors import StateError
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.routine import Routine
from cuelist.engine.runtime.storage import Buffer, Gate
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline

_NOT_SUBMITTED = "This matrix is an output of a plan that has not been submitted yet."


class Replay:
    """It owns the graph, the scratch memory, and the gate that the plan's outputs stand behind."""

    def __init__(self, routine: Routine, gate: Gate, pool: Pool, timeline: Timeline) -> None:
        self.schedule, arena_bytes = routine.schedule, routine.schedule.arena_bytes
        arena = Buffer(arena_bytes)
        pool.fill_all([*routine.own, arena] if arena_bytes else routine.own)
        runnable = routine.bind([], arena.address or 0, is_shared=False)
        runnable.optimize_for_replay()
        self._runnable: Runnable | None = runnable
        self.brief_start: Callable[[], Any] | None = None  # once the outputs are open
        self._routine: Routine | None = routine
        self._arena: Buffer | None = arena
        self._timeline = timeline
        self._last_sequence, self._last_began = -1, 0.0
        self._gate = gate
        self._gate.reason = _NOT_SUBMITTED

    @property
    def is_open(self) -> bool:
        return self._runnable is not None

    def runnable(self) -> Runnable:
        if self._runnable is None:
            raise StateError("This plan is closed.")
        return self._runnable

    def submit_once(self) -> Event:
        runnable, timeline, now = self._runnable or self.runnable(), self._timeline, perf_counter()
        if runnable.may_fail or timeline.failed_results.is_logging:
            self._log(runnable, 1)
        if self._gate.reason:
            self._start(runnable.ready(1), runnable)
            event = timeline.conclude()
        elif self._closely_follows_itself(runnable, now):
            timeline.start(runnable.ready_overlapping(), runnable)
            event = timeline.conclude()
        else:
            event = timeline.submit(runnable)
        self._last_sequence, self._last_began = timeline.submitted, now
        return event

    def _closely_follows_itself(self, runnable: Runnable, now: float) -> bool:
        """A replay overlaps only its own last one: other work may write what it fetches early.

        That takes the host longer, so it is done only while that replay should still be running.
        """
        is_next = self._timeline.submitted == self._last_sequence
        return is_next and now - self._last_began < runnable.overlap_seconds

    def start(self, calls: Start, runnable: Runnable, repeat: int = 1) -> None:
        if runnable.may_fail or self._timeline.failed_results.is_logging:
            self._log(runnable, repeat)
        self._start(calls, runnable)

    def _start(self, calls: Start, runnable: Runnable) -> None:
        """Opens the outputs if the work has started, even when Ctrl-C comes with it."""
        before = self._timeline.submitted
        try:
            self._timeline.start(calls, runnable)
        finally:
            if self._timeline.submitted != before:
                self._gate.reason = ""
                self.brief_start = None if runnable.overlap_seconds else runnable.brief_start

    def add_to_capture(self, stream: int) -> None:
        self._timeline.add_to_capture(self.runnable(), stream)
        self._gate.reason = ""

    def close(self) -> None:
        self._runnable = self.brief_start = self._routine = self._arena = None

    def _log(self, runnable: Runnable, repeat: int) -> None:
        assert self._routine is not None
        self._timeline.log(self._routine.run(runnable.may_fail, (), (), repeat))
