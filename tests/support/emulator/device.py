"""Makes a CPU engine lower for a GPU, and run each kernel call in the emulator.

Calls to cuFFT go to its stand-in.
"""

import ctypes
import re
import threading
from functools import cache, partial
from math import prod
from types import SimpleNamespace

import numpy as np
from attrs import evolve

import cuelist as cl
from cuelist.engine.devices.cpu.executable import HostChainRun, HostFrame
from cuelist.engine.devices.cuda.arguments import TENSOR_MAP_WORDS, Parameters, Template
from cuelist.engine.devices.interface import Executable
from cuelist.engine.errors import reported_failure
from cuelist.engine.ir.chain import SITE_COUNT, leaves_of
from cuelist.engine.ir.launch import KernelCall, LibraryCall, TensorMap
from cuelist.engine.layout import contiguous, round_up
from tests.support import fake_cufft
from tests.support.emulator import build
from tests.support.emulator.permissions import (
    READABLE,
    READABLE_EARLY,
    WRITABLE,
    declarations_of,
    permissions_of,
    placed,
)
from tests.support.emulator.tensor_maps import stand_in_encoder
from tests.support.offline import H100, assert_fits

MAX_CLUSTER = 16

_one_at_a_time = threading.RLock()  # the runtime's state is global


class Range(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("start", "size", "permissions", "is_written")]


class Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("cluster", ctypes.c_uint32),
        ("shared_bytes", ctypes.c_uint32),
        ("starts_early", ctypes.c_uint64),
        ("table", ctypes.c_void_p),
        ("ranges", ctypes.POINTER(Range)),
        ("range_count", ctypes.c_uint64),
        ("entries", ctypes.c_void_p * MAX_CLUSTER),
        ("images", ctypes.c_void_p * 3 * MAX_CLUSTER),
    )


def emulate(engine, target=H100):
    device = engine._runtime.device
    device.target, device.runs_cuda_source = target, True
    device.load = lambda schedule: EmulatedExecutable(schedule, device)
    device.load_chain = lambda chain: EmulatedChain(chain, device)
    device.work_bytes = lambda key: _library_plan(key).work_bytes
    return engine


@cache
def _library_plan(key):
    return fake_cufft.plan_class()(*key.arguments)


def _call_library(work, address_of):
    plan, area = _library_plan(work.plan), work.work_area
    assert plan.work_bytes <= (area.layout.nbytes if area else 0)
    words = [*map(address_of, work.operands), address_of(area) if area else 0, *work.options]
    with _one_at_a_time, np.errstate(all="ignore"):
        for call in plan.calls(1, words):
            call()


class EmulatedExecutable(Executable):
    def __init__(self, schedule, device):
        self._schedule, self._worker = schedule, device._worker
        for launch in schedule.launches:
            if isinstance(launch.work, KernelCall):
                assert_fits(launch.work, device.target)

    def bind(self, addresses, scalars):
        return EmulatedFrame(self._schedule, addresses, scalars, self._worker, is_outermost=True)


class EmulatedFrame(HostFrame):
    """Loops, the scrambled order and the poisoning of temporaries are the CPU device's."""

    def __init__(self, schedule, addresses, scalars, worker, *, is_outermost=False):
        super().__init__(schedule, addresses, scalars, worker)
        self._is_outermost = is_outermost
        self._written = {placed(r, self.address_of) for x in schedule.launches for r in x.writes}
        self._failure = np.zeros((SITE_COUNT, 3), np.int64)
        with _one_at_a_time, stand_in_encoder():
            parameters = Parameters.of(schedule, self._failure.ctypes.data)
            self._arguments = Template(parameters).fill(addresses, scalars)
        self._tables = dict(zip(map(id, schedule.launches), self._arguments.tables, strict=True))

    def _launch(self, launch):
        if isinstance(launch.work, LibraryCall):
            return _call_library(launch.work, self.address_of)
        if not isinstance(launch.work, KernelCall):
            return super()._launch(launch)
        declared = declarations_of(launch, self.address_of, partial(self._may_read_early, launch))
        table = self._tables[id(launch)]
        return _emulate(launch.work, table, declared, self._arguments, self._failure, self._worker)

    def _may_read_early(self, launch, layout):
        """Whether a kernel may read this while the kernel before it still runs.

        It must have been compiled for a constant operand, as any other kernel also serves programs
        that write its inputs. And no launch may write the memory, not even a later one, since a
        replay can overlap the one before it. In a loop's body or in a chain nothing qualifies,
        because neither knows what runs before it.
        """
        is_told_so = "_CONSTANT = true" in launch.work.source.text
        return is_told_so and self._is_outermost and not any(map(layout.overlaps, self._written))


class EmulatedChain(Executable):
    """Its launches take their parameters from one joined template, as they do on a GPU."""

    def __init__(self, chain, device):
        self._chain, self._device = chain, device

    def bind(self, addresses, scalars):
        failure, calls, worker = (
            np.zeros((SITE_COUNT, 3), np.int64),
            self._chain.calls,
            self._device._worker,
        )
        parts = [Parameters.of(call.schedule, failure.ctypes.data) for call in calls]
        with _one_at_a_time, stand_in_encoder():
            arguments = Template(Parameters.of_chain(self._chain, parts)).fill(addresses, scalars)
        tables, left, jobs = iter(arguments.tables), iter(addresses), []
        for call in calls:
            own = [next(left) for _ in range(len(call.schedule.bound_slots) + 1)]
            for (work, declared), table in zip(_launches_of(call, own), tables, strict=False):
                if isinstance(work, LibraryCall):
                    address_of = HostFrame(call.schedule, own, b"", None).address_of
                    run = partial(_call_library, work, address_of)
                else:
                    assert_fits(work, self._device.target)
                    run = partial(_emulate, work, table, declared, arguments, failure, worker)
                jobs.append(SimpleNamespace(run=run))
        return HostChainRun(jobs, worker)


def _launches_of(call, addresses):
    """Each kernel with its grid, and what it may touch."""
    if not call.sizes:
        frame = HostFrame(call.schedule, addresses, b"", None)
        return [(x.work, declarations_of(x, frame.address_of)) for x in call.schedule.launches]
    reads, scratch = leaves_of(call.tree), contiguous(cl.uint8, (call.scratch_bytes,))
    layouts = zip(addresses, [*reads, call.tree[0].writes[0], scratch], strict=True)
    declared = [
        (layout.shifted(address), READABLE | WRITABLE * (number >= len(reads)))
        for number, (address, layout) in enumerate(layouts)
    ]
    kernel = call.schedule.launches[0].work
    return [(evolve(kernel, grid=(blocks, 1, 1)), declared) for blocks, _ in call.sizes]


def _emulate(call, table, declared, arguments, failure, worker):
    permissions, given = permissions_of(declared), arguments.memory
    permissions[failure.ctypes.data] = np.full(failure.nbytes, READABLE | WRITABLE, np.uint8)
    permissions[given.ctypes.data] = np.full(given.nbytes, READABLE | READABLE_EARLY, np.uint8)
    with _one_at_a_time:
        fault = _run(call, table, permissions)
    assert not fault, f"In {call.source.name}, {fault}."
    for site in np.flatnonzero(failure[:, 0]).tolist():
        worker.fail(reported_failure(*failure[site, 1:].tolist()), site)
        failure[site] = 0


def _run(call, table, permissions):
    cluster = int((re.search(r"__cluster_dims__\((\d+)", call.source.text) or [0, 1])[1])
    assert prod(call.grid) % cluster == 0
    ranges = [
        Range(start, allowed.size, allowed.ctypes.data, bool((allowed & WRITABLE).any()))
        for start, allowed in permissions.items()
    ]
    starts_early = call.source.is_ours  # users' kernels need not wait, so they never start early
    launch = Launch(call.grid, call.block, cluster, call.shared_bytes, starts_early, table)
    launch.ranges, launch.range_count = (Range * len(ranges))(*ranges), len(ranges)
    for rank in range(cluster):
        library = build.kernel(call.source, rank)
        launch.entries[rank] = ctypes.cast(library.emu_entry, ctypes.c_void_p)
        library.emu_image(launch.images[rank])
    for number, words in enumerate(call.parameters):
        maps = sum(isinstance(word, TensorMap) for word in words)
        given = round_up(8 * (len(words) + maps * (TENSOR_MAP_WORDS - 1)), 64 if maps else 8)
        if given != round_up(taken := library.emu_parameter_size(number), 8):
            return f"a parameter of {taken} bytes is given {given}"
    return build.runtime().emu_launch(ctypes.byref(launch)).decode()
