"""With several GPUs: makes an engine's GPU current for a while, and then the caller's again."""

from __future__ import annotations

import threading
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda.driver import Context, this_thread


class Switch(threading.local):
    """A context manager that may nest. With a `lock`, it holds that meanwhile."""

    def __init__(self, context: Context, lock: Any = None) -> None:
        self._context, self._lock = context, lock
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        self._outer.append(cu.cuCtxGetCurrent()[1])
        cu.cuCtxSetCurrent(self._context.handle)
        this_thread.context = self._context
        try:
            if self._lock:
                self._lock.acquire()
        except BaseException:
            self._restore()
            raise

    def __exit__(self, *exception: object) -> None:
        if self._lock:
            self._lock.release()
        self._restore()

    def _restore(self) -> None:
        this_thread.context = None
        cu.cuCtxSetCurrent(self._outer.pop())
