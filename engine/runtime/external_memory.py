"""Memory that an engine shares with other libraries, and how long it lives."""

from functools import partial
from weakref import WeakSet, WeakValueDictionary

from cuelist.engine.devices import foreign_capture
from cuelist.engine.devices.interface import Device
from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.runtime.storage import Buffer, BufferView, ImportedBuffer


class Export:
    """Keeps a buffer for consumers, even past the engine's close."""

    def __init__(self, view: BufferView, device: Device) -> None:
        self.view = view
        self.outlives_engine = False
        self._device = device

    def __del__(self) -> None:
        device, view = self._device, self.view
        if self.outlives_engine:
            device.free_later(view.buffer.address or 0)
        else:
            device.releases.append(partial(_release, view, device))


def _release(view: BufferView, device: Device) -> None:
    """A consumer may let go while its own stream still uses the memory, so that is waited for.

    Such a wait would invalidate another library's capture. The memory is then kept until later.
    """
    if foreign_capture.is_under_way():
        device.releases.append(partial(_release, view, device))
    else:
        device.await_consumers()


class ExternalMemory:
    """The caller holds the runtime's lock."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._exports: WeakValueDictionary[int, Export] = WeakValueDictionary()
        self._imports: WeakSet[ImportedBuffer] = WeakSet()

    def adopt(self, layout: Layout, owner: object) -> tuple[Buffer, Export | None]:
        """The buffer for memory that `owner` keeps alive, and its export if it is our own.

        The layout's offset is its address.
        """
        for address, export in self._exports.items():
            if address <= layout.offset < address + export.view.buffer.nbytes:
                return export.view.buffer, export
        low, high = layout.span
        start = round_down(low, ALIGNMENT)
        buffer = ImportedBuffer(start, high - start, owner, self._device.releases)
        self._imports.add(buffer)
        return buffer, None

    def lend(self, view: BufferView) -> object:
        """An object that keeps the memory of `view`, which has an address, while it lives."""
        if isinstance(view.buffer, ImportedBuffer):
            return tuple(view.buffer.owners)
        address = view.buffer.address or 0
        export = self._exports[address] = self._exports.get(address) or Export(view, self._device)
        return export

    def close(self) -> dict[int, Export]:
        """Lets go of the imports, and returns the exports that consumers still hold."""
        for buffer in list(self._imports):
            buffer.owners.clear()
        self._device.releases.clear()  # it holds the imports of work that was dropped
        exports = dict(self._exports)
        for export in exports.values():
            export.outlives_engine = True
        return exports
