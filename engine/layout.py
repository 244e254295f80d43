"""Where the elements of a view lie in its buffer."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeAlias

from cuelist.engine.dtypes import DType

Shape: TypeAlias = tuple[int, ...]

# Every buffer starts on a multiple of this, and no kernel asks for more.
ALIGNMENT = 16


class Layout(NamedTuple):
    """Strides count elements, and `offset` counts bytes."""

    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def span(self) -> tuple[int, int]:
        """The half-open range of bytes that holds every element."""
        low = high = 0
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent == 0:
                return self.offset, self.offset
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        itemsize = self.dtype.itemsize
        return self.offset + low * itemsize, self.offset + (high + 1) * itemsize

    @property
    def strides_in_use(self) -> Shape:
        """An axis of size 1 may have any stride, even a misaligned one. Here it has 0."""
        return tuple([s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)])

    @property
    def is_contiguous(self) -> bool:
        squeezed = self.squeeze()
        return squeezed.strides == row_major_strides(squeezed.shape)

    @property
    def distinct(self) -> "Layout":
        """Without the axes along which it is broadcast."""
        if all(self.strides):
            return self
        return self.select_axes([axis for axis, stride in enumerate(self.strides) if stride])

    @property
    def repeats_itself(self) -> bool:
        """Whether two elements may be one in memory, so that parallel writes would race."""
        reach, squeezed = 0, self.squeeze()
        for stride, extent in sorted(zip(map(abs, squeezed.strides), squeezed.shape, strict=True)):
            if stride <= reach:
                return True
            reach += stride * (extent - 1)
        return False

    def overlaps(self, other: "Layout") -> bool:
        """Whether they may share a byte. Different columns of one matrix do not."""
        if self.offset == other.offset:
            return 0 not in self.shape and 0 not in other.shape
        (low, high), (other_low, other_high) = self.span, other.span
        if low >= other_high or other_low >= high:
            return False
        periods = {abs(s) * x.dtype.itemsize for x in (self, other) for s in x.strides_in_use}
        for period in periods - {0}:
            (low, high), (other_low, other_high) = (
                self._span_within(period),
                other._span_within(period),
            )
            if high - low <= (other_low - low) % period <= period - (other_high - other_low):
                return False
        return True

    def _span_within(self, period: int) -> tuple[int, int]:
        """The span without the axes that move by whole periods."""
        itemsize = self.dtype.itemsize
        return self.select_axes(
            [n for n, s in enumerate(self.strides) if s * itemsize % period]
        ).span

    def shifted(self, nbytes: int) -> "Layout":
        return Layout(self.dtype, self.shape, self.strides, self.offset + nbytes)

    def select_axes(self, axes: Sequence[int]) -> "Layout":
        """These axes, in this order. An axis that is left out stays at index 0."""
        shape = tuple(self.shape[axis] for axis in axes)
        return Layout(self.dtype, shape, tuple(self.strides[axis] for axis in axes), self.offset)

    def squeeze(self) -> "Layout":
        if 1 not in self.shape:
            return self
        return self.select_axes([axis for axis, extent in enumerate(self.shape) if extent != 1])

    def narrow(self, axis: int, start: int, count: int, step: int = 1) -> "Layout":
        stride = self.strides[axis]
        return Layout(
            self.dtype,
            (*self.shape[:axis], count, *self.shape[axis + 1 :]),
            (
                *self.strides[:axis],
                stride * step if count > 1 else stride,
                *self.strides[axis + 1 :],
            ),
            self.offset + (start * stride * self.dtype.itemsize if count else 0),
        )

    def insert_axis(self, axis: int, extent: int = 1, stride: int = 0) -> "Layout":
        shape = (*self.shape[:axis], extent, *self.shape[axis:])
        strides = (*self.strides[:axis], stride, *self.strides[axis:])
        return Layout(self.dtype, shape, strides, self.offset)

    def broadcast(self, shape: Shape) -> "Layout":
        """Repeats the elements to fill `shape`, which the caller has checked."""
        if shape == self.shape:
            return self
        kept = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        strides = (*(0,) * (len(shape) - len(self.shape)), *kept)
        return Layout(self.dtype, shape, strides, self.offset)

    def reshape(self, shape: Shape) -> "Layout | None":
        """The same elements in `shape`, or None if no strides can describe that."""
        if shape == self.shape:
            return self
        if self.size <= 1:
            return Layout(self.dtype, shape, row_major_strides(shape), self.offset)
        extents, (steps,) = merge_axes(self.shape, [self.strides])
        runs = list(zip(extents, steps, strict=True))
        left, stride = runs.pop()
        strides = []
        for extent in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return Layout(self.dtype, shape, tuple(reversed(strides)), self.offset)


def row_major_strides(shape: Shape) -> Shape:
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= max(extent, 1)
    return tuple(reversed(strides))


def contiguous(dtype: DType, shape: Shape) -> Layout:
    return Layout(dtype, shape, row_major_strides(shape))


def merge_axes(shape: Shape, all_strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """Joins neighbouring axes that every operand walks as one. At least one axis remains."""
    extents: list[int] = []
    kept: list[int] = []
    for axis, extent in enumerate(shape):
        if extent == 1:
            continue
        if kept and all(s[kept[-1]] == s[axis] * extent for s in all_strides):
            extents[-1] *= extent
            kept[-1] = axis
        else:
            extents.append(extent)
            kept.append(axis)
    if not kept:
        return (1,), [(0,) for _ in all_strides]
    return tuple(extents), [tuple(s[axis] for axis in kept) for s in all_strides]


def is_vector_aligned(layout: Layout, outer_strides: Sequence[int], width: int) -> bool:
    """Whether each run of `width` elements can move in aligned pieces of up to 16 bytes."""
    itemsize = layout.dtype.itemsize
    piece = min(ALIGNMENT, width * itemsize)
    return not any(step % piece for step in (layout.offset, *(s * itemsize for s in outer_strides)))


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def round_down(count: int, multiple: int) -> int:
    return count - count % multiple


def power_of_two_above(count: int) -> int:
    """The least power of two that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()
