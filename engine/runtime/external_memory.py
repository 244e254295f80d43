"""Memory that an engine shares with other libraries, and how long it lives."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from cuelist.engine.devices.interface import Device
from cuelist.engine.errors import StateError
from cuelist.engine.layout import Layout
from cuelist.engine.runtime.storage import Buffer, Gate, View

if TYPE_CHECKING:
    from cuelist.engine.runtime.runtime import Runtime


class Import:
    """Holds another library's memory until the work that used it has ended."""

    def __init__(self, owner: object, releases: deque[Callable[[], object]]) -> None:
        self.owners = [owner]
        self._releases = releases

    def __del__(self) -> None:
        self._releases.append(self.owners.clear)


class Export:
    """Keeps a buffer for consumers, even past the engine's close."""

    def __init__(self, view: View, device: Device) -> None:
        self.view = view
        self.outlives_engine = False
        self._device = device

    def __del__(self) -> None:
        device, view = self._device, self.view
        if self.outlives_engine:
            device.free_later(view.buffer.address or 0)
        else:
            # The consumer may let go while its own stream still uses the memory.
            device.releases.append(lambda: (device.await_consumers(), view))


class Sharing:
    """All imports are views of one buffer at address 0, so overlaps between them show as such."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.foreign = Buffer(0)
        self.foreign.address = 0
        self.foreign.gate = Gate(StateError, "")  # open; it makes recording keep the import alive
        self._exports: WeakValueDictionary[int, Export] = WeakValueDictionary()
        self._imports: WeakValueDictionary[int, Import] = WeakValueDictionary()

    def adopt(self, layout: Layout, owner: object, *, writable: bool) -> View:
        """A view of memory that `owner` keeps alive. The layout's offset is its address."""
        runtime = self._runtime
        with runtime.lock:
            runtime.require_usable()
            for address, export in self._exports.items():
                if address <= layout.offset < address + export.view.buffer.nbytes:
                    returned = layout._replace(offset=layout.offset - address)
                    return View(runtime, export.view.buffer, returned, export, writable)
            keeper = Import(owner, runtime.device.releases)
            self._imports[id(keeper)] = keeper
            return View(runtime, self.foreign, layout, keeper, writable)

    def lend(self, view: View) -> object:
        """An object that keeps the memory of `view`, which has an address, while it lives."""
        if view.buffer is self.foreign:
            assert isinstance(view.base, Import)
            return tuple(view.base.owners)
        address = view.buffer.address or 0
        with self._runtime.lock:
            export = self._exports.get(address) or Export(view, self._runtime.device)
            self._exports[address] = export
        return export

    def close(self) -> dict[int, Export]:
        """Lets go of the imports, and returns the exports that consumers still hold."""
        for keeper in list(self._imports.values()):
            keeper.owners.clear()
        self._runtime.device.releases.clear()  # it holds the imports of work that was dropped
        exports = dict(self._exports)
        for export in exports.values():
            export.outlives_engine = True
        return exports
