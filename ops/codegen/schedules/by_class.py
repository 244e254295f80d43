"""Takes a nest, and gives its tiling. The search runs once for each class of sizes.

The search picks a tiling for the class's representative, and that is fitted to the nest's own
extents. So the sums over 130 and over 200 rows get one search and one kernel, on different grids.
"""

from functools import lru_cache
from math import inf, prod

from cuelist.engine.ir.nest import Nest
from cuelist.engine.ir.target import Target
from cuelist.ops.codegen.schedules.cost import FITTED
from cuelist.ops.codegen.schedules.representative import is_launch_bound, representative
from cuelist.ops.codegen.schedules.search import Scheduled, plainest_schedule, search

_search_once = lru_cache(maxsize=1024)(search)
_plainest_once = lru_cache(maxsize=256)(plainest_schedule)


@lru_cache(maxsize=256)
def best_schedule(nest: Nest, target: Target) -> Scheduled:
    like = representative(nest)
    found = _search_once(like, target)
    if found.microseconds == inf:  # the nest's own, shorter axes may still fit in registers
        return _search_once(nest, target)
    if like.extents == nest.extents:
        return found
    dimensions = [d._replace(extent=nest.volume(d.axes)) for d in found.tiling.dimensions]
    tiling = found.tiling._replace(dimensions=tuple(dimensions))
    if tiling.split is not None:  # each block must have a share of the shorter loop
        tiling = tiling.with_splits(tiling.split, found.wanted_splits)
    microseconds = found.microseconds
    if not is_launch_bound(nest):
        share = prod(nest.extents) / prod(like.extents)
        microseconds -= (1 - share) * (microseconds - FITTED.launch_microseconds)
    return found._replace(microseconds=microseconds, tiling=tiling)


def suits_the_plainest_tiling(nest: Nest, target: Target) -> bool:
    """If so, its best schedule is finite too, and it takes no search to know that."""
    return _plainest_once(representative(nest), target).microseconds < inf


def forget_schedules() -> None:
    """For tests that change what the search would find."""
    best_schedule.cache_clear()
    _search_once.cache_clear()
    _plainest_once.cache_clear()
