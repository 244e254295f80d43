"""Runs the passes in order: fuse, lower and route, then order and place."""

from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.fusion import fuse
from cuelist.engine.passes.horizontal_fusion import fuse_horizontally
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.passes.ordering import order_and_place


def make_schedule(program: Program, target: Target, *, is_nested: bool = False) -> Schedule:
    groups = fuse_horizontally(fuse(program.commands(), program.kept))
    lowering = Lowering(target, program.kept, groups, is_nested)
    for group in groups:
        lowering.lower(group)
    launches = tuple(lowering.launches)
    order = order_and_place(launches, program.kept)
    used = {region.slot for launch in launches for region in launch.reads + launch.writes}
    bound_slots = tuple(sorted(used - order.offsets.keys()))
    return Schedule(launches, order.follows, bound_slots, order.offsets, order.arena_bytes)
