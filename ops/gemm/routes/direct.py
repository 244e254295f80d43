"""The "mma-*" route that loads float32 straight into registers, and splits it into pieces there.

It suits products that are too small to repay a launch for packing. Its kernel is
kernels_cu/gemm/direct.cu.

On an H100, M = N = K = 256 takes "mma-x6 tiles 32x32x64, split in registers": one launch of 64
blocks, in each of which four warps share K for one tile.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import ROWS, GemmProblem, K, has_vectors
from cuelist.ops.gemm.rates import GemmRates, overlapped
from cuelist.ops.gemm.routes.route import Route, arithmetic_name, split_counts
from cuelist.ops.gemm.tile_order import tile_order

WARPS_PER_SM = 12  # as many as have room for their registers
SIDE, STEP_K = 32, 16  # a warp's tile and step, as in kernels_cu/gemm/direct.cu
LONGEST_SUM_PER_WARP, LONGEST_SUM = 4096, 16384  # values of K; beyond them accuracy needs split-K
FEWEST_STEPS_WITH_PREFETCH = 16


def tilings(problem: GemmProblem, target: Target) -> Iterator[DirectRoute]:
    """Yield the arrangements of a block's warps that the product is large enough to keep busy."""
    if target.capability < 80 or problem.dtype != dtypes.float32:
        return
    if not all(x.strides[_contiguous_axis(x)] == 1 for x in (problem.a, problem.b)):
        return
    for warps_m, warps_n, warps in product((1, 2), (1, 2), (4, WARPS_PER_SM)):
        route = DirectRoute(warps_m, warps_n, warps_k := warps // (warps_m * warps_n))
        is_filled = problem.m > (warps_m - 1) * SIDE and problem.n > (warps_n - 1) * SIDE
        if is_filled and (warps == 4 or problem.k > warps_k * STEP_K / 2):
            yield route


@frozen
class DirectRoute(Route):
    """A block's warps form a grid over M, N and K. Those along K take its steps in turn."""

    warps_m: int
    warps_n: int
    warps_k: int

    @property
    def warps(self) -> int:
        return self.warps_m * self.warps_n * self.warps_k

    @property
    def blocks_per_sm(self) -> int:
        return WARPS_PER_SM // self.warps

    def family(self, problem: GemmProblem) -> str:
        return f"mma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def description(self) -> str:
        tiles = f"{self.warps_m * SIDE}x{self.warps_n * SIDE}x{self.warps_k * STEP_K}"
        return f"tiles {tiles}, split in registers"

    def variants(self, problem: GemmProblem, target: Target) -> Iterator[DirectRoute]:
        room = target.sm_count * self.blocks_per_sm
        longest = min(LONGEST_SUM, self.warps_k * LONGEST_SUM_PER_WARP)
        for splits in split_counts(problem, self.tiles(problem), room, longest):
            yield evolve(self, splits=splits)

    def least_microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        warp_steps = problem.flops / (2 * SIDE * SIDE * STEP_K * target.sm_count)
        cycles = warp_steps * rates.direct_cycles_per_piece * problem.pieces
        return rates.direct_start + (cycles + rates.direct_tile_latency) / CLOCK

    def tiles(self, problem: GemmProblem) -> int:
        tiles = ceil_div(problem.m, self.warps_m * SIDE) * ceil_div(problem.n, self.warps_n * SIDE)
        return problem.total_batch * self.splits * tiles

    def microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        per_sm, pieces = ceil_div(self.tiles(problem), target.sm_count), problem.pieces
        waves = ceil_div(per_sm, self.blocks_per_sm)
        warps = self.warps * per_sm / waves  # that run together on an SM

        # In a step, the tensor cores, the loads and the splitting work concurrently.
        multiply_adds = SIDE * SIDE * STEP_K * pieces * (pieces + 1) / 2
        multiplying = warps * multiply_adds / rates.mma_per_cycle
        loading = warps * (_load_cycles(problem.a, rates) + _load_cycles(problem.b, rates))
        splitting = warps * rates.direct_cycles_per_piece * pieces + rates.direct_step_latency
        step = overlapped(multiplying, loading, splitting)
        epilogue = rates.direct_cycles_per_subtile * 2 * warps / self.warps_k
        tile = self._steps(problem) * step + epilogue + rates.direct_tile_latency

        memory = rates.streaming(problem.operand_bytes + problem.result_bytes, target)
        larger_operand = max(problem.a, problem.b, key=lambda x: x.size)
        if _contiguous_axis(larger_operand) == K:
            memory *= rates.direct_k_major_slowdown
        return rates.direct_start + overlapped(waves * tile / CLOCK, memory)

    def emit(self, emitter: ProductEmitter) -> None:
        problem = emitter.problem
        config: Config = {
            "THREADS": 32 * self.warps,
            "BLOCKS_PER_SM": self.blocks_per_sm,
            "WARPS_M": self.warps_m,
            "WARPS_N": self.warps_n,
            "PIECES": problem.pieces,
            "PREFETCHES": self._steps(problem) >= FEWEST_STEPS_WITH_PREFETCH,
            "A_MN_MAJOR": _contiguous_axis(problem.a) == ROWS,
            "B_MN_MAJOR": _contiguous_axis(problem.b) == ROWS,
            "A_IN_VECTORS": _in_vectors(problem.a),
            "B_IN_VECTORS": _in_vectors(problem.b),
            "REPAIRS": True,
        }
        emitter.emit_main(
            "gemm/direct.cu",
            config,
            {"order": tile_order(problem, self.splits, self.warps_m * SIDE, self.warps_n * SIDE)},
            blocks=self.tiles(problem),
            threads=32 * self.warps,
            shared_bytes=self.warps * SIDE * SIDE * 4,
        )

    def _steps(self, problem: GemmProblem) -> int:
        return ceil_div(min(problem.k_per_split(self.splits), problem.k), STEP_K * self.warps_k)


def _contiguous_axis(operand: Layout) -> int:
    return ROWS if operand.strides[ROWS] == 1 and operand.strides[K] != 1 else K


def _in_vectors(operand: Layout) -> bool:
    axis = _contiguous_axis(operand)
    return has_vectors(operand, axis) and operand.shape[axis] % 4 == 0


def _load_cycles(operand: Layout, rates: GemmRates) -> float:
    """Return the cycles in which one warp loads one step of the operand."""
    is_mn_major = _contiguous_axis(operand) == ROWS
    cycles = rates.direct_cycles_per_mn_load if is_mn_major else rates.direct_cycles_per_k_load
    return cycles if _in_vectors(operand) else cycles * rates.direct_unaligned_slowdown
