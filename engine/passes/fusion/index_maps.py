"""Finds the index of a command's result that a load reads: a view, as an affine map."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cuelist.engine.ir.affine import Access, Affine, ranges_of
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout, Shape, merge_axes, new_layout


class Split(NamedTuple):
    """The map would be affine if this axis were two, the second of `inner` points."""

    axis: int
    inner: int


def in_memory_order(command: Command) -> Command:
    """The same command on as few axes as can be, along which its result lies ever closer."""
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
def locate(load: Access, extents: Shape, result: Layout) -> list[Affine] | Split | None:
    """The index into `result` at each point of `load`. Its strides are positive, and fall."""
    ranges, steps = ranges_of(extents, load.box), load.address.steps
    corner = load.address.at_corner(ranges)
    first = _index_at(corner, result)
    if first is None or load.dtype != result.dtype:
        return None
    moved = [_index_at(corner + step, result) for _, step in steps]
    if all(second is not None for second in moved):
        from_corner = [Affine(-ranges[axis].start, ((axis, 1),)) for axis, _ in steps]
        index = [
            Affine.total(
                start, [(d, s[n] - start) for d, s in zip(from_corner, moved, strict=True) if s]
            )
            for n, start in enumerate(first)
        ]
        bounds = [form.bounds(ranges) for form in index]
        if all(0 <= low <= high < n for (low, high), n in zip(bounds, result.shape, strict=True)):
            return index
    for axis, step in steps:
        for stride in result.strides:
            inner, rest = divmod(stride, abs(step))
            if not rest and 1 < inner < extents[axis] and extents[axis] % inner == 0:
                return Split(axis, inner)
    return None


def is_one_to_one(load: Access, extents: Sequence[int], result: Layout) -> bool:
    """Whether a load that lies within `result` reads each of its elements once."""
    layout = load.layout(extents)
    return not load.box and layout.size == result.size and not layout.repeats_itself


def _index_at(address: int, result: Layout) -> list[int] | None:
    left, index = address - result.offset // result.dtype.itemsize, []
    for extent, stride in zip(result.shape, result.strides, strict=True):
        digit, left = divmod(left, stride) if extent > 1 else (0, left)
        if not 0 <= digit < extent:
            return None
        index.append(digit)
    return None if left else index
