"""The FMA route for float32 with a K so short that a tile's operands fit in shared memory."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import Problem, is_mn_major
from cuelist.ops.gemm.rates import Rates, overlapped
from cuelist.ops.gemm.routes.route import Route
from cuelist.ops.gemm.tile_order import tile_order

LONGEST_K = 256
SLICE_K = 4  # as in kernels_cu/gemm/short_k.cu
RESULTS_OF_A_LANE = (2, 1), (4, 1), (4, 2), (4, 4), (8, 2), (8, 4), (16, 4)
MOST_FUSED_INSTRUCTIONS = 1024  # of a lane, since that code is there twice for each result


def tilings(problem: Problem, target: Target) -> Iterator[ShortK]:
    if problem.dtype != dtypes.float32 or problem.k > LONGEST_K or problem.swaps_ab:
        return
    for warps, (rows, columns) in product((4, 8), RESULTS_OF_A_LANE):
        route = ShortK(warps, rows, columns)
        if (
            problem.n > (columns // 2) * 32
            and route.shared_bytes(problem) <= target.shared_bytes
            and rows * columns * problem.fused_instructions <= MOST_FUSED_INSTRUCTIONS
        ):
            yield route


@frozen
class ShortK(Route):
    """A lane has `rows` x `columns` results, and the warps lie one below the other."""

    warps: int
    rows: int
    columns: int

    @property
    def tile(self) -> tuple[int, int]:
        return self.warps * self.rows, 32 * self.columns

    def family(self, problem: Problem) -> str:
        return "short-k"

    def variant(self) -> str:
        return "tiles {}x{} on {} warps".format(*self.tile, self.warps)

    def variants(self, problem: Problem, target: Target) -> Iterator[ShortK]:
        yield self

    def least_microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        return rates.short_k_start

    def tiles(self, problem: Problem) -> int:
        tile_m, tile_n = self.tile
        return problem.count * ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n)

    def shared_bytes(self, problem: Problem) -> int:
        return ceil_div(problem.k, SLICE_K) * (sum(self.tile) + 2) * SLICE_K * 4

    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        """A warp issues instructions at its own pace, until it shares a scheduler with many."""
        slices, results = ceil_div(problem.k, SLICE_K), self.rows * self.columns
        copies = sum(self.tile) * ceil_div(problem.k, 16) / (2 * self.warps)
        instructions: float = slices * (SLICE_K * results + self.rows + self.columns)
        instructions += rates.short_k_copy_instructions * copies
        instructions += (
            rates.short_k_store_instructions * results + rates.short_k_setup_instructions
        )
        per_sm = ceil_div(self.tiles(problem), target.sm_count)
        resident = min(self._blocks_per_sm, target.shared_bytes // self.shared_bytes(problem))
        warps = per_sm * self.warps
        latency = rates.short_k_latency + rates.short_k_cycles_per_instruction * instructions
        cycles = overlapped(
            max(1, per_sm / resident) * latency,
            warps * instructions / rates.short_k_instructions_per_cycle,
            warps * slices * (self.rows + 4 * self.columns) * rates.short_k_cycles_per_read,
        )
        memory = rates.streaming(problem.operand_bytes + problem.result_bytes, target)
        return rates.short_k_start + overlapped(cycles / CLOCK, memory)

    def emit(self, job: Job) -> None:
        problem = job.problem
        config: Config = {
            "THREADS": 32 * self.warps,
            "BLOCKS_PER_SM": self._blocks_per_sm,
            "ROWS": self.rows,
            "COLUMNS": self.columns,
            "A_MN_MAJOR": is_mn_major(problem.a),
            "B_MN_MAJOR": is_mn_major(problem.b),
        }
        job.emit_main(
            "gemm/short_k.cu",
            config,
            {"order": tile_order(problem, 1, *self.tile)},
            blocks=self.tiles(problem),
            threads=32 * self.warps,
            shared_bytes=self.shared_bytes(problem),
        )

    @property
    def _blocks_per_sm(self) -> int:
        """As many as have room for their registers."""
        warps = {64: 16, 32: 24}.get(self.rows * self.columns, 32)
        return warps // self.warps
