"""Attention on tensor cores: kernels_cu/attention/hopper.cu, and warps.cu for other GPUs."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.attention.job import Job, Route, without_repeats
from cuelist.ops.attention.problem import Problem
from cuelist.ops.gemm.routes.route import arithmetic_name
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, tensor_map

MAX_DIM = 256  # wider results do not fit in a thread's registers
WIDE = 128  # above this, the results crowd out the scores
BOX = BOX_ROW_BYTES // 2
GROUP_QUERIES = 64  # of a warpgroup
ALIGNMENT_AND_BARRIERS = 1024 + 256
RINGS = ((2, 3), (2, 2), (1, 2), (1, 1))  # stages of q, and of k and v, the best first


def candidates(problem: Problem, target: Target) -> Iterator[Tiled]:
    has_cores = target.capability >= 80 or problem.dtype == dtypes.float16
    if not has_cores or problem.dtype == dtypes.float64 or problem.widest_dim > MAX_DIM:
        return
    if target.capability == 90:
        yield from _hopper_candidates(problem, target)
    for tile_n in (64, 32)[problem.pieces > 1 or problem.widest_dim > WIDE :]:
        if (route := Warps(GROUP_QUERIES, tile_n)).shared_bytes(problem) <= target.shared_bytes:
            yield route


def _hopper_candidates(problem: Problem, target: Target) -> Iterator[Hopper]:
    is_wide, in_pieces = problem.widest_dim > WIDE, problem.pieces > 1
    tile_n = 128 >> in_pieces + is_wide
    if problem.capacity <= 64 or problem.mask:
        tile_n = min(tile_n, 64)
    most_groups = 2
    if _suits_tma(problem) and problem.widest_dim <= 64 and not problem.mask:
        most_groups = 3
    elif is_wide and in_pieces:
        most_groups = 1
    routes = []
    for groups in range(1, most_groups + 1):
        staged = (Hopper(groups * GROUP_QUERIES, tile_n, *rings) for rings in RINGS)
        routes += [r for r in staged if r.shared_bytes(problem) <= target.shared_bytes][:1]
    yield from sorted(routes, key=lambda route: route.cost(problem, target))


def _suits_tma(problem: Problem) -> bool:
    return (
        problem.dtype in dtypes.HALF_FLOATS
        and problem.has_vectors
        and all(
            (layout.strides[2] or layout.shape[2] == 1)
            and all(0 <= stride < 2**39 for stride in layout.strides_in_use)
            for _, layout in (problem.q, problem.k, problem.v)
        )
    )


@frozen
class Tiled(Route):
    """A block takes `tile_m` queries, and `tile_n` keys at a time."""

    tile_m: int
    tile_n: int

    def variant(self) -> str:
        return f"tiles {self.tile_m}x{self.tile_n}"

    def tiles(self, problem: Problem) -> int:
        return ceil_div(problem.queries, self.tile_m)

    def _tile_bytes(self, problem: Problem, query_stages: int = 1, stages: int = 1) -> int:
        key, value = round_up(problem.key_dim, BOX), round_up(problem.value_dim, BOX)
        elements = query_stages * self.tile_m * key + stages * self.tile_n * (key + value)
        return 2 * problem.pieces * elements

    def _configure(self, job: Job, value_columns: int) -> None:
        problem = job.problem
        widths = (8, 2) if problem.dtype in dtypes.HALF_FLOATS else (2,)
        job.find_mask_ranges()
        job.config |= {
            "PIECES": problem.pieces,
            "TILE_M": self.tile_m,
            "TILE_N": self.tile_n,
            "VALUE_COLUMNS": value_columns,
            "IN_VECTORS": problem.has_vectors,
            "STORE_WIDTH": next(filter(job.epilogue.allows_vectors, widths), 1),
        }


@frozen
class Warps(Tiled):
    def family(self, problem: Problem) -> str:
        return f"mma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def shared_bytes(self, problem: Problem) -> int:
        return self._tile_bytes(problem)

    def emit(self, job: Job) -> None:
        problem = job.problem
        self._configure(job, round_up(problem.value_dim, 32))
        job.launch(
            "warps.cu",
            blocks=problem.rows * self.tiles(problem),
            threads=2 * self.tile_m,
            shared_bytes=self.shared_bytes(problem),
        )


@frozen
class Hopper(Tiled):
    query_stages: int
    stages: int

    @property
    def groups(self) -> int:
        return self.tile_m // GROUP_QUERIES

    def family(self, problem: Problem) -> str:
        return f"wgmma-{arithmetic_name(problem.dtype, problem.pieces)}"

    def shared_bytes(self, problem: Problem) -> int:
        return self._tile_bytes(problem, self.query_stages, self.stages) + ALIGNMENT_AND_BARRIERS

    def cost(self, problem: Problem, target: Target) -> float:
        """The time of the busiest block, in steps of one warpgroup through one tile of keys."""
        steps = ceil_div(min(problem.capacity, problem.most_keys + self.tile_m), self.tile_n) + 1
        if self._pairs(problem, target):
            steps += ceil_div(self.tile_m, self.tile_n) + 1
            steps += max(problem.capacity - problem.queries, 0) // self.tile_n
        waves = ceil_div(self._turns(problem, target), target.sm_count)
        return waves * steps * (1.0, 1.5, 2.0)[self.groups - 1]

    def emit(self, job: Job) -> None:
        problem, target = job.problem, job.lowering.target
        columns = chunk = round_up(problem.value_dim, 32)
        if problem.pieces > 1 and columns > BOX:
            columns, chunk = round_up(columns, BOX), BOX
        uses_tma, turns = _suits_tma(problem), self._turns(problem, target)
        self._configure(job, columns)
        job.config |= {
            "USES_TMA": uses_tma,
            "QUERY_STAGES": self.query_stages,
            "STAGES": self.stages,
            "HELD_PIECES": int(problem.pieces > 1 and problem.widest_dim <= WIDE),
            "VALUE_CHUNK": chunk,
        }
        job.parameters |= {"turns": turns, "pairs": int(self._pairs(problem, target))}
        if uses_tma:
            operands = (problem.q, self.tile_m), (problem.k, self.tile_n), (problem.v, self.tile_n)
            job.parameters["maps"] = [
                tensor_map(Region(slot, without_repeats(layout)), lines, BOX_ROW_BYTES)
                for (slot, layout), lines in operands
            ]
        # Where only the device knows how long a turn is, the hardware hands the turns out.
        is_ragged = (problem.length or problem.mask) and problem.capacity > 4 * self.tile_n
        job.launch(
            "hopper.cu",
            blocks=turns if is_ragged else min(turns, target.sm_count),
            threads=2 * (self.tile_m + GROUP_QUERIES),
            shared_bytes=self.shared_bytes(problem),
        )

    def _pairs(self, problem: Problem, target: Target) -> bool:
        is_triangle = problem.causal and 2 * problem.most_keys > problem.queries > self.tile_m
        return is_triangle and problem.rows * self.tiles(problem) > target.sm_count

    def _turns(self, problem: Problem, target: Target) -> int:
        return problem.rows * ceil_div(self.tiles(problem), 1 + self._pairs(problem, target))
