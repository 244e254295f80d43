"""What a float32 product costs when its data falls back to six products, or is not finite.

Times are sustained, in microseconds. The last column is the route that always takes six products.
"""

from functools import partial

import numpy as np

import cuelist as cl
from benchmarks.tune_router import force
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, Sampler, alternate, replays

BUDGET = Budget(seconds=0.04, min_samples=24, max_seconds=0.3)
SHAPES = (1024, 1024, 1024), (2048, 2048, 2048), (4096, 4096, 4096), (4096, 1536, 384)


def checked(engine: cl.Engine, a: cl.Matrix, b: cl.Matrix) -> Sampler:
    plan = engine.capture(partial(cl.matmul_nt, a, b))
    engine.submit(plan)
    left, right = (x[::61].numpy().astype(np.float64) for x in (a, b))
    expected = left @ right.T
    bound = 2e-6 * np.abs(np.nan_to_num(expected)).max()
    np.testing.assert_allclose(plan.outputs[::61, ::61].numpy(), expected, rtol=0, atol=bound)
    return replays(engine, plan, SUSTAINED_REPLAYS)


def main() -> None:
    print(f"{'M, N, K':20}{'normal':>10}{'graded':>10}{'NaN':>10}{'always six':>12}")
    with cl.Engine("cuda", seed=0) as engine:
        for m, n, k in SHAPES:
            a, b, grades = cl.randn((m, k)), cl.randn((n, k)), 2 ** cl.linspace(-40, 40, k)
            pairs = (a, b), (a * grades, b / grades), (a * np.nan, b * np.nan)
            force(engine, "")
            samplers = [checked(engine, *pair) for pair in pairs]
            force(engine, "wgmma-x6")
            samplers.append(checked(engine, *pairs[1]))
            times = (f"{each.p50_ms * 1e3:10.1f}" for each in alternate(samplers, BUDGET))
            print(f"{(m, n, k)!s:20}", *times, sep="")


if __name__ == "__main__":
    main()
