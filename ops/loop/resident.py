"""Runs a small loop wholly in one block or one cluster. A barrier costs far less than a launch."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.machine import CLUSTER_BARRIER, GRAPH_LAUNCH, GRAPH_TURN, has_clusters
from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.ir.program import Program
from cuelist.engine.layout import power_of_two_above
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.passes.pipeline import groups_of
from cuelist.ops.codegen.cuda_nest import CudaNest
from cuelist.ops.codegen.kernel_source import kernel_call
from cuelist.ops.codegen.nest_launches import HEADER, stages
from cuelist.ops.codegen.parameters import Struct
from cuelist.ops.codegen.schedules.cost import FITTED
from cuelist.ops.codegen.schedules.search import CLUSTERS
from cuelist.ops.codegen.terms import indented

THREADS = 512
MAX_PHASES, MAX_COMMANDS, MAX_WORDS = 12, 256, 2048


def emit_resident(
    group: Group, lowering: Lowering, body: Program, operands: Mapping[int, Region], goes_on: Region
) -> bool:
    """Emits nothing unless the body is all nests, and this is estimated to be the quicker way."""
    commands = body.commands()
    if lowering.target.is_cpu or len(commands) > MAX_COMMANDS:
        return False
    cluster = max(CLUSTERS) if has_clusters(lowering.target) else 1
    target = evolve(lowering.target, sm_count=cluster, resident_threads=THREADS)
    commands = _in_outer_slots(commands, operands, group.lead.first_scalar, lowering)
    slots = lowering.slots.keeping({region.slot for region in operands.values()})
    groups = groups_of(commands, slots, target)
    if len(groups) > MAX_PHASES or any(g.lead.operation.role is not Role.NEST for g in groups):
        return False
    phases = [stage for g in groups for stage in stages(g.fused, target, lowering.scratch)]
    work = sum(scheduled.microseconds - FITTED.launch_microseconds for _, scheduled, _ in phases)
    if not work + (CLUSTER_BARRIER - GRAPH_LAUNCH) * len(phases) < GRAPH_TURN + len(phases):
        return False

    codes = [CudaNest(f"Phase{n}", bound, s.tiling) for n, (bound, s, _) in enumerate(phases)]
    cluster = min(cluster, power_of_two_above(max(code.blocks for code in codes)))
    sets_condition = [any(r.slot == goes_on.slot for r in bound.writes) for bound, *_ in phases]
    struct = _body(codes, cluster, sets_condition.index(True))
    if len(struct.words()) > MAX_WORDS:
        return False
    call = kernel_call(
        "while_loop",
        "nest/resident.cu",
        {"THREADS": THREADS, "CLUSTER": cluster},
        {"body": struct, "goes_on": goes_on},
        blocks=cluster,
        block=THREADS,
        shared_bytes=max(code.shared_bytes for code in codes),
        header=HEADER,
    )
    place = f"a cluster of {cluster} blocks" if cluster > 1 else "one block"
    lowering.emit(
        group,
        call.source.name,
        call,
        reads=[goes_on, *[region for bound, *_ in phases for region in bound.reads]],
        writes=[region for bound, *_ in phases for region in bound.writes],
        schedule=f"resident in {place}: " + ", then ".join(text for *_, text in phases),
    )
    return True


def _in_outer_slots(
    commands: Sequence[Command],
    operands: Mapping[int, Region],
    first_scalar: int,
    lowering: Lowering,
) -> list[Command]:
    places = {slot: (region.slot, region.layout.offset) for slot, region in operands.items()}

    def moved(region: Region) -> Region:
        if region.slot not in places:
            places[region.slot] = lowering.scratch(region.layout).slot, 0
        slot, offset = places[region.slot]
        return Region(slot, region.layout.shifted(offset))

    return [
        command._replace(
            reads=tuple(map(moved, command.reads)),
            writes=tuple(map(moved, command.writes)),
            first_scalar=first_scalar + command.first_scalar,
        )
        for command in commands
    ]


def _body(codes: Sequence[CudaNest], cluster: int, sets_condition: int) -> Struct:
    """The cluster's blocks share out each phase's blocks. The first runs a phase of one."""
    struct, lines = Struct("Body"), []
    whole = "sync_cluster();" if cluster > 1 else "__syncthreads();"
    for number, code in enumerate(codes):
        struct.members |= {f"phase{number}": code.struct, f"blocks{number}": code.blocks}
        if number == sets_condition and whole not in lines:
            lines.append(whole)  # every thread has read the condition
        loop = f"for (u32 block = blockIdx.x; block < u32(blocks{number}); block += {cluster})"
        lines.append(f"NO_UNROLL {loop} phase{number}.run(block);")
        stays_in_block = number + 1 < len(codes) and code.blocks == codes[number + 1].blocks == 1
        lines.append("__syncthreads();" if stays_in_block else whole)
    method = indented(["DEVICE void turn() const {", *indented(lines), "}"])
    struct.methods = "".join(f"{line}\n" for line in method)
    return struct
