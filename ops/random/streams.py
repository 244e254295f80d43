"""A stream of random bits for each element of a draw, as kernels_cu/random/stream.cuh has."""

from typing import NamedTuple

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType

BLOCKS_PER_ATTEMPT = 4
LOW_HALF = 2**32 - 1


class Streams(NamedTuple):
    """The streams of some elements, which are given by their numbers as uint64."""

    seed: int
    draw: int
    elements: Array
    attempt: int = 0

    def block(self, part: int) -> tuple[Array, Array]:
        """Return a block of Philox4x32-10 for each element, as two arrays of 64-bit words."""
        number = (self.attempt * BLOCKS_PER_ATTEMPT + part) << 16 & LOW_HALF
        x0, x1 = self.elements & LOW_HALF, self.elements >> 32 | number
        x2, x3 = np.full_like(x0, self.draw & LOW_HALF), np.full_like(x0, self.draw >> 32)
        key0, key1 = self.seed & LOW_HALF, self.seed >> 32
        for _ in range(10):
            first, second = x0 * 0xD2511F53, x2 * 0xCD9E8D57
            x0, x1 = second >> 32 ^ x1 ^ key0, second & LOW_HALF
            x2, x3 = first >> 32 ^ x3 ^ key1, first & LOW_HALF
            key0, key1 = (key0 + 0x9E3779B9) & LOW_HALF, (key1 + 0xBB67AE85) & LOW_HALF
        return x0 | x1 << 32, x2 | x3 << 32


def open_unit(words: Array, real: DType = dtypes.float64) -> Array:
    """Return a uniform value strictly between 0 and 1 for each word."""
    step = 2.0 ** (-8 * words.itemsize)
    unit: Array = np.minimum(words.astype(real) * step + step / 2, 1 - np.finfo(real).epsneg)
    return unit
