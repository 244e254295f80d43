"""Picks a product's route: a pure function of the problem and the device."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.ops.gemm import rates
from cuelist.ops.gemm.problem import Problem
from cuelist.ops.gemm.routes import dot, hopper, tiled
from cuelist.ops.gemm.routes.route import Route

# Fitted: microseconds, and a factor.
FINISH_START = 1.88
FINISH_ROUND = 0.466  # for each eight splits
MIRROR_SLOWDOWN = 1.01  # a mirrored tile is stored in shorter runs


class Candidate(NamedTuple):
    microseconds: float
    name: str
    route: Route
    is_mirrored: bool


class Choice(NamedTuple):
    route: Route
    is_mirrored: bool
    reason: str


@lru_cache(maxsize=1024)
def choose(problem: Problem, target: Target) -> Choice:
    """The legal route with the least estimated time, among the forced ones if any is legal."""
    ranked = rank(problem, target)
    best = next((c for c in ranked if re.match(target.forced_route, c.name)), ranked[0])
    family, _, variant = best.name.partition(" ")
    reason = f"{variant}: estimated at {best.microseconds:.3g} us"
    if rival := next((c for c in ranked if not c.name.startswith(f"{family} ")), None):
        reason += f", against {rival.microseconds:.3g} us for {rival.name.split()[0]}"
    return Choice(best.route, best.is_mirrored, reason)


def rank(problem: Problem, target: Target) -> list[Candidate]:
    """Every legal route, fastest first."""
    return sorted(_candidates(problem, target), key=lambda candidate: candidate[:2])


def estimate(route: Route, problem: Problem, target: Target) -> float:
    time = route.microseconds(problem, target)
    if route.splits > 1:
        itemsize = dtypes.arithmetic_type(problem.dtype).itemsize
        partial_bytes = problem.count * problem.m * problem.n * itemsize * route.splits
        time += (
            FINISH_START + FINISH_ROUND * route.splits / 8 + rates.streaming(partial_bytes, target)
        )
    return time * MIRROR_SLOWDOWN if problem.is_mirrored else time


def _candidates(problem: Problem, target: Target) -> Iterator[Candidate]:
    for seen in (problem,) if problem.has_norm else (problem, problem.mirrored()):
        sources = (dot,) if problem.has_norm else (dot, tiled, hopper)
        for route in chain.from_iterable(source.candidates(seen, target) for source in sources):
            name = f"{route.family(seen)} {route.variant()}"
            name += (
                f", K in {route.splits} parts" * (route.splits > 1)
                + ", mirrored" * seen.is_mirrored
            )
            yield Candidate(estimate(route, seen, target), name, route, seen.is_mirrored)
