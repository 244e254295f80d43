"""The thread that does the CPU device's work, in order."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from time import perf_counter

import numpy as np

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
        self.failure: Error | None = None
        self.is_abandoned = False
        self._thread = threading.Thread(target=self._serve, name="cuelist-cpu", daemon=True)
        self._thread.start()

    def fail(self, error: Error) -> None:
        self.failure = self.failure or error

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
