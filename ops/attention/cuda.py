"""Attention's two routes on a GPU: one query to a head, or tiles of many."""

from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import FailureWord, ScalarWord
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import (
    Layout,
    ceil_div,
    contiguous,
    is_vector_aligned,
    power_of_two_above,
    round_up,
)
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Null, Output, Struct, Value

DECODE_THREADS = 512
RUNS_IN_FLIGHT = 4  # of keys, and of values, for one thread
ROUNDS_PER_BLOCK = 8  # up to this, a second launch to join splits costs more than it saves
TILE_THREADS = 16  # each way
MAX_SUM_BYTES = 32 << 10  # of registers, for a tile's results


def emit_attention(group: Group, lowering: Lowering, causal: bool, flops: int) -> None:
    command = group.lead
    q, k, v, *length = command.reads
    _, heads, queries, key_dim = q.layout.shape
    parameters: dict[str, Value] = {
        "q": _heads(q),
        "k": _heads(k),
        "v": _heads(v),
        "heads": heads,
        "heads_per_key_head": heads // k.layout.shape[1],
        "queries": queries,
        "capacity": k.layout.shape[2],
        "scale": ScalarWord(command.first_scalar, dtypes.arithmetic_type(q.layout.dtype)),
        "result": Output(command.writes[0]),
    }
    if length:
        parameters |= {"length": length[0], "failure": FailureWord()}
    config: Config = {
        "Element": q.layout.dtype,
        "KEY_DIM": key_dim,
        "VALUE_DIM": v.layout.shape[3],
        "HAS_LENGTH": bool(length),
    }
    if queries == 1:
        _emit_decode(group, lowering, config, parameters, flops)
    else:
        _emit_tiles(group, lowering, config | {"CAUSAL": causal}, parameters, flops)


def _emit_decode(
    group: Group, lowering: Lowering, config: Config, parameters: dict[str, Value], flops: int
) -> None:
    q, k, v = layouts = [region.layout for region in group.lead.reads[:3]]
    width = 16 // q.dtype.itemsize
    for layout in layouts:
        steps = [s for n, s in zip(layout.shape[:3], layout.strides, strict=False) if n > 1]
        if layout.shape[3] % width or not is_vector_aligned(layout, steps, width):
            width = 1
    vectors = max(k.shape[3], v.shape[3]) // width
    lanes = min(32, power_of_two_above(vectors))
    at_once = max(1, RUNS_IN_FLIGHT // ceil_div(vectors, lanes))
    heads, rounds = q.shape[0] * q.shape[1], ceil_div(k.shape[2], DECODE_THREADS // lanes * at_once)
    splits = 1
    if rounds > ROUNDS_PER_BLOCK:
        splits = max(1, min(rounds // 2, 4 * lowering.target.sm_count // heads))

    wide = dtypes.arithmetic_type(q.dtype)
    partials = [lowering.scratch(contiguous(wide, (heads, splits, v.shape[3] + 2)))] * (splits > 1)
    parameters |= {"splits": splits, "partials": Output(partials[0]) if partials else Null(wide)}
    mapping = {"THREADS": DECODE_THREADS, "WIDTH": width, "LANES": lanes, "AT_ONCE": at_once}
    name, file = "attention_decode", "attention/decode.cu"
    call = kernel_call(
        name, file, config | mapping, parameters, blocks=heads * splits, block=DECODE_THREADS
    )
    lowering.emit(group, name, call, writes=partials or None, flops=flops)
    if partials:
        name, file = "attention_join", "attention/join.cu"
        call = kernel_call(name, file, config, parameters, blocks=heads, block=128)
        lowering.emit(group, name, call, reads=partials)


def _emit_tiles(
    group: Group, lowering: Lowering, config: Config, parameters: dict[str, Value], flops: int
) -> None:
    q, _, v = (region.layout for region in group.lead.reads[:3])
    batch, heads, queries, _ = q.shape
    row_bytes = v.shape[3] * dtypes.arithmetic_type(q.dtype).itemsize
    fitting = [
        tile
        for tile in (32, 64)
        if tile < 2 * queries
        and _shared_bytes(q, v, tile) <= lowering.target.shared_bytes // 2
        and tile * row_bytes <= MAX_SUM_BYTES
    ]
    tile = max(fitting, default=TILE_THREADS)
    call = kernel_call(
        "attention_tiles",
        "attention/tiles.cu",
        config | {"TILE": tile, "PITCH": _pitch(q, v)},
        parameters,
        blocks=batch * heads * ceil_div(queries, tile),
        block=(TILE_THREADS, TILE_THREADS),
        shared_bytes=_shared_bytes(q, v, tile),
    )
    lowering.emit(group, call.source.name, call, flops=flops)


def _heads(operand: Region) -> Struct:
    batch, head, token, _ = operand.layout.strides
    return Struct("Heads", data=operand, batch_stride=batch, head_stride=head, token_stride=token)


def check_tiles_fit(q: Layout, v: Layout, target: Target) -> None:
    if _shared_bytes(q, v, TILE_THREADS) > target.shared_bytes:
        raise ArgumentError(
            f"This GPU has too little shared memory for several queries with {q.dtype} heads of "
            f"{max(q.shape[-1], v.shape[-1])}."
        )


def _pitch(q: Layout, v: Layout) -> int:
    """A row in shared memory. The excess of 16 bytes spreads rows over the banks."""
    itemsize = dtypes.arithmetic_type(q.dtype).itemsize
    return round_up(max(q.shape[-1], v.shape[-1]), 32) + 16 // itemsize


def _shared_bytes(q: Layout, v: Layout, tile: int) -> int:
    return tile * (2 * _pitch(q, v) + tile + 4) * dtypes.arithmetic_type(q.dtype).itemsize
