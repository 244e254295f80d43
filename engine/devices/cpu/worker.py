"""The thread that does the CPU device's work, in order."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from queue import SimpleQueue
from time import perf_counter
from weakref import WeakSet

import numpy as np

from cuelist.engine.devices.interface import Report
from cuelist.engine.errors import DeviceError, Error, OutOfMemoryError


class HostEvent:
    """A job that notes when the worker reached it."""

    def __init__(self) -> None:
        self.time = 0.0
        self._gate = threading.Lock()
        self._gate.acquire()

    def __call__(self) -> None:
        self.time = perf_counter()
        self._gate.release()

    def wait(self, patience: float) -> bool:
        if not self.time and self._gate.acquire(timeout=patience):
            self._gate.release()
        return bool(self.time)


class Worker:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.failure: Report | None = None
        self.is_abandoned = False
        self._computing, self._may_go_on = threading.Lock(), threading.Lock()
        _workers.add(self)
        self._thread = threading.Thread(target=self._serve, name="cuelist-cpu", daemon=True)
        self._thread.start()

    def fail(self, error: Error, site: int | None = None) -> None:
        """With no site, the job has broken off."""
        first, sites = self.failure or (error, 0)
        self.failure = Report(first, None if sites is None or site is None else sites | 1 << site)

    def computing(self) -> AbstractContextManager[object]:
        """Held during each launch. The other lock lets `pause` come between two launches."""
        with self._may_go_on:
            return self._computing

    def pause(self) -> None:
        self._may_go_on.acquire()
        self._computing.acquire()

    def resume(self) -> None:
        self._computing.release()
        self._may_go_on.release()

    def stop(self) -> None:
        self.jobs.put(None)
        self._thread.join()

    def _serve(self) -> None:
        # Overflow and 0/0 give Inf and NaN without a word, as on the GPU.
        with np.errstate(all="ignore"):
            while not self.is_abandoned and self._run(self.jobs.get()):
                pass

    def _run(self, job: Callable[[], object] | None) -> bool:
        if job is None:
            return False
        try:
            job()
        except MemoryError as error:
            self.fail(OutOfMemoryError(f"The host ran out of memory: {error}"))
        except BaseException as error:
            failure = DeviceError(f"Work on the CPU raised {type(error).__name__}: {error}")
            failure.__cause__ = error
            self.fail(failure)
        return True


_workers: WeakSet[Worker] = WeakSet()
_paused: list[Worker] = []
_forking = threading.Lock()  # two threads must not each pause some of the workers


def _pause_for_fork() -> None:
    """OpenBLAS stops its threads at a fork, and hangs if a product is running on them."""
    _forking.acquire()
    for worker in list(_workers):
        worker.pause()
        _paused.append(worker)


def _resume_after_fork() -> None:
    while _paused:
        _paused.pop().resume()
    _forking.release()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_pause_for_fork,
        after_in_parent=_resume_after_fork,
        after_in_child=_resume_after_fork,
    )
