"""Copies between the host and an engine's device.

An upload is queued at once, and is not a recorded step. A download first submits the pending work
and waits for it, so this is where most errors on the device reach the user.
"""

import copy

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import Error, OutOfMemoryError
from cuelist.engine.layout import contiguous
from cuelist.engine.limits import MAX_PENDING_UPLOAD_BYTES
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer


def upload(runtime: Runtime, values: Array) -> View:
    """Copies contiguous `values` to a new matrix. The caller may change them at once.

    Inside a capture the copy is still made now, and only once. It is not a part of the plan.
    """
    runtime.require_usable()
    buffer = Buffer(values.nbytes)
    with runtime.lock:
        may_submit = runtime.recording is None
        if may_submit and runtime.pending.upload_bytes > MAX_PENDING_UPLOAD_BYTES:
            runtime.flush()
        try:
            address = runtime.pool.allocate(buffer)
        except OutOfMemoryError:
            if not may_submit:
                raise
            runtime.flush()  # earlier uploads may be alive only because pending steps read them
            address = runtime.pool.allocate(buffer)
        if values.size:
            runtime.device.upload(address, values)
        runtime.pending.upload_bytes += values.nbytes
    if runtime.scopes:
        for transform in runtime.scope.transforms:
            transform.note_upload(buffer, values.dtype)
    return View(runtime, buffer, contiguous(values.dtype, values.shape))


def submit_for(view: View, action: str) -> int:
    """Submits the pending work, and returns the address of the first element of `view`.

    This is for callers that hand the memory to other code. `action` names the caller's purpose in
    the error that is raised inside a capture. It waits only if some result is known to have failed.
    """
    if view.runtime.scopes:
        view.runtime.check_escape(view, action, may_write=True)
    address, timeline = _start_writers(view, action), view.runtime.timeline
    if timeline.failed_results.has_any:
        # The work in flight may spread that failure to `view`, or overwrite the failed elements.
        timeline.wait(timeline.new_event(), report_all=True)
        _require_results(view)
    return address


def _require_results(view: View) -> None:
    """Raises the error of any failed work that these elements depend on, at every read."""
    if error := failure_in(view):
        raise copy.copy(error)


def failure_in(view: View) -> Error | None:
    """Returns the error of any failed work that these elements are known to depend on."""
    with view.runtime.lock:
        return view.runtime.timeline.failed_results.error_in(view.buffer, view.layout)


def _start_writers(view: View, action: str) -> int:
    """Submits the pending work, and returns the address of the first element of `view`."""
    runtime, buffer = view.runtime, view.buffer
    runtime.require_outside_capture(action)
    with runtime.lock:
        runtime.check_operand(view)
        runtime.flush()
        address = runtime.pool.allocate(buffer) if buffer.address is None else buffer.address
    return address + view.layout.offset


def download(view: View, *, reports: bool = True, only_looks: bool = False) -> Array:
    """Submits, waits, and copies a contiguous view to the host.

    If `reports` is false, an error in the work is left for a later wait to raise. `only_looks` says
    that the values are just shown, tested or rounded, so that no gradient could pass through them.
    """
    runtime = view.runtime
    if runtime.scopes and not only_looks:
        runtime.check_escape(view, "read a matrix on the host")
    elif runtime.scopes:
        for scope in list(runtime.scopes.values()):
            for transform in scope.transforms:
                transform.check_look(view)
    with runtime.lock:
        address = _start_writers(view, "read a matrix on the host")
        values = runtime.device.download_later(address, view.layout)
        event = runtime.timeline.new_event() if reports else None
    if event:
        runtime.timeline.wait(event, report_all=True)
    with runtime.lock:
        runtime.require_usable()
        if not reports:
            runtime.timeline.finish()
        elif runtime.timeline.failed_results.is_logging:
            _require_results(view)
        return values()
