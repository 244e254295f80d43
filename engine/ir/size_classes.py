"""Rounds sizes up to the representative of their class, so that near sizes share a decision.

A class holds the numbers that round up to the same few leading bits. With 3 bits, 129 to 160 are
one class and 160 represents it. A decision is made for the representative and then applied to the
exact size, so it never depends on which member of the class was seen first.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd

from cuelist.engine.layout import Shape, round_up

LARGEST_EXACT = 16  # kernels unroll such extents, so each is a class of its own


def rounded(size: int, bits: int, width: int = 1) -> int:
    """Return the representative of the class of `size`, keeping `bits` leading bits.

    It allows the same vector accesses as `size` does, up to `width` elements: both have the same
    greatest common divisor with `width`. With 3 bits and a width of 4, 132 gives 160, 130 gives
    158, and 129 gives 159.
    """
    if size <= LARGEST_EXACT:
        return size
    grain = max(width, 1 << max((size - 1).bit_length() - bits, 0))
    return round_up(size, grain) - gcd(size, width) % width


def is_round_in_decimal(size: int) -> bool:
    """Return whether `size` is a number such as 600 or 25,000.

    People choose such sizes often, so large work is tuned for them exactly instead of for their
    class.
    """
    return size % 100 == 0 and len(str(size).rstrip("0")) <= 2


@lru_cache(maxsize=1024)
def rounded_strides(
    strides: Shape, extents: Shape, new_extents: Shape, bits: int, width: int
) -> Shape:
    """Return the strides that an operand would have if its `extents` were `new_extents`.

    Axes keep their order in memory. An axis that directly follows the one before it, with no
    padding, still does. The other strides are rounded to their class, which keeps their alignment.
    """
    # `reach` is the stride that the next axis would have without padding.
    result, reach, new_reach = [0] * len(strides), 1, 1
    for axis in in_order_of_stride(strides):
        stride = abs(strides[axis])
        new = new_reach if stride == reach else rounded(stride, bits, width)
        if stride > reach and new < new_reach:
            new += round_up(new_reach - new, width)
        result[axis] = new if strides[axis] > 0 else -new
        if extents[axis] > 1:
            reach, new_reach = stride * extents[axis], new * new_extents[axis]
    return tuple(result)


def in_order_of_stride(strides: Sequence[int]) -> list[int]:
    """Return the axes whose stride is not 0, from the shortest stride to the longest."""
    moving = [(abs(stride), axis) for axis, stride in enumerate(strides) if stride]
    return [axis for _, axis in sorted(moving)]
