"""Emits the launch before a scaled product, kernels_cu/gemm/scale.cu, and estimates its time.

It takes float32 operands, and gives a summary of four bytes for each row, from which the main
kernel decides whether float16 pieces are accurate enough. If asked, it also packs the operand: each
row is scaled by a power of two, and split into two float16 pieces. An operand of [1, 1000, 700]
gives summaries of [1, 1000, 1], and pieces of [2, 1000, 704].
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, contiguous, power_of_two_above, round_up
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import ROWS, GemmProblem, K, has_vectors, is_mn_major, unique_matrices
from cuelist.ops.gemm.rates import GemmRates
from cuelist.ops.gemm.routes import pack

THREADS, RUNS_AT_ONCE = 256, 4
BLOCKS_PER_SM, MN_MAJOR_BLOCKS_PER_SM = 4, 3  # the totals of several rows need more registers

# For an MN-major operand: the threads of a block that share a row, and the blocks that do. With the
# largest team a block has 16 rows, whose values fill two sectors of 32 bytes.
SMALLEST_TEAM, LARGEST_TEAM, MOST_PARTS = 16, 64, 8
ENOUGH_BLOCKS = 400


class RowSharing(NamedTuple):
    """How an operand's rows are dealt out: a `team` of threads in each of `parts` blocks."""

    team: int
    parts: int
    values_per_round: int  # of one row
    blocks: int


class ScaledOperand(NamedTuple):
    """What the launch gives for one operand. If that is not packed, `pieces` is the operand."""

    summaries: Region
    pieces: Region


def microseconds(
    packs: Sequence[bool], problem: GemmProblem, target: Target, rates: GemmRates
) -> float:
    """Estimate this product's share of the launch. `packs` says whether A, and B, are packed.

    The launch is bound either by its memory traffic, or by the rounds of loads along one row.
    """
    moved = slowest_row = 0.0
    for x, readers, is_packed in zip((problem.a, problem.b), problem.readers, packs, strict=True):
        if is_mn_major(x):
            slowdown = rates.scale_mn_major_slowdown
        else:
            slowdown = 1 if has_vectors(x, K) else rates.pack_unaligned_slowdown
        per_round = _sharing(x, is_packed).values_per_round
        rounds = ceil_div(problem.k, per_round)
        element_bytes = rates.scale_packed_bytes if is_packed else rates.scale_read_bytes
        element_bytes += rates.scale_idle_bytes * (rounds * per_round / problem.k - 1)
        moved += problem.products * unique_matrices(x).size * element_bytes * slowdown / readers
        passes = 2 if is_packed else 1  # a row's scale is known only after the first
        slowest_row = max(slowest_row, passes * rounds * rates.scale_round / readers)
    start = rates.scale_start / min(problem.readers)
    return start + max(rates.streaming(moved, target), slowest_row)


def scale(
    emitter: ProductEmitter, operands: Sequence[tuple[Region, bool]], magnifies_second: bool
) -> list[ScaledOperand]:
    """Summarise each operand, and pack those that come with True.

    One launch does whatever has not been done for an earlier product.
    """
    jobs: list[tuple[Region, ScaledOperand]] = []

    def add_job(operand: Region, packs: bool) -> ScaledOperand:
        batch, rows, _ = unique_matrices(operand.layout).shape
        summaries = emitter.lowering.scratch(contiguous(dtypes.uint32, (batch, rows, 1)))
        pieces = pack.allocate_pieces(emitter, operand, dtypes.float16, 2) if packs else operand
        jobs.append((operand, ScaledOperand(summaries, pieces)))
        return jobs[-1][1]

    results = [
        emitter.lowering.derive(
            operand, ("scaled", packs, magnifies_second), partial(add_job, operand, packs)
        )
        for operand, packs in operands
    ]
    if jobs:
        _emit_launch(emitter, jobs, magnifies_second)
    return results


def _emit_launch(
    emitter: ProductEmitter, jobs: Sequence[tuple[Region, ScaledOperand]], magnifies_second: bool
) -> None:
    """Emit one launch, in which each operand has its own range of whole clusters."""
    sharings = [_sharing(x.layout, scaled.pieces != x) for x, scaled in jobs]
    cluster = max(sharing.parts for sharing in sharings)
    structs: list[Value] = []
    targets: list[Region] = []
    blocks = 0
    for (operand, (summaries, pieces)), sharing in zip(jobs, sharings, strict=True):
        packs = pieces != operand
        structs.append(
            pack.operand_struct(
                operand,
                in_row_vectors=has_vectors(unique_matrices(operand.layout), ROWS),
                first_block=blocks,
                team=sharing.team,
                parts=sharing.parts,
                packs=packs,
                summaries=Output(summaries),
                to=Output(pieces) if packs else Null(dtypes.float16),
            )
        )
        blocks += round_up(sharing.blocks, cluster)
        targets += [summaries, pieces] if packs else [summaries]
    has_mn_major = any(is_mn_major(unique_matrices(operand.layout)) for operand, _ in jobs)
    config: Config = {
        "Element": dtypes.float32,
        "JOBS": len(jobs),
        "THREADS": THREADS,
        "RUNS_AT_ONCE": RUNS_AT_ONCE,
        "BLOCKS_PER_SM": MN_MAJOR_BLOCKS_PER_SM if has_mn_major else BLOCKS_PER_SM,
        "HAS_MN_MAJOR": has_mn_major,
        "MOST_ROWS": THREADS // SMALLEST_TEAM * RUNS_AT_ONCE,
        "CLUSTER": cluster,
        "MAGNIFIES_SECOND": magnifies_second,
    }
    call = kernel_call(
        "gemm_scale", "gemm/scale.cu", config, {"jobs": structs}, blocks=blocks, block=THREADS
    )
    emitter.emit_call(call, [operand for operand, _ in jobs], targets)


@lru_cache(maxsize=64)
def _sharing(operand: Layout, packs: bool) -> RowSharing:
    """Give each row enough threads to hold it in registers, if a block or a cluster allows."""
    operand = unique_matrices(operand)
    batch, rows, k = operand.shape
    if not is_mn_major(operand):
        per_thread = pack.RUN * RUNS_AT_ONCE
        team = min(power_of_two_above(ceil_div(k, per_thread)), THREADS)
        return RowSharing(team, 1, team * per_thread, ceil_div(batch * rows * team, THREADS))
    wanted = max(power_of_two_above(ceil_div(k, pack.RUN)), SMALLEST_TEAM)
    team = min(wanted, LARGEST_TEAM)
    parts = min(wanted // team, MOST_PARTS)
    tiles = batch * ceil_div(rows, THREADS // team * RUNS_AT_ONCE)
    # A row that is not packed is read once whatever its rounds, so it needs no more blocks than it
    # takes to fill the GPU.
    while parts > 1 and not packs and tiles * parts > ENOUGH_BLOCKS:
        parts //= 2
    return RowSharing(team, parts, team * parts * pack.RUN, tiles * parts)
