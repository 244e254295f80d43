"""Picks a product's route. It is a pure function of the problem and the device, and times nothing.

`choose` takes a problem and a target, and gives the route with the least estimated time. For a
product of two bfloat16 matrices of 4096 x 4096 and a relu on an H100, that is "wgmma-bf16", with
the reason "tiles 128x256x64: estimated at 179 us, against 439 us for mma-bf16".

Routes are listed in two levels. A *tiling* fixes a kernel and its tile sizes. Its *variants* add
the factor of split-K and other details. `rank` estimates every variant of every tiling, with A and
B either way round. That is too slow to do for each product, so `choose` takes three steps:

1. `representative` rounds the sizes, so that 1000 and 1010 rows share the next step's result.
2. `_shortlist` finds the best few tilings for those sizes, by branch and bound.
3. `_fit_to_sizes` adapts the first of them that is legal at the exact sizes.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import inf
from operator import attrgetter, itemgetter
from typing import NamedTuple, TypeAlias

from attrs import evolve

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.gemm.emitter import FINISH_THREADS
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.gemm.rates import GemmRates, rates_for
from cuelist.ops.gemm.representative import representative
from cuelist.ops.gemm.routes import direct, dot, hopper, hopper_scaled, hopper_time, short_k, tiled
from cuelist.ops.gemm.routes.route import Route

SHORTLIST = 4  # the tilings kept for a class of sizes, in case the best is illegal for a member
RIVAL_TRIES = 4  # how many losing tilings may be estimated, only to find a rival for `explain`

_Source: TypeAlias = Callable[[GemmProblem, Target], Iterator[Route]]
_GENERAL: list[_Source] = [dot.tilings, short_k.tilings, tiled.tilings, direct.tilings]
# These have many tilings, which are not even listed for a product too small to gain from them.
_HOPPER: list[_Source] = [hopper.tilings, hopper_scaled.tilings]


class Candidate(NamedTuple):
    """A route with its estimated time. `name` is its family, a space, and its description."""

    microseconds: float
    name: str
    route: Route
    swaps_ab: bool

    @property
    def family(self) -> str:
        return self.name.partition(" ")[0]


_time_and_name = attrgetter("microseconds", "name")  # the name breaks ties between candidates


class RouteChoice(NamedTuple):
    """The router's answer. `reason` is the text that `explain()` shows."""

    route: Route
    swaps_ab: bool
    reason: str
    microseconds: float


class _Tiling(NamedTuple):
    """A tiling, with the function that listed it and whether that was for the swapped problem."""

    source: _Source
    route: Route
    swaps_ab: bool


@lru_cache(maxsize=256)
def choose(problem: GemmProblem, target: Target) -> RouteChoice:
    """Return the legal route with the least estimated time.

    Tests and tuning set `target.forced_route`, a pattern for a candidate's name. The best route
    that matches it wins then, if there is one.
    """
    if not target.forced_route:
        shortlist = _shortlist(representative(problem), target)
        for tiling, candidate in shortlist:
            if best := _fit_to_sizes(tiling, candidate.route, problem, target):
                # The rivals' times are for the representative, and scale as the winner's does.
                scale = best.microseconds / candidate.microseconds
                return _explained(best, [other for _, other in shortlist], scale)
    # A route is forced, or nothing on the shortlist is legal at these sizes.
    ranked = _recently_ranked(problem, evolve(target, forced_route=""))
    best = next((c for c in ranked if re.match(target.forced_route, c.name)), ranked[0])
    return _explained(best, ranked, 1.0)


def rank(problem: GemmProblem, target: Target, rates: GemmRates | None = None) -> list[Candidate]:
    """Return every legal route, fastest first."""
    rates = rates or rates_for(target)
    candidates = [
        _candidate(route, oriented, target, rates)
        for tiling, oriented in _tilings(problem, target, _GENERAL + _HOPPER)
        for route in tiling.route.variants(oriented, target)
    ]
    return sorted(candidates, key=_time_and_name)


_recently_ranked = lru_cache(maxsize=4)(rank)  # tuning forces one route after another


def estimate(route: Route, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
    """Return the microseconds of a whole product: the route, the epilogue, and ending split-K."""
    time = route.microseconds(problem, target, rates) + _epilogue_time(
        route, problem, target, rates
    )
    if route.splits > 1:
        itemsize = dtypes.arithmetic_type(problem.dtype).itemsize
        partial_bytes = problem.total_batch * problem.m * problem.n * itemsize * route.splits
        time += (
            rates.finish_start
            + rates.finish_round * route.splits / 8
            + rates.streaming(partial_bytes, target)
        )
    return time * rates.swap_slowdown if problem.swaps_ab else time


def _epilogue_time(route: Route, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
    """Return the microseconds of fused work on the busiest SM.

    A few large tiles leave all that work to a few SMs. With split-K, the last launch does it.
    """
    results = problem.total_batch * problem.m * problem.n
    blocks = ceil_div(results, 4 * FINISH_THREADS) if route.splits > 1 else route.tiles(problem)
    on_one_sm = results / blocks * ceil_div(blocks, target.sm_count)
    return on_one_sm * problem.fused_instructions / rates.fused_instructions_per_cycle / CLOCK


@lru_cache(maxsize=1024)
def _shortlist(problem: GemmProblem, target: Target) -> list[tuple[_Tiling, Candidate]]:
    """Return a few good tilings with the best variant of each, fastest first.

    Tilings are tried in the order of their lower bounds, and skipped once the bound is slower than
    the best estimate so far. So the winner is the same as that of `rank`. A few that cannot win
    are estimated anyway, so that `explain` can show a rival from another family.
    """
    rates = rates_for(target)
    found: list[tuple[_Tiling, Candidate]] = []
    family_times: dict[str, float] = {}  # the best estimate so far in each family
    for sources, floor in ((_GENERAL, 0.0), (_HOPPER, hopper_time.floor(rates))):
        has_rival = len(family_times) > 1
        if has_rival and floor > min(family_times.values()):
            break
        bounded = [
            (tiling.route.least_microseconds(oriented, target, rates), tiling, oriented)
            for tiling, oriented in _tilings(problem, target, sources)
        ]
        tries_left = RIVAL_TRIES
        for bound, tiling, oriented in sorted(bounded, key=itemgetter(0)):
            winner_time, rival_time, *_ = sorted([*family_times.values(), inf, inf])
            if bound > winner_time:  # it cannot win, but it may become the rival
                own_family_time = family_times.get(tiling.route.family(oriented), inf)
                if bound > min(rival_time, own_family_time) or not tries_left:
                    continue
                tries_left -= 1
            variants = tiling.route.variants(oriented, target)
            if candidates := [_candidate(route, oriented, target, rates) for route in variants]:
                best = min(candidates, key=_time_and_name)
                found.append((tiling, best))
                family = best.family
                family_times[family] = min(best.microseconds, family_times.get(family, inf))
    found.sort(key=lambda each: _time_and_name(each[1]))
    rivals = [each for each in found[SHORTLIST:] if each[1].family != found[0][1].family]
    return found[:SHORTLIST] + rivals[:1]


def _fit_to_sizes(
    tiling: _Tiling, like: Route, problem: GemmProblem, target: Target
) -> Candidate | None:
    """Adapt `like`, a route for the representative, to the exact sizes. Return None if illegal.

    Only the factor of split-K and details that its description leaves out may change.
    """
    oriented = problem.swapped() if tiling.swaps_ab else problem
    if tiling.route not in tiling.source(oriented, target):
        return None
    kind = like.description(), like.splits > 1
    candidates = [
        _candidate(route, oriented, target, rates_for(target))
        for route in tiling.route.variants(oriented, target)
        if (route.description(), route.splits > 1) == kind
    ]
    return min(candidates, key=_time_and_name, default=None)


def _tilings(
    problem: GemmProblem, target: Target, sources: Sequence[_Source]
) -> Iterator[tuple[_Tiling, GemmProblem]]:
    """Yield each tiling for both orders of the operands, with the problem as its kernel sees it."""
    for oriented in (problem,) if problem.needs_gemv else (problem, problem.swapped()):
        for source in sources:
            if source is dot.tilings or not problem.needs_gemv:
                for route in source(oriented, target):
                    yield _Tiling(source, route, oriented.swaps_ab), oriented


def _candidate(route: Route, oriented: GemmProblem, target: Target, rates: GemmRates) -> Candidate:
    name = f"{route.family(oriented)} {route.description()}"
    name += f", split-K by {route.splits}" * (route.splits > 1) + ", swapped" * oriented.swaps_ab
    return Candidate(estimate(route, oriented, target, rates), name, route, oriented.swaps_ab)


def _explained(best: Candidate, ranked: Sequence[Candidate], scale: float) -> RouteChoice:
    """Return `best` with its reason, which compares it with the best route of another family."""
    reason = f"{best.name.partition(' ')[2]}: estimated at {best.microseconds:.3g} us"
    if rival := next((other for other in ranked if other.family != best.family), None):
        reason += f", against {rival.microseconds * scale:.3g} us for {rival.family}"
    return RouteChoice(best.route, best.swaps_ab, reason, best.microseconds)
