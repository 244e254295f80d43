"""A cache of device memory, since the driver takes microseconds to allocate and syncs to free."""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache

from attrs import frozen

from cuelist.engine.devices.interface import Device
from cuelist.engine.errors import OutOfMemoryError
from cuelist.engine.finalizers import Lease
from cuelist.engine.layout import round_up
from cuelist.engine.runtime.storage import Buffer

SMALLEST_BLOCK = 512
IDLE_SHARE_OF_DEVICE = 1 / 16  # idle blocks may pass this only while more than that is in use


@frozen
class Memory:
    """Bytes held by matrices and plans, and bytes taken from the device."""

    in_use: int
    reserved: int


@lru_cache(maxsize=4096)
def block_size(nbytes: int) -> int:
    """Sixteen sizes per doubling: a block fits many requests and wastes at most 6%."""
    return round_up(max(nbytes, 1), max(SMALLEST_BLOCK, 1 << max(nbytes.bit_length() - 5, 0)))


def format_bytes(nbytes: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if nbytes >= 1 << power:
            return f"{nbytes / (1 << power):,.1f} {unit}"
    return f"{nbytes} B"


class Pool:
    """Blocks by size. The caller holds the runtime's lock; finalizers only append to free lists."""

    def __init__(self, device: Device, finish_work: Callable[[], None]) -> None:
        self._device = device
        self._finish_work = finish_work
        self._free: dict[int, list[Lease]] = {}
        self._leases: dict[int, Lease] = {}
        self._blocks: dict[int, int] = {}
        self._reserved = 0

    def fill(self, buffer: Buffer) -> int:
        """Gives `buffer` an address."""
        size = block_size(buffer.nbytes)
        free_list = self._free.get(size)
        if free_list is None:
            free_list = self._free[size] = []
        if not free_list:
            self._allocate(size, free_list)
        # The device runs work in order, so the block can be handed out while its last user runs.
        lease = Lease(buffer, free_list.append)
        # With no call from here on, Ctrl-C cannot come between these.
        address: int = free_list[-1].value
        del free_list[-1]
        self._leases[address] = lease
        lease.value = buffer.address = address
        return address

    def fill_all(self, buffers: Sequence[Buffer], lent_bytes: int = 0) -> list[int]:
        """The address of each buffer, and then that of a block which is free again at once.

        Every buffer that needs an address gets one, or none of them does.
        """
        addresses, filled = [], []
        try:
            for buffer in buffers:
                if (address := buffer.address) is None:
                    address = self.fill(buffer)
                    filled.append(buffer)
                addresses.append(address)
            addresses.append(self.fill(Buffer(lent_bytes)) if lent_bytes else 0)
        except BaseException:
            for buffer in filled:
                self.empty(buffer)
            raise
        return addresses

    def empty(self, buffer: Buffer) -> None:
        """Takes back the address that `fill` gave."""
        if buffer.address is not None:
            returned = _idle(buffer.address)
            self._leases[buffer.address], buffer.address = returned, None
            self._free[block_size(buffer.nbytes)].append(returned)

    def memory(self) -> Memory:
        idle = sum(size * len(addresses) for size, addresses in self._free.items())
        return Memory(self._reserved - idle, self._reserved)

    def too_large(self, nbytes: int) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"Cannot allocate {format_bytes(nbytes)} ({nbytes} bytes) on {self._device.label}: "
            f"it has {format_bytes(self._device.capacity)}, "
            f"of which this engine uses {format_bytes(self.memory().in_use)}."
        )

    def close(self, spared: Container[int]) -> None:
        for address in self._blocks:
            if address not in spared:
                self._device.free(address)
        self._blocks.clear()
        self._free.clear()
        self._leases.clear()
        self._reserved = 0

    def _allocate(self, size: int, free_list: list[Lease]) -> None:
        memory = self.memory()
        allowance = max(self._device.capacity * IDLE_SHARE_OF_DEVICE, memory.in_use)
        crowded = memory.reserved - memory.in_use > allowance
        address = None if crowded else self._device.allocate(size)
        if address is None:
            self._free_idle_blocks()
            address = self._device.allocate(size)
        if address is None:
            raise self.too_large(size)
        self._blocks[address] = size
        self._reserved += size
        free_list.append(_idle(address))

    def _free_idle_blocks(self) -> None:
        self._finish_work()
        for addresses in self._free.values():
            while addresses:
                address = addresses.pop().value
                self._leases.pop(address, None)
                self._reserved -= self._blocks.pop(address)
                self._device.free(address)


def _idle(address: int) -> Lease:
    lease = Lease(Buffer(0))
    lease.value = address
    return lease
