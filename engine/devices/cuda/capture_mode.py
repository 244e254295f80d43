"""Lets this thread allocate, load and wait while another library captures a graph."""

from collections.abc import Iterator
from contextlib import contextmanager

from cuda.bindings import driver as cu

RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


@contextmanager
def relaxed() -> Iterator[None]:
    """By default such calls invalidate a capture, even if they concern only our own stream."""
    status, mode = cu.cuThreadExchangeStreamCaptureMode(RELAXED)
    try:
        yield
    finally:
        if not status:
            cu.cuThreadExchangeStreamCaptureMode(mode)
