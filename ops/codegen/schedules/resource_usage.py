"""Counts what a nest would use of the GPU under a tiling: registers, instructions, bytes, stalls.

It takes a structure and a tiling, and gives a `ResourceUsage`, which cost.py turns into a time. No
code is generated: the counts are a model of what cuda_nest.py would write.

For the row sums in tiling.py it finds 512 blocks, of which 4 fit on an SM at 53 registers a thread.
Each thread makes 9 accesses (8 vector loads and a store), 112 other instructions and 5 shuffles.
It stalls on memory only once, because its loads are in flight together. A block loads 32 KiB.
"""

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
from cuelist.ops.codegen.schedules.registers import RegisterEstimator
from cuelist.ops.codegen.schedules.structure import LoopPlan, Scope, Structure, dimensions_in
from cuelist.ops.codegen.schedules.tiling import WARP, Dimension, Placement, Tiling
from cuelist.ops.codegen.schedules.traffic import (
    SECTOR_BYTES,
    AccessGroup,
    access_groups,
    compulsory_bytes,
)

LINE_BYTES = 128
USABLE_L2_BYTES_OF_H100 = 26 << 20  # how much data stays in L2, which is about half of its size
MAX_REGISTERS = 168  # a tiling that is estimated to need more for each thread is refused
LONG_ROW = 2048  # elements
LOOP_INSTRUCTIONS = 3  # for each iteration: advance, compare and branch
# The check after a fast path, and the wait for the loads that cannot move across that branch. It
# was fitted on kernels over all pairs of points.
BRANCH_INSTRUCTIONS = 250

# Where a load is expected to find its data. `ResourceUsage` counts the stalls of each kind.
_COLD, _IN_L2, _IN_L1 = range(3)


@lru_cache(maxsize=16)
def l2_bytes(target: Target) -> float:
    """Return how much data this GPU's L2 can be relied on to keep."""
    whole = datasheet(target).cache_bytes * whole_sm_count(target)
    return USABLE_L2_BYTES_OF_H100 * whole / (H100.cache_bytes * H100.sm_count)


@define
class ResourceUsage:
    """What one kernel uses. A run is a contiguous stretch of memory, as in traffic.py."""

    blocks: int
    threads: int  # in a block
    registers: int  # for each thread
    blocks_per_sm: int  # that can run at once
    compulsory_bytes: int  # that any tiling must move: each element that is read or written, once
    is_split: bool  # whether it is a split reduction, which needs a second kernel
    has_several_long_rows: bool  # in one block, each of them spread over several warps

    # For one thread.
    code_size: float = 0  # the instructions in the kernel's text, after unrolling
    instructions: float = 0  # that it executes, apart from the accesses
    accesses: float = 0  # load and store instructions
    cache_lines: float = 0  # that the accesses of its warp touch
    serial_adds: int = 0  # the most terms that it adds to one float32 total
    cold_stalls: int = 0  # waits for data that no other block has loaded
    l2_stalls: int = 0  # waits for data that was loaded before, and is in L2
    l1_stalls: int = 0  # waits for data that this block loaded before, and is still in L1
    shuffles: float = 0
    barriers: int = 0
    cluster_barriers: int = 0

    # Between one block and L2.
    loaded_bytes: float = 0
    stored_bytes: float = 0
    partial_sector_stores: float = 0  # stored runs that do not fill their sectors

    # For the whole launch.
    reread_bytes: float = 0  # that are loaded again after L2 has evicted them
    # Device memory is slower for short runs. These count the runs that the large operands are cut
    # into by the blocks' tiles, and by the warps' accesses.
    tile_runs: float = 0
    warp_runs: float = 0
    partial_bytes: int = 0  # the partial results of a split reduction


# How many reductions there are of each kind. The key is the node without its arguments, the mask of
# its result, the scope of its result, and the scope in which it accumulates.
_Reductions: TypeAlias = Counter[tuple[Reduce, int, Scope, Scope]]


class _NestSummary(NamedTuple):
    """A nest's work, added up as far as is possible when only its loops are known."""

    # By a mask and a scope, the instructions that are spent there on each point of the mask.
    instructions: dict[tuple[int, Scope], float]
    reductions: _Reductions
    access_groups: list[AccessGroup]


class UsageCounter:
    """Counts the usage of many tilings of one structure.

    A search asks about hundreds of tilings. So the nodes are summarised once for each set of looped
    dimensions, and the work for each tiling does not grow with the number of element-wise nodes.
    """

    def __init__(self, structure: Structure, target: Target) -> None:
        self._structure, self._nest, self._target = structure, structure.nest, target
        self._sheet, self._l2_bytes = datasheet(target), l2_bytes(target)
        self._compulsory_bytes = compulsory_bytes(structure.nest)
        self._summaries: dict[int, _NestSummary] = {}
        self._registers = RegisterEstimator(structure)

    def registers(self, tiling: Tiling) -> int:
        return self._registers.count(tiling)

    def blocks_per_sm(self, threads: int, registers: int) -> int:
        """Return how many such blocks run on an SM at once, or 0 if registers do not suffice."""
        fitting = min(self._sheet.threads, REGISTERS_PER_SM // round_up(registers, 8)) // threads
        most = 1 if self._target.resident_threads else self._sheet.blocks
        return min(most, fitting) if registers <= MAX_REGISTERS else 0

    def usage_of(self, tiling: Tiling) -> ResourceUsage | None:
        """Return what the tiling uses, or None if it is illegal or does not fit on an SM."""
        looped = tiling.looped
        loop_plan, registers = self._structure.loop_plan(looped), self.registers(tiling)
        blocks_per_sm = self.blocks_per_sm(tiling.threads, registers)
        # A cluster can merge each reduction only once (see merge.cuh), so it cannot have loops.
        if loop_plan is None or not blocks_per_sm or (looped and tiling.cluster > 1):
            return None
        usage = ResourceUsage(
            tiling.blocks,
            tiling.threads,
            registers,
            blocks_per_sm,
            self._compulsory_bytes,
            tiling.split is not None,
            _has_several_long_rows(tiling),
        )
        if (summary := self._summaries.get(looped)) is None:
            summary = self._summaries[looped] = self._summarise(loop_plan)
        _count_instructions(usage, tiling, summary.instructions)
        self._count_reductions(usage, tiling, summary.reductions)
        self._count_traffic(usage, tiling, summary.access_groups)
        return usage

    def _summarise(self, plan: LoopPlan) -> _NestSummary:
        structure, instructions = self._structure, defaultdict[tuple[int, Scope], float](float)
        for number, node in enumerate(self._nest.nodes):
            # A reduction works on each point that it reduces, in the scope where it accumulates.
            mask = structure.free[number] | structure.reduces.get(number, 0)
            for scope in plan.scopes[number]:
                own = structure.fast_paths.get(number) or _node_instructions(node)
                instructions[mask, plan.bodies.get((number, scope), scope)] += own
                if number in structure.fast_paths:
                    instructions[0, scope] += BRANCH_INSTRUCTIONS
        for mask, scope in zip(structure.stored, plan.store_scopes, strict=True):
            instructions[mask, scope] += 1
        reductions: _Reductions = Counter()
        for (number, scope), body in plan.bodies.items():
            kind = self._nest.reductions[number]._replace(arguments=())
            reductions[kind, structure.free[number], scope, body] += 1
        return _NestSummary(instructions, reductions, access_groups(structure, plan))

    def _count_reductions(
        self, usage: ResourceUsage, tiling: Tiling, reductions: _Reductions
    ) -> None:
        """Add the cost of merging the threads' partial results, as merge.cuh does it."""
        for (node, free, scope, body), copies in reductions.items():
            reduced, combiner = self._structure.mask_of(node.axes), COMBINERS[node.combiner]
            repeats = copies * tiling.iterations(scope)
            states = repeats * tiling.points_per_thread(free)
            state_words = len(combiner.partials) * ceil_div(node.dtype.itemsize, 4)
            merge_instructions = _node_instructions(node) + 3 * state_words
            for number in dimensions_in(reduced):
                # States are merged by shuffles within each warp, then through shared memory and by
                # shuffles again between warps, and last between the blocks of a cluster.
                dimension, in_warp = tiling.dimensions[number], tiling.lanes_in_warp(number)
                warps = dimension.lanes // in_warp
                shuffles = log2(in_warp * min(in_warp, warps))
                through_memory = 2 + warps / in_warp if warps > 1 else 0
                blocks = dimension.blocks if dimension.placement is Placement.REGISTERS else 1
                merges = shuffles + through_memory + blocks - 1
                usage.instructions += states * merges * merge_instructions
                usage.shuffles += repeats * shuffles
                usage.barriers += repeats if warps > 1 else 0
                usage.cluster_barriers += copies if blocks > 1 else 0
            if combiner.is_sum and dtypes.real_type(node.dtype) == dtypes.float32:
                adds = tiling.points_per_thread(reduced) * tiling.iterations(body[len(scope) :])
                usage.serial_adds = max(usage.serial_adds, adds)
            if tiling.split is not None and reduced >> tiling.split & 1:
                results = copies * prod([tiling.dimensions[n].extent for n in dimensions_in(free)])
                values = results * len(combiner.partials) * tiling.dimensions[tiling.split].blocks
                usage.partial_bytes += values * node.dtype.itemsize

    def _count_traffic(
        self, usage: ResourceUsage, tiling: Tiling, groups: list[AccessGroup]
    ) -> None:
        """Add the instructions, the bytes and the stalls of all loads and stores."""
        dimensions, blocks, sm_count = tiling.dimensions, usage.blocks, self._target.sm_count
        concurrent = min(ceil_div(blocks, sm_count), usage.blocks_per_sm)  # blocks on one SM
        l1, l2 = self._sheet.l1_bytes // 2, self._l2_bytes  # data can rely on half of L1
        across_blocks = sum(
            1 << n
            for n, d in enumerate(dimensions)
            if d.placement is Placement.GRID or d.blocks > 1
        )
        # How much of each dimension is covered by one access of a warp, by a tile, and by a block.
        vectors, in_tile = [d.vector for d in dimensions], [d.tile for d in dimensions]
        in_warp = [tiling.lanes_in_warp(number) * vector for number, vector in enumerate(vectors)]
        in_block = [d.tile * d.trip_count for d in dimensions]
        # For each scope and each kind of stall, the longest chain of loads that depend on another.
        chains: dict[Scope, list[int]] = defaultdict(lambda: [0, 0, 0])

        for group in groups:
            # Instructions, with those that check bounds and gathered indices, and the lines of L1.
            width, copies = group.elements_per_instruction(vectors), group.copies
            count = (
                tiling.points_per_thread(group.mask)
                / width
                * tiling.iterations(group.scope)
                * (len(group.accesses) * copies)
            )
            warp, block = group.footprint(in_warp), group.combined_footprint(in_block)
            usage.accesses += count
            checks = len(group.accesses[0].box) + 3 * len(group.index_nodes)
            usage.instructions += count * 2 * checks
            lines_touched = warp.runs * (1 + (warp.sector_bytes - SECTOR_BYTES) / LINE_BYTES)
            lines_filled = width * group.itemsize / 4  # a warp fills a line with 4 bytes a thread
            usage.cache_lines += count * max(lines_touched, lines_filled)

            # How finely the operand is cut up in device memory. Small operands do not matter.
            operand_bytes = min(block.nbytes * blocks, self._compulsory_bytes)
            if operand_bytes > self._compulsory_bytes / 8:
                tile_run_bytes = group.footprint(in_tile).run_bytes
                usage.tile_runs += copies * operand_bytes / max(tile_run_bytes, SECTOR_BYTES)
                usage.warp_runs += copies * operand_bytes / max(warp.run_bytes, SECTOR_BYTES)

            # L1 does not combine stores, so each store of a warp sends whole sectors to L2.
            if group.is_store:
                if group.mask == (1 << len(dimensions)) - 1:  # every thread has its own elements
                    warp_stores = count * tiling.threads / WARP
                else:
                    warp_stores = copies * block.nbytes / warp.nbytes
                usage.stored_bytes += warp_stores * warp.nbytes
                if warp.sector_bytes > warp.run_bytes:
                    usage.partial_sector_stores += warp_stores * warp.runs
                continue

            # A load reads the same data again in each iteration of a loop that it does not depend
            # on. That costs traffic only if the data does not stay in L1, or in L2.
            is_first = group.is_first_load
            reads = tiling.iterations([x for x in group.scope if not group.mask >> x[0] & 1])
            stays_in_l1 = block.nbytes * concurrent <= l1
            reads_from_l2 = float(is_first if stays_in_l1 else reads)
            if block.nbytes <= l1 / 4 and not group.mask & across_blocks:
                # All blocks read the same small operand, so only the first on each SM fetches it.
                reads_from_l2 /= ceil_div(blocks, sm_count)
            usage.loaded_bytes += copies * block.nbytes * reads_from_l2
            if block.nbytes * min(blocks, concurrent * sm_count) > l2 and operand_bytes > l2:
                usage.reread_bytes += copies * block.nbytes * blocks * (reads - is_first)

            if stays_in_l1 and (reads > 4 or not is_first):
                kind = _IN_L1
            elif block.nbytes * blocks > 4 * self._compulsory_bytes or not is_first:
                kind = _IN_L2  # many blocks read the same data, or this one has read it before
            else:
                kind = _COLD
            chain = 1 + len(group.index_nodes)  # a gather must first wait for its index
            chains[group.scope][kind] = max(chains[group.scope][kind], chain)

        # The loads of one iteration are in flight together, so a slower kind hides a quicker one.
        for scope, (cold, in_l2, in_l1) in chains.items():
            iterations = tiling.iterations(scope)
            usage.cold_stalls += iterations * cold
            usage.l2_stalls += iterations * max(in_l2 - cold, 0)
            usage.l1_stalls += iterations * max(in_l1 - max(in_l2, cold), 0)


def _count_instructions(
    usage: ResourceUsage, tiling: Tiling, per_point: dict[tuple[int, Scope], float]
) -> None:
    """Add the nodes' own arithmetic, the overhead of loops, and the arithmetic on indices."""
    for (mask, scope), instructions in per_point.items():
        unrolled = instructions * tiling.points_per_thread(mask)
        usage.code_size += unrolled
        usage.instructions += unrolled * tiling.iterations(scope)
    loops = {scope[:depth] for _, scope in per_point for depth in range(1, len(scope) + 1)}
    for scope in loops:
        indexing = _index_instructions(tiling.dimensions[scope[-1][0]])
        usage.instructions += tiling.iterations(scope) * (LOOP_INSTRUCTIONS + indexing)
    usage.instructions += sum(
        _index_instructions(d) for d in tiling.dimensions if d.placement is not Placement.LOOP
    )


def _has_several_long_rows(tiling: Tiling) -> bool:
    if not tiling.dimensions:
        return False
    *others, row = tiling.dimensions  # the last dimension has the shortest stride
    is_long = row.placement is not Placement.GRID and row.lanes > WARP and row.extent > LONG_ROW
    return is_long and any(d.placement is Placement.GRID and d.tile > 1 for d in others)


def _index_instructions(dimension: Dimension) -> int:
    """Return what a thread spends to find its items in a tile: 3 each, and 5 for each division."""
    return 0 if dimension.is_unrolled else dimension.items * (3 + 5 * (len(dimension.axes) - 1))


def _node_instructions(node: Node) -> float:
    """Return what a node costs at one point. Loads are counted with the traffic."""
    if isinstance(node, Term):
        return expression_of(node).instructions
    if isinstance(node, Reduce):
        return COMBINERS[node.combiner].instructions * ceil_div(node.dtype.itemsize, 4)
    if isinstance(node, Index):
        return len(node.form.steps)
    return 0 if isinstance(node, Load) else 2
