"""Rewrites operands as aligned 16-bit pieces, once for all the products that read them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from cuelist.engine import dtypes
from cuelist.engine.ir.launch import Word
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, contiguous, round_up
from cuelist.ops.codegen.kernel_source import kernel_call, kernel_source
from cuelist.ops.gemm import rates
from cuelist.ops.gemm.problem import K, Problem, distinct, has_vectors, is_turned

if TYPE_CHECKING:
    from cuelist.ops.gemm.cuda import Job

THREADS = 256
RUN, TURNED_ROWS, TURNED_K = 8, 32, 64  # as in kernels_cu/gemm/pack.cu

# Fitted.
START = 1.41
UNALIGNED_SLOWDOWN = 1.41


def microseconds(operands: Sequence[Layout], problem: Problem, target: Target) -> float:
    if not operands:
        return 0.0
    # A turned operand is read along its rows, which is as quick as reading vectors.
    elements = problem.siblings * sum(
        distinct(x).size * (1 if has_vectors(x, K) or is_turned(x) else UNALIGNED_SLOWDOWN)
        for x in operands
    )
    return START + rates.streaming(elements * (problem.dtype.itemsize + 2 * problem.pieces), target)


def pack(job: Job, operands: Sequence[Region]) -> list[Region]:
    """Each operand as [batch * pieces, rows, K]. A batch that repeats one matrix is packed once."""
    pieces, dtype = job.problem.pieces, job.problem.dtype
    sources: list[Region] = []
    targets: list[Region] = []

    def schedule(operand: Region) -> Region:
        batch, rows, k = distinct(operand.layout).shape
        padded = (batch * pieces, rows, round_up(k, 64 if k > 32 else RUN))
        layout = contiguous(dtype if dtype.itemsize == 2 else dtypes.bfloat16, padded)
        sources.append(operand)
        targets.append(job.lowering.scratch(layout))
        return Region(targets[-1].slot, layout.narrow(K, 0, k))

    packed = [
        job.lowering.derive(operand, pieces, partial(schedule, operand)) for operand in operands
    ]
    if sources:
        words: list[Word] = []
        blocks = 0
        for source, target in zip(sources, targets, strict=True):
            layout = distinct(source.layout)
            (batch, rows, k), turned = layout.shape, is_turned(layout)
            words += [
                source,
                *layout.strides,
                target,
                batch,
                rows,
                k,
                target.layout.shape[K],
                blocks,
            ]
            words += [int(has_vectors(layout, K)), int(turned)]
            if turned:
                blocks += batch * ceil_div(rows, TURNED_ROWS) * ceil_div(k, TURNED_K)
            else:
                blocks += ceil_div(batch * rows * ceil_div(k, RUN), THREADS)
        config: dict[str, int | dtypes.DType] = {
            "Element": dtype,
            "PIECES": pieces,
            "JOBS": len(sources),
            "THREADS": THREADS,
        }
        kernel = kernel_source("gemm_split" if pieces > 1 else "gemm_pack", "gemm/pack.cu", config)
        job.emit_call(kernel_call(kernel, blocks, THREADS, words), sources, targets)
    return packed
