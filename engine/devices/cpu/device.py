"""The CPU as a device."""

import ctypes
import os
import platform
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cuelist.engine.devices.cpu.executable import HostChain, HostExecutable
from cuelist.engine.devices.cpu.worker import HostEvent, Worker
from cuelist.engine.devices.interface import Device, DeviceEvent, Report
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.chain import Chain
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import CPU
from cuelist.engine.layout import round_up

ALIGNMENT = 256
DLPACK_CPU = 1


@cache
def processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    match = listing.exists() and re.search(r"model name\s*: (.+)", listing.read_text())
    return match[1] if match else f"{platform.machine()} CPU"


def host_memory_bytes() -> int:
    """Windows has no `sysconf`, and needs no bound here: it refuses what it cannot back."""
    if not hasattr(os, "sysconf"):
        return 1 << 46
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class CpuDevice(Device):
    label = "cpu"
    target = CPU
    runs_cuda_source = False
    dlpack_device = (DLPACK_CPU, 0)

    def __init__(self) -> None:
        super().__init__()
        self.name = processor_name()
        self.capacity = host_memory_bytes()
        self._blocks: dict[int, Array] = {}
        self._allocated = 0
        self._worker = Worker()

    def allocate(self, nbytes: int) -> int | None:
        # The system promises more than it has, and kills the process that takes it up on that.
        if self._allocated + nbytes > self.capacity:
            return None
        try:
            block = np.empty(nbytes + ALIGNMENT, np.uint8)
        except MemoryError:
            return None
        address = round_up(block.ctypes.data, ALIGNMENT)
        self._blocks[address] = block
        self._allocated += nbytes
        return address

    def free(self, address: int) -> None:
        self._allocated -= self._blocks.pop(address).size - ALIGNMENT

    free_later = free

    def upload(self, address: int, values: Array) -> None:
        if self._worker.jobs.empty() and self.reached(None, 0.001):
            ctypes.memmove(address, values.ctypes.data, values.nbytes)
        else:
            self._worker.jobs.put(partial(ctypes.memmove, address, values.tobytes(), values.nbytes))

    def download(self, address: int, values: Array) -> None:
        while not self.reached(None, 0.02):
            pass
        ctypes.memmove(values.ctypes.data, address, values.nbytes)

    def load(self, schedule: Schedule) -> HostExecutable:
        return HostExecutable(schedule, self._worker)

    def load_chain(self, chain: Chain) -> HostChain:
        return HostChain(chain, self._worker)

    def check(self, outcome: Any) -> None:
        """Queueing a job cannot fail."""

    def record_event(self, timed: bool = False) -> HostEvent:
        device_event = HostEvent()
        self._worker.jobs.put(device_event)
        return device_event

    def reached(self, device_event: DeviceEvent | None, patience: float) -> bool:
        return self._worker.is_abandoned or (device_event or self.record_event()).wait(patience)

    def elapsed_ms(self, start: DeviceEvent, end: DeviceEvent) -> float:
        return float(end.time - start.time) * 1e3

    def collect_failure(self) -> Callable[[], Report | None]:
        worker, found = self._worker, []

        def collect() -> None:
            found.append(worker.failure)
            worker.failure = None

        worker.jobs.put(collect)
        return found.pop

    def hand_over(self, stream: int | None) -> bool:
        return False

    def await_consumers(self) -> None:
        """A consumer on the CPU has no queue of its own."""

    def abandon_work(self) -> None:
        # The job in hand must end first: the interpreter is about to free its arrays.
        self._worker.is_abandoned = True
        self._worker.stop()

    def close(self) -> None:
        self.abandon_work()
