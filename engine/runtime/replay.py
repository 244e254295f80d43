"""Starts a captured plan, again and again.

It takes a routine with no parameters, and allocates all its buffers and its arena for good. Since
no address changes after that, the launches are bound once, and on a GPU become one CUDA graph.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from cuelist.engine.devices.interface import Runnable, Start
from cuelist.engine.errors import StateError
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.routine import Routine
from cuelist.engine.runtime.storage import Buffer, Restriction
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline

_NOT_SUBMITTED = "This matrix is an output of a plan that has not been submitted yet."


class Replay:
    """Owns a plan's graph and scratch memory. The caller holds the runtime's lock.

    The plan's outputs have no values until it first runs. Until then `restriction`, which they got
    from the recording, keeps them from being used.
    """

    def __init__(
        self, routine: Routine, restriction: Restriction, pool: Pool, timeline: Timeline
    ) -> None:
        self.schedule, arena_bytes = routine.schedule, routine.schedule.arena_bytes
        arena = Buffer(arena_bytes)
        pool.allocate_all([*routine.own_buffers, arena] if arena_bytes else routine.own_buffers)
        runnable = routine.bind_privately(arena.address or 0)
        runnable.optimize_for_replay()
        self._runnable: Runnable | None = runnable
        # After the first run, a very short plan can be started by this one call instead.
        self.brief_start: Callable[[], Any] | None = None
        self._routine: Routine | None = routine
        self._arena: Buffer | None = arena
        self._timeline = timeline
        self._last_sequence, self._last_began = -1, 0.0  # of the latest `submit_once`
        self._restriction = restriction
        self._restriction.reason = _NOT_SUBMITTED

    @property
    def is_open(self) -> bool:
        return self._runnable is not None

    def runnable(self) -> Runnable:
        if self._runnable is None:
            raise StateError("This plan is closed.")
        return self._runnable

    def submit_once(self) -> Event:
        """Starts one run as a submission of its own."""
        runnable, timeline, now = self._runnable or self.runnable(), self._timeline, perf_counter()
        if timeline.must_log(runnable):
            self._log(runnable, 1)
        follows_itself = timeline.submitted == self._last_sequence
        if self._restriction.reason:  # this is the first run
            self._start(runnable.ready(1), runnable)
            event = timeline.end_submission()
        elif follows_itself and now - self._last_began < runnable.overlap_seconds:
            # A run may start before the last has ended, but only after one of its own: other work
            # might write what it prefetches. It costs the host more, so it is done only while the
            # last run should still be going.
            timeline.start(runnable.ready_overlapping(), runnable)
            event = timeline.end_submission()
        else:
            event = timeline.submit(runnable)
        self._last_sequence, self._last_began = timeline.submitted, now
        return event

    def start(self, calls: Start, runnable: Runnable, repeat: int = 1) -> None:
        """Makes the `calls` that run the plan `repeat` times. The caller ends the submission."""
        if self._timeline.must_log(runnable):
            self._log(runnable, repeat)
        self._start(calls, runnable)

    def _start(self, calls: Start, runnable: Runnable) -> None:
        """Starts the work and lifts the outputs' restriction, even if Ctrl-C comes in between."""
        before = self._timeline.submitted
        try:
            self._timeline.start(calls, runnable)
        finally:
            if self._timeline.submitted != before:
                self._restriction.reason = ""
                self.brief_start = None if runnable.overlap_seconds else runnable.brief_start

    def add_to_capture(self, stream: int) -> None:
        """Adds one run to the graph that another library is capturing on `stream`."""
        self._timeline.add_to_capture(self.runnable(), stream)
        self._restriction.reason = ""

    def close(self) -> None:
        self._runnable = self.brief_start = self._routine = self._arena = None

    def _log(self, runnable: Runnable, repeat: int) -> None:
        assert self._routine is not None
        self._timeline.log(self._routine.logged_run(runnable.may_fail, (), (), repeat))
