"""A schedule on a GPU: launched kernel by kernel at first, and as a graph once it repeats."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda import control
from cuelist.engine.devices.cuda.arguments import Template
from cuelist.engine.devices.cuda.driver import this_thread
from cuelist.engine.devices.cuda.graph import Graph, Node, with_edge_data
from cuelist.engine.devices.cuda.overlap import overlap_seconds
from cuelist.engine.devices.cuda.stream import Stream
from cuelist.engine.devices.interface import DeviceEvent, Executable, Runnable, Start
from cuelist.engine.ir.launch import FailureWord, KernelCall, KernelSource
from cuelist.engine.ir.program import SCALAR_BYTES
from cuelist.engine.ir.schedule import Repeat, Schedule
from cuelist.engine.ir.target import Target

STARTS_BEFORE_GRAPH = 2
MAX_QUEUED = 256  # more launches than this go as one graph, or they would fill the driver's queue
LAUNCHES_PER_TURN = 64  # a turn of a device loop costs several launches, so it holds many replays
BRIEF_LAUNCHES, BRIEF_BYTES, BRIEF_FLOPS = 3, 48 << 20, 1 << 32


def kernel_calls(schedule: Schedule) -> Iterator[KernelCall]:
    for launch in schedule.launches:
        if isinstance(launch.work, Repeat):
            yield from kernel_calls(launch.work.body)
        elif isinstance(launch.work, KernelCall):
            yield launch.work


class CudaExecutable(Executable):
    def __init__(self, stream: Stream, target: Target, schedule: Schedule) -> None:
        self.stream = stream
        self.has_dependent_launch = target.has_dependent_launch
        self.schedule = schedule
        calls = list(kernel_calls(schedule))
        self.may_fail = any(FailureWord in map(type, p) for call in calls for p in call.parameters)
        loops = {
            number: launch.work
            for number, launch in enumerate(schedule.launches)
            if isinstance(launch.work, Repeat)
        }
        sources: list[KernelSource] = [call.source for call in calls]
        sources += [control.COLLECT_FAILURE] * self.may_fail + [control.SET_CONDITION] * bool(loops)
        self.kernels = stream.modules.load(sources)
        self.bodies = {
            number: CudaExecutable(stream, target, loop.body) for number, loop in loops.items()
        }
        launches = schedule.launches
        self.is_brief = (
            len(launches) <= BRIEF_LAUNCHES
            and not loops
            and all(call.source.is_ours for call in calls)
            and sum(launch.flops for launch in launches) <= BRIEF_FLOPS
            and sum(launch.bytes_moved for launch in launches) <= BRIEF_BYTES
        )
        self.template = Template(schedule, stream.failures.address if self.may_fail else 0)
        self.overlap_seconds = 0.0 if self.may_fail else overlap_seconds(schedule, target)

    def bind(self, addresses: Sequence[int], scalars: bytes) -> CudaRunnable:
        self.stream.context.enter()
        return CudaRunnable(self, addresses, scalars)

    @cached_property
    def stream_launches(self) -> tuple[list[Any], list[Any]]:
        return self._stream_launches(follows_ours=False)

    @cached_property
    def overlapping_launches(self) -> tuple[list[Any], list[Any]]:
        return self._stream_launches(follows_ours=True)

    def _stream_launches(self, *, follows_ours: bool) -> tuple[list[Any], list[Any]]:
        """The configuration and the function of each launch."""
        early = cu.CUlaunchAttribute()
        early.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        configs, functions = [], []
        for call in kernel_calls(self.schedule):
            config = cu.CUlaunchConfig()
            config.gridDimX, config.gridDimY, config.gridDimZ = call.grid
            config.blockDimX, config.blockDimY, config.blockDimZ = call.block
            config.sharedMemBytes, config.hStream = call.shared_bytes, self.stream.handle
            if follows_ours and call.source.is_ours and self.has_dependent_launch:
                config.attrs, config.numAttrs = [early], 1
            configs.append(config)
            functions.append(self.kernels[call.source].function)
            follows_ours = call.source.is_ours
        return configs, functions


class CudaRunnable(Runnable):
    def __init__(
        self, executable: CudaExecutable, addresses: Sequence[int], scalars: bytes
    ) -> None:
        self._graphs: dict[str, Any] = {}
        self._releases: dict[str, Callable[[], None]] = {}
        self._executable = executable
        self._stream = executable.stream
        self._context = executable.stream.context
        self._addresses = addresses
        self._scalars = scalars
        self._arguments = executable.template.fill(addresses, scalars)
        self._starts = 0
        self.may_fail, self.is_brief = executable.may_fail, executable.is_brief
        self.overlap_seconds = executable.overlap_seconds

    def ready(self, repeat: int) -> Start:
        stream = self._stream.handle
        if repeat == 1 and "once" in self._graphs:
            self.weight = 1
            return map(cu.cuGraphLaunch, (self._graphs["once"],), (stream,))
        self._context.enter()
        self._starts += repeat
        executable, tables = self._executable, self._arguments.tables
        is_rare = self._starts <= STARTS_BEFORE_GRAPH and len(tables) <= MAX_QUEUED
        if not tables or (is_rare and not executable.bodies and not self._graphs):
            self.weight = max(len(tables), 1)
            configs, functions = executable.stream_launches
            return map(cu.cuLaunchKernelEx, configs, functions, tables, [0] * len(tables))
        self.optimize_for_replay()
        if self.overlap_seconds and repeat * len(tables) <= MAX_QUEUED:
            later = [self.ready_overlapping() for _ in range(repeat - 1)]
            self.weight = 1 + len(later) * len(tables)
            return chain(map(cu.cuGraphLaunch, [self._graphs["once"]], [stream]), *later)
        graphs = []
        if repeat > MAX_QUEUED:
            turns, repeat = divmod(repeat, self._replays_per_turn)
            graphs.append(self._counted_loop(turns))
        graphs += [self._graphs["once"]] * repeat
        self.weight = len(graphs)
        return map(cu.cuGraphLaunch, graphs, [stream] * len(graphs))

    def ready_overlapping(self) -> Start:
        if this_thread.context is not self._context:
            self._context.enter()
        tables = self._arguments.tables
        self.weight = len(tables)
        configs, functions = self._executable.overlapping_launches
        return map(cu.cuLaunchKernelEx, configs, functions, tables, [0] * len(tables))

    def optimize_for_replay(self) -> None:
        if "once" not in self._graphs and self._arguments.tables:
            graph = self._build("once", self._add_to)
            if self.is_brief and not self.may_fail:
                self.brief_start = partial(cu.cuGraphLaunch, graph, self._stream.handle)

    def add_to_capture(self, stream: int) -> None:
        if not self._arguments.tables:
            return
        context, other = self._context, cu.CUstream(stream)
        found = cu.cuStreamGetCaptureInfo(other)
        context.checked(found)
        graph = Graph(context, self._executable.has_dependent_launch, found[3])
        last = [node.handle for node in self._add_to(graph, [Node(h, False) for h in found[4]])]
        replace = cu.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
        context.checked(
            with_edge_data("cuStreamUpdateCaptureDependencies")(
                other, last, None, len(last), replace
            )
        )

    def ready_timed(self) -> tuple[Start, list[DeviceEvent]]:
        self._context.enter()
        device_events = [
            self._stream.new_event(timed=True) for _ in range(len(self._arguments.tables) + 1)
        ]

        def in_turn(graph: Graph) -> None:
            node = graph.add_event(device_events[0].handle, [])
            for number, device_event in enumerate(device_events[1:]):
                node = graph.add_event(
                    device_event.handle, [self._add_launch(graph, number, [node])]
                )

        if previous := self._releases.pop("timed", None):
            self._stream.releases.append(previous)
        return map(
            cu.cuGraphLaunch, [self._build("timed", in_turn)], [self._stream.handle]
        ), device_events

    @property
    def _replays_per_turn(self) -> int:
        return max(1, LAUNCHES_PER_TURN // len(self._arguments.tables))

    def _counted_loop(self, turns: int) -> Any:
        """Many replays as one graph, which counts its turns down on the device."""
        stream = self._stream

        def loop(graph: Graph) -> None:
            self._count_down = stream.modules.load([control.COUNT_DOWN])[control.COUNT_DOWN]
            condition = graph.new_condition()
            _, body = graph.add_loop(condition, [])
            last: Sequence[Node] = ()
            for _ in range(self._replays_per_turn):
                last = self._add_to(body, last)
            body.add_control(self._count_down, [int(condition), stream.counter], last)

        graph = self._graphs.get("counted") or self._build("counted", loop)
        self._context.checked(cu.cuMemsetD32Async(stream.counter, turns, 1, stream.handle))
        return graph

    def _build(self, name: str, fill: Callable[[Graph], object]) -> Any:
        self._context.enter()
        with Graph(self._context, self._executable.has_dependent_launch) as graph:
            fill(graph)
            self._graphs[name] = graph.instantiate()
        self._releases[name] = self._stream.own_graph(self._graphs[name])
        self._stream.releases.after_death(self, self._releases[name])
        return self._graphs[name]

    def _add_to(self, graph: Graph, after: Sequence[Node] = ()) -> list[Node]:
        """Adds every launch, and returns the nodes that no other follows."""
        nodes: list[Node] = []
        last: dict[int, Node] = {}
        for number, earlier in enumerate(self._executable.schedule.follows):
            nodes.append(self._add_launch(graph, number, [nodes[n] for n in earlier] or after))
            last[number] = nodes[-1]
            for followed in earlier:
                last.pop(followed, None)
        return list(last.values())

    def _add_launch(self, graph: Graph, number: int, after: Sequence[Node]) -> Node:
        executable = self._executable
        work = executable.schedule.launches[number].work
        if isinstance(work, KernelCall):
            return graph.add_kernel(
                executable.kernels[work.source],
                self._arguments.tables[number],
                after,
                overlaps=work.source.is_ours,
                grid=work.grid,
                block=work.block,
                shared_bytes=work.shared_bytes,
            )
        assert isinstance(work, Repeat)
        *addresses, flag = (
            executable.template.address_of(region, self._addresses)
            for region in (*work.operands, work.condition)
        )
        turn = executable.bodies[number].bind(
            addresses, self._scalars[work.first_scalar * SCALAR_BYTES :]
        )
        condition, setter = graph.new_condition(), executable.kernels[control.SET_CONDITION]
        node, body = graph.add_loop(
            condition, [graph.add_control(setter, [int(condition), flag], after)]
        )
        body.add_control(setter, [int(condition), flag], turn._add_to(body))
        return node
