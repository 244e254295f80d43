"""Random values from Philox4x64-10, the generator that NumPy also has.

An engine's state is its seed and the number of draws so far. It lives on the device and advances
through a recorded operation, so a replay or a turn of a loop draws what a plain call would.
"""

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import Frame, ScalarWord, Word
from cuelist.engine.ir.operation import Command, make_step
from cuelist.engine.layout import Shape, ceil_div, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.runtime.runtime import Runtime
from cuelist.engine.runtime.storage import View
from cuelist.engine.runtime.transfer import upload
from cuelist.ops.codegen.cuda_formula import CudaFormula, formula_name
from cuelist.ops.codegen.kernel_source import kernel_call, kernel_source
from cuelist.ops.codegen.numpy_formula import host_producer
from cuelist.ops.creation.record import FlatProducer
from cuelist.ops.elementwise.record import apply
from cuelist.ops.promotion import scalar_word

THREADS = 256
BLOCK_BYTES = 32  # what one evaluation of Philox gives
DISTRIBUTIONS = ("rand", "randn", "randint")

# A uniform value is a whole number of steps that the type holds exactly, so it never rounds to 1.
UNIFORM_BITS = {dtypes.float64: 53, dtypes.float32: 24, dtypes.float16: 11, dtypes.bfloat16: 8}


def draw_floats(runtime: Runtime, distribution: str, shape: Shape, dtype: DType) -> View:
    if dtype not in dtypes.FLOATS:
        raise DTypeError(
            f"{distribution} makes floats, not {dtype.name}. Use randint for integers."
        )
    return _draw(runtime, Draw(distribution, dtype), shape, b"")


def draw_integers(runtime: Runtime, low: int, high: int, shape: Shape, dtype: DType) -> View:
    if dtype not in dtypes.INTEGERS:
        raise DTypeError(f"randint makes integers, not {dtype.name}.")
    if low >= high:
        raise ArgumentError(f"randint needs low < high; got {low} and {high}.")
    for bound in (low, high - 1):
        scalar_word(bound, dtype)
    scalars = np.array([low % 2**64, (high - low) % 2**64], np.uint64).tobytes()
    return _draw(runtime, Draw("randint", dtype), shape, scalars)


def _draw(runtime: Runtime, operation: "Draw", shape: Shape, scalars: bytes) -> View:
    with runtime.lock:
        if runtime.random_state is None:
            start = np.array([runtime.seed, 0], np.uint64).view(np.int64)
            runtime.random_state = upload(runtime, start)
        state, result = runtime.random_state, contiguous(operation.dtype, shape)
        step = make_step(operation, (state.layout,), (result,), len(scalars) // 8)
        values = runtime.compute(step, (state,), scalars)
        draws = state.with_layout(state.layout.narrow(0, 1, 1))
        apply("add", draws, 1, out=draws)
    return values


@frozen
class Draw(FlatProducer):
    distribution: str
    dtype: DType

    @property
    def word_bytes(self) -> int:
        """How many random bytes one element takes."""
        return 8 if self.distribution == "randint" or self.dtype == dtypes.float64 else 4

    def lower(self, group: Group, lowering: Lowering) -> None:
        command, name = group.lead, formula_name(group.formula, "philox", self.distribution)
        if lowering.target.is_cpu:
            lowering.emit(group, name, host_producer(group, self._evaluate))
            return
        (count,) = self.result_grid(command)
        code = CudaFormula.over_grid(group.formula, (count,))
        config = {
            "DISTRIBUTION": DISTRIBUTIONS.index(self.distribution),
            "WORD_BYTES": self.word_bytes,
            "UNIFORM_BITS": UNIFORM_BITS.get(self.dtype, 1),
        }
        bounds: list[Word] = [0, 0]
        if self.distribution == "randint":
            bounds = [ScalarWord(command.first_scalar), ScalarWord(command.first_scalar + 1)]
        per_thread = BLOCK_BYTES // self.word_bytes
        words = [
            *code.words,
            command.reads[0],
            count,
            *bounds,
            int(code.allows_vectors(per_thread)),
        ]
        source = kernel_source(name, "elementwise/random.cu", config, code.text)
        blocks = ceil_div(count, THREADS * per_thread)
        lowering.emit(group, name, kernel_call(source, blocks, THREADS, words))

    def _evaluate(self, command: Command, frame: Frame) -> Array:
        (count,), word_bits = self.result_grid(command), 8 * self.word_bytes
        seed, draws = map(int, frame.array(command.reads[0]).view(np.uint64))
        raw = np.random.Philox(key=seed, counter=draws << 64).random_raw(
            count * word_bits // 64 + 2
        )
        words = raw.view(f"u{self.word_bytes}")[: count + count % 2]
        if self.distribution == "randint":
            low, span = (frame.scalar(command.first_scalar + n, raw.dtype) for n in (0, 1))
            integers: Array = low + (words % span if span else words)
            return integers[:count].view(np.int64)
        real = dtypes.arithmetic_type(self.dtype)
        if self.distribution == "rand":
            bits = UNIFORM_BITS[self.dtype]
            uniform: Array = (words[:count] >> word_bits - bits).astype(real) * 2.0**-bits
            return uniform
        # Box and Muller: each pair of words gives a radius and an angle, and so two values.
        unit = words.astype(real) * 2.0**-word_bits
        radius = np.sqrt(-2 * np.log(unit[0::2] + 2.0**-word_bits))
        angle = unit[1::2].astype(np.float64) * (2 * np.pi)
        return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(-1)[:count]
