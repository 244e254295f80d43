"""Copies between the host and an engine's device."""

import copy

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import Error, OutOfMemoryError
from cuelist.engine.layout import contiguous
from cuelist.engine.limits import MAX_PENDING_UPLOAD_BYTES
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer


def upload(runtime: Runtime, values: Array) -> View:
    """Takes a snapshot of contiguous `values` now. The result belongs to no capture."""
    runtime.require_usable()
    buffer = Buffer(values.nbytes)
    with runtime.lock:
        may_submit = runtime.recording is None
        if may_submit and runtime.pending.upload_bytes > MAX_PENDING_UPLOAD_BYTES:
            runtime.flush()
        try:
            address = runtime.pool.fill(buffer)
        except OutOfMemoryError:
            if not may_submit:
                raise
            runtime.flush()  # pending work may be all that holds earlier snapshots
            address = runtime.pool.fill(buffer)
        if values.size:
            runtime.device.upload(address, values)
        runtime.pending.count_upload(values.nbytes)
    return View(runtime, buffer, contiguous(values.dtype, values.shape))


def submit_for(view: View, action: str) -> int:
    """Starts all that `view` may depend on, and returns the address of its first element."""
    address, timeline = _start_writers(view, action), view.runtime.timeline
    if timeline.failed_results.has_any:
        # Work in flight may spread a failure, or overwrite it.
        timeline.wait(timeline.end(), report_all=True)
        require_results(view)
    return address


def require_results(view: View) -> None:
    """Raises, once more, the error of any work that should have made these elements."""
    if error := failure_in(view):
        raise copy.copy(error)


def failure_in(view: View) -> Error | None:
    with view.runtime.lock:
        return view.runtime.timeline.failed_results.error_in(view.buffer, view.layout)


def _start_writers(view: View, action: str) -> int:
    runtime, buffer = view.runtime, view.buffer
    runtime.require_outside_capture(action)
    with runtime.lock:
        runtime.admit(view)
        runtime.flush()
        address = runtime.pool.fill(buffer) if buffer.address is None else buffer.address
    return address + view.layout.offset


def download(view: View, *, reports: bool = True) -> Array:
    """Submits, waits, and copies a contiguous view to the host.

    Without `reports`, an error in the work is left for a later wait to raise.
    """
    runtime = view.runtime
    with runtime.lock:
        address = _start_writers(view, "read a matrix on the host")
        values = runtime.device.download_later(address, view.layout)
        event = runtime.timeline.end() if reports else None
    if event:
        runtime.timeline.wait(event, report_all=True)
    with runtime.lock:
        runtime.require_usable()
        if not reports:
            runtime.timeline.finish()
        elif runtime.timeline.failed_results.is_logging:
            require_results(view)
        return values()
