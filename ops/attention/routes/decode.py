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

THREADS, JOIN_THREADS = (256, 512), 128
RUNS_IN_FLIGHT = 2  # of keys, and of values, for one thread
MAX_GROUP, MAX_GROUP_BYTES = 4, 4096  # the heads of a block, and their sums
MAX_CLUSTER, QUICK_CLUSTER = 8, 4  # a larger one waits longer for its room
MAX_SPLITS = 64  # a thread of the join walks through them all
FEW_ROUNDS = 4  # a block has more threads only if it would need more rounds than this
ROUNDS_PER_BLOCK = 8  # up to this, a second launch to join splits costs more than it saves


def candidates(problem: Problem, target: Target) -> Iterator[Decode]:
    sum_bytes = problem.widest_dim * dtypes.arithmetic_type(problem.dtype).itemsize
    most = max(1, min(MAX_GROUP, MAX_GROUP_BYTES // sum_bytes))
    groups = [n for n in range(most, 0, -1) if problem.heads_per_key_head % n == 0]
    whole = Decode(groups[0], THREADS[0])
    rounds, largest = whole.rounds(problem), MAX_CLUSTER if target.capability >= 90 else 1
    joined = evolve(whole, splits=min(rounds, whole.room(problem, target), MAX_SPLITS))
    joined = evolve(joined, leaves_partials=True)
    if joined.splits > largest and rounds > ROUNDS_PER_BLOCK * largest:
        yield joined.with_enough_threads(problem)
    if rounds <= FEW_ROUNDS * QUICK_CLUSTER:  # latency counts, so idle SMs may read the cache again
        largest = min(largest, QUICK_CLUSTER)
        spread = (evolve(whole, group=group) for group in reversed(groups))
        whole = next((r for r in spread if r.room(problem, target) >= largest), whole)
    cluster = 1 << min(largest, rounds, whole.room(problem, target)).bit_length() - 1
    for route in (evolve(whole, splits=cluster), *[whole, joined] * (joined.splits > 1)):
        yield route.with_enough_threads(problem)


@frozen
class Decode(Route):
    """`group` heads share a block. The splits form a cluster, unless a second launch joins them."""

    group: int
    threads: int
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

    def room(self, problem: Problem, target: Target) -> int:
        """How many times its blocks fit on the SMs."""
        return max(1, target.sm_count // self.blocks(problem))

    def with_enough_threads(self, problem: Problem) -> Decode:
        routes = [evolve(self, threads=threads) for threads in THREADS]
        if problem.widest_dim * problem.dtype.itemsize > 1024 or not problem.has_vectors:
            routes.pop()  # its threads would run out of registers
        return next((r for r in routes if r.rounds(problem) <= FEW_ROUNDS * r.splits), routes[-1])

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
        return width, lanes, max(1, RUNS_IN_FLIGHT // ceil_div(runs, lanes))
