"""A GPU as a device: one stream in the primary context."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from threading import RLock
from time import perf_counter, sleep
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices import foreign_capture
from cuelist.engine.devices.cuda import compiler
from cuelist.engine.devices.cuda.capture_mode import RELAXED, capture_lock, relaxed
from cuelist.engine.devices.cuda.driver import Status, context_for, start, this_thread
from cuelist.engine.devices.cuda.executable import CudaExecutable, KernelLaunch
from cuelist.engine.devices.cuda.loading import Loader
from cuelist.engine.devices.cuda.relocation import RelocatableExecutable
from cuelist.engine.devices.cuda.staging import SMALL_DOWNLOAD_BYTES
from cuelist.engine.devices.cuda.stream import CudaEvent, Stream
from cuelist.engine.devices.cuda.switching import Switch
from cuelist.engine.devices.interface import Device, DeviceEvent, Executable, Report
from cuelist.engine.dtypes import Array
from cuelist.engine.errors import ArgumentError, DeviceError
from cuelist.engine.ir.chain import Chain
from cuelist.engine.ir.launch import KernelSource, LibraryPlanKey
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.layout import Layout

DLPACK_CUDA = 2
CALLED_WITHOUT_LOCK = "reached", "goes_idle_soon", "elapsed_ms", "kernel_limits"
CONTEXT_EVENTS = 12050  # the first version of the driver that has them

# A blocking wait ignores Ctrl-C, so waits poll. They sleep once a nap is small beside the wait.
SPIN_SECONDS = 0.004
NAP_SECONDS = 0.00005

_NOT_READY = Status.CUDA_ERROR_NOT_READY


class CudaDevice(Device):
    runs_cuda_source = True

    def __init__(self, ordinal: int) -> None:
        super().__init__()
        self.context = context = context_for(ordinal)
        self.label, self.dlpack_device = f"cuda:{ordinal}", (DLPACK_CUDA, ordinal)
        self.name, self.target, self.capacity = context.name, context.target, context.capacity
        if fault := compiler.why_unsupported(self.target.capability):
            raise DeviceError(f"{self.name} cannot be used. {fault}")
        # With one GPU there is no other to mistake for it, and a switch costs a microsecond or two.
        self._switch = Switch(context) if start() > 1 else None
        with self.current(), relaxed():
            context.enter()
            context.free_orphans()
            self.stream = Stream(context, self.releases)
        for name in CALLED_WITHOUT_LOCK if self._switch else ():
            setattr(self, name, partial(self._switched, getattr(self, name)))
        self._handle = self.stream.handle
        self.dlpack_stream = int(self._handle)
        self._loader = Loader(self.stream)
        self._has_exported = False
        context.devices.add(self)

    def make_current(self) -> None:
        self.context.enter()

    def current(self) -> AbstractContextManager[object]:
        return self._switch or nullcontext()

    def new_lock(self) -> AbstractContextManager[object]:
        return Switch(self.context, RLock()) if self._switch else RLock()

    def _switched(self, method: Callable[..., Any], *arguments: Any) -> Any:
        with self.current():
            return method(*arguments)

    @relaxed()
    def allocate(self, nbytes: int) -> int | None:
        self.context.enter()
        self.context.free_orphans()
        result = cu.cuMemAlloc(nbytes)
        is_full = result[0] == Status.CUDA_ERROR_OUT_OF_MEMORY
        return None if is_full else int(self.context.checked(result))

    @relaxed()
    def free(self, address: int) -> None:
        if foreign_capture.is_under_way():  # freeing waits for the whole GPU
            self.free_later(address)
            return
        cu.cuCtxSetCurrent(self.context.handle)
        this_thread.context = self.context
        cu.cuMemFree(address)  # it fails only after a fault, which has been reported

    def free_later(self, address: int) -> None:
        self.context.orphaned_memory.append(address)

    def upload(self, address: int, values: Array) -> None:
        self.context.enter()
        self.stream.staging.upload(self, address, values)

    def download_later(self, address: int, layout: Layout) -> Callable[[], Array]:
        if not 0 < (nbytes := layout.nbytes) <= SMALL_DOWNLOAD_BYTES:
            return super().download_later(address, layout)
        self.context.enter()
        return self.stream.staging.download_later(self, address, layout, nbytes)

    @relaxed()
    def download(self, address: int, values: Array) -> None:
        context = self.context
        context.enter()
        while not self.reached(None, 1.0):
            pass
        context.checked(
            cu.cuMemcpyDtoHAsync(values.ctypes.data, address, values.nbytes, self._handle)
        )
        context.checked(cu.cuStreamSynchronize(self._handle))

    @relaxed()
    def load(self, schedule: Schedule) -> CudaExecutable:
        return self._loader.schedule(schedule, self.target)

    @relaxed()
    def load_chain(self, chain: Chain) -> CudaExecutable:
        return self._loader.chain(chain, self.target)

    def relocatable(self, executable: Executable) -> Executable | None:
        assert isinstance(executable, CudaExecutable)
        has_only_kernels = all(type(launch) is KernelLaunch for launch in executable.launches)
        return RelocatableExecutable(executable) if has_only_kernels else None

    def kernel_limits(self, source: KernelSource) -> tuple[int, int]:
        kernel = self.stream.modules.load([source])[source]
        return kernel.most_threads, kernel.most_shared_bytes

    def work_bytes(self, key: LibraryPlanKey) -> int:
        return self.stream.library_plans.work_bytes(key)

    def check_raised(self, error: BaseException) -> None:
        if failure := self.stream.library_plans.describe_failure(error):
            # Some results were never written, and nothing says which.
            reason = f"{failure}, so results are lost. Close this engine and open another."
            self.refusal = partial(DeviceError, reason)
            raise self.refusal() from None

    def check(self, outcome: Any) -> None:
        if outcome and outcome[0]:
            raise self.context.error_for(outcome[0])

    def record_event(self, timed: bool = False) -> CudaEvent:
        if this_thread.context is not self.context:
            self.context.enter()
        device_event = self.stream.new_event(timed)
        self.check(cu.cuEventRecord(device_event.handle, self._handle))
        return device_event

    def goes_idle_soon(self) -> bool:
        if this_thread.context is not self.context:
            self.context.enter()
        return self.stream.completion_flag.is_set_soon()

    def reached(self, device_event: DeviceEvent | None, patience: float) -> bool:
        if this_thread.context is not self.context:
            self.context.enter()
        query, handle = (
            (cu.cuEventQuery, device_event.handle)
            if device_event
            else (cu.cuStreamQuery, self._handle)
        )
        began = perf_counter()
        failed, mode = cu.cuThreadExchangeStreamCaptureMode(RELAXED)  # `relaxed`, but quicker
        try:
            while (status := query(handle)[0]) == _NOT_READY:
                waited = perf_counter() - began
                if waited >= patience:
                    return False
                if waited > SPIN_SECONDS:
                    sleep(NAP_SECONDS)
        finally:
            if not failed:
                cu.cuThreadExchangeStreamCaptureMode(mode)
        if status:
            raise self.context.error_for(status)
        return True

    @relaxed()
    def elapsed_ms(self, start: DeviceEvent, end: DeviceEvent) -> float:
        self.context.enter()
        return float(self.context.checked(cu.cuEventElapsedTime(start.handle, end.handle)))

    def collect_failure(self) -> Callable[[], Report | None]:
        return self.stream.failures.collect()

    def hand_over(self, stream: int | None) -> bool:
        if stream is not None and (not isinstance(stream, int) or stream < -1):
            raise ArgumentError(
                f"stream is None, -1, or the handle of a CUDA stream; got {stream!r}."
            )
        self._has_exported = True
        self.context.enter()
        if stream not in (-1, self.dlpack_stream):
            other = cu.CUstream(stream or 1)  # None means the legacy default stream
            status, is_captured = cu.cuStreamIsCapturing(other)
            # A capture cannot wait for work outside it, and may forbid using the legacy stream.
            if status or is_captured:
                return False
            device_event = self.record_event()
            self.check(cu.cuStreamWaitEvent(other, device_event.handle, 0))
        return True

    def is_captured(self, stream: int) -> bool:
        self.context.enter()
        return bool(self.context.checked(cu.cuStreamIsCapturing(stream)))

    @contextmanager
    def joining(self, stream: int) -> Iterator[bool]:
        other = cu.CUstream(stream)
        if self.is_captured(stream):
            with relaxed(), foreign_capture.announced():
                yield True
            return
        self._order(other, self._handle)
        try:
            yield False
        finally:
            self._order(self._handle, other)

    def _order(self, earlier: Any, later: Any) -> None:
        device_event = self.stream.new_event(timed=False)
        self.check(cu.cuEventRecord(device_event.handle, earlier))
        self.check(cu.cuStreamWaitEvent(later, device_event.handle, 0))

    def await_consumers(self) -> None:
        """It would invalidate any capture on this GPU, whatever the mode, so then it does nothing.

        An export is then kept for longer. Closing frees its memory, which waits by itself.
        """
        if self._has_exported and not foreign_capture.is_under_way():
            self.context.enter()
            if cu.cuDriverGetVersion()[1] < CONTEXT_EVENTS:
                with capture_lock:
                    self.check(cu.cuCtxSynchronize())
                return
            device_event = self.stream.new_event(timed=False)
            with capture_lock:
                self.check(cu.cuCtxRecordEvent(self.context.handle, device_event.handle))
            self.check(cu.cuStreamWaitEvent(self._handle, device_event.handle, 0))

    def abandon_work(self) -> None:
        """The driver stops a process's kernels when it exits."""

    @relaxed()
    def close(self) -> None:
        self.context.devices.discard(self)
        cu.cuCtxSetCurrent(self.context.handle)
        this_thread.context = self.context
        self.context.free_orphans()
        self.stream.close()
