"""The driver, and the state that all engines on one GPU share."""

from __future__ import annotations

import os
import threading
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

from cuda.bindings import driver as cu

from cuelist.engine.devices import foreign_capture
from cuelist.engine.devices.cuda.capture_mode import relaxed
from cuelist.engine.devices.interface import Device
from cuelist.engine.errors import FORK_ADVICE, DeviceError, Error, OutOfMemoryError, StateError
from cuelist.engine.ir.target import Target

# Graphs with loops and dependent launches need CUDA 12.4.
OLDEST_DRIVER, OLDEST_SERIES = (13000, 580) if cu.CUDA_VERSION >= 13000 else (12040, 550)
Status = cu.CUresult

# After one of these, every call in the process fails.
_FATAL = {
    getattr(Status, f"CUDA_ERROR_{name}")
    for name in (
        *("ILLEGAL_ADDRESS", "LAUNCH_TIMEOUT", "ASSERT", "HARDWARE_STACK_ERROR", "LAUNCH_FAILED"),
        *("ILLEGAL_INSTRUCTION", "MISALIGNED_ADDRESS", "INVALID_ADDRESS_SPACE", "INVALID_PC"),
        *("ECC_UNCORRECTABLE", "CONTAINED", "MPS_CLIENT_TERMINATED", "TENSOR_MEMORY_LEAK"),
        "EXTERNAL_DEVICE",
    )
}


class _ThisThread(threading.local):
    context: Context | None = None


this_thread = _ThisThread()
_contexts: dict[int, Context] = {}
_contexts_lock = threading.Lock()
_started_in_process: list[int] = []


def start() -> int:
    """Starts the driver, and returns the number of GPUs."""
    if _started_in_process and _started_in_process[0] != os.getpid():
        raise StateError(FORK_ADVICE)
    try:
        (status,) = cu.cuInit(0)
    except RuntimeError:
        raise DeviceError("No NVIDIA driver is installed.", "DEVICE_NOT_FOUND") from None
    if status == Status.CUDA_ERROR_NO_DEVICE:
        raise DeviceError("The NVIDIA driver sees no GPU.", "DEVICE_NOT_FOUND")
    if status:
        raise DeviceError(f"The NVIDIA driver did not start: {_describe(status)}.")
    _started_in_process[:] = [os.getpid()]
    if (version := cu.cuDriverGetVersion()[1]) < OLDEST_DRIVER:
        raise DeviceError(
            f"The NVIDIA driver supports CUDA {format_version(version)}, which is too old. "
            f"These CUDA bindings need driver {OLDEST_SERIES} or newer."
        )
    return int(cu.cuDeviceGetCount()[1])


def format_version(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def describe_gpu(ordinal: int) -> tuple[str, Target, int]:
    """The name, the target and the bytes of memory."""
    _, device = cu.cuDeviceGet(ordinal)

    def attribute(name: str) -> int:
        key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(cu.cuDeviceGetAttribute(key, device)[1])

    target = Target(
        attribute("COMPUTE_CAPABILITY_MAJOR") * 10 + attribute("COMPUTE_CAPABILITY_MINOR"),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )
    name = cu.cuDeviceGetName(256, device)[1].split(b"\0")[0].decode()
    return name, target, int(cu.cuDeviceTotalMem(device)[1])


def context_for(ordinal: int) -> Context:
    count = start()
    if ordinal >= count:
        raise DeviceError(
            f"There is no cuda:{ordinal}; this process sees {count} GPUs.", "DEVICE_NOT_FOUND"
        )
    with _contexts_lock:
        if ordinal not in _contexts:
            _contexts[ordinal] = Context(ordinal)
        return _contexts[ordinal]


class Context:
    """A GPU's primary context, which PyTorch and CuPy use too.

    Streams and events are reused, never destroyed, as another thread may still be polling one.
    """

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.name, self.target, self.capacity = describe_gpu(ordinal)
        self.devices: WeakSet[Device] = WeakSet()
        self.fault = ""
        self.spare_streams: list[Any] = []
        self.spare_events: dict[bool, list[Any]] = {False: [], True: []}
        self.event_leases: dict[int, Any] = {}
        self.orphaned_memory: deque[int] = deque()
        status, self.handle = cu.cuDevicePrimaryCtxRetain(cu.cuDeviceGet(ordinal)[1])
        if status:
            raise DeviceError(f"{self.name} gave no context: {_describe(status)}.")

    def enter(self) -> None:
        """Makes the context current in this thread."""
        if self.fault:
            raise DeviceError(self.fault)
        self.checked(cu.cuCtxSetCurrent(self.handle))
        this_thread.context = self

    def checked(self, result: tuple[Any, ...]) -> Any:
        """The value that a driver call gave after its status."""
        if result[0]:
            raise self.error_for(result[0])
        return result[-1]

    def error_for(self, status: Any) -> Error:
        if status in _FATAL and not self.fault:
            self.fault = (
                f"A kernel faulted on cuda:{self.ordinal}: {_describe(status)}. "
                "CUDA cannot recover from that: restart the process."
            )
            for device in list(self.devices):
                device.refusal = partial(DeviceError, self.fault)
        if self.fault:
            return DeviceError(self.fault)
        if status == Status.CUDA_ERROR_OUT_OF_MEMORY:
            return OutOfMemoryError(f"The driver has run out of memory on cuda:{self.ordinal}.")
        return DeviceError(f"The CUDA driver reports {_describe(status)}.")

    @relaxed()
    def free_orphans(self) -> None:
        """Frees exported memory that outlived its engine, and that has since been let go."""
        with suppress(IndexError):  # another engine's thread may take the last
            while self.orphaned_memory and not foreign_capture.is_under_way():
                cu.cuMemFree(self.orphaned_memory.pop())


def _describe(status: Any) -> str:
    return f"{status.name} ({cu.cuGetErrorString(status)[1].decode()})"
