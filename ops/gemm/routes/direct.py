"""The mma.sync route that packs nothing: float32, MN-major operands, and a long K."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import ROWS, Problem, has_vectors
from cuelist.ops.gemm.rates import CLOCK, Rates, overlapped
from cuelist.ops.gemm.routes.route import Route, arithmetic_name, split_counts

THREADS, WARPS = 384, 12
SIDE, STEP_K = 32, 16  # as in kernels_cu/gemm/direct.cu
SHARED_BYTES = WARPS * SIDE * SIDE * 4
SHORTEST_K = 2048  # below this, packing costs less than adding up the warps
LONGEST_SUM = 16384


def candidates(problem: Problem, target: Target) -> Iterator[Direct]:
    if (
        target.capability >= 80
        and problem.dtype == dtypes.float32
        and problem.k >= SHORTEST_K
        and problem.a.strides[ROWS] == problem.b.strides[ROWS] == 1
    ):
        route = Direct(1 + (problem.m > SIDE), 1 + (problem.n > SIDE))
        for splits in split_counts(problem, route.blocks(problem), target.sm_count, LONGEST_SUM):
            yield Direct(route.warps_m, route.warps_n, splits=splits)


@frozen
class Direct(Route):
    warps_m: int
    warps_n: int

    def family(self, problem: Problem) -> str:
        return f"mma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def variant(self) -> str:
        return f"tiles {self.warps_m * SIDE}x{self.warps_n * SIDE}, split in registers"

    def blocks(self, problem: Problem) -> int:
        tiles = ceil_div(problem.m, self.warps_m * SIDE) * ceil_div(problem.n, self.warps_n * SIDE)
        return problem.count * self.splits * tiles

    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        turns, pieces = WARPS // (self.warps_m * self.warps_n), problem.pieces
        steps = ceil_div(min(problem.k_per_split(self.splits), problem.k), STEP_K * turns)
        products = WARPS * SIDE * SIDE * STEP_K * pieces * (pieces + 1) / 2
        loads = sum(1 if _in_vectors(operand) else 4 for operand in (problem.a, problem.b))
        others = rates.direct_cycles_per_piece * pieces + rates.direct_cycles_per_load * loads
        step = overlapped(products / (2 * rates.mma_per_cycle), others)
        block = steps * step + rates.direct_tile_latency
        compute = ceil_div(self.blocks(problem), target.sm_count) * block / CLOCK
        memory = rates.streaming(problem.operand_bytes + problem.result_bytes, target)
        return rates.tiled_start + overlapped(compute, memory)

    def emit(self, job: Job) -> None:
        problem = job.problem
        config: Config = {
            "THREADS": THREADS,
            "WARPS_M": self.warps_m,
            "WARPS_N": self.warps_n,
            "PIECES": problem.pieces,
            "A_IN_VECTORS": _in_vectors(problem.a),
            "B_IN_VECTORS": _in_vectors(problem.b),
            "REPAIRS": True,
        }
        job.emit_main(
            "gemm/direct.cu",
            config,
            {},
            blocks=self.blocks(problem),
            threads=THREADS,
            shared_bytes=SHARED_BYTES,
        )


def _in_vectors(operand: Layout) -> bool:
    return has_vectors(operand, ROWS) and operand.shape[ROWS] % 4 == 0
