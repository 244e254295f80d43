"""Lets this thread allocate, load and wait while another library captures a graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from cuda.bindings import driver as cu

RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

# A call that waits for the whole GPU fails while any stream is being captured, whatever the mode.
# We hold this lock for such calls, and while we capture a library's call.
capture_lock = RLock()


@contextmanager
def relaxed() -> Iterator[None]:
    """By default such calls invalidate a capture, even if they concern only our own stream."""
    status, mode = cu.cuThreadExchangeStreamCaptureMode(RELAXED)
    try:
        yield
    finally:
        if not status:
            cu.cuThreadExchangeStreamCaptureMode(mode)
