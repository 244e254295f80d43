"""One configuration of kernels_cu/gemm/hopper.cu, and the sizes that follow from it."""

from __future__ import annotations

from functools import lru_cache

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, round_up
from cuelist.ops.gemm.problem import ROWS, Problem, is_mn_major
from cuelist.ops.gemm.routes.route import Route
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, BOX_ROWS, tma_axis

MAX_STAGES = 16
OTHER_SHARED_BYTES = 1024 + 24 * MAX_STAGES + 16 + 384  # alignment, barriers and exponents
CONSUMER_WARPS = 8
MAX_HELD_REGISTERS = 192  # for accumulators and pieces, of a consumer's 232
FORMULA_REGISTERS, BULK_FORMULA_REGISTERS = 16, 24  # about what fused work keeps across a tile


@lru_cache(maxsize=64)
def lies_mn_major(operand: Layout) -> bool:
    """For an operand that the kernel reads where it is."""
    axis = tma_axis(operand)
    return axis == ROWS if axis else is_mn_major(operand)


@frozen(kw_only=True)
class HopperKernel(Route):
    """A float32 operand that the kernel splits itself is not packed first.

    The blocks of a cluster are `sharers` of B, or take one of the `k_parts` of a tile each.
    With `store_boxes`, the result leaves through TMA, that many boxes to a warp.
    """

    tile_m: int
    tile_n: int
    step_k: int
    splits_a: bool
    splits_b: bool
    sharers: int = 1
    k_parts: int = 1
    store_boxes: int = 0

    @property
    def cluster(self) -> int:
        return self.sharers * self.k_parts

    def tiles(self, problem: Problem) -> int:
        down = round_up(ceil_div(problem.m, self.tile_m), self.sharers)
        return problem.count * self.splits * self.k_parts * down * ceil_div(problem.n, self.tile_n)

    def steps(self, problem: Problem) -> int:
        k = min(problem.k_per_split(self.splits), problem.k)
        return ceil_div(k, self.k_parts * self.step_k)

    def stages(self, problem: Problem, target: Target) -> int:
        room = target.shared_bytes - self.other_bytes
        fitting = min(MAX_STAGES, room // self.stage_bytes(problem))
        return fitting - fitting % 2 if self.tile_m == 64 else fitting

    def stage_bytes(self, problem: Problem) -> int:
        """As in hopper/format.cuh."""
        of_b = 2 * problem.pieces
        if self.splits_b and (self.step_k == 32 or lies_mn_major(problem.b)):
            of_b += 4
        of_a = 4 if self.splits_a else 2 * problem.pieces
        return (self.tile_m * of_a + self.tile_n * of_b) * self.step_k

    @property
    def other_bytes(self) -> int:
        per_warp = max(self.store_boxes, 1) * BOX_ROWS * BOX_ROW_BYTES
        return OTHER_SHARED_BYTES + CONSUMER_WARPS * per_warp

    def accumulators(self, problem: Problem) -> int:
        """A thread's. Pieces have a second set, for one step."""
        return self.tile_n // 2 * min(problem.pieces, 2)

    def copied_rows(self, problem: Problem) -> tuple[int, int]:
        """TMA is slower to fill a row beyond the edge with zeros than to copy one.

        So a short operand leaves the rest of its stage as it was, which spoils only results that
        are not stored. Float32 cannot, since its kernels look for results that are not finite.
        """
        if problem.dtype == dtypes.float32 or self.sharers > 1:
            return self.tile_m, self.tile_n
        a, b = (
            tile if tma_axis(operand) == ROWS else min(tile, operand.shape[ROWS])
            for operand, tile in ((problem.a, self.tile_m), (problem.b, self.tile_n))
        )
        return a, b

    def copied_bytes(self, problem: Problem) -> tuple[int, int]:
        (a_rows, b_rows), as_pieces = self.copied_rows(problem), 2 * problem.pieces
        return (
            a_rows * self.step_k * (4 if self.splits_a else as_pieces),
            b_rows * self.step_k * (4 if self.splits_b else as_pieces),
        )

    def works_between_steps(self, problem: Problem) -> bool:
        """Whether a warpgroup leaves the tensor cores after each step, to split or to add."""
        return self.splits_a or problem.pieces > 1

    def splits_ahead(self, problem: Problem) -> bool:
        """Whether a warpgroup splits its next stage while this one is multiplied."""
        held = self.accumulators(problem) + 2 * problem.pieces * self.step_k // 4
        if not problem.result_is_plain:
            held += BULK_FORMULA_REGISTERS if self.store_boxes else FORMULA_REGISTERS
        held += self._more_producer_registers(problem)
        return self.splits_a and self.tile_m == 128 and held <= MAX_HELD_REGISTERS

    def _more_producer_registers(self, problem: Problem) -> int:
        """What each consumer loses to producers that gather, or that are two warpgroups."""
        return (8 * any(self.gathers(problem)) * (1 + self.splits_b)) + 16 * self.splits_b

    def gathers(self, problem: Problem) -> tuple[bool, bool]:
        """Whether A, and B, are copied element by element."""
        return (
            self.splits_a and not tma_axis(problem.a),
            self.splits_b and not tma_axis(problem.b),
        )

    def packs(self, problem: Problem) -> tuple[bool, bool]:
        if problem.dtype == dtypes.float32:
            return not self.splits_a, not self.splits_b
        return not tma_axis(problem.a), not tma_axis(problem.b)
