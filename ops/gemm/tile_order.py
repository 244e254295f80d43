"""The order in which a product's tiles are taken, for `tile_at` in kernels_cu/gemm/problem.cuh.

Tiles are numbered down bands of rows, so that those running together share operands in L2.
A tall, narrow result goes row by row instead: neighbours then share A, which is the larger.
"""

from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.parameters import Struct, divisor
from cuelist.ops.gemm.problem import Problem

BAND_ROWS = 2048
MOST_TILES_ACROSS_A_NARROW_RESULT = 8


def band_height(problem: Problem, tile_m: int, tile_n: int) -> int:
    down, across = ceil_div(problem.m, tile_m), ceil_div(problem.n, tile_n)
    is_narrow = across <= MOST_TILES_ACROSS_A_NARROW_RESULT and across < down
    return 1 if is_narrow else min(down, BAND_ROWS // tile_m)


def tile_order(problem: Problem, splits: int, tile_m: int, tile_n: int) -> Struct:
    down, across = ceil_div(problem.m, tile_m), ceil_div(problem.n, tile_n)
    height = band_height(problem, tile_m, tile_n)
    return Struct(
        "TileOrder",
        count=problem.count * splits * down * across,
        across=across,
        whole_bands=down // height,
        per_layer=divisor(down * across),
        per_band=divisor(height * across),
        height=divisor(height),
        last_height=divisor(down % height or height),
    )
