"""Emits the launch before a scaled product, kernels_cu/gemm/scale.cu, and estimates its time.

It takes float32 operands, and gives a summary of four bytes for each row, from which the main
kernel decides whether float16 pieces are accurate enough. If asked, it also packs the operand: each
row is scaled by a power of two, and split into two float16 pieces. An operand of [1, 1000, 700]
gives summaries of [1, 1000, 1], and pieces of [2, 1000, 704].
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, contiguous
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import GemmProblem, K, has_vectors, is_mn_major, unique_matrices
from cuelist.ops.gemm.rates import GemmRates
from cuelist.ops.gemm.routes import pack

THREADS, BLOCKS_PER_SM, RUNS_AT_ONCE = 256, 4, 4
MN_MAJOR_ROWS = 8  # a block takes at least this many rows, which fill a sector of 32 bytes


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
        per_round = _threads_per_row(x) * pack.RUN * RUNS_AT_ONCE
        rounds = ceil_div(problem.k, per_round)
        element_bytes = rates.scale_packed_bytes if is_packed else rates.scale_read_bytes
        element_bytes += rates.scale_idle_bytes * (rounds * per_round / problem.k - 1)
        moved += problem.products * unique_matrices(x).size * element_bytes * slowdown / readers
        passes = 2 if is_packed else 1  # a row's scale is known only after the first
        slowest_row = max(slowest_row, passes * rounds * rates.scale_round / readers)
    start = rates.scale_start / min(problem.readers)
    return start + max(rates.streaming(moved, target), slowest_row)


def scale(emitter: ProductEmitter, operands: Sequence[tuple[Region, bool]]) -> list[ScaledOperand]:
    """Summarise each operand, and pack those that come with True.

    One launch does whatever has not been done for an earlier product.
    """
    jobs: list[Value] = []
    sources: list[Region] = []
    targets: list[Region] = []
    blocks = 0

    def add_job(operand: Region, packs: bool) -> ScaledOperand:
        nonlocal blocks
        (batch, rows, _), team = (
            unique_matrices(operand.layout).shape,
            _threads_per_row(operand.layout),
        )
        summaries = emitter.lowering.scratch(contiguous(dtypes.uint32, (batch, rows, 1)))
        pieces = pack.allocate_pieces(emitter, operand, dtypes.float16, 2) if packs else operand
        jobs.append(
            pack.operand_struct(
                operand,
                first_block=blocks,
                team=team,
                packs=packs,
                summaries=Output(summaries),
                to=Output(pieces) if packs else Null(dtypes.float16),
            )
        )
        blocks += ceil_div(batch * rows * team, THREADS)
        sources.append(operand)
        targets.extend([summaries, pieces] if packs else [summaries])
        return ScaledOperand(summaries, pieces)

    results = [
        emitter.lowering.derive(operand, ("scaled", packs), partial(add_job, operand, packs))
        for operand, packs in operands
    ]
    if jobs:
        config: Config = {
            "Element": dtypes.float32,
            "JOBS": len(jobs),
            "THREADS": THREADS,
            "RUNS_AT_ONCE": RUNS_AT_ONCE,
            "BLOCKS_PER_SM": BLOCKS_PER_SM,
        }
        call = kernel_call(
            "gemm_scale", "gemm/scale.cu", config, {"jobs": jobs}, blocks=blocks, block=THREADS
        )
        emitter.emit_call(call, sources, targets)
    return results


def _threads_per_row(operand: Layout) -> int:
    """Return how many threads share a row: enough to hold it in registers, if a block allows."""
    wanted = 1 << (ceil_div(operand.shape[K], pack.RUN * RUNS_AT_ONCE) - 1).bit_length()
    return min(wanted, THREADS // MN_MAJOR_ROWS if is_mn_major(operand) else THREADS)
