"""Takes a nest, and gives the nest that represents its size class in the search.

The row sums of a 132 x 64 and of a 200 x 64 matrix are both represented by those of a 256 x 64 one.
A representative has the same nodes, is at least as long on every axis, and allows no vector that a
member of the class does not. So each of its tilings is legal for every member. That is why 130 rows
are represented by 254: like 130, it is a multiple of 2 but not of 4.

A representative is only searched and never run, so its addresses need not be real.
"""

from math import prod

from cuelist.engine.ir.affine import Access, Affine, Box
from cuelist.engine.ir.nest import Index, Load, Nest, Node, Select, Store
from cuelist.engine.ir.size_classes import (
    LARGEST_EXACT,
    in_order_of_stride,
    is_round_in_decimal,
    rounded,
    rounded_strides,
)
from cuelist.engine.layout import ALIGNMENT, Shape, round_down
from cuelist.engine.passes.fusion.heuristics import LAUNCH_BOUND_POINTS
from cuelist.ops.codegen.schedules.tiling import MAX_VECTOR

# An extent is rounded up to so many leading bits. More bits give narrower classes, and so more
# searches, but a tiling that fits better.
LAUNCH_BOUND_BITS = 1  # for a nest so small that the launch takes most of its time
BITS = 4
ROW_BITS = 6  # for the contiguous axes of a heavy nest, where a part-filled tile costs real time
LONGEST_ROW = 8192  # a longer axis does not get ROW_BITS
HEAVY_POINTS = 1 << 22  # a nest with this many points is heavy
BOX_PARTS = 16  # the sides of a box are rounded to sixteenths of their axis


def is_launch_bound(nest: Nest) -> bool:
    """Return whether the nest is so small that its launch takes most of its time."""
    return prod(nest.extents) <= LAUNCH_BOUND_POINTS


def representative(nest: Nest) -> Nest:
    """Return the nest with its extents, strides, offsets and boxes rounded."""
    rounding = _Rounding(nest)
    stores = [Store(rounding.access(access), arguments) for access, arguments in nest.stores]
    return Nest(rounding.extents, tuple(map(rounding.node, nest.nodes)), tuple(stores))


class _Rounding:
    """Rounds a nest's extents, and then each of its nodes and accesses to agree with them."""

    def __init__(self, nest: Nest) -> None:
        self._exact, self._is_heavy = nest.extents, prod(nest.extents) >= HEAVY_POINTS
        self._bits = LAUNCH_BOUND_BITS if is_launch_bound(nest) else BITS
        self._widths = [1] * len(nest.extents)  # the widest vector that each axis could have
        self._origins: dict[int, int] = {}  # the offset of each slot's first access
        for slot, dtype, (offset, steps), *_ in nest.accesses:
            self._origins.setdefault(slot, offset)
            for axis, step in steps:
                if step == 1:
                    width = min(MAX_VECTOR, ALIGNMENT // dtype.itemsize)
                    self._widths[axis] = max(self._widths[axis], width)
        self.extents = tuple(map(self._extent, nest.extents, self._widths))

    def node(self, node: Node) -> Node:
        if isinstance(node, Load):
            return Load(self.access(node.access), node.arguments)
        if isinstance(node, Index):  # its offset and steps do not affect the tiling
            return Index(Affine(0, tuple([(axis, 1) for axis in node.form.axes])), node.dtype)
        if isinstance(node, Select):
            return Select(self._box(node.box), node.dtype, node.arguments)
        return node

    def access(self, access: Access) -> Access:
        slot, dtype, address, box, table = access
        width = ALIGNMENT // dtype.itemsize
        strides = address.strides(range(len(self._exact)))
        new_strides = rounded_strides(strides, self._exact, self.extents, self._bits, width)
        offset = 0
        if distance := address.offset - self._origins[slot]:
            offset = self._distance(distance, strides, new_strides)
        offset += (address.offset - offset) % width  # keep the original's alignment
        steps = tuple([(axis, new_strides[axis]) for axis, _ in address.steps])
        if table:
            table = rounded(table[0], self._bits), self._signed(table[1], width)
        return Access(slot, dtype, Affine(offset, steps), box and self._box(box), table)

    def _extent(self, extent: int, width: int) -> int:
        if self._is_heavy and is_round_in_decimal(extent):
            return extent
        is_row = self._is_heavy and width > 1 and extent <= LONGEST_ROW
        return rounded(extent, ROW_BITS if is_row else self._bits, width)

    def _distance(self, distance: int, strides: Shape, new_strides: Shape) -> int:
        """Round the distance between two accesses of one slot.

        It is taken apart into steps along each axis, and put together with the new strides. So a
        stencil's accesses stay as many rows and columns apart as they were.
        """
        new = 0
        for axis in reversed(in_order_of_stride(strides)):
            stride = abs(strides[axis])
            count = (distance + stride // 2) // stride
            distance -= count * stride
            new += self._signed(count, 1) * abs(new_strides[axis])
        return new + self._signed(distance, 1)

    def _signed(self, number: int, width: int) -> int:
        return rounded(abs(number), self._bits, width) * (1 if number > 0 else -1)

    def _box(self, box: Box) -> Box:
        sides = []
        for axis, start, stop in box:
            new_start = min(self._box_edge(axis, start), self.extents[axis] - 1)
            sides.append((axis, new_start, max(self._box_edge(axis, stop), new_start + 1)))
        return tuple(sides)

    def _box_edge(self, axis: int, place: int) -> int:
        """Round the index at which a box starts or stops, keeping its alignment.

        One that is near either end of the axis keeps its exact distance from that end.
        """
        exact, extent, width = self._exact[axis], self.extents[axis], self._widths[axis]
        if place <= LARGEST_EXACT or exact == extent:
            return place
        if exact - place <= LARGEST_EXACT:
            return extent - (exact - place)
        return round_down(place * BOX_PARTS // exact * extent // BOX_PARTS, width) + place % width
