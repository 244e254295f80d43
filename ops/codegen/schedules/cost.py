"""Estimates the time of a nest under a tiling, from the bytes that it moves and the work it repeats."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import inf, log2, prod
from typing import NamedTuple

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.nest import Index, Load, Node, Reduce, Store, Term
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.expression import expression_of
from cuelist.ops.codegen.schedules.structure import Loops, Scope, Structure, members
from cuelist.ops.codegen.schedules.tiling import WARP, Tiling, Walk

CLOCK = 1750.0  # cycles per microsecond
REGISTERS_PER_SM, THREADS_PER_SM, BLOCKS_PER_SM = 65536, 2048, 32
SECTOR_BYTES, LINE_BYTES, L1_BYTES = 32, 128, 128 << 10
BASE_REGISTERS, EARLY_LOAD_REGISTERS = 20, 32
MAX_SERIAL_ADDS = 1024  # by one thread into one float32 total, which bounds its rounding error
MAX_UNROLLED = 2500  # instructions; more take long to compile


@frozen(cache_hash=True)
class Rates:
    """Of one SM of an H100, in cycles unless marked. benchmarks/fit_schedules.py fits them."""

    launch_microseconds: float = 1.1
    finish_microseconds: float = 1.8
    memory_bytes_per_cycle: float = 13.0
    cache_bytes_per_cycle: float = 24.0
    lone_bytes_per_cycle: float = 55.0  # while few others load
    cache_bytes: float = 200e3
    run_overhead_bytes: float = 16.0
    instructions_per_cycle: float = 100.0
    cycles_per_line: float = 1.0
    setup_instructions: float = 25.0
    access_instructions: float = 3.0
    block_cycles: float = 60.0
    start_latency: float = 300.0
    memory_latency: float = 900.0
    cache_latency: float = 450.0
    reuse_latency: float = 100.0
    instruction_latency: float = 2.0
    shuffle_latency: float = 28.0
    barrier_latency: float = 120.0
    cluster_latency: float = 900.0


FITTED = Rates()


def round_trip(nbytes: int, target: Target, rates: Rates = FITTED) -> float:
    """The microseconds of one more launch, which reads what the one before it has written."""
    rate = (
        rates.cache_bytes_per_cycle
        if nbytes < rates.cache_bytes * 132
        else rates.memory_bytes_per_cycle
    )
    return rates.launch_microseconds + 2 * nbytes / (target.sm_count * rate * CLOCK)


class _Stream(NamedTuple):
    """Accesses of one slot with the same steps, in one scope. They touch `rows` different lines."""

    access: Access
    picks: tuple[int, ...]
    mask: int
    scope: Scope
    is_store: bool
    offsets: list[int]


class Costs:
    """What does not depend on the tiling is worked out once for each structure."""

    def __init__(self, structure: Structure, target: Target, rates: Rates = FITTED) -> None:
        self._structure, self._target, self._rates = structure, target, rates
        self._nest = nest = structure.nest
        self._plans: dict[int, tuple[Counter[tuple[int, Scope]], list[_Stream]]] = {}
        self._vectors: dict[tuple[int, int, int, int], float] = {}
        sizes: dict[tuple[int, bool], tuple[int, int, int]] = {}
        operands: list[Load | Store] = [*nest.loads, *nest.stores]
        for item in operands:
            layout = item.access.region(nest.extents).layout
            nbytes = nest.volume(item.access.address.axes) * layout.dtype.itemsize
            if item.access.table:
                nbytes = min(
                    layout.nbytes, nbytes * nest.volume(nest.free_axes[item.arguments[-1]])
                )
            key, (low, high) = (item.access.slot, isinstance(item, Load)), layout.span
            total, least, most = sizes.get(key, (0, low, high))
            sizes[key] = total + nbytes, min(low, least), max(high, most)
        self._bytes = sum(min(total, high - low) for total, low, high in sizes.values())
        self._missed = min(1.0, max(0.0, self._bytes / (rates.cache_bytes * 132) - 1))
        last_uses = {a: n for n, node in enumerate(nest.nodes) for a in node.arguments}
        last_uses |= {a: len(nest.nodes) for store in nest.stores for a in store.arguments}
        self._live = [[n for n in range(r) if last_uses[n] > r] for r in nest.reductions]

    def registers(self, tiling: Tiling) -> int:
        structure, nodes = self._structure, self._nest.nodes
        counts = [dimension.per_thread for dimension in tiling.dimensions]

        def words(numbers: Iterable[int]) -> list[int]:
            return [
                prod([counts[d] for d in members(structure.free[n])])
                * ceil_div(nodes[n].dtype.itemsize, 4)
                for n in numbers
            ]

        loads = words([n for n, node in enumerate(nodes) if isinstance(node, Load)])
        totals = sum(words([n for n, bound in structure.bound.items() if bound & tiling.looped]))
        live = max([sum(words(numbers)) + 8 for numbers in self._live], default=0)
        loading = max([min(sum(loads), EARLY_LOAD_REGISTERS), *loads])
        indices = sum(d.items - 1 for d in tiling.dimensions if d.walk is not Walk.HELD)
        return BASE_REGISTERS + totals + indices + max(live, loading)

    def blocks_per_sm(self, tiling: Tiling) -> int:
        if self._target.resident_threads:
            return int(self.registers(tiling) * tiling.threads <= REGISTERS_PER_SM)
        registers = round_up(self.registers(tiling), 8)
        fitting = min(THREADS_PER_SM, REGISTERS_PER_SM // registers) // tiling.threads
        return min(BLOCKS_PER_SM, fitting) if registers <= 168 else 0

    def microseconds(self, tiling: Tiling) -> float:
        structure, rates, dimensions = self._structure, self._rates, tiling.dimensions
        loops, resident = structure.loops(tiling.looped), self.blocks_per_sm(tiling)
        if loops is None or not resident:
            return inf
        work, streams = self._plan(tiling.looped, loops)
        counts, trips = [d.per_thread for d in dimensions], [d.trips for d in dimensions]

        def size(mask: int) -> int:
            return prod([counts[number] for number in members(mask)])

        def turns(scope: Scope) -> int:
            return prod([trips[number] for number, _ in scope])

        unrolled = sum(weight * size(mask) for (mask, _), weight in work.items())
        instructions: float = sum(
            weight * size(mask) * turns(scope) for (mask, scope), weight in work.items()
        )
        instructions += rates.setup_instructions
        for scope in {s[:n] for _, s in work for n in range(1, len(s) + 1)}:
            dimension = dimensions[scope[-1][0]]
            instructions += turns(scope) * (3 + dimension.items * (5 * len(dimension.axes) - 2))
        instructions += sum(
            d.items * (5 * len(d.axes) - 2) for d in dimensions if d.walk is Walk.GRID
        )

        latency, serial_adds, partial_bytes = rates.start_latency, 0, 0
        for (number, scope), body in loops.bodies.items():
            node, bound = self._nest.reductions[number], structure.bound[number]
            merges, waits = self._merging(tiling, bound)
            instructions += turns(scope) * size(structure.free[number]) * merges * _merge_cost(node)
            latency += turns(scope) * waits
            if COMBINERS[node.combiner].rounds and node.dtype == dtypes.float32:
                serial_adds = max(serial_adds, size(bound) * turns(body[len(scope) :]))
            if tiling.split is not None and bound >> tiling.split & 1:
                volume = self._nest.volume(self._nest.free_axes[number])
                partial_bytes += volume * dimensions[tiling.split].blocks * node.dtype.itemsize

        sm_count, blocks = self._target.sm_count, tiling.blocks
        per_sm = ceil_div(blocks, sm_count)
        together = min(per_sm, resident)
        lines = cached = reread = wasted = 0.0
        waits_in: dict[Scope, float] = defaultdict(float)
        seen = set()
        in_warp = [tiling.lanes_in_warp(n) * d.vector for n, d in enumerate(dimensions)]
        in_tile, in_block = [d.tile for d in dimensions], [d.tile * d.trips for d in dimensions]
        for number, stream in enumerate(streams):
            width = self._width(tiling, number, stream)
            count = size(stream.mask) / width * turns(stream.scope) * len(stream.offsets)
            itemsize, guards = (
                stream.access.dtype.itemsize,
                len(stream.access.box) + 3 * len(stream.picks),
            )
            instructions += count * (rates.access_instructions + 2 * guards)
            runs, run = self._footprint(stream, in_warp)
            lines += count * max(runs * ceil_div(run, LINE_BYTES), width * itemsize / 8)
            tile_run = self._footprint(stream, in_tile)[1]
            block_runs, block_run = self._footprint(stream, in_block, sharing=True)
            nbytes = block_runs * round_up(block_run, SECTOR_BYTES)
            if stream.is_store:
                sectors = count * runs * round_up(run, SECTOR_BYTES) * tiling.threads / WARP
                cached += sectors if stream.mask == (1 << len(dimensions)) - 1 else nbytes
            else:
                key = stream.access.slot, stream.access.address
                repeats = turns(
                    tuple([loop for loop in stream.scope if not stream.mask >> loop[0] & 1])
                )
                again = repeats - (key not in seen)
                is_near = nbytes * together <= L1_BYTES
                cached += nbytes * ((key not in seen) + again * (not is_near))
                if nbytes * min(blocks, together * sm_count) > rates.cache_bytes * 132:
                    reread += nbytes * again * blocks
                miss = rates.cache_latency + self._missed * (
                    rates.memory_latency - rates.cache_latency
                )
                if nbytes * blocks > 4 * self._bytes:  # mostly, another block has fetched it
                    miss = rates.cache_latency
                wait = rates.reuse_latency if is_near and (key in seen or repeats > 4) else miss
                waits_in[stream.scope] = max(waits_in[stream.scope], wait * (1 + len(stream.picks)))
                seen.add(key)
            wasted += (
                min(nbytes * blocks, self._bytes)
                * rates.run_overhead_bytes
                / max(tile_run, SECTOR_BYTES)
                * (block_runs > 1)
            )
        latency += sum(turns(scope) * wait for scope, wait in waits_in.items())
        latency += instructions * rates.instruction_latency

        cycles = _overlapped(
            per_sm * tiling.threads * instructions / rates.instructions_per_cycle,
            per_sm * tiling.threads / WARP * lines * rates.cycles_per_line,
            max(
                per_sm * cached / rates.lone_bytes_per_cycle,
                blocks * cached / 132 / rates.cache_bytes_per_cycle,
            ),
            (self._missed * (self._bytes + wasted) + reread)
            / max(sm_count, 132)
            / rates.memory_bytes_per_cycle,
            max(
                per_sm * rates.block_cycles,
                latency
                * (per_sm / together if per_sm > 3 * together else ceil_div(per_sm, together)),
            ),
        )
        time = rates.launch_microseconds + cycles / CLOCK
        if tiling.split is not None:
            time += rates.finish_microseconds + 2 * partial_bytes / (
                sm_count * rates.cache_bytes_per_cycle * CLOCK
            )
        if serial_adds > MAX_SERIAL_ADDS:
            time *= 100 * serial_adds / MAX_SERIAL_ADDS
        return time * max(1.0, unrolled / MAX_UNROLLED)

    def _merging(self, tiling: Tiling, bound: int) -> tuple[float, float]:
        """How often a thread merges two states to reduce over these lanes, and the cycles it waits."""
        rates, merges, waits = self._rates, 0.0, 0.0
        for number in members(bound):
            dimension, in_warp = tiling.dimensions[number], tiling.lanes_in_warp(number)
            parts = dimension.lanes // in_warp
            shuffles = log2(in_warp * min(in_warp, parts))
            merges += shuffles + (parts > 1) * (2 + parts / in_warp)
            waits += shuffles * rates.shuffle_latency + (parts > 1) * rates.barrier_latency
            waits += (dimension.walk is Walk.HELD and dimension.blocks > 1) * rates.cluster_latency
        return merges, waits

    def _plan(self, looped: int, loops: Loops) -> tuple[Counter[tuple[int, Scope]], list[_Stream]]:
        """The instructions for each point of a set of dimensions in a scope, and the accesses."""
        if looped not in self._plans:
            structure, work = self._structure, Counter[tuple[int, Scope]]()
            streams: dict[tuple[object, ...], _Stream] = {}

            def note(
                access: Access, picks: tuple[int, ...], mask: int, scope: Scope, is_store: bool
            ) -> None:
                key = access.slot, access.address.steps, picks, scope, is_store
                stream = streams.setdefault(key, _Stream(access, picks, mask, scope, is_store, []))
                stream.offsets.append(access.address.offset)

            for number, node in enumerate(self._nest.nodes):
                mask = structure.free[number] | structure.bound.get(number, 0)
                for scope in sorted(loops.scopes[number]):
                    work[mask, loops.bodies.get((number, scope), scope)] += _instructions(node)  # type: ignore[assignment]
                    if isinstance(node, Load):
                        note(*node, mask, scope, False)
            for store, mask, scope in zip(
                self._nest.stores, structure.stored, loops.of_stores, strict=True
            ):
                work[mask, scope] += 0
                note(store.access, store.arguments[1:], mask, scope, True)
            self._plans[looped] = work, list(streams.values())
        return self._plans[looped]

    def _width(self, tiling: Tiling, number: int, stream: _Stream) -> float:
        """How many elements one instruction of the stream moves, on average."""
        for n in members(stream.mask):
            vector, key = (
                tiling.dimensions[n].vector,
                (tiling.looped, number, n, tiling.dimensions[n].vector),
            )
            if vector > 1 and key not in self._vectors:
                access, piece = stream.access, min(vector, 16 // stream.access.dtype.itemsize)
                shifted = [
                    access._replace(address=access.address._replace(offset=o))
                    for o in stream.offsets
                ]
                each = [
                    1 / piece if self._structure.is_vector(a, stream.picks, n, vector) else 1
                    for a in shifted
                ]
                self._vectors[key] = len(each) / sum(each)
            if vector > 1 and self._vectors[key] > 1:
                return self._vectors[key]
        return 1.0

    def _footprint(
        self, stream: _Stream, covered: Sequence[int], sharing: bool = False
    ) -> tuple[int, int]:
        """The runs of memory that so many points of each dimension touch, and the bytes in each."""
        itemsize, steps = stream.access.dtype.itemsize, dict(stream.access.address.steps)
        extents, sides, runs = self._nest.extents, [], 1
        for number in members(stream.mask):
            left = covered[number]
            for axis in reversed(self._structure.groups[number]):
                count, left = min(left, extents[axis]), ceil_div(left, extents[axis])
                if axis in steps:
                    sides.append((abs(steps[axis]) * itemsize, count))
                elif any(axis in self._nest.free_axes[pick] for pick in stream.picks):
                    runs *= count
        run = itemsize
        for stride, count in sorted(sides):
            if stride <= run + SECTOR_BYTES:
                run += stride * (count - 1)
            else:
                runs *= count
        if sharing and len(stream.offsets) > 1:  # a stencil's other rows are mostly the tile's own
            rows = len(
                {
                    round((offset - stream.offsets[0]) * itemsize / max(run, 256))
                    for offset in stream.offsets
                }
            )
            reach = max(stream.offsets) - min(stream.offsets)
            is_stencil = any(reach <= 8 * abs(step) for step in steps.values())
            runs = runs + rows - 1 if is_stencil else runs * rows
        return runs, run


def _instructions(node: Node) -> float:
    if isinstance(node, Term):
        return expression_of(node).instructions
    if isinstance(node, Reduce):
        return COMBINERS[node.combiner].instructions * ceil_div(node.dtype.itemsize, 4)
    if isinstance(node, Index):
        return len(node.form.steps)
    return 0 if isinstance(node, Load) else 2


def _merge_cost(node: Reduce) -> float:
    return _instructions(node) + 3 * len(COMBINERS[node.combiner].partials) * ceil_div(
        node.dtype.itemsize, 4
    )


def _overlapped(*times: float) -> float:
    """Work that runs side by side takes a little longer than its slowest part."""
    return float(sum(time**4 for time in times) ** 0.25)
