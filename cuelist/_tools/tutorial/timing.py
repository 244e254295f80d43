"""Synchronised wall time, taken in alternating rounds.

A sampler takes a count and returns that many times, in seconds. Each form of call has a loop of its
own, with no wrapper between the clock and the call: the shortest take under 10 microseconds.
"""

from collections.abc import Callable, Sequence
from math import ceil
from statistics import median
from time import perf_counter

import numpy as np
from attrs import frozen

import cuelist as cl

Sampler = Callable[[int], list[float]]

SUSTAINED_REPLAYS = 32
MIN_SAMPLES_FOR_P95 = 20
ROUNDS = 4


@frozen
class Budget:
    """Sample for `seconds`; go on up to `min_samples`, unless that takes over `max_seconds`."""

    seconds: float
    min_samples: int
    max_seconds: float
    max_samples: int = 1000

    def samples(self, seconds_each: float) -> int:
        wanted = min(self.max_samples, max(self.min_samples, self.seconds / seconds_each))
        return max(1, int(min(wanted, self.max_seconds / seconds_each)))


@frozen
class Times:
    samples: int
    p50_ms: float
    p95_ms: float | None


def summarise(seconds: Sequence[float]) -> Times:
    p50, p95 = (np.percentile(seconds, (50, 95)) * 1e3).tolist()
    return Times(len(seconds), p50, p95 if len(seconds) >= MIN_SAMPLES_FOR_P95 else None)


def alternate(samplers: Sequence[Sampler], budget: Budget) -> list[Times]:
    """Times each sampler equally often, taking turns, so that a drifting clock rate hits all.

    The work must have run once already, as it has after its check. That is all the warm-up that
    work gets when a single sample outlasts the budget.
    """
    began = perf_counter()
    series = [sampler(1) for sampler in samplers]
    cost = perf_counter() - began
    if cost < budget.seconds:
        cost = _warm_up(samplers, budget)
        series = [[] for _ in samplers]
    count = budget.samples(cost)
    turns = list(zip(samplers, series, strict=True))
    per_round = ceil(count / ROUNDS)
    for done in range(len(series[0]), count, per_round):
        for sampler, seconds in turns:
            seconds.extend(sampler(min(per_round, count - done)))
        turns.reverse()
    return [summarise(seconds) for seconds in series]


def _warm_up(samplers: Sequence[Sampler], budget: Budget) -> float:
    """Returns the wall time that one sample of every sampler takes."""
    costs: list[float] = []
    while sum(costs) < budget.seconds / ROUNDS and len(costs) < budget.max_samples:
        began = perf_counter()
        for sampler in samplers:
            sampler(1)
        costs.append(perf_counter() - began)
    return median(costs)


def replays(engine: cl.Engine, plan: cl.Plan, depth: int = 1) -> Sampler:
    """`depth` submits of the plan and then one wait. The time is for one of them."""

    def single(count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            began = perf_counter()
            engine.wait(engine.submit(plan))
            seconds.append(perf_counter() - began)
        return seconds

    def back_to_back(count: int) -> list[float]:
        seconds, submits = [], range(depth)
        for _ in range(count):
            began = perf_counter()
            for _ in submits:
                event = engine.submit(plan)
            engine.wait(event)
            seconds.append((perf_counter() - began) / depth)
        return seconds

    return single if depth == 1 else back_to_back


def products(a: cl.Matrix, b: cl.Matrix, precision: str, out: cl.Matrix | None = None) -> Sampler:
    """Record, submit and wait; without `out`, that allocates and frees a result too."""
    engine = a.engine

    def sample(count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            began = perf_counter()
            # A result that nobody holds would be dropped as dead work.
            _held = cl.matmul_nt(a, b, out=out, precision=precision)
            engine.wait(engine.submit())
            seconds.append(perf_counter() - began)
        return seconds

    return sample
