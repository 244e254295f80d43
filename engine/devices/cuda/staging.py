"""Pinned memory through which values travel, so that a copy is queued like any other work."""

import ctypes
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda.capture_mode import relaxed
from cuelist.engine.devices.cuda.driver import Context
from cuelist.engine.devices.host_memory import unowned_array_at
from cuelist.engine.devices.interface import Device, DeviceEvent
from cuelist.engine.dtypes import Array
from cuelist.engine.layout import Layout, round_up

BLOCK_BYTES, MAX_BLOCKS = 1 << 20, 8  # with so much on its way to the GPU, an upload waits
SMALL_DOWNLOAD_BYTES = 64 << 10


class Staging:
    """It belongs to one stream. Like the stream it is reused by later engines, and never freed."""

    def __init__(self, context: Context, stream: Any) -> None:
        self._context, self._stream = context, stream
        self._block, self._used = 0, BLOCK_BYTES
        self._in_flight: deque[tuple[int, DeviceEvent]] = deque()
        self._last_download: object = None

    def upload(self, device: Device, address: int, values: Array) -> None:
        source, nbytes = values.ctypes.data, values.nbytes
        for start in range(0, nbytes, BLOCK_BYTES):
            count = min(BLOCK_BYTES, nbytes - start)
            if self._used + count > BLOCK_BYTES:
                self._take_block(device)
            staged, self._used = self._block + self._used, self._used + round_up(count, 64)
            ctypes.memmove(staged, source + start, count)
            device.check(cu.cuMemcpyHtoDAsync(address + start, staged, count, self._stream))

    def download_later(
        self, device: Device, address: int, layout: Layout, nbytes: int
    ) -> Callable[[], Array]:
        """The wait for the work then covers the copy too, which saves a second trip to the GPU."""
        staged, self._last_download = self._download_block, (ticket := object())
        device.check(cu.cuMemcpyDtoHAsync(staged, address, nbytes, self._stream))

        def values() -> Array:
            if self._last_download is ticket:
                return unowned_array_at(staged, layout).copy()
            return Device.download_later(device, address, layout)()  # another thread took the block

        return values

    @cached_property
    def _download_block(self) -> int:
        return self._allocate(SMALL_DOWNLOAD_BYTES)

    def _take_block(self, device: Device) -> None:
        """Leaves the current block to its copies, and takes the oldest whose copies have ended."""
        in_flight = self._in_flight
        if self._block:
            full, self._block, self._used = self._block, 0, BLOCK_BYTES
            in_flight.append((full, device.record_event()))
        if len(in_flight) < MAX_BLOCKS and not (in_flight and device.reached(in_flight[0][1], 0.0)):
            self._block = self._allocate(BLOCK_BYTES)
        else:
            while not device.reached(in_flight[0][1], 1.0):
                pass
            self._block, _ = in_flight.popleft()
        self._used = 0

    @relaxed()
    def _allocate(self, nbytes: int) -> int:
        return int(self._context.checked(cu.cuMemHostAlloc(nbytes, 0)))
