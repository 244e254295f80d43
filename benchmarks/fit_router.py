"""Fits the router's rates to times from benchmarks/tune_router.py. This needs SciPy, not a GPU.

    python -m benchmarks.fit_router times.json

It prints the defaults for ops/gemm/rates.py. Within a product the order of the routes counts, so
errors relative to the product's other routes weigh most, and slow routes weigh little.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from attrs import asdict, astuple
from scipy.optimize import least_squares

from benchmarks.tune_router import Trial, problem_of
from cuelist.engine.ir.target import Target
from cuelist.ops.gemm import router
from cuelist.ops.gemm.rates import FITTED, Rates

H100 = Target(90, 132, 227 * 1024)
SHARED_ERROR_WEIGHT = 0.3
PRIOR_WEIGHT = 0.05


def load(paths: list[Path]) -> dict[Trial, list[tuple[router.Candidate, float]]]:
    times: dict[Trial, dict[str, float]] = defaultdict(dict)
    for record in (record for path in paths for record in json.loads(path.read_text())):
        times[Trial(*(record[field] for field in Trial._fields))][record["route"]] = record["us"]
    return {
        trial: [(c, found[c.name]) for c in router.rank(problem_of(trial), H100) if c.name in found]
        for trial, found in times.items()
    }


def estimates(trial: Trial, runs: list[tuple[router.Candidate, float]], rates: Rates) -> Any:
    problem = problem_of(trial)
    sides = (problem, problem.swapped())
    return np.array([router.estimate(c.route, sides[c.swaps_ab], H100, rates) for c, _ in runs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path, nargs="+")
    data = {trial: runs for trial, runs in load(parser.parse_args().times).items() if runs}
    measured = {trial: np.array([time for _, time in runs]) for trial, runs in data.items()}
    start = np.log(astuple(FITTED))

    def residuals(logs: Any) -> Any:
        rates = Rates(*np.exp(logs).tolist())
        parts = [PRIOR_WEIGHT * (logs - start)]
        for trial, runs in data.items():
            errors = np.log(estimates(trial, runs, rates) / measured[trial])
            weights = (measured[trial].min() / measured[trial]) ** np.where(errors > 0, 2, 0.5)
            shared = np.average(errors, weights=weights)
            parts.append(weights * (errors - (1 - SHARED_ERROR_WEIGHT) * shared))
        return np.concatenate(parts)

    best = least_squares(residuals, start, loss="soft_l1", f_scale=0.1, max_nfev=8).x
    rates = Rates(*np.exp(best).tolist())
    for name, value in asdict(rates).items():
        print(f"{name}: float = {float(f'{value:.3g}')}")
    losses = {
        trial: measured[trial][estimates(trial, runs, rates).argmin()] / measured[trial].min()
        for trial, runs in data.items()
    }
    print(f"The choice over the best: mean {geometric_mean(losses.values()):.3f}")
    for trial in sorted(losses, key=losses.__getitem__)[-8:]:
        print(f"  {losses[trial]:.2f} at {tuple(trial)}")


if __name__ == "__main__":
    main()
