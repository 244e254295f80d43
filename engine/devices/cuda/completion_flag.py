"""Learns that a stream has run dry by watching the host's memory.

Asking the driver takes nearly 2 microseconds a time, which is a fifth of a small product's replay.
"""

import ctypes
import itertools
from typing import Any

from cuda.bindings import driver as cu

POLLS = range(2500)  # about 100 microseconds, during which other threads wait for the interpreter


class CompletionFlag:
    """A word of pinned memory that one stream writes to. Both are reused, and never freed."""

    def __init__(self, stream: Any, address: int) -> None:
        self._stream, self._address = stream, cu.CUdeviceptr(address)
        self._word = ctypes.c_uint32.from_address(address)
        self._word.value = 0
        self._numbers = itertools.count(1)

    def is_set_soon(self) -> bool:
        """Whether the work started so far is seen to end. False only means: ask the driver."""
        number, word = next(self._numbers) % 2**31 + 1, self._word
        if not cu.cuStreamWriteValue32(self._stream, self._address, number, 0)[0]:
            for _ in POLLS:
                if word.value == number:
                    return True
        return False
