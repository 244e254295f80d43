"""The data that says how a nest is spread over blocks, threads and registers.

A tiling has one entry for each dimension, which is a group of the nest's axes flattened into one
index. The entry says how large a tile of that dimension a block handles at a time, and how the rest
of the dimension is covered. Pointwise, row, column and split kernels are all special cases.

For example, `sum(x * 2, axis=1)` on a 4096 x 1024 float32 matrix gets this tiling on an H100:

    dimension    extent  placement  lanes  vector  items  tile
    0 (rows)       4096  GRID           8       1      1     8
    1 (columns)    1024  REGISTERS     32       4      8  1024
    order = (1, 0), threads = 256

So there are 512 blocks, each with 8 x 32 threads and 8 rows. The columns come first in `order`, so
the 32 threads of a warp share one row. Each thread loads 8 vectors of 4 floats from it. The comment
at the top of ../cuda_nest.py shows the kernel.

Throughout this package, a point is one combination of indices, and a `mask` is a set of dimensions
in which bit n stands for dimension n. So `mask >> n & 1` tests whether dimension n is in the set.
"""

from collections.abc import Iterable
from enum import StrEnum
from math import prod
from typing import NamedTuple

from cuelist.engine.layout import Shape, ceil_div
from cuelist.ops.codegen.schedules.structure import dimensions_in

WARP = 32
MAX_VECTOR = 8  # elements in one vector load or store


class Placement(StrEnum):
    """How the tiles of a dimension cover its extent. `plan.explain()` prints the values.

    It is a StrEnum because the search hashes many tilings, and a plain Enum hashes slowly.
    """

    GRID = "over the grid"  # each tile goes to a different block
    REGISTERS = "in registers"  # one tile covers the extent, so a value is loaded only once
    LOOP = "in a loop"  # the block loops over the tiles


class Dimension(NamedTuple):
    """How one dimension is tiled. A tile has `lanes * vector * items` points.

    Within a tile, the lane `l` has its item `i` at index `(i * lanes + l) * vector`, so that
    neighbouring lanes have neighbouring vectors.
    """

    axes: Shape  # the nest's axes that are flattened into it, outermost first
    extent: int
    placement: Placement
    lanes: int = 1  # threads along this dimension; a power of two, which may exceed a warp
    vector: int = 1  # consecutive points that a thread takes together
    items: int = 1  # vectors that each thread takes from a tile
    # The blocks that share the dimension. With REGISTERS they are a cluster, and hold a tile each.
    # With LOOP they divide the iterations of a split reduction. With GRID this is always 1.
    blocks: int = 1

    @property
    def per_thread(self) -> int:
        return self.vector * self.items

    @property
    def tile(self) -> int:
        return self.lanes * self.vector * self.items

    @property
    def trip_count(self) -> int:
        """The iterations of one block's loop over this dimension, or 1 if it has no loop."""
        _, extent, placement, lanes, vector, items, blocks = self
        if placement is Placement.LOOP:
            return ceil_div(extent, lanes * vector * items * blocks)
        return 1

    @property
    def block_count(self) -> int:
        """The factor that this dimension contributes to the size of the grid."""
        return ceil_div(self.extent, self.tile) if self.placement is Placement.GRID else self.blocks

    @property
    def is_unrolled(self) -> bool:
        """Whether one thread holds the whole dimension, so that its indices are constants."""
        return (
            self.placement is Placement.REGISTERS
            and self.extent == self.per_thread
            and self.lanes * self.blocks == 1
        )


class Tiling(NamedTuple):
    """The tiling of a whole nest. A dimension's number is its position in `dimensions`."""

    dimensions: tuple[Dimension, ...]
    # The dimensions' numbers. The first varies fastest with threadIdx.x, and with blockIdx.x.
    order: tuple[int, ...]
    threads: int  # in a block; at least the product of all the dimensions' lanes

    @property
    def blocks(self) -> int:
        return prod([dimension.block_count for dimension in self.dimensions])

    @property
    def cluster(self) -> int:
        """The blocks in a cluster, or 1 if the kernel uses no clusters."""
        return prod([d.blocks for d in self.dimensions if d.placement is Placement.REGISTERS])

    @property
    def split(self) -> int | None:
        """The number of the dimension whose loop is divided among blocks, if there is one."""
        for number, dimension in enumerate(self.dimensions):
            if dimension.blocks > 1 and dimension.placement is Placement.LOOP:
                return number
        return None

    @property
    def looped(self) -> int:
        """The mask of the dimensions that are loops."""
        return sum([1 << n for n, d in enumerate(self.dimensions) if d.placement is Placement.LOOP])

    def with_splits(self, number: int, wanted: int) -> "Tiling":
        """Return this tiling with the loop over one dimension divided among up to `wanted` blocks.

        It takes fewer blocks if those need no more iterations each. A loop of 10 iterations, with 6
        blocks wanted, gets 5 blocks of 2 iterations.
        """
        dimensions = list(self.dimensions)
        tiles = ceil_div(dimensions[number].extent, dimensions[number].tile)
        # The kernel that merges the blocks' results must have a shorter reduction than this one.
        most = max(1, dimensions[number].extent // 2)
        tiles_per_block = ceil_div(tiles, min(most, wanted))
        dimensions[number] = dimensions[number]._replace(blocks=ceil_div(tiles, tiles_per_block))
        return self._replace(dimensions=tuple(dimensions))

    def points_per_thread(self, mask: int) -> int:
        """Return how many elements a thread holds of a value that depends on these dimensions."""
        count = 1
        for number in dimensions_in(mask):
            dimension = self.dimensions[number]
            count *= dimension.vector * dimension.items
        return count

    def iterations(self, scope: Iterable[tuple[int, int]]) -> int:
        """Return how often a statement runs inside these loops. structure.py defines a scope."""
        count = 1
        for number, _ in scope:
            count *= self.dimensions[number].trip_count
        return count

    def lane_stride(self, number: int) -> int:
        """Return the difference in threadIdx.x between neighbouring lanes of this dimension."""
        count = 1
        for inner in self.order[: self.order.index(number)]:
            count *= self.dimensions[inner].lanes
        return count

    def lanes_in_warp(self, number: int) -> int:
        """Return how many of this dimension's lanes lie within one warp."""
        return max(1, min(self.dimensions[number].lanes, WARP // self.lane_stride(number)))

    def describe(self, reduced_axes: frozenset[int]) -> str:
        """Return the tiling in words, for `plan.explain()`.

        The example above is "rows (1,024 in registers by 32x32; 4,096 over the grid by 8x1)", where
        32x32 means 32 lanes with 32 points each.
        """
        ordered = [self.dimensions[number] for number in self.order]
        threaded = [d for d in ordered if d.lanes > 1]
        reduced_by_threads = [d for d in threaded if reduced_axes.issuperset(d.axes)]
        if sum(d.placement is Placement.GRID and d.per_thread > 1 for d in ordered) > 1:
            kind = "tiles"
        elif reduced_by_threads:
            kind = "rows" if reduced_by_threads[0] is threaded[0] else "columns"
        else:
            kind = "pointwise"
        if self.split is not None:
            kind += ", split"
        if self.cluster > 1:
            kind += ", clusters"
        parts = [
            f"{d.extent:,} {d.placement.value} by {d.lanes}x{d.per_thread}"
            + (f" on {d.blocks} blocks" if d.blocks > 1 else "")
            for d in ordered
        ]
        return f"{kind} ({'; '.join(parts) or 'one point'})"
