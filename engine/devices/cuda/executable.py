"""Work on a GPU: launched kernel by kernel at first, and as a graph once it repeats."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from operator import call
from typing import Any, NamedTuple, TypeAlias

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda import control
from cuelist.engine.devices.cuda.arguments import Template
from cuelist.engine.devices.cuda.capture_mode import relaxed
from cuelist.engine.devices.cuda.driver import this_thread
from cuelist.engine.devices.cuda.graph import GraphBuilder, GraphNode, with_edge_data
from cuelist.engine.devices.cuda.library_call import LibraryPlan
from cuelist.engine.devices.cuda.modules import LoadedKernel
from cuelist.engine.devices.cuda.stream import Stream
from cuelist.engine.devices.interface import DeviceEvent, Executable, Runnable, Start
from cuelist.engine.ir.launch import Dim3, LibraryPlanKey
from cuelist.engine.ir.program import SCALAR_BYTES

MAX_QUEUED = 256  # more launches than this go as one graph, or they would fill the driver's queue
LAUNCHES_PER_TURN = 64  # a turn of a device loop costs several launches, so it holds many replays

# A graph takes about as long to build as this many starts take without it. A chain is plain work,
# which may end at any time. A schedule has been found worth planning, so it is likely to recur.
SCHEDULE_STARTS_BEFORE_GRAPH, CHAIN_STARTS_BEFORE_GRAPH = 2, 8


class KernelLaunch(NamedTuple):
    kernel: LoadedKernel
    grid: Dim3
    block: Dim3
    shared_bytes: int
    is_ours: bool


class LoopLaunch(NamedTuple):
    """`places` has an address's number and an offset, for each of the body's and for its flag."""

    body: CudaExecutable
    places: Sequence[tuple[int, int]]
    first_scalar: int
    set_condition: LoadedKernel


class LibraryLaunch(NamedTuple):
    """A library's call. It names its plan but does not hold it, so that the plan can be evicted.

    `places` has an address's number and an offset, for each operand and then for the work area.
    """

    key: LibraryPlanKey
    places: Sequence[tuple[int, int]]
    work_bytes: int
    options: tuple[int, ...]

    def words(self, addresses: Sequence[int]) -> list[int]:
        """Returns what `LibraryPlan.calls` takes."""
        return [*[addresses[n] + offset for n, offset in self.places], *self.options]


LoadedLaunch: TypeAlias = KernelLaunch | LibraryLaunch | LoopLaunch


class CudaExecutable(Executable):
    """Launches with their kernels loaded. The first `direct_starts` of a binding need no graph."""

    def __init__(
        self,
        stream: Stream,
        launches: Sequence[LoadedLaunch],
        follows: Sequence[Sequence[int]] | None,
        template: Template,
        *,
        has_dependent_launch: bool,
        may_fail: bool,
        is_brief: bool,
        direct_starts: int,
        overlap_seconds: float = 0.0,
    ) -> None:
        self.stream, self.launches, self.template = stream, launches, template
        self.follows = follows  # None if each launch follows the one before it
        self.has_dependent_launch, self.direct_starts = has_dependent_launch, direct_starts
        self.may_fail, self.is_brief, self.overlap_seconds = may_fail, is_brief, overlap_seconds
        self.calls_library = LibraryLaunch in map(type, launches)
        self._foreign_launches: tuple[int | None, tuple[list[Any], list[Any]]] = None, ([], [])

    def bind(self, addresses: Sequence[int], scalars: bytes) -> CudaRunnable:
        self.stream.context.enter()
        return CudaRunnable(self, addresses, scalars)

    @cached_property
    def stream_launches(self) -> tuple[list[Any], list[Any]]:
        return self._launches_on(int(self.stream.handle), follows_ours=False)

    @cached_property
    def overlapping_launches(self) -> tuple[list[Any], list[Any]]:
        return self._launches_on(int(self.stream.handle), follows_ours=True)

    def foreign_launches(self, stream: int) -> tuple[list[Any], list[Any]]:
        """Like `stream_launches`, for another library's stream. The latest one is remembered."""
        if self._foreign_launches[0] != stream:
            self._foreign_launches = stream, self._launches_on(stream, follows_ours=False)
        return self._foreign_launches[1]

    def _launches_on(self, stream: int, *, follows_ours: bool) -> tuple[list[Any], list[Any]]:
        """The configuration and the function of each kernel's launch."""
        configs, functions = [], []
        for launch in self.launches:
            if not isinstance(launch, KernelLaunch):
                follows_ours = False  # a kernel starts early only after one of ours
                continue
            kernel, grid, block, shared_bytes, is_ours = launch
            starts_early = follows_ours and is_ours and self.has_dependent_launch
            config = self.stream.launch_config(stream, grid, block, shared_bytes, starts_early)
            configs.append(config)
            functions.append(kernel.function)
            follows_ours = is_ours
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
        self._keeps_graphs = False
        self._plans_in_foreign_graphs: tuple[LibraryPlan, ...] = ()
        self.may_fail, self.is_brief = executable.may_fail, executable.is_brief
        self.overlap_seconds = executable.overlap_seconds

    def ready(self, repeat: int) -> Start:
        stream = self._stream.handle
        if repeat == 1 and "once" in self._graphs:
            self.queue_entries = 1
            return map(cu.cuGraphLaunch, (self._graphs["once"],), (stream,))
        self._context.enter()
        self._starts += repeat
        executable, tables = self._executable, self._arguments.tables
        if not tables or (self._starts <= executable.direct_starts and not self._graphs):
            self.queue_entries = max(len(tables), 1)
            if executable.calls_library:
                return self._ready_with_library_calls()
            configs, functions = executable.stream_launches
            return map(cu.cuLaunchKernelEx, configs, functions, tables, [0] * len(tables))
        self._build_once()
        if self.overlap_seconds and repeat * len(tables) <= MAX_QUEUED:
            later = [self.ready_overlapping() for _ in range(repeat - 1)]
            self.queue_entries = 1 + len(later) * len(tables)
            return chain(map(cu.cuGraphLaunch, [self._graphs["once"]], [stream]), *later)
        graphs = []
        if repeat > MAX_QUEUED:
            turns, repeat = divmod(repeat, self._replays_per_turn)
            graphs.append(self._counted_loop(turns))
        graphs += [self._graphs["once"]] * repeat
        self.queue_entries = len(graphs)
        return map(cu.cuGraphLaunch, graphs, [stream] * len(graphs))

    def _ready_with_library_calls(self) -> Start:
        """Returns a start with no graph, in which each library is called in its turn."""
        executable, stream = self._executable, self._stream
        kernels = zip(*executable.stream_launches, strict=True)
        calls: list[Callable[[], Any]] = []
        plans = []
        for launch, table in zip(executable.launches, self._arguments.tables, strict=True):
            if isinstance(launch, LibraryLaunch):
                plans.append(plan := stream.library_plans.get(launch.key, launch.work_bytes))
                calls += plan.calls(int(stream.handle), launch.words(self._addresses))
            else:
                calls.append(partial(cu.cuLaunchKernelEx, *next(kernels), table, 0))
        # The cache may have evicted a plan already, so the start itself holds them to its end.
        calls.append(plans.clear)
        return filter(None, map(call, calls))  # only the driver's calls give a status

    def ready_overlapping(self) -> Start:
        if this_thread.context is not self._context:
            self._context.enter()
        tables = self._arguments.tables
        self.queue_entries = len(tables)
        configs, functions = self._executable.overlapping_launches
        return map(cu.cuLaunchKernelEx, configs, functions, tables, [0] * len(tables))

    def start_on(self, stream: int) -> None:
        if graph := self._graphs.get("once"):
            self._context.checked(cu.cuGraphLaunch(graph, stream))
        elif tables := self._arguments.tables:
            configs, functions = self._executable.foreign_launches(stream)
            statuses = map(cu.cuLaunchKernelEx, configs, functions, tables, [0] * len(tables))
            self._context.checked(max(statuses))  # success is 0, so this is an error if any is

    def optimize_for_replay(self) -> None:
        self._keeps_graphs = True
        self._build_once()

    def drop_graphs(self) -> None:
        """Lets go of the graphs, and so of their library plans. Later starts make them again.

        A captured plan keeps its graphs, because its replays must stay quick.
        """
        if not self._keeps_graphs:
            self.brief_start = None
            releases, self._graphs, self._releases, self._starts = self._releases, {}, {}, 0
            self._stream.releases.extend(releases.values())

    def _build_once(self) -> None:
        """Makes the graph of one run, unless there is one."""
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
        graph = GraphBuilder(context, self._executable.has_dependent_launch, found[3])
        last = [
            node.handle for node in self._add_to(graph, [GraphNode(h, False) for h in found[4]])
        ]
        self._plans_in_foreign_graphs = tuple(
            {*self._plans_in_foreign_graphs, *graph.library_plans}
        )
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

        def in_turn(graph: GraphBuilder) -> None:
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

        def loop(graph: GraphBuilder) -> None:
            self._count_down = stream.modules.load([control.COUNT_DOWN])[control.COUNT_DOWN]
            condition = graph.new_condition()
            _, body = graph.add_loop(condition, [])
            last: Sequence[GraphNode] = ()
            for _ in range(self._replays_per_turn):
                last = self._add_to(body, last)
            body.add_control(self._count_down, [int(condition), stream.counter], last)

        graph = self._graphs.get("counted") or self._build("counted", loop)
        self._context.checked(cu.cuMemsetD32Async(stream.counter, turns, 1, stream.handle))
        return graph

    @relaxed()
    def _build(self, name: str, fill: Callable[[GraphBuilder], object]) -> Any:
        self._context.enter()
        with GraphBuilder(self._context, self._executable.has_dependent_launch) as graph:
            fill(graph)
            instance = graph.instantiate()
        self._releases[name] = self._stream.own_graph(instance, graph.library_plans)
        self._stream.releases.after_death(self, self._releases[name])
        for plan in graph.library_plans:
            plan.graph_owners.add(self)
        self._graphs[name] = instance
        return instance

    def _add_to(self, graph: GraphBuilder, after: Sequence[GraphNode] = ()) -> list[GraphNode]:
        """Adds every launch, and returns the nodes that no other follows."""
        nodes: list[GraphNode] = []
        last: dict[int, GraphNode] = {}
        count = len(self._executable.launches)
        in_order = [range(max(number - 1, 0), number) for number in range(count)]
        for number, earlier in enumerate(self._executable.follows or in_order):
            nodes.append(self._add_launch(graph, number, [nodes[n] for n in earlier] or after))
            last[number] = nodes[-1]
            for followed in earlier:
                last.pop(followed, None)
        return list(last.values())

    def _add_launch(
        self, graph: GraphBuilder, number: int, after: Sequence[GraphNode]
    ) -> GraphNode:
        launch = self._executable.launches[number]
        if isinstance(launch, KernelLaunch):
            return graph.add_kernel(
                launch.kernel,
                self._arguments.tables[number],
                after,
                allows_dependent_launch=launch.is_ours,
                grid=launch.grid,
                block=launch.block,
                shared_bytes=launch.shared_bytes,
            )
        if isinstance(launch, LibraryLaunch):
            plan = self._stream.library_plans.get(launch.key, launch.work_bytes)
            return graph.add_library_call(plan, launch.words(self._addresses), after)
        *addresses, flag = [self._addresses[n] + offset for n, offset in launch.places]
        turn = launch.body.bind(addresses, self._scalars[launch.first_scalar * SCALAR_BYTES :])
        condition, setter = graph.new_condition(), launch.set_condition
        node, body = graph.add_loop(
            condition, [graph.add_control(setter, [int(condition), flag], after)]
        )
        body.add_control(setter, [int(condition), flag], turn._add_to(body))
        return node
