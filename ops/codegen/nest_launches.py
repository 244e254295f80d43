"""Schedules a nest, and makes its kernels."""

from collections.abc import Callable, Iterator

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import KernelCall
from cuelist.engine.ir.machine import REGISTERS_PER_SM
from cuelist.engine.ir.nest import BoundNest, Nest
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.cuda_nest import CudaNest
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Struct
from cuelist.ops.codegen.schedules.by_class import best_schedule
from cuelist.ops.codegen.schedules.peeling import quickest_parts
from cuelist.ops.codegen.schedules.search import Scheduled
from cuelist.ops.codegen.schedules.split import split_nest
from cuelist.ops.codegen.schedules.tiling import Walk
from cuelist.ops.codegen.terms import indented

HEADER = "nest/nest.cuh"
MOST_BLOCKS_PER_SM = 16  # that every GPU allows


def stages(
    bound: BoundNest, target: Target, scratch: Callable[[Layout], Region]
) -> Iterator[tuple[BoundNest, Scheduled, str]]:
    """The nest with its schedule and that in words; or each part, if it is peeled or split."""
    if parts := quickest_parts(bound.nest, target)[1]:
        for number, part in enumerate(reversed(parts)):
            scheduled = best_schedule(part.nest, target)
            description = (
                f"{'border' if number else 'interior'}, {scheduled.tiling.describe(frozenset())}"
            )
            yield part.rebound(bound.slots, bound.scalars), scheduled, description
        return
    scheduled = best_schedule(bound.nest, target)
    reduced = frozenset([axis for node in bound.nest.reductions.values() for axis in node.axes])
    description = scheduled.tiling.describe(reduced)
    if scheduled.tiling.split is None:
        yield bound, scheduled, description
    else:
        first, tiling, rest = split_nest(bound, scheduled.tiling, scratch)
        yield first, scheduled._replace(tiling=tiling), description
        yield from stages(rest, target, scratch)


def emit_nest(group: Group, lowering: Lowering, name: str, flops: int) -> None:
    is_product = _holds_product(group.fused.nest)
    for number, (bound, scheduled, description) in enumerate(
        stages(group.fused, lowering.target, lowering.scratch)
    ):
        call = nest_call(name.replace("reduce", "finish", 1) if number else name, bound, scheduled)
        estimate = f"estimated at {scheduled.microseconds:.3g} us"
        lowering.emit(
            group,
            call.source.name,
            call,
            reads=bound.reads,
            writes=bound.writes,
            route="nest" * is_product,
            reason=f"tensor cores suit this shape badly; {estimate}" * is_product,
            flops=0 if number else flops,
            schedule=description,
            microseconds=scheduled.microseconds,
        )


def emit_siblings(group: Group, lowering: Lowering, name: str, flops: int) -> None:
    """All the stages of all the group's members, as one launch."""
    parts = [
        stage for m in group.members for stage in stages(m.fused, lowering.target, lowering.scratch)
    ]
    struct, blocks, lines = Struct("Siblings"), 0, []
    for number, (bound, scheduled, _) in enumerate(parts):
        code = CudaNest(f"Nest{number}", bound, scheduled.tiling)
        struct.members |= {f"nest{number}": code.struct, f"blocks{number}": code.blocks}
        blocks += code.blocks
        lines += [
            f"if (block < blocks{number}) {{",
            f"  if (threadIdx.x < {scheduled.tiling.threads}) nest{number}.run(block);",
            "  return;",
            "}",
            f"block -= blocks{number};",
        ]
    lines = ["DEVICE void run(u32 block) const {", *indented(lines[:-1]), "}"]
    struct.methods = "".join(f"{line}\n" for line in indented(lines))
    threads = max(scheduled.tiling.threads for _, scheduled, _ in parts)
    call = kernel_call(
        name,
        "nest/siblings.cu",
        {"THREADS": threads},
        {"siblings": struct},
        blocks=blocks,
        block=threads,
        header=HEADER,
    )
    schedule = ", beside ".join(description for *_, description in parts)
    lowering.emit(group, name, call, flops=flops, schedule=schedule)


def nest_call(name: str, bound: BoundNest, scheduled: Scheduled) -> KernelCall:
    tiling, registers = scheduled.tiling, scheduled.registers
    code = CudaNest("Nest", bound, tiling)
    # Left alone, the compiler takes registers freely for a long row, and too few blocks then fit to
    # overlap their loads with the others' stores. Elsewhere a bound would only risk spills.
    room = REGISTERS_PER_SM // (tiling.threads * max(registers, 64))
    holds_row = any(
        d.walk is Walk.HELD and d.lanes > 1 and d.per_thread > 16 for d in tiling.dimensions
    )
    blocks_per_sm = min(room, MOST_BLOCKS_PER_SM) if holds_row and not tiling.looped else 0
    config: Config = {
        "THREADS": tiling.threads,
        "BLOCKS_PER_SM": blocks_per_sm,
        "CLUSTER": tiling.cluster,
    }
    return kernel_call(
        name,
        "nest/single.cu",
        config,
        {"nest": code.struct},
        blocks=code.blocks,
        block=tiling.threads,
        shared_bytes=code.shared_bytes,
        header=HEADER,
    )


def _holds_product(nest: Nest) -> bool:
    return any(node.combiner == "dot" for node in nest.reductions.values())
