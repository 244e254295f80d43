"""A configuration of kernels_cu/gemm/hopper.cu, and the sizes that follow from it.

In that kernel, *producer* warps fill a ring of stages in shared memory, and two warpgroups of
*consumers* multiply them. This module works out what both the estimate and the launch need to know
about it: tiles, steps, stages, bytes and registers.

For example, bfloat16 in tiles of 128 x 256 with steps of 64 has stages of (128 + 256) * 64 * 2
bytes, or 48 KiB. Four of them fit in an H100's shared memory.
"""

from __future__ import annotations

from functools import lru_cache

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, round_up
from cuelist.ops.gemm.problem import ROWS, GemmProblem, is_mn_major
from cuelist.ops.gemm.routes.route import Route
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, BOX_ROWS, tma_axis

MAX_STAGES = 16
OTHER_SHARED_BYTES = 1024 + 24 * MAX_STAGES + 16 + 384  # alignment, barriers and exponents
CONSUMER_WARPS = 8
MAX_HELD_REGISTERS = 192  # for accumulators and pieces, of a consumer's 232
# About how many registers an epilogue keeps alive across a tile, without and with TMA stores.
FORMULA_REGISTERS, BULK_FORMULA_REGISTERS = 16, 24


@lru_cache(maxsize=64)
def is_read_mn_major(operand: Layout) -> bool:
    """Return whether the kernel treats an operand that is not packed as MN-major."""
    axis = tma_axis(operand)
    return axis == ROWS if axis else is_mn_major(operand)


@frozen(kw_only=True)
class HopperKernel(Route):
    """The options of the kernel. A cluster either multicasts B or splits K, but never both."""

    tile_m: int  # 128 gives each warpgroup 64 rows; with 64, they take alternate steps
    tile_n: int
    step_k: int
    splits_a: bool  # the consumers split a float32 A in their registers, so it is not packed
    splits_b: bool  # the producers split a float32 B in shared memory, so it is not packed
    multicast: int = 1  # the blocks of a cluster that share each load of B (SHARERS in the kernel)
    cluster_splits: int = 1  # the blocks of a cluster that share one tile's K (K_PARTS there)
    store_boxes: int = 0  # the boxes of shared memory that each warp has for TMA stores, if any

    @property
    def cluster(self) -> int:
        return self.multicast * self.cluster_splits

    def tiles(self, problem: GemmProblem) -> int:
        down = round_up(ceil_div(problem.m, self.tile_m), self.multicast)
        across = ceil_div(problem.n, self.tile_n)
        return problem.total_batch * self.splits * self.cluster_splits * down * across

    def steps(self, problem: GemmProblem) -> int:
        """Return the number of steps along K that a block takes for one tile."""
        k = min(problem.k_per_split(self.splits), problem.k)
        return ceil_div(k, self.cluster_splits * self.step_k)

    def stages(self, problem: GemmProblem, target: Target) -> int:
        """Return how many stages fit. Warpgroups that take alternate steps need an even number."""
        room = target.shared_bytes - self.other_bytes
        fitting = min(MAX_STAGES, room // self.stage_bytes(problem))
        return fitting - fitting % 2 if self.tile_m == 64 else fitting

    def stage_bytes(self, problem: GemmProblem) -> int:
        """Return the size of a stage, which must equal STAGE_BYTES in hopper/format.cuh."""
        a_element_bytes = 4 if self.splits_a else 2 * problem.pieces
        b_element_bytes = 2 * problem.pieces
        if self.splits_b and (self.step_k == 32 or is_read_mn_major(problem.b)):
            b_element_bytes += 4  # the pieces cannot overwrite the float32 values in place
        return (self.tile_m * a_element_bytes + self.tile_n * b_element_bytes) * self.step_k

    @property
    def other_bytes(self) -> int:
        """The shared memory beside the stages, most of which holds results on their way out."""
        per_warp = max(self.store_boxes, 1) * BOX_ROWS * BOX_ROW_BYTES
        return OTHER_SHARED_BYTES + CONSUMER_WARPS * per_warp

    def accumulators(self, problem: GemmProblem) -> int:
        """Return a consumer thread's accumulators. Pieces need a second set, for a step's sums."""
        return self.tile_n // 2 * min(problem.pieces, 2)

    def copied_rows(self, problem: GemmProblem) -> tuple[int, int]:
        """Return how many rows of A, and of B, are copied into each stage.

        TMA is slower to fill a row past the edge with zeros than to copy one. So an operand that is
        shorter than a tile leaves the rest of its stage as it was, which spoils only results that
        are not stored. Float32 cannot do that, since its kernels look for sums that are not finite.
        """
        if problem.dtype == dtypes.float32 or self.multicast > 1:
            return self.tile_m, self.tile_n
        a, b = (
            tile if tma_axis(operand) == ROWS else min(tile, operand.shape[ROWS])
            for operand, tile in ((problem.a, self.tile_m), (problem.b, self.tile_n))
        )
        return a, b

    def copied_bytes(self, problem: GemmProblem) -> tuple[int, int]:
        """Return how many bytes of A, and of B, are copied into each stage."""
        (a_rows, b_rows), as_pieces = self.copied_rows(problem), 2 * problem.pieces
        return (
            a_rows * self.step_k * (4 if self.splits_a else as_pieces),
            b_rows * self.step_k * (4 if self.splits_b else as_pieces),
        )

    def works_between_steps(self, problem: GemmProblem) -> bool:
        """Return whether a warpgroup leaves the tensor cores after each step, to split or add."""
        return self.splits_a or problem.pieces > 1

    def splits_a_ahead(self, problem: GemmProblem) -> bool:
        """Return whether the consumers have the registers to split the next step's A early.

        They then do so while the tensor cores multiply the current step.
        """
        held = self.accumulators(problem) + 2 * problem.pieces * self.step_k // 4
        if not problem.result_is_plain:
            held += BULK_FORMULA_REGISTERS if self.store_boxes else FORMULA_REGISTERS
        held += self._registers_lost_to_producers(problem)
        return self.splits_a and self.tile_m == 128 and held <= MAX_HELD_REGISTERS

    def _registers_lost_to_producers(self, problem: GemmProblem) -> int:
        """Return what a consumer gives up if producers copy by element, or are two warpgroups."""
        return (8 * any(self.copies_by_element(problem)) * (1 + self.splits_b)) + 16 * self.splits_b

    def copies_by_element(self, problem: GemmProblem) -> tuple[bool, bool]:
        """Return whether A, and B, are copied without TMA. The kernel calls that gathering."""
        return (
            self.splits_a and not tma_axis(problem.a),
            self.splits_b and not tma_axis(problem.b),
        )

    def packs(self, problem: GemmProblem) -> tuple[bool, bool]:
        """Return whether an earlier launch must pack A, and B."""
        if problem.dtype == dtypes.float32:
            return not self.splits_a, not self.splits_b
        return not tma_axis(problem.a), not tma_axis(problem.b)
