"""The wgmma route, for compute capability 9.0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.codegen.kernel_source import MAX_BLOCKS, Config
from cuelist.ops.codegen.parameters import Struct, Value
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import ROWS, Problem
from cuelist.ops.gemm.rates import Rates
from cuelist.ops.gemm.routes import hopper_time, pack, tensor_maps
from cuelist.ops.gemm.routes.hopper_kernel import HopperKernel, lies_mn_major
from cuelist.ops.gemm.routes.route import arithmetic_name, split_counts
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, tma_axis
from cuelist.ops.gemm.tile_order import tile_order

LONGEST_SUM = {3: 8192, 2: 32768, 1: 16384}  # by pieces
WIDEST_WITH_FORMULA = 192  # a wider tile has no registers for fused work before a bulk store
WIDEST_WITH_K_PARTS = 128  # a wider tile loses more in adding up than a second launch takes
MOST_TILES_THAT_SPLIT_B = 8  # to an SM. With more, packing B once is always cheaper

# A cluster lies within one of the GPU's eight groups of SMs, and can leave so many of each unused.
SM_GROUPS, UNUSED_SMS = 8, {2: 0, 3: 2, 4: 2, 6: 4, 8: 6}

# A tile of fewer steps is mostly its ending, for which ping-pong makes both warpgroups wait.
FEWEST_STEPS_WITH_PING_PONG = {64: 32, 128: 6}  # by the tile's rows

# A product that packs is often followed by another. If it takes more than this share of the SMs,
# that one's packing must not start early: it would all run on the few that are left.
CROWDED_SHARE = 3 / 4


class Scaling(NamedTuple):
    """What the scaled route adds to the kernel. `summaries` has an item for each product."""

    fallback: Hopper
    summaries: list[dict[str, Value]]


def tilings(problem: Problem, target: Target) -> Iterator[Hopper]:
    if target.capability != 90 or problem.dtype == dtypes.float64:
        return
    is_float32, pieces = problem.dtype == dtypes.float32, problem.pieces
    grain = 64 if not is_float32 and tma_axis(problem.b) == ROWS else 32
    splittings = [(False, False), (True, False), (True, True)][: 1 + is_float32 + (pieces > 1)]
    steps = (32, 64) if pieces == 3 else (64,)
    for tile_m, step_k, (splits_a, splits_b) in product((64, 128), steps, splittings):
        widest = 256 if pieces == 1 and tile_m == 128 else 128
        for tile_n in range(grain, min(widest, round_up(problem.n, grain)) + 1, grain):
            yield Hopper(
                tile_m=tile_m, tile_n=tile_n, step_k=step_k, splits_a=splits_a, splits_b=splits_b
            )


def _variants(tiling: Hopper, problem: Problem, target: Target, longest: int) -> Iterator[Hopper]:
    tiles = tiling.tiles(problem)
    may_share = min(tiling.tile_m, tiling.tile_n, problem.m - 1) >= 128 and not tiling.splits_b
    for splits in split_counts(problem, tiles, target.sm_count, longest):
        is_whole = tiling.tile_m == 128 and splits == 1
        for sharers, boxes in product(
            (1, 2) if may_share and tiles * splits > 64 else (1,),
            _store_box_counts(problem, tiling.tile_n) if is_whole else {0},
        ):
            yield evolve(tiling, splits=splits, sharers=sharers, store_boxes=boxes)
    if tiling.tile_n > WIDEST_WITH_K_PARTS:
        return
    steps = tiling.steps(problem)
    counts = [
        count
        for count, unused in UNUSED_SMS.items()
        if tiles * count <= target.sm_count - SM_GROUPS * unused
        and problem.k <= count * longest
        and (count - 1) * ceil_div(steps, count) < steps
    ]
    yield from (evolve(tiling, k_parts=count) for count in counts[-2:])


def _store_box_counts(problem: Problem, tile_n: int) -> set[int]:
    """Room for the whole tile frees the warps soonest; less room leaves more for the stages."""
    whole, rest = divmod(tile_n * problem.dtype.itemsize, BOX_ROW_BYTES)
    if (
        rest
        or not problem.result_suits_tma
        or (tile_n > WIDEST_WITH_FORMULA and not problem.result_is_plain)
        or (problem.swaps_ab and problem.dtype in dtypes.HALF_FLOATS)
    ):
        return {0}
    # A 16-bit result holds a part back in registers, for which fused work leaves none.
    may_send_parts = problem.result_is_plain or problem.dtype == dtypes.float32
    return {whole, min(whole, 2)} if may_send_parts else {whole}


@frozen(kw_only=True)
class Hopper(HopperKernel):
    def family(self, problem: Problem) -> str:
        return f"wgmma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def variant(self) -> str:
        extras = f", A{' and B' * self.splits_b} split in the kernel" * self.splits_a
        extras += ", clusters of 2" * (self.sharers > 1)
        extras += f", K across {self.k_parts} blocks" * (self.k_parts > 1)
        extras += f", bulk stores by {self.store_boxes}" * bool(self.store_boxes)
        return f"tiles {self.tile_m}x{self.tile_n}x{self.step_k}{extras}"

    def variants(self, problem: Problem, target: Target) -> Iterator[Hopper]:
        return self._variants_that_fit(problem, target, LONGEST_SUM[problem.pieces])

    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        kernel = hopper_time.microseconds(self, self._as_multiplied(problem), target, rates)
        return self._with_preparation(kernel, problem, target, rates)

    def least_microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        kernel = hopper_time.least_microseconds(self, self._as_multiplied(problem), target, rates)
        return self._with_preparation(kernel, problem, target, rates)

    def _variants_that_fit(
        self, problem: Problem, target: Target, longest: int
    ) -> Iterator[Hopper]:
        most = MOST_TILES_THAT_SPLIT_B * target.sm_count if self.splits_b else MAX_BLOCKS // 2
        if self.tiles(problem) <= most:
            for route in _variants(self, problem, target, longest):
                if route.stages(problem, target) >= (4 if route.tile_m == 64 else 3):
                    yield route

    def _as_multiplied(self, problem: Problem) -> Problem:
        """The product that the kernel's main loop sees."""
        return problem

    def _with_preparation(
        self, kernel: float, problem: Problem, target: Target, rates: Rates
    ) -> float:
        """The microseconds of the kernel, and of the launch that prepares its operands."""
        packing = pack.microseconds(self.packs(problem), problem, target, rates)
        if self.packs(problem) == (False, True) and not any(self.gathers(problem)):
            packing -= min(packing, rates.wgmma_early_fetch_saving)
        return packing + kernel

    def emit(self, job: Job) -> None:
        problem = job.problem
        packs_a, packs_b = self.packs(problem)
        packed = pack.pack(job, job.a * packs_a + job.b * packs_b)
        a = packed[: problem.products] if packs_a else job.a
        b = packed[-problem.products :] if packs_b else job.b
        self._emit_kernel(job, problem, a, b, packed)

    def _operand_maps(self, problem: Problem, a: Region, b: Region) -> list[Value]:
        return [
            tensor_maps.of_operand(operand, rows, self.step_k, sharers)
            for operand, rows, sharers, is_gathered in zip(
                (a, b),
                self.copied_rows(problem),
                (1, 1 if self.splits_b else self.sharers),
                self.gathers(problem),
                strict=True,
            )
            if not is_gathered
        ]

    def _emit_kernel(
        self,
        job: Job,
        problem: Problem,
        a: Sequence[Region],
        b: Sequence[Region],
        packed: Sequence[Region],
        scaling: Scaling | None = None,
    ) -> None:
        target, fallback = job.lowering.target, scaling.fallback if scaling else None
        maps: list[Value] = []
        for number, member in enumerate(job.group.members):
            of = self._operand_maps(problem, a[number], b[number])
            if self.store_boxes and (result := tensor_maps.bulk_result(member)):
                of.append(tensor_maps.of_result(result, problem.swaps_ab))
            if fallback:
                of += fallback._operand_maps(job.problem, job.a[number], job.b[number])
            if of:
                maps.append(Struct("Maps", of=of))
        a_bytes, b_bytes = self.copied_bytes(problem)
        parameters: dict[str, Value] = {
            "copied_bytes": b_bytes if self.gathers(problem)[0] else a_bytes + b_bytes,
            "order": tile_order(problem, self.splits, self.tile_m * self.sharers, self.tile_n),
        }
        stages = self.stages(problem, target)
        blocks = min(self.tiles(problem), target.sm_count - target.sm_count % self.cluster)
        early_a, early_b = (False, False) if scaling else self._constant_operands(job)
        config = self._config(problem, stages, fallback) | {
            "LETS_NEXT_START": not (job.has_packed and blocks > CROWDED_SHARE * target.sm_count),
            "A_IS_CONSTANT": early_a,
            "B_IS_CONSTANT": early_b,
            "FALLBACK_SPLITS_AHEAD": fallback is not None and fallback.splits_ahead(job.problem),
        }
        job.emit_main(
            "gemm/hopper.cu",
            config,
            parameters | ({"maps": maps} if maps else {}),
            blocks=blocks,
            threads=self._threads(problem, fallback),
            shared_bytes=stages * self.stage_bytes(problem) + self.other_bytes,
            packed=packed,
            more_inputs=scaling.summaries if scaling else (),
        )

    def _constant_operands(self, job: Job) -> tuple[bool, bool]:
        """Whether TMA may read A, or B, before the previous launch has written the other."""
        a, b = (
            not is_packed and all(map(job.lowering.is_constant, regions))
            for regions, is_packed in zip((job.a, job.b), self.packs(job.problem), strict=True)
        )
        return a and not b and not self.gathers(job.problem)[0], b and not a and not self.splits_b

    def _threads(self, problem: Problem, fallback: Hopper | None) -> int:
        """The producers are a whole warpgroup if they have work for one, or registers to spare."""
        if self.splits_b:
            return 512  # TMA gets a warp of its own, and registers move by whole warpgroups
        has_work = fallback is not None or any(self.gathers(problem))
        needs_registers = (
            self.splits_ahead(problem)
            or self.accumulators(problem) + 24 * self.splits_a > 96
            or (self.store_boxes and not problem.result_is_plain)
        )
        return 384 if has_work or needs_registers else 288

    def _config(self, problem: Problem, stages: int, fallback: Hopper | None) -> Config:
        in_place = fallback or self  # what reads the operands where they lie
        gathers_a, gathers_b = in_place.gathers(problem)
        packs_a, packs_b = in_place.packs(problem)
        has_bulk_formula = self.store_boxes > 0 and not problem.result_is_plain
        is_half = problem.dtype in dtypes.HALF_FLOATS
        is_long = self.steps(problem) >= FEWEST_STEPS_WITH_PING_PONG[self.tile_m]
        return {
            "THREADS": self._threads(problem, fallback),
            "GROUPS_M": self.tile_m // 64,
            "TILE_N": self.tile_n,
            "STEP_K": self.step_k,
            "STAGES": stages,
            "CLUSTER": self.cluster,
            "K_PARTS": self.k_parts,
            "STORE_BOXES": self.store_boxes,
            "CLAMPS_COLUMNS": has_bulk_formula and is_half and problem.n % self.tile_n != 0,
            "RESULT_IS_PLAIN": problem.result_is_plain,
            "PIECES": problem.pieces,
            "SPLITS_A": self.splits_a,
            "SPLITS_B": self.splits_b,
            "SPLITS_AHEAD": self.splits_ahead(problem),
            "SCALES": fallback is not None,
            "PING_PONG": self.works_between_steps(problem) and is_long,
            "GATHERS_A": gathers_a,
            "GATHERS_B": gathers_b,
            "A_MN_MAJOR": not packs_a and lies_mn_major(problem.a),
            "B_MN_MAJOR": not packs_b and lies_mn_major(problem.b),
            "REPAIRS": problem.dtype == dtypes.float32,
        }
