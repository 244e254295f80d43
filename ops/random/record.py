"""Random values from Philox4x64-10, the generator that NumPy also has.

An engine's state is its seed and the number of draws so far. It lives on the device and advances
through a recorded operation, so a replay or a turn of a loop draws what a plain call would.
"""

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Shape, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transfer import upload
from cuelist.ops.elementwise.record import apply
from cuelist.ops.promotion import scalar_word
from cuelist.ops.random.distribution import Distribution
from cuelist.ops.random.operation import Draw


def draw_floats(
    runtime: Runtime, distribution: str, shape: Shape, dtype: DType, state: View | None = None
) -> View:
    if dtype not in dtypes.FLOATS:
        raise DTypeError(
            f"{distribution} makes floats, not {dtype.name}. Use randint for integers."
        )
    return _draw(runtime, Distribution(distribution, dtype), shape, b"", state)


def draw_integers(
    runtime: Runtime, low: int, high: int, shape: Shape, dtype: DType, state: View | None = None
) -> View:
    if dtype not in dtypes.INTEGERS:
        raise DTypeError(f"randint makes integers, not {dtype.name}.")
    if low >= high:
        raise ArgumentError(f"randint needs low < high; got {low} and {high}.")
    for bound in (low, high - 1):
        scalar_word(bound, dtype)
    scalars = np.array([low % 2**64, (high - low) % 2**64], np.uint64).tobytes()
    return _draw(runtime, Distribution("randint", dtype), shape, scalars, state)


def new_state(runtime: Runtime, seed: int) -> View:
    return upload(runtime, np.array([seed, 0], np.uint64).view(np.int64))


def _draw(
    runtime: Runtime, distribution: Distribution, shape: Shape, scalars: bytes, state: View | None
) -> View:
    with runtime.lock:
        if state is None:
            state = runtime.random_state = runtime.random_state or new_state(runtime, runtime.seed)
        result = contiguous(distribution.dtype, shape)
        step = make_step(Draw(distribution), (state.layout,), (result,), len(scalars) // 8)
        values = runtime.compute(step, (state,), scalars)
        draws = state.with_layout(state.layout.narrow(0, 1, 1))
        apply("add", draws, 1, out=draws)
    return values
