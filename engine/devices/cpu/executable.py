"""Runs a schedule on the worker thread."""

from __future__ import annotations

import ctypes
import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cuelist.engine.devices.cpu.worker import HostEvent, Worker
from cuelist.engine.devices.host_memory import unowned_array_at
from cuelist.engine.devices.interface import DeviceEvent, Executable, Runnable, Start
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import Error
from cuelist.engine.ir.chain import Chain
from cuelist.engine.ir.launch import HostCall
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.program import SCALAR_BYTES
from cuelist.engine.ir.schedule import Launch, Repeat, Schedule

# Tests set this. Launches then run in any order that the edges allow, and each temporary is
# poisoned once it is dead, so a missing edge or an overlap in the arena shows without a GPU.
scrambler: random.Random | None = None


class HostExecutable(Executable):
    def __init__(self, schedule: Schedule, worker: Worker) -> None:
        self._schedule = schedule
        self._worker = worker

    def bind(self, addresses: Sequence[int], scalars: bytes) -> HostFrame:
        return HostFrame(self._schedule, addresses, scalars, self._worker)


class HostChain(Executable):
    def __init__(self, chain: Chain, worker: Worker) -> None:
        self._chain = chain
        self._worker = worker

    def bind(self, addresses: Sequence[int], scalars: bytes) -> HostChainRun:
        frames, first, start = [], 0, 0
        for call, count in zip(self._chain.calls, self._chain.scalar_counts, strict=True):
            last, end = first + len(call.schedule.bound_slots) + 1, start + count * SCALAR_BYTES
            own = addresses[first:last], scalars[start:end]
            frames.append(HostFrame(call.schedule, *own, self._worker))
            first, start = last, end
        for number, site in self._chain.sites.items():
            frames[number].site = site
        return HostChainRun(frames, self._worker)


class HostChainRun(Runnable):
    may_fail = True

    def __init__(self, frames: Sequence[HostFrame], worker: Worker) -> None:
        self._frames, self._worker = frames, worker

    def ready(self, repeat: int) -> Start:
        return map(self._worker.jobs.put, [partial(self._run, repeat)])

    def _run(self, repeat: int) -> None:
        for _ in range(repeat):
            for frame in self._frames:
                frame.run()


class HostFrame(Runnable):
    may_fail = True
    site = 0

    def __init__(
        self, schedule: Schedule, addresses: Sequence[int], scalars: bytes, worker: Worker
    ) -> None:
        self._schedule = schedule
        self._addresses = {s: addresses[n] + offset for s, (n, offset) in schedule.places().items()}
        self._scalars = scalars
        self._worker = worker
        self._arrays: dict[Region, Array] = {}

    def ready(self, repeat: int) -> Start:
        return map(self._worker.jobs.put, [partial(self.run, repeat)])

    def ready_timed(self) -> tuple[Start, list[DeviceEvent]]:
        device_events = [HostEvent() for _ in range(len(self._schedule.launches) + 1)]

        def run() -> None:
            device_events[0]()
            for launch, device_event in zip(
                self._schedule.launches, device_events[1:], strict=True
            ):
                self._launch(launch)
                device_event()

        return map(self._worker.jobs.put, [run]), list(device_events)

    def address_of(self, region: Region) -> int:
        return self._addresses[region.slot] + region.layout.offset

    def array(self, region: Region) -> Array:
        array = self._arrays.get(region)
        if array is None:
            array = self._arrays[region] = unowned_array_at(self.address_of(region), region.layout)
        return array

    def scalar(self, number: int, dtype: DType) -> Any:
        return np.frombuffer(self._scalars, dtype, 1, number * SCALAR_BYTES)[0]

    def fail(self, error: Error) -> None:
        self._worker.fail(error, self.site)

    def run(self, repeat: int = 1) -> None:
        for _ in range(repeat):
            if self._worker.is_abandoned:
                return
            for launch in self._scrambled(scrambler) if scrambler else self._schedule.launches:
                if not self._worker.is_abandoned:
                    self._launch(launch)

    def _launch(self, launch: Launch) -> None:
        work = launch.work
        if isinstance(work, HostCall):
            with self._worker.computing():
                work.run(self)
            return
        assert isinstance(work, Repeat)
        scalars = self._scalars[work.first_scalar * SCALAR_BYTES :]
        body = type(self)(
            work.body, list(map(self.address_of, work.operands)), scalars, self._worker
        )
        condition = self.array(work.condition)
        while condition and not self._worker.is_abandoned:
            body.run()

    def _scrambled(self, chooser: random.Random) -> Iterator[Launch]:
        launches, temporaries = self._schedule.launches, self._schedule.offsets
        waiting = [set(earlier) for earlier in self._schedule.follows]
        followers: list[list[int]] = [[] for _ in launches]
        users: dict[int, set[int]] = {slot: set() for slot in temporaries}
        sizes = dict.fromkeys(temporaries, 0)
        for number, launch in enumerate(launches):
            for earlier in waiting[number]:
                followers[earlier].append(number)
            for slot, layout in launch.reads + launch.writes:
                if slot in temporaries:
                    users[slot].add(number)
                    sizes[slot] = max(sizes[slot], layout.span[1])
        ready = [number for number, earlier in enumerate(waiting) if not earlier]
        while ready:
            number = ready.pop(chooser.randrange(len(ready)))
            launch = launches[number]
            yield launch
            for slot in {r.slot for r in launch.reads + launch.writes} & temporaries.keys():
                users[slot].remove(number)
                if not users[slot]:
                    ctypes.memset(self._addresses[slot], 0xFF, sizes[slot])
            for follower in followers[number]:
                waiting[follower].remove(number)
                if not waiting[follower]:
                    ready.append(follower)
