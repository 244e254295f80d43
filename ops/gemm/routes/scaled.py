"""Float32 on Hopper as three products of scaled float16 pieces.

The kernel checks each tile's rows, and takes six products of bfloat16 pieces where three would
break a promise. Its usual work is that of precision="fast", whose tiles and estimates it borrows.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from attrs import asdict, evolve, frozen

from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.parameters import Value
from cuelist.ops.gemm.job import Job, input_struct
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.gemm.rates import Rates
from cuelist.ops.gemm.routes import hopper, scale
from cuelist.ops.gemm.routes.hopper import Hopper, Scaling
from cuelist.ops.gemm.routes.tensor_maps import tma_axis

# A shorter row has too few values to count as dense, and a longer one overflows its totals.
SHORTEST_K, LONGEST_K = 128, 2**20
FALLBACK_STEP_K = 32  # as in kernels_cu/gemm/hopper/format.cuh


def tilings(problem: Problem, target: Target) -> Iterator[ScaledHopper]:
    if problem.pieces != 3 or not SHORTEST_K <= problem.k <= LONGEST_K:
        return
    for route in hopper.tilings(_in_two_pieces(problem), target):
        if route.tile_m == 128 and route.tile_n >= 64 and not route.splits_b:
            yield ScaledHopper(**asdict(route, recurse=False))


@lru_cache(maxsize=4)
def _in_two_pieces(problem: Problem) -> Problem:
    return evolve(problem, precision="fast")


@frozen(kw_only=True)
class ScaledHopper(Hopper):
    def family(self, problem: Problem) -> str:
        return "wgmma-scaled-x3"

    def splits_ahead(self, problem: Problem) -> bool:
        """A fallback that gathers leaves the consumers fewer registers, like any gathering."""
        is_aligned = tma_axis(problem.a) and tma_axis(problem.b)
        return super().splits_ahead(problem) and bool(is_aligned or self.tile_n < 128)

    def variants(self, problem: Problem, target: Target) -> Iterator[Hopper]:
        return self._variants_that_fit(_in_two_pieces(problem), target, hopper.LONGEST_SUM[3])

    def _as_multiplied(self, problem: Problem) -> Problem:
        return _in_two_pieces(problem)

    def _with_preparation(
        self, kernel: float, problem: Problem, target: Target, rates: Rates
    ) -> float:
        before = scale.microseconds(self.packs(problem), problem, target, rates)
        checks = ceil_div(self.tiles(problem), target.sm_count) * rates.scaled_cycles_per_check
        slowdown = rates.scaled_splitting_slowdown if self.splits_a else rates.scaled_slowdown
        before += rates.scaled_splitting_start * self.splits_a
        return before + kernel * slowdown + checks / CLOCK

    def emit(self, job: Job) -> None:
        problem = job.problem
        operands = [(x, not self.splits_a) for x in job.a] + [(x, True) for x in job.b]
        both = scale.scale(job, operands)
        a, b = both[: problem.products], both[problem.products :]
        unscaled = Hopper(**asdict(self, recurse=False))
        fallback = evolve(unscaled, step_k=FALLBACK_STEP_K, splits_a=True, splits_b=True)
        scaling = Scaling(fallback, list(map(_summary_inputs, a, b)))
        left, right = [x.pieces for x in a], [x.pieces for x in b]
        read = [region for operand in both for region in operand]
        self._emit_kernel(job, _in_two_pieces(problem), left, right, read, scaling)


def _summary_inputs(a: scale.Scaled, b: scale.Scaled) -> dict[str, Value]:
    return {
        "a_summaries": input_struct(a.summaries, "RowSummaries"),
        "b_summaries": input_struct(b.summaries, "RowSummaries"),
    }
