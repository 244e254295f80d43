"""Which plans gain if a replay overlaps the one before it.

No graph starts before the last has ended, which idles the GPU for about a microsecond. Dependent
launches close that gap, but take the host longer, and are slower than a graph's later nodes.
"""

from math import prod

from cuelist.engine.ir.launch import KernelCall
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target

HOST_MICROSECONDS = {1: 7.0, 2: 10.5}  # for such a replay, by its launches
MANY_BLOCKS_PER_SM = 4


def overlap_seconds(schedule: Schedule, target: Target) -> float:
    """About how long a replay takes if overlapping it pays, and otherwise 0."""
    launches = schedule.launches
    calls = [x.work for x in launches if isinstance(x.work, KernelCall) and x.work.source.is_ours]
    is_few_of_ours = len(calls) == len(launches) and len(calls) in HOST_MICROSECONDS
    if not (target.has_dependent_launch and is_few_of_ours):
        return 0.0
    # Blocks that start early crowd onto the SMs that are free first, unless an SM has room for
    # only one, or they are so many that each gets its share.
    fills_an_sm = 2 * calls[-1].shared_bytes > target.shared_bytes
    has_many_blocks = all(prod(c.grid) >= MANY_BLOCKS_PER_SM * target.sm_count for c in calls)
    microseconds = sum(launch.microseconds for launch in launches)
    pays = (
        (fills_an_sm or has_many_blocks)
        and all(schedule.follows[1:])  # a graph would run independent launches side by side
        and microseconds >= HOST_MICROSECONDS[len(calls)]
    )
    return microseconds * 1e-6 if pays else 0.0
