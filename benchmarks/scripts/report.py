"""The table of timings, and the faults that they show."""

from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.scripts.script import TOLERANCE, largest_error
from benchmarks.scripts.timing import Failure, Outcome, Timing

STAGES = ("Cold", "Second process", "Again")

# For each script, the outcome of each stage.
Outcomes = dict[str, list[Outcome]]


def table(ours: Outcomes, peer: Outcomes) -> str:
    """A run that was stopped counts as the cap, and one that raised has no ratio."""
    rows = [["Script", *STAGES, "Error"], ["---", *["--:"] * (len(STAGES) + 1)]]
    ratios: list[list[float]] = [[] for _ in STAGES]
    for name, outcomes in ours.items():
        cells = []
        for column, own, other in zip(ratios, outcomes, peer[name], strict=True):
            cells.append(f"{_seconds(own)}, {_seconds(other)}")
            if own.seconds and other.seconds:
                column.append(other.seconds / own.seconds)
                cells[-1] += f": **{column[-1]:.2f}**"
        error = _error(outcomes, peer[name])
        rows.append([name, *cells, "" if error is None else f"{error:.0e}"])
    for label, summary in (("Geometric mean", geometric_mean), ("Worst", min)):
        rows.append([label, *(f"**{summary(r):.2f}**" if r else "" for r in ratios), ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def faults(ours: Outcomes, peer: Outcomes) -> list[str]:
    found = []
    for name, outcomes in ours.items():
        for whose, runs in (("cuelist", outcomes), ("the peer", peer[name])):
            reasons = {run.reason for run in runs if isinstance(run, Failure)}
            found += [f"{name} failed under {whose}: {reason}" for reason in sorted(reasons)]
        if (error := _error(outcomes, peer[name])) and error > TOLERANCE:
            found.append(f"{name} differs from the peer's result by {error:.1e}")
        if len({run.digest for run in outcomes[:2] if isinstance(run, Timing)}) > 1:
            found.append(f"{name} gives other bits in the second process than with cold caches")
    return found


def _seconds(outcome: Outcome) -> str:
    if isinstance(outcome, Timing):
        return f"{outcome.seconds:.3f}"
    return f"over {outcome.seconds:g}" if outcome.seconds else "failed"


def _error(ours: Sequence[Outcome], peer: Sequence[Outcome]) -> float | None:
    errors = [
        largest_error(own.samples, other.samples)
        for own, other in zip(ours, peer, strict=True)
        if isinstance(own, Timing) and isinstance(other, Timing)
    ]
    return max(errors, default=None)
