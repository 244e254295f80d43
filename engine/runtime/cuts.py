"""Cuts a long list of recorded steps into batches, so that a loop gives the same batch each time.

It takes the steps with their buffers, and gives the position at which each batch ends. A position
is ranked by what surrounds it and not by where it lies, so the best one falls on the same line of
every turn. For 1,024 steps of a loop with ten in each turn, the first batch ends after some whole
turn, and each later one holds 25 turns.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from zlib import crc32

from cuelist.engine.runtime.binding import Entry
from cuelist.engine.runtime.tiers import LARGEST_QUICK_TEMPORARY

SHORTEST, LONGEST = 128, 256
NEIGHBOURS = 4  # steps on each side of a position, which tell it from others
VAST = 1 << 20  # the weight of a temporary that must not be stored, where any other has 1


def batch_ends(entries: Sequence[Entry], leaving: int) -> Iterator[int]:
    """Cuts batches off the front until at most `leaving` steps are left, which is `LONGEST` or
    more. It stops early if every later cut would store a vast temporary.
    """
    if len(entries) <= leaving:
        return
    stored, start = _stored_by_cut(entries), 0
    names = [step.operation.name for step, _, _ in entries]
    while len(entries) - start > leaving:
        first, last = start + SHORTEST, start + LONGEST
        fewest = min(stored[first : last + 1])
        if fewest < VAST:
            cheapest = [at for at in range(last, first - 1, -1) if stored[at] == fewest]
            start = min(cheapest, key=lambda at: _rank(names[at - NEIGHBOURS : at + NEIGHBOURS]))
        else:
            later = (at for at in range(last, len(entries)) if stored[at] < VAST)
            if not (start := next(later, 0)):
                return
        yield start


def _rank(names: list[str]) -> int:
    """Any order will do that is the same in every process, which `hash` is not."""
    return crc32("".join(names).encode())


def _stored_by_cut(entries: Sequence[Entry]) -> list[int]:
    """For each position, the weight of the temporaries that a cut there would send to memory."""
    last_uses = {buffer: at for at, (_, used, _) in enumerate(entries) for buffer in used}
    changes = [0] * (len(entries) + 1)
    for at, (_, used, _) in enumerate(entries, 1):
        for buffer in used:
            last = last_uses.pop(buffer, None)
            if last is None or buffer.holder() is not None:
                continue  # it has been counted, or is stored wherever the cut falls
            is_stored = buffer.address is not None  # by the last cut, so it crosses the start too
            weight = VAST if buffer.nbytes > LARGEST_QUICK_TEMPORARY and not is_stored else 1
            changes[0 if is_stored else at] += weight
            changes[last + 1] -= weight
    return list(accumulate(changes))
