"""A draft of a correlation with many taps, by Fourier transforms on a GPU.

The method is overlap-save. The signal is cut into segments that overlap by one less than the number
of taps. A circular correlation of each segment with the taps is a product of spectra, and its first
`hop` results are those whose windows do not wrap around. With 3 taps and segments of 8, `hop` is 6:

    signal[0:8] gives result[0:6], signal[6:14] gives result[6:12], and so on.

The taps are real, so two segments can share a transform as the real and imaginary parts of a row.

A direct sum errs by a few roundings of its own *mass*, the sum of the magnitudes of its terms. A
transform's error follows the largest values anywhere in the row, and would drown a quiet stretch.
So the masses are computed too, as the correlation of the operands' magnitudes, and a result is kept
only if its mass is close enough to the largest in its row. Results that a direct sum gives exactly,
as for whole numbers, are rounded to their exact values or not kept. The draft has NaN for all that
is not kept. kernels_cu/signal/fourier/select_results.cu has the rules.
"""

from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.errors import DeviceError
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, ceil_div, contiguous, power_of_two_above
from cuelist.engine.runtime.runtime import View
from cuelist.ops.codegen.parameters import Output, Value
from cuelist.ops.codegen.plain_launch import THREADS, Launcher
from cuelist.ops.fft.cuda import emit_call, plan_key
from cuelist.ops.fft.record import work_bytes_of

ITEMS = 4  # the columns that a thread takes
SUMMARY_WORDS = 5  # as in kernels_cu/signal/fourier/rows.cuh
# A longer row wastes less on the overlap, but spreads a loud stretch's errors further.
ROW_LENGTH_PER_TAP = 4
# A longer signal takes several rounds, which bounds the scratch memory.
MOST_RESULTS_PER_ROUND = 1 << 24


class OverlapSave(NamedTuple):
    """The sizes of one round. It has a pair of rows for each two segments, and one for the taps."""

    row_length: int
    signal_pairs: int
    work_bytes: int = 0  # of cuFFT's work area

    def rows(self, real: dtypes.DType) -> Layout:
        return contiguous(dtypes.complex_type(real), (2 * self.signal_pairs + 2, self.row_length))


def plan_overlap_save(taps: View, count: int) -> OverlapSave | None:
    """Return the sizes for `count` results, or None if cuFFT is missing or refuses them."""
    overlap = taps.layout.size - 1
    wanted = min(ROW_LENGTH_PER_TAP * taps.layout.size, ceil_div(count, 2) + overlap)
    row_length = power_of_two_above(max(wanted, THREADS * ITEMS))
    pairs = ceil_div(count, 2 * (row_length - overlap))
    sizes = OverlapSave(row_length, ceil_div(pairs, ceil_div(count, MOST_RESULTS_PER_ROUND)))
    rows = sizes.rows(taps.layout.dtype)
    try:
        return sizes._replace(work_bytes=work_bytes_of(taps.runtime, plan_key(rows, rows)))
    except DeviceError:
        return None


def emit_draft(
    launcher: Launcher, sizes: OverlapSave, signal: Region, taps: Region, start: int, draft: Region
) -> None:
    """Emit the launches that write `draft`, whose first window begins at `start`."""
    real, count = draft.layout.dtype, draft.layout.size
    row_length, pairs, work_bytes = sizes
    hop = row_length - taps.layout.size + 1
    rows = launcher.lowering.scratch(sizes.rows(real))
    parts = Region(rows.slot, contiguous(real, (2 * rows.layout.size,)))  # as the kernels see them

    def launch(name: str, pair_count: int, **own: Value) -> None:
        launcher.launch(
            f"signal/fourier/{name}.cu",
            {"Real": real, "ITEMS": ITEMS},
            {"row_length": row_length, "signal_pairs": pairs, "hop": hop, **own},
            blocks=pair_count * row_length // (THREADS * ITEMS),
        )

    for first in range(0, count, 2 * pairs * hop):
        summaries = launcher.cleared_words((pairs + 1) * SUMMARY_WORDS)
        launch(
            "fill_rows",
            pairs + 1,
            signal=signal,
            signal_stride=signal.layout.strides[0],
            length=signal.layout.size,
            taps=taps,
            tap_stride=taps.layout.strides[0],
            tap_count=taps.layout.size,
            start=start + first,
            rows=Output(parts),
            summaries=Output(summaries),
        )
        emit_call(launcher, rows, rows, is_inverse=False, work_bytes=work_bytes)
        launch("multiply_spectra", pairs, rows=Output(parts))
        emit_call(launcher, rows, rows, is_inverse=True, work_bytes=work_bytes)
        launch("find_largest", pairs, rows=parts, summaries=Output(summaries))
        done = min(2 * pairs * hop, count - first)
        result = Output(Region(draft.slot, draft.layout.narrow(0, first, done)))
        launch("select_results", pairs, rows=parts, summaries=summaries, result=result, count=done)
