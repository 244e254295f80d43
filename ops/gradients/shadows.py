"""The cotangents of a buffer's elements, during the backward pass.

A shadow could be a buffer of zeros to which each reader adds in place, but that would not fuse. So
it is a list of *pieces*: layouts in the buffer, each with a value. Adding appends a piece. Taking a
region sums the pieces that meet it, and leaves views of what lies outside. In pure code that is
usually one piece, which is handed on as it is.

Only when the pieces are not boxes of one grid, are too many, or must be scattered into, does the
shadow get a *dense* buffer, which is then updated in place.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from weakref import ref

from cuelist.engine import dtypes
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.runtime.runtime import Runtime
from cuelist.engine.runtime.storage import Buffer
from cuelist.ops.arrange import as_contiguous
from cuelist.ops.derivatives.indexing import add_elements
from cuelist.ops.derivatives.rule import Sparse, broadcast_axes
from cuelist.ops.derivatives.tensor import Tensor, call
from cuelist.ops.elementwise.record import apply, assign, convert, full
from cuelist.ops.gradients import boxes
from cuelist.ops.gradients.boxes import Patch
from cuelist.ops.transforms.transcript import flat_cover, spans

MAX_PIECES = 64
MAX_WINDOW = 16  # overlapping windows of up to this length become one piece for each position


class Shadow:
    """The cotangents of one buffer of `nbytes`. `is_masked` is as in `Backward`."""

    def __init__(self, runtime: Runtime, nbytes: int) -> None:
        self._runtime, self._nbytes = runtime, nbytes
        self._pieces: dict[Layout, Tensor] = {}  # each layout is in memory order
        self._sparse: list[tuple[Layout, Callable[[Tensor], None]]] = []
        self._dense: Tensor | None = None  # flat
        self._dense_start = 0  # where in the buffer that begins, in bytes
        self._is_pinned = False
        self.is_masked = False

    def overlaps(self, layout: Layout) -> bool:
        """Return whether any element of `layout` may have a cotangent."""
        return any(map(layout.overlaps, self._layouts()))

    def add(self, layout: Layout, value: Tensor | Sparse) -> None:
        """Add to the elements of `layout`. An element that it has several times gets each share."""
        if isinstance(value, Sparse):
            self._sparse.append((layout, value.add_to))
        else:
            self._add_piece(*_summed_over_repeats(layout, value))
        if len(self._pieces) + len(self._sparse) > MAX_PIECES:
            self.settle()

    def take(self, layout: Layout) -> Tensor | None:
        """Return the cotangent of these elements, or None if it is zero, and clear it."""
        if not self.overlaps(layout):
            return None
        ordered = _in_memory_order(layout, layout)[0]
        is_dense = self._dense is not None or self._sparse
        value = None if is_dense else self._take_pieces(ordered)
        return _from_memory_order(layout, self._take_dense(ordered) if value is None else value)

    def in_place(self, layout: Layout) -> Tensor:
        """Return the cotangent of these elements as a view, through which it can be changed."""
        self.settle(layout)
        return self._dense_view(layout)

    def pin(self, layout: Layout, storage: Tensor) -> None:
        """Keep this empty shadow in `storage`, as the flat `layout`. A loop needs that."""
        self._dense, self._dense_start, self._is_pinned = storage, layout.offset, True

    def move_to(self, other: "Shadow", shift: int) -> None:
        """Add all to the shadow of a buffer in which the elements lie `shift` bytes further on."""
        if self._dense is not None:
            other.add(self._dense_layout().shifted(shift), self._dense)
        for layout, value in self._pieces.items():
            other.add(layout.shifted(shift), value)
        for layout, add_to in self._sparse:
            other.add(layout.shifted(shift), Sparse(add_to))
        other.is_masked |= self.is_masked

    def settle(self, *needed: Layout) -> None:
        """Add all that is waiting to the dense buffer, which then also covers `needed`."""
        layouts = [*self._layouts(), *needed]
        if self._dense is None:
            self._make_dense(flat_cover(layouts, self._nbytes))
        elif not all(spans(self._dense_layout(), layout) for layout in layouts):
            assert not self._is_pinned
            dtype = flat_cover(layouts).dtype
            self._add_piece(self._dense_layout(), self._dense)
            self._make_dense(contiguous(dtype, (self._nbytes // dtype.itemsize,)))
        elif sum(layout.nbytes for layout in self._pieces) > self._dense.layout.nbytes:
            # Summing the pieces first takes one pass over the buffer, and not one for each.
            flat = self._dense_layout()
            if (total := self._take_pieces(_in_memory_order(flat, flat)[0])) is not None:
                self._add_piece(flat, total.reshape(*flat.shape))
        pieces, sparse, self._pieces, self._sparse = self._pieces, self._sparse, {}, []
        for layout, value in pieces.items():
            target = self._dense_view(layout).view
            apply("add", target, value.view, out=target)
        for layout, add_to in sparse:
            add_to(self._dense_view(layout))

    def _layouts(self) -> Iterator[Layout]:
        yield from self._pieces
        yield from [layout for layout, _ in self._sparse]
        if self._dense is not None:
            yield self._dense_layout()

    def _dense_layout(self) -> Layout:
        assert self._dense is not None
        return self._dense.layout.shifted(self._dense_start)

    def _dense_view(self, layout: Layout) -> Tensor:
        assert self._dense is not None
        return self._dense.viewed(layout.shifted(-self._dense_start))

    def _make_dense(self, cover: Layout) -> None:
        """Start from the sum of the pieces if that needs no updates, and otherwise from zeros."""
        ordered = _in_memory_order(cover, cover)[0]
        first = self._take_pieces(ordered) if self._pieces else None
        if first is None:
            whole = next((x for x in self._pieces if _fills(x, cover)), None)
            first = None if whole is None else self._pieces.pop(whole)
        if first is None:
            storage = full(self._runtime, cover.shape, 0, cover.dtype)
        else:
            storage = convert(first.view)
        self._dense = Tensor(storage.with_layout(contiguous(cover.dtype, cover.shape)))
        self._dense_start = cover.offset

    def _take_dense(self, layout: Layout) -> Tensor:
        taken = self.in_place(layout)
        if not self._is_pinned and _fills(layout, self._dense_layout()):
            self._dense = None
            return taken
        copy = Tensor(convert(taken.view))
        assign(taken.view, 0)
        return copy

    def _add_piece(self, layout: Layout, value: Tensor) -> None:
        layout, reordered = _in_memory_order(layout, value.layout)
        value = value.viewed(reordered)
        if not layout.repeats_itself:
            self._pieces[layout] = self._pieces[layout] + value if layout in self._pieces else value
            return
        axis = min(_overlapping_axes(layout), key=layout.shape.__getitem__)
        if layout.shape[axis] > MAX_WINDOW:
            self._sparse.append((layout, lambda target: add_elements(target, value)))
            return
        for index in range(layout.shape[axis]):
            self._add_piece(layout.narrow(axis, index, 1), value.sliced(axis, index, index + 1))

    def _take_pieces(self, layout: Layout) -> Tensor | None:
        """Take a layout in memory order. If the pieces have no common grid, leave them be."""
        touching = [x for x in self._pieces if x.overlaps(layout)]
        if touching == [layout]:
            return self._pieces.pop(layout)
        if any(x.dtype != layout.dtype for x in touching):
            return self._take_mixed(layout, touching)
        if (most := self._take_most(layout)) is not None:
            return most
        # Pieces with no grid in common, as x[1:] and x[::2], may each have one with the layout.
        groups = [touching] if boxes.common_grid([layout, *touching]) else [[x] for x in touching]
        grids = [found for group in groups if (found := boxes.common_grid([layout, *group]))]
        if len(grids) < len(groups):
            return None
        patches = [self._patches(x, own[1:]) for x, (_, own) in zip(groups, grids, strict=True)]
        first, *others = [
            self._cut(grid, own[0], parts).reshape(*layout.shape)
            for (grid, own), parts in zip(grids, patches, strict=True)
        ]
        return sum(others, first)

    def _take_most(self, layout: Layout) -> Tensor | None:
        """Take most of the buffer, as a stencil does, if pieces reach beyond that. Or give None.

        Summing all the pieces in one pass leaves views of one value. Otherwise each piece would
        leave its own edges, which small kernels would have to add up.
        """
        layouts = [layout, *self._pieces]
        is_most = len(layouts) > 2 and 2 * layout.nbytes > flat_cover(layouts).nbytes
        if not is_most or any(x.dtype != layout.dtype for x in layouts):
            return None
        if not (found := boxes.common_grid(layouts)):
            return None
        grid, (target, *own) = found
        if (whole := boxes.bounding_box([target, *own])) == target:
            return None
        total = boxes.assembled(whole, self._patches(layouts[1:], own))
        return self._cut(grid, target, [Patch(whole, total)]).reshape(*layout.shape)

    def _patches(self, layouts: list[Layout], own: list[boxes.Bounds]) -> list[Patch]:
        """Remove these pieces, and return them as patches of their boxes."""
        return [
            Patch(box, self._pieces.pop(layout).reshape(*boxes.shape_of(box)))
            for layout, box in zip(layouts, own, strict=True)
        ]

    def _cut(self, grid: boxes.Grid, target: boxes.Bounds, patches: list[Patch]) -> Tensor:
        """Return the sum of the patches within `target`, and keep the rest of them as pieces."""
        inside = []
        for patch in patches:
            shared = boxes.intersection(patch.box, target)
            rest = [patch.box]
            if boxes.size_of(shared):
                inside.append(patch.within(shared))
                rest = list(boxes.around(patch.box, shared))
            for box in rest:
                self._add_piece(grid.layout_of(box), patch.within(box).value)
        if not inside:
            return patches[0].value.constant(0).broadcast(boxes.shape_of(target))
        return boxes.assembled(target, inside)

    def _take_mixed(self, layout: Layout, touching: list[Layout]) -> Tensor | None:
        """Take from pieces of which some are complex, and others are views of parts."""
        real = [x for x in touching if x.dtype.kind != "c"]
        if layout.dtype.kind == "c" and not any(s % 2 for x in real for s in x.strides):
            for own in real:  # as for z.real. These fuse better as whole numbers
                part = own.offset % layout.dtype.itemsize
                value, halved = self._pieces.pop(own), tuple([s // 2 for s in own.strides])
                whole = call("complex", 0, value) if part else call("complex", value, 0)
                self._add_piece(Layout(layout.dtype, own.shape, halved, own.offset - part), whole)
            return self._take_pieces(layout)
        for own in touching:
            if own.dtype.kind == "c":
                value = self._pieces.pop(own)
                self._add_piece(_as_pairs(own), value.viewed(_as_pairs(value.layout)))
        if layout.dtype.kind != "c":
            return self._take_pieces(layout)
        if (pairs := self._take_pieces(_as_pairs(layout))) is None:
            return None
        view = as_contiguous(pairs.view)
        view = convert(view) if view.layout.offset % layout.dtype.itemsize else view
        numbers = contiguous(layout.dtype, layout.shape).shifted(view.layout.offset)
        return Tensor(view.with_layout(numbers))


def _as_pairs(layout: Layout) -> Layout:
    """View complex numbers as real ones, with one more axis of size 2."""
    dtype, shape, strides, offset = layout
    return Layout(dtypes.real_type(dtype), (*shape, 2), (*[2 * s for s in strides], 1), offset)


def _fills(layout: Layout, flat: Layout) -> bool:
    return layout.span == flat.span and layout.nbytes == flat.nbytes


def _overlapping_axes(layout: Layout) -> tuple[int, int]:
    """Return two neighbouring axes, of which the outer steps into what the inner ones span."""
    reach = 0
    for axis in reversed(range(len(layout.shape))):
        if layout.strides[axis] <= reach:
            break
        reach += layout.strides[axis] * (layout.shape[axis] - 1)
    return axis, axis + 1


def _summed_over_repeats(layout: Layout, value: Tensor) -> tuple[Layout, Tensor]:
    """Sum over the axes along which the layout is broadcast, unless they have size 1 already."""
    for axis in (repeated := broadcast_axes(layout)):
        layout = layout.narrow(axis, 0, 1)
    axes = tuple([axis for axis in repeated if value.shape[axis] > 1])
    return layout, value.sum(axes).astype(layout.dtype).broadcast(layout.shape)


def _memory_order(layout: Layout) -> list[int]:
    axes = [axis for axis, extent in enumerate(layout.shape) if extent > 1]
    return sorted(axes, key=lambda axis: -abs(layout.strides[axis]))


def _in_memory_order(layout: Layout, other: Layout) -> tuple[Layout, Layout]:
    """Reverse, sort and drop axes until the strides are positive and fall. `other` follows."""
    order = _memory_order(layout)
    for axis in order:
        if layout.strides[axis] < 0:
            last = layout.shape[axis] - 1
            layout, other = (x.narrow(axis, last, last + 1, -1) for x in (layout, other))
    return layout.select_axes(order), other.select_axes(order)


def _from_memory_order(layout: Layout, value: Tensor) -> Tensor:
    """Undo `_in_memory_order` for a value of `layout`."""
    strides = dict(zip(_memory_order(layout), value.layout.strides, strict=True))
    restored = tuple([strides.get(axis, 0) for axis in range(len(layout.shape))])
    value = value.viewed(value.layout._replace(shape=layout.shape, strides=restored))
    for axis in strides:
        value = value.flipped(axis) if layout.strides[axis] < 0 else value
    return value


class ShadowKey(NamedTuple):
    """Names a shadow without keeping its buffer alive.

    `tag` is the serial number of the argument through which the buffer was read, if any.
    """

    buffer: ref[Buffer]
    nbytes: int
    tag: int | None


class Shadows:
    """All the shadows of one backward pass. A buffer has one for each tag that it is read under."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._shadows: dict[ref[Buffer], dict[int | None, Shadow]] = {}

    def at(self, key: ShadowKey) -> Shadow:
        by_tag = self._shadows.setdefault(key.buffer, {})
        if key.tag not in by_tag:
            by_tag[key.tag] = Shadow(self.runtime, key.nbytes)
        return by_tag[key.tag]

    def meeting(self, buffer: ref[Buffer], layout: Layout) -> list[Shadow]:
        """Return the buffer's shadows that may have a cotangent within `layout`."""
        return [x for x in self._shadows.get(buffer, {}).values() if x.overlaps(layout)]

    def take(self, buffer: ref[Buffer], layout: Layout) -> tuple[Tensor | None, bool]:
        """Take what was written to `layout`, however it was then read. Also say if it is masked."""
        total, is_masked = None, False
        for shadow in self.meeting(buffer, layout):
            value, is_masked = shadow.take(layout), is_masked or shadow.is_masked
            total = value if total is None else total + value
        return total, is_masked

    def pop(self, key: ShadowKey) -> Shadow | None:
        """Remove a whole shadow, and return it unless it is empty."""
        shadow = self._shadows.get(key.buffer, {}).pop(key.tag, None)
        everything = contiguous(dtypes.uint8, (key.nbytes,))
        return shadow if shadow and shadow.overlaps(everything) else None
