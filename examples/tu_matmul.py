"""The matrix tutorial in its C++ spelling: record one product, check it, capture it, time it."""

import sys
from statistics import median
from time import perf_counter

import numpy as np

from cuelist import Matrix, Plan, oa

M, N, K = 512, 512, 512
TOLERANCE = 1e-4
WARM_UP, SAMPLES = 5, 40


def succeeded(status: oa.Status) -> bool:
    if status.isError():
        print(f"{status.getCodeName()}: {status.getMessage()}", file=sys.stderr)
    return status.isOk()


def submit_and_wait(engine: oa.Engine, plan: Plan | None = None) -> bool:
    submitted = engine.submit(plan)
    return succeeded(submitted.getStatus()) and succeeded(engine.wait(submitted.getValue()))


def is_product(label: str, a: Matrix, b: Matrix, c: Matrix) -> bool:
    """Compares C with A times B transposed, computed on the host in float64."""
    host_a, host_b, host_c = (np.empty(matrix.shape, np.float32) for matrix in (a, b, c))
    for matrix, host in ((a, host_a), (b, host_b), (c, host_c)):
        if not succeeded(oa.FnMatrix.copyToHost(matrix, host)):
            return False
    expected = host_a.astype(np.float64) @ host_b.astype(np.float64).T
    error = float(np.abs(host_c - expected).max() / np.abs(expected).max())
    print(f"{label}: error {error:.1e}, {'ok' if error <= TOLERANCE else 'FAILED'}")
    return error <= TOLERANCE


@oa.main("TutorialCoreMatmul")
def run(engine: oa.Engine) -> int:
    print(f"Device: {engine.deviceName()}")

    # Record. Nothing runs before the submit.
    a = oa.FnMatrix.rand([M, K]) - 0.5
    b = oa.FnMatrix.rand([N, K]) - 0.5
    c = oa.FnMatrix.matMulNt(a, b)
    if not submit_and_wait(engine) or not is_product("Recorded product", a, b, c):
        return 1

    # Capture. A plan reads its inputs at each replay, so it sees values written afterwards.
    captured = engine.capture(lambda: oa.FnMatrix.matMulNt(a, b))
    if not succeeded(captured.getStatus()):
        return 1
    plan = captured.getValue()
    a[...] = oa.FnMatrix.rand([M, K]) - 0.5
    if not submit_and_wait(engine, plan) or not is_product("Replayed product", a, b, plan.outputs):
        return 1

    # Time. Each sample is one replay and its wait.
    seconds = []
    for _ in range(WARM_UP + SAMPLES):
        began = perf_counter()
        if not submit_and_wait(engine, plan):
            return 1
        seconds.append(perf_counter() - began)
    p50 = median(seconds[WARM_UP:])
    print(f"Replay of {M}x{N}x{K}: p50 {p50 * 1e3:.4f} ms, {2 * M * N * K / p50 / 1e9:.1f} GFLOP/s")
    return 0


if __name__ == "__main__":
    raise SystemExit(run())
