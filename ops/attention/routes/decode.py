"""The route of kernels_cu/attention/decode.cu: few queries, whose keys are split among blocks."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, contiguous, power_of_two_above
from cuelist.ops.attention.job import Job, Route
from cuelist.ops.attention.problem import Problem
from cuelist.ops.codegen.parameters import Null, Output

THREADS, JOIN_THREADS = 256, 128
RUNS_IN_FLIGHT = 4  # of keys, and of values, for one thread
MAX_GROUP, MAX_GROUP_BYTES = 4, 4096  # the heads of a block, and their sums
MAX_CLUSTER = 8
MAX_SPLITS = 64  # a thread of the join walks through them all
ROUNDS_PER_BLOCK = 8  # up to this, a second launch to join splits costs more than it saves


def candidates(problem: Problem, target: Target) -> Iterator[Decode]:
    sum_bytes = problem.widest_dim * dtypes.arithmetic_type(problem.dtype).itemsize
    most = max(1, min(MAX_GROUP, MAX_GROUP_BYTES // sum_bytes))
    group = max(n for n in range(1, most + 1) if problem.heads_per_key_head % n == 0)
    whole = Decode(group, THREADS, RUNS_IN_FLIGHT)
    rounds, room = whole.rounds(problem), 2 * target.sm_count // whole.blocks(problem)
    splits = min(rounds, room, MAX_SPLITS)
    cluster = 1
    if target.capability >= 90 and splits > 1:
        cluster = min(MAX_CLUSTER, 1 << splits.bit_length() - 1)
    in_one_launch = evolve(whole, splits=cluster)
    joined = evolve(whole, splits=splits, leaves_partials=True)
    if splits > cluster and rounds > ROUNDS_PER_BLOCK * cluster:
        yield joined
    yield in_one_launch
    yield from [whole, joined] * (splits > 1)


@frozen
class Decode(Route):
    """`group` heads share a block. The splits form a cluster, unless a second launch joins them."""

    group: int
    threads: int
    runs_in_flight: int
    splits: int = 1
    leaves_partials: bool = False

    def family(self, problem: Problem) -> str:
        return "decode"

    def variant(self) -> str:
        joined = "joined apart" if self.leaves_partials else "in a cluster"
        splits = f"{self.splits} splits {joined}" if self.splits > 1 else "whole"
        return f"{splits}, heads by {self.group}"

    def blocks(self, problem: Problem) -> int:
        return problem.rows // self.group * problem.queries * self.splits

    def rounds(self, problem: Problem) -> int:
        _, lanes, at_once = self._team(problem)
        return ceil_div(problem.most_keys, self.threads // lanes * at_once)

    def emit(self, job: Job) -> None:
        problem, wide = job.problem, dtypes.arithmetic_type(job.problem.dtype)
        width, lanes, at_once = self._team(problem)
        cluster, partial_size = 1 if self.leaves_partials else self.splits, problem.value_dim + 2
        results = problem.rows * problem.queries
        job.config |= {
            "THREADS": self.threads,
            "GROUP": self.group,
            "WIDTH": width,
            "LANES": lanes,
            "AT_ONCE": at_once,
            "CLUSTER": cluster,
            "LEAVES_PARTIALS": self.leaves_partials,
        }
        job.parameters |= {"splits": self.splits, "partials": Null(wide)}
        partials = []
        if self.leaves_partials:
            partials = [
                job.lowering.scratch(contiguous(wide, (results, self.splits, partial_size)))
            ]
            job.parameters["partials"] = Output(partials[0])
        job.launch(
            "decode.cu",
            blocks=self.blocks(problem),
            threads=self.threads,
            shared_bytes=self.group * (self.threads // 32 + cluster) * partial_size * wide.itemsize,
            writes=partials or None,
        )
        if partials:
            job.reads = [*partials, *job.group.fused.reads]
            job.launch("join.cu", blocks=results, threads=JOIN_THREADS, joins=True)

    def _team(self, problem: Problem) -> tuple[int, int, int]:
        """The elements in a load, the lanes that share a key, and the keys that they hold."""
        width = 16 // problem.dtype.itemsize if problem.has_vectors else 1
        runs = problem.widest_dim // width
        lanes = min(32, power_of_two_above(runs))
        return width, lanes, max(1, self.runs_in_flight // ceil_div(runs, lanes))
