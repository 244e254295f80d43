"""The route of kernels_cu/attention/tiles.cu: many queries, without tensor cores."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.attention.job import Job, Route
from cuelist.ops.attention.problem import Problem

SIDE = 16  # threads each way
MAX_SUM_BYTES = 32 << 10  # of registers, for a tile's results


def candidates(problem: Problem, target: Target) -> Iterator[Fma]:
    row_bytes = problem.value_dim * dtypes.arithmetic_type(problem.dtype).itemsize
    for route in (Fma(64), Fma(32)):
        if (
            route.tile < 2 * problem.queries
            and route.shared_bytes(problem) <= target.shared_bytes // 2
            and route.tile * row_bytes <= MAX_SUM_BYTES
        ):
            yield route
    if Fma(SIDE).shared_bytes(problem) <= target.shared_bytes:
        yield Fma(SIDE)


@frozen
class Fma(Route):
    tile: int

    def family(self, problem: Problem) -> str:
        return "fma"

    def variant(self) -> str:
        return f"tiles {self.tile}x{self.tile}"

    def shared_bytes(self, problem: Problem) -> int:
        itemsize = dtypes.arithmetic_type(problem.dtype).itemsize
        return self.tile * (2 * _pitch(problem) + self.tile + 4) * itemsize

    def emit(self, job: Job) -> None:
        problem = job.problem
        job.find_mask_ranges()
        job.config |= {"TILE": self.tile, "PITCH": _pitch(problem)}
        job.launch(
            "tiles.cu",
            blocks=problem.rows * ceil_div(problem.queries, self.tile),
            threads=SIDE * SIDE,
            shared_bytes=self.shared_bytes(problem),
        )


def _pitch(problem: Problem) -> int:
    """A row in shared memory. The excess of 16 bytes spreads rows over the banks."""
    return round_up(problem.widest_dim, 32) + 16 // dtypes.arithmetic_type(problem.dtype).itemsize
