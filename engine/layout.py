"""Where the elements of a view lie in its buffer.

Recording an operation calls several of these functions, so they use plain loops. On so few axes,
a generator or `zip(strict=True)` costs more than the work itself.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import NamedTuple, TypeAlias

from cuelist.engine.dtypes import DType

Shape: TypeAlias = tuple[int, ...]

# Every buffer starts on a multiple of this, and no kernel asks for more.
ALIGNMENT = 16


class Layout(NamedTuple):
    """A view's type, shape and position in memory. Strides count elements; `offset`, bytes."""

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
        return self._span_within(0)

    @property
    def strides_in_use(self) -> Shape:
        """The strides, with 0 for each axis of size 1, whose stride may be anything."""
        return tuple([s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)])

    @property
    def is_contiguous(self) -> bool:
        expected, axis = 1, len(self.shape)
        for extent in self.shape[::-1]:
            axis -= 1
            if extent != 1 and self.strides[axis] != expected:
                return False
            expected *= extent or 1
        return True

    @property
    def distinct(self) -> "Layout":
        """This layout without the axes along which it is broadcast."""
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
        # The spans overlap, but the elements may interleave. They do if, modulo one of the
        # strides, the two layouts cover disjoint ranges of bytes.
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
        """The span, ignoring axes whose stride is a multiple of `period` bytes. 0 ignores none."""
        dtype, shape, strides, low = self
        itemsize = dtype.itemsize
        high = low + itemsize
        for axis, extent in enumerate(shape):
            stride = strides[axis] * itemsize
            if period and stride % period == 0:
                continue
            if extent == 0:
                return self.offset, self.offset
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high

    def shifted(self, nbytes: int) -> "Layout":
        return new_layout((self.dtype, self.shape, self.strides, self.offset + nbytes))

    def select_axes(self, axes: Sequence[int]) -> "Layout":
        """These axes, in this order. An axis that is left out stays at index 0."""
        dtype, all_extents, all_strides, offset = self
        shape: Shape = ()
        strides: Shape = ()
        for axis in axes:
            shape += (all_extents[axis],)
            strides += (all_strides[axis],)
        return new_layout((dtype, shape, strides, offset))

    def transposed(self) -> "Layout":
        """This layout with its axes reversed."""
        dtype, shape, strides, offset = self
        return new_layout((dtype, shape[::-1], strides[::-1], offset))

    def swap_last_axes(self) -> "Layout":
        dtype, shape, strides, offset = self
        shape, strides = shape[:-2] + shape[:-3:-1], strides[:-2] + strides[:-3:-1]
        return new_layout((dtype, shape, strides, offset))

    def squeeze(self) -> "Layout":
        if 1 not in self.shape:
            return self
        return self.select_axes([axis for axis, extent in enumerate(self.shape) if extent != 1])

    def narrow(self, axis: int, start: int, count: int, step: int = 1) -> "Layout":
        """A slice along `axis`: `count` indices from `start`, `step` apart."""
        dtype, shape, strides, offset = self
        stride = strides[axis]
        if count:
            offset += start * stride * dtype.itemsize
        if count > 1 and step != 1:
            strides = replaced(strides, axis, stride * step)
        return new_layout((dtype, replaced(shape, axis, count), strides, offset))

    def insert_axis(self, axis: int, extent: int = 1, stride: int = 0) -> "Layout":
        dtype, old_shape, old_strides, offset = self
        shape, strides = [*old_shape], [*old_strides]
        shape.insert(axis, extent)
        strides.insert(axis, stride)
        return new_layout((dtype, tuple(shape), tuple(strides), offset))

    def broadcast(self, shape: Shape) -> "Layout":
        """Repeats the elements to fill `shape`, which the caller has checked."""
        if shape == self.shape:
            return self
        dtype, own_shape, strides, offset = self
        if 1 in own_shape:
            strides = tuple([0 if n == 1 else strides[axis] for axis, n in enumerate(own_shape)])
        return new_layout((dtype, shape, (0,) * (len(shape) - len(own_shape)) + strides, offset))

    def reshape(self, shape: Shape) -> "Layout | None":
        """The same elements in `shape`, or None if no strides can describe that."""
        dtype, own_shape, own_strides, offset = self
        if shape == own_shape:
            return self
        if prod(own_shape) <= 1:
            return new_layout((dtype, shape, row_major_strides(shape), offset))
        # Both shapes are walked from the last axis. `left` elements, `stride` apart, have been
        # taken from the old axes and not yet given to a new one.
        strides: Shape = ()
        axis, left, stride = len(own_shape), 1, 0
        for extent in shape[::-1]:
            while axis and (left == 1 or left % extent):
                axis -= 1
                if left == 1 and own_shape[axis] != 1:
                    stride = own_strides[axis]
                elif own_shape[axis] != 1 and own_strides[axis] != left * stride:
                    return None
                left *= own_shape[axis]
            if left % extent:
                return None
            strides = (stride, *strides)
            left, stride = left // extent, stride * extent
        return new_layout((dtype, shape, strides, offset))


# The same as `Layout(*fields)` in half the time, since it runs no Python code.
new_layout: Callable[[tuple[DType, Shape, Shape, int]], Layout] = partial(tuple.__new__, Layout)


def replaced(values: Shape, axis: int, value: int) -> Shape:
    changed = [*values]
    changed[axis] = value
    return tuple(changed)


def row_major_strides(shape: Shape) -> Shape:
    strides: Shape = (1,) if shape else ()
    for extent in shape[:0:-1]:
        strides = (strides[0] * (extent or 1), *strides)
    return strides


def contiguous(dtype: DType, shape: Shape) -> Layout:
    return new_layout((dtype, shape, row_major_strides(shape), 0))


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
