"""A captured program, compiled once and ready to replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cuelist.engine.device import Runnable
from cuelist.engine.errors import StateError
from cuelist.engine.program import encode, still_wanted
from cuelist.engine.report import LaunchInfo, describe_launches
from cuelist.engine.runtime import Runtime
from cuelist.engine.storage import Buffer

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
        return describe_launches(self._schedule, self._lines)

    @property
    def memory_bytes(self) -> int:
        """The scratch memory that the plan's temporaries share."""
        return self._schedule.arena_bytes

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
        return f"<Plan of {len(self.launches)} launches on {self._runtime.device.label}{state}>"
