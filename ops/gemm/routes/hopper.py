"""The "wgmma-*" routes, for compute capability 9.0: lists their configurations, and emits them.

`hopper_kernel` explains the options, and `hopper_time` estimates their time. The main choice for
float32 is where to split each operand into pieces. On an H100:

    M x N x K         Launches                    Who splits
    512 x 512 x 512   gemm_wgmma_x6               the kernel, both A and B
    50000 x 64 x 128  gemm_split, gemm_wgmma_x6   the first launch B, and the kernel A

Aligned 16-bit operands need no preparation, and take one launch.
"""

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
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import ROWS, GemmProblem
from cuelist.ops.gemm.rates import GemmRates
from cuelist.ops.gemm.routes import hopper_time, pack, tensor_maps
from cuelist.ops.gemm.routes.hopper_kernel import HopperKernel, is_read_mn_major
from cuelist.ops.gemm.routes.route import arithmetic_name, split_counts
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, tma_axis
from cuelist.ops.gemm.tile_order import tile_order

# The longest K that one total sums accurately enough, by the number of pieces.
LONGEST_SUM = {3: 8192, 2: 32768, 1: 16384}
WIDEST_WITH_EPILOGUE = 192  # a wider tile has no registers for an epilogue before a TMA store
WIDEST_WITH_CLUSTER_SPLIT = 128  # for a wider tile, a second launch adds the parts sooner
MOST_TILES_THAT_SPLIT_B = 8  # for each SM; with more, packing B once is always cheaper

# A cluster must lie within one of the GPU's eight groups of SMs (GPCs). Depending on its size, that
# can leave this many SMs of each group unused.
SM_GROUPS, UNUSED_SMS = 8, {2: 0, 3: 2, 4: 2, 6: 4, 8: 6}

# Ping-pong makes the two warpgroups take turns on the tensor cores. A tile of fewer steps than this
# is mostly epilogue, during which ping-pong would make both wait.
FEWEST_STEPS_WITH_PING_PONG = {64: 32, 128: 6}  # by the tile's rows

# A product that packs is often followed by another. If it takes more than this share of the SMs,
# the next product's packing must not start early, or all of it would run on the few SMs left over.
CROWDED_SHARE = 3 / 4


class ScaledInputs(NamedTuple):
    """What the scaled route adds to the kernel."""

    fallback: HopperRoute  # the configuration for tiles whose values do not suit float16
    summaries: list[dict[str, Value]]  # the row summaries of A and B, for each product
    magnifies_second: bool  # whether the second pieces were magnified


def tilings(problem: GemmProblem, target: Target) -> Iterator[HopperRoute]:
    """Yield each size of tile and step, with each choice of the operands that the kernel splits."""
    if target.capability != 90 or problem.dtype == dtypes.float64:
        return
    is_float32, pieces = problem.dtype == dtypes.float32, problem.pieces
    # A tile of an MN-major, 16-bit B is made of boxes that are 64 rows wide.
    grain = 64 if not is_float32 and tma_axis(problem.b) == ROWS else 32
    splittings = [(False, False)]
    if is_float32:
        splittings.append((True, False))
    if pieces > 1:
        splittings.append((True, True))
    steps = (32, 64) if pieces == 3 else (64,)
    for tile_m, step_k, (splits_a, splits_b) in product((64, 128), steps, splittings):
        widest = 256 if pieces == 1 and tile_m == 128 else 128
        for tile_n in range(grain, min(widest, round_up(problem.n, grain)) + 1, grain):
            yield HopperRoute(
                tile_m=tile_m, tile_n=tile_n, step_k=step_k, splits_a=splits_a, splits_b=splits_b
            )


def _variants(
    tiling: HopperRoute, problem: GemmProblem, target: Target, longest: int
) -> Iterator[HopperRoute]:
    """Yield the tiling's variants, whether or not enough stages fit in shared memory."""
    # K is whole, or a second launch adds its parts. Multicast and TMA stores are options.
    tiles = tiling.tiles(problem)
    may_multicast = min(tiling.tile_m, tiling.tile_n, problem.m - 1) >= 128 and not tiling.splits_b
    for splits in split_counts(problem, tiles, target.sm_count, longest):
        warps_have_totals = tiling.tile_m == 128 and splits == 1
        for multicast, boxes in product(
            (1, 2) if may_multicast and tiles * splits > 64 else (1,),
            _store_box_counts(problem, tiling.tile_n) if warps_have_totals else {0},
        ):
            yield evolve(tiling, splits=splits, multicast=multicast, store_boxes=boxes)

    # Or the blocks of a cluster share K. Only the two largest clusters that are legal are tried.
    if tiling.tile_n > WIDEST_WITH_CLUSTER_SPLIT:
        return
    steps = tiling.steps(problem)
    counts = [
        count
        for count, unused in UNUSED_SMS.items()
        if tiles * count <= target.sm_count - SM_GROUPS * unused  # all blocks run at once
        and problem.k <= count * longest  # each part is short enough to be accurate
        and (count - 1) * ceil_div(steps, count) < steps  # the last part is not empty
    ]
    yield from (evolve(tiling, cluster_splits=count) for count in counts[-2:])


def _store_box_counts(problem: GemmProblem, tile_n: int) -> set[int]:
    """Return the values of `store_boxes` to try, which are {0} if TMA cannot store the result.

    Boxes for the whole tile free the warps soonest. Fewer boxes leave more room for the stages.
    """
    whole, rest = divmod(tile_n * problem.dtype.itemsize, BOX_ROW_BYTES)
    if (
        rest
        or not problem.result_suits_tma
        or (tile_n > WIDEST_WITH_EPILOGUE and not problem.result_is_plain)
        or (problem.swaps_ab and problem.dtype in dtypes.HALF_FLOATS)
    ):
        return {0}
    # A 16-bit result would keep its second part in registers, and an epilogue leaves none for that.
    may_send_parts = problem.result_is_plain or problem.dtype == dtypes.float32
    return {whole, min(whole, 2)} if may_send_parts else {whole}


@frozen(kw_only=True)
class HopperRoute(HopperKernel):
    """The Hopper kernel on 16-bit operands, or on bfloat16 pieces of float32 ones."""

    def family(self, problem: GemmProblem) -> str:
        return f"wgmma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def description(self) -> str:
        extras = f", A{' and B' * self.splits_b} split in the kernel" * self.splits_a
        extras += ", clusters of 2" * (self.multicast > 1)
        extras += f", K across {self.cluster_splits} blocks" * (self.cluster_splits > 1)
        extras += f", bulk stores by {self.store_boxes}" * bool(self.store_boxes)
        return f"tiles {self.tile_m}x{self.tile_n}x{self.step_k}{extras}"

    def variants(self, problem: GemmProblem, target: Target) -> Iterator[HopperRoute]:
        return self._variants_that_fit(problem, target, LONGEST_SUM[problem.pieces])

    def microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        kernel = hopper_time.microseconds(self, self._as_multiplied(problem), target, rates)
        return self._with_preparation(kernel, problem, target, rates)

    def least_microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        kernel = hopper_time.least_microseconds(self, self._as_multiplied(problem), target, rates)
        return self._with_preparation(kernel, problem, target, rates)

    def _variants_that_fit(
        self, problem: GemmProblem, target: Target, longest: int
    ) -> Iterator[HopperRoute]:
        """Yield the variants with enough stages. One total may sum up to `longest` values of K."""
        most = MOST_TILES_THAT_SPLIT_B * target.sm_count if self.splits_b else MAX_BLOCKS // 2
        if self.tiles(problem) <= most:
            for route in _variants(self, problem, target, longest):
                if route.stages(problem, target) >= (4 if route.tile_m == 64 else 3):
                    yield route

    def _as_multiplied(self, problem: GemmProblem) -> GemmProblem:
        """Return the problem as the main loop sees it. The scaled route overrides this."""
        return problem

    def _with_preparation(
        self, kernel: float, problem: GemmProblem, target: Target, rates: GemmRates
    ) -> float:
        """Add the time of preparing the operands to the main kernel's microseconds."""
        packing = pack.microseconds(self.packs(problem), problem, target, rates)
        if self.packs(problem) == (False, True) and not any(self.copies_by_element(problem)):
            packing -= min(packing, rates.wgmma_early_fetch_saving)
        return packing + kernel

    def emit(self, emitter: ProductEmitter) -> None:
        problem = emitter.problem
        packs_a, packs_b = self.packs(problem)
        packed = pack.pack(emitter, emitter.a * packs_a + emitter.b * packs_b)
        a = packed[: problem.products] if packs_a else emitter.a
        b = packed[-problem.products :] if packs_b else emitter.b
        self._emit_kernel(emitter, problem, a, b, packed)

    def _operand_maps(self, problem: GemmProblem, a: Region, b: Region) -> list[Value]:
        """Return the tensor maps of those operands that TMA copies."""
        return [
            tensor_maps.of_operand(operand, rows, self.step_k, multicast)
            for operand, rows, multicast, is_gathered in zip(
                (a, b),
                self.copied_rows(problem),
                (1, 1 if self.splits_b else self.multicast),
                self.copies_by_element(problem),
                strict=True,
            )
            if not is_gathered
        ]

    def _emit_kernel(
        self,
        emitter: ProductEmitter,
        problem: GemmProblem,
        a: Sequence[Region],
        b: Sequence[Region],
        packed: Sequence[Region],
        scaling: ScaledInputs | None = None,
    ) -> None:
        """Emit the main kernel. It copies `a` and `b`, which are operands or their packed pieces.

        `problem` is as the main loop sees it, and `emitter.problem` as a fallback does.
        """
        target, fallback = emitter.lowering.target, scaling.fallback if scaling else None
        # Each product's tensor maps, in the order that hopper/ring.cuh expects.
        structs: list[Value] = []
        for number, member in enumerate(emitter.group.members):
            maps = self._operand_maps(problem, a[number], b[number])
            if self.store_boxes and (result := tensor_maps.result_for_tma(member)):
                maps.append(tensor_maps.of_result(result, problem.swaps_ab))
            if fallback:
                originals = emitter.a[number], emitter.b[number]
                maps += fallback._operand_maps(emitter.problem, *originals)
            if maps:
                structs.append(Struct("Maps", of=maps))
        a_bytes, b_bytes = self.copied_bytes(problem)
        parameters: dict[str, Value] = {
            "copied_bytes": b_bytes if self.copies_by_element(problem)[0] else a_bytes + b_bytes,
            "order": tile_order(problem, self.splits, self.tile_m * self.multicast, self.tile_n),
        }
        stages = self.stages(problem, target)
        # The kernel is persistent: it has at most one block for each SM, which loops over tiles.
        blocks = min(self.tiles(problem), target.sm_count - target.sm_count % self.cluster)
        is_crowded = emitter.has_prepared_operands and blocks > CROWDED_SHARE * target.sm_count
        early_a, early_b = (False, False) if scaling else self._early_operands(emitter)
        fallback_splits_ahead = fallback is not None and fallback.splits_a_ahead(emitter.problem)
        config = self._config(problem, stages, fallback) | {
            "LETS_NEXT_START": not is_crowded,
            "A_IS_CONSTANT": early_a,
            "B_IS_CONSTANT": early_b,
            "FALLBACK_SPLITS_AHEAD": fallback_splits_ahead,
            "MAGNIFIES_SECOND": bool(scaling and scaling.magnifies_second),
        }
        emitter.emit_main(
            "gemm/hopper.cu",
            config,
            parameters | ({"maps": structs} if structs else {}),
            blocks=blocks,
            threads=self._threads(problem, fallback),
            shared_bytes=stages * self.stage_bytes(problem) + self.other_bytes,
            packed=packed,
            more_inputs=scaling.summaries if scaling else (),
        )

    def _early_operands(self, emitter: ProductEmitter) -> tuple[bool, bool]:
        """Return whether TMA may start on A, or on B, while the previous launch still runs.

        That holds for an operand which no launch writes, if the other one has to be waited for.
        """
        packs_a, packs_b = self.packs(emitter.problem)
        gathers_a, _ = self.copies_by_element(emitter.problem)
        a_is_constant = not packs_a and all(map(emitter.lowering.is_constant, emitter.a))
        b_is_constant = not packs_b and all(map(emitter.lowering.is_constant, emitter.b))
        return (
            a_is_constant and not b_is_constant and not gathers_a,
            b_is_constant and not a_is_constant and not self.splits_b,
        )

    def _threads(self, problem: GemmProblem, fallback: HopperRoute | None) -> int:
        """Return the size of a block: 256 consumers, and the producers.

        One producer warp is enough to drive TMA. They are a whole warpgroup if they have more work
        than that, or if the consumers need the registers that a warpgroup can hand over.
        """
        if self.splits_b:
            return 512  # four warps split and a fifth drives TMA, rounded up to whole warpgroups
        has_work = fallback is not None or any(self.copies_by_element(problem))
        needs_registers = (
            self.splits_a_ahead(problem)
            or self.accumulators(problem) + 24 * self.splits_a > 96
            or (self.store_boxes and not problem.result_is_plain)
        )
        return 384 if has_work or needs_registers else 288

    def _config(self, problem: GemmProblem, stages: int, fallback: HopperRoute | None) -> Config:
        unpacked = fallback or self  # the configuration that may read operands in place
        gathers_a, gathers_b = unpacked.copies_by_element(problem)
        packs_a, packs_b = unpacked.packs(problem)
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
            "K_PARTS": self.cluster_splits,
            "STORE_BOXES": self.store_boxes,
            "CLAMPS_COLUMNS": has_bulk_formula and is_half and problem.n % self.tile_n != 0,
            "RESULT_IS_PLAIN": problem.result_is_plain,
            "PIECES": problem.pieces,
            "SPLITS_A": self.splits_a,
            "SPLITS_B": self.splits_b,
            "SPLITS_AHEAD": self.splits_a_ahead(problem),
            "SCALES": fallback is not None,
            "PING_PONG": self.works_between_steps(problem) and is_long,
            "GATHERS_A": gathers_a,
            "GATHERS_B": gathers_b,
            "A_MN_MAJOR": not packs_a and is_read_mn_major(problem.a),
            "B_MN_MAJOR": not packs_b and is_read_mn_major(problem.b),
            "REPAIRS": problem.dtype == dtypes.float32,
        }
