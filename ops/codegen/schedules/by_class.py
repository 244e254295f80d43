"""Gives a nest its tiling, with only one search for each size class.

A size class is the set of nests that differ only in sizes that round up to the same numbers. The
search runs on the class's representative (representative.py), and its result is then fitted to the
nest's own extents. So the row sums of a 132 x 64 and of a 200 x 64 matrix share one search and one
kernel, which is launched with 17 blocks for the first and 25 for the second.
"""

from functools import lru_cache
from math import inf, prod

from cuelist.engine.ir.nest import Nest
from cuelist.engine.ir.target import Target
from cuelist.ops.codegen.schedules.cost import FITTED
from cuelist.ops.codegen.schedules.representative import is_launch_bound, representative
from cuelist.ops.codegen.schedules.search import NestSchedule, plainest_schedule, search

_search_once = lru_cache(maxsize=1024)(search)
_plainest_once = lru_cache(maxsize=256)(plainest_schedule)


@lru_cache(maxsize=256)
def best_schedule(nest: Nest, target: Target) -> NestSchedule:
    """Return the tiling that this nest will run with, and its estimate."""
    standard = representative(nest)
    found = _search_once(standard, target)
    if found.microseconds == inf:
        # The representative needs too many registers, but the nest's own shorter axes may fit.
        return _search_once(nest, target)
    if standard.extents == nest.extents:
        return found
    dimensions = [d._replace(extent=nest.volume(d.axes)) for d in found.tiling.dimensions]
    tiling = found.tiling._replace(dimensions=tuple(dimensions))
    if tiling.split is not None:
        # The loop is now shorter, so divide it again, or some blocks could have nothing to do.
        tiling = tiling.with_splits(tiling.split, found.wanted_splits)
    microseconds = found.microseconds
    if not is_launch_bound(nest):
        # All of the time but the launch shrinks in proportion to the work.
        share = prod(nest.extents) / prod(standard.extents)
        microseconds -= (1 - share) * (microseconds - FITTED.launch_microseconds)
    return found._replace(microseconds=microseconds, tiling=tiling)


def suits_the_plainest_tiling(nest: Nest, target: Target) -> bool:
    """Return whether the plainest tiling fits. If so, `best_schedule` has a finite estimate."""
    return _plainest_once(representative(nest), target).microseconds < inf


def forget_schedules() -> None:
    """Empty the caches. This is for tests that change what the search would find."""
    best_schedule.cache_clear()
    _search_once.cache_clear()
    _plainest_once.cache_clear()
