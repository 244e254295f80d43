"""The memory that the gradient of a long simulation needs with `checkpoint`, in plain calls."""

from time import perf_counter

import cuelist as cl
from benchmarks.gradients.comparison import Settings, require_within

NAME = "simulation"
CALLS, STEPS_PER_CALL = 40, 25
GROWTH, NUDGE = 1e-3, 2e-5
MAX_BYTES = 2**30


@cl.checkpoint
def advance(u: cl.Matrix, growth: cl.Matrix) -> None:
    """Take steps of diffusion with logistic growth. The gradient of each needs the whole grid."""
    for _ in range(STEPS_PER_CALL):
        inner, around = u[1:-1, 1:-1], u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        inner += 0.2 * (around - 4 * inner) + growth * inner * (1 - inner)


def final_mean(start: cl.Matrix, growth: cl.Matrix) -> cl.Matrix:
    u = start.copy()
    for _ in range(CALLS):
        advance(u, growth)
    return u.mean()


def measure(settings: Settings) -> None:
    side = 32 if settings.is_small else 1024
    with cl.Engine(seed=0) as engine:
        start, growth, began = (
            cl.rand((side, side)),
            cl.full((), GROWTH, cl.float32),
            perf_counter(),
        )
        _of_start, of_growth = cl.grad(final_mean, (0, 1))(start, growth)
        slope, seconds = float(of_growth), perf_counter() - began
        peak = engine.memory().reserved  # an engine keeps what it has taken from the device
        above, below = (float(final_mean(start, growth + x)) for x in (NUDGE, -NUDGE))
    error = abs(slope * 2 * NUDGE / (above - below) - 1)
    print(
        f"The gradient of {CALLS * STEPS_PER_CALL} steps on {side} x {side}: peak "
        f"{peak / 2**20:.0f} MiB reserved, {seconds:.1f} s, {error:.0e} from a central difference",
        flush=True,
    )
    require_within(1e-2, error)
    if peak > MAX_BYTES:
        raise MemoryError(f"The gradient should fit in {MAX_BYTES >> 20} MiB.")
