"""Times ordinary array programs as a plan, as a PyTorch CUDA graph and under `jax.jit`.

    python -m benchmarks.programs [--only PATTERN] [--explain] [--alone]

A ratio is the better peer's time over cuelist's. Each result is first checked against the same
program in PyTorch's float64.
"""

import argparse
import os
import re
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import torch

import cuelist as cl
from benchmarks.programs import tuned, unseen
from benchmarks.programs.case import CUELIST, Case, jax_namespace, torch_namespace
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, Sampler, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

SETS = {"tuned on": tuned.CASES, "written afterwards": unseen.CASES}
BUDGET = Budget(seconds=0.15, min_samples=4, max_seconds=0.6)
ERROR_FLOOR, ERROR_OVER_TORCH = 2e-5, 4  # either bound will do
ERROR_CEILING = 1e-3  # however far PyTorch is off
TORCH = torch_namespace()


def jax_sampler(case: Case, tensors: list[Any]) -> Sampler:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    narrowed = [t if t.is_floating_point() else t.int() for t in tensors]
    arrays = [jax.numpy.from_dlpack(tensor) for tensor in narrowed]
    compiled = jax.jit(partial(case.program, jax_namespace()))
    compiled(*arrays).block_until_ready()

    def sample(count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            began = perf_counter()
            for _ in range(SUSTAINED_REPLAYS):
                result = compiled(*arrays)
            result.block_until_ready()
            seconds.append((perf_counter() - began) / SUSTAINED_REPLAYS)
        return seconds

    return sample


def error_of(result: Any, expected: Any) -> float:
    """For integers, the share that differs."""
    if not expected.is_floating_point():
        return float((result != expected).double().mean())
    return float((result.double() - expected).abs().max() / expected.abs().max())


def measure(case: Case, engine: cl.Engine, peer: TorchPeer, options: argparse.Namespace) -> float:
    matrices = [given.make(given.shape) for given in case.inputs]
    tensors = [torch.from_dlpack(matrix).clone() for matrix in matrices]
    began = perf_counter()
    plan = engine.capture(partial(case.program, CUELIST, *matrices))
    capture_seconds = perf_counter() - began
    engine.wait(engine.submit(plan))

    in_torch: Callable[[], Any] = partial(case.program, TORCH, *tensors)
    expected = case.program(TORCH, *[t.double() if t.is_floating_point() else t for t in tensors])
    error, theirs = (error_of(x, expected) for x in (torch.from_dlpack(plan.outputs), in_torch()))
    if not error <= min(max(ERROR_FLOOR, ERROR_OVER_TORCH * theirs), ERROR_CEILING):
        raise SystemExit(f"{case.name} errs by {error:.1e}, where PyTorch errs by {theirs:.1e}.")
    del expected
    engine.wait()  # releases the exports, which must not happen during PyTorch's capture
    samplers = [replays(engine, plan, SUSTAINED_REPLAYS)]
    if not options.alone:
        samplers.append(peer.replays(peer.capture(in_torch), SUSTAINED_REPLAYS))
        samplers += [jax_sampler(case, tensors)] if case.has_jax_peer else []
    ours, *peers = (times.p50_ms * 1e3 for times in alternate(samplers, BUDGET))
    ratio = min(peers, default=ours) / ours
    columns = "".join(f"{time:9.1f}" for time in (ours, *peers)).ljust(27)
    print(
        f"{case.name:22}{columns}{ratio:7.2f}{len(plan.launches):9}"
        f"{plan.memory_bytes / 2**20:9.1f}{capture_seconds:9.2f}{error:9.0e}",
        flush=True,
    )
    if options.explain:
        print(plan.explain(), plan.profile(), sep="\n")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the programs' names")
    parser.add_argument("--explain", action="store_true", help="print each plan and its profile")
    parser.add_argument("--alone", action="store_true", help="time no peer")
    options = parser.parse_args()
    with cl.Engine(seed=0) as engine:
        peer = TorchPeer(engine.device)
        print(f"{engine.device_name}, {peer.name}; microseconds, sustained")
        print(f"{'':22}  cuelist  PyTorch      JAX  ratio launches      MiB  capture    error")
        for title, cases in SETS.items():
            chosen = [case for case in cases if re.search(options.only, case.name)]
            if ratios := [measure(case, engine, peer, options) for case in chosen]:
                mean, worst = geometric_mean(ratios), min(ratios)
                print(f"The {len(ratios)} programs {title}: mean {mean:.2f}, worst {worst:.2f}\n")


if __name__ == "__main__":
    main()
