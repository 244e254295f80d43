"""Buffers of device memory, and the views that users hold of them.

A `Buffer` is a number of bytes, and a view is a buffer with a layout. Recorded steps refer only to
buffers, and users only to views. So a buffer whose views have all died is a temporary::

    y = (x * 2).sum()    # no view of `x * 2` is left, so it need never be stored
"""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from attrs import define

from cuelist.engine.errors import Error
from cuelist.engine.finalizers import Releases
from cuelist.engine.layout import Layout


@define(eq=False)
class Restriction:
    """Makes any use of the buffers that share it raise ``kind(reason)``, as they hold no values.

    It is put on matrices that were made inside a recording, and on the results of a step that could
    not run. Setting `reason` to "" lifts it from all its buffers at once.
    """

    kind: type[Error]
    reason: str


class Buffer:
    """A block of device memory. It has no address until a submission needs one.

    `holder` is a weak reference to its first view, which all its other views keep alive. So
    ``holder()`` is None once the user can no longer read the buffer.
    """

    __slots__ = ("__weakref__", "address", "holder", "nbytes", "restriction")

    is_imported: ClassVar[bool] = False
    holder: Callable[[], object]

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.address: int | None = None
        self.restriction: Restriction | None = None

    @property
    def byte_range(self) -> tuple[int, int]:
        """The half-open range of addresses that it covers, once it has an address."""
        return self.address or 0, (self.address or 0) + self.nbytes


class ImportedBuffer(Buffer):
    """Another library's memory. `owners` keep it until the work that used it has ended."""

    __slots__ = ("owners",)

    is_imported = True

    def __init__(self, address: int, nbytes: int, owner: object, releases: Releases) -> None:
        super().__init__(nbytes)
        self.address, self.owners = address, [owner]
        self.holder = lambda: True  # its owner can see it at any time
        releases.after_death(self, self.owners.clear)


class BufferView:
    """Part of a buffer, read as a matrix.

    `base` is None for a buffer's first view. For any other, it keeps that first view alive,
    directly or through an `ExportHandle`.
    """

    __slots__ = ("__weakref__", "base", "buffer", "layout", "writable")

    buffer: Buffer
    layout: Layout
    base: object
    writable: bool

    def overlaps(self, other: BufferView) -> bool:
        """Whether the two may share a byte."""
        layout = self._layout_of(other)
        return layout is not None and self.layout.overlaps(layout)

    def coincides(self, other: BufferView) -> bool:
        """Whether both have each element in the same place."""
        return self.layout == self._layout_of(other)

    def _layout_of(self, other: BufferView) -> Layout | None:
        """Returns the layout of `other` relative to this buffer, or None if they cannot overlap.

        Two different buffers can overlap only if both are imported.
        """
        ours, theirs = self.buffer, other.buffer
        if ours is theirs:
            return other.layout
        if not (ours.is_imported and theirs.is_imported):
            return None
        return other.layout.shifted((theirs.address or 0) - (ours.address or 0))
