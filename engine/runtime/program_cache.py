"""Turns recorded work into something that the device can start, through two bounded caches."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from attrs import Factory, define

from cuelist.engine.devices.interface import Device, Executable, Runnable
from cuelist.engine.ir.program import Program
from cuelist.engine.passes.pipeline import Schedule, make_schedule
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.storage import Buffer

MAX_PROGRAMS = 256
MAX_BINDINGS = 8

Key = TypeVar("Key")
Value = TypeVar("Value")


@define(eq=False)
class Compiled:
    schedule: Schedule
    executable: Executable
    bindings: dict[tuple[Any, ...], Runnable] = Factory(dict)


class Runner:
    """The caller holds the runtime's lock."""

    def __init__(self, device: Device, pool: Pool) -> None:
        self._device = device
        self._pool = pool
        self._programs: dict[tuple[Any, ...], Compiled] = {}

    def compile(self, code: tuple[Any, ...], kept: tuple[bool, ...]) -> Compiled:
        compiled = self._programs.get((code, kept))
        if compiled is None:
            with _no_collections():
                schedule = make_schedule(Program(code, kept), self._device.target)
            compiled = Compiled(schedule, self._device.load(schedule))
            _remember(self._programs, (code, kept), compiled, MAX_PROGRAMS)
        return compiled

    def place(
        self, compiled: Compiled, buffers: Sequence[Buffer], arena: Buffer | None
    ) -> list[int]:
        """Gives an address to every buffer that needs one, or to none of them."""
        addresses, filled = [], []
        try:
            for slot in compiled.schedule.bound_slots:
                buffer = buffers[slot]
                address = buffer.address
                if address is None:
                    address = self._pool.fill(buffer)
                    filled.append(buffer)
                addresses.append(address)
            addresses.append(self._pool.fill(arena) if arena else 0)
        except BaseException:
            for buffer in filled:
                self._pool.empty(buffer)
            raise
        return addresses

    def bind_once(self, compiled: Compiled, buffers: Sequence[Buffer], scalars: bytes) -> Runnable:
        """For work that starts before anything else is allocated, as its arena is only lent."""
        arena_bytes = compiled.schedule.arena_bytes
        addresses = self.place(compiled, buffers, Buffer(arena_bytes) if arena_bytes else None)
        key = (scalars, *addresses)
        runnable = compiled.bindings.get(key)
        if runnable is None:
            runnable = compiled.executable.bind(addresses, scalars)
            _remember(compiled.bindings, key, runnable, MAX_BINDINGS)
        return runnable

    def clear(self) -> None:
        self._programs.clear()


@contextmanager
def _no_collections() -> Iterator[None]:
    """The passes make no cycles, and collecting among their objects is slower than linear."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


def _remember(cache: dict[Key, Value], key: Key, value: Value, limit: int) -> None:
    if len(cache) >= limit:
        del cache[next(iter(cache))]
    cache[key] = value
