"""Run every route that this device can take against NumPy, and print a report for a bug report."""

import argparse
import platform
from time import perf_counter

import numpy as np

import cuelist as cl
from cuelist._tools.cli import info


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def run(arguments: argparse.Namespace) -> int:
    from cuelist._tools.self_check import outcomes  # late, to keep the other commands quick

    began, verdicts = perf_counter(), []
    with cl.Engine(arguments.device, seed=0) as engine:
        info.run(arguments)
        print(f"{'system':<14}{platform.platform()}, Python {platform.python_version()}")
        print(f"{'NumPy':<14}{np.__version__}\n\nChecking {engine.device}")
        for name, passed, detail in outcomes(engine):
            print(f"{'ok' if passed else 'FAILED':<8}{name:<62} {detail}", flush=True)
            verdicts.append(passed)
    print(f"\n{sum(verdicts)} of {len(verdicts)} checks passed in {perf_counter() - began:.0f} s.")
    return int(not all(verdicts))
