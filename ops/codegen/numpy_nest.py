"""Evaluates a nest with NumPy, for the CPU device.

Each node's value is an array with all of the nest's axes, which has length 1 along those that the
node does not depend on. A load is a strided view, a term is one NumPy call, and broadcasting does
the rest.

Fusion can make values that are far larger than any operand. The distances between all pairs of
10,000 points, summed for each point, pass through 100 million differences. Such a nest is evaluated
in windows, here of some rows at a time, so that it needs little memory.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, TypeAlias

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import bad_device_index
from cuelist.engine.ir.affine import Access, Box, ranges_of
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.nest import BoundNest, Index, Load, Reduce, Select, Store, Term
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Shape, ceil_div
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.expression import expression_of

# A value with more points than this, and than every operand, is computed a window at a time.
MAX_POINTS = 1 << 21

Window: TypeAlias = Sequence[range]  # a part of the nest's points: a range along each axis


class NumpyNest:
    """A nest that is prepared once, and then run on the memory of any frame."""

    def __init__(self, bound: BoundNest) -> None:
        self._bound, self._nest = bound, (nest := bound.nest)
        self._whole = ranges_of(nest.extents)
        self._regions = {access: self._region(access) for access in nest.accesses}
        self._limit = max(
            MAX_POINTS, *[nest.volume(access.address.axes) for access in nest.accesses]
        )
        # For each node, the axes of every array that is made on the way to its value.
        self._array_axes: list[set[frozenset[int]]] = []
        for node, free in zip(nest.nodes, nest.free_axes, strict=True):
            own = free.union(node.axes) if isinstance(node, Reduce) else free
            self._array_axes.append(
                {own}.union(*[self._array_axes[argument] for argument in node.arguments])
            )
        self._stored_nodes = [argument for store in nest.stores for argument in store.arguments]
        # Windows must be independent, so they cut only axes that every store has and none reduces.
        reduced_axes = {axis for node in nest.reductions.values() for axis in node.axes}
        in_all_stores = frozenset.intersection(*map(nest.axes_of, nest.stores))
        self._windows = list(
            self._cut(self._whole, self._stored_nodes, sorted(in_all_stores - reduced_axes))
        )

    def run(self, frame: Frame, produced: Array | None = None) -> None:
        """Evaluate the nest and store its results. An epilogue gets its anchor's as `produced`."""
        for window in self._windows:
            values = iter(self._evaluate(self._stored_nodes, window, frame, produced))
            for store in self._nest.stores:
                self._store(store, window, frame, *[next(values) for _ in store.arguments])

    def _largest_array(self, window: Window, numbers: Sequence[int]) -> int:
        """Return the points of the largest array that evaluating these nodes in a window makes."""
        arrays = [axes for number in numbers for axes in self._array_axes[number]]
        return max(prod([len(window[axis]) for axis in axes]) for axes in arrays)

    def _cut(self, window: Window, numbers: Sequence[int], axes: Sequence[int]) -> Iterator[Window]:
        """Cut `window` along the longest of `axes`, so that these nodes' arrays fit the limit."""
        parts = ceil_div(self._largest_array(window, numbers), self._limit)
        if parts == 1 or not axes:
            yield window
            return
        axis = max(axes, key=lambda axis: len(window[axis]))
        length = max(1, len(window[axis]) // parts)
        for start in range(0, len(window[axis]), length):
            yield [*window[:axis], window[axis][start : start + length], *window[axis + 1 :]]

    def _evaluate(
        self, wanted: Sequence[int], window: Window, frame: Frame, produced: Array | None = None
    ) -> list[Array]:
        """Return the values of the `wanted` nodes in a window, freeing the others early."""
        is_whole_nest = wanted is self._stored_nodes and window is self._whole
        values: dict[int, Any] = {}
        for number, has_own_windows, dead in (
            self._order_of_whole_nest if is_whole_nest else self._order(wanted, window)
        ):
            node = self._nest.nodes[number]
            if has_own_windows and isinstance(node, Reduce):
                value = self._reduce_in_windows(number, node, window, frame)
            else:
                arguments = [values[argument] for argument in node.arguments]
                value = self._value(number, arguments, window, frame, produced)
                del arguments  # so that the dead values are freed just below
            for argument in dead:
                del values[argument]
            values[number] = value.astype(node.dtype, copy=False)
        return [values[number] for number in wanted]

    @cached_property
    def _order_of_whole_nest(self) -> list[tuple[int, bool, set[int]]]:
        return self._order(self._stored_nodes, self._whole)

    def _order(self, wanted: Sequence[int], window: Window) -> list[tuple[int, bool, set[int]]]:
        """Return the steps that compute the `wanted` nodes.

        Each has a node's number, whether the node is a reduction that evaluates its arguments in
        windows of its own, and the nodes whose last user it is.
        """
        order, needed = [], set(wanted)
        for number, node in reversed(list(enumerate(self._nest.nodes))):
            if number in needed:
                has_own_windows = isinstance(node, Reduce) and (
                    self._largest_array(window, [number]) > self._limit
                    or any(window[axis] != self._whole[axis] for axis in node.axes)
                )
                order.append(
                    (
                        number,
                        has_own_windows,
                        set() if has_own_windows else {*node.arguments} - needed,
                    )
                )
                needed |= order[-1][2]
        return order[::-1]

    def _value(
        self, number: int, arguments: list[Array], window: Window, frame: Frame, produced: Any
    ) -> Any:
        node = self._nest.nodes[number]
        if isinstance(node, Term):
            expression = expression_of(node)
            typed = zip(node.scalars, expression.scalar_types, strict=True)
            scalars = [frame.scalar(self._bound.scalars[n], dtype) for n, dtype in typed]
            value = expression.evaluate(arguments, scalars)
            return value if arguments else np.reshape(value, (1,) * len(window))
        if isinstance(node, Load):
            value = self._load(node.access, window, frame, *arguments)
            # A value is a view of memory, so it is copied if a store is going to overwrite that.
            return value.copy() if self._nest.is_updated(node.access) else value
        if isinstance(node, Index):
            offset = np.full((1,) * len(window), node.form.offset, np.int64)
            return sum((step * _indices(window, axis) for axis, step in node.form.steps), offset)
        if isinstance(node, Select):
            return np.where(_is_within(window, node.box), *arguments)
        if isinstance(node, Reduce):
            return _combine(node.combiner, node.axes, window, arguments)
        return produced.reshape(-1, *self._nest.extents)[node.half]

    def _reduce_in_windows(self, number: int, node: Reduce, window: Window, frame: Frame) -> Any:
        """Reduce one window of the reduced axes after another, and merge the partial results."""
        window = [self._whole[a] if a in node.axes else part for a, part in enumerate(window)]
        combiner, totals = COMBINERS[node.combiner], list[Array]()
        for part in self._cut(window, [number], node.axes):
            arguments = self._evaluate(node.arguments, part, frame)
            found = [_combine(name, node.axes, part, arguments) for name in combiner.partials]
            if totals:
                both = [np.stack(pair) for pair in zip(totals, found, strict=True)]
                merging = [COMBINERS[COMBINERS[name].merged_by] for name in combiner.partials]
                found = [each.numpy((0,), *both[: each.arity])[0] for each in merging]
            totals = found
        return totals[-1]

    def _region(self, access: Access) -> Region:
        """Return what an access touches, with all the nest's axes and then any that it indexes."""
        slot, layout = self._bound.region(access)
        ranges = ranges_of(self._nest.extents, access.box)
        strides = access.address.strides(range(len(ranges)))
        shape = tuple(
            [len(part) if step else 1 for part, step in zip(ranges, strides, strict=True)]
        )
        if access.table:
            shape, strides = (*shape, access.table[0]), (*strides, access.table[1])
        return Region(slot, layout._replace(shape=shape, strides=strides))

    def _view(self, access: Access, window: Window, frame: Frame) -> Array:
        """Return the part of an access's memory that lies within both the window and its box."""
        array = frame.array(self._regions[access])
        if window is self._whole:
            return array
        ranges, index = ranges_of(self._nest.extents, access.box), [slice(None)] * len(window)
        for axis in access.address.axes:
            start = ranges[axis].start
            index[axis] = slice(
                max(window[axis].start - start, 0), max(window[axis].stop - start, 0)
            )
        return array[tuple(index)] if index else array

    def _load(self, access: Access, window: Window, frame: Frame, index: Any = None) -> Array:
        array = self._view(access, window, frame)
        if access.table:
            return read_rows(array, index, frame)
        if not access.box:
            return array
        # Outside its box a load has no meaning, and gives zeros here.
        shape, inside = list(array.shape), [slice(None)] * array.ndim
        for axis, start, _ in access.box:
            before = max(start - window[axis].start, 0)
            shape[axis], inside[axis] = len(window[axis]), slice(before, before + array.shape[axis])
        padded = np.zeros(shape, array.dtype)
        padded[tuple(inside)] = array
        return padded

    def _store(
        self, store: Store, window: Window, frame: Frame, value: Array, *index_values: Array
    ) -> None:
        array = self._view(store.access, window, frame)
        if store.access.table:
            write_rows(array, frame, value, *index_values)
        else:
            array[...] = value


def read_rows(table: Array, index: Array, frame: Frame) -> Array:
    """Gather along the last axis of `table`. A bad index is reported to `frame`, and gives 0."""
    index, is_valid = _checked(index, table.shape[-1], frame)
    picked = np.asarray(table[(*_open_grid(table.shape[:-1]), index)])
    return picked if is_valid is True else np.where(is_valid, picked, table.dtype.type(0))


def write_rows(table: Array, frame: Frame, value: Array, index: Array, *is_last: Array) -> None:
    """Scatter along the last axis of `table`, except where `is_last` is given and false.

    A bad index is reported to `frame`, and writes nothing.
    """
    index, writes = _checked(index, table.shape[-1], frame)
    grid = _open_grid(table.shape[:-1])
    writes, value, *where = np.broadcast_arrays(
        writes & is_last[0] if is_last else writes, value, *grid, index
    )
    table[tuple([part[writes] for part in where])] = value[writes]


def with_epilogue(
    group: Group, produce: Callable[[Command, Frame], Array]
) -> Callable[[Frame], None]:
    """Return a function that runs `produce` and then the epilogue, for each member of the group."""
    members = [(member.lead, NumpyNest(member.fused)) for member in group.members]

    def run(frame: Frame) -> None:
        for command, epilogue in members:
            epilogue.run(frame, produce(command, frame))

    return run


def _indices(window: Window, axis: int) -> Array:
    shape = [-1 if other == axis else 1 for other in range(len(window))]
    return np.arange(window[axis].start, window[axis].stop).reshape(shape)


def _is_within(window: Window, box: Box) -> Any:
    is_within: Any = True
    for axis, start, stop in box:
        is_within = is_within & (start <= _indices(window, axis)) & (_indices(window, axis) < stop)
    return is_within


def _combine(name: str, axes: tuple[int, ...], window: Window, arguments: Sequence[Array]) -> Any:
    combiner = COMBINERS[name]
    reduced = [len(part) if axis in axes else 1 for axis, part in enumerate(window)]
    whole = arguments[: combiner.arity]
    if len(whole) > 1 or any(whole[0].shape[axis] != reduced[axis] for axis in axes):
        # An argument that is constant along a reduced axis still counts once for each point of it.
        *whole, _ = np.broadcast_arrays(*whole, np.broadcast_to(False, reduced))
    return np.asarray(combiner.numpy(axes, *whole))


def _open_grid(shape: Shape) -> list[Array]:
    """Return an index array for each axis, which together broadcast to every point of `shape`."""
    return [np.arange(n).reshape(-1, *[1] * axis) for axis, n in enumerate(shape[::-1])][::-1]


def _checked(index: Array, extent: int, frame: Frame) -> tuple[Array, Any]:
    """Return the index with 0 for each bad entry, and where it was good (True if everywhere)."""
    index = index.astype(np.int64, copy=False)
    is_bad = np.asarray((index < -extent) | (index >= extent))
    if not np.count_nonzero(is_bad):
        return index, True
    frame.fail(bad_device_index(int(np.asarray(index)[is_bad][0]), extent))
    return np.where(is_bad, 0, index), ~is_bad
