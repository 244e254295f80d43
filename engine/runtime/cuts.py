"""Cuts a long list of recorded steps into batches, so that a loop gives the same batch each time.

It takes the steps with their buffers, and gives the length of each batch. A position
is ranked by what surrounds it and not by where it lies, so the best one falls on the same line of
every turn. For 1,024 steps of a loop with ten in each turn, the first batch ends after some whole
turn, and each later one holds 25 turns.
"""

from collections.abc import Sequence
from itertools import accumulate
from zlib import crc32

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.runtime.step_list import StepList
from cuelist.engine.runtime.tiers import LARGEST_QUICK_TEMPORARY

SHORTEST, LONGEST = 128, 256
NEIGHBOURS = 4  # steps on each side of a position, which tell it from others
VAST = 1 << 20  # the weight of a temporary that must not be stored, where any other has 1
MAX_REMEMBERED = 32


class Cutter:
    def __init__(self) -> None:
        # Ranking takes about as long as recording, so a loop's next cut is remembered.
        self._lengths = BoundedCache[tuple[str, ...], int](MAX_REMEMBERED)

    def batch_lengths(self, work: StepList, leaving: int) -> list[int]:
        """Cuts batches off the front until at most `leaving` steps are left, which is `LONGEST` or
        more. It stops early if every later cut would store a vast temporary.
        """
        if len(work.steps) <= leaving:
            return []
        names = [step.name for step in work.steps]
        # Whether a vast result may be cut off rests on more than the names.
        is_small = max([step.result_bytes for step in work.steps]) <= LARGEST_QUICK_TEMPORARY
        lengths, start = [], 0
        stored: list[int] = []
        while len(names) - start > leaving:
            ahead = tuple(names[start : start + LONGEST])
            length = self._lengths.get(ahead) if is_small else None
            if length is None:
                stored = stored or _stored_by_cut(work)
                if not (length := _best_length(names[start:], stored[start:])):
                    break
                if is_small:
                    self._lengths.remember(ahead, length)
            lengths.append(length)
            start += length
        return lengths


def _best_length(names: Sequence[str], stored: Sequence[int]) -> int:
    def rank(at: int) -> int:
        """Any order will do that is the same in every process, which `hash` is not."""
        return crc32("".join(names[at - NEIGHBOURS : at + NEIGHBOURS]).encode())

    fewest = min(stored[SHORTEST : LONGEST + 1])
    if fewest >= VAST:
        return next((at for at in range(LONGEST, len(names)) if stored[at] < VAST), 0)
    return min([at for at in range(LONGEST, SHORTEST - 1, -1) if stored[at] == fewest], key=rank)


def _stored_by_cut(work: StepList) -> list[int]:
    """For each position, the weight of the temporaries that a cut there would send to memory."""
    steps, buffers, _ = work
    after = [at for at, step in enumerate(steps, 1) for _ in step.shifts]  # each use of a buffer
    after_first = dict(zip(reversed(buffers), reversed(after), strict=True))
    changes = [0] * (len(steps) + 1)
    for buffer, after_last in dict(zip(buffers, after, strict=True)).items():
        if buffer.holder() is not None:
            continue  # it is stored wherever the cut falls
        if buffer.address is None:
            weight = VAST if buffer.nbytes > LARGEST_QUICK_TEMPORARY else 1
            changes[after_first[buffer]] += weight
            changes[after_last] -= weight
        else:  # the last cut stored it. Counting it keeps every turn of a loop alike
            changes[0] += 1
            changes[after_last] -= 1
    return list(accumulate(changes))
