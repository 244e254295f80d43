"""The engine, as users see it."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

from cuelist.engine.devices.discovery import open_device
from cuelist.engine.devices.interface import Runnable
from cuelist.engine.errors import ArgumentError, DeviceError, StateError
from cuelist.engine.inspection.nvtx_ranges import add_ranges
from cuelist.engine.plan import Plan
from cuelist.engine.runtime import registry
from cuelist.engine.runtime.pool import Memory
from cuelist.engine.runtime.runtime import Runtime
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline

PRECISIONS = ("fp32", "fast", "bf16")
MAX_REPEAT = 2**31 - 1


def check_precision(precision: object) -> str:
    if not isinstance(precision, str) or precision not in PRECISIONS:
        raise ArgumentError(f"Unknown precision {precision!r}. Use 'fp32', 'fast' or 'bf16'.")
    return precision


class Engine:
    """Records operations, and runs them on one device when they are submitted.

    `device` is "auto", "cpu", "cuda" or "cuda:N". `precision` is the default for float32 products.
    `seed` fixes the random values; without one they differ from run to run.
    """

    def __init__(
        self, device: str = "auto", *, precision: str = "fp32", seed: int | None = None
    ) -> None:
        check_precision(precision)
        if seed is None:
            seed = int.from_bytes(os.urandom(8))
        if not isinstance(seed, Integral) or not 0 <= seed < 2**64:
            raise ArgumentError(f"seed is an integer from 0 to 2**64 - 1; got {seed!r}.")
        self._runtime: Runtime = Runtime(self, open_device(device), precision, int(seed))
        self._timeline: Timeline = self._runtime.timeline
        self._is_closed: bool = False
        add_ranges(self)
        registry.add(self._runtime)

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._runtime.device.label

    @property
    def device_name(self) -> str:
        """The name of the processor or the card."""
        return self._runtime.device.name

    @property
    def precision(self) -> str:
        """The precision of float32 products that name none."""
        return self._runtime.precision

    def memory(self) -> Memory:
        """The bytes that are `in_use`, and those `reserved` from the device."""
        with self._runtime.lock:
            return self._runtime.pool.memory()

    def submit(self, plan: Plan | None = None, *, repeat: int = 1, timed: bool = False) -> Event:
        """Starts what was recorded so far, then `plan` `repeat` times, and does not wait."""
        runtime, timeline = self._runtime, self._timeline
        if runtime.device.refusal or runtime.recordings:
            runtime.require_outside_capture("submit")
        with runtime.lock:
            # The two common cases come first: their Python time is most of a small product's.
            if repeat == 1 and not timed:
                if plan is None:
                    if runtime.pending and (runnable := runtime.prepare_pending()):
                        event = runtime.start_pending(runnable)
                        if timeline.has_unwatched_work:
                            timeline.watch(event)
                        return event
                elif not runtime.pending and type(plan) is Plan and plan._runtime is runtime:
                    runnable = plan._runnable
                    if runnable and not plan._gate.reason:
                        if runnable.brief_start:
                            return timeline.replay(runnable.brief_start)
                        event = timeline.start(runnable.ready(1), runnable)
                        if timeline.has_unwatched_work:
                            timeline.watch(event)
                        return event
            return self._submit(plan, repeat, timed)

    def wait(self, event: Event | None = None, timeout: float | None = None) -> None:
        """Waits for `event`, or for all that was submitted, for at most `timeout` seconds."""
        timeline = self._timeline
        if type(event) is Event and event._timeline is timeline:
            timeline.wait(event, timeout)
        elif event is None:
            self._runtime.require_outside_capture("wait")
            timeline.wait(timeline.everything(), timeout, report_all=True)
        else:
            raise ArgumentError(f"wait takes an event from this engine's submit(); got {event!r}.")

    def capture(self, fn: Callable[[], Any]) -> Plan:
        """Calls `fn()` once and compiles what it records into a plan. Runs none of it."""
        self._runtime.require_outside_capture("capture")
        if not callable(fn):
            raise ArgumentError(f"capture takes a function; got a {type(fn).__name__}.")
        return Plan(self._runtime, fn)

    def close(self) -> None:
        """Waits for submitted work, drops what is pending, and frees the memory."""
        runtime = self._runtime
        if self._is_closed or registry.is_inherited(runtime):
            registry.remove(runtime)
            return
        with runtime.lock:
            if self._is_closed:
                return
            try:
                self._timeline.finish()
                runtime.device.await_consumers()
            except DeviceError:
                pass  # after a fault nothing runs, so the memory may go
            self._is_closed = True
            runtime.device.refusal = partial(StateError, "This engine is closed.")
            registry.remove(runtime)
            runtime.drop_pending()
            runtime.runner.clear()
            runtime.pool.close(spared=runtime.sharing.close())
            runtime.device.close()

    def __enter__(self) -> Engine:
        self._runtime.require_usable()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Engine on {self.device} ({self.device_name}){', closed' * self._is_closed}>"

    def _submit(self, plan: Plan | None, repeat: int, timed: bool) -> Event:
        runtime, timeline = self._runtime, self._timeline
        replay = self._replay_of(plan, repeat)
        start_replay = replay.ready(int(repeat)) if replay else None
        pending = runtime.prepare_pending(whole=timed) if runtime.pending else None
        began = runtime.device.mark(timed=True) if timed else None
        event = runtime.start_pending(pending) if pending else None
        if plan and replay and start_replay:
            event = plan._start(start_replay, replay)
        event = event or timeline.end()
        event._began = began
        if timeline.has_unwatched_work:
            timeline.watch(event)
        elif timed:
            timeline.mark(timed=True)
        return event

    def _replay_of(self, plan: Plan | None, repeat: int) -> Runnable | None:
        self._runtime.require_usable()
        if not isinstance(repeat, Integral) or not 0 <= repeat <= MAX_REPEAT:
            raise ArgumentError(f"repeat is an integer from 0 to {MAX_REPEAT}; got {repeat!r}.")
        if plan is None:
            if repeat != 1:
                raise ArgumentError(f"repeat={repeat} needs a plan: recorded work runs once.")
            return None
        if not isinstance(plan, Plan) or plan._runtime is not self._runtime:
            raise ArgumentError(f"submit takes a plan from this engine's capture(); got {plan!r}.")
        runnable = plan._require_open()
        return runnable if repeat else None


def current_engine() -> Engine:
    """The newest open engine of this thread, else of the process, else a new default one."""
    with registry.lock:
        runtime = registry.newest()
        return runtime.engine if runtime else Engine()
