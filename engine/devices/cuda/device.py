"""A GPU as a device: one stream in the primary context."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from time import perf_counter, sleep
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda import compiler
from cuelist.engine.devices.cuda.completion_flag import Bell
from cuelist.engine.devices.cuda.driver import Status, context_for, this_thread
from cuelist.engine.devices.cuda.executable import CudaExecutable
from cuelist.engine.devices.cuda.failures import Failures
from cuelist.engine.devices.cuda.modules import modules_of
from cuelist.engine.devices.interface import Device, Marker
from cuelist.engine.dtypes import Array
from cuelist.engine.errors import ArgumentError, DeviceError, Error
from cuelist.engine.ir.launch import KernelSource
from cuelist.engine.passes.pipeline import Schedule

DLPACK_CUDA = 2
INLINE_UPLOAD_BYTES = 64 << 10  # so little is copied again on the host, rather than waited for

# A blocking wait ignores Ctrl-C, so waits poll. They sleep once a nap is small beside the wait.
SPIN_SECONDS = 0.004
NAP_SECONDS = 0.00005

_NOT_READY = Status.CUDA_ERROR_NOT_READY


class CudaMarker:
    def __init__(self, event: Any, spares: list[Any]) -> None:
        self.event = event
        self._spares = spares

    def __del__(self) -> None:
        self._spares.append(self.event)


class CudaDevice(Device):
    def __init__(self, ordinal: int) -> None:
        super().__init__()
        self.context = context = context_for(ordinal)
        self.label, self.dlpack_device = f"cuda:{ordinal}", (DLPACK_CUDA, ordinal)
        self.name, self.target, self.capacity = context.name, context.target, context.capacity
        if not compiler.supports(self.target.capability):
            raise DeviceError(
                f"NVRTC {'.'.join(map(str, compiler.version()))} cannot compile for {self.name}, "
                f"of compute capability {self.target.capability / 10}. The oldest is 7.5."
            )
        context.enter()
        context.free_orphans()
        self._bell: Bell
        try:
            self.stream, self._bell = context.spare_streams.pop()
        except IndexError:
            self.stream = context.checked(
                cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
            )
            word = context.checked(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
            self._bell = Bell(self.stream, int(word))
        self.dlpack_stream = int(self.stream)
        self.modules = modules_of(context)
        self._graphs: dict[int, Any] = {}
        self._graph_keys = itertools.count()
        self._has_exported = False
        self._uploads: deque[tuple[CudaMarker, Array]] = deque()
        context.devices.add(self)

    @cached_property
    def failures(self) -> Failures:
        return Failures(self.context, self.stream)

    @cached_property
    def counter(self) -> int:
        """The address at which a repeated plan counts its replays down."""
        return int(self.context.checked(cu.cuMemAlloc(4)))

    def allocate(self, nbytes: int) -> int | None:
        self.context.enter()
        self.context.free_orphans()
        result = cu.cuMemAlloc(nbytes)
        is_full = result[0] == Status.CUDA_ERROR_OUT_OF_MEMORY
        return None if is_full else int(self.context.checked(result))

    def free(self, address: int) -> None:
        cu.cuCtxSetCurrent(self.context.handle)
        this_thread.context = self.context
        cu.cuMemFree(address)  # it fails only after a fault, which has been reported

    def free_later(self, address: int) -> None:
        self.context.orphaned_memory.append(address)

    def upload(self, address: int, values: Array) -> None:
        context, nbytes = self.context, values.nbytes
        context.enter()
        if nbytes <= INLINE_UPLOAD_BYTES:
            while self._uploads and self.reached(self._uploads[0][0], 0.0):
                self._uploads.popleft()
            # The driver may read even pageable memory later, so the snapshot is kept until then.
            snapshot = values.copy()
            context.checked(
                cu.cuMemcpyHtoDAsync(address, snapshot.ctypes.data, nbytes, self.stream)
            )
            self._uploads.append((self.mark(), snapshot))
            return
        self._drain()
        context.checked(cu.cuMemcpyHtoDAsync(address, values.ctypes.data, nbytes, self.stream))
        context.checked(cu.cuStreamSynchronize(self.stream))

    def download(self, address: int, values: Array) -> None:
        context = self.context
        context.enter()
        self._drain()
        context.checked(
            cu.cuMemcpyDtoHAsync(values.ctypes.data, address, values.nbytes, self.stream)
        )
        context.checked(cu.cuStreamSynchronize(self.stream))

    def load(self, schedule: Schedule) -> CudaExecutable:
        return CudaExecutable(self, schedule)

    def kernel_limits(self, source: KernelSource) -> tuple[int, int]:
        kernel = self.modules.load([source])[source]
        return kernel.most_threads, kernel.most_shared_bytes

    def check(self, outcome: Any) -> None:
        if outcome and outcome[0]:
            raise self.context.error_for(outcome[0])

    def own_graph(self, graph: Any) -> Callable[[], None]:
        """Returns the call that destroys `graph`, which closing the device does too."""
        key = next(self._graph_keys)  # the driver reuses its handles
        self._graphs[key] = graph
        return partial(self._destroy_graph, key)

    def _destroy_graph(self, key: int) -> None:
        if graph := self._graphs.pop(key, None):
            cu.cuGraphExecDestroy(graph)

    def new_marker(self, timed: bool) -> CudaMarker:
        spares = self.context.spare_events[timed]
        try:
            return CudaMarker(spares.pop(), spares)
        except IndexError:
            self.context.enter()
            flags = 0 if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
            return CudaMarker(self.context.checked(cu.cuEventCreate(flags)), spares)

    def mark(self, timed: bool = False) -> CudaMarker:
        if this_thread.context is not self.context:
            self.context.enter()
        marker = self.new_marker(timed)
        self.check(cu.cuEventRecord(marker.event, self.stream))
        return marker

    def goes_idle_soon(self) -> bool:
        if this_thread.context is not self.context:
            self.context.enter()
        return self._bell.rings_soon()

    def reached(self, marker: Marker | None, patience: float) -> bool:
        if this_thread.context is not self.context:
            self.context.enter()
        query, handle = (
            (cu.cuEventQuery, marker.event) if marker else (cu.cuStreamQuery, self.stream)
        )
        began = perf_counter()
        while (status := query(handle)[0]) == _NOT_READY:
            waited = perf_counter() - began
            if waited >= patience:
                return False
            if waited > SPIN_SECONDS:
                sleep(NAP_SECONDS)
        if status:
            raise self.context.error_for(status)
        return True

    def elapsed_ms(self, start: Marker, end: Marker) -> float:
        self.context.enter()
        return float(self.context.checked(cu.cuEventElapsedTime(start.event, end.event)))

    def collect_failure(self) -> Callable[[], Error | None]:
        return self.failures.collect()

    def hand_over(self, stream: int | None) -> bool:
        if stream is not None and (not isinstance(stream, int) or stream < -1):
            raise ArgumentError(
                f"stream is None, -1, or the handle of a CUDA stream; got {stream!r}."
            )
        self._has_exported = True
        if stream not in (-1, self.dlpack_stream):
            marker = self.mark()
            # None means the legacy default stream, whose handle is 1.
            self.check(cu.cuStreamWaitEvent(cu.CUstream(stream or 1), marker.event, 0))
        return True

    def await_consumers(self) -> None:
        if self._has_exported:
            self.context.enter()
            marker = self.new_marker(timed=False)
            self.check(cu.cuCtxRecordEvent(self.context.handle, marker.event))
            self.check(cu.cuStreamWaitEvent(self.stream, marker.event, 0))

    def abandon_work(self) -> None:
        """The driver stops a process's kernels when it exits."""

    def close(self) -> None:
        self.context.devices.discard(self)
        cu.cuCtxSetCurrent(self.context.handle)
        this_thread.context = self.context
        for key in list(self._graphs):
            self._destroy_graph(key)
        if "failures" in vars(self):
            self.failures.close()
        if "counter" in vars(self):
            cu.cuMemFree(self.counter)
        self._uploads.clear()
        self.context.free_orphans()
        self.context.spare_streams.append((self.stream, self._bell))

    def _drain(self) -> None:
        while not self.reached(None, 1.0):
            pass
