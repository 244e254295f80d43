"""The routes of kernels_cu/gemm/tiled.cu: "fma" on any GPU, and "mma-*" on tensor cores.

This is the classic pipelined kernel, in which all threads copy stages into shared memory and all
warps multiply them. "fma" takes any shape, strides and float type, so a product always has a route.
The tensor cores need float32 operands packed first, and 16-bit ones unless they are aligned and
K-major.

On an A100, float32 with M = N = K = 2048 takes "mma-x6 tiles 128x64 by 64 bytes". `gemm_split`
packs both operands, and `gemm_mma_x6` multiplies them in 512 blocks.
"""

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
from cuelist.ops.gemm.emitter import ProductEmitter, input_struct
from cuelist.ops.gemm.problem import ROWS, GemmProblem, K, has_vectors, is_mn_major
from cuelist.ops.gemm.rates import GemmRates, overlapped
from cuelist.ops.gemm.routes import pack
from cuelist.ops.gemm.routes.route import Route, arithmetic_name, split_counts
from cuelist.ops.gemm.tile_order import tile_order

# The ways to copy an operand into a stage, as in kernels_cu/gemm/stage.cuh.
VECTORS_ALONG_K, ELEMENTS_ALONG_K, ELEMENTS_ALONG_ROWS, VECTORS_ALONG_ROWS = range(4)
MAX_STAGES = 4
FEWEST_SLICES_AHEAD = 4  # with less to multiply meanwhile, every step waits for its loads
SUBTILE_SIZE = 16 * 32  # the results that a warp takes through the epilogue at a time


class TileShape(NamedTuple):
    """A block's tile of `m` x `n` results, which a grid of `warps_m` x `warps_n` warps shares."""

    m: int
    n: int
    warps_m: int
    warps_n: int
    row_bytes: int  # of K, in a step
    slice_bytes: int  # of K, in the part of a step that a warp holds in registers
    blocks_per_sm: int


FMA_SHAPES = (
    TileShape(32, 32, 2, 1, 64, 16, 6),
    TileShape(64, 64, 4, 2, 64, 16, 2),
    TileShape(128, 64, 4, 2, 64, 8, 1),
)
MMA_SHAPES = {  # by the number of pieces
    1: (
        TileShape(64, 32, 4, 1, 128, 32, 4),
        TileShape(64, 64, 2, 2, 128, 32, 3),
        TileShape(128, 128, 2, 2, 64, 32, 2),
    ),
    2: (
        TileShape(64, 32, 4, 1, 64, 32, 3),
        TileShape(128, 64, 2, 2, 64, 32, 2),
        TileShape(128, 64, 2, 2, 128, 32, 2),
    ),
    3: (
        TileShape(64, 32, 4, 1, 64, 32, 3),
        TileShape(64, 64, 2, 2, 64, 32, 2),
        TileShape(128, 64, 4, 2, 64, 32, 1),
    ),
}
FLOAT64_SHAPES = (
    TileShape(32, 32, 2, 1, 128, 32, 4),
    TileShape(64, 64, 2, 2, 128, 32, 2),
    TileShape(128, 64, 4, 2, 128, 64, 1),
    TileShape(128, 128, 2, 4, 128, 32, 1),
)


def tilings(problem: GemmProblem, target: Target) -> Iterator[TiledRoute]:
    """Yield the tile shapes for FMA, and those for the tensor cores that this GPU has."""
    options = [(shape, False) for shape in FMA_SHAPES]
    if problem.dtype == dtypes.float64:
        options = options[:2] + [(s, True) for s in FLOAT64_SHAPES if has_fast_float64(target)]
    elif target.capability >= 80 or problem.dtype == dtypes.float16:
        options += [(s, True) for s in MMA_SHAPES[problem.pieces]]
    return (TiledRoute(shape, on_tensor_cores) for shape, on_tensor_cores in options)


@frozen
class TiledRoute(Route):
    """One tile shape, multiplied with mma.sync or with FMA."""

    shape: TileShape
    on_tensor_cores: bool

    def family(self, problem: GemmProblem) -> str:
        return (
            f"mma-{arithmetic_name(problem.dtype, problem.pieces)}"
            if self.on_tensor_cores
            else "fma"
        )

    def description(self) -> str:
        return f"tiles {self.shape.m}x{self.shape.n} by {self.shape.row_bytes} bytes"

    def variants(self, problem: GemmProblem, target: Target) -> Iterator[TiledRoute]:
        slices = self.shape.row_bytes // self.shape.slice_bytes
        if (self.stages(problem, target) - 1) * slices >= FEWEST_SLICES_AHEAD:
            room = target.sm_count * self.shape.blocks_per_sm
            longest = 4096 if problem.pieces == 3 else 16384  # that one total sums accurately
            for splits in split_counts(problem, self.tiles(problem), room, longest):
                yield evolve(self, splits=splits)

    def least_microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        cycles = self._multiply_cycles(problem.flops / 2 / target.sm_count, problem, target, rates)
        return rates.tiled_start + (cycles + rates.tiled_tile_latency) / CLOCK

    def stages(self, problem: GemmProblem, target: Target) -> int:
        """Return the pipeline's depth. Beyond three stages, it leaves room for the other blocks."""
        fitting = target.shared_bytes // self._stage_bytes(problem)
        return min(MAX_STAGES, fitting, max(3, fitting // self.shape.blocks_per_sm))

    def microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        shape, stage_bytes = self.shape, self._stage_bytes(problem)
        warps, step_k = self._warps, shape.row_bytes // self._stored_bytes(problem)
        packs = self._packs(problem, problem.a), self._packs(problem, problem.b)

        # The cycles that one step of one block takes on the SM's arithmetic and load units.
        multiply = self._multiply_cycles(shape.m * shape.n * step_k, problem, target, rates)
        load = stage_bytes / rates.tiled_load_bytes_per_cycle
        for operand, rows, is_packed in zip((problem.a, problem.b), shape[:2], packs, strict=True):
            if not is_packed and self._load(operand) in (ELEMENTS_ALONG_K, ELEMENTS_ALONG_ROWS):
                load += rows * step_k / rates.tiled_element_loads_per_cycle

        # One step of all an SM's blocks is bound by those units, or by the latency of each wave.
        # A block of fewer than four warps cannot use all four of the SM's schedulers.
        per_sm = ceil_div(self.tiles(problem), target.sm_count)
        fitting = target.shared_bytes // (self.stages(problem, target) * stage_bytes)
        waves = ceil_div(per_sm, min(shape.blocks_per_sm, fitting))
        latency = multiply * max(1, 4 / warps) + rates.tiled_step_latency
        step = max(per_sm * (multiply + load), waves * latency)

        steps = ceil_div(min(problem.k_per_split(self.splits), problem.k), step_k)
        epilogue = rates.tiled_cycles_per_subtile * shape.m * shape.n / (SUBTILE_SIZE * warps)
        compute = (steps * step + waves * (rates.tiled_tile_latency + epilogue)) / CLOCK
        memory = rates.streaming_rows(
            problem.operand_bytes + problem.result_bytes, shape.row_bytes, target
        )
        packing = pack.microseconds(packs, problem, target, rates)
        return rates.tiled_start + packing + overlapped(compute, memory)

    def emit(self, emitter: ProductEmitter) -> None:
        problem, shape, pieces = emitter.problem, self.shape, self._pieces(emitter.problem)
        # These lists alternate between the A and the B of each product.
        operands = [region for pair in zip(emitter.a, emitter.b, strict=True) for region in pair]
        wanted = [region for region in operands if self._packs(problem, region.layout)]
        packed = dict(zip(wanted, pack.pack(emitter, wanted), strict=True))
        sources = [packed.get(region, region) for region in operands]
        structs = [_source_struct(*pair, pieces) for pair in zip(operands, sources, strict=True)]
        pairs = zip(structs[::2], structs[1::2], strict=True)
        stages, warps = self.stages(problem, emitter.lowering.target), self._warps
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
        epilogue_bytes = warps * SUBTILE_SIZE * dtypes.arithmetic_type(problem.dtype).itemsize
        emitter.emit_main(
            "gemm/tiled.cu",
            config,
            {
                "sources": [Struct("Sources", a=a, b=b) for a, b in pairs],
                "order": tile_order(problem, self.splits, self.shape.m, self.shape.n),
            },
            blocks=self.tiles(problem),
            threads=32 * warps,
            shared_bytes=max(stages * self._stage_bytes(problem), epilogue_bytes),
            packed=list(packed.values()),
        )

    def tiles(self, problem: GemmProblem) -> int:
        layer = ceil_div(problem.m, self.shape.m) * ceil_div(problem.n, self.shape.n)
        return problem.total_batch * self.splits * layer

    @property
    def _warps(self) -> int:
        return self.shape.warps_m * self.shape.warps_n

    def _multiply_cycles(
        self, multiply_adds: float, problem: GemmProblem, target: Target, rates: GemmRates
    ) -> float:
        """Return an SM's cycles for so many multiply-adds. Two pieces take 3 each, and three 6."""
        is_float64, pieces = problem.dtype == dtypes.float64, self._pieces(problem)
        if not self.on_tensor_cores:
            rate = rates.tiled_fma_per_cycle
            if is_float64:
                rate = rate / 2 if has_fast_float64(target) else WEAK_FLOAT64_PER_CYCLE
        else:
            rate = rates.tiled_float64_mma_per_cycle if is_float64 else rates.mma_per_cycle
        return multiply_adds * pieces * (pieces + 1) / 2 / rate

    def _pieces(self, problem: GemmProblem) -> int:
        return problem.pieces if self.on_tensor_cores else 1

    def _stored_bytes(self, problem: GemmProblem) -> int:
        """Return the size of an element, or of one piece of it, in shared memory."""
        is_split = self.on_tensor_cores and problem.dtype == dtypes.float32
        return 2 if is_split else problem.dtype.itemsize

    def _stage_bytes(self, problem: GemmProblem) -> int:
        return self._pieces(problem) * (self.shape.m + self.shape.n) * self.shape.row_bytes

    def _load(self, operand: Layout) -> int:
        """Return the way in which the kernel copies this operand into a stage."""
        if has_vectors(operand, K):
            return VECTORS_ALONG_K
        if self.on_tensor_cores and has_vectors(operand, ROWS):  # 16-bit ones are packed instead
            return VECTORS_ALONG_ROWS
        return ELEMENTS_ALONG_ROWS if is_mn_major(operand) else ELEMENTS_ALONG_K

    def _packs(self, problem: GemmProblem, operand: Layout) -> bool:
        """Return whether an earlier launch must pack this operand."""
        if not self.on_tensor_cores or problem.dtype == dtypes.float64:
            return False
        return problem.dtype == dtypes.float32 or not has_vectors(operand, K)


def _source_struct(operand: Region, source: Region, pieces: int) -> Struct:
    """Describe `source`, which is the operand or its packed copy, to the kernel.

    A packed copy has the pieces of each matrix one after the other on its first axis.
    """
    struct, layer = input_struct(source, "Source"), source.layout.strides[0]
    batch_stride = layer * pieces if operand.layout.strides[0] else 0
    struct.members |= {"batch_stride": batch_stride, "piece_stride": layer}
    return struct
