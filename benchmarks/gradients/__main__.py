"""Times gradients as plans, as PyTorch CUDA graphs and under `jax.jit`, with TF32 off.

    python -m benchmarks.gradients [--only PATTERN] [--alone] [--explain] [--small]

It measures the value and gradient of each differentiable program of `benchmarks.programs`, a
training step of "GPT-2", and the memory of the gradient of a long "simulation". Results are
compared before they are timed. A ratio is the better peer's time over cuelist's. A peer that fails
is left out of its row, which says why. The exit status is 1 if cuelist fails or is wrong.
"""

import argparse
import re
import traceback
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

from benchmarks.gradients import gpt2, programs, simulation, xla
from benchmarks.gradients.comparison import Settings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--alone", action="store_true", help="run no peer, and compare nothing")
    parser.add_argument("--explain", action="store_true", help="print each plan and its profile")
    parser.add_argument("--small", action="store_true", help="use sizes that suit a CPU")
    parser.add_argument("--list", action="store_true", help="only print the rows' names")
    parser.add_argument(
        "--jax-seconds", type=float, default=25, help="how long XLA may compile; 0 leaves it out"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    cases = {case.name: case for case in programs.cases(options.small)}
    names = [x for x in (gpt2.NAME, *cases, simulation.NAME) if re.search(options.only, x)]
    if options.list:
        print(*names, sep="\n")
        return 0
    compiled: frozenset[str] = frozenset()
    if options.jax_seconds and not options.alone:
        for_jax = [x for x in names if x == gpt2.NAME or (x in cases and cases[x].has_jax_peer)]
        compiled = xla.compile_ahead(for_jax, options.small, options.jax_seconds)
    settings = Settings(options.alone, options.explain, options.small, compiled)
    failures = []

    def attempt(name: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return measure(*arguments, settings)
        except Exception:  # the other rows are still worth having
            print(f"{name} FAILED\n{traceback.format_exc(limit=-4)}", flush=True)
            failures.append(name)
            return None

    # JAX never gives memory back, so the row that needs the most comes first.
    if gpt2.NAME in names:
        attempt(gpt2.NAME, gpt2.measure)
    if chosen := [name for name in names if name in cases]:
        print(programs.HEADING)
        found = [attempt(name, programs.measure, cases[name]) for name in chosen]
        if ratios := [ratio for ratio in found if ratio is not None]:
            mean, worst = geometric_mean(ratios), min(ratios)
            print(f"{len(ratios)} of {len(chosen)} programs: mean {mean:.2f}, worst {worst:.2f}")
    if simulation.NAME in names:
        attempt(simulation.NAME, simulation.measure)
    if failures:
        print("FAILED:", ", ".join(failures))
    return int(bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
