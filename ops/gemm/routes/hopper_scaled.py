"""The route "wgmma-scaled-x3": float32 on Hopper as three products of scaled float16 pieces.

Two float16 pieces hold nearly all of a float32, and need half the products of three bfloat16
pieces. But float16 has a narrow range. So a first launch scales and summarises each row (`scale`),
and the main kernel checks each tile's summaries. A tile that could lose accuracy falls back to six
products of bfloat16 pieces, in the same launch. docs/precision.md derives the check.

The usual work is that of precision="fast", whose tilings and estimates this route borrows. On an
H100, M = N = K = 4096 takes "tiles 128x128x64", as `gemm_scale` and `gemm_wgmma_scaled_x3`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from attrs import asdict, evolve, frozen

from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.parameters import Value
from cuelist.ops.gemm.emitter import ProductEmitter, input_struct
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.gemm.rates import GemmRates
from cuelist.ops.gemm.routes import hopper, scale
from cuelist.ops.gemm.routes.hopper import HopperRoute, ScaledInputs
from cuelist.ops.gemm.routes.tensor_maps import tma_axis

# A shorter row has too few values to pass the check as dense. A longer one would overflow the
# 32-bit totals behind its summary.
SHORTEST_K, LONGEST_K = 128, 2**20
FALLBACK_STEP_K = 32  # as in kernels_cu/gemm/hopper/format.cuh


def tilings(problem: GemmProblem, target: Target) -> Iterator[ScaledHopperRoute]:
    if problem.pieces != 3 or not SHORTEST_K <= problem.k <= LONGEST_K:
        return
    for route in hopper.tilings(_in_two_pieces(problem), target):
        if route.tile_m == 128 and route.tile_n >= 64 and not route.splits_b:
            yield ScaledHopperRoute(**asdict(route, recurse=False))


@lru_cache(maxsize=4)
def _in_two_pieces(problem: GemmProblem) -> GemmProblem:
    return evolve(problem, precision="fast")


@frozen(kw_only=True)
class ScaledHopperRoute(HopperRoute):
    """The Hopper kernel on scaled float16 pieces. B is always packed, and A unless `splits_a`."""

    def family(self, problem: GemmProblem) -> str:
        return "wgmma-scaled-x3"

    def splits_a_ahead(self, problem: GemmProblem) -> bool:
        """Also count the registers that are lost if the fallback has to copy by element."""
        is_aligned = tma_axis(problem.a) and tma_axis(problem.b)
        return super().splits_a_ahead(problem) and bool(is_aligned or self.tile_n < 128)

    def magnifies_second(self, problem: GemmProblem) -> bool:
        """Return whether the second pieces are magnified, so that far fewer tiles fall back.

        That takes a third set of accumulators, which fits only if no A is held in registers. An
        operand that other products read stays plain, so that they can share its pieces.
        """
        return not self.splits_a and problem.readers == (1, 1)

    def variants(self, problem: GemmProblem, target: Target) -> Iterator[HopperRoute]:
        return self._variants_that_fit(_in_two_pieces(problem), target, hopper.LONGEST_SUM[3])

    def _as_multiplied(self, problem: GemmProblem) -> GemmProblem:
        return _in_two_pieces(problem)

    def _with_preparation(
        self, kernel: float, problem: GemmProblem, target: Target, rates: GemmRates
    ) -> float:
        preparing = scale.microseconds(self.packs(problem), problem, target, rates)
        checks = ceil_div(self.tiles(problem), target.sm_count) * rates.scaled_cycles_per_check
        slowdown = rates.scaled_splitting_slowdown if self.splits_a else rates.scaled_slowdown
        preparing += rates.scaled_splitting_start * self.splits_a
        return preparing + kernel * slowdown + checks / CLOCK

    def emit(self, emitter: ProductEmitter) -> None:
        problem = emitter.problem
        operands = [(x, not self.splits_a) for x in emitter.a] + [(x, True) for x in emitter.b]
        magnifies_second = self.magnifies_second(problem)
        both = scale.scale(emitter, operands, magnifies_second)
        a, b = both[: problem.products], both[problem.products :]
        unscaled = HopperRoute(**asdict(self, recurse=False))
        fallback = evolve(unscaled, step_k=FALLBACK_STEP_K, splits_a=True, splits_b=True)
        scaling = ScaledInputs(fallback, list(map(_summary_inputs, a, b)), magnifies_second)
        left, right = [x.pieces for x in a], [x.pieces for x in b]
        read = [region for operand in both for region in operand]
        self._emit_kernel(emitter, _in_two_pieces(problem), left, right, read, scaling)


def _summary_inputs(a: scale.ScaledOperand, b: scale.ScaledOperand) -> dict[str, Value]:
    return {
        "a_summaries": input_struct(a.summaries, "RowSummaries"),
        "b_summaries": input_struct(b.summaries, "RowSummaries"),
    }
