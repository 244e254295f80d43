"""Tells whether another library is capturing a CUDA graph.

A call that waits for the whole GPU invalidates every capture on it. The driver only answers for
one stream at a time, so we ask the libraries about their current streams.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_announced: list[None] = []  # an entry for each thread that is adding a plan to a capture


@contextmanager
def announced() -> Iterator[None]:
    """For a caller that has been given a stream which is being captured, by any library."""
    _announced.append(None)
    try:
        yield
    finally:
        _announced.pop()


def is_under_way() -> bool:
    """It neither imports a library nor makes one start CUDA."""
    if _announced:
        return True
    # Either may be only partly imported, by another thread.
    torch, cupy = (getattr(sys.modules.get(name), "cuda", None) for name in ("torch", "cupy"))
    if torch and torch.is_initialized() and torch.is_current_stream_capturing():
        return True
    stream = cupy and cupy.get_current_stream()
    return bool(stream and stream.ptr and stream.is_capturing())
