"""Runs the passes in order: simplify, fuse, lower, then order and place."""

from collections.abc import Sequence
from itertools import compress, count

from cuelist.engine.finalizers import NoCollections
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command, Step
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.common_subexpressions import merge_equal_commands
from cuelist.engine.passes.double_buffering import double_buffer
from cuelist.engine.passes.fusion.fuser import fuse
from cuelist.engine.passes.horizontal_fusion import fuse_horizontally
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.passes.ordering import order_and_place
from cuelist.engine.passes.values import Slots, absorb_feeders, decompose, live_commands


def groups_of(commands: Sequence[Command], slots: Slots, target: Target) -> list[Group]:
    commands = live_commands(commands, slots)
    if not target.resident_threads:  # there, everything must become a nest
        commands = absorb_feeders(commands, slots)
    return fuse(double_buffer(decompose(commands, slots, target), slots), slots, target)


def make_schedule(program: Program, target: Target, *, is_nested: bool = False) -> Schedule:
    with NoCollections():
        return _run_passes(program, target, is_nested)


def _run_passes(program: Program, target: Target, is_nested: bool) -> Schedule:
    slots = Slots(set(compress(count(), program.kept)), count(len(program.kept)))
    commands: Sequence[Command] = program.commands()
    if len(commands) > 1:
        steps = [word for word in program.code if isinstance(word, Step)]
        with_scalars = {position for position, step in enumerate(steps) if step.scalar_count}
        commands = merge_equal_commands(live_commands(commands, slots), slots, with_scalars)
    groups = fuse_horizontally(groups_of(commands, slots, target))
    lowering = Lowering(target, slots, groups, is_nested)
    for group in groups:
        lowering.lower(group)
    launches = tuple(lowering.launches)
    order = order_and_place(launches, program.kept)
    used = {region.slot for launch in launches for region in launch.reads + launch.writes}
    bound_slots = tuple(sorted(used - order.offsets.keys()))
    return Schedule(launches, order.follows, bound_slots, order.offsets, order.arena_bytes)
