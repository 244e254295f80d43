"""The configurations of kernels_cu/attention/backward/hopper.cu, and the choice among them.

The kernel has two forms. In the one `for_keys`, a block keeps a tile of k and v *resident* in
shared memory, *streams* q and the result's gradient past it, and gives dk and dv. The other form
swaps the two sides, and gives dq.
"""

from enum import IntEnum

from attrs import evolve, frozen

from cuelist.engine.layout import round_up
from cuelist.ops.attention.problem import AttentionProblem
from cuelist.ops.attention.routes.tensor_cores import ALIGNMENT_AND_BARRIERS, BOX

GROUP_ROWS = 64  # the resident tokens that one warpgroup takes


class Turns(IntEnum):
    """Which products the warpgroups start in turn, through their ping-pong barrier."""

    NONE = 0
    SCORES = 1
    ALL = 2


@frozen
class BackwardTiling:
    """`groups` warpgroups, which take `tile_n` streamed tokens at a time."""

    groups: int
    tile_n: int
    resident_stages: int
    stages: int
    turns: Turns
    # For operands of one piece: a tile's sums start together with the next tile's scores.
    is_pipelined: bool = False
    # For several pieces: how many partial sums may be in the tensor cores at once.
    step_buffers: int = 1

    @property
    def tile_m(self) -> int:
        return self.groups * GROUP_ROWS

    def description(self) -> str:
        return f"tiles {self.tile_m}x{self.tile_n}"

    def shared_bytes(self, problem: AttentionProblem, pieces: int, for_keys: bool) -> int:
        token_bytes = (
            2 * pieces * (round_up(problem.key_dim, BOX) + round_up(problem.value_dim, BOX))
        )
        resident = self.resident_stages * self.tile_m * token_bytes
        # A scaled token comes with two factors, and a query with its shift and its delta.
        statistics = 2 * (pieces > 1) + 2 * for_keys
        streamed = self.stages * self.tile_n * (token_bytes + 4 * statistics)
        return resident + streamed + ALIGNMENT_AND_BARRIERS


# By the number of pieces, and the widest dim rounded up. Registers limit the tiles of one piece,
# and shared memory those of several.
FOR_KEYS = {
    (1, 64): BackwardTiling(2, 96, 2, 4, Turns.ALL, is_pipelined=True),
    (1, 128): BackwardTiling(2, 64, 2, 3, Turns.ALL),
    (2, 64): BackwardTiling(2, 64, 1, 4, Turns.NONE, step_buffers=2),
    (2, 128): BackwardTiling(2, 32, 1, 3, Turns.SCORES),
    (3, 64): BackwardTiling(2, 32, 1, 4, Turns.SCORES, step_buffers=2),
    (3, 128): BackwardTiling(1, 32, 1, 2, Turns.NONE),
}
FOR_QUERIES = {
    (1, 64): BackwardTiling(2, 128, 2, 4, Turns.ALL, is_pipelined=True),
    (1, 128): BackwardTiling(2, 64, 2, 3, Turns.ALL, is_pipelined=True),
    (2, 64): BackwardTiling(2, 128, 1, 2, Turns.SCORES),
    (2, 128): BackwardTiling(2, 32, 1, 3, Turns.SCORES),
    (3, 64): BackwardTiling(2, 32, 1, 4, Turns.SCORES),
    (3, 128): BackwardTiling(1, 32, 1, 2, Turns.NONE),
}


def choose(problem: AttentionProblem, pieces: int, for_keys: bool) -> BackwardTiling:
    """Return the tiling for one form of the kernel."""
    tiling = (FOR_KEYS if for_keys else FOR_QUERIES)[pieces, round_up(problem.widest_dim, BOX)]
    if problem.mask:  # reading it takes registers
        return evolve(tiling, tile_n=min(tiling.tile_n, 64))
    return tiling
