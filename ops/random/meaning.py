"""Random values from NumPy's own Philox."""

import itertools

import numpy as np

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command
from cuelist.ops.random.distribution import Distribution
from cuelist.ops.random.streams import open_unit


def draw(distribution: Distribution, command: Command, frame: Frame) -> Array:
    count, word_bits = command.writes[0].layout.size, 8 * distribution.word_bytes
    seed, draws = map(int, frame.array(command.reads[0]).view(np.uint64))

    def attempt(number: int) -> Array:
        generator = np.random.Philox(key=seed, counter=number << 128 | draws << 64)
        return generator.random_raw(count * word_bits // 64 + 2)

    raw = attempt(0)
    words = raw.view(f"u{distribution.word_bytes}")[: count + count % 2]
    name, real = distribution.name, distribution.parameter_type
    numbers = [frame.scalar(n, real) for n in distribution.scalar_numbers(command)]
    if name == "randint":
        low, span, _ = numbers
        # A word in the last, partial run of `span` values would favour the low ones.
        for number in itertools.count(1):
            if not span or not (is_biased := words - words % span > 2**64 - int(span)).any():
                break
            words[is_biased] = attempt(number)[: len(words)][is_biased]
        integers: Array = low + (words % span if span else words)
        return integers[:count].view(np.int64)
    values: Array
    if name == "exponential":
        values = -np.log(open_unit(words, real)) * numbers[0]
    elif name in ("rand", "uniform"):
        bits = distribution.uniform_bits
        values = (words >> word_bits - bits).astype(real) * 2.0**-bits
        if name == "uniform":
            low, high = numbers
            values = values * (high - low) + low
            values = np.where(values < high, values, low)
    else:
        values = _box_muller(words, real)
        if name != "randn":
            loc, scale = numbers
            values = values.astype(real) * scale + loc
        if name == "lognormal":
            values = np.exp(values)
    return values[:count]


def _box_muller(words: Array, real: DType) -> Array:
    """Return standard normal values. Each pair of words gives a radius and an angle, and so two."""
    step = 2.0 ** (-8 * words.itemsize)
    unit = words.astype(real) * step
    radius = np.sqrt(-2 * np.log(unit[0::2] + step))
    angle = unit[1::2].astype(np.float64) * (2 * np.pi)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(-1)
