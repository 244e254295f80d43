"""Decides which of attention's weights dropout keeps. kernels_cu/attention/dropout.cuh does too.

The decision is a pure function of the seed and of four coordinates: the sequence, the head, the
query and the key. So the backward pass finds it again, in any tiling, and padding does not move it.

Each query and each key is hashed to an odd word of 32 bits. A weight is kept if the product of its
two words, modulo 2**32, is above a threshold. The odd words form a group under multiplication, so
that product is uniform, and its high bits are all but independent between weights, even among the
four corners of a rectangle. A weight then costs one multiplication and one comparison, whether a
kernel's rows are queries or keys.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from cuelist.engine.runtime.runtime import View

Values = TypeVar("Values")

WORD = 2**32 - 1
GOLDEN_RATIO = 0x9E3779B9  # the step between neighbours, before they are mixed
MIXER = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))  # the shifts and factors of MurmurHash3's finaliser


class Dropout(NamedTuple):
    """Each weight becomes zero with this probability. `seed` is a 0-d int64."""

    probability: float
    seed: View


def threshold(probability: float) -> int:
    """Return the word that a product must exceed for its weight to be kept."""
    return min(round(probability * 2**32), WORD)


def kept_factor(probability: float) -> float:
    """Return the factor on the weights that are kept."""
    return 1 / (1 - probability) if probability < 1 else 0.0


def is_kept(
    apply: Callable[[str, Any, Any], Values],
    probability: float,
    seed: Values,
    batch: Values,
    head: Values,
    query: Values,
    key: Values,
) -> Values:
    """Return whether the weights at these coordinates are kept. All are int64, and broadcast.

    `apply` calls an element-wise function by its name in the array API standard. That lets NumPy,
    recorded operations and PyTorch share this one definition.
    """

    def times(a: Values, b: Values | int) -> Values:
        return apply("bitwise_and", apply("multiply", a, b), WORD)

    def folded(word: Values, shift: int) -> Values:
        return apply("bitwise_xor", word, apply("bitwise_right_shift", word, shift))

    def hashed(stream: Values, number: Values) -> Values:
        step = times(apply("add", number, 1), GOLDEN_RATIO)
        word = apply("bitwise_and", apply("add", stream, step), WORD)
        for shift, factor in MIXER:
            word = times(folded(word, shift), factor)
        return folded(word, 16)

    of_query = hashed(hashed(hashed(apply("bitwise_right_shift", seed, 32), batch), head), query)
    of_key = hashed(hashed(seed, batch), key)
    product = times(apply("bitwise_or", of_query, 1), apply("bitwise_or", of_key, 1))
    return apply("greater", product, threshold(probability))
