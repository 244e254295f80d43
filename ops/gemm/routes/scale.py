"""The launch before a scaled product: it summarises the operands' rows, and splits those asked."""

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
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import K, Problem, distinct, has_vectors, is_mn_major
from cuelist.ops.gemm.rates import Rates
from cuelist.ops.gemm.routes import pack

THREADS, BLOCKS_PER_SM, RUNS_AT_ONCE = 256, 4, 4
MN_MAJOR_ROWS = 8  # the fewest to a block that fill a sector of 32 bytes


class Scaled(NamedTuple):
    """An operand that is not packed stands for its pieces."""

    summaries: Region
    pieces: Region


def microseconds(packs: Sequence[bool], problem: Problem, target: Target, rates: Rates) -> float:
    moved = slowest_row = 0.0
    for x, sharers, is_packed in zip((problem.a, problem.b), problem.sharers, packs, strict=True):
        slowdown = 1 if is_mn_major(x) or has_vectors(x, K) else rates.pack_unaligned_slowdown
        each = rates.scale_packed_bytes if is_packed else rates.scale_read_bytes
        slowdown *= rates.scale_mn_major_slowdown if is_mn_major(x) else 1
        per_round = _team(x) * pack.RUN * RUNS_AT_ONCE
        rounds = ceil_div(problem.k, per_round)
        each += rates.scale_idle_bytes * (rounds * per_round / problem.k - 1)
        moved += problem.products * distinct(x).size * each * slowdown / sharers
        rounds *= 1 + is_packed
        slowest_row = max(slowest_row, rounds * rates.scale_round / sharers)
    start = rates.scale_start / min(problem.sharers)
    return start + max(rates.streaming(moved, target), slowest_row)


def scale(job: Job, operands: Sequence[tuple[Region, bool]]) -> list[Scaled]:
    """Each operand comes with whether to pack it."""
    jobs: list[Value] = []
    sources: list[Region] = []
    targets: list[Region] = []
    blocks = 0

    def schedule(operand: Region, packs: bool) -> Scaled:
        nonlocal blocks
        (batch, rows, _), team = distinct(operand.layout).shape, _team(operand.layout)
        summaries = job.lowering.scratch(contiguous(dtypes.uint32, (batch, rows, 1)))
        pieces = pack.room_for_pieces(job, operand, dtypes.float16, 2) if packs else operand
        jobs.append(
            pack.job_struct(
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
        return Scaled(summaries, pieces)

    results = [
        job.lowering.derive(operand, ("scaled", packs), partial(schedule, operand, packs))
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
        job.emit_call(call, sources, targets)
    return results


def _team(operand: Layout) -> int:
    """How many threads share a row: enough to hold it in registers, if a block has so many."""
    wanted = 1 << (ceil_div(operand.shape[K], pack.RUN * RUNS_AT_ONCE) - 1).bit_length()
    return min(wanted, THREADS // MN_MAJOR_ROWS if is_mn_major(operand) else THREADS)
