"""Picks a product's route: a pure function of the problem and the device."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from attrs import evolve

from cuelist.engine import dtypes
from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.gemm.job import FINISH_THREADS
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.gemm.rates import Rates, rates_for
from cuelist.ops.gemm.routes import direct, dot, hopper, scaled, short_k, tiled
from cuelist.ops.gemm.routes.route import Route


class Candidate(NamedTuple):
    microseconds: float
    name: str
    route: Route
    swaps_ab: bool


class Choice(NamedTuple):
    route: Route
    swaps_ab: bool
    reason: str
    microseconds: float


@lru_cache(maxsize=1024)
def choose(problem: Problem, target: Target) -> Choice:
    """The legal route with the least estimated time, among the forced ones if any is legal."""
    ranked = _recently_ranked(problem, evolve(target, forced_route=""))
    best = next((c for c in ranked if re.match(target.forced_route, c.name)), ranked[0])
    family, _, variant = best.name.partition(" ")
    reason = f"{variant}: estimated at {best.microseconds:.3g} us"
    if rival := next((c for c in ranked if not c.name.startswith(f"{family} ")), None):
        reason += f", against {rival.microseconds:.3g} us for {rival.name.split()[0]}"
    return Choice(best.route, best.swaps_ab, reason, best.microseconds)


def rank(problem: Problem, target: Target, rates: Rates | None = None) -> list[Candidate]:
    """Every legal route, fastest first."""
    return sorted(
        _candidates(problem, target, rates or rates_for(target)),
        key=lambda candidate: candidate[:2],
    )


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


def _candidates(problem: Problem, target: Target, rates: Rates) -> Iterator[Candidate]:
    for seen in (problem,) if problem.needs_gemv else (problem, problem.swapped()):
        sources = (dot,) if problem.needs_gemv else (dot, short_k, tiled, direct, hopper, scaled)
        for route in chain.from_iterable(source.candidates(seen, target) for source in sources):
            name = f"{route.family(seen)} {route.variant()}"
            name += (
                f", split-K by {route.splits}" * (route.splits > 1) + ", swapped" * seen.swaps_ab
            )
            yield Candidate(estimate(route, seen, target, rates), name, route, seen.swaps_ab)
