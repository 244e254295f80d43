"""Picks a product's route: a pure function of the problem and the device.

Routes are ranked once for each class of sizes, on its representative. A product then takes the
best of them that is legal at its own sizes. So 1000 and 1010 rows share a ranking, and a kernel.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import inf
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from attrs import evolve

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.gemm.job import FINISH_THREADS
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.gemm.rates import Rates, rates_for
from cuelist.ops.gemm.representative import representative
from cuelist.ops.gemm.routes import direct, dot, hopper, hopper_time, scaled, short_k, tiled
from cuelist.ops.gemm.routes.route import Route

SHORTLIST = 4  # a class keeps so many tilings, in case the first is not legal for a member
RIVAL_TRIES = 4

_Source: TypeAlias = Callable[[Problem, Target], Iterator[Route]]
_GENERAL: list[_Source] = [dot.tilings, short_k.tilings, tiled.tilings, direct.tilings]
_HOPPER: list[_Source] = [hopper.tilings, scaled.tilings]  # many, and of no use to a small product


class Candidate(NamedTuple):
    microseconds: float
    name: str
    route: Route
    swaps_ab: bool

    @property
    def family(self) -> str:
        return self.name.partition(" ")[0]


class Choice(NamedTuple):
    route: Route
    swaps_ab: bool
    reason: str
    microseconds: float


class _Tiling(NamedTuple):
    """One of those that `source` gives, for a problem that is perhaps swapped."""

    source: _Source
    route: Route
    swaps_ab: bool


@lru_cache(maxsize=256)
def choose(problem: Problem, target: Target) -> Choice:
    """The legal route with the least estimated time, among the forced ones if any is legal."""
    if not target.forced_route:
        shortlist = _shortlist(representative(problem), target)
        for tiling, candidate in shortlist:
            if best := _fitted(tiling, candidate.route, problem, target):
                # The rivals' times are for the representative, and scale as the winner's does.
                scale = best.microseconds / candidate.microseconds
                return _explained(best, [other for _, other in shortlist], scale)
    ranked = _recently_ranked(problem, evolve(target, forced_route=""))
    best = next((c for c in ranked if re.match(target.forced_route, c.name)), ranked[0])
    return _explained(best, ranked, 1.0)


def rank(problem: Problem, target: Target, rates: Rates | None = None) -> list[Candidate]:
    """Every legal route, fastest first."""
    rates = rates or rates_for(target)
    candidates = [
        _candidate(route, seen, target, rates)
        for tiling, seen in _tilings(problem, target, _GENERAL + _HOPPER)
        for route in tiling.route.variants(seen, target)
    ]
    return sorted(candidates, key=lambda candidate: candidate[:2])


_recently_ranked = lru_cache(maxsize=4)(rank)  # tuning forces one route after another


def estimate(route: Route, problem: Problem, target: Target, rates: Rates) -> float:
    time = route.microseconds(problem, target, rates) + _fused_time(route, problem, target, rates)
    if route.splits > 1:
        itemsize = dtypes.arithmetic_type(problem.dtype).itemsize
        partial_bytes = problem.count * problem.m * problem.n * itemsize * route.splits
        time += (
            rates.finish_start
            + rates.finish_round * route.splits / 8
            + rates.streaming(partial_bytes, target)
        )
    return time * rates.swap_slowdown if problem.swaps_ab else time


def _fused_time(route: Route, problem: Problem, target: Target, rates: Rates) -> float:
    """On the busiest SM. Few, large tiles leave that work to few SMs."""
    results = problem.count * problem.m * problem.n
    parts = ceil_div(results, 4 * FINISH_THREADS) if route.splits > 1 else route.tiles(problem)
    on_one_sm = results / parts * ceil_div(parts, target.sm_count)
    return on_one_sm * problem.fused_instructions / rates.fused_instructions_per_cycle / CLOCK


@lru_cache(maxsize=1024)
def _shortlist(problem: Problem, target: Target) -> list[tuple[_Tiling, Candidate]]:
    """Good tilings with the best variant of each, fastest first.

    The first is the first of `rank`, since a tiling is skipped only if its lower bound is slower.
    A few from other families are estimated anyway, for `explain` to show a rival.
    """
    rates, found = rates_for(target), list[tuple[_Tiling, Candidate]]()
    bests: dict[str, float] = {}  # of each family
    for sources, floor in ((_GENERAL, 0.0), (_HOPPER, hopper_time.floor(rates))):
        if len(bests) > 1 and floor > min(bests.values()):
            break
        bounded = [
            (tiling.route.least_microseconds(seen, target, rates), tiling, seen)
            for tiling, seen in _tilings(problem, target, sources)
        ]
        tries_left = RIVAL_TRIES
        for bound, tiling, seen in sorted(bounded, key=itemgetter(0)):
            first, second, *_ = sorted([*bests.values(), inf, inf])
            if bound > first:  # it cannot win, but it may be the rival
                is_hopeless = bound > min(second, bests.get(tiling.route.family(seen), inf))
                if is_hopeless or not tries_left:
                    continue
                tries_left -= 1
            variants = tiling.route.variants(seen, target)
            if candidates := [_candidate(route, seen, target, rates) for route in variants]:
                best = min(candidates, key=lambda candidate: candidate[:2])
                found.append((tiling, best))
                bests[best.family] = min(best.microseconds, bests.get(best.family, inf))
    found.sort(key=lambda each: each[1][:2])
    rivals = [each for each in found[SHORTLIST:] if each[1].family != found[0][1].family]
    return found[:SHORTLIST] + rivals[:1]


def _fitted(tiling: _Tiling, like: Route, problem: Problem, target: Target) -> Candidate | None:
    """The best variant of `tiling` for these exact sizes that is `like` a route, splits aside."""
    seen = problem.swapped() if tiling.swaps_ab else problem
    if tiling.route not in tiling.source(seen, target):
        return None
    kind = like.variant(), like.splits > 1
    candidates = [
        _candidate(route, seen, target, rates_for(target))
        for route in tiling.route.variants(seen, target)
        if (route.variant(), route.splits > 1) == kind
    ]
    return min(candidates, key=lambda candidate: candidate[:2], default=None)


def _tilings(
    problem: Problem, target: Target, sources: Sequence[_Source]
) -> Iterator[tuple[_Tiling, Problem]]:
    for seen in (problem,) if problem.needs_gemv else (problem, problem.swapped()):
        for source in sources:
            if source is dot.tilings or not problem.needs_gemv:
                for route in source(seen, target):
                    yield _Tiling(source, route, seen.swaps_ab), seen


def _candidate(route: Route, seen: Problem, target: Target, rates: Rates) -> Candidate:
    name = f"{route.family(seen)} {route.variant()}"
    name += f", split-K by {route.splits}" * (route.splits > 1) + ", swapped" * seen.swaps_ab
    return Candidate(estimate(route, seen, target, rates), name, route, seen.swaps_ab)


def _explained(best: Candidate, ranked: Sequence[Candidate], scale: float) -> Choice:
    reason = f"{best.name.partition(' ')[2]}: estimated at {best.microseconds:.3g} us"
    if rival := next((other for other in ranked if other.family != best.family), None):
        reason += f", against {rival.microseconds * scale:.3g} us for {rival.family}"
    return Choice(best.route, best.swaps_ab, reason, best.microseconds)
