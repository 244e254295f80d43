"""The wgmma route, for compute capability 9.0."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.launch import TensorMap
from cuelist.engine.layout import Layout, ceil_div, round_up
from cuelist.engine.operation import Region
from cuelist.engine.target import Target
from cuelist.ops.gemm import pack, rates
from cuelist.ops.gemm.problem import ROWS, K, Problem, distinct, has_vectors
from cuelist.ops.gemm.route import Route, arithmetic_name, split_counts

if TYPE_CHECKING:
    from cuelist.ops.gemm.job import Job

MAX_STAGES = 8
OTHER_SHARED_BYTES = 1024 + 8 * 2048 + 16 * MAX_STAGES  # alignment, patches and barriers
LONGEST_SUM = {3: 8192, 2: 32768, 1: 16384}  # by pieces

# Fitted: cycles, except for START.
START = 2.2
STEP_LATENCY = 200.0
CYCLES_PER_SPLIT = 25.0
CYCLES_PER_SUM = 1.5
TILE_LATENCY = 600.0
CYCLES_PER_PATCH = 300.0
LOAD_BYTES_PER_CYCLE = 60.0
SHARED_LOAD_BYTES_PER_CYCLE = 48.0
TENSOR_SLOWDOWN = 1.05


def copy_axis(operand: Layout) -> int | None:
    """The contiguous axis, if the copy engine can read the operand where it lies."""
    operand = distinct(operand)
    steps = [stride for n, stride in zip(operand.shape, operand.strides, strict=True) if n > 1]
    if not all(0 < stride * operand.dtype.itemsize < 2**40 for stride in steps):
        return None
    return next((axis for axis in (K, ROWS) if has_vectors(operand, axis)), None)


def candidates(problem: Problem, target: Target) -> Iterator[Hopper]:
    if target.capability != 90 or problem.dtype == dtypes.float64:
        return
    is_float32, pieces = problem.dtype == dtypes.float32, problem.pieces
    b_is_turned = not is_float32 and copy_axis(problem.b) == ROWS
    for tile_m, splits_a in product((64, 128), (True, False)):
        if splits_a and not (is_float32 and copy_axis(problem.a)):
            continue
        widest = 256 if pieces == 1 and tile_m == 128 else 128
        grain = 64 if b_is_turned else 32
        for tile_n in range(grain, min(widest, round_up(problem.n, grain)) + 1, grain):
            tiles = problem.count * ceil_div(problem.m, tile_m) * ceil_div(problem.n, tile_n)
            may_cluster = tile_m == 128 and tile_n >= 128 and problem.m > 128 and tiles > 64
            for step_k, cluster, splits in product(
                (32, 64) if pieces == 3 else (64,),
                (1, 2) if may_cluster else (1,),
                split_counts(problem, tiles, target.sm_count, LONGEST_SUM[pieces]),
            ):
                route = Hopper(tile_m, tile_n, step_k, splits_a, cluster, splits=splits)
                if route.stages(problem, target) >= (4 if tile_m == 64 else 3):
                    yield route


@frozen
class Hopper(Route):
    """With `splits_a`, the kernel splits a float32 A itself, and only B is packed."""

    tile_m: int
    tile_n: int
    step_k: int
    splits_a: bool
    cluster: int

    def family(self, problem: Problem) -> str:
        return f"wgmma-{arithmetic_name(problem)}"

    def variant(self) -> str:
        extras = ", A split in the kernel" * self.splits_a + ", clusters of 2" * (self.cluster > 1)
        return f"tiles {self.tile_m}x{self.tile_n}x{self.step_k}{extras}"

    def stages(self, problem: Problem, target: Target) -> int:
        stage_bytes = sum(self._step_bytes(problem))
        fitting = min(MAX_STAGES, (target.shared_bytes - OTHER_SHARED_BYTES) // stage_bytes)
        return fitting - fitting % 2 if self.tile_m == 64 else fitting

    def microseconds(self, problem: Problem, target: Target) -> float:
        pieces, slices, tiles = problem.pieces, self.step_k // 16, self._tiles(problem)
        # One warpgroup's step: its products, and what it does while the other has the tensor cores.
        per_product = max(self.tile_n / 2, 16 if self.splits_a else 16 + self.tile_n / 4)
        busy = TENSOR_SLOWDOWN * pieces * (pieces + 1) / 2 * slices * per_product
        away = 0.0
        if pieces > 1 or self.splits_a:
            away = STEP_LATENCY + CYCLES_PER_SUM * self.tile_n / 2 * (pieces > 1)
            away += CYCLES_PER_SPLIT * slices * pieces * self.splits_a
        multiply = rates.overlapped(2 * busy, busy + away) * self.tile_m / 128
        a_bytes, b_bytes = map(float, self._step_bytes(problem))
        a_bytes *= min(1, problem.m / self.tile_m)
        b_bytes *= min(1, problem.n / self.tile_n)
        busy_share = min(1, tiles / target.sm_count)
        load = max(
            (a_bytes + b_bytes) / LOAD_BYTES_PER_CYCLE,
            (a_bytes + b_bytes / self.cluster) * busy_share / SHARED_LOAD_BYTES_PER_CYCLE,
        )
        steps = ceil_div(min(self.k_per_split(problem), problem.k), self.step_k)
        patches = self.tile_m * self.tile_n / (128 * 32)
        tile = steps * rates.overlapped(multiply, load) + TILE_LATENCY + CYCLES_PER_PATCH * patches
        compute = ceil_div(tiles, target.sm_count) * tile / rates.CLOCK
        result_bytes = problem.count * problem.m * problem.n * problem.dtype.itemsize
        memory = rates.streaming(problem.operand_bytes + result_bytes, target)
        packs = zip((problem.a, problem.b), self._packs(problem), strict=True)
        packing = pack.microseconds(
            [operand for operand, wanted in packs if wanted], problem, target
        )
        return START + packing + rates.overlapped(compute, memory)

    def emit(self, job: Job) -> None:
        problem, target = job.problem, job.lowering.target
        packs_a, packs_b = self._packs(problem)
        packed = pack.pack(job, job.a * packs_a + job.b * packs_b)
        count = problem.siblings
        a = packed[:count] if packs_a else job.a
        b = packed[-count:] if packs_b else job.b
        maps = [
            self._tensor_map(region, rows, sharers)
            for pair in zip(a, b, strict=True)
            for region, rows, sharers in zip(
                pair, (self.tile_m, self.tile_n), (1, self.cluster), strict=True
            )
        ]
        stages = self.stages(problem, target)
        sums = self.tile_n // 2 * min(problem.pieces, 2)
        threads = 384 if sums + 24 * self.splits_a > 96 else 288
        config = {
            "THREADS": threads,
            "GROUPS_M": self.tile_m // 64,
            "TILE_N": self.tile_n,
            "STEP_K": self.step_k,
            "STAGES": stages,
            "CLUSTER": self.cluster,
            "PIECES": problem.pieces,
            "SPLITS_A": self.splits_a,
            "A_TURNED": copy_axis(a[0].layout) == ROWS,
            "B_TURNED": copy_axis(b[0].layout) == ROWS,
            "REPAIRS": problem.dtype == dtypes.float32,
        }
        attribute = f"__cluster_dims__({self.cluster}, 1, 1)" if self.cluster > 1 else ""
        job.emit_main(
            "gemm/hopper.cu",
            config,
            blocks=min(self._tiles(problem), target.sm_count - target.sm_count % self.cluster),
            threads=threads,
            shared_bytes=stages * sum(self._step_bytes(problem)) + OTHER_SHARED_BYTES,
            before=maps,
            packed=packed,
            definitions=f"#define CLUSTER_ATTRIBUTE {attribute}\n",
        )

    def _tiles(self, problem: Problem) -> int:
        down = round_up(ceil_div(problem.m, self.tile_m), self.cluster)
        return problem.count * self.splits * down * ceil_div(problem.n, self.tile_n)

    def _step_bytes(self, problem: Problem) -> tuple[int, int]:
        of_a = 4 if self.splits_a else 2 * problem.pieces
        return self.tile_m * self.step_k * of_a, self.tile_n * self.step_k * 2 * problem.pieces

    def _packs(self, problem: Problem) -> tuple[bool, bool]:
        if problem.dtype == dtypes.float32:
            return not self.splits_a, True
        return not copy_axis(problem.a), not copy_axis(problem.b)

    def _tensor_map(self, operand: Region, rows: int, sharers: int) -> TensorMap:
        """It matches struct Tile in kernels_cu/gemm/hopper_stage.cuh."""
        layout = distinct(operand.layout)
        itemsize = layout.dtype.itemsize
        if copy_axis(layout) == ROWS:
            layout, lines, line = layout.select_axes([0, K, ROWS]), self.step_k, 128 // itemsize
        else:
            lines, line = rows, min(self.step_k, 128 // itemsize)
        # The driver checks the stride of an axis of size 1 too.
        unused = round_up(layout.shape[2], 16)
        strides = [
            s if n > 1 else unused for n, s in zip(layout.shape[:2], layout.strides, strict=False)
        ]
        region = Region(operand.slot, layout._replace(strides=(*strides, 1)))
        return TensorMap(region, (1, lines // sharers, line), line * itemsize)
