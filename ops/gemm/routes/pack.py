"""Rewrites operands as aligned 16-bit pieces, once for all the products that read them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, contiguous, round_up
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Output, Struct, Value
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import K, Problem, distinct, has_vectors, is_mn_major
from cuelist.ops.gemm.rates import Rates

THREADS = 256
RUN, MN_MAJOR_ROWS, MN_MAJOR_K = 8, 32, 64  # as in kernels_cu/gemm/pack.cu


def microseconds(packs: Sequence[bool], problem: Problem, target: Target, rates: Rates) -> float:
    """This product's share of packing A, B, both or neither."""
    packed = list(compress(zip((problem.a, problem.b), problem.sharers, strict=True), packs))
    if not packed:
        return 0.0
    # An MN-major operand is read along its rows, which is as quick as reading vectors.
    elements = problem.products * sum(
        distinct(x).size
        * (1 if has_vectors(x, K) or is_mn_major(x) else rates.pack_unaligned_slowdown)
        / sharers
        for x, sharers in packed
    )
    start = rates.pack_start / min(sharers for _, sharers in packed)
    moved = elements * (problem.dtype.itemsize + 2 * problem.pieces)
    return start + rates.streaming(moved, target) * rates.pack_slowdown


def pack(job: Job, operands: Sequence[Region]) -> list[Region]:
    """Each operand as [batch * pieces, rows, pitch]. A batch of one repeated matrix counts once."""
    pieces, dtype = job.problem.pieces, job.problem.dtype
    sources: list[Region] = []
    targets: list[Region] = []

    def schedule(operand: Region) -> Region:
        piece = dtype if dtype in dtypes.HALF_FLOATS else dtypes.bfloat16
        sources.append(operand)
        targets.append(room_for_pieces(job, operand, piece, pieces))
        return targets[-1]

    packed = [
        job.lowering.derive(operand, pieces, partial(schedule, operand)) for operand in operands
    ]
    if sources:
        jobs: list[Value] = []
        blocks = 0
        for source, target in zip(sources, targets, strict=True):
            jobs.append(job_struct(source, first_block=blocks, to=Output(target)))
            batch, rows, k = distinct(source.layout).shape
            if is_mn_major(source.layout):
                blocks += batch * ceil_div(rows, MN_MAJOR_ROWS) * ceil_div(k, MN_MAJOR_K)
            else:
                blocks += ceil_div(batch * rows * _pitch(k) // RUN, THREADS)
        config: Config = {
            "Element": dtype,
            "PIECES": pieces,
            "JOBS": len(sources),
            "THREADS": THREADS,
        }
        name = "gemm_split" if pieces > 1 else "gemm_pack"
        call = kernel_call(
            name, "gemm/pack.cu", config, {"jobs": jobs}, blocks=blocks, block=THREADS
        )
        job.emit_call(call, sources, targets)
    return packed


def room_for_pieces(job: Job, operand: Region, piece: DType, pieces: int) -> Region:
    batch, rows, k = distinct(operand.layout).shape
    return job.lowering.scratch(contiguous(piece, (batch * pieces, rows, _pitch(k))))


def job_struct(source: Region, **more: Value) -> Struct:
    """For kernels_cu/gemm/runs.cuh."""
    layout = distinct(source.layout)
    (batch, rows, k), (batch_stride, row_stride, k_stride) = layout.shape, layout.strides
    return Struct(
        "Job",
        data=source,
        batch_stride=batch_stride,
        row_stride=row_stride,
        k_stride=k_stride,
        batch=batch,
        rows=rows,
        k=k,
        pitch=_pitch(k),
        in_vectors=has_vectors(layout, K),
        is_mn_major=is_mn_major(layout),
        **more,
    )


def _pitch(k: int) -> int:
    return round_up(k, 64 if k > 32 else RUN)
