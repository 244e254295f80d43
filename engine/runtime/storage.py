"""Device memory, and the views that users hold of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from attrs import define

from cuelist.engine.errors import Error
from cuelist.engine.finalizers import Releases
from cuelist.engine.layout import Layout


@define(eq=False)
class Gate:
    """Keeps buffers from use while they hold no values, and says why."""

    kind: type[Error]
    reason: str


class Buffer:
    """A block of device memory. It has no address until a submission needs one.

    Commands hold buffers and users hold views, so `holder` tells whether a result is still wanted.
    """

    __slots__ = ("__weakref__", "address", "gate", "holder", "nbytes")

    is_imported: ClassVar[bool] = False
    holder: Callable[[], object]

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.address: int | None = None
        self.gate: Gate | None = None

    @property
    def addresses(self) -> tuple[int, int]:
        """The half-open range of its bytes, once it has an address."""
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
    """Part of a buffer, read as a matrix. `base` keeps the first view, or an export, alive."""

    __slots__ = ("__weakref__", "base", "buffer", "layout", "writable")

    buffer: Buffer
    layout: Layout
    base: object
    writable: bool

    def overlaps(self, other: BufferView) -> bool:
        layout = self._layout_of(other)
        return layout is not None and self.layout.overlaps(layout)

    def coincides(self, other: BufferView) -> bool:
        """Whether both have each element in the same place."""
        return self.layout == self._layout_of(other)

    def _layout_of(self, other: BufferView) -> Layout | None:
        """Where `other` lies from the start of this buffer. Only imports share memory."""
        ours, theirs = self.buffer, other.buffer
        if ours is theirs:
            return other.layout
        if not (ours.is_imported and theirs.is_imported):
            return None
        return other.layout.shifted((theirs.address or 0) - (ours.address or 0))
