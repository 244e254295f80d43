"""An engine's stream, with the graphs, events and words of memory that its launches use."""

import itertools
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda.completion_flag import CompletionFlag
from cuelist.engine.devices.cuda.driver import Context
from cuelist.engine.devices.cuda.failures import Failures
from cuelist.engine.devices.cuda.modules import modules_of


class CudaEvent:
    def __init__(self, handle: Any, spares: list[Any]) -> None:
        self.handle = handle
        self._spares = spares

    def __del__(self) -> None:
        self._spares.append(self.handle)


class Stream:
    """Each call in `releases` is made once all earlier work is complete."""

    def __init__(self, context: Context, releases: deque[Callable[[], object]]) -> None:
        self.context = context
        self.releases = releases
        self.modules = modules_of(context)
        self.completion_flag: CompletionFlag
        try:
            self.handle, self.completion_flag = context.spare_streams.pop()
        except IndexError:
            flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            self.handle = context.checked(cu.cuStreamCreate(flags))
            word = context.checked(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
            self.completion_flag = CompletionFlag(self.handle, int(word))
        self._graphs: dict[int, Any] = {}
        self._graph_keys = itertools.count()

    @cached_property
    def failures(self) -> Failures:
        return Failures(self.context, self.handle)

    @cached_property
    def counter(self) -> int:
        """The address at which a repeated plan counts its replays down."""
        return int(self.context.checked(cu.cuMemAlloc(4)))

    def own_graph(self, graph: Any) -> Callable[[], None]:
        """Returns the call that destroys `graph`, which closing the stream does too."""
        key = next(self._graph_keys)  # the driver reuses its handles
        self._graphs[key] = graph
        return partial(self._destroy_graph, key)

    def _destroy_graph(self, key: int) -> None:
        if graph := self._graphs.pop(key, None):
            cu.cuGraphExecDestroy(graph)

    def new_event(self, timed: bool) -> CudaEvent:
        spares = self.context.spare_events[timed]
        try:
            return CudaEvent(spares.pop(), spares)
        except IndexError:
            self.context.enter()
            flags = 0 if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
            return CudaEvent(self.context.checked(cu.cuEventCreate(flags)), spares)

    def close(self) -> None:
        for key in list(self._graphs):
            self._destroy_graph(key)
        if "failures" in vars(self):
            self.failures.close()
        if "counter" in vars(self):
            cu.cuMemFree(self.counter)
        self.context.spare_streams.append((self.handle, self.completion_flag))
