"""Finds dependencies through memory: read after write, write after read, and write after write.

It takes the regions that each *user* reads and writes, where a user is the number of a group or of
a launch. For a new user it gives the known ones that conflict with it. After user 0 writes `x[:4]`
and user 1 writes `x[4:]`, a read of `x[5]` conflicts only with user 1.

A region counts as the whole range from its first byte to its last, so two columns of one matrix
conflict. Conflicts are symmetric, so users can be added in program order or in reverse.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from cuelist.engine.ir.operation import Region

# Past this many remembered ranges, a write counts as covering its whole buffer. That adds an
# order which is not needed, and keeps the time linear in the length of the program.
MAX_RANGES = 64
EVERYTHING = (0, 1 << 64)


class Hazards:
    """For each slot, the (start, end, user) of the byte ranges that were read and written."""

    def __init__(self) -> None:
        self._reads: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        self._writes: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def conflicts(self, reads: Iterable[Region], writes: Iterable[Region]) -> set[int]:
        """Return the users that a new user with these accesses must be ordered against."""
        found: set[int] = set()
        for slot, layout in reads:
            if written := self._writes[slot]:
                low, high = layout.span
                found.update([user for start, end, user in written if start < high and low < end])
        for region in writes:
            if earlier := self._reads[region.slot] + self._writes[region.slot]:
                low, high = self._write_span(region)
                found.update([user for start, end, user in earlier if start < high and low < end])
        return found

    def add(self, user: int, reads: Iterable[Region], writes: Sequence[Region]) -> None:
        """Record a user's accesses. The caller must have ordered it against its conflicts."""
        if writes:
            self._add_writes(user, writes)
        for slot, layout in reads:
            self._reads[slot].append((*layout.span, user))

    def _add_writes(self, user: int, writes: Iterable[Region]) -> None:
        """Record writes, and forget the older ranges that they cover.

        Whatever conflicts with such a range also conflicts with this user, and so is ordered
        through it.
        """
        for slot, (low, high) in [(region.slot, self._write_span(region)) for region in writes]:
            for ranges in (self._reads[slot], self._writes[slot]):
                if ranges:
                    ranges[:] = [old for old in ranges if old[0] < low or high < old[1]]
            self._writes[slot].append((low, high, user))

    def _write_span(self, region: Region) -> tuple[int, int]:
        crowded = len(self._reads[region.slot]) + len(self._writes[region.slot]) > MAX_RANGES
        return EVERYTHING if crowded else region.layout.span
