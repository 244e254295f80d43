"""Turns recorded work into something that the device can start, through bounded caches."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from attrs import Factory, define

from cuelist.engine.devices.interface import Device, Executable, Runnable
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.runtime.binding import Place, aliases_among, rebase
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.storage import Buffer

MAX_PROGRAMS = 256
MAX_WORDS = 1 << 16  # of all the programs that are kept: some 15,000 operations, and 40 MB
MAX_BINDINGS = 8

Key = TypeVar("Key")
Value = TypeVar("Value")


@define(eq=False)
class Compiled:
    schedule: Schedule
    executable: Executable
    bindings: dict[tuple[Any, ...], Runnable] = Factory(dict)

    def bind(self, addresses: Sequence[int], scalars: bytes) -> Runnable:
        key = (scalars, *addresses)
        runnable = self.bindings.get(key)
        if runnable is None:
            runnable = self.executable.bind(addresses, scalars)
            _remember(self.bindings, key, runnable, MAX_BINDINGS)
        return runnable


class Linked(NamedTuple):
    """A compiled program, and where in one recording's buffers each of its bound slots starts."""

    compiled: Compiled
    places: tuple[Place, ...]


class ProgramCache:
    """The caller holds the runtime's lock."""

    def __init__(self, device: Device, pool: Pool) -> None:
        self._device = device
        self._pool = pool
        self._expects_imports = False
        self._recordings: dict[tuple[Any, ...], Linked] = {}
        self._programs: dict[Program, Compiled] = {}

    def expect_imports(self) -> None:
        """Until this call, no time is spent on looking for buffers that overlap."""
        self._expects_imports = True

    def link(
        self, code: tuple[Any, ...], buffers: Sequence[Buffer], kept: tuple[bool, ...]
    ) -> Linked:
        """Work that was recorded before, offsets and all, takes one look-up."""
        aliases = aliases_among(buffers) if self._expects_imports else ()
        linked = self._recordings.get((code, kept, aliases))
        if linked is None:
            with _no_collections():
                program, places = rebase(Program(code, kept), aliases)
            compiled = self._compile(program)
            linked = Linked(compiled, tuple([places[s] for s in compiled.schedule.bound_slots]))
            _remember_program(self._recordings, (code, kept, aliases), linked)
        return linked

    def addresses(
        self, places: Sequence[Place], buffers: Sequence[Buffer], arena: Buffer | None
    ) -> list[int]:
        """Gives an address to every buffer that needs one, or to none of them."""
        addresses, filled = [], []
        try:
            for number, offset in places:
                buffer = buffers[number]
                address = buffer.address
                if address is None:
                    address = self._pool.fill(buffer)
                    filled.append(buffer)
                addresses.append(address + offset)
            addresses.append(self._pool.fill(arena) if arena else 0)
        except BaseException:
            for buffer in filled:
                self._pool.empty(buffer)
            raise
        return addresses

    def bind_once(self, linked: Linked, buffers: Sequence[Buffer], scalars: bytes) -> Runnable:
        """For work that starts before anything else is allocated, as its arena is only lent."""
        compiled, places = linked
        arena_bytes = compiled.schedule.arena_bytes
        addresses = self.addresses(places, buffers, Buffer(arena_bytes) if arena_bytes else None)
        return compiled.bind(addresses, scalars)

    def clear(self) -> None:
        self._recordings.clear()
        self._programs.clear()

    def _compile(self, program: Program) -> Compiled:
        compiled = self._programs.get(program)
        if compiled is None:
            with _no_collections():
                schedule = make_schedule(program, self._device.target)
            compiled = Compiled(schedule, self._device.load(schedule))
            _remember_program(self._programs, program, compiled)
        return compiled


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


def _remember_program(cache: dict[Any, Value], key: tuple[Any, ...], value: Value) -> None:
    """The key starts with the code. A large program is a plan's, which keeps its own."""
    if len(key[0]) <= MAX_WORDS // 4:
        _remember(cache, key, value, MAX_PROGRAMS)
        words = sum(len(known[0]) for known in cache)
        while words > MAX_WORDS:
            words -= len((oldest := next(iter(cache)))[0])
            del cache[oldest]


def _remember(cache: dict[Key, Value], key: Key, value: Value, limit: int) -> None:
    if len(cache) >= limit:
        del cache[next(iter(cache))]
    cache[key] = value
