"""Integers that depend linearly on the axes of a loop nest: addresses, indices and positions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, Shape

# For each axis that it limits: the axis, its first index, and the one after its last.
Box: TypeAlias = tuple[tuple[int, int, int], ...]


class Affine(NamedTuple):
    """`offset`, plus each step times the index along its axis. `steps` is sorted, and has no 0."""

    offset: int = 0
    steps: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def along(axis: int) -> Affine:
        return Affine(0, ((axis, 1),))

    @staticmethod
    def total(offset: int, terms: Iterable[tuple[Affine, int]]) -> Affine:
        """`offset`, plus each form times its factor."""
        steps: dict[int, int] = {}
        for form, factor in terms:
            offset += form.offset * factor
            for axis, step in form.steps:
                steps[axis] = steps.get(axis, 0) + step * factor
        return Affine(offset, tuple(sorted([item for item in steps.items() if item[1]])))

    @property
    def axes(self) -> Shape:
        return tuple([axis for axis, _ in self.steps])

    def at(self, index: Sequence[Affine]) -> Affine:
        """With each axis replaced by its form in `index`."""
        return Affine.total(self.offset, [(index[axis], step) for axis, step in self.steps])

    def at_corner(self, ranges: Sequence[range]) -> int:
        """The value where each axis is at the start of its range."""
        value = self.offset
        for axis, step in self.steps:
            value += step * ranges[axis].start
        return value

    def bounds(self, ranges: Sequence[range]) -> tuple[int, int]:
        """The least and the greatest value."""
        low = high = self.offset
        for axis, step in self.steps:
            first, last = step * ranges[axis][0], step * ranges[axis][-1]
            low, high = low + min(first, last), high + max(first, last)
        return low, high

    def strides(self, axes: Iterable[int]) -> Shape:
        steps = dict(self.steps)
        return tuple([steps.get(axis, 0) for axis in axes])


class Access(NamedTuple):
    """The elements of a slot at `address`, for the points within `box`.

    With a `table` of (extent, stride), an index from the device adds one more axis.
    """

    slot: int
    dtype: DType
    address: Affine
    box: Box = ()
    table: tuple[int, int] | None = None

    def in_slot(self, slot: int) -> Access:
        return tuple.__new__(Access, (slot, *self[1:]))  # several times quicker than _replace

    def region(self, extents: Sequence[int]) -> Region:
        return Region(self.slot, self.layout(extents))

    def layout(self, extents: Sequence[int]) -> Layout:
        return _layout_of(self[1:], tuple(extents))

    def overlaps(self, layout: Layout, extents: Sequence[int]) -> bool:
        """Whether it may share a byte with `layout`, if that lies in the same slot."""
        return _overlaps(self[1:], tuple(extents), layout)


_Elements: TypeAlias = tuple[DType, Affine, Box, tuple[int, int] | None]  # an access, less its slot


@lru_cache(maxsize=1024)
def _overlaps(access: _Elements, extents: Shape, layout: Layout) -> bool:
    return layout.overlaps(_layout_of(access, extents))


@lru_cache(maxsize=4096)
def _layout_of(access: _Elements, extents: Shape) -> Layout:
    dtype, address, box, table = access
    ranges = ranges_of(extents, box)
    axes = [(len(ranges[axis]), step) for axis, step in address.steps] + [table or (1, 0)]
    shape, strides = zip(*axes, strict=True)
    return Layout(dtype, shape, strides, address.at_corner(ranges) * dtype.itemsize).squeeze()


def ranges_of(extents: Sequence[int], box: Box = ()) -> list[range]:
    ranges = list(map(range, extents))
    for axis, start, stop in box:
        ranges[axis] = range(start, stop)
    return ranges


def address_of(layout: Layout, index: Sequence[Affine]) -> Affine:
    """In elements. Axes beyond those of `index` stay at 0."""
    return _address_of(layout, tuple(index))


@lru_cache(maxsize=4096)
def _address_of(layout: Layout, index: tuple[Affine, ...]) -> Affine:
    offset = layout.offset // layout.dtype.itemsize
    return Affine.total(offset, zip(index, layout.strides, strict=False))
