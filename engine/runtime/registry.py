"""The open engines of the process, and what becomes of them at fork and at exit."""

from __future__ import annotations

import atexit
import os
import threading
from functools import partial
from weakref import WeakSet

from cuelist.engine.errors import FORK_ADVICE, StateError
from cuelist.engine.runtime.runtime import Runtime

EXIT_ADVICE = (
    "This engine was closed because the process is exiting. "
    "Register exit handlers that use it after importing cuelist."
)

lock = threading.RLock()
_open: dict[Runtime, tuple[threading.Thread, int]] = {}
_private: WeakSet[Runtime] = WeakSet()


def add(runtime: Runtime) -> None:
    with lock:
        _open[runtime] = threading.current_thread(), os.getpid()


def remove(runtime: Runtime) -> None:
    with lock:
        _open.pop(runtime, None)


def keep_private(runtime: Runtime) -> None:
    """It is never the current engine."""
    _private.add(runtime)


def newest() -> Runtime | None:
    """The caller holds `lock`."""
    this_thread, of_others = threading.current_thread(), None
    for runtime, (thread, _) in reversed(_open.items()):
        if runtime not in _private:
            if thread is this_thread:
                return runtime
            of_others = of_others or runtime
    return of_others


def is_inherited(runtime: Runtime) -> bool:
    """Whether the runtime is not this process's to close."""
    return _open.get(runtime, (None, None))[1] != os.getpid()


def _refuse_inherited_engines() -> None:
    global lock  # noqa: PLW0603 (a thread that no longer exists may hold the old one)
    lock = threading.RLock()
    for runtime in _open:
        runtime.refuse(partial(StateError, FORK_ADVICE))


@atexit.register
def _abandon_work() -> None:
    for runtime in list(_open):
        if not is_inherited(runtime):
            # A later exit handler must not read results that will now never be computed.
            runtime.refuse(partial(StateError, EXIT_ADVICE))
            runtime.device.abandon_work()
            remove(runtime)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_refuse_inherited_engines)
