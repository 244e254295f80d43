"""A captured program, compiled once and ready to replay."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from cuelist.engine.devices.interface import Runnable, Start
from cuelist.engine.errors import StateError
from cuelist.engine.inspection import dot, text
from cuelist.engine.inspection.report import LaunchInfo, Node, kernels_of, outline
from cuelist.engine.ir.program import encode, still_wanted
from cuelist.engine.runtime.runtime import Runtime
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.sync.event import Event

if TYPE_CHECKING:
    from cuelist.engine.inspection.profile import Profile

_STILL_CAPTURING = "This matrix belongs to a capture that another thread is still recording."
_FAILED = "This matrix was made in a capture that failed, so it has no values."
_NOT_SUBMITTED = "This matrix is an output of a plan that has not been submitted yet."


class Plan:
    """What `Engine.capture` returns. `Engine.submit(plan)` replays it."""

    outputs: Any
    """Whatever the captured function returned. Each replay overwrites the matrices in it."""

    def __init__(self, runtime: Runtime, function: Callable[[], Any]) -> None:
        self._runtime = runtime
        with runtime.record_apart(_STILL_CAPTURING) as recording:
            try:
                self.outputs = function()
            finally:
                recording.gate.reason = _FAILED
        if not recording.entries:
            raise StateError("The captured function recorded no operation on this engine.")
        code, buffers, scalars = encode(recording.entries)
        with runtime.lock:
            runtime.require_usable()
            compiled = runtime.runner.compile(code, still_wanted(buffers))
            self._schedule = schedule = compiled.schedule
            arena = Buffer(schedule.arena_bytes) if schedule.arena_bytes else None
            addresses = runtime.runner.place(compiled, buffers, arena)
            runnable = compiled.executable.bind(addresses, scalars)
            runnable.optimize_for_replay()
        self._runnable: Runnable | None = runnable
        self._held = [arena, recording.borrowed, *(buffers[slot] for slot in schedule.bound_slots)]
        self._lines = recording.lines
        self._gate = recording.gate
        self._gate.reason = _NOT_SUBMITTED

    @property
    def launches(self) -> tuple[LaunchInfo, ...]:
        """The kernels after fusion, in order. Those of a loop's body are listed once."""
        return kernels_of(self._outline)

    @property
    def memory_bytes(self) -> int:
        """The scratch memory that the plan's temporaries share."""
        return self._schedule.arena_bytes

    def explain(self) -> str:
        """A table of the launches, with the source line, the work and the route of each."""
        return text.explanation(self._summary(), self._outline)

    def to_dot(self) -> str:
        """The graph of the launches, in Graphviz's language."""
        return dot.as_dot(self._outline)

    def to_svg(self) -> str:
        """The picture that a notebook shows. A large plan is abridged."""
        from cuelist.engine.inspection.picture import as_svg  # late, to keep our import quick

        return as_svg(self._summary(), self._outline)

    def profile(self) -> Profile:
        """Runs what is pending and then the plan, once, and gives the time of each launch.

        State advances as in any replay. Launches run one at a time, and a loop is one entry.
        """
        from cuelist.engine.inspection.profile import Profile  # late, to keep our import quick

        runtime = self._runtime
        runtime.require_outside_capture("profile a plan")
        with runtime.lock:
            runtime.require_usable()
            runnable = self._require_open()
            runtime.flush()
            start, markers = runnable.ready_timed()
            event = self._start(start, runnable)
            if runtime.timeline.has_unwatched_work:
                runtime.timeline.watch(event)
        event.wait()
        times = [runtime.device.elapsed_ms(*pair) for pair in pairwise(markers)]
        return Profile(runtime.device.label, self._outline, times)

    def close(self) -> None:
        """Frees the graph and the scratch memory. Outputs keep their values. Safe to repeat."""
        with self._runtime.lock:
            self._runnable = None
            self._held = []

    def __enter__(self) -> Plan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "" if self._runnable else ", closed"
        count = text.launch_count(len(self.launches))
        return f"<Plan of {count} on {self._runtime.device.label}{state}>"

    def _start(self, calls: Start, runnable: Runnable) -> Event:
        """Opens the outputs if the work has started, even when Ctrl-C comes with it."""
        timeline = self._runtime.timeline
        before = timeline.submitted
        try:
            return timeline.start(calls, runnable)
        finally:
            if timeline.submitted != before:
                self._gate.reason = ""

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _repr_html_(self) -> str:
        """Notebooks show SVG output as an image. Only inline does it keep its tooltips."""
        return f'<div style="overflow-x: auto">{self.to_svg()}</div>'

    @cached_property
    def _outline(self) -> tuple[Node, ...]:
        return outline(self._schedule, self._lines)

    def _summary(self) -> str:
        return text.summary(self._outline, self._runtime.device.label, self.memory_bytes)

    def _require_open(self) -> Runnable:
        if self._runnable is None:
            raise StateError("This plan is closed.")
        return self._runnable
