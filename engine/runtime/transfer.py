"""Copies between the host and an engine's device."""

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import OutOfMemoryError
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
        address = submit_for(view, "read a matrix on the host")
        values = runtime.device.download_later(address, view.layout)
        event = runtime.timeline.end() if reports else None
    if event:
        runtime.timeline.wait(event, report_all=True)
    with runtime.lock:
        runtime.require_usable()
        if not reports:
            runtime.timeline.finish()
        return values()
