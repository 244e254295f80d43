"""Fits the rates of a cost model to measured times.

Among the ways to do one piece of work the order counts, so errors relative to its other ways weigh
most, and slow ways weigh little. What the likely choices lose against the best way counts as well.
"""

from collections.abc import Callable, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import numpy as np
from attrs import asdict, astuple
from scipy.optimize import least_squares

from cuelist.engine.ir.target import Target

H100 = Target(90, 132, 227 * 1024)
SHARED_ERROR_WEIGHT = 0.3
PRIOR_WEIGHT = 0.05
CHOICE_WEIGHT, CHOICE_SHARPNESS = 3.0, 40


def fit(
    start: Any,
    runs: Mapping[Any, Sequence[tuple[Any, float]]],
    estimate: Callable[[Any, Any, Any], float],
    *,
    rounds: int,
) -> None:
    """Prints the fitted fields of `start`. `estimate` takes the work, a way to do it, and rates."""
    measured = {work: np.array([time for _, time in ways]) for work, ways in runs.items()}
    first = np.log(astuple(start))

    def estimates(logs: Any) -> dict[Any, Any]:
        rates = type(start)(*np.exp(logs).tolist())
        return {
            work: np.array([estimate(work, way, rates) for way, _ in ways])
            for work, ways in runs.items()
        }

    def residuals(logs: Any) -> Any:
        parts = [PRIOR_WEIGHT * (logs - first)]
        for work, times in estimates(logs).items():
            errors = np.log(times / measured[work])
            weights = (measured[work].min() / measured[work]) ** np.where(errors > 0, 2, 0.5)
            shared = np.average(errors, weights=weights)
            parts.append(weights * (errors - (1 - SHARED_ERROR_WEIGHT) * shared))
            chances = (times.min() / times) ** CHOICE_SHARPNESS
            loss = np.average(np.log(measured[work] / measured[work].min()), weights=chances)
            parts.append([CHOICE_WEIGHT * loss])
        return np.concatenate(parts)

    best = least_squares(residuals, first, loss="soft_l1", f_scale=0.1, max_nfev=rounds).x
    for name, value in zip(asdict(start), np.exp(best), strict=True):
        print(f"{name}: float = {float(f'{value:.3g}')}")
    losses = {
        work: measured[work][times.argmin()] / measured[work].min()
        for work, times in estimates(best).items()
    }
    print(f"The choice over the best: mean {geometric_mean(losses.values()):.3f}")
    for work in sorted(losses, key=losses.__getitem__)[-8:]:
        print(f"  {losses[work]:.2f} at {work}")
