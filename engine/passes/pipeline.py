"""The full planner: takes a program and a target, runs the passes in order, and gives a schedule.

For `softmax(relu(x @ w + b))` the program has four commands. Simplification decomposes the softmax
into element-wise commands and two reductions. Fusion gives two groups: the product, and one nest
with all the rest. Lowering turns each group into launches. Ordering makes the nest wait for the
product, and places the product's result in the arena.
"""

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
from cuelist.engine.passes.hoisting import hoist_last_readers
from cuelist.engine.passes.horizontal_fusion import fuse_horizontally
from cuelist.engine.passes.in_place_updates import update_in_place
from cuelist.engine.passes.independent_totals import split_off_totals
from cuelist.engine.passes.independent_updates import split_off_updates
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.passes.operand_copies import copy_operands
from cuelist.engine.passes.ordering import order_and_place
from cuelist.engine.passes.simplification import decompose, fuse_prologues, live_commands
from cuelist.engine.passes.slots import Slots
from cuelist.engine.passes.snapshots import forward_snapshots


def groups_of(commands: Sequence[Command], slots: Slots, target: Target) -> list[Group]:
    """Simplify and fuse commands. A loop also calls this, for the body of a resident kernel."""
    commands = live_commands(commands, slots)
    # A resident kernel can run only nests, and a product with a prologue never becomes one.
    if not target.resident_threads:
        commands = fuse_prologues(commands, slots)
    commands = decompose(commands, slots, target)
    commands = double_buffer(commands, slots)
    return fuse(commands, slots, target)


def make_schedule(program: Program, target: Target, *, is_nested: bool = False) -> Schedule:
    """Compile a program. Set `is_nested` if it runs as part of other work (see `Lowering`)."""
    with NoCollections():
        return _run_passes(program, target, is_nested)


def _run_passes(program: Program, target: Target, is_nested: bool) -> Schedule:
    kept = set(compress(count(), program.kept))
    slots = Slots(kept, unused=count(len(program.kept)))
    commands: Sequence[Command] = program.commands()
    fences = [command.position for command in commands if command.operation.is_fence]
    if len(commands) > 1:
        steps = [word for word in program.code if isinstance(word, Step)]
        with_scalars = {position for position, step in enumerate(steps) if step.scalar_count}
        commands = forward_snapshots(live_commands(commands, slots), slots)
        commands = update_in_place(commands, slots)
        commands = merge_equal_commands(commands, slots, with_scalars, fences)
        commands = copy_operands(commands, slots, target)
    totals, commands = split_off_totals(commands, slots)
    commands, updates = split_off_updates(commands, slots)
    needed = kept | {slot for group in updates for m in group.members for slot, _ in m.reads}
    fused = groups_of(commands, slots.keeping(needed), target)
    groups = [*totals, *fuse_horizontally(fused, fences), *updates]
    lowering = Lowering(target, slots, groups, is_nested)
    for group in groups:
        lowering.lower(group)
    return order_and_place(hoist_last_readers(lowering.launches, slots), program.kept)
