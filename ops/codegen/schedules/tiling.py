"""A schedule of a nest. Pointwise, row, column, split and tiled kernels all have this form."""

from collections.abc import Iterable
from enum import StrEnum
from math import prod
from typing import NamedTuple

from cuelist.engine.layout import Shape, ceil_div
from cuelist.ops.codegen.schedules.structure import members

WARP = 32
MAX_VECTOR = 8
MERGE_BYTES = 16 << 10  # as in kernels_cu/nest/merge.cuh


class Walk(StrEnum):  # it hashes quickly, unlike a plain Enum
    GRID = "over the grid"  # each block takes one tile
    HELD = "in registers"  # one tile covers it
    LOOP = "in a loop"


class Dimension(NamedTuple):
    """Axes of the nest, flattened. A tile of it is `items` vectors for each of `lanes` threads.

    `blocks` share a held dimension as a cluster, or take turns in a loop as a split reduction.
    """

    axes: Shape
    extent: int
    walk: Walk
    lanes: int = 1
    vector: int = 1
    items: int = 1
    blocks: int = 1

    @property
    def per_thread(self) -> int:
        return self.vector * self.items

    @property
    def tile(self) -> int:
        return self.lanes * self.vector * self.items

    @property
    def trips(self) -> int:
        _, extent, walk, lanes, vector, items, blocks = self
        return ceil_div(extent, lanes * vector * items * blocks) if walk is Walk.LOOP else 1

    @property
    def block_count(self) -> int:
        return ceil_div(self.extent, self.tile) if self.walk is Walk.GRID else self.blocks

    @property
    def is_unrolled(self) -> bool:
        """Whether each thread holds all of it, so that its indices are constants."""
        return (
            self.walk is Walk.HELD
            and self.extent == self.per_thread
            and self.lanes * self.blocks == 1
        )


class Tiling(NamedTuple):
    """`order` lists the dimensions, first that along which neighbouring threads lie."""

    dimensions: tuple[Dimension, ...]
    order: tuple[int, ...]
    threads: int

    @property
    def blocks(self) -> int:
        return prod([dimension.block_count for dimension in self.dimensions])

    @property
    def cluster(self) -> int:
        return prod([d.blocks for d in self.dimensions if d.walk is Walk.HELD])

    @property
    def split(self) -> int | None:
        """The dimension whose loop several blocks share."""
        for number, dimension in enumerate(self.dimensions):
            if dimension.blocks > 1 and dimension.walk is Walk.LOOP:
                return number
        return None

    @property
    def looped(self) -> int:
        """As a bit set."""
        return sum([1 << n for n, d in enumerate(self.dimensions) if d.walk is Walk.LOOP])

    def with_splits(self, number: int, wanted: int) -> "Tiling":
        """With up to `wanted` blocks sharing the loop over this dimension, each with work to do."""
        dimensions = list(self.dimensions)
        trips = ceil_div(dimensions[number].extent, dimensions[number].tile)
        most = max(1, dimensions[number].extent // 2)  # so that the second kernel has less to do
        splits = ceil_div(trips, ceil_div(trips, min(most, wanted)))
        dimensions[number] = dimensions[number]._replace(blocks=splits)
        return self._replace(dimensions=tuple(dimensions))

    def points(self, mask: int) -> int:
        """How many a thread holds of the dimensions in this bit set."""
        count = 1
        for number in members(mask):
            dimension = self.dimensions[number]
            count *= dimension.vector * dimension.items
        return count

    def turns(self, scope: Iterable[tuple[int, int]]) -> int:
        count = 1
        for number, _ in scope:
            count *= self.dimensions[number].trips
        return count

    def apart(self, number: int) -> int:
        """How many threads lie between neighbouring lanes of this dimension."""
        count = 1
        for inner in self.order[: self.order.index(number)]:
            count *= self.dimensions[inner].lanes
        return count

    def lanes_in_warp(self, number: int) -> int:
        return max(1, min(self.dimensions[number].lanes, WARP // self.apart(number)))

    def describe(self, reduced: frozenset[int]) -> str:
        ordered = [self.dimensions[number] for number in self.order]
        shared = [d for d in ordered if d.lanes > 1]
        together = [d for d in shared if reduced.issuperset(d.axes)]
        if sum(d.walk is Walk.GRID and d.per_thread > 1 for d in ordered) > 1:
            kind = "tiles"
        elif together:
            kind = "rows" if together[0] is shared[0] else "columns"
        else:
            kind = "pointwise"
        kind += ", split" * (self.split is not None) + ", clusters" * (self.cluster > 1)
        parts = [
            f"{d.extent:,} {d.walk.value} by {d.lanes}x{d.per_thread}"
            + f" on {d.blocks} blocks" * (d.blocks > 1)
            for d in ordered
        ]
        return f"{kind} ({'; '.join(parts) or 'one point'})"
