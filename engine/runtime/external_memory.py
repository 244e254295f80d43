"""Keeps memory that is shared with other libraries alive for as long as either side uses it.

An *import* is another library's memory, which becomes an `ImportedBuffer`. Its owner is kept until
our last work on it has ended. An *export* is our memory, for which the consumer gets an
`ExportHandle`. It stays allocated until the consumer drops that, even if the engine closes first.
"""

from functools import partial
from weakref import WeakSet, WeakValueDictionary

from cuelist.engine.devices import foreign_capture
from cuelist.engine.devices.interface import Device
from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.runtime.storage import Buffer, BufferView, ImportedBuffer


class ExportHandle:
    """Keeps an exported buffer allocated while any consumer holds this object."""

    def __init__(self, view: BufferView, device: Device) -> None:
        self.view = view
        self.outlives_engine = False  # if so the pool is gone, and this object frees the memory
        self._device = device

    def __del__(self) -> None:
        device, view = self._device, self.view
        if self.outlives_engine:
            device.free_later(view.buffer.address or 0)
        else:
            device.releases.append(partial(_release, view, device))


def _release(view: BufferView, device: Device) -> None:
    """Holds `view`, and so its memory, until the consumers' streams have finished with it.

    A consumer may drop its handle while its own kernels still run. Waiting for those would
    invalidate a stream capture that another library has under way, so the wait is then put off.
    """
    if foreign_capture.is_under_way():
        device.releases.append(partial(_release, view, device))
    else:
        device.await_consumers()


class ExternalMemory:
    """The live imports and exports of one runtime. The caller holds the runtime's lock."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._exports: WeakValueDictionary[int, ExportHandle] = WeakValueDictionary()  # by address
        self._imports: WeakSet[ImportedBuffer] = WeakSet()

    def add_import(self, layout: Layout, owner: object) -> tuple[Buffer, ExportHandle | None]:
        """Returns a buffer for the memory of `layout`, whose offset is an absolute address.

        If that memory is one of our own exports, this gives the original buffer and its handle, so
        that hazards between the old and the new views are seen.
        """
        for address, handle in self._exports.items():
            if address <= layout.offset < address + handle.view.buffer.nbytes:
                return handle.view.buffer, handle
        low, high = layout.span
        start = round_down(low, ALIGNMENT)
        buffer = ImportedBuffer(start, high - start, owner, self._device.releases)
        self._imports.add(buffer)
        return buffer, None

    def add_export(self, view: BufferView) -> object:
        """Returns an object that keeps the memory of `view` alive. The view has an address."""
        if isinstance(view.buffer, ImportedBuffer):
            return tuple(view.buffer.owners)
        address = view.buffer.address or 0
        handle = self._exports.get(address) or ExportHandle(view, self._device)
        self._exports[address] = handle
        return handle

    def close(self) -> dict[int, ExportHandle]:
        """Drops the imports, and returns the exports that consumers still hold, by address."""
        for buffer in list(self._imports):
            buffer.owners.clear()
        self._device.releases.clear()  # it holds the imports of work that was dropped
        exports = dict(self._exports)
        for handle in exports.values():
            handle.outlives_engine = True
        return exports
