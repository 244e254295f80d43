"""Runs an engine hard and long. Fails on a wrong result, or if host or device memory grows."""

import argparse
import gc
import multiprocessing
import os
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from importlib import import_module
from time import perf_counter
from typing import NamedTuple

import numpy as np

import cuelist as cl
from benchmarks.memory_growth import resident_bytes
from cuelist._tools.cli import provenance

STRETCHES = 5  # the first fills the caches, so growth counts from its end
MAX_HOST_GROWTH = 4 << 20
MAX_DRIVER_GROWTH = 4 << 20  # the driver hands out memory 2 MiB at a time
THREADS = 8
SIZE = 32


class Reading(NamedTuple):
    """Bytes. `driver` is all that is in use on the GPU, by other processes too."""

    host: int
    engine: int
    driver: int

    @classmethod
    def take(cls, engine: cl.Engine) -> "Reading":
        gc.collect()
        engine.wait(engine.submit())
        return cls(resident_bytes(), engine.memory().in_use, used_on_gpu(engine))


def used_on_gpu(engine: cl.Engine) -> int:
    if engine.device == "cpu":
        return 0
    from cuda.bindings import driver

    _, free, total = driver.cuMemGetInfo()
    return int(total - free)


class Counter:
    """A step that turns a matrix's rows round by one and adds 1, so every run leaves its mark."""

    def __init__(self, engine: cl.Engine) -> None:
        self.engine = engine
        self.start = np.arange(SIZE * SIZE, dtype=np.float32).reshape(SIZE, SIZE)
        self.turn = cl.asarray(np.roll(np.eye(SIZE, dtype=np.float32), 1, 0), engine=engine)
        self.state = cl.asarray(self.start, engine=engine)

    def step(self) -> None:
        self.state[...] = self.turn @ self.state + 1

    def check(self, steps: int) -> None:
        np.testing.assert_array_equal(self.state.numpy(), np.roll(self.start, steps, 0) + steps)


def replays(engine: cl.Engine, count: int) -> None:
    for done in range(0, count, 100_000):  # anew, so that float32 still counts exactly
        counter, steps = Counter(engine), min(100_000, count - done)
        with engine.capture(counter.step) as plan:
            for step in range(steps):
                event = engine.submit(plan)
                if step % 1000 < 100:  # both ways: waiting each time, and running far ahead
                    engine.wait(event)
        counter.check(steps)


def captures(engine: cl.Engine, count: int) -> None:
    counter = Counter(engine)
    for number in range(count):
        plan = engine.capture(counter.step)
        engine.submit(plan)
        if number % 2:  # the others are just dropped
            plan.close()
    counter.check(count)


def engines(engine: cl.Engine, count: int) -> None:
    for _ in range(count):
        with cl.Engine(engine.device) as other:
            counter, ballast = Counter(other), cl.ones(1 << 20, engine=other)
            other.submit(other.capture(counter.step), repeat=3)
            counter.check(3)
            np.testing.assert_equal(float(ballast[cl.asarray(-1, engine=other)]), 1)


def threads(engine: cl.Engine, count: int) -> None:
    def work(_: int) -> None:
        counter = Counter(engine)
        for number in range(1, count + 1):
            with engine.capture(counter.step) as plan:
                counter.step()
                engine.wait(engine.submit(plan, repeat=2))
            counter.check(3 * number)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


Part = Callable[[cl.Engine, int], None]
PARTS: dict[str, tuple[Part, int, str]] = {
    "replays": (replays, 1_000_000, "submits of one plan"),
    "captures": (captures, 10_000, "plans that are captured, replayed and closed"),
    "engines": (engines, 200, "engines that are opened, used and closed"),
    "threads": (threads, 250, f"rounds in each of {THREADS} threads on one engine"),
}


def soak(name: str, count: int, device: str) -> bool:
    began, readings = perf_counter(), []
    with cl.Engine(device) as engine:
        for stretch in range(STRETCHES):
            PARTS[name][0](engine, (count + stretch) // STRETCHES)
            readings.append(Reading.take(engine))
    growth = Reading(*np.subtract(readings[-1], readings[0]).tolist())
    is_flat = (
        growth.host <= MAX_HOST_GROWTH and growth.engine <= 0 and growth.driver <= MAX_DRIVER_GROWTH
    )
    print(
        f"{name}: {count:,} correct in {perf_counter() - began:.1f} s. Memory "
        f"{'is flat' if is_flat else 'GROWS'}: host {growth.host:+,}, engine {growth.engine:+,}, "
        f"driver {growth.driver:+,} bytes.",
        flush=True,
    )
    if not is_flat:
        print(*readings, sep="\n")
    return is_flat


@cache
def engine_of_worker(device: str) -> cl.Engine:
    return cl.Engine(device)


def fault_in_program(device: str, number: int) -> str:
    engine = engine_of_worker(device)
    try:
        import_module("tests.support.random_programs").check_program(engine, number)
    except Exception:
        return traceback.format_exc(limit=-3)
    return ""


def programs(numbers: range, device: str, workers: int, seconds: float) -> bool:
    """Nearly all of the time goes to compiling, so each core gets a process."""
    began, failed, done = perf_counter(), [], 0
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        faults: Iterator[str] = pool.map(partial(fault_in_program, device), numbers)
        for done, fault in enumerate(faults, 1):
            elapsed = perf_counter() - began
            if fault:
                failed.append(numbers[done - 1])
                print(fault, flush=True)
            if done % 100 == 0:
                print(f"  {done:,} programs, {len(failed)} failed, {elapsed:.0f} s", flush=True)
            if elapsed > seconds:
                pool.shutdown(cancel_futures=True)
                break
    print(
        f"programs: {done:,} of {len(numbers):,} from number {numbers.start} "
        f"in {perf_counter() - began:.1f} s. Failed: {failed or 'none'}."
    )
    if done < len(numbers):
        print(f"Out of time. Go on with --first-program {numbers[done]}.")
    return not failed and done == len(numbers)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    every = [*PARTS, "programs"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--parts", nargs="+", choices=every, default=every, help="what to run")
    for name, (_, count, meaning) in PARTS.items():
        parser.add_argument(f"--{name}", type=positive, default=count, help=meaning)
    parser.add_argument("--programs", type=positive, default=5000, help="random programs")
    parser.add_argument("--first-program", type=int, default=0, help="the number of the first")
    parser.add_argument("--workers", type=positive, default=os.cpu_count(), help="their processes")
    parser.add_argument("--seconds", type=float, default=np.inf, help="their time limit")
    options = parser.parse_args()

    with cl.Engine(options.device) as engine:
        print(provenance.in_words(provenance.describe(engine)), flush=True)
    chosen = [name for name in PARTS if name in options.parts]
    passed = [soak(name, getattr(options, name), engine.device) for name in chosen]
    if "programs" in options.parts:
        numbers = range(options.first_program, options.first_program + options.programs)
        passed.append(programs(numbers, engine.device, options.workers, options.seconds))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
