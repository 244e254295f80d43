"""Sees views of one buffer as boxes in one grid, and builds a box from the values of smaller ones.

In a buffer of 4 rows and 6 columns, `x[1:]` and `x[:, 2]` have the strides (6, 1) and (6,). Their
grid has the strides (6, 1), and their boxes are [1:4, 0:6] and [0:4, 2:3]. The sum of values on
such boxes is then a sum of concatenations with zeros, which fuses into the kernel that reads it.

A diagonal is no box in that grid. For such views there is no grid, and the caller adds in place.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple, TypeAlias

from cuelist.engine.dtypes import DType
from cuelist.engine.layout import Layout, Shape, merge_axes
from cuelist.ops.derivatives.tensor import Tensor, concat

Bounds: TypeAlias = tuple[range, ...]  # the indices of a box, along each axis of its grid


class Patch(NamedTuple):
    """A box, and a value for each of its elements."""

    box: Bounds
    value: Tensor

    def within(self, box: Bounds) -> "Patch":
        """Return the part in a smaller box, as a view."""
        value = self.value
        for axis, (own, part) in enumerate(zip(self.box, box, strict=True)):
            if own != part:
                value = value.sliced(axis, part.start - own.start, part.stop - own.start)
        return Patch(box, value)


class Grid(NamedTuple):
    """Axes whose strides each divide the one before. `origin` is the byte offset of index 0."""

    dtype: DType
    strides: Shape
    origin: int

    def layout_of(self, box: Bounds) -> Layout:
        start = sum(side.start * stride for side, stride in zip(box, self.strides, strict=True))
        offset = self.origin + start * self.dtype.itemsize
        return Layout(self.dtype, shape_of(box), self.strides, offset)

    def box_of(self, layout: Layout) -> Bounds | None:
        """Return the box with the elements of a layout whose strides are among the grid's."""
        strides, starts = self.strides, []
        rest = (layout.offset - self.origin) // self.dtype.itemsize
        for stride in strides:
            start, rest = divmod(rest, stride)
            starts.append(start)
        extents = [1] * len(strides)
        for extent, stride in zip(layout.shape[::-1], layout.strides[::-1], strict=True):
            axis, left = strides.index(stride), extent
            # An axis may run through several of the grid's, if it fills the inner ones.
            while axis and starts[axis] + left > (size := strides[axis - 1] // strides[axis]):
                if starts[axis] or left % size or extents[axis] > 1:
                    return None
                extents[axis], left, axis = size, left // size, axis - 1
            if extents[axis] > 1:
                return None
            extents[axis] = left
        return tuple([range(a, a + n) for a, n in zip(starts, extents, strict=True)])


def common_grid(layouts: Sequence[Layout]) -> tuple[Grid, list[Bounds]] | None:
    """Return a grid and each layout's box in it, if there is one.

    The layouts have one type, positive strides in falling order, and no axis of size 1.
    """
    # Merging axes comes second, since the values may then have to be copied to be reshaped.
    for candidates in (layouts, list(map(_merged, layouts))):
        strides = sorted({1, *[s for layout in candidates for s in layout.strides]}, reverse=True)
        if any(outer % inner for outer, inner in pairwise(strides)):
            continue
        for origin in dict.fromkeys([0, min(layout.offset for layout in layouts)]):
            grid = Grid(layouts[0].dtype, tuple(strides), origin)
            boxes = [box for layout in candidates if (box := grid.box_of(layout))]
            if len(boxes) == len(layouts):
                return grid, boxes
    return None


def _merged(layout: Layout) -> Layout:
    shape, (strides,) = merge_axes(layout.shape, [layout.strides])
    return layout._replace(shape=shape, strides=strides) if layout.shape else layout


def shape_of(box: Bounds) -> Shape:
    return tuple(map(len, box))


def size_of(box: Bounds) -> int:
    return prod(shape_of(box))


def intersection(first: Bounds, second: Bounds) -> Bounds:
    pairs = zip(first, second, strict=True)
    return tuple([range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs])


def bounding_box(boxes: Sequence[Bounds]) -> Bounds:
    return tuple(
        [
            range(min(side.start for side in sides), max(side.stop for side in sides))
            for sides in zip(*boxes, strict=True)
        ]
    )


def _with_side(box: Bounds, axis: int, start: int, stop: int) -> Bounds:
    return (*box[:axis], range(start, stop), *box[axis + 1 :])


def around(box: Bounds, hole: Bounds) -> Iterator[Bounds]:
    """Yield disjoint boxes that cover all of `box` but the `hole`, which lies within it."""
    for axis, side in enumerate(hole):
        for start, stop in ((box[axis].start, side.start), (side.stop, box[axis].stop)):
            if start < stop:
                yield _with_side(box, axis, start, stop)
        box = _with_side(box, axis, side.start, side.stop)


def assembled(box: Bounds, patches: Sequence[Patch]) -> Tensor:
    """Return the sum of the patches, which lie within `box`, with zeros where there is none."""
    sums: dict[Bounds, Tensor] = {}
    for own, value in patches:
        sums[own] = sums[own] + value if own in sums else value
    # Patches that do not meet share one concatenation.
    layers: list[list[Patch]] = []
    for own in sorted(sums, key=size_of, reverse=True):
        for layer in layers:
            if not any(size_of(intersection(own, other.box)) for other in layer):
                layer.append(Patch(own, sums[own]))
                break
        else:
            layers.append([Patch(own, sums[own])])
    zero = patches[0].value.constant(0)
    first, *others = [_tiled(box, layer, zero) for layer in layers]
    return sum(others, first)


def _tiled(box: Bounds, patches: Sequence[Patch], zero: Tensor) -> Tensor:
    """Cut the box along the first axis on which that splits no patch, and join the parts."""
    if not patches:
        return zero.broadcast(shape_of(box))
    if patches[0].box == box:
        return patches[0].value
    for axis, whole in enumerate(box):
        sides = [patch.box[axis] for patch in patches]
        ends = {end for side in (whole, *sides) for end in (side.start, side.stop)}
        cuts = [end for end in sorted(ends) if not any(s.start < end < s.stop for s in sides)]
        if len(cuts) > 2:
            parts = []
            for start, stop in pairwise(cuts):
                inside = [patch for patch in patches if start <= patch.box[axis].start < stop]
                parts.append(_tiled(_with_side(box, axis, start, stop), inside, zero))
            return concat(parts, axis)
    return _tiled(box, patches[:1], zero) + _tiled(box, patches[1:], zero)  # they interlock
