"""Makes an executable of a schedule or of a chain, with all its new kernels compiled at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cuelist.engine.devices.cuda import control
from cuelist.engine.devices.cuda.arguments import Parameters, Template
from cuelist.engine.devices.cuda.executable import (
    CHAIN_STARTS_BEFORE_GRAPH,
    MAX_QUEUED,
    SCHEDULE_STARTS_BEFORE_GRAPH,
    CudaExecutable,
    KernelLaunch,
    LibraryLaunch,
    LoadedLaunch,
    LoopLaunch,
)
from cuelist.engine.devices.cuda.modules import LoadedKernel
from cuelist.engine.devices.cuda.overlap import overlap_seconds
from cuelist.engine.devices.cuda.stream import Stream
from cuelist.engine.ir.chain import Call, Chain
from cuelist.engine.ir.launch import FailureWord, KernelCall, KernelSource, LibraryCall
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.schedule import Launch, Repeat, Schedule
from cuelist.engine.ir.target import Target

BRIEF_LAUNCHES, BRIEF_BYTES, BRIEF_FLOPS = 3, 48 << 20, 1 << 32


class _Part(NamedTuple):
    """A schedule that is ready to be part of chains."""

    parameters: Parameters
    launches: list[LoadedLaunch]
    may_fail: bool


class Loader:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._parts: WeakKeyDictionary[Schedule, _Part] = WeakKeyDictionary()

    def schedule(self, schedule: Schedule, target: Target) -> CudaExecutable:
        kernels, may_fail = self._load([schedule]), _may_fail(schedule)
        launches = self._launches(schedule, kernels, target)
        is_direct = len(launches) <= MAX_QUEUED and LoopLaunch not in map(type, launches)
        return CudaExecutable(
            self._stream,
            launches,
            schedule.follows,
            Template(self._parameters(schedule, may_fail)),
            has_dependent_launch=target.has_dependent_launch,
            may_fail=may_fail,
            is_brief=len(launches) <= BRIEF_LAUNCHES and _is_brief(launches, schedule.launches),
            direct_starts=SCHEDULE_STARTS_BEFORE_GRAPH * is_direct,
            overlap_seconds=0.0 if may_fail else overlap_seconds(schedule, target),
        )

    def chain(self, chain: Chain, target: Target) -> CudaExecutable:
        schedules = dict.fromkeys([call.schedule for call in chain.calls])
        parts = {s: part for s in schedules if (part := self._parts.get(s))}
        if missing := [schedule for schedule in schedules if schedule not in parts]:
            kernels = self._load(missing)
            for schedule in missing:
                own = self._launches(schedule, kernels, target)
                may_fail = _may_fail(schedule)
                part = _Part(self._parameters(schedule, may_fail), own, may_fail)
                parts[schedule] = self._parts[schedule] = part
        launches: list[LoadedLaunch] = []
        first_address = 0  # the number of the call's first address among those of the chain
        for call in chain.calls:
            own = parts[call.schedule].launches
            if not call.sizes:
                launches += [_renumbered(launch, first_address) for launch in own]
            for (blocks, _), (kernel, _, *others) in zip(call.sizes, own, strict=False):
                launches.append(KernelLaunch._make((kernel, (blocks, 1, 1), *others)))
            first_address += len(call.schedule.bound_slots) + 1
        parameters = [parts[call.schedule].parameters for call in chain.calls]
        return CudaExecutable(
            self._stream,
            launches,
            None,
            Template(Parameters.of_chain(chain, parameters)),
            has_dependent_launch=target.has_dependent_launch,
            may_fail=any(part.may_fail for part in parts.values()),
            is_brief=len(launches) <= BRIEF_LAUNCHES and _is_brief(launches, chain.calls),
            direct_starts=CHAIN_STARTS_BEFORE_GRAPH,
        )

    def _launches(
        self, schedule: Schedule, kernels: dict[KernelSource, LoadedKernel], target: Target
    ) -> list[LoadedLaunch]:
        launches: list[LoadedLaunch] = []
        places = schedule.places()

        def place_of(region: Region) -> tuple[int, int]:
            number, offset = places[region.slot]
            return number, offset + region.layout.offset

        for launch in schedule.launches:
            if isinstance(work := launch.work, Repeat):
                operands = list(map(place_of, (*work.operands, work.condition)))
                body, setter = self.schedule(work.body, target), kernels[control.SET_CONDITION]
                launches.append(LoopLaunch(body, operands, work.first_scalar, setter))
            elif isinstance(work, LibraryCall):
                # With no work area, any address will do in its place.
                operands = list(map(place_of, (*work.operands, work.work_area or work.operands[0])))
                work_bytes = work.work_area.layout.nbytes if work.work_area else 0
                launches.append(LibraryLaunch(work.plan, operands, work_bytes, work.options))
            elif isinstance(work, KernelCall):
                launches.append(_launch_of(work, kernels))
        return launches

    def _load(self, schedules: Sequence[Schedule]) -> dict[KernelSource, LoadedKernel]:
        sources = [call.source for schedule in schedules for call in kernel_calls(schedule)]
        if any(map(_may_fail, schedules)):
            sources.append(control.COLLECT_FAILURE)
        if any(isinstance(x.work, Repeat) for schedule in schedules for x in schedule.launches):
            sources.append(control.SET_CONDITION)
        return self._stream.modules.load(sources)

    def _parameters(self, schedule: Schedule, may_fail: bool) -> Parameters:
        return Parameters.of(schedule, self._stream.failures.address if may_fail else 0)


def kernel_calls(schedule: Schedule) -> Iterator[KernelCall]:
    for launch in schedule.launches:
        if isinstance(launch.work, Repeat):
            yield from kernel_calls(launch.work.body)
        elif isinstance(launch.work, KernelCall):
            yield launch.work


def _may_fail(schedule: Schedule) -> bool:
    return any(FailureWord in map(type, p) for c in kernel_calls(schedule) for p in c.parameters)


def _launch_of(call: KernelCall, kernels: dict[KernelSource, LoadedKernel]) -> KernelLaunch:
    kernel, is_ours = kernels[call.source], call.source.is_ours
    return KernelLaunch(kernel, call.grid, call.block, call.shared_bytes, is_ours)


def _renumbered(launch: LoadedLaunch, first_address: int) -> LoadedLaunch:
    """Returns the launch as part of a chain. `Parameters.of_chain` does this for kernels."""
    if not isinstance(launch, LibraryLaunch):
        return launch
    return launch._replace(places=[(first_address + n, offset) for n, offset in launch.places])


def _is_brief(launches: Sequence[LoadedLaunch], work: Sequence[Launch] | Sequence[Call]) -> bool:
    """The time of a user's kernel or of a loop does not follow from the size of its operands."""
    return (
        all(
            launch.is_ours if isinstance(launch, KernelLaunch) else type(launch) is LibraryLaunch
            for launch in launches
        )
        and sum(part.flops for part in work) <= BRIEF_FLOPS
        and sum(part.bytes_moved for part in work) <= BRIEF_BYTES
    )
