"""What the planner makes of a program: its launches, its scratch memory, and the time it takes."""

import gc
from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import cuelist as cl
from cuelist._tools.tutorial.accuracy import TOLERANCE, relative_error

WIDTH = 16

# A program takes a matrix or an array, and records about `count` operations.
Program = Callable[[Any, int], Any]


def element_wise(x: Any, count: int) -> Any:
    for _ in range(count // 2):
        x = x * 0.5 + 1
    return x


def products(x: Any, count: int) -> Any:
    y = x
    for _ in range(count):
        y = y @ x
    return y


def branches(x: Any, count: int) -> Any:
    parts = [(x * number).sum(0) for number in range(count // 3)]
    return sum(parts[1:], parts[0])


def check(engine: cl.Engine, plan: cl.Plan, expected: Any, what: str) -> None:
    engine.submit(plan)
    error = relative_error(plan.outputs.numpy(), expected)
    if not error <= TOLERANCE:
        raise SystemExit(f"{what} errs by {error:.1e}.")


def rotation(n: int, steps: int = 1) -> Any:
    """A matrix whose powers neither grow nor shrink, and are known without multiplying."""
    return np.roll(np.eye(n, dtype=np.float32), steps, 1)


def count_launches(engine: cl.Engine, m: int, n: int, k: int) -> None:
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in ((m, k), (n, k), n, (), (m, n))]
    x, w, b, s, r = map(cl.asarray, arrays)
    alone = engine.capture(lambda: cl.matmul_nt(x, w))
    fused = engine.capture(lambda: cl.relu(cl.linear(x, w, b)) * s + r)
    product = arrays[0].astype(np.float64) @ arrays[1].T
    check(engine, alone, product, "The product")
    check(engine, fused, np.maximum(product + arrays[2], 0) * arrays[3] + arrays[4], "The layer")
    counts = len(alone.launches), len(fused.launches)
    report(f"{m} x {n} x {k}", *counts, limit=1)


def compare_memory(engine: cl.Engine, n: int = 2048) -> None:
    x, sizes = cl.asarray(rotation(n)), []
    for count in (5, 50):
        with engine.capture(partial(products, x, count)) as plan:
            check(engine, plan, rotation(n, count + 1), f"The chain of {count}")
            sizes.append(plan.memory_bytes / 2**20)
    report(f"{n} x {n}", *sizes, limit=2)


def capture_ms(program: Program, count: int) -> float:
    """A new engine finds the kernels compiled, but must plan the program again."""
    with cl.Engine() as engine:
        x = cl.asarray(rotation(WIDTH))
        engine.wait(engine.submit())
        gc.collect()
        began = perf_counter()
        plan = engine.capture(partial(program, x, count))
        elapsed = perf_counter() - began
        check(engine, plan, program(rotation(WIDTH).astype(np.float64), count), program.__name__)
    return elapsed * 1e3


def report(name: str, first: float, second: float, *, limit: float) -> None:
    ratio = second / first
    print(f"  {name:38} {first:8.0f} {second:8.0f} {ratio:6.2f}" + "  too high" * (ratio > limit))


def heading(title: str, first: str, second: str) -> None:
    print(f"{title:40} {first:>8} {second:>8} {'ratio':>6}")


def main() -> None:
    with cl.Engine() as engine:
        print(engine.device_name)
        heading("Launches of relu(linear(x,w,b)) * s + r", "product", "whole")
        for shape in ((64, 128, 784), (1024, 1024, 1024)):
            count_launches(engine, *shape)
        heading("Scratch MiB of a chain of products", "5", "50")
        compare_memory(engine)
    heading("Milliseconds to capture operations", "1,000", "10,000")
    for program in (element_wise, products, branches):
        for count in (1_000, 10_000):
            capture_ms(program, count)  # compiles the kernels, which differ with the length
        short = median(capture_ms(program, 1_000) for _ in range(3))
        report(program.__name__, short, capture_ms(program, 10_000), limit=12)


if __name__ == "__main__":
    main()
