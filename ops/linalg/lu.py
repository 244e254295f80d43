"""Lowers LU with partial pivoting, and the solves that use it, for any size and batch.

To factor a range of columns: factor its left half, solve for the rows of U beside that half,
subtract their product from the rest of the right half, and factor that. A range that is narrow
enough is a panel. One launch factors it, and a second repeats its row exchanges in all the other
columns of the matrix, so no later step has exchanges to catch up on.
"""

from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.machine import has_clusters
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Null, Output
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.linalg.blocks import (
    columns_of,
    first_half,
    inputs,
    outputs,
    pitch,
    rows_of,
    split_rows,
    transposed,
)
from cuelist.ops.linalg.meaning import BAD_PIVOT
from cuelist.ops.linalg.triangular import solve_triangular
from cuelist.ops.linalg.update import copy, subtract_product

WARP = 32
PANEL_WIDTHS = (64, 32, 16, 8, 4)
SPILLED_WIDTH = 8  # of a panel that is too tall for shared memory at any width
CLUSTER_BLOCKS, MAX_THREADS = 8, 1024
STATIC_SHARED_BYTES = 10 << 10  # an upper bound on what linalg/lu_panel.cu declares by itself

# A step of a panel reads all of a block's rows. With more of them than this, a narrower panel is
# quicker; and with more than MAX_ROWS_ALONE, sharing them out repays a cluster's slower barrier.
MAX_ROWS_OF_WIDEST, MAX_ROWS_ALONE = 512, 1536

PERMUTED_ROWS, PERMUTED_COLUMNS = 64, 1024  # for each block


class PanelShape(NamedTuple):
    """How many columns a panel may have, and how many blocks share its rows."""

    columns: int
    blocks: int
    spills: bool = False  # the rows stay in global memory


def lu_factor(
    launcher: Launcher, a: Region, factors: Region, pivots: Region, *, refuses_singular: bool
) -> None:
    _, rows, columns = a.layout.shape
    steps = min(rows, columns)
    if columns <= min(rows, _panel_shape(launcher.target, a.layout.dtype, rows).columns):
        _factor_panel(launcher, a, factors, pivots, 0, refuses_singular)
        return

    def factor_columns(start: int, end: int) -> None:
        from_start = rows_of(factors, start)
        widest = _panel_shape(launcher.target, a.layout.dtype, rows - start).columns
        if end - start <= widest:
            panel, own_pivots = columns_of(from_start, start, end), _entries(pivots, start, end)
            _factor_panel(launcher, panel, panel, own_pivots, start, refuses_singular)
            _exchange_rows(launcher, from_start, own_pivots, start)
            return
        # Long ranges split at round numbers, which suit the tiles of the products.
        middle = start + first_half(end - start, 256 if end - start > 512 else widest)
        factor_columns(start, middle)
        _eliminate(launcher, factors, start, middle, end)
        factor_columns(middle, end)

    copy(launcher, factors, a)
    factor_columns(0, steps)
    if columns > steps:
        _eliminate(launcher, factors, 0, steps, columns)


def lu_solve(
    launcher: Launcher, factors: Region, pivots: Region, b: Region, x: Region, *, transposes: bool
) -> None:
    """Finds x with `a @ x == b`, or with `a.mT @ x == b` if it `transposes`."""
    if not transposes:
        _permute_rows(launcher, b, pivots, x, undoes=False)
        solve_triangular(launcher, factors, x, x, lower=True, unit_diagonal=True)
        solve_triangular(launcher, factors, x, x, lower=False, unit_diagonal=False)
        return
    factors, y = transposed(factors), launcher.scratch(x.layout.dtype, x.layout.shape)
    solve_triangular(launcher, factors, b, y, lower=True, unit_diagonal=False)
    solve_triangular(launcher, factors, y, y, lower=False, unit_diagonal=True)
    _permute_rows(launcher, y, pivots, x, undoes=True)


def solve(launcher: Launcher, a: Region, b: Region, x: Region) -> None:
    factors = launcher.scratch(a.layout.dtype, a.layout.shape)
    pivots = launcher.scratch(dtypes.int32, a.layout.shape[:2])
    lu_factor(launcher, a, factors, pivots, refuses_singular=True)
    lu_solve(launcher, factors, pivots, b, x, transposes=False)


def _eliminate(launcher: Launcher, factors: Region, start: int, middle: int, end: int) -> None:
    """Applies the factored columns from `start` to `middle` to those from `middle` to `end`."""
    from_start = rows_of(factors, start)
    triangle, multipliers = split_rows(columns_of(from_start, start, middle), middle - start)
    u, rest = split_rows(columns_of(from_start, middle, end), middle - start)
    solve_triangular(launcher, triangle, u, u, lower=True, unit_diagonal=True)
    if rest.layout.size:
        subtract_product(launcher, rest, rest, multipliers, transposed(u))


def _panel_widths(dtype: DType) -> tuple[int, ...]:
    """The widest rows of complex128 that a cluster exchanges would exceed STATIC_SHARED_BYTES."""
    return PANEL_WIDTHS[1:] if dtype == dtypes.complex128 else PANEL_WIDTHS


def _panel_shape(target: Target, dtype: DType, rows: int) -> PanelShape:
    may_share = has_clusters(target)
    for columns in _panel_widths(dtype):
        for blocks in (1, CLUSTER_BLOCKS)[: 1 + may_share]:
            share = ceil_div(rows, blocks)
            if blocks == 1 and may_share and rows > MAX_ROWS_ALONE:
                continue
            if columns == PANEL_WIDTHS[0] and (
                share > MAX_ROWS_OF_WIDEST or (blocks > 1 and rows <= MAX_ROWS_ALONE)
            ):
                continue
            needed = _u_bytes(dtype, columns) + _rows_bytes(dtype, columns, share)
            if needed + STATIC_SHARED_BYTES <= target.shared_bytes:
                return PanelShape(columns, blocks)
    return PanelShape(SPILLED_WIDTH, CLUSTER_BLOCKS if may_share else 1, spills=True)


def _u_bytes(dtype: DType, columns: int) -> int:
    return columns * pitch(dtype, columns) * dtype.itemsize


def _rows_bytes(dtype: DType, columns: int, rows: int) -> int:
    """The padded rows, and the position of each."""
    return round_up(rows * (pitch(dtype, columns) * dtype.itemsize + 4), 16)


def _factor_panel(
    launcher: Launcher,
    source: Region,
    result: Region,
    pivots: Region,
    first: int,
    refuses_singular: bool,
) -> None:
    """`first` is the number of the panel's top row and first column in the whole matrix."""
    dtype, (batch, rows, columns) = result.layout.dtype, result.layout.shape
    _, blocks, spills = _panel_shape(launcher.target, dtype, rows)
    share = ceil_div(rows, blocks)
    rows_bytes = _rows_bytes(dtype, columns, share)
    spill_per_block = rows_bytes // dtype.itemsize
    config: Config = {
        "Element": dtype,
        "THREADS": MAX_THREADS,  # only a bound, so that all heights share one kernel
        "CLUSTER": blocks,
        "MAX_COLUMNS": _panel_widths(dtype)[0],
        "SPILLS": spills,
    }
    parameters = inputs(source=source) | outputs(result=result)
    parameters |= {
        "pivots": Output(pivots),
        "pivots_stride": pivots.layout.strides[0],
        "first": first,
        "rows": rows,
        "columns": columns,
        "rows_per_block": share,
        "pitch": pitch(dtype, columns),
        "spill": Output(launcher.scratch(dtype, (batch * blocks, spill_per_block)))
        if spills
        else Null(dtype),
        "spill_per_block": spill_per_block,
        "refuses_singular": int(refuses_singular),
        "failure": FailureWord(),
    }
    # In a cluster, each of the first warps writes to one of the blocks.
    threads = min(max(round_up(share, WARP), WARP * blocks), MAX_THREADS)
    launcher.launch(
        "linalg/lu_panel.cu",
        config,
        parameters,
        blocks=batch * blocks,
        threads=threads,
        shared_bytes=_u_bytes(dtype, columns) + (0 if spills else rows_bytes),
    )


def _exchange_rows(launcher: Launcher, matrix: Region, pivots: Region, first: int) -> None:
    (batch, _, columns), count = matrix.layout.shape, pivots.layout.shape[1]
    config: Config = {"Element": matrix.layout.dtype, "MAX_COUNT": PANEL_WIDTHS[0]}
    parameters = outputs(matrix=matrix)
    parameters |= {
        "pivots": pivots,
        "pivots_stride": pivots.layout.strides[0],
        "first": first,
        "count": count,
        "columns": columns,
    }
    blocks = batch * ceil_div(columns - count, WARP)
    launcher.launch("linalg/exchange_rows.cu", config, parameters, blocks=blocks)


def _permute_rows(
    launcher: Launcher, source: Region, pivots: Region, result: Region, *, undoes: bool
) -> None:
    dtype, (batch, rows, columns) = result.layout.dtype, result.layout.shape
    config: Config = {"Element": dtype, "ROWS": PERMUTED_ROWS, "COLUMNS": PERMUTED_COLUMNS}
    parameters = inputs(source=source, pivots=pivots) | outputs(result=result)
    parameters |= {"rows": rows, "columns": columns, "undoes": int(undoes)}
    parameters |= {"bad_pivot_code": BAD_PIVOT, "failure": FailureWord()}
    blocks = batch * ceil_div(rows, PERMUTED_ROWS) * ceil_div(columns, PERMUTED_COLUMNS)
    launcher.launch("linalg/permute_rows.cu", config, parameters, blocks=blocks)


def _entries(pivots: Region, start: int, end: int) -> Region:
    return Region(pivots.slot, pivots.layout.narrow(1, start, end - start))
