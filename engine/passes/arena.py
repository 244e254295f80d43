"""A first-fit allocator that places a program's temporaries in one block, at compile time.

It takes requests and releases in the order of the launches, and gives offsets. Reusing memory adds
a dependency, since the new user must wait for the old ones. So each free gap remembers its users,
and a request prefers gaps whose users it has to wait for anyway.

For example, launch 0 writes a temporary and launch 1 is its last reader. A launch that depends on
launch 1 gets the same bytes. One that does not gets new bytes, and stays free to run in parallel.

Sets of launches are bit sets, which `ordering` numbers.
"""

from bisect import insort
from typing import NamedTuple

from cuelist.engine.layout import round_up

ARENA_ALIGNMENT = 256

# Reusing a gap makes its next user wait for its last. While the gaps are few and small, the arena
# grows instead, so that independent work stays parallel. Larger work fills the device anyway.
MAX_IDLE_BYTES = 64 << 20
MAX_GAPS = 64

ALL_LAUNCHES = -1  # the bit set with every bit


class Gap(NamedTuple):
    """A range of free bytes, and the set of launches that must end before it is written again."""

    start: int
    end: int
    users: int


class Arena:
    """The free gaps, in order of address. `size` is the number of bytes needed so far."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[Gap] = []

    def take(self, nbytes: int, ancestors: int) -> tuple[int, int]:
        """Allocate `nbytes` for a launch that already waits for the set `ancestors`.

        Return the offset, and the set of launches that must end before those bytes are written.
        """
        nbytes = round_up(max(nbytes, 1), ARENA_ALIGNMENT)
        idle = sum(gap.end - gap.start for gap in self._gaps)
        crowded = idle > MAX_IDLE_BYTES or len(self._gaps) > MAX_GAPS
        start = self._find(nbytes, ancestors)
        if crowded and start + nbytes > self.size:
            start = self._find(nbytes, ALL_LAUNCHES)
        end, users, remaining = start + nbytes, 0, []
        for gap in self._gaps:
            if gap.end <= start or end <= gap.start:
                remaining.append(gap)
                continue
            users |= gap.users
            if end < gap.end:
                remaining.append(gap._replace(start=end))
        self._gaps = remaining
        self.size = max(self.size, end)
        return start, users

    def give_back(self, offset: int, nbytes: int, users: int) -> None:
        """Free an allocation, which may be reused once the set of launches `users` has ended."""
        insort(self._gaps, Gap(offset, offset + round_up(max(nbytes, 1), ARENA_ALIGNMENT), users))
        if len(self._gaps) > 2 * MAX_GAPS:
            self._join_neighbours()

    def forget_users(self) -> None:
        """Clear the users of all gaps, once every later launch follows every earlier one."""
        self._gaps = [gap._replace(users=0) for gap in self._gaps]

    def _find(self, nbytes: int, allowed_users: int) -> int:
        """Return the first offset where `nbytes` fit in gaps used only by `allowed_users`.

        If there is no such place the arena must grow, so the offset is its end, or the start of the
        usable gaps that reach its end.
        """
        start = end = -1
        for gap in self._gaps:
            if gap.users & allowed_users != gap.users:
                continue
            if gap.start != end:
                start = gap.start
            end = gap.end
            if end - start >= nbytes:
                return start
        return start if end == self.size else self.size

    def _join_neighbours(self) -> None:
        """Merge adjacent gaps. This is put off, since a merged gap waits for the users of both."""
        joined = self._gaps[:1]
        for gap in self._gaps[1:]:
            last = joined[-1]
            if last.end == gap.start:
                joined[-1] = Gap(last.start, gap.end, last.users | gap.users)
            else:
                joined.append(gap)
        self._gaps = joined
