"""Counts what a nest asks of the GPU under a tiling: registers, instructions, bytes and waits."""

from collections import Counter, defaultdict
from functools import lru_cache
from math import log2, prod
from typing import NamedTuple, TypeAlias

from attrs import define

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import H100, REGISTERS_PER_SM, datasheet, whole_sm_count
from cuelist.engine.ir.nest import Index, Load, Node, Reduce, Term
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.expression import expression_of
from cuelist.ops.codegen.schedules.registers import Registers
from cuelist.ops.codegen.schedules.structure import Loops, Scope, Structure, members
from cuelist.ops.codegen.schedules.tiling import WARP, Dimension, Tiling, Walk
from cuelist.ops.codegen.schedules.traffic import SECTOR_BYTES, Stream, least_bytes, streams_of

LINE_BYTES = 128
L2_BYTES_OF_H100 = 26 << 20  # what data can count on. Of L1 that is half
MAX_REGISTERS = 168
LONG_ROW = 2048
# The test after a shortcut, and the wait for loads that cannot move across it. Fitted on all pairs.
BRANCH_INSTRUCTIONS = 250


@lru_cache(maxsize=16)
def l2_bytes(target: Target) -> float:
    whole = datasheet(target).cache_bytes * whole_sm_count(target)
    return L2_BYTES_OF_H100 * whole / (H100.cache_bytes * H100.sm_count)


@define
class Demand:
    blocks: int
    threads: int
    registers: int
    blocks_per_sm: int
    least_bytes: int
    is_split: bool
    has_several_long_rows: bool

    # Of one thread.
    code_size: float = 0
    instructions: float = 0
    accesses: float = 0
    lines: float = 0  # that its warp's accesses touch
    serial_adds: int = 0  # into one float32 total
    first_waits: int = 0  # for loads that no other block has made
    shared_waits: int = 0  # for loads that others have
    repeat_waits: int = 0  # for loads that this block has
    shuffles: float = 0
    barriers: int = 0
    cluster_barriers: int = 0

    # Between one block and L2.
    loaded_bytes: float = 0
    stored_bytes: float = 0
    ragged_runs: float = 0  # of stores, that end within a sector

    # Of the whole launch.
    reread_bytes: float = 0  # that L2 has lost by the time they are read again
    tile_runs: float = 0  # the pieces in which blocks walk through memory
    warp_runs: float = 0  # and those in which warps do
    partial_bytes: int = 0


# Equal reductions are counted once: the node, the dimensions that its total depends on, the scope
# of that total, and the scope in which it takes its elements.
_Reductions: TypeAlias = Counter[tuple[Reduce, int, Scope, Scope]]


class _Plan(NamedTuple):
    """What follows from the set of dimensions that are loops."""

    work: dict[tuple[int, Scope], float]  # instructions for each point of these dimensions
    reductions: _Reductions
    streams: list[Stream]


class Tally:
    """What does not depend on the tiling is worked out once for each structure."""

    def __init__(self, structure: Structure, target: Target) -> None:
        self._structure, self._nest, self._target = structure, (nest := structure.nest), target
        self._sheet, self._l2_bytes = datasheet(target), l2_bytes(target)
        self._least_bytes = least_bytes(nest)
        self._plans: dict[int, _Plan] = {}
        self._registers = Registers(structure)

    def registers(self, tiling: Tiling) -> int:
        return self._registers.count(tiling)

    def blocks_per_sm(self, threads: int, registers: int) -> int:
        fitting = min(self._sheet.threads, REGISTERS_PER_SM // round_up(registers, 8)) // threads
        most = 1 if self._target.resident_threads else self._sheet.blocks
        return min(most, fitting) if registers <= MAX_REGISTERS else 0

    def demand(self, tiling: Tiling) -> Demand | None:
        """None if the nest cannot run so."""
        looped = tiling.looped
        loops, registers = self._structure.loops(looped), self.registers(tiling)
        fitting = self.blocks_per_sm(tiling.threads, registers)
        if loops is None or not fitting or (looped and tiling.cluster > 1):
            return None
        is_split = tiling.split is not None
        demand = Demand(
            tiling.blocks,
            tiling.threads,
            registers,
            fitting,
            self._least_bytes,
            is_split,
            _has_several_long_rows(tiling),
        )
        work, reductions, streams = self._plan(looped, loops)
        for (mask, scope), instructions in work.items():
            unrolled = instructions * tiling.points(mask)
            demand.code_size += unrolled
            demand.instructions += unrolled * tiling.turns(scope)
        for scope in {s[:depth] for _, s in work for depth in range(1, len(s) + 1)}:
            demand.instructions += tiling.turns(scope) * (
                3 + _indexing(tiling.dimensions[scope[-1][0]])
            )
        demand.instructions += sum(
            _indexing(d) for d in tiling.dimensions if d.walk is not Walk.LOOP
        )
        self._count_reductions(demand, tiling, reductions)
        self._count_traffic(demand, tiling, streams)
        return demand

    def _plan(self, looped: int, loops: Loops) -> _Plan:
        if looped not in self._plans:
            structure, work = self._structure, defaultdict[tuple[int, Scope], float](float)
            for number, node in enumerate(self._nest.nodes):
                mask = structure.free[number] | structure.bound.get(number, 0)
                for scope in loops.scopes[number]:
                    own = structure.shortcuts.get(number) or _instructions(node)
                    work[mask, loops.bodies.get((number, scope), scope)] += own
                    if number in structure.shortcuts:
                        work[0, scope] += BRANCH_INSTRUCTIONS
            for mask, scope in zip(structure.stored, loops.of_stores, strict=True):
                work[mask, scope] += 1
            reductions: _Reductions = Counter()
            for (number, scope), body in loops.bodies.items():
                kind = self._nest.reductions[number]._replace(arguments=())
                reductions[kind, structure.free[number], scope, body] += 1
            self._plans[looped] = _Plan(work, reductions, streams_of(structure, loops))
        return self._plans[looped]

    def _count_reductions(self, demand: Demand, tiling: Tiling, reductions: _Reductions) -> None:
        for (node, free, scope, body), copies in reductions.items():
            bound = self._structure.mask_of(node.axes)
            combiner, turns = COMBINERS[node.combiner], copies * tiling.turns(scope)
            states = turns * tiling.points(free)
            merge = _instructions(node) + 3 * len(combiner.partials) * ceil_div(
                node.dtype.itemsize, 4
            )
            for n in members(bound):
                dimension, in_warp = tiling.dimensions[n], tiling.lanes_in_warp(n)
                parts = dimension.lanes // in_warp
                shuffles = log2(in_warp * min(in_warp, parts))
                blocks = dimension.blocks if dimension.walk is Walk.HELD else 1
                merges = shuffles + (parts > 1) * (2 + parts / in_warp) + blocks - 1
                demand.instructions += states * merges * merge
                demand.shuffles += turns * shuffles
                demand.barriers += turns * (parts > 1)
                demand.cluster_barriers += copies * (blocks > 1)
            if combiner.rounds and node.dtype == dtypes.float32:
                adds = tiling.points(bound) * tiling.turns(body[len(scope) :])
                demand.serial_adds = max(demand.serial_adds, adds)
            if tiling.split is not None and bound >> tiling.split & 1:
                count = prod([tiling.dimensions[n].extent for n in members(free)])
                count *= copies * len(combiner.partials)
                blocks = tiling.dimensions[tiling.split].blocks
                demand.partial_bytes += count * blocks * node.dtype.itemsize

    def _count_traffic(self, demand: Demand, tiling: Tiling, streams: list[Stream]) -> None:
        dimensions, blocks, sm_count = tiling.dimensions, demand.blocks, self._target.sm_count
        together = min(ceil_div(blocks, sm_count), demand.blocks_per_sm)
        vectors, in_tile = [d.vector for d in dimensions], [d.tile for d in dimensions]
        in_warp = [tiling.lanes_in_warp(number) * vector for number, vector in enumerate(vectors)]
        in_block = [d.tile * d.trips for d in dimensions]
        waits: dict[Scope, list[int]] = defaultdict(lambda: [0, 0, 0])  # a turn's loads overlap
        l1, l2 = self._sheet.l1_bytes // 2, self._l2_bytes
        over_blocks = sum(
            1 << n for n, d in enumerate(dimensions) if d.walk is Walk.GRID or d.blocks > 1
        )
        for stream in streams:
            width, first, copies = stream.width(vectors), stream.accesses[0], stream.copies
            count = (
                tiling.points(stream.mask)
                / width
                * tiling.turns(stream.scope)
                * (len(stream.accesses) * copies)
            )
            warp, block = stream.footprint(in_warp), stream.shared_footprint(in_block)
            demand.accesses += count
            demand.instructions += count * 2 * (len(first.box) + 3 * len(stream.picks))
            demand.lines += count * max(
                warp.runs * (1 + (warp.sector_bytes - SECTOR_BYTES) / LINE_BYTES),
                width * stream.itemsize / 4,
            )
            own_bytes = min(block.nbytes * blocks, self._least_bytes)
            if own_bytes > self._least_bytes / 8:
                tile_run_bytes = stream.footprint(in_tile).run_bytes
                demand.tile_runs += copies * own_bytes / max(tile_run_bytes, SECTOR_BYTES)
                demand.warp_runs += copies * own_bytes / max(warp.run_bytes, SECTOR_BYTES)
            if stream.is_store:  # L1 does not gather the parts of a sector
                is_by_all = stream.mask == (1 << len(dimensions)) - 1
                stores = count * tiling.threads / WARP
                stores = stores if is_by_all else copies * block.nbytes / warp.nbytes
                demand.stored_bytes += stores * warp.nbytes
                demand.ragged_runs += stores * warp.runs * (warp.sector_bytes > warp.run_bytes)
                continue
            is_first = stream.is_first
            passes = tiling.turns([loop for loop in stream.scope if not stream.mask >> loop[0] & 1])
            stays_in_l1 = block.nbytes * together <= l1
            loads = float(is_first if stays_in_l1 else passes)
            if block.nbytes <= l1 / 4 and not stream.mask & over_blocks:
                loads /= ceil_div(blocks, sm_count)  # an earlier block has left it in L1
            demand.loaded_bytes += copies * block.nbytes * loads
            if block.nbytes * min(blocks, together * sm_count) > l2 and own_bytes > l2:
                demand.reread_bytes += copies * block.nbytes * blocks * (passes - is_first)
            is_shared = block.nbytes * blocks > 4 * self._least_bytes or not is_first
            kind = 2 if stays_in_l1 and (passes > 4 or not is_first) else int(is_shared)
            waits[stream.scope][kind] = max(waits[stream.scope][kind], 1 + len(stream.picks))
        for scope, (own, shared, repeated) in waits.items():
            demand.first_waits += tiling.turns(scope) * own
            demand.shared_waits += tiling.turns(scope) * max(shared - own, 0)
            demand.repeat_waits += tiling.turns(scope) * max(repeated - max(shared, own), 0)


def _has_several_long_rows(tiling: Tiling) -> bool:
    if not tiling.dimensions:
        return False
    *others, row = tiling.dimensions
    is_long = row.walk is not Walk.GRID and row.lanes > WARP and row.extent > LONG_ROW
    return is_long and any(d.walk is Walk.GRID and d.tile > 1 for d in others)


def _indexing(dimension: Dimension) -> int:
    return 0 if dimension.is_unrolled else dimension.items * (5 * len(dimension.axes) - 2)


def _instructions(node: Node) -> float:
    if isinstance(node, Term):
        return expression_of(node).instructions
    if isinstance(node, Reduce):
        return COMBINERS[node.combiner].instructions * ceil_div(node.dtype.itemsize, 4)
    if isinstance(node, Index):
        return len(node.form.steps)
    return 0 if isinstance(node, Load) else 2
