"""The routes that share kernels_cu/gemm/tiled.cu: FMA on any GPU, and mma.sync from 8.0 on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import (
    CLOCK,
    WEAK_FLOAT64_PER_CYCLE,
    has_fast_float64,
)
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Struct
from cuelist.ops.gemm.job import Job, input_struct
from cuelist.ops.gemm.problem import ROWS, K, Problem, has_vectors, is_mn_major
from cuelist.ops.gemm.rates import Rates, overlapped
from cuelist.ops.gemm.routes import pack
from cuelist.ops.gemm.routes.route import Route, arithmetic_name, split_counts
from cuelist.ops.gemm.tile_order import tile_order

VECTORS_ALONG_K, ELEMENTS_ALONG_K, ELEMENTS_ALONG_ROWS, VECTORS_ALONG_ROWS = range(4)
MAX_STAGES = 4
FEWEST_SLICES_AHEAD = 4  # with less to multiply meanwhile, every step waits for its loads
SUBTILE_ACCUMULATORS = 16 * 32


class Shape(NamedTuple):
    """A tile and its warps; the bytes of K in a step, and in a slice; and blocks to an SM."""

    m: int
    n: int
    warps_m: int
    warps_n: int
    row_bytes: int
    slice_bytes: int
    blocks_per_sm: int


FMA_SHAPES = (
    Shape(32, 32, 2, 1, 64, 16, 6),
    Shape(64, 64, 4, 2, 64, 16, 2),
    Shape(128, 64, 4, 2, 64, 8, 1),
)
MMA_SHAPES = {  # by pieces
    1: (
        Shape(64, 32, 4, 1, 128, 32, 4),
        Shape(64, 64, 2, 2, 128, 32, 3),
        Shape(128, 128, 2, 2, 64, 32, 2),
    ),
    2: (
        Shape(64, 32, 4, 1, 64, 32, 3),
        Shape(128, 64, 2, 2, 64, 32, 2),
        Shape(128, 64, 2, 2, 128, 32, 2),
    ),
    3: (
        Shape(64, 32, 4, 1, 64, 32, 3),
        Shape(64, 64, 2, 2, 64, 32, 2),
        Shape(128, 64, 4, 2, 64, 32, 1),
    ),
}
FLOAT64_SHAPES = (
    Shape(32, 32, 2, 1, 128, 32, 4),
    Shape(64, 64, 2, 2, 128, 32, 2),
    Shape(128, 64, 4, 2, 128, 64, 1),
    Shape(128, 128, 2, 4, 128, 32, 1),
)


def tilings(problem: Problem, target: Target) -> Iterator[Tiled]:
    options = [(shape, False) for shape in FMA_SHAPES]
    if problem.dtype == dtypes.float64:
        options = options[:2] + [(s, True) for s in FLOAT64_SHAPES if has_fast_float64(target)]
    elif target.capability >= 80 or problem.dtype == dtypes.float16:
        options += [(s, True) for s in MMA_SHAPES[problem.pieces]]
    return (Tiled(shape, on_tensor_cores) for shape, on_tensor_cores in options)


@frozen
class Tiled(Route):
    shape: Shape
    on_tensor_cores: bool

    def family(self, problem: Problem) -> str:
        return (
            f"mma-{arithmetic_name(problem.dtype, problem.pieces)}"
            if self.on_tensor_cores
            else "fma"
        )

    def variant(self) -> str:
        return f"tiles {self.shape.m}x{self.shape.n} by {self.shape.row_bytes} bytes"

    def variants(self, problem: Problem, target: Target) -> Iterator[Tiled]:
        slices = self.shape.row_bytes // self.shape.slice_bytes
        if (self.stages(problem, target) - 1) * slices >= FEWEST_SLICES_AHEAD:
            room = target.sm_count * self.shape.blocks_per_sm
            longest = 4096 if problem.pieces == 3 else 16384
            for splits in split_counts(problem, self.tiles(problem), room, longest):
                yield evolve(self, splits=splits)

    def least_microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        cycles = self._multiply_cycles(problem.flops / 2 / target.sm_count, problem, target, rates)
        return rates.tiled_start + (cycles + rates.tiled_tile_latency) / CLOCK

    def stages(self, problem: Problem, target: Target) -> int:
        fitting = target.shared_bytes // self._stage_bytes(problem)
        return min(MAX_STAGES, fitting, max(3, fitting // self.shape.blocks_per_sm))

    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        shape, stage_bytes = self.shape, self._stage_bytes(problem)
        step_k = shape.row_bytes // self._stored_bytes(problem)
        multiply = self._multiply_cycles(shape.m * shape.n * step_k, problem, target, rates)
        load, packs = stage_bytes / rates.tiled_load_bytes_per_cycle, []
        for operand, rows in ((problem.a, shape.m), (problem.b, shape.n)):
            packs.append(self._packs(problem, operand))
            if not packs[-1] and self._load(operand) in (ELEMENTS_ALONG_K, ELEMENTS_ALONG_ROWS):
                load += rows * step_k / rates.tiled_element_loads_per_cycle
        per_sm = ceil_div(self.tiles(problem), target.sm_count)
        fitting = target.shared_bytes // (self.stages(problem, target) * stage_bytes)
        rounds = ceil_div(per_sm, min(shape.blocks_per_sm, fitting))
        warps = shape.warps_m * shape.warps_n
        alone = multiply * max(1, 4 / warps) + rates.tiled_step_latency
        step = max(per_sm * (multiply + load), rounds * alone)
        steps = ceil_div(min(problem.k_per_split(self.splits), problem.k), step_k)
        ends = rates.tiled_tile_latency + rates.tiled_cycles_per_subtile * shape.m * shape.n / (
            SUBTILE_ACCUMULATORS * warps
        )
        compute = (steps * step + rounds * ends) / CLOCK
        memory = rates.streaming_rows(
            problem.operand_bytes + problem.result_bytes, shape.row_bytes, target
        )
        return (
            rates.tiled_start
            + pack.microseconds(packs, problem, target, rates)
            + overlapped(compute, memory)
        )

    def emit(self, job: Job) -> None:
        problem, shape, pieces = job.problem, self.shape, self._pieces(job.problem)
        operands = [region for pair in zip(job.a, job.b, strict=True) for region in pair]
        wanted = [region for region in operands if self._packs(problem, region.layout)]
        packed = dict(zip(wanted, pack.pack(job, wanted), strict=True))
        sources = [packed.get(region, region) for region in operands]
        structs = [_source_struct(*pair, pieces) for pair in zip(operands, sources, strict=True)]
        pairs = zip(structs[::2], structs[1::2], strict=True)
        stages, warps = self.stages(problem, job.lowering.target), shape.warps_m * shape.warps_n
        config: Config = {
            "Stored": sources[0].layout.dtype,
            "TILE_M": shape.m,
            "TILE_N": shape.n,
            "WARPS_M": shape.warps_m,
            "WARPS_N": shape.warps_n,
            "ROW_BYTES": shape.row_bytes,
            "SLICE_BYTES": shape.slice_bytes,
            "BLOCKS_PER_SM": shape.blocks_per_sm,
            "STAGES": stages,
            "PIECES": pieces,
            "ON_TENSOR_CORES": self.on_tensor_cores,
            "A_LOAD": self._load(sources[0].layout),
            "B_LOAD": self._load(sources[1].layout),
            "REPAIRS": self.on_tensor_cores and problem.dtype == dtypes.float32,
        }
        patch_bytes = warps * SUBTILE_ACCUMULATORS * dtypes.arithmetic_type(problem.dtype).itemsize
        job.emit_main(
            "gemm/tiled.cu",
            config,
            {
                "sources": [Struct("Sources", a=a, b=b) for a, b in pairs],
                "order": tile_order(problem, self.splits, self.shape.m, self.shape.n),
            },
            blocks=self.tiles(problem),
            threads=32 * warps,
            shared_bytes=max(stages * self._stage_bytes(problem), patch_bytes),
            packed=list(packed.values()),
        )

    def tiles(self, problem: Problem) -> int:
        layer = ceil_div(problem.m, self.shape.m) * ceil_div(problem.n, self.shape.n)
        return problem.count * self.splits * layer

    def _multiply_cycles(
        self, multiply_adds: float, problem: Problem, target: Target, rates: Rates
    ) -> float:
        is_float64, pieces = problem.dtype == dtypes.float64, self._pieces(problem)
        if not self.on_tensor_cores:
            rate = rates.tiled_fma_per_cycle
            if is_float64:
                rate = rate / 2 if has_fast_float64(target) else WEAK_FLOAT64_PER_CYCLE
        else:
            rate = rates.tiled_float64_mma_per_cycle if is_float64 else rates.mma_per_cycle
        return multiply_adds * pieces * (pieces + 1) / 2 / rate

    def _pieces(self, problem: Problem) -> int:
        return problem.pieces if self.on_tensor_cores else 1

    def _stored_bytes(self, problem: Problem) -> int:
        is_split = self.on_tensor_cores and problem.dtype == dtypes.float32
        return 2 if is_split else problem.dtype.itemsize

    def _stage_bytes(self, problem: Problem) -> int:
        return self._pieces(problem) * (self.shape.m + self.shape.n) * self.shape.row_bytes

    def _load(self, operand: Layout) -> int:
        if has_vectors(operand, K):
            return VECTORS_ALONG_K
        if self.on_tensor_cores and has_vectors(operand, ROWS):  # only float64 comes unpacked so
            return VECTORS_ALONG_ROWS
        return ELEMENTS_ALONG_ROWS if is_mn_major(operand) else ELEMENTS_ALONG_K

    def _packs(self, problem: Problem, operand: Layout) -> bool:
        if not self.on_tensor_cores or problem.dtype == dtypes.float64:
            return False
        return problem.dtype == dtypes.float32 or not has_vectors(operand, K)


def _source_struct(operand: Region, source: Region, pieces: int) -> Struct:
    """What the kernel copies from. A packed operand has its pieces on its first axis."""
    struct, layer = input_struct(source, "Source"), source.layout.strides[0]
    batch_stride = layer * pieces if operand.layout.strides[0] else 0
    struct.members |= {"batch_stride": batch_stride, "piece_stride": layer}
    return struct
