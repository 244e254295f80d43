"""Times one naive product with B stored as it is and stored transposed, on the CPU and the GPU.

Both forms do the same arithmetic. Only the order in which they read memory differs.
Needs numba: pip install 'cuelist[lab]'.
"""

import textwrap
from collections.abc import Callable
from functools import partial
from math import ceil
from pathlib import Path
from statistics import median
from timeit import repeat

import numba
import numpy as np
from numpy.typing import NDArray

import cuelist as cl

Array = NDArray[np.float64]

SOURCE = Path(__file__).with_suffix(".cu").read_text()
BLOCK = 16
CPU_ROWS = 8  # enough for one core, since each row of A goes through all of B
NOISE = 1.1  # closer times than this can change places from one run to the next

CPU_REASONS = {
    "transposed": "Memory comes in cache lines, usually of 8 doubles. Going down a column of B "
    "uses one value of each line before it needs the next line. Going along a row of B^T uses "
    "all 8, and the processor sees what to fetch next.",
    "plain": "Cache lines favour B^T, whose rows are read in order, so something else decided "
    "this run: other work on the machine, or matrices so small that the call is the cost.",
    "tie": "Going down a column of B touches a new cache line at each step, but here those lines "
    "stay in the cache until the next column needs them. Try a larger n.",
}
GPU_REASONS = {
    "plain": "The 32 threads of a warp load together, so what counts is where neighbouring "
    "threads read, not where one thread reads next. In B, 16 neighbours read 128 bytes in a row, "
    "and these loads coalesce into one cache line. In B^T they touch 16 different lines.",
    "transposed": "Coalescing favours B, where neighbouring threads read neighbouring values. "
    "Here it counted for less that a warp touches 16 cache lines of B^T at once, than that each "
    "thread finds its next values in the line that it has just loaded.",
    "tie": "Loads from B coalesce and those from B^T do not, but here the launch or the "
    "arithmetic hides that. Try a larger n.",
}


@numba.njit  # type: ignore[untyped-decorator]
def a_times_b(a: Array, b: Array, c: Array) -> None:
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            total = 0.0
            for p in range(a.shape[1]):
                total += a[i, p] * b[p, j]  # down a column of B
            c[i, j] = total


@numba.njit  # type: ignore[untyped-decorator]
def a_times_bt(a: Array, bt: Array, c: Array) -> None:
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            total = 0.0
            for p in range(a.shape[1]):
                total += a[i, p] * bt[j, p]  # along a row of B^T
            c[i, j] = total


def checked_seconds(run: Callable[[], None], c: Array | cl.Matrix, expected: Array) -> float:
    run()  # this one compiles
    if not np.abs(np.asarray(c) - expected).max() <= 1e-12 * np.abs(expected).max():
        raise SystemExit("The product is wrong.")
    return median(repeat(run, number=1, repeat=3))


def on_cpu(loops: Callable[..., None], a: Array, stored: Array, expected: Array) -> float:
    c = np.full_like(expected, np.nan)
    return checked_seconds(partial(loops, a, stored, c), c, expected)


def on_gpu(name: str, a: Array, stored: Array, expected: Array) -> float:
    kernel, engine = cl.Kernel(SOURCE, name), cl.current_engine()
    (m, n), k = a.shape, expected.shape[1]
    left, right, c = map(cl.asarray, (a, stored, np.full_like(expected, np.nan)))

    def run() -> None:
        kernel((ceil(k / BLOCK), ceil(m / BLOCK)), (BLOCK, BLOCK), left, right, c, m, n, k)
        engine.wait(engine.submit())

    return checked_seconds(run, c, expected)


def explain(plain: float, transposed: float, reasons: dict[str, str]) -> str:
    if plain > NOISE * transposed:
        verdict = f"A B^T is {plain / transposed:.1f} times faster. {reasons['transposed']}"
    elif transposed > NOISE * plain:
        verdict = f"A B is {transposed / plain:.1f} times faster. {reasons['plain']}"
    else:
        verdict = f"They are about as fast. {reasons['tie']}"
    times = f"A B takes {plain * 1e3:.2f} ms, and A B^T {transposed * 1e3:.2f} ms."
    return f"{times}\n{textwrap.fill(verdict, 100)}"


def main(device: str = "auto", m: int = 512, n: int = 2000, k: int = 2000) -> None:
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((m, n)), rng.standard_normal((n, k))
    bt, expected = b.T.copy(), a @ b
    print(f"A is {m} x {n} and B is {n} x {k}, in float64.")

    top, wanted = a[:CPU_ROWS], expected[:CPU_ROWS]
    times = on_cpu(a_times_b, top, b, wanted), on_cpu(a_times_bt, top, bt, wanted)
    print(f"\nCPU, on {len(top)} rows of A: {explain(*times, CPU_REASONS)}")
    with cl.Engine(device) as engine:
        if engine.device == "cpu":
            print("\nGPU: not run, as none is in use.")
            return
        times = on_gpu("a_times_b", a, b, expected), on_gpu("a_times_bt", a, bt, expected)
        print(f"\nGPU ({engine.device_name}): {explain(*times, GPU_REASONS)}")


if __name__ == "__main__":
    main()
