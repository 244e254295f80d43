"""Matrices made from the host's data, or from a rule."""

from math import ceil, isfinite

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Layout, ceil_div, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transfer import upload
from cuelist.ops.creation.operation import Iota
from cuelist.ops.elementwise.record import apply, as_type, assign, convert, full
from cuelist.ops.promotion import scalar_word

IOTA = Iota()


def from_host(runtime: Runtime, values: Array) -> View:
    """In a capture the snapshot stays hidden, and each replay starts from a copy of it."""
    snapshot = upload(runtime, values)
    return convert(snapshot) if runtime.recording else snapshot


def eye(runtime: Runtime, rows: int, columns: int, diagonal: int, dtype: DType) -> View:
    result = full(runtime, (rows, columns), 0, dtype)
    row, column = max(-diagonal, 0), max(diagonal, 0)
    if (count := min(rows - row, columns - column)) > 0:
        offset = (row * columns + column) * dtype.itemsize
        assign(result.with_layout(Layout(dtype, (count,), (columns + 1,), offset)), 1)
    return result


def arange(runtime: Runtime, start: float, stop: float, step: float, dtype: DType) -> View:
    if step == 0 or not all(map(isfinite, (start, stop, step))):
        raise ArgumentError(f"arange needs finite bounds and a step; got {start}, {stop}, {step}.")
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        count, exact = ceil_div(stop - start, step), dtypes.int64
    else:
        count, exact = ceil((stop - start) / step), dtypes.float64
    if count > 2 and dtype == dtypes.boolean:
        raise DTypeError(f"A range of bools has at most 2 values; this one has {count}.")
    if count > 0:
        for bound in (start, start + (count - 1) * step):
            scalar_word(bound, dtype)
    counted = runtime.compute(
        make_step(IOTA, (), (contiguous(dtypes.int64, (max(count, 0),)),)), ()
    )
    counted = as_type(counted, exact)
    if exact == dtypes.int64:  # the sums wrap, and so come out right for uint64 too
        start, step = _wrapped(int(start)), _wrapped(int(step))
    return as_type(apply("add", apply("multiply", counted, step), start), dtype)


def _wrapped(number: int) -> int:
    """The int64 with the same low 64 bits."""
    return (number + 2**63) % 2**64 - 2**63
