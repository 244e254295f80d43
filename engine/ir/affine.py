"""Affine functions of a loop nest's indices, and the memory accesses that they describe.

Every view is an affine address. In a nest over axes 0 and 1, with indices i and j, and for a
row-major `x` with 10 columns:

    x[i, j]        10 * i + j        Affine(0, ((0, 10), (1, 1)))
    x[j, i + 2]    2 + i + 10 * j    Affine(2, ((0, 1), (1, 10)))
    x[3, j]        30 + j            Affine(30, ((1, 1),))
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, Shape

# A rectangular part of a nest's points, as an (axis, start, stop) for each axis that it restricts.
# Each such triple is called a side. The empty tuple restricts nothing, and so is the whole nest.
Box: TypeAlias = tuple[tuple[int, int, int], ...]


class Affine(NamedTuple):
    """An affine form: `offset` plus the sum of `step * index[axis]` over the pairs in `steps`.

    The (axis, step) pairs are sorted and no step is 0, so equal functions compare equal.
    """

    offset: int = 0
    steps: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def along(axis: int) -> Affine:
        """Return the form whose value is the index along `axis`."""
        return Affine(0, ((axis, 1),))

    @staticmethod
    def total(offset: int, terms: Iterable[tuple[Affine, int]]) -> Affine:
        """Return `offset` plus the sum of `form * factor` over the pairs in `terms`."""
        steps: dict[int, int] = {}
        for form, factor in terms:
            offset += form.offset * factor
            for axis, step in form.steps:
                steps[axis] = steps.get(axis, 0) + step * factor
        return Affine(offset, tuple(sorted([item for item in steps.items() if item[1]])))

    @property
    def axes(self) -> Shape:
        """The axes that the value depends on."""
        return tuple([axis for axis, _ in self.steps])

    def at(self, index: Sequence[Affine]) -> Affine:
        """Substitute the form `index[axis]` for each axis, and return the result."""
        return Affine.total(self.offset, [(index[axis], step) for axis, step in self.steps])

    def at_corner(self, ranges: Sequence[range]) -> int:
        """Return the value at the point where each axis is at the start of its range."""
        value = self.offset
        for axis, step in self.steps:
            value += step * ranges[axis].start
        return value

    def bounds(self, ranges: Sequence[range]) -> tuple[int, int]:
        """Return the least and the greatest value as each axis runs through its range."""
        low = high = self.offset
        for axis, step in self.steps:
            first, last = step * ranges[axis][0], step * ranges[axis][-1]
            low, high = low + min(first, last), high + max(first, last)
        return low, high

    def strides(self, axes: Iterable[int]) -> Shape:
        """Return the step along each of `axes`, with 0 for those that the form does not use."""
        steps = dict(self.steps)
        return tuple([steps.get(axis, 0) for axis in axes])


class Access(NamedTuple):
    """The elements of a slot that a load or a store touches: one for each point within `box`.

    `address` counts elements from the start of the slot. A gather or a scatter also has a `table`:
    the (extent, stride) of one more axis, whose index is a value computed on the device. For
    `x[rows[i], j]`, the address covers j, and the table describes the first axis of `x`.
    """

    slot: int
    dtype: DType
    address: Affine
    box: Box = ()
    table: tuple[int, int] | None = None

    def in_slot(self, slot: int) -> Access:
        """Return the same access to another slot."""
        return tuple.__new__(Access, (slot, *self[1:]))  # several times quicker than _replace

    def region(self, extents: Sequence[int]) -> Region:
        """Return the region that it may touch in a nest with these extents."""
        return Region(self.slot, self.layout(extents))

    def layout(self, extents: Sequence[int]) -> Layout:
        """Return the layout of all that it may touch, with the whole table if it has one."""
        return _layout_of(self[1:], tuple(extents))

    def overlaps(self, layout: Layout, extents: Sequence[int]) -> bool:
        """Return whether it may share a byte with `layout`, taken to be in the same slot."""
        return _overlaps(self[1:], tuple(extents), layout)


# The fields of an access without its slot, so that all slots share the entries of the caches below.
_Elements: TypeAlias = tuple[DType, Affine, Box, tuple[int, int] | None]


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
    """Return the range of indices along each axis, for the points within `box`."""
    ranges = list(map(range, extents))
    for axis, start, stop in box:
        ranges[axis] = range(start, stop)
    return ranges


def address_of(layout: Layout, index: Sequence[Affine]) -> Affine:
    """Return the address of `layout[index]`, in elements. Axes that `index` omits stay at 0."""
    return _address_of(layout, tuple(index))


@lru_cache(maxsize=4096)
def _address_of(layout: Layout, index: tuple[Affine, ...]) -> Affine:
    offset = layout.offset // layout.dtype.itemsize
    return Affine.total(offset, zip(index, layout.strides, strict=False))
