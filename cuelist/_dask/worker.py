"""Sets up a worker of `distributed`: it submits at each task's end, and spills to the host."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import zict
from dask.sizeof import sizeof
from distributed.core import error_message
from distributed.protocol import deserialize_bytes, serialize_bytes
from distributed.threadpoolexecutor import ThreadPoolExecutor

import cuelist as cl
from cuelist._dask import backend  # noqa: F401 (it registers the chunks)


class TaskExecutor(ThreadPoolExecutor):
    """Runs tasks, and submits each one's operations together at its end.

    They then fuse, and an error in them is reported as that task's.
    """

    def submit(
        self, function: Callable[..., Any], /, *arguments: Any, **options: Any
    ) -> Future[Any]:
        future: Future[Any] = super().submit(_finishing, function, *arguments, **options)
        return future


def _finishing(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Runs a task and waits for its work. An error on the device becomes Dask's failure message."""
    outcome, engine = function(*arguments, **options), cl.current_engine()
    try:
        engine.submit()
        engine.wait()
    except cl.Error as error:
        if not isinstance(outcome, dict) or "op" not in outcome:
            raise
        if outcome["op"] == "task-finished":
            times = {key: outcome[key] for key in ("start", "stop", "thread")}
            return {**error_message(error), **times, "op": "task-erred", "actual_exception": error}
    return outcome


def dask_setup(worker: Any) -> None:
    worker.executors["default"] = TaskExecutor(worker.state.nthreads, thread_name_prefix="cuelist")


def spilling_store(device_bytes: int) -> Any:
    """Makes a store that keeps `device_bytes` of results on the device and the rest on the host.

    Those that were used least recently move first.
    """
    on_host = zict.Func(_spill, _restore, {})
    return zict.Buffer({}, on_host, device_bytes, weight=lambda key, value: sizeof(value))


class Unserialisable(NamedTuple):
    value: Any


def _spill(value: Any) -> bytes | Unserialisable:
    """As in Dask's own store, a result that cannot be serialised stays as it is."""
    try:
        return bytes(serialize_bytes(value, on_error="raise"))
    except TypeError:
        return Unserialisable(value)


def _restore(spilled: bytes | Unserialisable) -> Any:
    return spilled.value if isinstance(spilled, Unserialisable) else deserialize_bytes(spilled)
