"""Softmax and the norms on a GPU: each row is read once, reduced, and written once."""

from collections.abc import Sequence

from cuelist.engine import dtypes
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import KernelCall, ScalarWord
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, power_of_two_above, round_up
from cuelist.ops.codegen.cuda_formula import CudaFormula, is_vector_aligned
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Struct, Value
from cuelist.ops.rows.function import KINDS, RowFunction

MIN_THREADS, MAX_THREADS = 128, 512
VECTORS_PER_LANE = 8
MAX_CLUSTER = 8


def row_config(function: RowFunction) -> Config:
    kind = KINDS.index(function.kind)
    return {"ROW_KIND": kind, "HAS_WEIGHT": function.has_weight, "HAS_BIAS": function.has_bias}


def row_parameters(
    function: RowFunction, command: Command, coefficients: Sequence[Region]
) -> Struct:
    """For struct RowFunction in kernels_cu/common/row_function.cuh."""
    struct = Struct("RowParameters")
    if function.has_weight:
        struct.members["weight"] = coefficients[0]
    if function.has_bias:
        struct.members["bias"] = coefficients[-1]
    wide = dtypes.arithmetic_type(command.reads[0].layout.dtype)
    struct.members["eps"] = (
        0 if function.kind == "softmax" else ScalarWord(command.first_scalar, wide)
    )
    return struct


def rows_call(function: RowFunction, group: Group, name: str, target: Target) -> KernelCall:
    command = group.lead
    x = command.reads[0]
    (rows, length), itemsize = x.layout.shape, x.layout.dtype.itemsize
    code, width = CudaFormula.over_grid(group.formula, (rows, length)), 16 // itemsize
    in_vectors = code.allows_vectors(width) and all(
        is_vector_aligned(layout, layout.strides[:-1] * (rows > 1), width)
        for _, layout in command.reads
    )
    # Three blocks fit on an SM, so some load while others store.
    room = (target.shared_bytes // 3 - 2048) // itemsize
    cluster = 1
    if target.capability == 90:
        cluster = min(MAX_CLUSTER, power_of_two_above(ceil_div(length, room)))
    share = round_up(ceil_div(length, cluster), 8 * width if cluster > 1 else width)
    # With few rows, more threads to a row shorten the one chain of waits that there is.
    per_lane = width * (VECTORS_PER_LANE if rows >= target.sm_count else 1)
    lanes = min(MAX_THREADS, power_of_two_above(max(length // cluster // per_lane, 1) + 1) // 2)
    lanes = max(lanes, min(8, power_of_two_above(length // width)))
    rows_per_block = max(1, MIN_THREADS // lanes)
    cached = min(share, room // rows_per_block // width * width)
    config: Config = {
        "Element": x.layout.dtype,
        "MAX_THREADS": MAX_THREADS,
        "CLUSTER": cluster,
        "OVERFLOWS": cached < min(share, length),
    }
    parameters: dict[str, Value] = {
        "formula": code.struct,
        "x": x,
        "function": row_parameters(function, command, command.reads[1:]),
        "row_stride": x.layout.strides[0],
        "rows": rows,
        "length": length,
        "share": share,
        "cached": cached,
        "in_vectors": in_vectors,
    }
    return kernel_call(
        name,
        "reduce/rows.cu",
        config | row_config(function),
        parameters,
        blocks=cluster * ceil_div(rows, rows_per_block),
        block=(lanes, rows_per_block),
        shared_bytes=rows_per_block * cached * itemsize,
    )
