"""Takes a load and the layout of the result that it reads, and gives the index of the element read.

To inline a command, the fuser must know which element of its result a load reads at each point. The
load has only an address, in which any transposes, slices and reshapes are folded together. For a
row-major result of shape (4, 10):

    address 10 * j + i     index (j, i)        a transpose
    address 20 + i         index (2, i)        a row
    address k, up to 40    (k // 10, k % 10)   a flattening

The last is not affine, but it becomes so once the nest's axis k is split into axes of 4 and 10.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cuelist.engine.dtypes import DType, real_type
from cuelist.engine.ir.affine import Access, Affine, ranges_of
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout, Shape, merge_axes, new_layout


class AxisSplit(NamedTuple):
    """A request to split a nest's `axis` in two, of which the second has the extent `inner`."""

    axis: int
    inner: int


def in_memory_order(command: Command) -> Command:
    """Return an equivalent command whose result has positive strides in decreasing order.

    `locate` needs that order. Axes are reversed, sorted and merged in the result and in all
    operands alike.
    """
    operation, reads, (write,), first_scalar, position, label = command
    layouts = (write.layout, *[region.layout for region in reads])
    result, *operands = _in_memory_order(layouts)
    reads = tuple(map(Region, [region.slot for region in reads], operands))
    return Command(operation, reads, (Region(write.slot, result),), first_scalar, position, label)


@lru_cache(maxsize=4096)
def _in_memory_order(layouts: tuple[Layout, ...]) -> list[Layout]:
    _, shape, strides, _ = layouts[0]
    rank = len(shape)
    for axis, stride in enumerate(strides):
        if stride < 0:
            layouts = tuple([x.narrow(axis, shape[axis] - 1, shape[axis], -1) for x in layouts])
    order = sorted(range(rank), key=lambda axis: -abs(strides[axis]))
    all_strides = [tuple([layout.strides[axis] for axis in order]) for layout in layouts]
    extents, merged = merge_axes(tuple([shape[axis] for axis in order]), all_strides)
    return [
        new_layout((x.dtype, extents + x.shape[rank:], steps + x.strides[rank:], x.offset))
        for x, steps in zip(layouts, merged, strict=True)
    ]


@lru_cache(maxsize=4096)
def locate(load: Access, extents: Shape, result: Layout) -> list[Affine] | AxisSplit | None:
    """Return the index into `result` that `load` reads, as an affine form for each axis.

    Return an `AxisSplit` if the caller should split an axis and ask again. Return None if no affine
    index was found, as when the load also reads elements outside `result`. The strides of `result`
    should be positive and decreasing.
    """
    ranges, steps = ranges_of(extents, load.box), load.address.steps
    corner = load.address.at_corner(ranges)
    first = _index_at(corner, result)
    if first is None or load.dtype != result.dtype:
        return None
    # Guess the map from the index at the first point, and the index one step along each axis. The
    # guess gives the right address everywhere, so it is the right index if it stays within bounds.
    neighbours = [_index_at(corner + step, result) for _, step in steps]
    if None not in neighbours:
        distances = [Affine(-ranges[axis].start, ((axis, 1),)) for axis, _ in steps]
        index = []
        for n, start in enumerate(first):
            slopes = [neighbour[n] - start for neighbour in neighbours if neighbour]
            index.append(Affine.total(start, zip(distances, slopes, strict=True)))
        bounds = [form.bounds(ranges) for form in index]
        if all(0 <= low <= high < n for (low, high), n in zip(bounds, result.shape, strict=True)):
            return index
    # Perhaps one axis runs through several of the result's. If so, split it where it wraps around.
    for axis, step in steps:
        for stride in result.strides:
            inner, rest = divmod(stride, abs(step))
            if not rest and 1 < inner < extents[axis] and extents[axis] % inner == 0:
                return AxisSplit(axis, inner)
    return None


def whole_numbers(load: Access, dtype: DType) -> tuple[Access, bool] | None:
    """Return the load of the complex numbers whose parts `load` reads, and if those are imaginary.

    Return None unless it reads the same part, of numbers of type `dtype`, at every point.
    """
    offset, steps = load.address
    if load.dtype == dtype or load.dtype != real_type(dtype) or any(step % 2 for _, step in steps):
        return None
    address = Affine(offset // 2, tuple([(axis, step // 2) for axis, step in steps]))
    return load._replace(dtype=dtype, address=address), offset % 2 == 1


def is_one_to_one(load: Access, extents: Sequence[int], result: Layout) -> bool:
    """Return whether a load that lies within `result` reads each of its elements exactly once."""
    layout = load.layout(extents)
    return not load.box and layout.size == result.size and not layout.repeats_itself


def _index_at(address: int, result: Layout) -> list[int] | None:
    """Return the index of the element of `result` at `address`, or None if it has none there."""
    rest, index = address - result.offset // result.dtype.itemsize, []
    for extent, stride in zip(result.shape, result.strides, strict=True):
        digit, rest = divmod(rest, stride) if extent > 1 else (0, rest)
        if not 0 <= digit < extent:
            return None
        index.append(digit)
    return None if rest else index
