"""Starts pending work in several parts, where one program for all of it will not do.

The caller holds the runtime's lock.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from threading import Thread
from typing import TYPE_CHECKING

from cuelist.engine.devices.interface import Runnable
from cuelist.engine.errors import ArgumentError, CompileError, OutOfMemoryError, StateError
from cuelist.engine.ir.program import Entry, encode, still_wanted
from cuelist.engine.runtime.storage import Buffer, Gate

if TYPE_CHECKING:
    from cuelist.engine.runtime.runtime import Runtime

# Known only at submit. The operation at fault is dropped, or it would fail every later submit.
CANNOT_RUN = (OutOfMemoryError, CompileError, ArgumentError)


def start_earlier_threads(runtime: Runtime, handovers: Sequence[tuple[int, Thread]]) -> None:
    """Starts each thread's part but the last. `handovers` says where they end, and whose they are.

    Threads interleave in ever new ways. As one program, their work would never stop compiling.
    """
    # By identity: holding a buffer here would keep its memory from the parts that follow.
    last_use = {id(b): at for at, (_, buffers, _) in enumerate(runtime.pending) for b in buffers}
    first, timeline = 0, runtime.timeline
    for end, thread in handovers:
        entries = runtime.pending[: end - first]
        needed_later = {b for _, buffers, _ in entries for b in buffers if last_use[id(b)] >= end}
        runnable = _bind(runtime, entries, needed_later)
        event = timeline.start(runnable.ready(1), runnable, runtime.pending, (thread,), end - first)
        if timeline.has_unwatched_work:  # part by part, so that an error is known by its thread
            timeline.watch(event)
        first = end


def run_one_by_one(runtime: Runtime) -> None:
    """Runs all that can run, and skips what cannot together with what depends on it."""
    first_failure = None
    while runtime.pending:
        failure = _run_first(runtime)
        first_failure = first_failure or failure
    runtime.drop_pending()
    if first_failure:
        raise first_failure.kind(first_failure.reason)


def _run_first(runtime: Runtime) -> Gate | None:
    step, operands, _ = runtime.pending[0]
    failure = next((b.gate for b in operands if b.gate and b.gate.kind is not StateError), None)
    if failure is None:
        try:
            runnable = _bind(runtime, runtime.pending[:1], operands)
        except CANNOT_RUN as error:
            skipped = "That operation, and those that needed its result, did not run."
            failure = Gate(type(error), f"{error} {skipped}")
        else:
            timeline, calls = runtime.timeline, runnable.ready(1)
            timeline.watch(timeline.start(calls, runnable, runtime.pending, runtime.recorders, 1))
            return None
    for buffer in operands[len(step.reads) :]:
        if buffer.address is None:
            buffer.gate = failure
    del runtime.pending[0]
    return failure


def _bind(runtime: Runtime, entries: list[Entry], needed_later: Container[Buffer]) -> Runnable:
    code, buffers, scalars = encode(entries)
    wanted = zip(buffers, still_wanted(buffers), strict=True)
    kept = tuple([is_wanted or buffer in needed_later for buffer, is_wanted in wanted])
    return runtime.runner.bind_once(runtime.runner.compile(code, kept), buffers, scalars)
