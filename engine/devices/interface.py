"""What the engine needs from a device. A device runs all that it is given in order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from threading import RLock
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import ArgumentError, Error, host_allocation
from cuelist.engine.finalizers import Releases
from cuelist.engine.ir.chain import Chain
from cuelist.engine.ir.launch import KernelSource, LibraryPlanKey
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout

DeviceEvent: TypeAlias = Any  # a CUDA event, or its like on the CPU
# Iterating over this makes the calls that start some work, and yields the status of each.
Start: TypeAlias = Iterator[Any]


class Report(NamedTuple):
    """The first error in some work, and a bit for each site that had one: see `Chain.sites`.

    `failed_sites` is None if the work broke off, so that none of its results can be trusted.
    """

    error: Error
    failed_sites: int | None


class Runnable(ABC):
    """A schedule with its addresses and scalars filled in."""

    may_fail: bool  # whether it can report an error, which waits must then look for
    sites: Mapping[int, int] | None = None  # of a chain: the site of each step that may fail
    is_brief: bool = False  # whether one run surely ends within microseconds
    # For brief work that cannot fail and has become a graph: the one call that starts it.
    brief_start: Callable[[], Any] | None = None
    queue_entries: int = 1  # how many entries of the device's queue the latest `Start` takes
    overlap_seconds: float = 0.0  # about how long one run takes, if `ready_overlapping` pays

    @abstractmethod
    def ready(self, repeat: int) -> Start:
        """Returns the calls that start `repeat` runs. Nothing starts until they are iterated.

        The iterator must run no Python code. It can then be resumed after Ctrl-C, so that the work
        starts whole.
        """

    def ready_overlapping(self) -> Start:
        """Like `ready(1)`, for a run that directly follows one of its own and may overlap it."""
        return self.ready(1)

    def optimize_for_replay(self) -> None:  # noqa: B027 (the CPU has nothing to build)
        """Pays once to make every later start cheaper."""

    def start_on(self, stream: int) -> None:
        """Starts one run on another library's stream. The work must have only kernels."""
        raise NotImplementedError

    def add_to_capture(self, stream: int) -> None:
        """Makes the work part of the graph that another library is capturing on `stream`."""
        raise NotImplementedError

    def ready_timed(self) -> tuple[Start, list[DeviceEvent]]:
        """Like `ready(1)`, but with a timed device event between launches, to profile a plan."""
        raise NotImplementedError


class Executable(ABC):
    """A schedule with its kernels compiled and loaded."""

    @abstractmethod
    def bind(self, addresses: Sequence[int], scalars: bytes) -> Runnable:
        """`addresses` follow `Schedule.bound_slots`, with the arena's last."""


class Device(ABC):
    label: str
    name: str
    target: Target
    capacity: int
    dlpack_device: tuple[int, int]
    dlpack_stream: int | None = None
    runs_cuda_source: bool

    def __init__(self) -> None:
        # Finalizers append here. Each call is made once all earlier work is complete.
        self.releases = Releases()
        # Once set, this makes the error that every later call raises.
        self.refusal: Callable[[], Error] | None = None

    def current(self) -> AbstractContextManager[object]:
        """Inside this context no other GPU is current. Afterwards the caller's GPU is again."""
        return nullcontext()

    def new_lock(self) -> AbstractContextManager[object]:
        """A re-entrant lock, whose holder is inside `current`."""
        return RLock()

    def make_current(self) -> None:  # noqa: B027 (the CPU has nothing to do)
        """Makes this the device that other libraries find on this thread."""

    @abstractmethod
    def allocate(self, nbytes: int) -> int | None:
        """An address aligned to 256 bytes, or None if memory has run out."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def free_later(self, address: int) -> None:
        """Frees exported memory after `close`. Safe to call from a finalizer."""

    @abstractmethod
    def upload(self, address: int, values: Array) -> None:
        """Copies contiguous `values` after earlier work. The caller may change them at once."""

    @abstractmethod
    def download(self, address: int, values: Array) -> None:
        """Fills contiguous `values`, once the caller has waited for their writer."""

    def download_later(self, address: int, layout: Layout) -> Callable[[], Array]:
        """A call that gives the contiguous values at `address`, once the caller has waited for
        their writer. The copy may be queued now, behind that.
        """

        def download() -> Array:
            with host_allocation():
                values = np.empty(layout.shape, layout.dtype)
            if values.size:
                self.download(address, values)
            return values

        return download

    @abstractmethod
    def load(self, schedule: Schedule) -> Executable: ...

    @abstractmethod
    def load_chain(self, chain: Chain) -> Executable: ...

    def relocatable(self, executable: Executable) -> Executable | None:
        """Wraps an executable for a caller that starts it with `start_on`, on changing addresses.

        It returns None if the executable cannot start on another library's stream.
        """
        return None

    def kernel_limits(self, source: KernelSource) -> tuple[int, int]:
        """The most threads, and bytes of dynamic shared memory, that a block of it may have.

        A device that runs no kernels answers as the largest GPU would.
        """
        return 1024, self.target.shared_bytes

    def work_bytes(self, key: LibraryPlanKey) -> int:
        """The scratch memory that a library needs for this plan. The caller holds the lock.

        It raises if the library is missing or refuses the plan. The CPU calls no such library.
        """
        return 0

    def check_raised(self, error: BaseException) -> None:  # noqa: B027 (as for `work_bytes`)
        """Raises an error of ours if `error`, which came out of a `Start`, is a library's."""

    @abstractmethod
    def check(self, outcome: Any) -> None:
        """Raises if a result from a `Start` tells of a failure."""

    @abstractmethod
    def record_event(self, timed: bool = False) -> DeviceEvent:
        """An event that is reached when the work started so far has ended."""

    @abstractmethod
    def reached(self, device_event: DeviceEvent | None, patience: float) -> bool:
        """Whether work up to `device_event` (None: all of it) ends within `patience` seconds."""

    def goes_idle_soon(self) -> bool:
        """Waits briefly for all work to end, more cheaply than `reached`, and says if it did.

        Call it once for each wait.
        """
        return False

    @abstractmethod
    def elapsed_ms(self, start: DeviceEvent, end: DeviceEvent) -> float: ...

    @abstractmethod
    def collect_failure(self) -> Callable[[], Report | None]:
        """Returns a call that, once the work started so far has ended, tells whether it failed."""

    def is_captured(self, stream: int) -> bool:
        """Whether another library is capturing `stream`. It makes this device current."""
        return False

    def joining(self, stream: int) -> AbstractContextManager[bool]:
        """Work started inside runs after what is on `stream`, and `stream` goes on after it.

        It gives whether `stream` is being captured. Then nothing is ordered with it.
        """
        raise ArgumentError(f"An engine on {self.label} has no CUDA streams; got stream={stream}.")

    @abstractmethod
    def hand_over(self, stream: int | None) -> bool:
        """Makes a DLPack consumer's stream wait for our work. False if the host must wait."""

    @abstractmethod
    def await_consumers(self) -> None:
        """Waits for what other libraries still run on memory that we exported."""

    @abstractmethod
    def abandon_work(self) -> None:
        """Makes it safe for the process to exit with work in flight."""

    @abstractmethod
    def close(self) -> None:
        """Stops taking work."""
