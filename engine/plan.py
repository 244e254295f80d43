"""A captured program, compiled once and ready to replay."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn

from cuelist.engine.errors import NOT_PICKLABLE, ArgumentError, DTypeError, StateError
from cuelist.engine.inspection import dot, text
from cuelist.engine.inspection.report import LaunchInfo, Node, kernels_of, outline
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.log import SourceLine
from cuelist.engine.python_state.watch import Watch
from cuelist.engine.runtime.replay import Replay
from cuelist.engine.runtime.runtime import Runtime

if TYPE_CHECKING:
    from cuelist.engine.inspection.profile import Profile

_STILL_CAPTURING = "This matrix belongs to a capture that another thread is still recording."
_FAILED = "This matrix was made in a capture that failed, so it has no values."


class PlanView:
    """What can be seen of a compiled program without running it."""

    def __init__(self, runtime: Runtime, schedule: Schedule, lines: list[SourceLine]) -> None:
        self._runtime, self._schedule, self._lines = runtime, schedule, lines

    def __reduce__(self) -> NoReturn:
        raise DTypeError(NOT_PICKLABLE)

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


class Plan(PlanView):
    """What `Engine.capture` returns. `Engine.submit(plan)` replays it."""

    outputs: Any
    """Whatever the captured function returned. Each replay overwrites the matrices in it."""

    def __init__(self, runtime: Runtime, function: Callable[[], Any]) -> None:
        watch = Watch("The captured function", [("fn", function)], arrays=False)
        with runtime.record_apart(_STILL_CAPTURING) as recording:
            try:
                self.outputs = watch.run(function)
                watch.check_replayed(recording)
            finally:
                recording.gate.reason = _FAILED
        if not recording.entries:
            raise StateError("The captured function recorded no operation on this engine.")
        with runtime.lock:
            runtime.require_usable()
            routine = runtime.compile(recording, [], "it is captured")
            self._replay = Replay(routine, recording.gate, runtime.pool, runtime.timeline)
        super().__init__(runtime, self._replay.schedule, recording.lines)

    def profile(self) -> Profile:
        """Runs what is pending and then the plan, once, and gives the time of each launch.

        State advances as in any replay. Launches run one at a time, and a loop is one entry.
        """
        from cuelist.engine.inspection.profile import Profile  # late, to keep our import quick

        runtime = self._runtime
        runtime.require_outside_capture("profile a plan")
        with runtime.lock:
            runtime.require_usable()
            runnable = self._replay.runnable()
            runtime.flush()
            start, device_events = runnable.ready_timed()
            self._replay.start(start, runnable)
            event = runtime.timeline.conclude()
        event.wait()
        times = [runtime.device.elapsed_ms(*pair) for pair in pairwise(device_events)]
        return Profile(runtime.device.label, self._outline, times)

    def close(self) -> None:
        """Frees the graph and the scratch memory. Outputs keep their values. Safe to repeat."""
        with self._runtime.lock:
            self._replay.close()

    def __enter__(self) -> Plan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "" if self._replay.is_open else ", closed"
        count = text.launch_count(len(self.launches))
        return f"<Plan of {count} on {self._runtime.device.label}{state}>"


def replay_of(plan: Plan, runtime: Runtime) -> Replay:
    if not isinstance(plan, Plan) or plan._runtime is not runtime:
        runtime.require_usable()
        raise ArgumentError(f"submit takes a plan from this engine's capture(); got {plan!r}.")
    return plan._replay
