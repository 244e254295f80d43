"""Records draws of random values.

The state of a stream is its seed and the number of draws so far. It lives on the device and
advances through a recorded operation, so a replay or a turn of a loop draws what a plain call
would. The values of a draw depend only on its operands, of which the state is the first.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transfer import upload
from cuelist.ops.arrange import broadcast_to
from cuelist.ops.elementwise.record import full
from cuelist.ops.promotion import scalar_word
from cuelist.ops.random.distribution import PARAMETERS, Distribution
from cuelist.ops.random.operation import Draw, DrawAndCount, counting_step
from cuelist.ops.random.permutation import LEAST_LENGTH, Permutation
from cuelist.ops.random.rejection import RejectionDraw
from cuelist.ops.sort.order import Order
from cuelist.ops.sort.record import sort

_ONE = scalar_word(1, dtypes.int64)


def new_state(runtime: Runtime, seed: int) -> View:
    return upload(runtime, np.array([seed, 0], np.uint64).view(np.int64))


def engine_state(runtime: Runtime) -> View:
    """Return the state of the engine's own stream, which is made at its first use."""
    with runtime.lock:
        state = runtime.random_state = runtime.random_state or new_state(runtime, runtime.seed)
    return state


def draw_floats(state: View, name: str, shape: Shape, dtype: DType, *numbers: float) -> View:
    """Draw from a distribution of `PARAMETERS`. The caller has checked the `numbers`."""
    if dtype not in dtypes.FLOATS:
        raise DTypeError(f"{name} makes floats, not {dtype.name}. Use randint for integers.")
    scalars = b""
    for number in numbers:
        scalars += scalar_word(number, dtypes.arithmetic_type(dtype))
    return _draw_directly(state, name, shape, dtype, scalars)


def draw_integers(state: View, low: int, high: int, shape: Shape, dtype: DType) -> View:
    if dtype not in dtypes.INTEGERS:
        raise DTypeError(f"randint makes integers, not {dtype.name}.")
    if low >= high:
        raise ArgumentError(f"randint needs low < high; got {low} and {high}.")
    for bound in (low, high - 1):
        scalar_word(bound, dtype)
    span = high - low
    scalars = struct.pack("=3Q", low % 2**64, span % 2**64, (2**64 - 1) // span)
    return _draw_directly(state, "randint", shape, dtype, scalars)


def draw_by_rejection(
    state: View, name: str, shape: Shape, dtype: DType, parameters: Sequence[View | float]
) -> View:
    """Draw with one of `SAMPLERS`, in float32, float64 or int64, from its two parameters.

    The caller has checked them if both are numbers. Otherwise the draw checks them on the device.
    """
    matrices = [broadcast_to(x, shape) for x in parameters if isinstance(x, View)]
    if 0 in shape:
        state.runtime.require_values(state, *matrices)
        return full(state.runtime, shape, 0, dtype)
    numbers = [scalar_word(x, dtypes.float64) for x in parameters if not isinstance(x, View)]
    operation = RejectionDraw(name, tuple([isinstance(x, View) for x in parameters]))
    reads = tuple([view.layout for view in (state, *matrices)])
    step = make_step(operation, reads, (contiguous(dtype, shape),), len(numbers))
    return _draw(step, (state, *matrices), b"".join(numbers))


def draw_distinct(state: View, length: int, count: int) -> View:
    """Draw the first `count` values of a random permutation of the numbers below `length`."""
    if length >= LEAST_LENGTH and count:
        result = contiguous(dtypes.int64, (count,))
        return _draw(make_step(Permutation(length), (state.layout,), (result,)), (state,))
    # Among so few keys of 64 bits, the chance of a tie is below 1e-12.
    keys = draw_integers(state, 0, 2**64, (length if count else 0,), dtypes.uint64)
    (order,) = sort(keys, 0, Order(), values=False, places=dtypes.int64)
    return order.with_layout(order.layout.narrow(0, 0, count))


def _draw_directly(state: View, name: str, shape: Shape, dtype: DType, scalars: bytes) -> View:
    """Record a `Draw`. In a recording it is a step of its own, which is dropped if it is unused."""
    runtime, (alone, with_count) = state.runtime, _draw_steps(name, dtype, shape, state.layout)
    if alone.does_nothing or not runtime.is_plain:
        return _draw(alone, (state,), scalars)
    values = runtime.new_view(alone.writes[0])
    runtime.record(with_count, (state, state, values), scalars + _ONE)
    return values


@lru_cache(maxsize=256)
def _draw_steps(name: str, dtype: DType, shape: Shape, state: Layout) -> tuple[Step, Step]:
    distribution, values = Distribution(name, dtype), contiguous(dtype, shape)
    scalars = len(PARAMETERS[name])
    return (
        make_step(Draw(distribution), (state,), (values,), scalars),
        make_step(DrawAndCount(distribution), (state,), (state, values), scalars + 1),
    )


def _draw(step: Step, reads: Sequence[View], scalars: bytes = b"") -> View:
    """Record a draw, and then advance its state. No other thread can draw between the two."""
    state = reads[0]
    with state.runtime.lock:
        values = state.runtime.compute(step, reads, scalars)
        state.runtime.record(counting_step(state.layout), (state, state), _ONE)
    return values
