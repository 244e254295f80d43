"""Times many tilings of typical nests, and compares them with the cost model's choice.

    python -m benchmarks.tune_schedules --out times.pickle

benchmarks/fit_schedules.py fits the model to these times. Each result is also checked.
"""

import argparse
import pickle
import random
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple
from unittest.mock import patch

import cuelist as cl
from benchmarks.programs import tuned
from benchmarks.programs.case import CUELIST
from benchmarks.tune_router import keep_replays_apart
from cuelist.engine.ir.nest import Nest
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.runtime.binding import encode, rebase, still_wanted
from cuelist.ops.codegen import nest_launches
from cuelist.ops.codegen.schedules import search
from cuelist.ops.codegen.schedules.by_class import best_schedule
from cuelist.ops.codegen.schedules.search import NestSchedule
from cuelist.ops.codegen.schedules.tiling import Tiling

LARGE = 1 << 26
SLOWEST_TRIED = 2.5  # times the best estimate


class Trial(NamedTuple):
    """The program's first nest is the one that is tuned."""

    name: str
    program: Callable[..., cl.Matrix]
    shapes: tuple[tuple[int, ...], ...]
    dtype: Any = cl.float32

    def operands(self, make: Callable[..., cl.Matrix]) -> list[cl.Matrix]:
        return [make(shape, self.dtype) for shape in self.shapes]


class Timing(NamedTuple):
    name: str
    nest: Nest
    tiling: Tiling
    microseconds: float


def _stencil(u: cl.Matrix) -> cl.Matrix:
    return u[1:-1, 1:-1] * 0.2 + (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def _both_ways(x: cl.Matrix, w: cl.Matrix) -> cl.Matrix:
    return cl.sum(cl.tanh(cl.sum(x * w, 1))[:, None] * x, 0)


def trials() -> Iterator[Trial]:
    rows: dict[str, Callable[..., cl.Matrix]] = {
        "row sum": lambda x, w: x.sum(1),
        "column sum": lambda x, w: x.sum(0),
        "softmax": lambda x, w: cl.softmax(x),
        "layer norm": lambda x, w: cl.layer_norm(x, w, w),
    }
    for name, program in rows.items():
        for count, length in [(LARGE // n, n) for n in (10, 100, 1024, 4099, 16384, 32768, 65536)]:
            yield Trial(name, program, ((count, length), (length,)))
        for count, length in ((64, 128), (1, 50_000), (2048, 768)):
            yield Trial(name, program, ((count, length), (length,)))
        yield Trial(name, program, ((LARGE // 2048, 2048), (2048,)), cl.bfloat16)
    for side in (500, 2048, 4096, 8192, 6001):
        yield Trial("transpose", lambda x: x.T.copy(), ((side, side),))
        yield Trial("stencil", _stencil, ((side, side),))
    for size in (1 << 14, 1 << 20, LARGE, LARGE + 1):
        yield Trial("chain", lambda x, y: cl.exp(x) * y + x, ((size,),) * 2)
        yield Trial("total", lambda x: cl.sum(x * x), ((size,),))
    for side, count in ((3, 1 << 21), (4, 100_000), (8, 1 << 18), (16, 100_000), (12, 20_000)):
        yield Trial("products", cl.matmul, ((count, side, side),) * 2)
        yield Trial("products", cl.matmul, ((count, side, side), (count, side, 1)))
    for count, width in ((4096, 3), (4096, 16), (20_000, 2), (1024, 128)):
        yield Trial("nearest", partial(tuned.nearest, CUELIST), ((count, width),) * 2)
    for count in (512, 4096):
        yield Trial("n-body", partial(tuned.accelerations, CUELIST), ((count, 3), (count,)))
    for count, width in ((10**6, 3), (10**6, 8)):
        yield Trial("Gram", lambda x: x.T @ x, ((count, width),))
    yield Trial("tall products", cl.matmul, ((10**6, 16), (16, 16)))
    yield Trial("outer products", cl.matmul, ((8192, 3), (3, 8192)))
    yield Trial("x + x.T", lambda x: x + x.T, ((8192, 8192),))
    yield Trial("channels last", lambda x: x.transpose(0, 2, 1).copy(), ((256, 3, 50176),))
    yield Trial("logsumexp", partial(tuned.logsumexp, CUELIST), ((16384, 4096),))
    yield Trial("Monte Carlo", partial(tuned.call_price, CUELIST), ((10**6, 64),))
    yield Trial("rows and columns", _both_ways, ((10**6, 100), (100,)))
    yield Trial("scale columns", lambda x, w: x / cl.sqrt(w * w + 1), ((10**6, 100), (100,)))
    yield Trial("argmax", cl.argmax, ((50_257,),))
    yield Trial("row argmax", lambda x: x.argmax(1), ((1 << 18, 256),))
    yield Trial(
        "scaled row sum",
        lambda x, w: cl.sum(x.astype(cl.float32) * w, 1),
        ((50_257, 768), (768,)),
        cl.bfloat16,
    )
    yield Trial("column softmax", lambda x: cl.softmax(x, 0), ((256, 1 << 18),))
    yield Trial("row sum", lambda x: x.sum(1), ((256, 256),), cl.float64)
    yield Trial("softmax", cl.softmax, ((16384, 1024),), cl.float64)


def contenders(nest: Nest, target: Target, count: int) -> list[NestSchedule]:
    """The model's choice first; then the best from other starts, and random steps from them."""
    chooser, best = random.Random(0), best_schedule(nest, target)
    found, ends = {best.tiling: best}, search.explore(nest, target, count=max(count // 3, 1))
    walks = [end for end in ends if end[0].time(end[1]) < SLOWEST_TRIED * best.microseconds]
    for step in range(20 * count):
        space, choice = walks[step % len(walks)]
        for _ in range(0 if step < len(walks) else chooser.randint(1, 3)):
            choice = chooser.choice(chooser.choice(list(space.neighbours(choice))))
        if space.time(choice) < SLOWEST_TRIED * best.microseconds and len(found) < count:
            found.setdefault(space.tiling(choice), space.schedule(choice))
    return list(found.values())


def forcing(choose: Callable[[Nest, Target], NestSchedule]) -> Any:
    """Changes the schedules of nests once they are fused, and not the estimates that fuse them."""
    return patch.object(nest_launches, "best_schedule", choose)


def measure(engine: cl.Engine, trial: Trial, count: int) -> list[Timing]:
    runtime, operands, seen = engine._runtime, trial.operands(cl.randn), list[Nest]()
    target, run = runtime.device.target, partial(trial.program, *operands)
    with runtime.record_apart("only lowered") as recording:
        _held = run()
    code, buffers, _ = encode(recording.entries)
    program, _ = rebase(Program(code, still_wanted(buffers)), ())

    def choose(scheduled: NestSchedule | None, nest: Nest, target: Target) -> NestSchedule:
        seen.append(nest)
        return scheduled if scheduled and nest == seen[0] else best_schedule(nest, target)

    with forcing(partial(choose, None)):
        make_schedule(program, target)
    candidates, sources = contenders(seen[0], target, count), []
    for scheduled in candidates:
        with forcing(partial(choose, scheduled)):
            sources += [x.work.source for x in make_schedule(program, target).launches]  # type: ignore[union-attr]
    runtime.device.stream.modules.load(sources)  # type: ignore[attr-defined]

    timings, first = [], None
    runtime.programs.uses_disk = False
    for scheduled in candidates:
        runtime.programs.clear()
        with forcing(partial(choose, scheduled)), engine.capture(run) as plan:
            engine.submit(plan)
            keep_replays_apart(engine, plan)
            result = plan.outputs.astype(cl.float32)
            first = result if first is None else first
            bound = 1e-2 if trial.dtype == cl.bfloat16 else 1e-4
            if not float(cl.max(abs(result - first)) / cl.max(abs(first))) <= bound:
                print(f"WRONG: {trial.name} {trial.shapes} on {scheduled.tiling}")
            # Many replays are one graph, so that short kernels meet as they do in a program.
            repeat = 320 if scheduled.microseconds < 12 else 4
            times = [engine.submit(plan, repeat=repeat, timed=True).elapsed_ms for _ in range(3)]
        name = f"{trial.name} {' '.join(map(str, trial.shapes))} {trial.dtype}"
        timings.append(Timing(name, seen[0], scheduled.tiling, min(times) * 1e3 / repeat))
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tilings", type=int, default=20, help="for each nest")
    parser.add_argument("--only", default="", help="a pattern for the trials' names")
    options = parser.parse_args()
    timings, losses = [], []
    with cl.Engine("cuda", seed=0) as engine:
        for trial in (t for t in trials() if re.search(options.only, t.name)):
            chosen, *others = found = measure(engine, trial, options.tilings)
            best = min(timing.microseconds for timing in (chosen, *others))
            print(f"{chosen.name:50} {chosen.microseconds:8.1f} us, best {best:8.1f}", flush=True)
            losses.append(chosen.microseconds / best)
            timings += found
            options.out.write_bytes(pickle.dumps(list(map(tuple, timings))))
    print(f"The choice over the best: mean {geometric_mean(losses):.3f}, worst {max(losses):.2f}")


if __name__ == "__main__":
    main()
