"""Cuts a long list of recorded steps into batches, so that a loop gives the same batch each time.

It takes the pending steps with their buffers, and gives the length of each batch. Batches are
compiled and cached whole, so cutting at a fixed length would be slow: a Python loop would be cut at
a different line each time, and every batch would be new.

Instead the cut depends on the steps around it, as in content-defined chunking. Among the positions
that give an allowed length, it takes:

1. those that separate the fewest temporaries from their readers, since these must then be stored;
2. of those, the ones where the names of the neighbouring steps have the lowest hash;
3. of those, the last.

Take a loop with ten steps in each iteration. The first two rules pick the same line of every
iteration. So the first batch ends at that line, and each later one is the same 25 iterations: the
most that fit into 256 steps.
"""

from collections.abc import Sequence
from itertools import accumulate
from zlib import crc32

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.runtime.step_list import StepList
from cuelist.engine.runtime.tiers import LARGEST_QUICK_TEMPORARY

SHORTEST_BATCH, LONGEST_BATCH = 128, 256  # in steps
HASHED_NEIGHBOURS = 4  # the steps on each side of a position that go into its hash
PROHIBITIVE_COST = 1 << 20  # of cutting through a temporary too large to store; any other costs 1
MAX_CACHED_CUTS = 32


class Cutter:
    """Chooses cuts and caches them, since choosing takes about as long as recording the steps."""

    def __init__(self) -> None:
        # From the names of the next `LONGEST_BATCH` steps to the length of the batch.
        self._lengths = BoundedCache[tuple[str, ...], int](MAX_CACHED_CUTS)

    def batch_lengths(self, work: StepList, leaving: int) -> list[int]:
        """Returns the lengths of batches to take off the front, until at most `leaving` steps stay.

        `leaving` is at least `LONGEST_BATCH`. More steps stay if every further cut would go through
        a temporary that is too large to store.
        """
        if len(work.steps) <= leaving:
            return []
        names = [step.name for step in work.steps]
        # The cache's key has no sizes, so it cannot tell whether a cut spares a huge temporary.
        uses_cache = max([step.result_bytes for step in work.steps]) <= LARGEST_QUICK_TEMPORARY
        lengths, start = [], 0
        costs: list[int] = []  # computed at the first miss
        while len(names) - start > leaving:
            ahead = tuple(names[start : start + LONGEST_BATCH])
            length = self._lengths.get(ahead) if uses_cache else None
            if length is None:
                costs = costs or _cut_costs(work)
                length = _best_length(names[start:], costs[start:])
                if not length:
                    break
                if uses_cache:
                    self._lengths.remember(ahead, length)
            lengths.append(length)
            start += length
        return lengths


def _best_length(names: Sequence[str], costs: Sequence[int]) -> int:
    """Returns the length of the first batch, or 0 if no cut is possible."""

    def hash_around(at: int) -> int:
        # Python's own `hash` differs between processes, and the cuts must not.
        return crc32("".join(names[at - HASHED_NEIGHBOURS : at + HASHED_NEIGHBOURS]).encode())

    least = min(costs[SHORTEST_BATCH : LONGEST_BATCH + 1])
    if least >= PROHIBITIVE_COST:  # the batch must grow until the huge temporary is dead
        longer = range(LONGEST_BATCH, len(names))
        return next((at for at in longer if costs[at] < PROHIBITIVE_COST), 0)
    longest_first = range(LONGEST_BATCH, SHORTEST_BATCH - 1, -1)
    return min([at for at in longest_first if costs[at] == least], key=hash_around)


def _cut_costs(work: StepList) -> list[int]:
    """Returns, for each n, the cost of the temporaries that are live after the first n steps."""
    steps, buffers, _ = work
    # For each item of `buffers`, the position just after the step that it belongs to.
    after_use = [at for at, step in enumerate(steps, 1) for _ in step.shifts]
    after_first_use = dict(zip(reversed(buffers), reversed(after_use), strict=True))
    changes = [0] * (len(steps) + 1)
    for buffer, after_last_use in dict(zip(buffers, after_use, strict=True)).items():
        if buffer.holder() is not None:
            continue  # the user holds it, so it is stored wherever the cut falls
        if buffer.address is None:
            cost = PROHIBITIVE_COST if buffer.nbytes > LARGEST_QUICK_TEMPORARY else 1
            changes[after_first_use[buffer]] += cost
            changes[after_last_use] -= cost
        else:
            # An earlier batch stored it. It still counts, so that all iterations cost the same.
            changes[0] += 1
            changes[after_last_use] -= 1
    return list(accumulate(changes))
