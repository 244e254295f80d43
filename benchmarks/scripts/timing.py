"""Times scripts in processes of their own, which start side by side and then take turns."""

import hashlib
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from benchmarks.scripts import SCRIPTS
from benchmarks.scripts.script import Array, Inputs, on_host

CACHE_VARIABLES = ("CUELIST_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
SAMPLED_VALUES = 4096
SECONDS_TO_START, SECONDS_TO_END = 240, 30


class Job(NamedTuple):
    script: str
    library: str


class Timing(NamedTuple):
    """`samples` has evenly spaced values of each result, and `digest` covers all their bits."""

    seconds: float
    samples: list[Array]
    digest: str


class Failure(NamedTuple):
    """`seconds` is the cap if the run was stopped there."""

    reason: str
    seconds: float | None = None


Outcome = Timing | Failure


def time_in_turns(
    jobs: Sequence[Job], runs: int, caches: Path, *, tiny: bool, cap: float
) -> Iterator[tuple[Job, list[Outcome]]]:
    """Runs each job so many times in one new process, with its caches in a folder of `caches`."""
    workers = [Worker(job, runs, caches / "-".join(job), tiny) for job in jobs]
    try:
        # Nothing is timed while another process is still starting, or already ending.
        failures = [worker.receive(SECONDS_TO_START) for worker in workers]
        for job, worker, failure in zip(jobs, workers, failures, strict=True):
            yield job, [Failure(failure.reason)] * runs if failure else worker.take_turn(runs, cap)
    finally:
        for worker in workers:
            worker.pipe.close()
        for worker in workers:
            worker.process.join(SECONDS_TO_END)
            worker.process.kill()


class Worker:
    def __init__(self, job: Job, runs: int, caches: Path, tiny: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_work, args=(job, runs, caches, tiny, far_end))
        self.process.start()
        far_end.close()

    def receive(self, seconds: float) -> Any:
        """The worker's next message. One that is late is stopped, so that it disturbs no other."""
        try:
            if self.pipe.poll(seconds):
                return self.pipe.recv()
        except (EOFError, ConnectionError):
            return Failure("its process died")
        self.process.kill()
        self.process.join()
        return Failure(f"stopped after {seconds:g} s", seconds)

    def take_turn(self, runs: int, cap: float) -> list[Outcome]:
        with suppress(ConnectionError):  # `receive` reports a dead process
            self.pipe.send("go")
        outcomes: list[Outcome] = []
        while len(outcomes) < runs:
            outcomes.append(outcome := self.receive(cap))
            if isinstance(outcome, Failure):
                self.process.join(SECONDS_TO_END)
                return outcomes + [outcome] * (runs - len(outcomes))
        self.receive(SECONDS_TO_END)
        return outcomes


def _work(job: Job, runs: int, caches: Path, tiny: bool, pipe: Connection) -> None:
    """Sends None when it is ready, a Timing for each run, and None when its memory is free."""
    os.environ.update({name: str(caches / name.lower()) for name in CACHE_VARIABLES})
    try:
        run = SCRIPTS[job.script](Inputs(tiny=tiny))
        xp, free_memory = _start_library(job.library, tiny)
        pipe.send(None)
        pipe.recv()
        for _ in range(runs):
            start = perf_counter()
            results = on_host(run(xp))
            pipe.send(_summarise(perf_counter() - start, results))
        free_memory()
        pipe.send(None)
        pipe.recv()
    except EOFError:
        pass  # all have had their turn
    except Exception as error:
        pipe.send(Failure(f"{type(error).__name__}: {error}"[:300]))


def _start_library(name: str, tiny: bool) -> tuple[Any, Callable[[], object]]:
    """The library with its device started, and a function that frees that device's memory."""
    xp = import_module(name)
    free_memory: Callable[[], object] = object
    if name == "cuelist":
        free_memory = xp.Engine("cpu" if tiny else "cuda").close
    elif name == "cupy":
        free_memory = xp.get_default_memory_pool().free_all_blocks
    on_host((xp.asarray(np.zeros(2, np.float32)),))
    return xp, free_memory


def _summarise(seconds: float, results: list[Array]) -> Timing:
    samples = [x.ravel()[:: x.size // SAMPLED_VALUES | 1].copy() for x in results]
    digest = hashlib.sha256(b"".join(x.tobytes() for x in results)).hexdigest()
    return Timing(seconds, samples, digest)
