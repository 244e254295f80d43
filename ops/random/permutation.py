"""Long random permutations, in which each value is computed by itself, with no sort.

A position is written as two digits in the base `side`, which is about the root of the length. A
Feistel network then enciphers it: each round subtracts a keyed hash of one digit from the other,
and exchanges the two. Every round can be undone, so distinct positions give distinct values. A
value past the length is enciphered again until it fits (Black and Rogaway, 2002).

With a length of 5000 the side is 72. Position 150 is (2, 6). If that becomes (70, 1), which is
5041, then (70, 1) goes through the network in turn.
"""

from math import isqrt

import numpy as np
from attrs import frozen

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.layout import ceil_div
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.parameters import Output, Value
from cuelist.ops.codegen.plain_launch import THREADS, Launcher
from cuelist.ops.random.cuda import items_per_thread
from cuelist.ops.random.streams import LOW_HALF, Streams

# Two positions stay related with a chance of about 1 / side for each pair of rounds. So a network
# with short digits is measurably uneven, and short permutations are made by sorting instead.
ROUNDS, LEAST_LENGTH = 16, 4096


@frozen
class Permutation(Primitive):
    """Reads a stream's state, and writes the start of a permutation of `length` numbers."""

    length: int

    @property
    def side(self) -> int:
        """The base of the digits. It is even, or a round could only make even permutations."""
        return isqrt(self.length - 1) // 2 * 2 + 2

    def in_numpy(self, group: Group) -> HostLaunch:
        (state,), (result,) = group.lead.reads, group.lead.writes

        def run(frame: Frame) -> None:
            seed, draw = map(int, frame.array(state).view(np.uint64))
            blocks = Streams(seed, draw, np.arange(ROUNDS // 4, dtype=np.uint64)).block(0)
            keys = np.stack(blocks, 1).view(np.uint32).reshape(-1)
            positions = np.arange(result.layout.size, dtype=np.uint64)
            frame.array(result)[...] = self._encipher(positions, keys)

        return HostLaunch(self.name, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        (state,), (result,) = group.lead.reads, group.lead.writes
        items = items_per_thread(count := result.layout.size, lowering.target)
        parameters: dict[str, Value] = {"seed_and_draw": state, "result": Output(result)}
        parameters |= {"count": count, "items": items, "length": self.length, "side": self.side}
        blocks = ceil_div(count, THREADS * items)
        Launcher(group, lowering).launch(
            "random/permutation.cu", {"ROUNDS": ROUNDS}, parameters, blocks=blocks
        )

    def _encipher(self, positions: Array, keys: Array) -> Array:
        side = self.side
        high, low = np.divmod(positions, side)
        for key in keys:
            step = _scramble(low ^ key) * side >> 32
            high, low = low, np.where(high < step, high + side, high) - step
        values: Array = high * side + low
        if (is_past := values >= self.length).any():
            values[is_past] = self._encipher(values[is_past], keys)
        return values


def _scramble(x: Array) -> Array:
    """Hash 32-bit values that are held in uint64."""
    x = x * 0x9E3779B1 & LOW_HALF
    x = (x ^ x >> 16) * 0x85EBCA6B & LOW_HALF
    hashed: Array = (x ^ x >> 13) * 0xC2B2AE35 & LOW_HALF
    return hashed
