"""What a library must offer to be a launch, and how its call becomes a graph.

Any library will do whose call only queues work on a given stream: it must not allocate or wait. In
a start with no graph it is called on the engine's stream. For a graph it is called on a private
stream that is being captured, and what it queued there becomes a child graph.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from operator import call
from typing import Any, ClassVar, Protocol
from weakref import WeakSet

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda.capture_mode import RELAXED, capture_lock
from cuelist.engine.devices.cuda.driver import Context, Status
from cuelist.engine.errors import DeviceError
from cuelist.engine.finalizers import NoCollections

MAX_CAPTURE_ATTEMPTS = 8

_private_streams: dict[Context, Any] = {}  # whoever holds `capture_lock` may use them


class GraphOwner(Protocol):
    def drop_graphs(self) -> None: ...


class LibraryPlan(ABC):
    """What a library has prepared for calls of one shape. One thread uses it at a time."""

    name: ClassVar[str]  # of the library, as messages spell it
    failure: ClassVar[type[Exception]]  # what the library's bindings raise

    def __init__(self, work_bytes: int, table_bytes: int, destroy: Callable[[], object]) -> None:
        self.work_bytes = work_bytes
        self.table_bytes = table_bytes  # an estimate of the device memory that it holds itself
        self.destroy = destroy  # it does not refer to this object, so it can be called after it
        self.graph_owners: WeakSet[GraphOwner] = WeakSet()

    @abstractmethod
    def calls(self, stream: int, words: Sequence[int]) -> list[Callable[[], None]]:
        """Returns the calls that queue one run on `stream`.

        `words` has the addresses of the operands, that of the work area, and the call's options.
        The calls must run no Python code, so that Ctrl-C cannot come between them.
        """


def capture(context: Context, plan: LibraryPlan, words: Sequence[int]) -> Any:
    """Returns a new graph of one run of `plan`. The caller destroys it.

    The capture is in relaxed mode, which leaves other threads free to allocate and launch. One of
    another library can still break it by waiting for the whole GPU, and then it is made again.
    """
    with capture_lock, NoCollections():  # a finalizer might make such a call in this thread
        if context not in _private_streams:
            flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            _private_streams[context] = context.checked(cu.cuStreamCreate(flags))
        stream = _private_streams[context]
        for _ in range(MAX_CAPTURE_ATTEMPTS):
            if (graph := _try_to_capture(context, plan, words, stream)) is not None:
                return graph
    raise DeviceError(
        f"A call to {plan.name} could not be captured: other threads kept waiting for the whole "
        "GPU meanwhile. Have them wait for their own streams instead."
    )


def _try_to_capture(context: Context, plan: LibraryPlan, words: Sequence[int], stream: Any) -> Any:
    """Returns the graph, or None if the capture was broken."""
    calls, failure = plan.calls(int(stream), words), None
    try:
        context.checked(cu.cuStreamBeginCapture(stream, RELAXED))
        deque(map(call, calls), maxlen=0)
    except plan.failure as error:
        failure = str(error)
    finally:
        ended = cu.cuStreamEndCapture(stream)
    if ended[0] == Status.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
        return None
    graph = context.checked(ended)
    if failure is not None:
        cu.cuGraphDestroy(graph)
        raise DeviceError(f"{plan.name} failed: {failure}.")
    return graph
