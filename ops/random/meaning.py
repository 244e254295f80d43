"""Random values from NumPy's own Philox."""

import itertools

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command
from cuelist.ops.random.distribution import Distribution


def draw(distribution: Distribution, command: Command, frame: Frame) -> Array:
    count, word_bits = command.writes[0].layout.size, 8 * distribution.word_bytes
    seed, draws = map(int, frame.array(command.reads[0]).view(np.uint64))

    def attempt(number: int) -> Array:
        generator = np.random.Philox(key=seed, counter=number << 128 | draws << 64)
        return generator.random_raw(count * word_bits // 64 + 2)

    raw = attempt(0)
    words = raw.view(f"u{distribution.word_bytes}")[: count + count % 2]
    if distribution.name == "randint":
        low, span = (frame.scalar(command.first_scalar + n, raw.dtype) for n in (0, 1))
        # A word in the last, partial run of `span` values would favour the low ones.
        for number in itertools.count(1):
            if not span or not (is_biased := words - words % span > 2**64 - int(span)).any():
                break
            words[is_biased] = attempt(number)[: len(words)][is_biased]
        integers: Array = low + (words % span if span else words)
        return integers[:count].view(np.int64)
    real = dtypes.arithmetic_type(distribution.dtype)
    if distribution.name == "rand":
        bits = distribution.uniform_bits
        uniform: Array = (words[:count] >> word_bits - bits).astype(real) * 2.0**-bits
        return uniform
    # Box and Muller: each pair of words gives a radius and an angle, and so two values.
    unit = words.astype(real) * 2.0**-word_bits
    radius = np.sqrt(-2 * np.log(unit[0::2] + 2.0**-word_bits))
    angle = unit[1::2].astype(np.float64) * (2 * np.pi)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(-1)[:count]
