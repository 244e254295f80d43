"""Decides in which order blocks take the tiles of a product's result.

It takes a problem and a tile size, and gives the struct from which `tile_at` in
kernels_cu/gemm/problem.cuh turns a tile's number into its position. The result is cut into
horizontal bands, and each band is numbered column by column, so that tiles which run at the same
time share operands in L2. Every other band runs backwards. With bands of two tiles:

     0   2   4
     1   3   5
    10   8   6
    11   9   7

A tall, narrow result goes row by row instead. Neighbouring tiles then share A, the larger operand.
"""

from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.parameters import Struct, divisor
from cuelist.ops.gemm.problem import GemmProblem

BAND_ROWS = 2048
MOST_TILES_ACROSS_A_NARROW_RESULT = 8


def band_height(problem: GemmProblem, tile_m: int, tile_n: int) -> int:
    """Return the height of a band, in tiles."""
    down, across = ceil_div(problem.m, tile_m), ceil_div(problem.n, tile_n)
    is_narrow = across <= MOST_TILES_ACROSS_A_NARROW_RESULT and across < down
    return 1 if is_narrow else min(down, BAND_ROWS // tile_m)


def tile_order(problem: GemmProblem, splits: int, tile_m: int, tile_n: int) -> Struct:
    """Return the kernel's `TileOrder`. A layer is all the tiles of one matrix and one part of K."""
    down, across = ceil_div(problem.m, tile_m), ceil_div(problem.n, tile_n)
    height = band_height(problem, tile_m, tile_n)
    return Struct(
        "TileOrder",
        count=problem.total_batch * splits * down * across,
        across=across,
        whole_bands=down // height,
        per_layer=divisor(down * across),
        per_band=divisor(height * across),
        height=divisor(height),
        last_height=divisor(down % height or height),
    )
