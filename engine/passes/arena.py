"""Places temporaries in one block of memory."""

from bisect import insort
from typing import NamedTuple

from cuelist.engine.layout import round_up

ALIGNMENT = 256

# Reusing a gap makes its next user wait for its last. While the gaps are few and small, the arena
# grows instead, so that independent work stays parallel. Larger work fills the device anyway.
MAX_IDLE_BYTES = 64 << 20
MAX_GAPS = 64


class Gap(NamedTuple):
    """Free bytes, and the launches that last used them, as a bit set."""

    start: int
    end: int
    users: int


class Arena:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[Gap] = []

    def take(self, nbytes: int, ancestors: int) -> tuple[int, int]:
        """An offset for a launch that runs after `ancestors`, and the launches it must follow."""
        nbytes = round_up(max(nbytes, 1), ALIGNMENT)
        idle = sum(gap.end - gap.start for gap in self._gaps)
        crowded = idle > MAX_IDLE_BYTES or len(self._gaps) > MAX_GAPS
        start = self._find(nbytes, ancestors)
        if crowded and start + nbytes > self.size:
            start = self._find(nbytes, -1)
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
        insort(self._gaps, Gap(offset, offset + round_up(max(nbytes, 1), ALIGNMENT), users))
        if len(self._gaps) > 2 * MAX_GAPS:
            self._join_neighbours()

    def forget_users(self) -> None:
        """For when every later launch follows every earlier one."""
        self._gaps = [gap._replace(users=0) for gap in self._gaps]

    def _find(self, nbytes: int, allowed_users: int) -> int:
        """The start of the first run of usable gaps that is long enough, or that ends the arena."""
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
        joined = self._gaps[:1]
        for gap in self._gaps[1:]:
            last = joined[-1]
            if last.end == gap.start:
                joined[-1] = Gap(last.start, gap.end, last.users | gap.users)
            else:
                joined.append(gap)
        self._gaps = joined
