"""Emits the launch that packs operands, kernels_cu/gemm/pack.cu, and estimates its time.

It takes operands with any strides, and gives scratch copies that are aligned, K-major and 16 bits
wide. A float32 operand of [1, 1000, 700] at precision="fp32" becomes three bfloat16 pieces, [3,
1000, 704]. A 16-bit operand is only copied. An operand is packed once for all the products that
read it, until something writes to it.
"""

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
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import GemmProblem, K, has_vectors, is_mn_major, unique_matrices
from cuelist.ops.gemm.rates import GemmRates

THREADS = 256
# As in the kernel: a thread's values of K, and a block's tile of an MN-major operand.
RUN, MN_MAJOR_ROWS, MN_MAJOR_K = 8, 32, 64


def microseconds(
    packs: Sequence[bool], problem: GemmProblem, target: Target, rates: GemmRates
) -> float:
    """Estimate this product's share of the packing. `packs` says whether A, and B, are packed."""
    packed = list(compress(zip((problem.a, problem.b), problem.readers, strict=True), packs))
    if not packed:
        return 0.0
    # An MN-major operand is read along its rows, which is as quick as reading vectors.
    elements = problem.products * sum(
        unique_matrices(x).size
        * (1 if has_vectors(x, K) or is_mn_major(x) else rates.pack_unaligned_slowdown)
        / readers
        for x, readers in packed
    )
    start = rates.pack_start / min(readers for _, readers in packed)
    moved = elements * (problem.dtype.itemsize + 2 * problem.pieces)
    return start + rates.streaming(moved, target) * rates.pack_slowdown


def pack(emitter: ProductEmitter, operands: Sequence[Region]) -> list[Region]:
    """Return each operand's packed copy, as [batch * pieces, rows, pitch].

    One launch makes all the copies that do not exist yet.
    """
    pieces, dtype = emitter.problem.pieces, emitter.problem.dtype
    sources: list[Region] = []
    copies: list[Region] = []

    def add_copy(operand: Region) -> Region:
        piece = dtype if dtype in dtypes.HALF_FLOATS else dtypes.bfloat16
        sources.append(operand)
        copies.append(allocate_pieces(emitter, operand, piece, pieces))
        return copies[-1]

    packed = [emitter.lowering.derive(x, pieces, partial(add_copy, x)) for x in operands]
    if sources:
        _emit_launch(emitter, sources, copies)
    return packed


def _emit_launch(emitter: ProductEmitter, sources: list[Region], copies: list[Region]) -> None:
    """Emit one launch, in which each operand has its own range of blocks."""
    pieces, dtype = emitter.problem.pieces, emitter.problem.dtype
    jobs: list[Value] = []
    blocks = 0
    for source, copy in zip(sources, copies, strict=True):
        jobs.append(operand_struct(source, first_block=blocks, to=Output(copy)))
        batch, rows, k = unique_matrices(source.layout).shape
        if is_mn_major(source.layout):
            blocks += batch * ceil_div(rows, MN_MAJOR_ROWS) * ceil_div(k, MN_MAJOR_K)
        else:
            blocks += ceil_div(batch * rows * _pitch(k) // RUN, THREADS)
    config: Config = {"Element": dtype, "PIECES": pieces, "JOBS": len(jobs), "THREADS": THREADS}
    name = "gemm_split" if pieces > 1 else "gemm_pack"
    call = kernel_call(name, "gemm/pack.cu", config, {"jobs": jobs}, blocks=blocks, block=THREADS)
    emitter.emit_call(call, sources, copies)


def allocate_pieces(emitter: ProductEmitter, operand: Region, piece: DType, pieces: int) -> Region:
    """Return scratch memory for the operand's pieces. A matrix that a batch repeats counts once."""
    batch, rows, k = unique_matrices(operand.layout).shape
    return emitter.lowering.scratch(contiguous(piece, (batch * pieces, rows, _pitch(k))))


def operand_struct(source: Region, **more: Value) -> Struct:
    """Describe an operand that is to be packed or scaled, as kernels_cu/gemm/runs.cuh reads it."""
    layout = unique_matrices(source.layout)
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
    """Return a packed row's length, which is padded so that TMA's boxes do not cross its end."""
    return round_up(k, 64 if k > 32 else RUN)
