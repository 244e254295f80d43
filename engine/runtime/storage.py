"""Device memory, and the views that users hold of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import ref

from attrs import define

from cuelist.engine.errors import Error
from cuelist.engine.layout import Layout

if TYPE_CHECKING:
    from cuelist.engine.runtime.runtime import Runtime


@define(eq=False)
class Gate:
    """Keeps buffers from use while they hold no values, and says why."""

    kind: type[Error]
    reason: str


class Buffer:
    """A block of device memory. It has no address until a submission needs one.

    Commands hold buffers and users hold views, so `holder` tells whether a result is still wanted.
    """

    __slots__ = ("__weakref__", "address", "free_list", "gate", "holder", "nbytes")

    holder: Callable[[], object]

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.address: int | None = None
        self.free_list: list[int] | None = None
        self.gate: Gate | None = None

    def __del__(self) -> None:
        # The device runs work in order, so the block can be handed out while its last user runs.
        if getattr(self, "free_list", None) is not None:
            self.free_list.append(self.address)  # type: ignore[union-attr, arg-type]


class View:
    """Part of a buffer, read as a matrix. `base` keeps the first view, or an import, alive."""

    __slots__ = ("__weakref__", "base", "buffer", "layout", "runtime", "writable")

    def __init__(
        self,
        runtime: Runtime,
        buffer: Buffer,
        layout: Layout,
        base: object = None,
        writable: bool = True,
    ) -> None:
        self.runtime = runtime
        self.buffer = buffer
        self.layout = layout
        self.base = base
        self.writable = writable
        if base is None:
            buffer.holder = ref(self)

    def with_layout(self, layout: Layout, *, writable: bool = True) -> View:
        base = self if self.base is None else self.base
        return View(self.runtime, self.buffer, layout, base, self.writable and writable)

    def overlaps(self, other: View) -> bool:
        return self.buffer is other.buffer and self.layout.overlaps(other.layout)
