"""The launches of kernels_cu/scatter/."""

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, ceil_div, is_vector_aligned
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.codegen.plain_launch import THREADS, Launcher
from cuelist.ops.sort.cuda import emit_sort
from cuelist.ops.sort.order import Order

CHUNK, RUN_THREADS = 32, 64
VECTOR_WIDTH = 4  # the columns that one thread takes, where they can move as one vector
MAX_SHARED_ROWS = 4096
BLOCKS_PER_SM, LEAST_PER_THREAD = 6, 8


def emit_scatter_add(launcher: Launcher, target: Region, rows: Region, values: Region) -> None:
    dtype = target.layout.dtype
    if dtype in dtypes.INTEGERS and dtype.itemsize >= 4:
        _emit_atomics(launcher, target, rows, values)
    else:
        _emit_sorted(launcher, target, rows, values)


def _emit_atomics(launcher: Launcher, target: Region, rows: Region, values: Region) -> None:
    extent, columns = target.layout.shape
    is_small = columns == 1 and extent <= MAX_SHARED_ROWS
    blocks = ceil_div(values.layout.size, max(THREADS * LEAST_PER_THREAD, extent * is_small))
    launcher.launch(
        "scatter/add_integers.cu",
        {"Target": target.layout.dtype, "IS_SMALL": is_small, "HAS_COLUMNS": columns > 1},
        _operands(target, rows, values),
        blocks=min(blocks, BLOCKS_PER_SM * launcher.target.sm_count),
        shared_bytes=8 * extent * is_small,
    )


def _emit_sorted(launcher: Launcher, target: Region, rows: Region, values: Region) -> None:
    (extent, columns), count, row_type = target.layout.shape, rows.layout.size, rows.layout.dtype
    total = dtypes.register_type(target.layout.dtype)
    unsorted = Region(rows.slot, rows.layout.insert_axis(0))
    rows, places = (
        launcher.scratch(row_type, (1, count)),
        launcher.scratch(dtypes.uint32, (1, count)),
    )
    emit_sort(launcher, Order(bits=extent.bit_length()), unsorted, rows, places)
    has_vectors = _has_vectors(target.layout) and _has_vectors(values.layout)
    width = VECTOR_WIDTH if has_vectors else 1
    config: Config = {
        "Target": target.layout.dtype,
        "Total": total,
        "Row": row_type,
        "CHUNK": CHUNK,
        "WIDTH": width,
    }
    order: Value = places
    while True:
        chunks = ceil_div(rows.layout.size, CHUNK)
        left_rows = launcher.scratch(row_type, (2 * chunks,))
        left_sums = launcher.scratch(total, (2 * chunks, columns))
        left = {"left_rows": Output(left_rows), "left_sums": Output(left_sums)}
        launcher.launch(
            "scatter/add_runs.cu",
            config | {"HAS_PLACES": order is places, "IS_LAST": chunks == 1},
            {**_operands(target, rows, values), **left, "places": order},
            blocks=ceil_div(chunks * columns // width, RUN_THREADS),
            threads=RUN_THREADS,
        )
        if chunks == 1:
            return
        rows, values, order = left_rows, left_sums, Null(dtypes.uint32)


def _has_vectors(layout: Layout) -> bool:
    """Return whether each row consists of whole, aligned vectors of at most 16 bytes."""
    return (
        layout.dtype.itemsize <= 4
        and layout.shape[1] % VECTOR_WIDTH == 0
        and layout.strides[1] == 1
        and is_vector_aligned(layout, layout.strides[:1], VECTOR_WIDTH)
    )


def _operands(target: Region, rows: Region, values: Region) -> dict[str, Value]:
    names = "extent", "columns", "stride", "column_stride", "value_stride", "value_column_stride"
    sizes = *target.layout.shape, *target.layout.strides, *values.layout.strides
    operands: dict[str, Value] = {"target": Output(target), "rows": rows, "values": values}
    return operands | dict(zip(names, sizes, strict=True)) | {"count": rows.layout.size}
