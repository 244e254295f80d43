"""Records Fourier transforms.

The normalisation is element-wise work on the side of the spectrum: after a forward transform, and
before an inverse one. A filter such as `irfft(rfft(x) * k)` then has one kernel between its calls.
"""

from functools import lru_cache

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import OutOfMemoryError
from cuelist.engine.ir.launch import LibraryPlanKey
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.elementwise.record import as_type, assign, convert, full
from cuelist.ops.fft.operation import Fourier, OverwritingFourier
from cuelist.ops.fft.scale import Scale
from cuelist.ops.fft.stages import AxisTransform, FourierStage, stages_of
from cuelist.ops.promotion import scalar_word


def transform(
    view: View,
    transforms: tuple[AxisTransform, ...],
    precision: DType,
    *,
    is_inverse: bool,
    scale: float,
) -> View:
    """Records the transforms in turn, in the float type `precision`, and multiplies by `scale`.

    The result is new memory, and `view` is left as it is.
    """
    gives_real = is_inverse and transforms[-1].is_halved
    if 0 in view.layout.shape:
        shape = [*view.layout.shape]
        for each in transforms:
            shape[each.axis] = each.length if is_inverse else each.terms
        view.runtime.require_values(view)
        dtype = precision if gives_real else dtypes.complex_type(precision)
        return full(view.runtime, tuple(shape), 0, dtype)

    stages = stages_of(view.layout, transforms, precision, is_inverse, scale != 1)
    for stage in stages:
        view = _record_stage(view, stage, scale if stage is stages[-1] else 1, is_inverse)
    if gives_real and view.layout.dtype != precision:  # the halved axis has length 1
        _, shape_of_parts, strides, offset = view.layout
        real_parts = Layout(precision, shape_of_parts, tuple([2 * s for s in strides]), offset)
        return convert(view.with_layout(real_parts))
    return view


def _record_stage(view: View, stage: FourierStage, scale: float, is_inverse: bool) -> View:
    runtime, call = view.runtime, stage.call
    # This comes first because it may raise, as when cuFFT is missing.
    step = call and _step(stage, work_bytes_of(runtime, call.key))
    if stage.copy:
        view = _copy(_viewed(view, stage.operand), stage.copy, scale if is_inverse else 1)
    if call and step:
        source = view
        if not (call.overwrites_source and call.source.dtype == call.result.dtype):
            view = runtime.new_view(stage.stored)
        runtime.record(step, (source, source, view) if len(step.writes) > 1 else (source, view))
    if scale != 1 and not is_inverse:
        view = _scaled(view, scale)
    return _viewed(view, stage.result)


def _copy(view: View, layout: Layout, scale: float) -> View:
    """Returns a scaled copy with this contiguous layout, which is padded with zeros to fill it."""
    values = view if scale == 1 else _scaled(as_type(view, layout.dtype), scale)
    if view.layout.shape == layout.shape:
        return convert(view, layout.dtype) if values is view else values
    padded = full(view.runtime, layout.shape, 0, layout.dtype)
    assign(padded.with_layout(layout._replace(shape=view.layout.shape)), values)
    return padded


def _scaled(view: View, scale: float) -> View:
    """Returns a contiguous copy of complex numbers, with both parts multiplied by `scale`."""
    step, word = _scaling_step(view.layout, scale)
    return view.runtime.compute(step, (view,), word)


@lru_cache(maxsize=1024)
def _scaling_step(layout: Layout, scale: float) -> tuple[Step, bytes]:
    step = make_step(Scale(layout.dtype), (layout,), (contiguous(layout.dtype, layout.shape),), 1)
    return step, scalar_word(scale, dtypes.real_type(layout.dtype))


def _viewed(view: View, layout: Layout) -> View:
    return view if view.layout == layout else view.with_layout(layout)


def work_bytes_of(runtime: Runtime, key: LibraryPlanKey) -> int:
    """Asks the device for the size of a plan's work area. That makes the plan, if it is new."""
    with runtime.lock:
        runtime.require_usable()
        try:
            return runtime.device.work_bytes(key)
        except OutOfMemoryError:  # a plan's tables do not come from the pool
            runtime.pool.free_idle_blocks()
            return runtime.device.work_bytes(key)


@lru_cache(maxsize=1024)
def _step(stage: FourierStage, work_bytes: int) -> Step:
    assert stage.call is not None
    source, result, _, is_inverse, overwrites_source = stage.call
    if not overwrites_source:
        return make_step(Fourier(is_inverse, work_bytes), (source,), (result,))
    writes = (result,) if source.dtype == result.dtype else (source, result)
    return make_step(OverwritingFourier(is_inverse, work_bytes), (source,), writes)
