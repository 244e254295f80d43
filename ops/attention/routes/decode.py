"""The route "decode", of kernels_cu/attention/decode.cu, for few queries.

With few queries there are too few tiles to fill the GPU, so each query's keys are split among
several blocks. Their partial results are combined within a cluster, or by a second launch,
attention/join.cu. A *round* is one iteration of a block's loop over its keys.
"""

from __future__ import annotations

from collections.abc import Iterator

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, contiguous, power_of_two_above
from cuelist.ops.attention.emitter import AttentionEmitter, AttentionRoute
from cuelist.ops.attention.problem import AttentionProblem
from cuelist.ops.codegen.parameters import Null, Output

THREADS, JOIN_THREADS = (256, 512), 128
RUNS_IN_FLIGHT = 2  # the loads of keys, and of values, that a thread issues in a round
MAX_GROUP, MAX_GROUP_BYTES = 4, 4096  # limits on a block's heads, and on the size of their sums
MAX_CLUSTER, QUICK_CLUSTER = 8, 4  # a larger cluster waits longer for enough free SMs
MAX_SPLITS = 64  # each thread of join.cu loops over all the splits
FEW_ROUNDS = 4  # a block has more threads only if it would need more rounds than this
ROUNDS_PER_BLOCK = 8  # up to this, a second launch to join splits costs more than it saves


def candidates(problem: AttentionProblem, target: Target) -> Iterator[DecodeAttention]:
    """Yield the ways to split the keys, best first."""
    sum_bytes = problem.widest_dim * dtypes.arithmetic_type(problem.dtype).itemsize
    most = max(1, min(MAX_GROUP, MAX_GROUP_BYTES // sum_bytes))
    groups = [n for n in range(most, 0, -1) if problem.heads_per_key_head % n == 0]
    whole = DecodeAttention(groups[0], THREADS[0])
    rounds = whole.rounds(problem)
    largest_cluster = MAX_CLUSTER if target.capability >= 90 else 1

    # A long cache repays a second launch, which allows more splits than a cluster does.
    splits = min(rounds, whole.room(problem, target), MAX_SPLITS)
    joined = evolve(whole, splits=splits, leaves_partials=True)
    if splits > largest_cluster and rounds > ROUNDS_PER_BLOCK * largest_cluster:
        yield joined.with_enough_threads(problem)

    # A short cache is bound by latency. Smaller groups of heads read it more often, but on SMs
    # that would be idle.
    if rounds <= FEW_ROUNDS * QUICK_CLUSTER:
        largest_cluster = min(largest_cluster, QUICK_CLUSTER)
        spread = (evolve(whole, group=group) for group in reversed(groups))
        whole = next((r for r in spread if r.room(problem, target) >= largest_cluster), whole)
    most_blocks = min(largest_cluster, rounds, whole.room(problem, target))
    cluster = 1 << (most_blocks.bit_length() - 1)  # rounded down to a power of two
    yield evolve(whole, splits=cluster).with_enough_threads(problem)
    if splits > 1:
        yield whole.with_enough_threads(problem)
        yield joined.with_enough_threads(problem)


@frozen
class DecodeAttention(AttentionRoute):
    """A block takes one query of `group` heads that share their keys, and one split of the keys.

    The `splits` blocks form a cluster, or with `leaves_partials` a second launch joins them.
    """

    group: int
    threads: int
    splits: int = 1
    leaves_partials: bool = False

    def family(self, problem: AttentionProblem) -> str:
        return "decode"

    def description(self) -> str:
        joined = "joined apart" if self.leaves_partials else "in a cluster"
        splits = f"{self.splits} splits {joined}" if self.splits > 1 else "whole"
        return f"{splits}, heads by {self.group}"

    def blocks(self, problem: AttentionProblem) -> int:
        return problem.total_heads // self.group * problem.queries * self.splits

    def rounds(self, problem: AttentionProblem) -> int:
        """Return how many rounds one block would need for all of a query's keys."""
        _, lanes, at_once = self._team(problem)
        return ceil_div(problem.most_keys, self.threads // lanes * at_once)

    def room(self, problem: AttentionProblem, target: Target) -> int:
        """Return how many times its blocks fit on the GPU, at one block for each SM."""
        return max(1, target.sm_count // self.blocks(problem))

    def with_enough_threads(self, problem: AttentionProblem) -> DecodeAttention:
        """Return the route with the larger size of block, if the smaller needs many rounds."""
        routes = [evolve(self, threads=threads) for threads in THREADS]
        if problem.widest_dim * problem.dtype.itemsize > 1024 or not problem.has_vectors:
            routes.pop()  # the larger block's threads would run out of registers
        return next((r for r in routes if r.rounds(problem) <= FEW_ROUNDS * r.splits), routes[-1])

    def emit(self, emitter: AttentionEmitter) -> None:
        problem, wide = emitter.problem, dtypes.arithmetic_type(emitter.problem.dtype)
        width, lanes, at_once = self._team(problem)
        cluster, partial_size = 1 if self.leaves_partials else self.splits, problem.value_dim + 2
        results = problem.total_heads * problem.queries
        emitter.config |= {
            "THREADS": self.threads,
            "GROUP": self.group,
            "WIDTH": width,
            "LANES": lanes,
            "AT_ONCE": at_once,
            "CLUSTER": cluster,
            "LEAVES_PARTIALS": self.leaves_partials,
        }
        emitter.parameters |= {"splits": self.splits, "partials": Null(wide)}
        partials = []
        if self.leaves_partials:
            partials = [
                emitter.lowering.scratch(contiguous(wide, (results, self.splits, partial_size)))
            ]
            emitter.parameters["partials"] = Output(partials[0])
        emitter.launch(
            "decode.cu",
            blocks=self.blocks(problem),
            threads=self.threads,
            shared_bytes=self.group * (self.threads // 32 + cluster) * partial_size * wide.itemsize,
            writes=partials or None,
        )
        if partials:
            emitter.reads = [*partials, *emitter.group.fused.reads]
            emitter.launch("join.cu", blocks=results, threads=JOIN_THREADS, joins=True)

    def _team(self, problem: AttentionProblem) -> tuple[int, int, int]:
        """Return the elements in a load, the lanes that share a key, and their keys in a round."""
        width = 16 // problem.dtype.itemsize if problem.has_vectors else 1
        runs = problem.widest_dim // width
        lanes = min(32, power_of_two_above(runs))
        return width, lanes, max(1, RUNS_IN_FLIGHT // ceil_div(runs, lanes))
