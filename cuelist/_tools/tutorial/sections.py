"""Checks, and then times, one shape in each way of running a product."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from attrs import evolve, frozen

import cuelist as cl
from cuelist._tools.tutorial import timing
from cuelist._tools.tutorial.accuracy import AccuracyCheck, CheckedPlan, Operands
from cuelist._tools.tutorial.shapes import Case
from cuelist._tools.tutorial.timing import Budget, Sampler, Times

if TYPE_CHECKING:
    from cuelist._tools.tutorial.torch_peer import TorchPeer, TorchProducts

SUSTAINED_MIN_SAMPLES = 5


@frozen
class Section:
    """`batch` products are in one plan; the plan is submitted `depth` times before one wait."""

    name: str
    label: str
    meaning: str
    batch: int = 1
    depth: int = 1


PUBLIC = Section("public", "Public operation", "allocate, record, submit, wait")
PREALLOCATED = Section("preallocated", "Pre-allocated", "record with out=, submit, wait")
REPLAY = Section("replay", "Replay", "submit a captured plan, wait")
PIPELINE = Section("pipeline", "Pipeline x8", "eight submits, one wait; per product", depth=8)
BATCHES = tuple(
    Section("batch", f"Batch x{size}", "independent products in one plan; in total", batch=size)
    for size in (4, 8)
)
SUSTAINED = Section(
    "sustained", "Sustained", "32 replays, one wait; per product", depth=timing.SUSTAINED_REPLAYS
)
TUTORIAL_SECTIONS = (PUBLIC, PREALLOCATED, REPLAY, PIPELINE, *BATCHES)


@frozen
class Timing:
    case: Case
    section: Section
    check: AccuracyCheck
    ours: Times
    peer: Times | None = None
    peer_error: float | None = None

    def gflops(self, times: Times) -> float:
        return self.section.batch * self.case.flops / times.p50_ms / 1e6

    @property
    def ratio(self) -> float | None:
        """The peer's time over ours."""
        return self.peer.p50_ms / self.ours.p50_ms if self.peer else None


def measure_case(
    engine: cl.Engine,
    case: Case,
    precisions: Sequence[str],
    sections: Sequence[Section],
    budget: Budget,
    peer: TorchPeer | None = None,
) -> Iterator[Timing | AccuracyCheck]:
    """A timing for each precision and section, or the failed check that kept it from timing."""
    batch = max(section.batch for section in sections)
    positive = Operands.draw(engine, case, signed=False)
    signed = Operands.draw(engine, case, signed=True).with_siblings(batch)
    rival = peer.products(signed) if peer else None
    for precision in precisions:
        trial = _CaseRunner(positive, signed, precision)
        for section in sections:
            check, sampler = trial.prepare(section)
            if not check.ok:
                yield check
                continue
            samplers = [sampler, _peer_sampler(rival, section)] if rival else [sampler]
            ours, *theirs = timing.alternate(samplers, _budget_for(section, budget))
            result = Timing(case, section, check, ours)
            yield evolve(result, peer=theirs[0], peer_error=rival.error) if rival else result


class _CaseRunner:
    """One shape in one precision. It is checked on both kinds of data, and timed on the signed."""

    def __init__(self, positive: Operands, signed: list[Operands], precision: str) -> None:
        self._positive, self._signed, self._precision = positive, signed, precision
        self._single = CheckedPlan(signed[:1], precision)
        self._positive_errors: dict[str, float] = {}

    def prepare(self, section: Section) -> tuple[AccuracyCheck, Sampler]:
        timed, batch = self._signed[0], section.batch
        run = self._single if batch == 1 else CheckedPlan(self._signed[:batch], self._precision)
        if section in (PUBLIC, PREALLOCATED):
            error = max(self._plain_error(data, section) for data in (self._positive, timed))
            out = timed.poisoned_output() if section == PREALLOCATED else None
            sampler = timing.products(timed.a, timed.b, self._precision, out)
        else:
            error = max(run.error, self._positive_error(run.route, batch))
            sampler = timing.replays(timed.a.engine, run.plan, section.depth)
        name = f"{timed.case.name} ({section.label})"
        return AccuracyCheck(name, self._precision, run.route, error), sampler

    def _positive_error(self, route: str, batch: int) -> float:
        """Positive data shows up biased rounding, which is the route's: once for each is enough."""
        if route not in self._positive_errors:
            products = self._positive.with_siblings(batch)
            self._positive_errors[route] = CheckedPlan(products, self._precision).error
        return self._positive_errors[route]

    def _plain_error(self, operands: Operands, section: Section) -> float:
        out: cl.Matrix | None = operands.poisoned_output()
        if section == PUBLIC:
            out = None  # the pool hands the poisoned block to the next result of its size
        result = operands.multiply(self._precision, out)
        # Alone, as it is timed: the operations of the check must not fuse into its kernel.
        result.engine.submit()
        return operands.error_of(result)


def _peer_sampler(rival: TorchProducts, section: Section) -> Sampler:
    if section in (PUBLIC, PREALLOCATED):
        return rival.eager(preallocated=section == PREALLOCATED)
    return rival.replays(section.batch, section.depth)


def _budget_for(section: Section, budget: Budget) -> Budget:
    """A sustained sample is already a mean over many replays, so a few of them suffice."""
    if section != SUSTAINED:
        return budget
    return evolve(budget, min_samples=min(budget.min_samples, SUSTAINED_MIN_SAMPLES))
