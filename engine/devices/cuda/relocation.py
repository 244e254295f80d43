"""Starts kernels on another library's stream, with addresses that the library picks for each call.

A graph is far cheaper to start than its kernels one by one, but it holds their addresses. So each
call takes the first of these ways that applies:

1. Its addresses keep coming. They have a graph of their own.
2. Few kernels use an address that differs from the last call's, as when a model keeps its weights
   and gets a new input. One graph serves all such calls, and only those kernels are updated.
3. The kernels are launched one by one. A full queue then makes the host wait in the driver, as it
   does for PyTorch's own kernels.
"""

from collections.abc import Sequence
from itertools import compress
from operator import ne

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.devices.cuda.capture_mode import relaxed
from cuelist.engine.devices.cuda.executable import (
    SCHEDULE_STARTS_BEFORE_GRAPH,
    CudaExecutable,
    CudaRunnable,
)
from cuelist.engine.devices.cuda.graph import GraphBuilder, UpdatableGraph
from cuelist.engine.devices.interface import Executable

MAX_ADDRESS_SETS = 8
MAX_REFILLED = 64  # addresses; with more, NumPy fills in all of them sooner
MIN_LAUNCHES_IN_GRAPH = 4  # fewer start as quickly without one
MAX_UPDATED_SHARE = 1 / 3  # of the kernels; updating one costs about as much as launching it
# The shared graph is built after this many calls in a row have each changed few kernels. Addresses
# that only alternate have graphs of their own before that.
SMALL_MOVES_BEFORE_GRAPH = 8
# Once the shared graph is in use, a graph for one set of addresses saves little. So that set must
# then come this often before it gets one.
SHARED_STARTS_BEFORE_GRAPH = 16
UNKNOWN = -1  # differs from every address


class RelocatableExecutable(Executable):
    """One caller's bindings of an executable that has only kernels. Its scalars never change."""

    def __init__(self, executable: CudaExecutable) -> None:
        self._executable = executable
        self._recurring = BoundedCache[tuple[int, ...], CudaRunnable](MAX_ADDRESS_SETS)
        self._counts = BoundedCache[int, int](MAX_ADDRESS_SETS)  # of starts, by the hash
        self._movable: MovableRunnable | None = None

    def bind(self, addresses: Sequence[int], scalars: bytes) -> CudaRunnable:
        """The runnable must be started before the next call, which may change its addresses."""
        key, movable = tuple(addresses), self._movable
        if runnable := self._recurring.get(key):
            return runnable
        if (count := self._counts.get(digest := hash(key))) is None:
            count = self._counts.remember(digest, 0)
        shares_graph = movable and movable.uses_graph
        if count >= (SHARED_STARTS_BEFORE_GRAPH if shares_graph else SCHEDULE_STARTS_BEFORE_GRAPH):
            self._counts[digest], runnable = 0, self._executable.bind(key, scalars)
            if len(self._executable.launches) >= MIN_LAUNCHES_IN_GRAPH:
                runnable.optimize_for_replay()
            return self._recurring.remember(key, runnable)
        self._counts[digest] = count + 1
        if movable:
            movable.move_to(key)
            return movable
        self._movable = MovableRunnable(self._executable, key, scalars)
        return self._movable


class MovableRunnable(CudaRunnable):
    """A runnable whose addresses can change. It starts only by `start_on` or `add_to_capture`."""

    def __init__(
        self, executable: CudaExecutable, addresses: Sequence[int], scalars: bytes
    ) -> None:
        super().__init__(executable, addresses, scalars)
        self._graph: UpdatableGraph | None = None
        self._outdated: set[int] = set()  # the launches whose nodes hold earlier addresses
        self._small_moves = 0

    @property
    def uses_graph(self) -> bool:
        return self._small_moves >= (1 if self._graph else SMALL_MOVES_BEFORE_GRAPH)

    def move_to(self, addresses: Sequence[int]) -> None:
        template, count = self._executable.template, len(self._executable.launches)
        moved = list(compress(range(len(addresses)), map(ne, self._addresses, addresses)))
        self._addresses = [UNKNOWN] * len(addresses)  # in case Ctrl-C cuts this short
        if len(moved) <= MAX_REFILLED:
            template.refill(self._arguments, addresses, moved)
        else:
            self._arguments = template.fill(addresses, self._scalars)
        if count >= MIN_LAUNCHES_IN_GRAPH:
            affected = set[int]().union(*[template.uses[number].launches for number in moved])
            self._outdated |= affected
            is_small = len(affected) <= MAX_UPDATED_SHARE * count
            self._small_moves = self._small_moves + 1 if is_small else 0
        self._addresses = addresses

    def start_on(self, stream: int) -> None:
        if not self.uses_graph:
            super().start_on(stream)
            return
        if self._graph:
            self._graph.update(self._outdated, self._arguments.tables)
        else:
            self._graph = self._build_updatable()
        self._outdated.clear()
        self._graph.launch(stream)

    @relaxed()
    def _build_updatable(self) -> UpdatableGraph:
        builder = GraphBuilder(self._context, self._executable.has_dependent_launch)
        self._stream.releases.after_death(self, builder.destroy)
        self._add_to(builder)
        graph = builder.instantiate_updatable()
        self._stream.releases.after_death(self, self._stream.own_graph(graph.instance, ()))
        return graph
