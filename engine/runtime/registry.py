"""The open engines of the process, and what happens to them at fork and at exit.

The list decides which engine is current. A forked child cannot use its parent's device, so all the
engines that it inherits refuse work. At exit, work in flight is abandoned, but an error that no
wait has raised is still printed.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import traceback
from functools import partial
from typing import Any
from weakref import WeakSet

from cuelist.engine.errors import FORK_ADVICE, Error, StateError
from cuelist.engine.runtime.runtime import Runtime

EXIT_ADVICE = (
    "This engine was closed because the process is exiting. "
    "Register exit handlers that use it after importing cuelist."
)
# How many seconds the exit waits for work that may report an error. That work may never end.
EXIT_TIMEOUT = 10.0

lock = threading.RLock()
_open: dict[Runtime, tuple[threading.Thread, int]] = {}  # with the opening thread and process
_private: WeakSet[Runtime] = WeakSet()
# In a forked child: the settings of the parent's current engine, which the default engine takes.
inherited_settings: dict[str, Any] = {}


def add(runtime: Runtime) -> None:
    with lock:
        _open[runtime] = threading.current_thread(), os.getpid()


def remove(runtime: Runtime) -> None:
    with lock:
        _open.pop(runtime, None)


def opened() -> list[Runtime]:
    return list(_open)


def keep_private(runtime: Runtime) -> None:
    """Keeps this runtime from ever being the current engine."""
    _private.add(runtime)


def newest() -> Runtime | None:
    """Returns the runtime that this thread opened last, or else the last of any thread.

    Private and inherited runtimes do not count. The caller holds `lock`.
    """
    this_thread, of_others = threading.current_thread(), None
    for runtime, (thread, _) in reversed(_open.items()):
        if runtime not in _private:
            if thread is this_thread:
                return runtime
            of_others = of_others or runtime
    return of_others


def is_inherited(runtime: Runtime) -> bool:
    """Whether the runtime is not open in this process: a parent opened it, or it is closed."""
    return _open.get(runtime, (None, None))[1] != os.getpid()


def _refuse_inherited_engines() -> None:
    global lock  # noqa: PLW0603 (a thread that no longer exists may hold the old one)
    lock = threading.RLock()
    if current := newest():
        inherited_settings.update(precision=current.precision, default_float=current.default_float)
    for runtime in _open:
        runtime.refuse(partial(StateError, FORK_ADVICE))
        keep_private(runtime)


@atexit.register
def _abandon_work() -> None:
    for runtime in list(_open):
        if not is_inherited(runtime):
            try:
                _shut_down(runtime)
            except Error as error:
                print("cuelist: work that nothing waited for has failed.", file=sys.stderr)
                traceback.print_exception(type(error), error, None)
            finally:
                runtime.device.abandon_work()
                remove(runtime)


def _shut_down(runtime: Runtime) -> None:
    """Finishes work whose results could outlive the process, and raises any unreported error."""
    was_usable = not runtime.device.refusal
    try:
        # Imported host memory may be a mapped file, so writes to it must still happen. They are
        # dropped if the program ends with an uncaught exception, which sets `sys.last_value`.
        has_imports = runtime.device.target.is_cpu and runtime.programs.has_seen_imports
        if was_usable and has_imports and not hasattr(sys, "last_value"):
            with runtime.lock:
                runtime.flush()
                runtime.timeline.finish()
    finally:
        # A later exit handler must not read results that will now never be computed.
        runtime.refuse(partial(StateError, EXIT_ADVICE))
    if was_usable and (error := runtime.timeline.unreported_error(EXIT_TIMEOUT)):
        raise error


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_refuse_inherited_engines)
