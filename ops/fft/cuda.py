"""Describes a transform to cuFFT, and emits its call with the small kernels that it needs.

Every layout here has the batch as its first axis, and then the one to three transformed axes.
"""

from math import log2, prod

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import LibraryCall, LibraryPlanKey
from cuelist.engine.ir.machine import GRAPH_LAUNCH, datasheet
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, Shape, ceil_div, row_major_strides
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.parameters import Output, Value
from cuelist.ops.codegen.plain_launch import THREADS, Launcher

MAX_AXES = 3
FORWARD, INVERSE = -1, 1
BASIC_LAYOUT = (), 1, 1

# The name and the number of each cufftType, by the types of its operand and its result.
KINDS = {
    (dtypes.float32, dtypes.complex64): ("R2C", 0x2A),
    (dtypes.complex64, dtypes.float32): ("C2R", 0x2C),
    (dtypes.complex64, dtypes.complex64): ("C2C", 0x29),
    (dtypes.float64, dtypes.complex128): ("D2Z", 0x6A),
    (dtypes.complex128, dtypes.float64): ("Z2D", 0x6C),
    (dtypes.complex128, dtypes.complex128): ("Z2Z", 0x69),
}


def lengths_of(source: Layout, result: Layout) -> Shape:
    """Returns the shape of one signal. Half a spectrum is shorter along its last axis."""
    return (source if result.dtype.kind == "c" else result).shape[1:]


def is_readable(layout: Layout) -> bool:
    """Returns whether cuFFT can read an operand where it lies.

    Each signal must be contiguous but for one stride between all its elements. Even a real operand
    must be aligned as a complex number is.
    """
    dtype, (batch, *lengths), (distance, *strides), offset = layout
    return (
        strides[-1] > 0
        and (distance > 0 or batch == 1)
        and strides == [strides[-1] * stride for stride in row_major_strides(tuple(lengths))]
        and offset % dtypes.complex_type(dtype).itemsize == 0
    )


def plan_key(source: Layout, result: Layout) -> LibraryPlanKey:
    """Returns the arguments of the plan, in the form that `CufftPlan` takes."""
    lengths, (_, kind) = lengths_of(source, result), KINDS[source.dtype, result.dtype]
    layouts = [_advanced_layout(source), _advanced_layout(result)]
    if source.is_contiguous and result.is_contiguous and not _missing_columns(source, result):
        layouts = [BASIC_LAYOUT] * 2
    return LibraryPlanKey("cufft", (lengths, *layouts, kind, source.shape[0]))


def flops_of(source: Layout, result: Layout) -> int:
    """Returns the usual count: 5 N log2 N for each transform, and half of that for a real one."""
    size = prod(lengths_of(source, result))
    return round((5 if source.dtype == result.dtype else 2.5) * source.shape[0] * size * log2(size))


def emit_transform(group: Group, lowering: Lowering, is_inverse: bool, work_bytes: int) -> None:
    """Emits the launches of a `Fourier` operation."""
    launcher, (source,), writes = Launcher(group, lowering), group.lead.reads, group.lead.writes
    result = writes[-1]
    # An operation that is planned by itself has a slot for each operand, even if two are the same
    # memory. Taking the written one lets the launches be ordered by it.
    if not group.lead.operation.is_pure:
        source = writes[0]
    lengths = lengths_of(source.layout, result.layout)
    if result.layout.dtype.kind != "c":
        edges = 2 if lengths[-1] % 2 == 0 else 1
        _emit_on_rows(launcher, "fft/make_hermitian.cu", source, "edge_columns", edges)
    emit_call(launcher, source, result, is_inverse=is_inverse, work_bytes=work_bytes)
    if missing := _missing_columns(source.layout, result.layout):
        _emit_on_rows(launcher, "fft/complete_spectrum.cu", result, "missing", missing)


def emit_call(
    launcher: Launcher, source: Region, result: Region, *, is_inverse: bool, work_bytes: int
) -> None:
    """Emits one call of cuFFT. If the result is real, the call destroys the operand."""
    lowering, lengths = launcher.lowering, lengths_of(source.layout, result.layout)
    writes = [result] if result.layout.dtype.kind == "c" else [source, result]
    key = plan_key(source.layout, result.layout)
    kind, _ = KINDS[source.layout.dtype, result.layout.dtype]
    work_area = launcher.scratch(dtypes.uint8, (work_bytes,)) if work_bytes else None
    # The estimate is one kernel, and one pass over the data, for each axis.
    bandwidth = datasheet(lowering.target).memory_bytes * lowering.target.sm_count
    one_pass = GRAPH_LAUNCH + (source.layout.nbytes + result.layout.nbytes) / bandwidth
    lowering.emit(
        launcher.group,
        "ifft" if is_inverse else "fft",
        LibraryCall(key, (source, result), work_area, (INVERSE if is_inverse else FORWARD,)),
        reads=[source],
        writes=[*writes, work_area] if work_area else writes,
        route=f"cuFFT {kind} {'x'.join(map(str, lengths))}",
        flops=flops_of(source.layout, result.layout),
        microseconds=len(lengths) * one_pass,
    )


def _missing_columns(source: Layout, result: Layout) -> int:
    """Returns how many columns of the result cuFFT does not write.

    It gives only half the spectrum of a real signal, even where the result has room for all.
    """
    return 0 if source.dtype.kind == "c" else result.shape[-1] - (source.shape[-1] // 2 + 1)


def _advanced_layout(layout: Layout) -> tuple[Shape, int, int]:
    """Returns the extents of one signal's array, its stride, and the distance between signals."""
    batch, *extents = layout.shape
    stride = layout.strides[-1]
    return tuple(extents), stride, layout.strides[0] if batch > 1 else stride * prod(extents)


def _emit_on_rows(launcher: Launcher, file: str, spectra: Region, name: str, per_row: int) -> None:
    """Emits a kernel that works in place on contiguous spectra, with `per_row` threads in a row.

    The kernel gets that number as its parameter `name`.
    """
    *_, planes, rows, columns = 1, 1, *spectra.layout.shape[1:]
    count = spectra.layout.size // columns * per_row
    parameters: dict[str, Value] = {
        "spectra": Output(spectra),
        "count": count,
        "planes": planes,
        "rows": rows,
        "columns": columns,
        name: per_row,
    }
    launcher.launch(file, {}, parameters, blocks=ceil_div(count, THREADS))
