"""Takes a fused group that is a nest, and emits its kernel launches.

Most nests are one launch. A split reduction is two, such as `reduce_sum` and `finish_sum` for the
sum of a long vector. A nest with peeled borders has a launch for each part. The other way round,
several small independent nests can share one launch.
"""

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
from cuelist.ops.codegen.schedules.search import NestSchedule
from cuelist.ops.codegen.schedules.split import split_nest
from cuelist.ops.codegen.schedules.tiling import Placement
from cuelist.ops.codegen.terms import indented

HEADER = "nest/nest.cuh"
MOST_BLOCKS_PER_SM = 16  # the highest launch bound that every supported GPU accepts


def stages(
    bound: BoundNest, target: Target, scratch: Callable[[Layout], Region]
) -> Iterator[tuple[BoundNest, NestSchedule, str]]:
    """Yield each kernel's nest, its schedule, and a description for `plan.explain()`, in order.

    `scratch` allocates the memory through which a split reduction passes its partial results.
    """
    if parts := quickest_parts(bound.nest, target)[1]:
        for number, part in enumerate(reversed(parts)):
            schedule = best_schedule(part.nest, target)
            kind = "border" if number else "interior"
            description = f"{kind}, {schedule.tiling.describe(frozenset())}"
            yield part.rebound(bound.slots, bound.scalars), schedule, description
        return
    schedule = best_schedule(bound.nest, target)
    reduced = frozenset([axis for node in bound.nest.reductions.values() for axis in node.axes])
    description = schedule.tiling.describe(reduced)
    if schedule.tiling.split is None:
        yield bound, schedule, description
    else:
        first, tiling, second = split_nest(bound, schedule.tiling, scratch)
        yield first, schedule._replace(tiling=tiling), description
        yield from stages(second, target, scratch)


def emit_nest(group: Group, lowering: Lowering, name: str, flops: int) -> None:
    """Emit a launch for each stage of the group's nest."""
    is_product = _holds_product(group.fused.nest)
    for number, (bound, schedule, description) in enumerate(
        stages(group.fused, lowering.target, lowering.scratch)
    ):
        call = _nest_call(name.replace("reduce", "finish", 1) if number else name, bound, schedule)
        estimate = f"estimated at {schedule.microseconds:.3g} us"
        lowering.emit(
            group,
            call.source.name,
            call,
            reads=bound.reads,
            writes=bound.writes,
            route="nest" if is_product else "",
            reason=f"tensor cores suit this shape badly; {estimate}" if is_product else "",
            flops=0 if number else flops,
            schedule=description,
            microseconds=schedule.microseconds,
        )


def emit_siblings(group: Group, lowering: Lowering, name: str, flops: int) -> None:
    """Emit one launch for a group of independent nests. Each gets a range of its blocks."""
    parts = [
        stage for m in group.members for stage in stages(m.fused, lowering.target, lowering.scratch)
    ]
    struct, blocks, lines = Struct("Siblings"), 0, []
    for number, (bound, schedule, _) in enumerate(parts):
        code = CudaNest(f"Nest{number}", bound, schedule.tiling)
        struct.members |= {f"nest{number}": code.struct, f"blocks{number}": code.blocks}
        blocks += code.blocks
        lines += [
            f"if (block < blocks{number}) {{",
            f"  if (threadIdx.x < {schedule.tiling.threads}) nest{number}.run(block);",
            "  return;",
            "}",
            f"block -= blocks{number};",
        ]
    lines = ["DEVICE void run(u32 block) const {", *indented(lines[:-1]), "}"]
    struct.methods = "".join(f"{line}\n" for line in indented(lines))
    threads = max(schedule.tiling.threads for _, schedule, _ in parts)
    call = kernel_call(
        name,
        "nest/siblings.cu",
        {"THREADS": threads},
        {"siblings": struct},
        blocks=blocks,
        block=threads,
        header=HEADER,
    )
    descriptions = ", beside ".join(description for *_, description in parts)
    lowering.emit(group, name, call, flops=flops, schedule=descriptions)


def _nest_call(name: str, bound: BoundNest, schedule: NestSchedule) -> KernelCall:
    tiling, registers = schedule.tiling, schedule.registers
    code = CudaNest("Nest", bound, tiling)
    # For a long row in registers, the compiler takes as many registers as it likes. Too few blocks
    # then fit on an SM for one's loads to overlap another's stores, so we set a launch bound. In
    # other kernels a bound would only risk spills, and 0 leaves it unset.
    fitting = REGISTERS_PER_SM // (tiling.threads * max(registers, 64))
    holds_row = any(
        d.placement is Placement.REGISTERS and d.lanes > 1 and d.per_thread > 16
        for d in tiling.dimensions
    )
    blocks_per_sm = min(fitting, MOST_BLOCKS_PER_SM) if holds_row and not tiling.looped else 0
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
