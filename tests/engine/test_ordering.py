"""Any two launches that touch the same memory, one of them writing it, have a path between them.

The scrambled CPU finds a missing edge only if it happens to pick an order in which that matters.
This checks every pair of launches, in schedules of sizes that nothing has to allocate.
"""

import random
from itertools import product

import pytest

import cuelist as cl
from tests.support.offline import H100, schedule_for


def branching_program(seed, x):
    """Temporaries with several readers on branches of their own, and some writes in place."""
    chooser, values, half = random.Random(seed), [x], len(x) // 2
    for _ in range(24):
        first, second = chooser.choices(values[-6:], k=2)
        match chooser.randrange(5):
            case 0:
                values.append(cl.cumsum(first + second, 1))
            case 1:
                values.append(cl.concat([cl.cumsum(first[:half], 0), second[half:]]))
            case 2:
                first[:half] = cl.cumsum(second[half:], 1)
            case _:
                values.append(cl.cumsum(first, chooser.randrange(2)))
    return [cl.sum(value[0]) for value in chooser.sample(values, 8)]


def unordered_conflicts(schedule):
    def placed(regions):
        """Each region as its buffer and its layout there. All temporaries share the arena."""
        places = [(*schedule.places()[slot], layout) for slot, layout in regions]
        return [(buffer, layout.shifted(offset)) for buffer, offset, layout in places]

    def overlap(these, those):
        return any(a == b and x.overlaps(y) for (a, x), (b, y) in product(these, those))

    accesses = [(placed(launch.reads), placed(launch.writes)) for launch in schedule.launches]
    ancestors, conflicts = [], []
    for later, (reads, writes) in enumerate(accesses):
        direct = schedule.follows[later]
        ancestors.append(set(direct).union(*(ancestors[number] for number in direct)))
        for earlier in set(range(later)) - ancestors[later]:
            earlier_reads, earlier_writes = accesses[earlier]
            if overlap(earlier_writes, reads + writes) or overlap(earlier_reads, writes):
                conflicts.append((earlier, later))
    return conflicts


# The arena reuses memory at the price of a new edge only once much of it lies idle.
@pytest.mark.parametrize("side", [64, 4096])
def test_launches_that_share_memory_are_ordered(side):
    for seed in range(10):
        schedule = schedule_for(
            H100, lambda x, seed=seed: branching_program(seed, x), ((side, side), cl.float32)
        )
        assert len(set(schedule.offsets.values())) < len(schedule.offsets)  # memory is reused
        assert not unordered_conflicts(schedule), seed
