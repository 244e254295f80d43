"""Unchanged models from transformers under torch.compile: our backend against Inductor.

Each way of each case has a process of its own, with empty caches. Those of one group compile at the
same time, and are then timed in turns. A host's speed drifts, so each reports its median turn.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from benchmarks.torch_models.fixed_sizes import INFERENCE, TRAINING
from benchmarks.torch_models.varying_sizes import GENERATION, LENGTHS_THAT_VARY
from benchmarks.torch_models.ways import WAYS, Timing

# A case takes the way and a lock. It gets ready, and returns the function that times it.
GROUPS: dict[str, Mapping[str, Callable[[str, Any], Callable[[], Timing]]]] = {
    "inference": INFERENCE,
    "training": TRAINING,
    "generate": GENERATION,
    "lengths": LENGTHS_THAT_VARY,
}
TURNS = {"inference": 3, "training": 3, "generate": 3, "lengths": 1}  # a first pass comes only once


def measure(group: str, name: str, way: str, all_ready: Any, turn: Any) -> str:
    caches = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    for variable in ("CUELIST_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = caches.name
    torch.manual_seed(0)
    timings, waits_left = [], TURNS[group] + 1
    try:
        timed = GROUPS[group][name](way, turn)
        for _ in range(TURNS[group]):
            all_ready.wait()
            waits_left -= 1
            with turn:
                timings.append(timed())
    finally:
        for _ in range(waits_left):  # even after a failure, or the others would wait for ever
            all_ready.wait()
        caches.cleanup()
    timings.sort()
    spread = f"  (turns: {timings[0].seconds * 1e3:.2f} to {timings[-1].seconds * 1e3:.2f} ms)"
    return timings[len(timings) // 2].report + spread * (len(timings) > 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the groups or cases with one of these")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS[:2])
    options, context = parser.parse_args(), multiprocessing.get_context("fork")
    for group, cases in GROUPS.items():
        words = options.words or [""]
        names = [name for name in cases if any(word in f"{group} {name}" for word in words)]
        jobs = [(n, w) for n in names for w in options.ways if "-" not in w or "bfloat" not in n]
        if not jobs:
            continue
        with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
            shared = manager.Barrier(len(jobs)), manager.Lock()
            results = [pool.submit(measure, group, *job, *shared) for job in jobs]
            for (name, way), result in zip(jobs, results, strict=True):
                failure = result.exception()
                outcome = f"{failure!r:.300}" if failure else result.result()
                print(f"{group:10} {name:24} {way:14} {outcome}", flush=True)


if __name__ == "__main__":
    main()
