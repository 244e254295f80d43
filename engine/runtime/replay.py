"""A captured program with its addresses bound. The caller holds the runtime's lock."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from cuelist.engine.devices.interface import Runnable, Start
from cuelist.engine.errors import StateError
from cuelist.engine.runtime.binding import encode, still_wanted
from cuelist.engine.runtime.program_cache import ProgramCache
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline

_NOT_SUBMITTED = "This matrix is an output of a plan that has not been submitted yet."


class Replay:
    """It owns the graph, the scratch memory, and the gate that the plan's outputs stand behind."""

    def __init__(self, recording: Recording, programs: ProgramCache, timeline: Timeline) -> None:
        code, buffers, scalars = encode(recording.entries)
        compiled, places = programs.link(code, buffers, still_wanted(buffers))
        self.schedule = schedule = compiled.schedule
        arena = Buffer(schedule.arena_bytes) if schedule.arena_bytes else None
        runnable = compiled.executable.bind(programs.addresses(places, buffers, arena), scalars)
        runnable.optimize_for_replay()
        self._runnable: Runnable | None = runnable
        self.brief_start: Callable[[], Any] | None = None  # once the outputs are open
        self._held = [arena, recording.borrowed, *(buffers[place.buffer] for place in places)]
        self._timeline = timeline
        self._last_sequence, self._last_began = -1, 0.0
        self._gate = recording.gate
        self._gate.reason = _NOT_SUBMITTED

    @property
    def is_open(self) -> bool:
        return self._runnable is not None

    def runnable(self) -> Runnable:
        if self._runnable is None:
            raise StateError("This plan is closed.")
        return self._runnable

    def submit_once(self) -> Event:
        runnable = self._runnable or self.runnable()
        if runnable.overlap_seconds:
            return self._submit_overlapping(runnable)
        self.start(runnable.ready(1), runnable)
        return self._timeline.conclude()

    def _submit_overlapping(self, runnable: Runnable) -> Event:
        """Overlaps only its own last replay: other work may write what its kernels fetch early.

        That takes the host longer, so it is done only while that replay should still be running.
        """
        timeline, now = self._timeline, perf_counter()
        follows_itself = timeline.submitted == self._last_sequence
        if follows_itself and now - self._last_began < runnable.overlap_seconds:
            timeline.start(runnable.ready_overlapping(), runnable)
            event = timeline.conclude()
        elif runnable.brief_start and not self._gate.reason:
            event = timeline.replay(runnable.brief_start)
        else:
            self.start(runnable.ready(1), runnable)
            event = timeline.conclude()
        self._last_sequence, self._last_began = timeline.submitted, now
        return event

    def start(self, calls: Start, runnable: Runnable) -> None:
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
        self._runnable = self.brief_start = None
        self._held = []
