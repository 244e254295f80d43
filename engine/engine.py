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

    An operation on a matrix does not run at the call. It joins the engine's pending work, which
    starts at `submit`, when a value is read on the host, or when much work has piled up.

    A new engine becomes the current one, on which functions such as ``cl.zeros`` make their
    matrices. Use it in a ``with`` block, which closes it at the end.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where the work runs. "auto" is the first GPU, or else the CPU, and warns of a GPU that is
        there but unusable. The environment variable ``CUELIST_DEVICE`` changes what "auto" means.
        "cuda" never falls back to the CPU.
    precision : {"fp32", "fast", "bf16"}
        The accuracy of float32 matrix products that name none. "fp32" is about as accurate as
        cuBLAS's SGEMM, "fast" is within 2e-5, and "bf16" rounds the inputs to bfloat16.
    seed
        Fixes the random values. It is from 0 to 2**64 - 1. Without one, they differ from run to
        run.
    default_float : {float32, float64}
        The type that Python's floats and quotients of integers get, and that functions such as
        ``cl.zeros`` use by default.

    Raises
    ------
    DeviceError
        If the GPU that was asked for is missing, or its driver is too old.

    Examples
    --------
    >>> with cl.Engine(default_float=cl.float64) as engine:
    ...     y = cl.asarray([1.0, 2.0]) * 3  # recorded: nothing has run yet
    ...     engine.wait(engine.submit())
    ...     print(y.tolist(), y.dtype)
    [3.0, 6.0] float64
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
        """The device that runs the work: either "cpu" or "cuda:N".

        Examples
        --------
        >>> with cl.Engine("cpu") as engine:
        ...     print(engine.device)
        cpu
        """
        return self._runtime.device.label

    @property
    def device_name(self) -> str:
        """The product name of the GPU or of the processor.

        Examples
        --------
        >>> engine = cl.current_engine()
        >>> engine.device_name in repr(engine)
        True
        """
        return self._runtime.device.name

    @property
    def precision(self) -> str:
        """The precision of float32 products that name none: "fp32", "fast" or "bf16".

        Examples
        --------
        >>> with cl.Engine(precision="fast") as engine:
        ...     print(engine.precision)
        fast
        """
        return self._runtime.precision

    @property
    def default_float(self) -> dtypes.DType:
        """The float type of matrices that name none: float32 or float64.

        Examples
        --------
        >>> cl.zeros(3).dtype == cl.current_engine().default_float
        True
        """
        return self._runtime.default_float

    def memory(self) -> Memory:
        """Report how much of the device's memory this engine holds.

        Returns
        -------
        Memory
            An object with two counts of bytes. ``in_use`` is what matrices and plans hold.
            ``reserved`` is what has been taken from the device, including freed blocks that are
            kept for reuse.

        Examples
        --------
        >>> engine = cl.current_engine()
        >>> x = cl.ones(1000)
        >>> engine.wait(engine.submit())
        >>> memory = engine.memory()
        >>> memory.reserved >= memory.in_use >= x.nbytes
        True
        """
        with self._runtime.lock:
            return self._runtime.pool.memory()

    def submit(
        self, plan: Plan | None = None, *, repeat: int = 1, timed: bool = False, stream: Any = None
    ) -> Event:
        """Start the work recorded so far, and then replay a plan, without waiting for either.

        Submissions take effect in the order in which they are made.

        Parameters
        ----------
        plan
            A plan from this engine's `capture`. Without one, only the pending work starts.
        repeat
            How many times to replay the plan.
        timed
            Whether to measure the time on the device, which ``Event.elapsed_ms`` then gives.
        stream : CUDA stream, optional
            A stream of PyTorch or CuPy, an object with ``__cuda_stream__``, or a handle. The
            submission runs after the work that is already on that stream, and the stream goes on
            after the submission.

        Returns
        -------
        Event
            Completes when this submission and all earlier ones have ended.

        Raises
        ------
        StateError
            Inside a capture, or if the engine or the plan is closed.

        Examples
        --------
        >>> engine = cl.current_engine()
        >>> count = cl.zeros(2)
        >>> plan = engine.capture(lambda: cl.add(count, 1, out=count))
        >>> engine.submit(plan, repeat=3).wait()
        >>> count.tolist()
        [3.0, 3.0]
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
        """Wait for submitted work to end.

        This submits nothing: work that has only been recorded stays pending. After Ctrl-C or a
        timeout the work keeps running, and you can wait for it again.

        Parameters
        ----------
        event
            The submission to wait for. By default, all that has been submitted.
        timeout
            The most seconds to wait. By default there is no limit.

        Raises
        ------
        WaitTimeout
            If the time runs out.
        Error
            If the work failed on the device. A bad index gives `OutOfRangeError`, for example.

        Examples
        --------
        >>> engine = cl.current_engine()
        >>> x = cl.ones(3) * 2
        >>> event = engine.submit()
        >>> engine.wait(event, timeout=60)
        >>> event.is_complete()
        True
        """
        if event is None:
            self._runtime.timeline.wait_for_all(timeout)
        else:
            self._runtime.timeline.wait(event, timeout)

    def capture(self, fn: Callable[[], Any]) -> Plan:
        """Call a function once, and compile the operations that it records into a plan.

        None of those operations runs until the plan is submitted. Each replay reads and writes the
        same matrices, but runs none of the function's Python. So give a plan new inputs, and carry
        its state forward, by writing in place: ``x[...] = ...`` or ``x += ...``.

        Parameters
        ----------
        fn : callable
            Takes no arguments. What it returns becomes ``Plan.outputs``.

        Returns
        -------
        Plan
            Pass it to `submit` to run it.

        Raises
        ------
        StateError
            If ``fn`` records nothing, or does what a replay could not repeat. That includes reading
            a matrix on the host, submitting, waiting, capturing, rebinding a matrix that it reads
            (``x = x + 1``), and drawing from NumPy's random generators.

        Examples
        --------
        >>> engine = cl.current_engine()
        >>> x = cl.zeros(3)
        >>> plan = engine.capture(lambda: cl.sum(x * x))
        >>> for value in (1, 2):
        ...     x[...] = value
        ...     event = engine.submit(plan)
        ...     print(float(plan.outputs))
        3.0
        12.0
        """
        self._runtime.require_outside_capture("capture")
        self._runtime.require_untransformed("capture")
        if not callable(fn):
            raise ArgumentError(f"capture takes a function; got a {type(fn).__name__}.")
        return Plan(self._runtime, fn)

    def close(self) -> None:
        """Run the pending work, wait for it, and free the engine's memory.

        Its matrices can no longer be read afterwards. Only memory that was exported through DLPack
        lives on, until the other library lets go of it.

        A ``with`` block calls this at its end. If an exception leaves the block, the pending work
        is dropped instead of run.

        Raises
        ------
        Error
            If work has failed on the device, and no wait has raised that error yet.

        Examples
        --------
        >>> engine = cl.Engine()
        >>> x = cl.ones(3)
        >>> engine.close()
        >>> try:
        ...     x.numpy()
        ... except cl.StateError:
        ...     print("closed")
        closed
        """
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
        """Closes the engine.

        An exception may have interrupted the recording halfway, so it drops the pending work.
        `sys.exit` is an orderly end, after which that work still runs.
        """
        self._close(completes=error is None or isinstance(error, SystemExit | GeneratorExit))

    def __repr__(self) -> str:
        return (
            f"<Engine on {self.device} ({self.device_name}){', closed' * self._runtime.is_closed}>"
        )


def _handle_of(stream: Any) -> int:
    """Returns the driver's handle for a stream of PyTorch, CuPy or another library."""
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
    """Return the engine on which functions such as ``cl.zeros`` make their matrices.

    Returns
    -------
    Engine
        The newest open engine that this thread made. If there is none, the newest open engine of
        the process. If there is none either, a new engine with the default settings.

    Examples
    --------
    >>> with cl.Engine() as engine:
    ...     print(cl.current_engine() is engine, cl.zeros(2).engine is engine)
    True True
    """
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
