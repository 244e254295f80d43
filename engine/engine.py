"""The engine, as users see it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

from cuelist.engine import dtypes
from cuelist.engine.devices.discovery import open_device
from cuelist.engine.errors import ArgumentError, StateError
from cuelist.engine.inspection.nvtx_ranges import add_ranges
from cuelist.engine.plan import Plan, replay_of
from cuelist.engine.runtime import registry
from cuelist.engine.runtime.pool import Memory
from cuelist.engine.runtime.runtime import Runtime
from cuelist.engine.sync.event import Event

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
    `default_float` is the type of Python's floats, and of a quotient of integers.
    """

    def __init__(
        self,
        device: str = "auto",
        *,
        precision: str = "fp32",
        seed: int | None = None,
        default_float: Any = dtypes.float32,
    ) -> None:
        check_precision(precision)
        default_float = dtypes.resolve(default_float)
        if default_float not in (dtypes.float32, dtypes.float64):
            raise ArgumentError(f"default_float is float32 or float64; got {default_float}.")
        if seed is None:
            seed = int.from_bytes(os.urandom(8))
        if not isinstance(seed, Integral) or not 0 <= seed < 2**64:
            raise ArgumentError(f"seed is an integer from 0 to 2**64 - 1; got {seed!r}.")
        self._runtime: Runtime = Runtime(
            self, open_device(device), precision, int(seed), default_float
        )
        add_ranges(self, self._runtime)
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

    @property
    def default_float(self) -> dtypes.DType:
        """The float type of matrices that name none."""
        return self._runtime.default_float

    def memory(self) -> Memory:
        """The bytes that are `in_use`, and those `reserved` from the device."""
        with self._runtime.lock:
            return self._runtime.pool.memory()

    def submit(
        self, plan: Plan | None = None, *, repeat: int = 1, timed: bool = False, stream: Any = None
    ) -> Event:
        """Starts what was recorded so far, then `plan` `repeat` times, and does not wait.

        With a CUDA `stream`, it all runs after the work on that, which then goes on after it.
        """
        replay = None if plan is None else replay_of(plan, self._runtime)
        if repeat == 1 and not timed and stream is None:
            return self._runtime.submit(replay)
        if not isinstance(repeat, Integral) or not 0 <= repeat <= MAX_REPEAT:
            raise ArgumentError(f"repeat is an integer from 0 to {MAX_REPEAT}; got {repeat!r}.")
        if plan is None and repeat != 1:
            raise ArgumentError(f"repeat={repeat} needs a plan: recorded work runs once.")
        if stream is not None:
            return self._runtime.submit_on(_handle_of(stream), replay, int(repeat), timed)
        return self._runtime.submit_with(replay, int(repeat), timed)

    def wait(self, event: Event | None = None, timeout: float | None = None) -> None:
        """Waits for `event`, or for all that was submitted, for at most `timeout` seconds."""
        if event is None:
            self._runtime.timeline.wait_for_all(timeout)
        else:
            self._runtime.timeline.wait(event, timeout)

    def capture(self, fn: Callable[[], Any]) -> Plan:
        """Calls `fn()` once and compiles what it records into a plan. Runs none of it."""
        self._runtime.require_outside_capture("capture")
        if not callable(fn):
            raise ArgumentError(f"capture takes a function; got a {type(fn).__name__}.")
        return Plan(self._runtime, fn)

    def close(self) -> None:
        """Runs what is pending, waits, and frees the memory. Raises any error that no wait has."""
        self._close(completes=True)

    def _close(self, *, completes: bool) -> None:
        is_inherited = registry.is_inherited(self._runtime)
        try:
            if not is_inherited:
                self._runtime.close(completes=completes)
        finally:
            if is_inherited or self._runtime.is_closed:  # after Ctrl-C it is still open
                registry.remove(self._runtime)

    def __enter__(self) -> Engine:
        self._runtime.require_usable()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """An exception drops the pending work, which it may have cut short. `sys.exit` does not."""
        self._close(completes=error is None or isinstance(error, SystemExit | GeneratorExit))

    def __repr__(self) -> str:
        return (
            f"<Engine on {self.device} ({self.device_name}){', closed' * self._runtime.is_closed}>"
        )


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        described = stream.__cuda_stream__
        handle = (described() if callable(described) else described)[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool | float) or not hasattr(handle, "__int__") or int(handle) < 0:
        raise ArgumentError(f"stream is a CUDA stream or its handle; got {stream!r:.60}.")
    return int(handle)


def engine_of(runtime: Runtime) -> Engine:
    assert isinstance(runtime.handle, Engine)
    return runtime.handle


def current_engine() -> Engine:
    """The newest open engine of this thread, else of the process, else a new default one."""
    with registry.lock:
        runtime = registry.newest()
        return engine_of(runtime) if runtime else _default_engine()


def _default_engine() -> Engine:
    try:
        return Engine(**registry.inherited_settings)
    except StateError:
        # A pool's worker unpickles its arguments here. If that raised, the pool would hang.
        message = (
            "A GPU cannot be used after a fork, so this process runs cuelist on the CPU. "
            "Start workers with multiprocessing.get_context('spawn')."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return Engine("cpu", **registry.inherited_settings)
