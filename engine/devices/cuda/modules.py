"""Kernels that are loaded on a GPU."""

import os
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from time import perf_counter
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices import foreign_capture
from cuelist.engine.devices.cuda.capture_mode import capture_lock, relaxed
from cuelist.engine.devices.cuda.compiler import KernelBinary, compile_and_store, stored_binary
from cuelist.engine.devices.cuda.driver import Context
from cuelist.engine.ir.launch import KernelSource
from cuelist.engine.log import counted, log_work

MAX_CACHED = 1024
UNLOAD_BATCH = 256  # unloading waits for the whole GPU, so it is done seldom


class LoadedKernel:
    """Stays loaded while the cache, a program or a plan holds it."""

    def __init__(self, context: Context, binary: KernelBinary, unused: deque[Any]) -> None:
        self._unused = unused
        self._module = context.checked(cu.cuModuleLoadData(binary.cubin))
        self.function = context.checked(cu.cuModuleGetFunction(self._module, binary.symbol))
        attribute = cu.CUfunction_attribute
        static_bytes, self.most_threads = (
            context.checked(cu.cuFuncGetAttribute(key, self.function))
            for key in (
                attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            )
        )
        self.most_shared_bytes = context.target.shared_bytes - static_bytes
        key = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        context.checked(cu.cuFuncSetAttribute(self.function, key, self.most_shared_bytes))

    def __del__(self) -> None:
        if hasattr(self, "_module"):
            self._unused.append(self._module)


class Modules:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._cached: dict[KernelSource, LoadedKernel] = {}
        self._unused: deque[Any] = deque()

    def load(self, sources: Iterable[KernelSource]) -> dict[KernelSource, LoadedKernel]:
        with self._lock:
            found = {source: self._cached.get(source) for source in sources}
        kernels = {source: kernel for source, kernel in found.items() if kernel}
        missing = [source for source in found if source not in kernels]
        if missing:
            binaries = self._binaries(missing)
            with self._lock, relaxed():
                self._context.enter()
                self._unload_unused()
                for source, binary in zip(missing, binaries, strict=True):
                    kernels[source] = LoadedKernel(self._context, binary, self._unused)
                    self._cached[source] = kernels[source]
                while len(self._cached) > MAX_CACHED:
                    del self._cached[next(iter(self._cached))]
        return kernels

    def clear(self) -> None:
        with self._lock:
            self._cached.clear()

    def _binaries(self, sources: list[KernelSource]) -> list[KernelBinary]:
        """From the disk cache, or else compiled side by side."""
        architecture, began = self._context.target.architecture, perf_counter()
        stored = {source: stored_binary(source, architecture) for source in sources}
        binaries = {source: binary for source, binary in stored.items() if binary}
        if missing := [source for source in sources if source not in binaries]:
            compile_one = partial(compile_and_store, architecture=architecture)
            pool = ThreadPoolExecutor(min(len(missing), os.cpu_count() or 1), "cuelist-nvrtc")
            try:
                compiled = (pool.map if len(missing) > 1 else map)(compile_one, missing)
                binaries |= zip(missing, compiled, strict=True)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
            names = ", ".join(dict.fromkeys(source.name for source in missing))
            what = f"compiled {counted(len(missing), 'kernel')} ({names})"
            log_work(what, "the disk cache had none of them", began)
        return [binaries[source] for source in sources]

    def _unload_unused(self) -> None:
        if (count := len(self._unused)) >= UNLOAD_BATCH and not foreign_capture.is_under_way():
            with capture_lock:
                self._context.checked(cu.cuCtxSynchronize())
            for _ in range(count):
                cu.cuModuleUnload(self._unused.popleft())


@cache
def modules_of(context: Context) -> Modules:
    return Modules(context)
