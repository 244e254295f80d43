"""Splits a transform into stages that cuFFT can take, and decides how each gets its operand.

It takes the operand's layout and the axes and lengths to transform. It gives, for each stage, the
layouts of one call and of the copy that comes before it, if any. It is pure, and the same on both
devices. For `ifft(x, n=8)` with a real `x` of shape (2, 3, 5) there is one stage:

    copy     x, converted to complex, scaled by 1/8 and padded with zeros to (2, 3, 8)
    call     6 transforms of length 8, in place in that copy

A stage reads the operand where it lies if it can. Otherwise all that has to be done first is one
element-wise copy, which fuses with whatever computes the operand.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.launch import LibraryPlanKey
from cuelist.engine.layout import Layout, contiguous
from cuelist.ops.fft import cuda


class AxisTransform(NamedTuple):
    """The transform along one axis, of a signal that has `length` elements.

    If it `is_halved`, the signal is real and its spectrum has only the first `length // 2 + 1`
    terms. That can be so for the first axis of a forward transform, or the last of an inverse one.
    """

    axis: int
    length: int
    is_halved: bool = False

    @property
    def terms(self) -> int:
        return self.length // 2 + 1 if self.is_halved else self.length


class TransformCall(NamedTuple):
    """One call of the library. Its layouts have the batch as their first axis."""

    source: Layout
    result: Layout
    key: LibraryPlanKey
    is_inverse: bool
    overwrites_source: bool


@frozen(eq=False)
class FourierStage:
    """An optional copy, and then a call unless every length is 1.

    `operand`, `copy` and `stored` have their axes in the order in which the result is stored.
    """

    operand: Layout  # cropped to the transform's lengths
    copy: Layout | None  # larger than `operand` if that must be padded
    call: TransformCall | None
    stored: Layout  # the result
    result: Layout  # the same elements, with the axes in the user's order


@lru_cache(maxsize=1024)
def stages_of(
    layout: Layout,
    transforms: tuple[AxisTransform, ...],
    precision: DType,
    is_inverse: bool,
    is_scaled: bool,
) -> list[FourierStage]:
    """Returns the stages that apply `transforms` in turn, in the float type `precision`.

    If an inverse transform `is_scaled`, its last stage has a copy in which to do that.
    """
    stages: list[FourierStage] = []
    for number, group in enumerate(groups := _groups(transforms), 1):
        must_copy = is_inverse and is_scaled and number == len(groups)
        stages.append(_stage(layout, group, precision, is_inverse, must_copy))
        layout = stages[-1].result
    return stages


def _groups(transforms: Sequence[AxisTransform]) -> list[list[AxisTransform]]:
    """Splits the transforms into runs that one call can take: on few axes, and on none twice."""
    groups: list[list[AxisTransform]] = [[]]
    for transform in transforms:
        if len(groups[-1]) == cuda.MAX_AXES or transform.axis in [x.axis for x in groups[-1]]:
            groups.append([])
        groups[-1].append(transform)
    return groups


def _stage(
    layout: Layout,
    group: Sequence[AxisTransform],
    precision: DType,
    is_inverse: bool,
    must_copy: bool,
) -> FourierStage:
    source_shape, result_shape = [*layout.shape], [*layout.shape]
    for transform in group:
        axis, sizes = transform.axis, (transform.length, transform.terms)
        source_shape[axis], result_shape[axis] = sizes[::-1] if is_inverse else sizes
        layout = layout.narrow(axis, 0, min(layout.shape[axis], source_shape[axis]))

    # A transform of length 1 changes nothing, so its axis joins the batch. The others keep the
    # order that they have in memory, except that cuFFT halves only its last axis.
    by_stride = sorted(range(len(layout.shape)), key=lambda axis: -abs(layout.strides[axis]))
    halved = [x.axis for x in group if x.is_halved and x.length > 1]
    whole = {x.axis for x in group if not x.is_halved and x.length > 1}
    signal = [axis for axis in by_stride if axis in whole] + halved
    batch = [axis for axis in by_stride if axis not in signal]

    complex_type = dtypes.complex_type(precision)
    takes_real = bool(signal) and not is_inverse and layout.dtype.kind != "c"
    source_type = precision if takes_real else complex_type
    result_type = precision if is_inverse and halved else complex_type

    # Signals are stored one after another. But complex ones that lie side by side, as columns do,
    # stay so: cuFFT then needs no transposition.
    are_columns = source_type == result_type and by_stride == signal + batch
    order = signal + batch if are_columns else batch + signal
    users_order = [order.index(axis) for axis in range(len(order))]
    stored = contiguous(result_type, tuple([result_shape[axis] for axis in order]))
    operand, result = layout.select_axes(order), stored.select_axes(users_order)
    copy = contiguous(source_type, tuple([source_shape[axis] for axis in order]))
    if not signal:
        return FourierStage(operand, copy, None, stored, result)

    # cuFFT destroys the operand of a real result, so that is always a copy.
    source = _as_batch(layout, batch, signal)
    is_ready = (layout.dtype, [*layout.shape]) == (source_type, source_shape)
    is_copied = must_copy or result_type != complex_type or not is_ready
    if is_copied or source is None or not cuda.is_readable(source):
        source, is_copied = _as_batch(copy.select_axes(users_order), batch, signal), True
    target = _as_batch(result, batch, signal)
    assert source is not None and target is not None
    overwrites_source = is_copied and not takes_real
    key = cuda.plan_key(source, target)
    call = TransformCall(source, target, key, is_inverse, overwrites_source)
    return FourierStage(operand, copy if is_copied else None, call, stored, result)


def _as_batch(layout: Layout, batch: list[int], signal: list[int]) -> Layout | None:
    """Returns the layout with the `batch` axes merged into a first one, if strides allow that."""
    count = prod([layout.shape[axis] for axis in batch])
    return layout.select_axes(batch + signal).reshape((count, *[layout.shape[a] for a in signal]))
