"""The launches of kernels_cu/scan/."""

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div, is_vector_aligned, power_of_two_above
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.codegen.plain_launch import THREADS, Launcher

BRANCHES = 32  # of the tree in prefix.cuh
HELD_BYTES, MOST_LANES = 128, 512  # of one thread; and of a row that takes a single block
COMPACTED_RUNS = 16
COLUMN_THREADS = 64
TILE_LANES, PREFETCH_BYTES = 128, 3 << 20
LARGE_SCAN, LARGE_RUNS = 1 << 23, 32  # there, fewer and larger tiles wait less for each other


def emit_scan(launcher: Launcher, source: Region, result: Region, multiplies: bool) -> None:
    (rows, length, inner), dtype = result.layout.shape, result.layout.dtype
    total = dtypes.register_type(dtype)
    config: Config = {"Total": total, "Result": dtype, "MULTIPLIES": multiplies}
    parameters: dict[str, Value] = {"source": source, "result": Output(result), "length": length}
    if inner > 1:
        parameters |= {"columns": rows * inner, "inner": inner}
        blocks = ceil_div(rows * inner, COLUMN_THREADS)
        launcher.launch(
            "scan/columns.cu", config, parameters, blocks=blocks, threads=COLUMN_THREADS
        )
        return

    width = 16 // max(total.itemsize, source.layout.dtype.itemsize)
    if not all(is_vector_aligned(x, x.strides_in_use[:1], width) for _, x in (source, result)):
        width = 1
    runs, most_runs = ceil_div(length, width), HELD_BYTES // (width * total.itemsize)
    lanes = max(
        min(32, power_of_two_above(runs) // 2), power_of_two_above(ceil_div(runs, most_runs))
    )
    if lanes > MOST_LANES:
        # Complex totals leave no registers for more runs.
        is_large = rows * length >= LARGE_SCAN and total not in dtypes.COMPLEXES
        lanes, most_runs = TILE_LANES, LARGE_RUNS if is_large else most_runs
    held = min(most_runs, power_of_two_above(ceil_div(runs, lanes)))
    tiles, threads = ceil_div(runs, lanes * held), max(THREADS, lanes)
    threads = lanes if tiles > 1 else threads
    levels, trees = _trees(launcher, rows, tiles, total)
    launcher.launch(
        "scan/rows.cu",
        config | {"LANES": lanes, "WIDTH": width, "RUNS": held, "LEVELS": levels},
        parameters
        | trees
        | {
            "rows": rows,
            "source_stride": source.layout.strides[0],
            "ahead": PREFETCH_BYTES // source.layout.dtype.itemsize,
        },
        blocks=tiles * ceil_div(rows * lanes, threads),
        threads=threads,
    )


def emit_compaction(
    launcher: Launcher,
    mask: Region,
    source: Region | None,
    result: Region,
    found: Region | None = None,
) -> None:
    length, dtype = mask.layout.size, result.layout.dtype
    tiles, count = ceil_div(length, THREADS * COMPACTED_RUNS), dtypes.index_type(length)
    levels, trees = _trees(launcher, 1, tiles, count)
    config: Config = {"Result": dtype, "Count": count, "RUNS": COMPACTED_RUNS, "LEVELS": levels}
    parameters = trees | {"mask": mask, "source": source or Null(dtype), "length": length}
    parameters |= {"result": Output(result), "room": result.layout.size}
    parameters["found"] = Output(found) if found else Null(dtypes.int64)
    launcher.launch(
        "scan/compact.cu", config | {"GIVES_PLACES": not source}, parameters, blocks=tiles
    )


def _trees(launcher: Launcher, rows: int, tiles: int, total: DType) -> tuple[int, dict[str, Value]]:
    """The levels of the tree through which a row's tiles pass their totals, and its parameters."""
    levels = words = 0
    while BRANCHES**levels < tiles:
        words += ceil_div(tiles, BRANCHES**levels) * total.itemsize // 4
        levels += 1
    trees = Output(launcher.cleared_words(rows * words)) if levels else Null(dtypes.uint64)
    return levels, {"trees": trees, "tree_words": words, "tiles": tiles}
