"""The launches of kernels_cu/sort/."""

from itertools import product

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.codegen.plain_launch import THREADS, Launcher
from cuelist.ops.scan.cuda import emit_scan
from cuelist.ops.sort.order import Order

DIGIT_BITS = 8
WIDE_DIGIT_BITS = 9  # a block needs a thread for each digit, and has at most 512
LONGEST_COUNTED = 64  # past this, comparing all pairs costs more than the passes of a radix sort
FEW_ELEMENTS = 1 << 16  # up to here latency counts, so all pairs are compared in longer rows too
STATIC_SHARED_BYTES = 2048


def emit_sort(
    launcher: Launcher, order: Order, source: Region, values: Region | None, places: Region | None
) -> None:
    (rows, length), dtype = source.layout.shape, source.layout.dtype
    config, results = _results(_keys(dtype, order), values, places)
    parameters = results | _rows(source) | {"rows": rows, "bits": _bits(dtype, order)}
    if length <= (THREADS if rows * length <= FEW_ELEMENTS else LONGEST_COUNTED):
        blocks = ceil_div(rows, THREADS // length)
        launcher.launch("sort/by_counting.cu", config, parameters, blocks=blocks)
        return
    most_items = 16 if dtype.itemsize <= 4 else 8
    sizes = product((32, 64, 128, 256, 512, 1024), range(4, most_items + 1, 4))
    is_alone = rows < launcher.target.sm_count  # then a row should have all the threads it can use
    for threads, items in sorted(sizes, key=lambda s: (s[0] * s[1], s[is_alone])):
        shared_bytes = _shared_bytes(threads, items, dtype, bool(places))
        if threads * items >= length and _fits(launcher, shared_bytes):
            launcher.launch(
                "sort/in_block.cu",
                config | {"ITEMS": items},
                parameters,
                blocks=rows,
                threads=threads,
                shared_bytes=shared_bytes,
            )
            return
    _emit_passes(launcher, order, source, values, places, most_items)


def _emit_passes(
    launcher: Launcher,
    order: Order,
    source: Region,
    values: Region | None,
    places: Region | None,
    items: int,
) -> None:
    shape, dtype = source.layout.shape, source.layout.dtype
    threads = 512 if _fits(launcher, 2 * _shared_bytes(512, items, dtype, bool(places))) else 256
    rows, tiles = shape[0], ceil_div(shape[1], threads * items)
    bits = _bits(dtype, order)
    # A pass with wide digits writes shorter runs and is slower, so they must save a whole pass.
    wide_bytes = _shared_bytes(threads, items, dtype, bool(places), WIDE_DIGIT_BITS)
    can_be_wide = threads >= 1 << WIDE_DIGIT_BITS and _fits(launcher, 2 * wide_bytes)
    saves_a_pass = ceil_div(bits, WIDE_DIGIT_BITS) < ceil_div(bits, DIGIT_BITS)
    digit_bits = WIDE_DIGIT_BITS if can_be_wide and saves_a_pass else DIGIT_BITS
    keys, shifts = _keys(dtype, order, digit_bits) | {"ITEMS": items}, range(0, bits, digit_bits)
    old_places = None
    for shift in shifts:
        parameters = _rows(source) | {"tiles": tiles, "shift": shift}
        counts, ends = (
            launcher.scratch(dtypes.int32, (rows, tiles << digit_bits, 1)) for _ in range(2)
        )
        counting = parameters | {"counts": Output(counts)}
        launcher.launch(
            "sort/count_digits.cu", keys, counting, blocks=rows * tiles, threads=threads
        )
        emit_scan(launcher, counts, ends, False)
        new_values, new_places = values, places
        if shift != shifts[-1]:
            new_values = launcher.scratch(dtype, shape)
            new_places = places and launcher.scratch(dtypes.uint32, shape)
        config, results = _results(keys, new_values, new_places)
        launcher.launch(
            "sort/distribute.cu",
            config | {"IS_FIRST_PASS": not old_places},
            parameters | results | {"ends": ends, "old_places": old_places or Null(dtypes.uint32)},
            blocks=rows * tiles,
            threads=threads,
            shared_bytes=_shared_bytes(threads, items, dtype, bool(places), digit_bits),
        )
        source, old_places = new_values or source, new_places


def emit_search(
    launcher: Launcher, table: Region, sought: Region, places: Region, after_equals: bool
) -> None:
    config = _keys(dtypes.real_type(table.layout.dtype), Order()) | {"AFTER_EQUALS": after_equals}
    parameters: dict[str, Value] = {"sorted": table, "length": table.layout.size}
    parameters |= {"sought": sought, "count": sought.layout.size, "places": Output(places)}
    launcher.launch(
        "sort/search.cu", config, parameters, blocks=ceil_div(sought.layout.size, THREADS)
    )


def _keys(dtype: DType, order: Order, digit_bits: int = DIGIT_BITS) -> Config:
    return {
        "Element": dtype,
        "DESCENDING": order.descending,
        "NAN_FIRST": order.nan_first,
        "DIGIT_BITS": digit_bits,
    }


def _bits(dtype: DType, order: Order) -> int:
    return order.bits or 8 * dtype.itemsize


def _rows(source: Region) -> dict[str, Value]:
    layout = source.layout
    return {"source": source, "source_stride": layout.strides[0], "length": layout.shape[1]}


def _results(
    config: Config, values: Region | None, places: Region | None
) -> tuple[Config, dict[str, Value]]:
    element = config["Element"]
    assert not isinstance(element, int)
    return config | {"GIVES_VALUES": bool(values), "GIVES_PLACES": bool(places)}, {
        "values": Output(values) if values else Null(element),
        "places": Output(places) if places else Null(dtypes.int64),
    }


def _shared_bytes(
    threads: int, items: int, dtype: DType, has_places: bool, digit_bits: int = DIGIT_BITS
) -> int:
    return threads * items * (dtype.itemsize + 4 * has_places) + threads // 32 * (4 << digit_bits)


def _fits(launcher: Launcher, shared_bytes: int) -> bool:
    return shared_bytes + STATIC_SHARED_BYTES <= launcher.target.shared_bytes
