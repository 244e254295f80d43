"""The routes for many queries on tensor cores.

"wgmma-*" is kernels_cu/attention/hopper.cu, for compute capability 9.0, and "mma-*" is warps.cu,
for other GPUs. Float32 is split into 16-bit pieces, as it is in products.

On an H100, causal bfloat16 attention on [4, 16, 2048, 128] takes "wgmma-bf16 tiles 128x128": one
launch of 132 persistent blocks.
"""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.attention.emitter import AttentionEmitter, AttentionRoute, without_repeats
from cuelist.ops.attention.problem import AttentionProblem, suits_tma
from cuelist.ops.gemm.routes.route import arithmetic_name
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, tensor_map

MAX_DIM = 256  # wider results do not fit in a thread's registers
WIDE = 128  # above this dim, the results leave registers for only half as many scores
BOX = BOX_ROW_BYTES // 2  # the 16-bit elements in a line of a TMA box
GROUP_QUERIES = 64  # the queries that one warpgroup takes
ALIGNMENT_AND_BARRIERS = 1024 + 256
RINGS = ((2, 3), (2, 2), (1, 2), (1, 1))  # stages of q, and of k and v, the best first


def candidates(problem: AttentionProblem, target: Target) -> Iterator[TensorCoreAttention]:
    has_cores = target.capability >= 80 or problem.dtype == dtypes.float16
    if not has_cores or problem.dtype == dtypes.float64 or problem.widest_dim > MAX_DIM:
        return
    if target.capability == 90:
        yield from _hopper_candidates(problem, target)
    is_short_of_registers = problem.pieces > 1 or problem.widest_dim > WIDE
    for tile_n in (32,) if is_short_of_registers else (64, 32):
        if (route := MmaAttention(GROUP_QUERIES, tile_n)).shared_bytes(
            problem
        ) <= target.shared_bytes:
            yield route


def _hopper_candidates(problem: AttentionProblem, target: Target) -> Iterator[HopperAttention]:
    """Yield a route for each number of consumer warpgroups, with the deepest rings that fit."""
    is_wide, in_pieces = problem.widest_dim > WIDE, problem.pieces > 1
    tile_n = 128 >> (in_pieces + is_wide)  # each of the two takes registers, and halves the tile
    if problem.capacity <= 64 or problem.mask:
        tile_n = min(tile_n, 64)
    most_groups = 2
    if _suits_tma(problem) and problem.widest_dim <= 64 and not (problem.mask or problem.seed):
        most_groups = 3
    elif is_wide and in_pieces:
        most_groups = 1
    routes = []
    for groups in range(1, most_groups + 1):
        staged = (HopperAttention(groups * GROUP_QUERIES, tile_n, *rings) for rings in RINGS)
        routes += [r for r in staged if r.shared_bytes(problem) <= target.shared_bytes][:1]
    yield from sorted(routes, key=lambda route: route.cost(problem, target))


def _suits_tma(problem: AttentionProblem) -> bool:
    return all(suits_tma(layout) for _, layout in (problem.q, problem.k, problem.v))


@frozen
class TensorCoreAttention(AttentionRoute):
    """A block takes `tile_m` queries, and `tile_n` keys at a time."""

    tile_m: int
    tile_n: int

    def description(self) -> str:
        return f"tiles {self.tile_m}x{self.tile_n}"

    def tiles(self, problem: AttentionProblem) -> int:
        return ceil_div(problem.queries, self.tile_m)

    def _tile_bytes(self, problem: AttentionProblem, query_stages: int = 1, stages: int = 1) -> int:
        key, value = round_up(problem.key_dim, BOX), round_up(problem.value_dim, BOX)
        elements = query_stages * self.tile_m * key + stages * self.tile_n * (key + value)
        return 2 * problem.pieces * elements

    def _configure(self, emitter: AttentionEmitter, value_columns: int) -> None:
        """Add the configuration that both kernels take. `value_columns` is v's dim, padded."""
        problem = emitter.problem
        widths = (8, 2) if problem.dtype in dtypes.HALF_FLOATS else (2,)
        emitter.find_mask_ranges()
        emitter.config |= {
            "PIECES": problem.pieces,
            "TILE_M": self.tile_m,
            "TILE_N": self.tile_n,
            "VALUE_COLUMNS": value_columns,
            "IN_VECTORS": problem.has_vectors,
            "STORE_WIDTH": next(filter(emitter.epilogue.allows_vectors, widths), 1),
        }


@frozen
class MmaAttention(TensorCoreAttention):
    """The mma.sync kernel, in which all warps both load and multiply."""

    def family(self, problem: AttentionProblem) -> str:
        return f"mma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def shared_bytes(self, problem: AttentionProblem) -> int:
        return self._tile_bytes(problem)

    def emit(self, emitter: AttentionEmitter) -> None:
        problem = emitter.problem
        self._configure(emitter, round_up(problem.value_dim, 32))
        emitter.launch(
            "warps.cu",
            blocks=problem.total_heads * self.tiles(problem),
            threads=2 * self.tile_m,
            shared_bytes=self.shared_bytes(problem),
        )


@frozen
class HopperAttention(TensorCoreAttention):
    """The wgmma kernel, with a ring of `query_stages` for q, and rings of `stages` for k and v."""

    query_stages: int
    stages: int

    @property
    def groups(self) -> int:
        return self.tile_m // GROUP_QUERIES

    def family(self, problem: AttentionProblem) -> str:
        return f"wgmma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def shared_bytes(self, problem: AttentionProblem) -> int:
        return self._tile_bytes(problem, self.query_stages, self.stages) + ALIGNMENT_AND_BARRIERS

    def cost(self, problem: AttentionProblem, target: Target) -> float:
        """Estimate the busiest block's time, in steps of one warpgroup through one tile of keys.

        Two warpgroups take 1.5 times as long as one, and three take twice as long.
        """
        steps = ceil_div(min(problem.capacity, problem.most_keys + self.tile_m), self.tile_n) + 1
        if self._pairs_tiles(problem, target):
            steps += ceil_div(self.tile_m, self.tile_n) + 1
            steps += max(problem.capacity - problem.queries, 0) // self.tile_n
        waves = ceil_div(self._work_items(problem, target), target.sm_count)
        return waves * steps * (1.0, 1.5, 2.0)[self.groups - 1]

    def emit(self, emitter: AttentionEmitter) -> None:
        problem, target = emitter.problem, emitter.lowering.target
        columns = chunk = round_up(problem.value_dim, 32)
        if problem.pieces > 1 and columns > BOX:
            columns, chunk = round_up(columns, BOX), BOX
        uses_tma, work_items = _suits_tma(problem), self._work_items(problem, target)
        self._configure(emitter, columns)
        emitter.config |= {
            "USES_TMA": uses_tma,
            "QUERY_STAGES": self.query_stages,
            "STAGES": self.stages,
            "HELD_PIECES": int(problem.pieces > 1 and problem.widest_dim <= WIDE),
            "VALUE_CHUNK": chunk,
        }
        emitter.parameters |= {
            "turns": work_items,
            "pairs": int(self._pairs_tiles(problem, target)),
        }
        if uses_tma:
            operands = (problem.q, self.tile_m), (problem.k, self.tile_n), (problem.v, self.tile_n)
            emitter.parameters["maps"] = [
                tensor_map(Region(slot, without_repeats(layout)), lines, BOX_ROW_BYTES)
                for (slot, layout), lines in operands
            ]
        # With lengths or a mask, only the device knows how long each work item takes. Each then
        # gets a block of its own, so that the hardware's scheduler balances the load.
        has_uneven_work = (problem.length or problem.mask) and problem.capacity > 4 * self.tile_n
        emitter.launch(
            "hopper.cu",
            blocks=work_items if has_uneven_work else min(work_items, target.sm_count),
            threads=2 * (self.tile_m + GROUP_QUERIES),
            shared_bytes=self.shared_bytes(problem),
        )

    def _pairs_tiles(self, problem: AttentionProblem, target: Target) -> bool:
        """Return whether a block takes a late and an early tile of queries together.

        In causal attention later queries see more keys, so such pairs are all about equally long.
        """
        is_triangle = problem.causal and 2 * problem.most_keys > problem.queries > self.tile_m
        return is_triangle and problem.total_heads * self.tiles(problem) > target.sm_count

    def _work_items(self, problem: AttentionProblem, target: Target) -> int:
        """Return the number of tiles of queries, or of pairs of them (`turns` in the kernel)."""
        return problem.total_heads * ceil_div(
            self.tiles(problem), 1 + self._pairs_tiles(problem, target)
        )
