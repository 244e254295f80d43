"""Times the router's best candidates for many products, and compares them with its estimates.

    python -m benchmarks.tune_router --out times.json

benchmarks/fit_router.py fits the estimates to these times. Each result is also checked.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve

import cuelist as cl
from cuelist._tools.tutorial.shapes import GRID, TIMED
from cuelist.engine.devices.cuda.loading import kernel_calls
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import contiguous
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.plan import replay_of
from cuelist.engine.runtime.binding import encode, still_wanted
from cuelist.ops.gemm import router
from cuelist.ops.gemm.problem import GemmProblem, is_mn_major

MODES = {"fp32": cl.float32, "fast": cl.float32, "bfloat16": cl.bfloat16, "float64": cl.float64}
BOUNDS = {"fp32": 1e-5, "fast": 2e-5, "bfloat16": 1e-2, "float64": 1e-13}
TUNING_SEED = 1  # benchmarks/products.py draws its shapes from another


class Trial(NamedTuple):
    m: int
    n: int
    k: int
    mode: str
    layout: str = "NT"  # "N" for an operand that is stored as A or B, "T" for its transpose


def trials(random_shapes: int) -> Iterator[Trial]:
    shapes = [(case.m, case.n, case.k) for case in (*TIMED, *GRID)]
    shapes += [(64, 128, 784), (64, 10, 128), (1, 2304, 768), (1, 768, 3072), (1, 50257, 768)]
    shapes += [(4, 2304, 768), (16, 768, 3072), (2, 5120, 5120), (24, 14336, 4096)]
    rng = np.random.default_rng(TUNING_SEED)
    sizes = rng.uniform(np.log(16), np.log(6000), (random_shapes, 3))
    shapes += [tuple(row) for row in np.exp(sizes).astype(int).tolist()]
    shapes = list(dict.fromkeys(shapes))
    yield from (Trial(*shape, "fp32") for shape in shapes)
    yield from (
        Trial(*shape, "bfloat16") for shape in shapes[: len(shapes) - random_shapes * 3 // 4]
    )
    yield from (Trial(m, n, k, "fp32") for m, n, k in rng.integers(16, 6000, (8, 3)).tolist())
    short = np.exp(rng.uniform(np.log([100, 100, 16]), np.log([6000, 6000, 130]), (16, 3)))
    yield from (Trial(m, n, k, "fp32") for m, n, k in short.astype(int).tolist())
    yield from (Trial(case.m, case.n, case.k, "fast") for case in TIMED if case.m > 1)
    turned = [(512,) * 3, (2048,) * 3, (3072, 768, 4096), (128, 784, 64), (64, 64, 2**18)]
    yield from (Trial(*shape, "fp32", layout) for shape in turned for layout in ("NN", "TN"))
    yield from (Trial(size, size, size, "float64") for size in (100, 256, 500, 1000, 2000, 5000))


def operands(trial: Trial, make: Any) -> tuple[cl.Matrix, cl.Matrix, str]:
    problem = problem_of(trial)
    a, b = (
        make(x.shape[:0:-1], x.dtype).T if is_mn_major(x) else make(x.shape[1:], x.dtype)
        for x in (problem.a, problem.b)
    )
    return a, b, problem.precision


@cache
def problem_of(trial: Trial) -> GemmProblem:
    dtype = MODES[trial.mode]
    a, b = (
        contiguous(dtype, (1, rows, trial.k))
        if turn == usual
        else contiguous(dtype, (1, trial.k, rows)).select_axes([0, 2, 1])
        for rows, turn, usual in zip((trial.m, trial.n), trial.layout, "NT", strict=True)
    )
    precision = "fast" if trial.mode == "fast" else "fp32"
    return GemmProblem(
        a, b, precision, result_is_plain=True, result_suits_tma=trial.n * dtype.itemsize % 16 == 0
    )


def contenders(target: Target, trial: Trial, per_kind: int) -> list[router.Candidate]:
    """The best few of each kind, so that a kind which is misjudged is still timed."""
    ranked = router.rank(problem_of(trial), target)
    seen: Counter[str] = Counter()
    chosen = []
    for candidate in ranked:
        if trial.m == trial.n and trial.layout != "NN" and candidate.swaps_ab:
            continue
        family = candidate.name.split()[0]
        kind = f"{family} {re.findall('and B|K across|split-K|registers', candidate.name)}"
        seen[family] += 1
        seen[kind] += 1
        slowness = candidate.microseconds / ranked[0].microseconds
        is_close = slowness < 1.4 and seen[kind] <= per_kind
        if is_close or (seen[family] == 1 and slowness < 2):
            chosen.append(candidate)
    return chosen


def force(engine: cl.Engine, pattern: str) -> None:
    device = engine._runtime.device
    device.target = evolve(device.target, forced_route=pattern)
    engine._runtime.programs.clear()
    engine._runtime.programs.uses_disk = False


def keep_replays_apart(engine: cl.Engine, plan: cl.Plan) -> None:
    """Only some candidates would overlap their replays, which the estimates leave out."""
    replay_of(plan, engine._runtime).runnable().overlap_seconds = 0


def compile_ahead(engine: cl.Engine, plan: dict[Trial, list[router.Candidate]]) -> Any:
    """All kernels at once, so that every core compiles."""
    runtime, sources = engine._runtime, []
    for trial, candidates in plan.items():
        a, b, precision = operands(trial, cl.empty)
        with runtime.record_apart("only lowered") as recording:
            _held = cl.matmul_nt(a, b, precision=precision)
        code, buffers, _ = encode(recording.entries)
        for candidate in candidates:
            force(engine, re.escape(candidate.name) + "$")
            schedule = make_schedule(Program(code, still_wanted(buffers)), runtime.device.target)
            sources += [call.source for call in kernel_calls(schedule)]
    print(f"{len(set(sources))} kernels", flush=True)
    return runtime.device.stream.modules.load(sources)  # type: ignore[attr-defined]


def measure(
    engine: cl.Engine, trial: Trial, candidates: list[router.Candidate]
) -> list[dict[str, Any]]:
    a, b, precision = operands(trial, cl.randn)
    rows, columns = (slice(None, None, -max(1, size // 7)) for size in (trial.m, trial.n))
    expected = a[rows].numpy().astype(np.float64) @ b[columns].numpy().astype(np.float64).T
    records = []
    for candidate in candidates:
        force(engine, re.escape(candidate.name) + "$")
        out = cl.full((trial.m, trial.n), np.nan, a.dtype)
        with engine.capture(partial(cl.matmul_nt, a, b, out=out, precision=precision)) as plan:
            engine.submit(plan)
            keep_replays_apart(engine, plan)
            repeat = int(np.clip(1000 / candidate.microseconds, 2, 64))
            times = [engine.submit(plan, repeat=repeat, timed=True).elapsed_ms for _ in range(5)]
        error = (
            np.abs(out[rows, columns].numpy().astype(np.float64) - expected).max()
            / np.abs(expected).max()
        )
        if not error <= BOUNDS[trial.mode]:
            print(f"WRONG: {trial} on {candidate.name}: {error:.1e}")
        measured = {
            "route": candidate.name,
            "us": median(times) * 1e3 / repeat,
            "error": float(error),
        }
        records.append({**trial._asdict(), **measured, "estimate": candidate.microseconds})
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--per-kind", type=int, default=4)
    parser.add_argument("--random-shapes", type=int, default=48)
    parser.add_argument("--only", default="", help="a pattern for 'M N K mode layout'")
    options = parser.parse_args()
    records, losses = [], []
    with cl.Engine("cuda", seed=0) as engine:
        wanted = [
            t
            for t in trials(options.random_shapes)
            if re.search(options.only, " ".join(map(str, t)))
        ]
        target = engine._runtime.device.target
        plan = {trial: contenders(target, trial, options.per_kind) for trial in wanted}
        _loaded = compile_ahead(engine, plan)
        for trial, candidates in plan.items():
            found = measure(engine, trial, candidates)
            losses.append(found[0]["us"] / min(record["us"] for record in found))
            records += found
            options.out.write_text(json.dumps(records))
    mean, worst = geometric_mean(losses), max(losses)
    print(f"The router's choice over the best: mean {mean:.3f}, worst {worst:.2f}")


if __name__ == "__main__":
    main()
