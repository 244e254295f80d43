"""Keeps the values that the backward pass will read.

A value is kept as a view, which costs nothing. Only when a step is about to overwrite it is it
copied, and the view then moves to the copy.
"""

from collections.abc import Iterable, Sequence
from itertools import count
from math import inf
from typing import NamedTuple

from cuelist.engine.layout import Layout
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.storage import Buffer
from cuelist.ops.derivatives.rule import broadcast_axes
from cuelist.ops.elementwise.record import assign
from cuelist.ops.transforms.markers import snapshot_of
from cuelist.ops.transforms.transcript import flat_cover, spans

# If a buffer has more values than this, a write to it copies them all. Otherwise a loop that fills
# in one row after another would compare each write with every row before it.
MAX_WATCHED = 16

_clock = count()


class Backup(NamedTuple):
    """What the elements of `layout` held at one time. `view` has the same shape."""

    time: float
    layout: Layout
    view: View


class SavedValue:
    """`view` has the value. `backup` is the copy that it lies in, once there is one."""

    __slots__ = ("backup", "view")

    def __init__(self, view: View) -> None:
        self.view = view
        self.backup: Backup | None = None


class SavedValues:
    """The saved values that are still views of the user's buffers."""

    def __init__(self) -> None:
        # Views with different bases are kept apart, since an outer tape may tell them apart.
        self._watched: dict[Buffer, dict[tuple[int, Layout], SavedValue]] = {}

    def save(self, view: View, layout: Layout) -> SavedValue:
        view = view.with_layout(layout)
        watched = self._watched.setdefault(view.buffer, {})
        return watched.setdefault((id(view.base), layout), SavedValue(view))

    def before_write(self, buffer: Buffer, layout: Layout | None = None) -> None:
        """Copy the values that a write to `layout`, or to anywhere in the buffer, would change."""
        watched = self._watched.get(buffer)
        if not watched:
            return
        takes_all = layout is None or len(watched) > MAX_WATCHED
        by_base: dict[int, list[SavedValue]] = {}
        for base, own in list(watched):
            if takes_all or (layout and own.overlaps(layout)):
                by_base.setdefault(base, []).append(watched.pop((base, own)))
        for values in by_base.values():
            _copy(values)
        if not watched:
            del self._watched[buffer]

    def detach(self) -> None:
        """Copy each value that the user can still write to. The caller holds the runtime's lock."""
        for buffer in list(self._watched):
            if not _becomes_private(buffer, list(self._watched[buffer].values())):
                self.before_write(buffer)
        self.clear()

    def clear(self) -> None:
        self._watched.clear()


def _becomes_private(buffer: Buffer, values: Sequence[SavedValue]) -> bool:
    """Find out if only these values hold the buffer, by briefly letting go of its first view."""
    first = buffer.holder
    if buffer.is_imported or any(value.view.base is not first() for value in values):
        return False
    runtime, layouts = values[0].view.runtime, [value.view.layout for value in values]
    for value in values:
        del value.view
    survivor = first()
    holder = survivor if isinstance(survivor, View) else View(runtime, buffer, layouts[0])
    for value, layout in zip(values, layouts, strict=True):
        value.view = holder.with_layout(layout)
    return survivor is None


def _compact(layout: Layout) -> Layout:
    """Return a layout that has all the elements of this one, and none twice."""
    for axis in broadcast_axes(layout):
        layout = layout.narrow(axis, 0, 1)
    return flat_cover([layout]) if layout.repeats_itself else layout


def _copy(values: Sequence[SavedValue]) -> None:
    """Copy views of one buffer: all at once if they overlap enough, as a stencil's do."""
    first, layouts = values[0].view, [_compact(value.view.layout) for value in values]
    cover = flat_cover(layouts)
    if sum(layout.nbytes for layout in layouts) >= cover.nbytes:
        backup = Backup(next(_clock), cover, snapshot_of(first.with_layout(cover)))
        for value in values:
            value.backup = backup
            value.view = backup.view.with_layout(value.view.layout.shifted(-cover.offset))
        return
    for value, layout in zip(values, layouts, strict=True):
        own, copy = value.view.layout, snapshot_of(first.with_layout(layout))
        value.backup = Backup(next(_clock), layout, copy)
        is_flattened = own.distinct.repeats_itself
        moved = own.shifted(-layout.offset) if is_flattened else copy.layout.broadcast(own.shape)
        value.view = copy.with_layout(moved)


def restored(values: Iterable[SavedValue], flat: Layout, holder: View) -> View:
    """Fill `holder`, which stands for the part `flat` of a buffer, with that buffer's values.

    Each element is copied before its first write, so where backups disagree the earliest counts.
    """
    backups = {}
    for value in values:
        backup, own = value.backup, _compact(value.view.layout)
        if backup is None:
            backup = Backup(inf, own, value.view.with_layout(own))
        elif not spans(flat, backup.layout):  # it also serves other values, beyond this part
            original = own.shifted(backup.layout.offset)
            backup = Backup(backup.time, original, value.view.with_layout(own))
        backups[id(backup)] = backup
    for _, layout, view in sorted(backups.values(), key=lambda backup: -backup.time):
        assign(holder.with_layout(layout.shifted(-flat.offset)), view)
    return holder
