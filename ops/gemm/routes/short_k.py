"""The route "short-k": float32 in plain FMA, for a K so short that it fits in shared memory whole.

Such a product spends as long on storing its result as on computing it, so the kernel,
kernels_cu/gemm/short_k.cu, has no pipeline and stores straight from its registers.

On an H100, M = N = 1024 with K = 16 takes "tiles 64x128 on 8 warps": one launch of 128 blocks.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import GemmProblem, is_mn_major
from cuelist.ops.gemm.rates import GemmRates, overlapped
from cuelist.ops.gemm.routes.route import Route
from cuelist.ops.gemm.tile_order import tile_order

LONGEST_K = 256
SLICE_K = 4  # as in kernels_cu/gemm/short_k.cu
RESULTS_OF_A_LANE = (2, 1), (4, 1), (4, 2), (4, 4), (8, 2), (8, 4), (16, 4)  # rows and columns
# The limit on a lane's epilogue, whose code is unrolled twice for each of its results.
MOST_FUSED_INSTRUCTIONS = 1024


def tilings(problem: GemmProblem, target: Target) -> Iterator[ShortKRoute]:
    """Yield the tiles that fit in shared memory, and are not far wider than the result."""
    if problem.dtype != dtypes.float32 or problem.k > LONGEST_K or problem.swaps_ab:
        return
    for warps, (rows, columns) in product((4, 8), RESULTS_OF_A_LANE):
        route = ShortKRoute(warps, rows, columns)
        if (
            problem.n > (columns // 2) * 32
            and route.shared_bytes(problem) <= target.shared_bytes
            and rows * columns * problem.fused_instructions <= MOST_FUSED_INSTRUCTIONS
        ):
            yield route


@frozen
class ShortKRoute(Route):
    """Each lane computes `rows` x `columns` results, and a block's warps are stacked along M."""

    warps: int
    rows: int
    columns: int

    @property
    def tile(self) -> tuple[int, int]:
        return self.warps * self.rows, 32 * self.columns

    def family(self, problem: GemmProblem) -> str:
        return "short-k"

    def description(self) -> str:
        return "tiles {}x{} on {} warps".format(*self.tile, self.warps)

    def variants(self, problem: GemmProblem, target: Target) -> Iterator[ShortKRoute]:
        yield self

    def least_microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        return rates.short_k_start

    def tiles(self, problem: GemmProblem) -> int:
        tile_m, tile_n = self.tile
        return problem.total_batch * ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n)

    def shared_bytes(self, problem: GemmProblem) -> int:
        return ceil_div(problem.k, SLICE_K) * (sum(self.tile) + 2) * SLICE_K * 4

    def microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        # One warp's instructions: FMAs and reads of shared memory, copies, stores and setup.
        slices, results = ceil_div(problem.k, SLICE_K), self.rows * self.columns
        copies = sum(self.tile) * ceil_div(problem.k, 16) / (2 * self.warps)
        instructions: float = slices * (SLICE_K * results + self.rows + self.columns)
        instructions += rates.short_k_copy_instructions * copies
        instructions += (
            rates.short_k_store_instructions * results + rates.short_k_setup_instructions
        )

        # An SM is bound by its blocks' latency, by issuing instructions, or by shared memory.
        per_sm = ceil_div(self.tiles(problem), target.sm_count)
        resident = min(self._blocks_per_sm, target.shared_bytes // self.shared_bytes(problem))
        warps = per_sm * self.warps
        latency = rates.short_k_latency + rates.short_k_cycles_per_instruction * instructions
        issuing = warps * instructions / rates.short_k_instructions_per_cycle
        reading = warps * slices * (self.rows + 4 * self.columns) * rates.short_k_cycles_per_read
        cycles = overlapped(max(1, per_sm / resident) * latency, issuing, reading)

        memory = rates.streaming(problem.operand_bytes + problem.result_bytes, target)
        return rates.short_k_start + overlapped(cycles / CLOCK, memory)

    def emit(self, emitter: ProductEmitter) -> None:
        problem = emitter.problem
        config: Config = {
            "THREADS": 32 * self.warps,
            "BLOCKS_PER_SM": self._blocks_per_sm,
            "ROWS": self.rows,
            "COLUMNS": self.columns,
            "A_MN_MAJOR": is_mn_major(problem.a),
            "B_MN_MAJOR": is_mn_major(problem.b),
        }
        emitter.emit_main(
            "gemm/short_k.cu",
            config,
            {"order": tile_order(problem, 1, *self.tile)},
            blocks=self.tiles(problem),
            threads=32 * self.warps,
            shared_bytes=self.shared_bytes(problem),
        )

    @property
    def _blocks_per_sm(self) -> int:
        """How many blocks an SM has registers for. More results for each lane leave fewer."""
        warps = {64: 16, 32: 24}.get(self.rows * self.columns, 32)
        return warps // self.warps
