"""Lowers Cholesky factorisations and triangular solves of any size and batch.

Both find the columns of a matrix X from left to right, in the same way: find the left half,
subtract its product with a part of the triangle from the right half, and then find the right half.
A range of columns that is narrow enough is a leaf, which is one launch (linalg/tile_dataflow.cuh).

For example, a solve of order 1,024 with many right-hand sides is four leaves of 256 columns. A
product of depth 256 follows the first and the third leaf, and one of depth 512 follows the second.

The first launch that touches a part of the result reads that part from the operand. So nothing is
copied, and `source` below is either a part of the operand or the same part of the result.
"""

from cuelist.engine import dtypes
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.linalg.blocks import (
    COLUMNS,
    ROWS,
    columns_of,
    first_half,
    inputs,
    outputs,
    reversed_along,
    rows_of,
    split_columns,
    transposed,
)
from cuelist.ops.linalg.tiles import LARGE_TILE, THREADS_PER_ROW, launch_on_tiles, tile_size
from cuelist.ops.linalg.update import subtract_product

# A leaf's time is that of its chain of diagonal tiles, until it has so many elements that its plain
# multiply-adds take longer. Past that size it is split, down to the narrowest leaf.
CHOLESKY_LEAF_ELEMENTS, SOLVE_LEAF_ELEMENTS, NARROWEST_LEAF = 1 << 22, 1 << 21, 256

# A Cholesky update needs only the lower triangle. Strips of columns skip most of the rest.
STRIP_COLUMNS = 2048

MAX_VECTORS = 4  # so few real right-hand sides are each solved by themselves


def cholesky(launcher: Launcher, a: Region, factor: Region) -> None:
    _factor_columns(launcher, a, factor, transposed(factor))


def solve_triangular(
    launcher: Launcher, a: Region, b: Region, x: Region, *, lower: bool, unit_diagonal: bool
) -> None:
    """Finds x with `a @ x == b`. `x` may be `b` itself."""
    if not lower:  # read backwards, an upper triangle is a lower one
        a = reversed_along(a, ROWS, COLUMNS)
        b, x = reversed_along(b, ROWS), reversed_along(x, ROWS)
    _solve_columns(launcher, a, transposed(b), transposed(x), unit_diagonal)


def _factor_columns(launcher: Launcher, source: Region, factor: Region, mirror: Region) -> None:
    """Each region starts on the diagonal, and has some columns with all the rows below."""
    batch, rows, columns = factor.layout.shape
    if columns <= NARROWEST_LEAF or factor.layout.size <= CHOLESKY_LEAF_ELEMENTS:
        dtype = factor.layout.dtype
        tile = tile_size(launcher.target, dtype, columns)
        down, across = ceil_div(rows, tile), ceil_div(columns, tile)
        parameters = inputs(source=source) | outputs(result=factor, mirror=mirror)
        parameters |= _sizes_and_failure(factor)
        parameters["progress"] = _ticket_and_words(launcher, batch * down, waits=down > 1)
        blocks = batch * sum(range(down - across + 1, down + 1))
        launch_on_tiles(
            launcher, "linalg/cholesky.cu", dtype, tile, parameters, blocks=blocks, conjugates=True
        )
        return

    half = first_half(columns, NARROWEST_LEAF)
    left = columns_of(factor, 0, half)
    _factor_columns(launcher, columns_of(source, 0, half), left, columns_of(mirror, 0, half))
    for start in range(half, columns, STRIP_COLUMNS):
        end = min(start + STRIP_COLUMNS, columns)
        strip, old = (columns_of(rows_of(x, start), start, end) for x in (factor, source))
        subtract_product(
            launcher, strip, old, rows_of(left, start), rows_of(left, start, end), conjugates=True
        )
    right = _from_diagonal(factor, half)
    _factor_columns(launcher, right, right, _from_diagonal(mirror, half))


def _solve_columns(
    launcher: Launcher, triangle: Region, source: Region, x: Region, unit_diagonal: bool
) -> None:
    """Finds x with `x @ triangle.mT == source`. Each row is one right-hand side."""
    _, rows, columns = x.layout.shape
    if rows <= MAX_VECTORS or columns <= NARROWEST_LEAF or x.layout.size <= SOLVE_LEAF_ELEMENTS:
        parameters = inputs(triangle=triangle, source=source) | outputs(result=x)
        parameters |= _sizes_and_failure(x) | {"has_unit_diagonal": int(unit_diagonal)}
        takes_vectors = rows <= MAX_VECTORS and x.layout.dtype.kind != "c"
        launch = _launch_on_vectors if takes_vectors else _launch_on_tiles
        launch(launcher, x, parameters)
        return

    half = first_half(columns, NARROWEST_LEAF)
    (left, right), (old_left, old_right) = split_columns(x, half), split_columns(source, half)
    beside = columns_of(triangle, 0, half)
    _solve_columns(launcher, rows_of(beside, 0, half), old_left, left, unit_diagonal)
    subtract_product(launcher, right, old_right, left, rows_of(beside, half))
    _solve_columns(launcher, _from_diagonal(triangle, half), right, right, unit_diagonal)


def _launch_on_tiles(launcher: Launcher, x: Region, parameters: dict[str, Value]) -> None:
    dtype, (batch, rows, columns) = x.layout.dtype, x.layout.shape
    tile = tile_size(launcher.target, dtype, columns)
    down, across = ceil_div(rows, tile), ceil_div(columns, tile)
    parameters["progress"] = _ticket_and_words(launcher, batch * down, waits=across > 1)
    blocks = batch * down * across
    launch_on_tiles(launcher, "linalg/solve_triangular.cu", dtype, tile, parameters, blocks=blocks)


def _launch_on_vectors(launcher: Launcher, x: Region, parameters: dict[str, Value]) -> None:
    dtype, (batch, rows, columns) = x.layout.dtype, x.layout.shape
    across = ceil_div(columns, LARGE_TILE)
    words = x.layout.nbytes // 4  # a published word carries four bytes of a value
    parameters["published"] = _ticket_and_words(launcher, words, waits=across > 1)
    config: Config = {"Element": dtype, "TILE": LARGE_TILE, "USES_MMA": False, "CONJUGATES": False}
    blocks, threads = batch * rows * across, THREADS_PER_ROW * LARGE_TILE
    launcher.launch("linalg/solve_vector.cu", config, parameters, blocks=blocks, threads=threads)


def _ticket_and_words(launcher: Launcher, count: int, *, waits: bool) -> Value:
    """The zeros through which blocks wait for each other, if any of them `waits`."""
    return Output(launcher.cleared_words(1 + count)) if waits else Null(dtypes.uint64)


def _sizes_and_failure(x: Region) -> dict[str, Value]:
    batch, rows, columns = x.layout.shape
    return {"batch": batch, "rows": rows, "columns": columns, "failure": FailureWord()}


def _from_diagonal(matrix: Region, start: int) -> Region:
    return columns_of(rows_of(matrix, start), start)
