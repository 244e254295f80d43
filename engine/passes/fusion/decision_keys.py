"""Takes a command and the groups that it might join, and gives a cache key for that decision.

The key has all that the estimates depend on, but none of the program's slot numbers or positions.
So the second layer of a network gives the same keys as the first, and the fuser reuses its answers
without building and estimating the same nests again.
"""

from collections.abc import Hashable, Iterable

from cuelist.engine.ir.nest import Load, Node, Term
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.passes.fusion.partial_group import PartialGroup
from cuelist.engine.passes.fusion.producers import ProducerAnalysis


def decision_key(
    command: Command, groups: Iterable[PartialGroup], analysis: ProducerAnalysis
) -> Hashable:
    """Return a key that describes the command, its likely producers, and the groups."""
    slots: dict[int, int] = {}  # numbered in the order in which they are met

    def renumbered(slot: int) -> int:
        return slots.setdefault(slot, len(slots))

    def regions_key(regions: Iterable[Region]) -> Hashable:
        return tuple([(renumbered(slot), layout) for slot, layout in regions])

    def node_key(node: Node) -> Hashable:
        if isinstance(node, Load):
            return renumbered(node.access.slot), node.access[1:], node.arguments
        if isinstance(node, Term) and node.scalars:
            # Scalars are numbered relative to the command's, so that a repeat has the same numbers.
            return node[:3], node.scalars[0] - command.first_scalar
        return node

    def group_key(group: PartialGroup) -> Hashable:
        return (
            tuple(group.extents),
            tuple(map(node_key, group.nodes)),
            tuple(group.replaced.items()),
            tuple(group.open_loads.values()),
            tuple(
                [(renumbered(a.slot), a[1:], arguments) for a, arguments in group.stores.values()]
            ),
            group.anchor and regions_key(group.anchor.reads),
        )

    producers = [
        (c.operation, regions_key(c.reads + c.writes)) for c in analysis.of(command).commands
    ]
    return tuple(producers), tuple(map(group_key, groups)), analysis.anchor_key(slots)
