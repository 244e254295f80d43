"""A caching allocator, since the driver takes microseconds to allocate and synchronises to free.

It takes buffers and gives them addresses. Sizes are rounded up to a class, and each class has a
free list of idle blocks. A block goes back to its list when its buffer is garbage collected::

    a = Buffer(1000), allocated    the list for 1,024 is empty, so the device allocates a block
    a dies                         the block joins that list
    b = Buffer(900), allocated     b gets the same block, with no call to the driver

`b` may get the block while kernels that use `a` still run. That is safe because the device runs
work in order. Idle blocks go back to the device only when memory runs out, or too much is idle.
"""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache

from attrs import frozen

from cuelist.engine.devices.interface import Device
from cuelist.engine.errors import OutOfMemoryError
from cuelist.engine.finalizers import Lease
from cuelist.engine.layout import round_up
from cuelist.engine.runtime.storage import Buffer

SMALLEST_BLOCK = 512
# Idle blocks are freed once they exceed both this share of the device and the memory in use.
IDLE_SHARE_OF_DEVICE = 1 / 16


@frozen
class Memory:
    """Bytes held by matrices and plans, and bytes taken from the device."""

    in_use: int
    reserved: int


@lru_cache(maxsize=4096)
def block_size(nbytes: int) -> int:
    """Rounds up to a size class. From 8 KiB there are 16 for each doubling, so waste is small."""
    sixteenth = 1 << max(nbytes.bit_length() - 5, 0)  # of the power of two below `nbytes`
    return round_up(max(nbytes, 1), max(SMALLEST_BLOCK, sixteenth))


def format_bytes(nbytes: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if nbytes >= 1 << power:
            return f"{nbytes / (1 << power):,.1f} {unit}"
    return f"{nbytes} B"


class Pool:
    """The blocks of one device. The caller holds the runtime's lock.

    A block in use has a `Lease`: a weak reference to its buffer, whose `value` is the address. When
    the buffer dies, the reference's callback appends the lease to a free list. That runs no Python
    code and needs no lock, so it is safe in any thread and at any time.
    """

    def __init__(self, device: Device, finish_work: Callable[[], None]) -> None:
        self._device = device
        self._finish_work = finish_work  # waits until the device is idle
        self._free: dict[int, list[Lease]] = {}  # by size
        self._leases: dict[int, Lease] = {}  # by address; only a live reference gets its callback
        self._block_sizes: dict[int, int] = {}  # by address, of all blocks
        self._reserved = 0

    def allocate(self, buffer: Buffer) -> int:
        """Gives `buffer` an address, and returns it."""
        size = block_size(buffer.nbytes)
        free_list = self._free.get(size)
        if free_list is None:
            free_list = self._free[size] = []
        if not free_list:
            self._add_block(size, free_list)
        lease = Lease(buffer, free_list.append)
        # Unlike `pop`, these make no call, so Ctrl-C cannot come between them.
        address: int = free_list[-1].value
        del free_list[-1]
        self._leases[address] = lease
        lease.value = buffer.address = address
        return address

    def allocate_all(self, buffers: Sequence[Buffer], arena_bytes: int = 0) -> list[int]:
        """Returns the address of each buffer, followed by that of an arena (0 if it is empty).

        Buffers with no address get one. If memory runs out, none of them does. The arena's block is
        back on its free list when this returns, so the work that uses it must be started before
        anything else is allocated.
        """
        addresses, allocated = [], []
        try:
            for buffer in buffers:
                if (address := buffer.address) is None:
                    address = self.allocate(buffer)
                    allocated.append(buffer)
                addresses.append(address)
            addresses.append(self.allocate(Buffer(arena_bytes)) if arena_bytes else 0)
        except BaseException:
            for buffer in allocated:
                self._take_back(buffer)
            raise
        return addresses

    def memory(self) -> Memory:
        idle = sum(size * len(addresses) for size, addresses in self._free.items())
        return Memory(self._reserved - idle, self._reserved)

    def too_large(self, nbytes: int) -> OutOfMemoryError:
        """Returns the error for a request that cannot be met."""
        return OutOfMemoryError(
            f"Cannot allocate {format_bytes(nbytes)} ({nbytes} bytes) on {self._device.label}: "
            f"it has {format_bytes(self._device.capacity)}, "
            f"of which this engine uses {format_bytes(self.memory().in_use)}."
        )

    def close(self, spared: Container[int]) -> None:
        """Frees every block but those at the `spared` addresses, which others still use."""
        for address in self._block_sizes:
            if address not in spared:
                self._device.free(address)
        self._block_sizes.clear()
        self._free.clear()
        self._leases.clear()
        self._reserved = 0

    def _take_back(self, buffer: Buffer) -> None:
        """Undoes `allocate`, for a buffer that no work has used."""
        if buffer.address is not None:
            returned = _idle_lease(buffer.address)
            self._leases[buffer.address], buffer.address = returned, None
            self._free[block_size(buffer.nbytes)].append(returned)

    def _add_block(self, size: int, free_list: list[Lease]) -> None:
        """Takes a new block from the device, if need be after giving back all the idle ones."""
        memory = self.memory()
        allowance = max(self._device.capacity * IDLE_SHARE_OF_DEVICE, memory.in_use)
        too_much_is_idle = memory.reserved - memory.in_use > allowance
        address = None if too_much_is_idle else self._device.allocate(size)
        if address is None:
            self.free_idle_blocks()
            address = self._device.allocate(size)
        if address is None:
            raise self.too_large(size)
        self._block_sizes[address] = size
        self._reserved += size
        free_list.append(_idle_lease(address))

    def free_idle_blocks(self) -> None:
        """Waits for all work, and gives every block that is not in use back to the device."""
        self._finish_work()
        for addresses in self._free.values():
            while addresses:
                address = addresses.pop().value
                self._leases.pop(address, None)
                self._reserved -= self._block_sizes.pop(address)
                self._device.free(address)


def _idle_lease(address: int) -> Lease:
    """Returns an item for a free list: a lease whose buffer is already dead."""
    lease = Lease(Buffer(0))
    lease.value = address
    return lease
