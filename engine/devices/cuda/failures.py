"""Brings reports of bad indices from the GPU to the host, one report for each submission."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda import control
from cuelist.engine.devices.cuda.arguments import REPORT_BYTES
from cuelist.engine.devices.cuda.driver import Context
from cuelist.engine.devices.cuda.modules import modules_of
from cuelist.engine.devices.interface import Report
from cuelist.engine.errors import reported_failure
from cuelist.engine.ir.chain import SITE_COUNT
from cuelist.engine.limits import MAX_IN_FLIGHT

WARP = 32
SLOTS = 4 * MAX_IN_FLIGHT  # a slot is read long before its turn comes again


class Failures:
    """Kernels always report at `address`. A later launch moves those reports to the host."""

    def __init__(self, context: Context, stream: Any) -> None:
        self._context, self._stream = context, stream
        self._kernel = modules_of(context).load([control.COLLECT_FAILURE])[control.COLLECT_FAILURE]
        context.enter()
        self.address = int(context.checked(cu.cuMemAlloc(REPORT_BYTES * SITE_COUNT)))
        context.checked(
            cu.cuMemsetD32Async(self.address, 0, REPORT_BYTES // 4 * SITE_COUNT, stream)
        )
        mapped = cu.CU_MEMHOSTALLOC_DEVICEMAP
        self._slots = int(context.checked(cu.cuMemHostAlloc(REPORT_BYTES * SLOTS, mapped)))
        self._next = 0

    def collect(self) -> Callable[[], Report | None]:
        self._context.enter()
        slot = self._slots + REPORT_BYTES * self._next
        self._next = (self._next + 1) % SLOTS
        table = control.parameter_table(self.address, slot)
        function, parameters = self._kernel.function, ctypes.addressof(table)
        result = cu.cuLaunchKernel(function, 1, 1, 1, WARP, 1, 1, 0, self._stream, parameters, 0)
        self._context.checked(result)
        return partial(self._read, slot)

    def close(self) -> None:
        slots, self._slots = self._slots, 0
        cu.cuMemFree(self.address)
        cu.cuMemFreeHost(slots)

    def _read(self, slot: int) -> Report | None:
        if not self._slots:
            return None
        sites, index, extent = (ctypes.c_int64 * (REPORT_BYTES // 8)).from_address(slot)
        return Report(reported_failure(index, extent), sites) if sites else None
