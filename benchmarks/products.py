"""Products of every type, layout and kind of shape against cuBLAS, as sustained ratios.

    python -m benchmarks.products [--json F] [--plot F] [PART ...]

Each product is checked against float64 on the CPU, on a sample of its rows and columns, before it
is timed. `cuelist tutorial --against torch` has the twelve timed shapes and the batches.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import torch
from attrs import evolve

import cuelist as cl
from benchmarks.bandwidth import read_rate
from cuelist._tools.tutorial.accuracy import relative_error
from cuelist._tools.tutorial.shapes import GRID
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, Sampler, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

# Large products run into the power limit, and the clock rate takes many samples to average out.
BUDGET = Budget(seconds=0.04, min_samples=48, max_seconds=0.7)
TYPES = {
    "fp32": cl.float32,
    "fast": cl.float32,
    "bfloat16": cl.bfloat16,
    "float16": cl.float16,
    "float64": cl.float64,
}
BOUNDS = {"fp32": 2e-6, "fast": 2e-5, "bfloat16": 2**-8, "float16": 2**-10, "float64": 1e-13}
UNSEEN_SEED = 24  # benchmarks/tune_router.py draws its shapes from another
SMALL_GPU_SHARED_BYTES = 99 * 1024


class Job(NamedTuple):
    group: str
    mode: str
    m: int
    n: int
    k: int
    layout: str = "NT"
    forced_route: str = ""


class Pair(NamedTuple):
    """Ours and the peer's. A PyTorch graph does not keep its `tensors` alive."""

    route: str
    error: float
    samplers: tuple[Sampler, Sampler]
    tensors: tuple[torch.Tensor, ...]


class Row(NamedTuple):
    job: Job
    route: str
    error: float
    us: float
    peer_us: float

    @property
    def ratio(self) -> float:
        return self.peer_us / self.us


def grid() -> Iterator[Job]:
    for mode in ("fp32", "bfloat16"):
        yield from (Job("grid", mode, case.m, case.n, case.k) for case in GRID)


def float64() -> Iterator[Job]:
    yield from (Job("cubes", "float64", size, size, size) for size in (1000, 2000, 5000))


def layouts() -> Iterator[Job]:
    for mode in TYPES:
        yield from (
            Job("layouts", mode, 2048, 2048, 2048, turn) for turn in ("NT", "NN", "TN", "TT")
        )


def mma() -> Iterator[Job]:
    for mode in ("fast", "fp32", "bfloat16"):
        yield Job("forced mma.sync", mode, 2048, 2048, 2048, forced_route="mma")


def unseen() -> Iterator[Job]:
    rng = np.random.default_rng(UNSEEN_SEED)
    uniform = rng.integers(16, 6000, (40, 3), endpoint=True)
    by_magnitude = np.exp(rng.uniform(np.log(16), np.log(6000), (40, 3))).astype(int)
    for group, sizes in (("random, uniform", uniform), ("random, log-uniform", by_magnitude)):
        yield from (Job(group, "fp32", *shape) for shape in sizes.tolist())


PARTS: dict[str, Callable[[], Iterator[Job]]] = {
    part.__name__: part for part in (grid, float64, layouts, mma, unseen)
}


def measure(jobs: list[Job], peer: TorchPeer) -> list[Row]:
    """The jobs differ only in layout. They take turns, since their times are compared."""
    mode, forced_route = jobs[0].mode, jobs[0].forced_route
    with cl.Engine("cuda", seed=0, precision="fast" if mode == "fast" else "fp32") as engine:
        if forced_route:
            device = engine._runtime.device
            device.target = evolve(
                device.target, forced_route=forced_route, shared_bytes=SMALL_GPU_SHARED_BYTES
            )
        pairs = [checked_pair(job, engine, peer) for job in jobs]
        budget = evolve(BUDGET, max_seconds=BUDGET.max_seconds * len(jobs))
        times = alternate([sampler for pair in pairs for sampler in pair.samplers], budget)
        return [
            Row(job, pair.route, pair.error, ours.p50_ms * 1e3, theirs.p50_ms * 1e3)
            for job, pair, ours, theirs in zip(jobs, pairs, times[::2], times[1::2], strict=True)
        ]


def checked_pair(job: Job, engine: cl.Engine, peer: TorchPeer) -> Pair:
    a, b = (
        cl.randn(shape, TYPES[job.mode])
        if turn == "N"
        else cl.randn(shape[::-1], TYPES[job.mode]).T
        for shape, turn in zip(((job.m, job.k), (job.k, job.n)), job.layout, strict=True)
    )
    out = cl.full((job.m, job.n), np.nan, a.dtype)
    plan = engine.capture(lambda: cl.matmul(a, b, out=out))
    engine.submit(plan)
    rows, columns = (cl.arange(size - 1, -1, -max(1, size // 32)) for size in out.shape)
    left, right = a[rows].numpy().astype(np.float64), b[:, columns].numpy().astype(np.float64)
    error = relative_error(out[rows][:, columns].numpy().astype(np.float64), left @ right)
    if not (error <= BOUNDS[job.mode] and cl.all(cl.isfinite(out))):
        raise SystemExit(f"{job} errs by {error:.1e}.")

    x, y, z = (torch.from_dlpack(matrix).clone() for matrix in (a, b, out))
    theirs = peer.capture(lambda: torch.mm(x, y, out=z))
    samplers = replays(engine, plan, SUSTAINED_REPLAYS), peer.replays(theirs, SUSTAINED_REPLAYS)
    return Pair(plan.launches[-1].route, error, samplers, (x, y, z))


def summarise(rows: list[Row], bandwidth: float) -> None:
    print(f"\nReading memory: {bandwidth / 1e12:.2f} TB/s")
    for key in dict.fromkeys(row.job[:2] for row in rows):
        members = [row for row in rows if row.job[:2] == key]
        worst = min(members, key=lambda row: row.ratio)
        mean = geometric_mean(row.ratio for row in members)
        line = f"{key[0]}, {key[1]}: mean {mean:.2f}, worst {worst.ratio:.2f} at {worst.job[2:5]}"
        if key[0] == "layouts":
            line += "; against our NT: " + ", ".join(
                f"{r.job.layout} {members[0].us / r.us:.2f}" for r in members[1:]
            )
        for row in members:
            if row.job[2:5] == (1, 32000, 4096):
                share = 32000 * 4096 * TYPES[key[1]].itemsize / row.us * 1e6 / bandwidth
                line += f"; one row of 32000 reads at {share:.0%} of that"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--json", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    peer, rows = TorchPeer("cuda:0"), []
    print(f"{torch.cuda.get_device_name()}, {peer.name}; microseconds")
    jobs = (job for part in options.parts for job in PARTS[part]())
    for _, group in groupby(jobs, lambda job: job._replace(layout="")):
        for row in measure(list(group), peer):
            rows.append(row)
            job = row.job
            print(
                f"{job.group:20}{job.mode:9}{job.m:6}{job.n:6}{job.k:6} {job.layout} {row.route:11}"
                f"{row.error:8.1e}{row.us:9.1f}{row.peer_us:9.1f}{row.ratio:6.2f}",
                flush=True,
            )
    summarise(rows, read_rate(peer))
    if options.json:
        options.json.write_text(
            json.dumps([row._asdict() | {"job": row.job._asdict()} for row in rows])
        )
    if options.plot:
        plot(rows, torch.cuda.get_device_name(), options.plot)


def plot(rows: list[Row], device_name: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    series = {"grid, fp32": "o", "random, fp32": ".", "grid, bfloat16": "s", "cubes, float64": "^"}
    for label, marker in series.items():
        chosen = [r for r in rows if f"{r.job.group.split(',')[0]}, {r.job.mode}" == label]
        flops = [2 * row.job.m * row.job.n * row.job.k for row in chosen]
        axes.semilogx(flops, [row.ratio for row in chosen], marker, alpha=0.75, label=label)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel="Operations in the product (2MNK)",
        ylabel="cuBLAS's time over cuelist's",
        ylim=(0, None),
    )
    axes.set_title(f"Sustained products on {device_name}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
