"""An engine's stream, with the graphs, events and words of memory that its launches use."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda.capture_mode import relaxed
from cuelist.engine.devices.cuda.completion_flag import CompletionFlag
from cuelist.engine.devices.cuda.driver import Context
from cuelist.engine.devices.cuda.failures import Failures
from cuelist.engine.devices.cuda.library_plans import LibraryPlans
from cuelist.engine.devices.cuda.modules import modules_of
from cuelist.engine.devices.cuda.staging import Staging
from cuelist.engine.finalizers import Lease, Releases
from cuelist.engine.ir.launch import Dim3

MAX_LAUNCH_CONFIGS = 2048

_STARTS_EARLY = cu.CUlaunchAttribute()
_STARTS_EARLY.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_STARTS_EARLY.value.programmaticStreamSerializationAllowed = 1


def _launch_config(
    stream: int, grid: Dim3, block: Dim3, shared_bytes: int, starts_early: bool
) -> Any:
    config = cu.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = grid
    config.blockDimX, config.blockDimY, config.blockDimZ = block
    config.sharedMemBytes, config.hStream = shared_bytes, stream
    if starts_early:
        config.attrs, config.numAttrs = [_STARTS_EARLY], 1
    return config


class CudaEvent:
    def __init__(self, handle: Any) -> None:
        self.handle = handle


class Stream:
    """Each call in `releases` is made once all earlier work is complete."""

    def __init__(self, context: Context, releases: Releases) -> None:
        self.context = context
        self.releases = releases
        self.modules = modules_of(context)
        self.library_plans = LibraryPlans(context, releases)
        self.completion_flag: CompletionFlag
        self.staging: Staging
        try:
            self.handle, self.completion_flag, self.staging = context.spare_streams.pop()
        except IndexError:
            flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            self.handle = context.checked(cu.cuStreamCreate(flags))
            word = context.checked(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
            self.completion_flag = CompletionFlag(self.handle, int(word))
            self.staging = Staging(context, self.handle)
        self._graphs: dict[int, tuple[Any, Sequence[object]]] = {}
        self._graph_keys = itertools.count()
        self.launch_config = lru_cache(MAX_LAUNCH_CONFIGS)(_launch_config)

    @cached_property
    def failures(self) -> Failures:
        return Failures(self.context, self.handle)

    @cached_property
    @relaxed()
    def counter(self) -> int:
        """The address at which a repeated plan counts its replays down."""
        return int(self.context.checked(cu.cuMemAlloc(4)))

    def own_graph(self, graph: Any, needs: Sequence[object]) -> Callable[[], None]:
        """Returns the call that destroys `graph`, which closing the stream does too.

        The objects that it `needs` are kept alive until then.
        """
        key = next(self._graph_keys)  # the driver reuses its handles
        self._graphs[key] = graph, needs
        return partial(self._destroy_graph, key)

    @relaxed()
    def _destroy_graph(self, key: int) -> None:
        if owned := self._graphs.pop(key, None):
            cu.cuGraphExecDestroy(owned[0])

    def new_event(self, timed: bool) -> CudaEvent:
        spares = self.context.spare_events[timed]
        try:
            handle = spares.pop().value
        except IndexError:
            self.context.enter()
            flags = 0 if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
            handle = self.context.checked(cu.cuEventCreate(flags))
        event = CudaEvent(handle)
        lease = Lease(event, spares.append)
        lease.value, self.context.event_leases[id(handle)] = handle, lease
        return event

    def close(self) -> None:
        for key in list(self._graphs):
            self._destroy_graph(key)
        self.library_plans.close()
        if "failures" in vars(self):
            self.failures.close()
        if "counter" in vars(self):
            cu.cuMemFree(self.counter)
        self.context.spare_streams.append((self.handle, self.completion_flag, self.staging))
