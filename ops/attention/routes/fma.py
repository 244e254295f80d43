"""The route "fma", of kernels_cu/attention/tiles.cu: many queries, without tensor cores.

It serves float64, wide heads and older GPUs.
"""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.attention.emitter import AttentionEmitter, AttentionRoute
from cuelist.ops.attention.problem import AttentionProblem

SIDE = 16  # a block is a square of SIDE x SIDE threads
MAX_SUM_BYTES = 32 << 10  # of registers, for a tile's results


def candidates(problem: AttentionProblem, target: Target) -> Iterator[FmaAttention]:
    row_bytes = problem.value_dim * dtypes.arithmetic_type(problem.dtype).itemsize
    for route in (FmaAttention(64), FmaAttention(32)):
        if (
            route.tile < 2 * problem.queries
            and route.shared_bytes(problem) <= target.shared_bytes // 2
            and route.tile * row_bytes <= MAX_SUM_BYTES
        ):
            yield route
    if FmaAttention(SIDE).shared_bytes(problem) <= target.shared_bytes:
        yield FmaAttention(SIDE)


@frozen
class FmaAttention(AttentionRoute):
    """A block takes `tile` queries, and walks through the keys `tile` at a time."""

    tile: int

    def family(self, problem: AttentionProblem) -> str:
        return "fma"

    def description(self) -> str:
        return f"tiles {self.tile}x{self.tile}"

    def shared_bytes(self, problem: AttentionProblem) -> int:
        itemsize = dtypes.arithmetic_type(problem.dtype).itemsize
        return self.tile * (2 * _pitch(problem) + self.tile + 4) * itemsize

    def emit(self, emitter: AttentionEmitter) -> None:
        problem = emitter.problem
        emitter.find_mask_ranges()
        emitter.config |= {"TILE": self.tile, "PITCH": _pitch(problem)}
        emitter.launch(
            "tiles.cu",
            blocks=problem.total_heads * ceil_div(problem.queries, self.tile),
            threads=SIDE * SIDE,
            shared_bytes=self.shared_bytes(problem),
        )


def _pitch(problem: AttentionProblem) -> int:
    """Return the elements of a row in shared memory. 16 bytes of padding avoid bank conflicts."""
    return round_up(problem.widest_dim, 32) + 16 // dtypes.arithmetic_type(problem.dtype).itemsize
