"""Spreads a reduction over a GPU's threads and blocks."""

from math import prod
from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.formula import Formula, Group
from cuelist.engine.layout import ceil_div, contiguous, power_of_two_above
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.cuda_formula import CudaFormula, merged_axes, operand_layouts
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Null, Output, Value

KINDS = ("sum", "mean", "max", "min", "argmax", "argmin")
THREADS = 256
LOADS_IN_FLIGHT = 4  # per thread
BLOCKS_PER_SM = 16
MAX_SERIAL_ADDS = 1024  # by one thread into one float32 total, which bounds its rounding error
STATE_BYTES = 16  # a partial result: a value, and perhaps its index


class Spread(NamedTuple):
    """`lanes` threads of a block, in each of `splits` blocks, share one result."""

    lanes: int
    splits: int
    blocks: int


def emit_reduction(
    group: Group, lowering: Lowering, name: str, kind: str, is_reduced: tuple[bool, ...]
) -> None:
    formula, result = group.formula, group.lead.writes[0]
    kept_axes, reduced_axes, along_reduced = _order_axes(formula, kind, is_reduced)
    kept_shape, kept_strides = merged_axes(formula, kept_axes)
    reduced_shape, reduced_strides = merged_axes(formula, reduced_axes)
    pairs = zip(kept_strides, reduced_strides, strict=True)
    shape = kept_shape + reduced_shape if along_reduced else reduced_shape + kept_shape
    code = CudaFormula(formula, shape, [k + r if along_reduced else r + k for k, r in pairs])

    width = min(code.vector_width, 8 if along_reduced else 4)
    used_width = width if code.allows_vectors(width) else 1
    results, count = prod(kept_shape), prod(reduced_shape)
    if along_reduced:
        spread = _spread(results, count // used_width, THREADS, lowering.target.sm_count)
    else:
        most_lanes = THREADS // min(32, power_of_two_above(results // used_width))
        spread = _spread(results // used_width, count, most_lanes, lowering.target.sm_count)
    block = (spread.lanes, THREADS // spread.lanes)

    config: Config = {
        "KIND": KINDS.index(kind),
        "Total": _total_type(kind, group.lead.reads[0].layout.dtype),
        "Result": result.layout.dtype,
        "THREADS": THREADS,
    }
    mapping = {
        "ALONG_REDUCED": along_reduced,
        "KEPT_RANK": len(kept_shape),
        "WIDTH": width,
        "LOADS_IN_FLIGHT": LOADS_IN_FLIGHT,
    }
    written = result
    if spread.splits > 1:
        written = lowering.scratch(
            contiguous(dtypes.uint8, (results * spread.splits * STATE_BYTES,))
        )
    sizes: dict[str, Value] = {"results": results, "count": count, "splits": spread.splits}
    parameters: dict[str, Value] = {
        "formula": code.struct,
        "shape": list(shape),
        **sizes,
        "in_vectors": used_width > 1,
        "output": Output(result),
        "partials": Output(written) if spread.splits > 1 else Null(dtypes.uint8),
    }
    block = block if along_reduced else block[::-1]
    call = kernel_call(
        name, "reduce/reduce.cu", config | mapping, parameters, blocks=spread.blocks, block=block
    )
    flops = results * count * (1 + len(formula.terms))
    lowering.emit(group, name, call, writes=[written, *formula.writes], flops=flops)

    if spread.splits > 1:
        lanes = min(THREADS, power_of_two_above(ceil_div(spread.splits, LOADS_IN_FLIGHT)))
        name, parameters = (
            f"finish_{kind}",
            {"partials": written, **sizes, "output": Output(result)},
        )
        blocks, block = ceil_div(results * lanes, THREADS), (lanes, THREADS // lanes)
        call = kernel_call(name, "reduce/finish.cu", config, parameters, blocks=blocks, block=block)
        lowering.emit(group, name, call, reads=[written], writes=[result])


def _order_axes(
    formula: Formula, kind: str, is_reduced: tuple[bool, ...]
) -> tuple[list[int], list[int], bool]:
    """The kept axes, the reduced ones, and whether neighbours in memory share a result."""
    kept = [axis for axis, reduced in enumerate(is_reduced) if not reduced]
    reduced = [axis for axis, reduced in enumerate(is_reduced) if reduced]
    layouts = operand_layouts(formula)
    if not layouts or not reduced:
        return kept, reduced, not kept
    largest = max(layouts, key=lambda layout: layout.span[1] - layout.span[0])
    distances = [abs(stride) or 2**63 for stride in largest.strides]
    if not kind.startswith("arg"):
        reduced.sort(key=lambda axis: -distances[axis])
    return kept, reduced, not kept or distances[reduced[-1]] <= distances[kept[-1]]


def _spread(results: int, count: int, most_lanes: int, sm_count: int) -> Spread:
    """`results` and `count` are in units of what a thread loads at once."""
    lanes = min(most_lanes, power_of_two_above(ceil_div(count, LOADS_IN_FLIGHT)))
    blocks, serial = ceil_div(results, THREADS // lanes), ceil_div(count, lanes)
    splits = 1
    if serial > 8 * LOADS_IN_FLIGHT:  # below this, a second launch costs more than it saves
        to_fill_device = min(BLOCKS_PER_SM * sm_count // blocks, serial // (2 * LOADS_IN_FLIGHT))
        splits = max(to_fill_device, ceil_div(serial, MAX_SERIAL_ADDS))
    return Spread(lanes, splits, blocks * splits)


def _total_type(kind: str, dtype: DType) -> DType:
    if dtype in dtypes.FLOATS:
        return dtypes.arithmetic_type(dtype)
    if kind == "mean":
        return dtypes.float64
    return dtypes.int64 if kind == "sum" or dtype == dtypes.int64 else dtypes.int32
