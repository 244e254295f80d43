"""The wgmma route, for compute capability 9.0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Struct, Value
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import ROWS, Problem, is_mn_major
from cuelist.ops.gemm.rates import (
    CLOCK,
    Rates,
    overlapped,
)
from cuelist.ops.gemm.routes import pack, tensor_maps
from cuelist.ops.gemm.routes.route import Route, arithmetic_name, split_counts
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, BOX_ROWS, tma_axis

MAX_STAGES = 16
OTHER_SHARED_BYTES = 1024 + 16 * MAX_STAGES  # alignment and barriers
CONSUMER_WARPS = 8
LONGEST_SUM = {3: 8192, 2: 32768, 1: 16384}  # by pieces
MAX_HELD_REGISTERS = 192  # for accumulators and pieces, of a consumer's 232
WIDEST_WITH_FORMULA = 192  # a wider tile has no registers for fused work before a bulk store
FORMULA_REGISTERS = 16  # fused work keeps about this many across a tile

# A tile of fewer steps is mostly its ending, for which ping-pong makes both warpgroups wait.
FEWEST_STEPS_WITH_PING_PONG = 16

CLUSTER_SPEEDUP = 1.02  # shared loads draw less power, which shows only in long runs


class Scaling(NamedTuple):
    """What the scaled route adds to the kernel. The lists have an item for each product."""

    fallback_maps: list[list[Value]]
    fallback_splits_ahead: bool
    summaries: list[dict[str, Value]]


def candidates(problem: Problem, target: Target, longest_sum: int = 0) -> Iterator[Hopper]:
    if target.capability != 90 or problem.dtype == dtypes.float64:
        return
    is_float32, pieces = problem.dtype == dtypes.float32, problem.pieces
    b_is_mn_major = not is_float32 and tma_axis(problem.b) == ROWS
    for tile_m, splits_a in product((64, 128), (True, False)):
        if splits_a and not (is_float32 and (tma_axis(problem.a) or not is_mn_major(problem.a))):
            continue
        widest = 256 if pieces == 1 and tile_m == 128 else 128
        grain = 64 if b_is_mn_major else 32
        for tile_n in range(grain, min(widest, round_up(problem.n, grain)) + 1, grain):
            for route in _variants(problem, target, tile_m, tile_n, splits_a, longest_sum):
                if route.stages(problem, target) >= (4 if tile_m == 64 else 3):
                    yield route


def _variants(
    problem: Problem, target: Target, tile_m: int, tile_n: int, splits_a: bool, longest_sum: int
) -> Iterator[Hopper]:
    tiles = problem.count * ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n)
    may_cluster = tile_m == 128 and tile_n >= 128 and problem.m > 128
    for step_k, cluster, splits in product(
        (32, 64) if problem.pieces == 3 else (64,),
        (1, 2) if may_cluster else (1,),
        split_counts(problem, tiles, target.sm_count, longest_sum or LONGEST_SUM[problem.pieces]),
    ):
        if cluster > 1 and tiles * splits <= 64:
            continue
        for boxes in _store_box_counts(problem, tile_n) if tile_m == 128 and splits == 1 else {0}:
            yield Hopper(tile_m, tile_n, step_k, splits_a, cluster, boxes, splits=splits)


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
    # Fused work leaves no registers in which to hold a part back.
    return {whole, min(whole, 2)} if problem.result_is_plain else {whole}


def _outgrows_cache(problem: Problem, target: Target, rates: Rates) -> bool:
    """Whether L2 is too small for either operand."""
    smaller = min(problem.m, problem.n) * problem.k * 2 * problem.pieces
    return smaller > 2 * rates.cache_capacity_per_sm * target.sm_count


@frozen
class Hopper(Route):
    """With `splits_a`, the kernel splits a float32 A itself, and only B is packed.

    With `store_boxes`, the result leaves through TMA, that many boxes to a warp.
    """

    tile_m: int
    tile_n: int
    step_k: int
    splits_a: bool
    cluster: int
    store_boxes: int

    def family(self, problem: Problem) -> str:
        return f"wgmma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def variant(self) -> str:
        extras = ", A split in the kernel" * self.splits_a + ", clusters of 2" * (self.cluster > 1)
        extras += f", bulk stores by {self.store_boxes}" * bool(self.store_boxes)
        return f"tiles {self.tile_m}x{self.tile_n}x{self.step_k}{extras}"

    def stages(self, problem: Problem, target: Target) -> int:
        stage_bytes = sum(self._step_bytes(problem))
        fitting = min(MAX_STAGES, (target.shared_bytes - self._other_bytes) // stage_bytes)
        return fitting - fitting % 2 if self.tile_m == 64 else fitting

    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        packing = pack.microseconds(self._packs(problem), problem, target, rates)
        return packing + self._kernel_microseconds(problem, target, rates)

    def _kernel_microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        load = self._load_cycles(problem, target, rates)
        # A stage is free for its next load only while the others are multiplied.
        ahead = self.stages(problem, target) - (2 if self.tile_m == 64 else 1.5)
        step = overlapped(
            self._multiply_cycles(problem, rates), load, (rates.wgmma_fill_latency + load) / ahead
        )
        tile = (
            self._steps(problem) * step
            + rates.wgmma_tile_latency
            + self._ending_cycles(problem, rates)
        )
        compute = ceil_div(self.tiles(problem), target.sm_count) * tile / CLOCK
        if self.cluster > 1 and _outgrows_cache(
            problem, target, rates
        ):  # else sharing saves nothing
            compute /= CLUSTER_SPEEDUP
        memory = rates.streaming(problem.operand_bytes + problem.result_bytes, target)
        start = rates.wgmma_start + rates.wgmma_cluster_start * (self.cluster - 1)
        return start + overlapped(compute, memory)

    def emit(self, job: Job) -> None:
        problem = job.problem
        packs_a, packs_b = self._packs(problem)
        packed = pack.pack(job, job.a * packs_a + job.b * packs_b)
        a = packed[: problem.products] if packs_a else job.a
        b = packed[-problem.products :] if packs_b else job.b
        self._emit_kernel(job, problem, a, b, packed)

    def _operand_maps(self, problem: Problem, a: Region, b: Region) -> list[Value]:
        a_rows, b_rows = self._copied_rows(problem)
        of_b = tensor_maps.of_operand(b, b_rows, self.step_k, self.cluster)
        if self._gathers_a(problem):
            return [of_b]
        return [tensor_maps.of_operand(a, a_rows, self.step_k, 1), of_b]

    def _emit_kernel(
        self,
        job: Job,
        problem: Problem,
        a: Sequence[Region],
        b: Sequence[Region],
        packed: Sequence[Region],
        scaling: Scaling | None = None,
    ) -> None:
        target, gathers_a = job.lowering.target, self._gathers_a(problem)
        maps: list[Value] = []
        for number, member in enumerate(job.group.members):
            of = self._operand_maps(problem, a[number], b[number])
            if self.store_boxes and (result := tensor_maps.bulk_result(member)):
                of.append(tensor_maps.of_result(result, problem.swaps_ab))
            more = {"fallback": scaling.fallback_maps[number]} if scaling else {}
            maps.append(Struct("Maps", of=of, **more))
        stages, splits_ahead = self.stages(problem, target), self._splits_ahead(problem)
        needs_registers = (
            gathers_a or splits_ahead or self._accumulators(problem) + 24 * self.splits_a > 96
        )
        needs_registers |= bool(self.store_boxes) and not problem.result_is_plain
        threads = 384 if needs_registers else 288
        ping_pong = self._works_between_steps(problem) and (
            self._steps(problem) >= FEWEST_STEPS_WITH_PING_PONG
        )
        a_bytes, b_bytes = self._copied_bytes(problem)
        config: Config = {
            "THREADS": threads,
            "GROUPS_M": self.tile_m // 64,
            "TILE_N": self.tile_n,
            "STEP_K": self.step_k,
            "STAGES": stages,
            "CLUSTER": self.cluster,
            "STORE_BOXES": self.store_boxes,
            "RESULT_IS_PLAIN": problem.result_is_plain,
            "PIECES": problem.pieces,
            "SPLITS_A": self.splits_a,
            "SPLITS_AHEAD": splits_ahead,
            "SCALES": scaling is not None,
            "FALLBACK_SPLITS_AHEAD": scaling is not None and scaling.fallback_splits_ahead,
            "PING_PONG": ping_pong,
            "GATHERS_A": gathers_a,
            "A_MN_MAJOR": tma_axis(a[0].layout) == ROWS,
            "B_MN_MAJOR": tma_axis(b[0].layout) == ROWS,
            "REPAIRS": problem.dtype == dtypes.float32,
        }
        job.emit_main(
            "gemm/hopper.cu",
            config,
            {"maps": maps, "copied_bytes": b_bytes if gathers_a else a_bytes + b_bytes},
            blocks=min(self.tiles(problem), target.sm_count - target.sm_count % self.cluster),
            threads=threads,
            shared_bytes=stages * sum(self._step_bytes(problem)) + self._other_bytes,
            packed=packed,
            more_inputs=scaling.summaries if scaling else (),
        )

    def _multiply_cycles(self, problem: Problem, rates: Rates) -> float:
        """A warpgroup is `busy` with its products, and `away` while it splits and adds."""
        pieces, slices = problem.pieces, self.step_k // 16
        per_product = max(self.tile_n / 2, 16 if self.splits_a else 16 + self.tile_n / 4)
        busy = rates.wgmma_tensor_slowdown * pieces * (pieces + 1) / 2 * slices * per_product
        away = 0.0
        if self._works_between_steps(problem):
            away = (
                rates.wgmma_step_latency
                + rates.wgmma_cycles_per_accumulator * self.tile_n / 2 * (pieces > 1)
            )
            away += rates.wgmma_cycles_per_split * slices * pieces * self.splits_a
        if self._splits_ahead(problem):
            away *= rates.wgmma_share_not_hidden
        return overlapped(2 * busy, busy + away) * self.tile_m / 128

    def _load_cycles(self, problem: Problem, target: Target, rates: Rates) -> float:
        a_bytes, b_bytes = self._copied_bytes(problem)
        a_rows, b_rows = self._copied_rows(problem)
        missing = a_bytes * max(0, 1 - problem.m / a_rows)
        missing += b_bytes * max(0, 1 - problem.n / b_rows)
        alone = (
            a_bytes + b_bytes
        ) / rates.wgmma_load_bytes_per_cycle + missing / rates.wgmma_zero_bytes_per_cycle
        busy_share = min(1, self.tiles(problem) / target.sm_count)
        together = (a_bytes + b_bytes) * busy_share / rates.wgmma_shared_load_bytes_per_cycle
        # A step of 32 fetches pieces in lines of 64 bytes, which is slow if they miss L2.
        if self.step_k == 32 and self.cluster == 1 and _outgrows_cache(problem, target, rates):
            together *= rates.wgmma_narrow_miss_slowdown
        return (
            max(alone, together)
            + self._gathers_a(problem) * a_bytes / rates.wgmma_gather_bytes_per_cycle
        )

    def _ending_cycles(self, problem: Problem, rates: Rates) -> float:
        if self.store_boxes:
            boxes = self.tile_n * problem.dtype.itemsize // BOX_ROW_BYTES
            waits_for_room = boxes > self.store_boxes and problem.pieces > 1
            return (
                rates.wgmma_cycles_per_box * boxes + rates.wgmma_cycles_per_refill * waits_for_room
            )
        cycles = (
            rates.wgmma_cycles_per_subtile
            * self.tile_m
            * min(self.tile_n, problem.n + 31)
            / (128 * 32)
        )
        is_ragged = (problem.m if problem.swaps_ab else problem.n) % 4
        return cycles * rates.wgmma_ragged_slowdown if is_ragged else cycles

    @property
    def _other_bytes(self) -> int:
        per_warp = max(self.store_boxes, 1) * BOX_ROWS * BOX_ROW_BYTES
        return OTHER_SHARED_BYTES + CONSUMER_WARPS * per_warp

    def tiles(self, problem: Problem) -> int:
        down = round_up(ceil_div(problem.m, self.tile_m), self.cluster)
        return problem.count * self.splits * down * ceil_div(problem.n, self.tile_n)

    def _steps(self, problem: Problem) -> int:
        return ceil_div(min(problem.k_per_split(self.splits), problem.k), self.step_k)

    def _accumulators(self, problem: Problem) -> int:
        """A thread's. Pieces have a second set, for one step."""
        return self.tile_n // 2 * min(problem.pieces, 2)

    def _step_bytes(self, problem: Problem) -> tuple[int, int]:
        of_a = 4 if self.splits_a else 2 * problem.pieces
        return self.tile_m * self.step_k * of_a, self.tile_n * self.step_k * 2 * problem.pieces

    def _copied_rows(self, problem: Problem) -> tuple[int, int]:
        """TMA is slower to fill a row beyond the edge with zeros than to copy one.

        So a short operand leaves the rest of its stage as it was, which spoils only results that
        are not stored. Float32 cannot, since its kernels look for results that are not finite.
        """
        if problem.dtype == dtypes.float32 or self.cluster > 1:
            return self.tile_m, self.tile_n
        a, b = (
            tile if tma_axis(operand) == ROWS else min(tile, operand.shape[ROWS])
            for operand, tile in ((problem.a, self.tile_m), (problem.b, self.tile_n))
        )
        return a, b

    def _copied_bytes(self, problem: Problem) -> tuple[int, int]:
        (a_bytes, b_bytes), (a_rows, b_rows) = self._step_bytes(problem), self._copied_rows(problem)
        return a_bytes * a_rows // self.tile_m, b_bytes * b_rows // self.tile_n

    def _works_between_steps(self, problem: Problem) -> bool:
        """Whether a warpgroup leaves the tensor cores after each step, to split or to add."""
        return self.splits_a or problem.pieces > 1

    def _splits_ahead(self, problem: Problem) -> bool:
        """Whether a warpgroup splits its next stage while this one is multiplied."""
        held = self._accumulators(problem) + 2 * problem.pieces * self.step_k // 4
        has_room = held + FORMULA_REGISTERS * (not problem.result_is_plain) <= MAX_HELD_REGISTERS
        return self.splits_a and self.tile_m == 128 and has_room and not self._gathers_a(problem)

    def _gathers_a(self, problem: Problem) -> bool:
        return self.splits_a and not tma_axis(problem.a)

    def _packs(self, problem: Problem) -> tuple[bool, bool]:
        if problem.dtype == dtypes.float32:
            return not self.splits_a, True
        return not tma_axis(problem.a), not tma_axis(problem.b)
