"""Runs the passes in order: fuse, lower and route, then order and place."""

from attrs import frozen

from cuelist.engine.ir.launch import Launch
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.fusion import fuse
from cuelist.engine.passes.horizontal_fusion import merge_siblings
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.passes.ordering import order_and_place


@frozen(eq=False)
class Schedule:
    """Launches in a valid order, with the edges that any other valid order must keep.

    `bound_slots` get their addresses at launch. The other slots lie at `offsets` in the arena.
    """

    launches: tuple[Launch, ...]
    follows: tuple[tuple[int, ...], ...]
    bound_slots: tuple[int, ...]
    offsets: dict[int, int]
    arena_bytes: int

    def places(self) -> dict[int, tuple[int, int]]:
        """For each slot: which of the addresses given at launch it lies behind, and how far."""
        arena = len(self.bound_slots)
        bound = {slot: (number, 0) for number, slot in enumerate(self.bound_slots)}
        return bound | {slot: (arena, offset) for slot, offset in self.offsets.items()}


def make_schedule(program: Program, target: Target, *, is_nested: bool = False) -> Schedule:
    groups = merge_siblings(fuse(program.commands(), program.kept))
    lowering = Lowering(target, program.kept, groups, is_nested)
    for group in groups:
        group.lead.operation.lower(group, lowering)
    launches = tuple(lowering.launches)
    order = order_and_place(launches, program.kept)
    used = {region.slot for launch in launches for region in launch.reads + launch.writes}
    bound_slots = tuple(sorted(used - order.offsets.keys()))
    return Schedule(launches, order.follows, bound_slots, order.offsets, order.arena_bytes)
