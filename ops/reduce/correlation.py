"""The dot products of a vector of taps with each window of a signal, term by term.

`result[i]` is the sum over k of `signal[start + i + k] * taps[k]`. Terms that lie outside the
signal are left out, so with a `start` of -1, the signal [1, 2, 3] and the taps [10, 1] give
[1, 12, 23, 30]. `convolve` and `correlate` are both this, and their modes choose `start` and the
number of results.

For many taps, a matrix product is quicker: see cuelist/_functions/convolution.py. But its operands
are padded with zeros, and zero times NaN or Inf is NaN, which then spreads to results whose windows
are finite. So that product is only a draft. This operation copies it where it is finite, and
computes the rest again. For yet more taps it makes its own draft: see `fourier_correlation`.
"""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Layout, ceil_div, contiguous
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.engine.runtime.runtime import View
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.reduce.fourier_correlation import OverlapSave, emit_draft, plan_overlap_save
from cuelist.ops.reduce.operation import Reduction

THREADS = 128
RESULTS_PER_THREAD = {4: 15, 8: 7}  # by the bytes of an element


def correlate(signal: View, taps: View, start: int, count: int, draft: View | None = None) -> View:
    """Record `count` results. The operands are vectors of one real type of 32 or 64 bits.

    The signal is no shorter than the taps, and every window must meet it. A `draft` is contiguous.
    """
    operands = [signal, taps] if draft is None else [signal, taps, draft]
    result = contiguous(signal.layout.dtype, (count,))
    step = make_step(Correlate(start), tuple([view.layout for view in operands]), (result,))
    return signal.runtime.compute(step, operands)


def correlate_by_fourier(signal: View, taps: View, start: int, count: int) -> View | None:
    """Like `correlate`, for floats on a GPU. It records nothing and returns None without cuFFT."""
    sizes = plan_overlap_save(taps, count)
    if sizes is None:
        return None
    result = contiguous(signal.layout.dtype, (count,))
    step = make_step(Correlate(start, sizes), (signal.layout, taps.layout), (result,))
    return signal.runtime.compute(step, (signal, taps))


def correlate_by_reduction(signal: View, taps: View) -> View:
    """Record the results of the windows that lie wholly inside the signal, as a reduction.

    Many threads then share each sum, which suits a few results of many taps.
    """
    dtype, (length,), (stride,), offset = signal.layout
    shape = (length - taps.layout.size + 1, taps.layout.size)
    reads = (Layout(dtype, shape, (stride, stride), offset), taps.layout.broadcast(shape))
    step = make_step(Reduction("dot"), reads, (contiguous(dtype, shape[:1]),))
    return signal.runtime.compute(step, (signal, taps))


@frozen
class Correlate(Primitive):
    """Reads the signal, the taps, and perhaps a draft of the result."""

    is_pure: ClassVar = True
    start: int
    overlap_save: OverlapSave | None = None  # if given, it makes a draft by Fourier transforms

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            signal, taps = map(frame.array, group.lead.reads[:2])
            result = frame.array(group.lead.writes[0])
            if self.start == 0 and len(result) <= len(signal) - len(taps) + 1:
                result[...] = np.correlate(signal, taps, "valid")[: len(result)]
            else:
                skipped = self.start + len(taps) - 1
                result[...] = np.correlate(signal, taps, "full")[skipped : skipped + len(result)]

        return HostLaunch(self.name, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        (signal, taps, *draft), (result,) = group.lead.reads, group.lead.writes
        dtype, count = result.layout.dtype, result.layout.size
        launcher = Launcher(group, lowering)
        if self.overlap_save:
            emit_draft(launcher, self.overlap_save, signal, taps, self.start, result)
            draft = [result]
        items = RESULTS_PER_THREAD[dtype.itemsize]
        config: Config = {"Element": dtype, "ITEMS": items, "HAS_DRAFT": bool(draft)}
        parameters: dict[str, Value] = {
            "signal": signal,
            "signal_stride": signal.layout.strides[0],
            "length": signal.layout.size,
            "taps": taps,
            "tap_stride": taps.layout.strides[0],
            "tap_count": taps.layout.size,
            "start": self.start,
            "draft": draft[0] if draft else Null(dtype),
            "result": Output(result),
            "count": count,
        }
        blocks = ceil_div(count, THREADS * items)
        launcher.launch("signal/correlate.cu", config, parameters, blocks=blocks, threads=THREADS)
