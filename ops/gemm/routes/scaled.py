"""Float32 on Hopper as three products of scaled float16 pieces.

The kernel checks each tile's rows, and takes six products of bfloat16 pieces where three would
break a promise. Its usual work is that of precision="fast", whose tiles and estimates it borrows.
"""

from __future__ import annotations

from collections.abc import Iterator

from attrs import astuple, evolve, frozen

from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.parameters import Value
from cuelist.ops.gemm.job import Job, input_struct
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.gemm.rates import CLOCK, Rates
from cuelist.ops.gemm.routes import hopper, scale
from cuelist.ops.gemm.routes.hopper import Hopper, Scaling

# A shorter row has too few values to count as dense, and a longer one overflows its totals.
SHORTEST_K, LONGEST_K = 128, 2**20
FALLBACK_STEP_K = 32  # as in kernels_cu/gemm/hopper/format.cuh
MOST_STAGES = 6


def candidates(problem: Problem, target: Target) -> Iterator[ScaledHopper]:
    if problem.pieces != 3 or not SHORTEST_K <= problem.k <= LONGEST_K:
        return
    usual = _in_two_pieces(problem)
    for route in hopper.candidates(usual, target, hopper.LONGEST_SUM[3]):
        if route.tile_m == 128 and route.tile_n >= 64:
            splits, *fields = astuple(route, recurse=False)
            scaled = ScaledHopper(*fields, splits=splits)
            if scaled.stages(usual, target) >= 3:
                yield scaled


def _in_two_pieces(problem: Problem) -> Problem:
    return evolve(problem, precision="fast")


@frozen
class ScaledHopper(Hopper):
    def family(self, problem: Problem) -> str:
        return "wgmma-scaled-x3"

    def stages(self, problem: Problem, target: Target) -> int:
        return min(super().stages(problem, target), MOST_STAGES)

    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        kernel = self._kernel_microseconds(_in_two_pieces(problem), target, rates)
        before = scale.microseconds(self._packs(problem), problem, target, rates)
        checks = ceil_div(self.tiles(problem), target.sm_count) * rates.scaled_cycles_per_check
        slowdown = rates.scaled_splitting_slowdown if self.splits_a else rates.scaled_slowdown
        return before + kernel * slowdown + checks / CLOCK

    def emit(self, job: Job) -> None:
        problem, fallback = job.problem, evolve(self, step_k=FALLBACK_STEP_K)
        operands = [(x, not self.splits_a) for x in job.a] + [(x, True) for x in job.b]
        both = scale.scale(job, operands)
        a, b = both[: problem.products], both[problem.products :]
        pairs = list(zip(a, b, strict=True))
        scaling = Scaling(
            [fallback._operand_maps(problem, x.fallback, y.fallback) for x, y in pairs],
            fallback._splits_ahead(problem),
            [_summary_inputs(x, y) for x, y in pairs],
        )
        left, right = [x.scaled for x in a], [x.scaled for x in b]
        read = [region for operand in both for region in operand]
        self._emit_kernel(job, _in_two_pieces(problem), left, right, read, scaling)

    @property
    def _other_bytes(self) -> int:
        return super()._other_bytes + MOST_STAGES * (self.tile_m + self.tile_n)


def _summary_inputs(a: scale.Scaled, b: scale.Scaled) -> dict[str, Value]:
    return {
        "a_summaries": input_struct(a.summaries, "RowSummaries"),
        "b_summaries": input_struct(b.summaries, "RowSummaries"),
    }
