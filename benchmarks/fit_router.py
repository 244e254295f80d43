"""Fits the router's rates to times from benchmarks/tune_router.py. This needs SciPy, not a GPU.

    python -m benchmarks.fit_router times.json

It prints the defaults for ops/gemm/rates.py.
"""

import argparse
import json
from collections import defaultdict
from functools import cache
from pathlib import Path

from benchmarks.fitting import H100, fit
from benchmarks.tune_router import Trial, problem_of
from cuelist.ops.gemm import router
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.gemm.rates import FITTED, GemmRates


def load(paths: list[Path]) -> dict[Trial, list[tuple[router.Candidate, float]]]:
    times: dict[Trial, dict[str, float]] = defaultdict(dict)
    for record in (record for path in paths for record in json.loads(path.read_text())):
        times[Trial(*(record[field] for field in Trial._fields))][record["route"]] = record["us"]
    return {
        trial: [(c, found[c.name]) for c in router.rank(problem_of(trial), H100) if c.name in found]
        for trial, found in times.items()
    }


@cache
def as_seen(trial: Trial, swaps_ab: bool) -> GemmProblem:
    return problem_of(trial).swapped() if swaps_ab else problem_of(trial)


def estimate(trial: Trial, candidate: router.Candidate, rates: GemmRates) -> float:
    return router.estimate(candidate.route, as_seen(trial, candidate.swaps_ab), H100, rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path, nargs="+")
    runs = {trial: ways for trial, ways in load(parser.parse_args().times).items() if ways}
    fit(FITTED, runs, estimate, rounds=12)


if __name__ == "__main__":
    main()
