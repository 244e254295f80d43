"""What the planner makes of programs for an H100, and the host time that it takes. It needs no GPU.

    python -m benchmarks.planning

Each time is taken in a new process with an empty cache folder. It covers recording, planning and
the planner's late imports. No kernel is compiled, and nothing runs.
"""

import gc
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any, NamedTuple

import cuelist as cl
from cuelist.engine.ir.launch import KernelCall
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.runtime.binding import encode, rebase, still_wanted

H100 = Target(90, 132, 227 * 1024)
WIDTH = 16

Recorder = Callable[[int], Any]  # records a program of this size or length, and gives its results


def pendulums(count: int) -> Any:
    """Many values that are each read several times: Heun's method on damped pendulums."""

    def slope(state: cl.Matrix) -> cl.Matrix:
        angle, speed = state[:, 0], state[:, 1]
        return cl.stack([speed, -9.81 * cl.sin(angle) - 0.1 * speed * abs(speed)], axis=1)

    state = cl.empty((count, 2))
    for _ in range(30):
        first = slope(state)
        state = state + 0.005 * (first + slope(state + 0.01 * first))
    return state


def patches(images: int) -> Any:
    """Many small reductions: the variance of each patch of an image."""
    pixels, spreads = cl.empty((images, 24, 24)), cl.empty((images, 6, 6))
    for row in range(6):
        for column in range(6):
            patch = pixels[:, 4 * row : 4 * row + 4, 4 * column : 4 * column + 4]
            spreads[:, row, column] = cl.mean(patch * patch, (1, 2)) - cl.mean(patch, (1, 2)) ** 2
    return spreads


def gram_schmidt(length: int) -> Any:
    """Another size at each turn."""
    vectors = cl.empty((100, length))
    for row in range(1, len(vectors)):
        rest = vectors[row] - (vectors[:row] @ vectors[row]) @ vectors[:row]
        vectors[row] = rest / cl.sqrt(cl.sum(rest * rest))
    return vectors


def decoder(tokens: int) -> Any:
    """A repeated block: 24 layers with causal attention and a gated MLP."""
    x = cl.empty((tokens, 768))
    for _ in range(24):
        heads = cl.linear(cl.rms_norm(x, cl.empty(768)), cl.empty((2304, 768)))
        q, k, v = heads.reshape(tokens, 3, 12, 64).transpose(1, 2, 0, 3)
        attended = cl.attention(q, k, v, causal=True).transpose(1, 0, 2).reshape(tokens, 768)
        x = x + cl.linear(attended, cl.empty((768, 768)))
        both = cl.linear(cl.rms_norm(x, cl.empty(768)), cl.empty((4096, 768)))
        x = x + cl.linear(cl.silu(both[:, :2048]) * both[:, 2048:], cl.empty((768, 2048)))
    return x


def element_wise(count: int) -> Any:
    x = cl.empty((WIDTH, WIDTH))
    for _ in range(count // 2):
        x = x * 0.5 + 1
    return x


def products(count: int, width: int = WIDTH) -> Any:
    y = x = cl.empty((width, width))
    for _ in range(count):
        y = y @ x
    return y


def branches(count: int) -> Any:
    x = cl.empty((WIDTH, WIDTH))
    parts = [(x * number).sum(0) for number in range(count // 3)]
    return sum(parts[1:], parts[0])


def schedule_of(engine: cl.Engine, record: Callable[[], Any]) -> Schedule:
    with engine._runtime.record_apart("only lowered") as recording:
        _held = record()
    code, buffers, _ = encode(recording.entries)
    program, _ = rebase(Program(code, still_wanted(buffers)), ())
    return make_schedule(program, H100)


class Planned(NamedTuple):
    milliseconds: float
    launches: int
    new_kernels: int


def plan_in_turn(record: Recorder, sizes: Sequence[int]) -> list[Planned]:
    results, kernels = [], set[object]()
    gc.disable()  # as the engine does while it plans
    with cl.Engine("cpu") as engine:
        for size in sizes:
            began = process_time()
            launches = schedule_of(engine, partial(record, size)).launches
            elapsed, known = process_time() - began, len(kernels)
            kernels |= {x.work.source for x in launches if isinstance(x.work, KernelCall)}
            results.append(Planned(elapsed * 1e3, len(launches), len(kernels) - known))
    return results


def plan_cold(record: Recorder, *sizes: int) -> list[Planned]:
    context = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as process:
        process.submit(_use_cache_folder, folder).result()
        return process.submit(plan_in_turn, record, sizes).result()


def _use_cache_folder(folder: str) -> None:
    os.environ["CUELIST_CACHE_DIR"] = folder


def count_launches(engine: cl.Engine, m: int, n: int, k: int) -> None:
    x, w, b, s, r = map(cl.empty, ((m, k), (n, k), n, (), (m, n)))
    alone = schedule_of(engine, lambda: cl.matmul_nt(x, w))
    fused = schedule_of(engine, lambda: cl.relu(cl.linear(x, w, b)) * s + r)
    report(f"{m} x {n} x {k}", len(alone.launches), len(fused.launches), limit=1)


def compare_memory(engine: cl.Engine, n: int = 2048) -> None:
    short, long = (schedule_of(engine, partial(products, count, n)) for count in (5, 50))
    report(f"{n} x {n}", short.arena_bytes / 2**20, long.arena_bytes / 2**20, limit=2)


def report(name: str, first: float, second: float, *, limit: float) -> None:
    ratio = second / first
    print(f"  {name:38} {first:8.0f} {second:8.0f} {ratio:6.2f}" + "  too high" * (ratio > limit))


def heading(title: str, first: str, second: str, rest: str = " ratio") -> None:
    print(f"{title:40} {first:>8} {second:>8} {rest}")


def main() -> None:
    with cl.Engine("cpu") as engine:
        heading("Launches of relu(linear(x,w,b)) * s + r", "product", "whole")
        for shape in ((64, 128, 784), (1024, 1024, 1024)):
            count_launches(engine, *shape)
        heading("Scratch MiB of a chain of products", "5", "50")
        compare_memory(engine)
    heading("Milliseconds to plan", "cold", "size + 1", "launches  kernels  new at size + 1")
    for record, size in ((pendulums, 50_000), (patches, 40), (gram_schmidt, 300), (decoder, 200)):
        cold, near = plan_cold(record, size, size + 1)
        print(
            f"  {record.__name__:38} {cold.milliseconds:8.0f} {near.milliseconds:8.0f} "
            f"{cold.launches:8} {cold.new_kernels:8} {near.new_kernels:16}"
        )
    # What a short program has paid for once, such as imports, would hide a growth beyond linear.
    heading("Milliseconds for operations, after 100", "1,000", "10,000")
    for program in (element_wise, products, branches):
        short, long = (plan_cold(program, 100, count)[1] for count in (1_000, 10_000))
        report(program.__name__, short.milliseconds, long.milliseconds, limit=12)


if __name__ == "__main__":
    main()
