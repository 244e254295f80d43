"""Takes a command and the drafts that it might join, and gives a key for that choice.

The key has no slot numbers and no positions. So the second layer of a network meets the keys of the
first, and the fuser reuses its answers without building and estimating the same nests again.
"""

from collections.abc import Hashable, Iterable

from cuelist.engine.ir.nest import Load, Node, Term
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.passes.fusion.cones import Cones
from cuelist.engine.passes.fusion.draft import Draft


def situation(command: Command, drafts: Iterable[Draft], cones: Cones) -> Hashable:
    slots: dict[int, int] = {}  # numbered in the order in which they are met

    def own(slot: int) -> int:
        return slots.setdefault(slot, len(slots))

    def of_regions(regions: Iterable[Region]) -> Hashable:
        return tuple([(own(slot), layout) for slot, layout in regions])

    def of_node(node: Node) -> Hashable:
        if isinstance(node, Load):
            return own(node.access.slot), node.access[1:], node.arguments
        if isinstance(node, Term) and node.scalars:
            return node[:3], node.scalars[0] - command.first_scalar
        return node

    def of_draft(draft: Draft) -> Hashable:
        return (
            tuple(draft.extents),
            tuple(map(of_node, draft.nodes)),
            tuple(draft.replaced.items()),
            tuple(draft.open_loads.values()),
            tuple([(own(a.slot), a[1:], arguments) for a, arguments in draft.stores.values()]),
            draft.anchor and of_regions(draft.anchor.reads),
        )

    parts = [(c.operation, of_regions(c.reads + c.writes)) for c in cones.of(command).commands]
    return tuple(parts), tuple(map(of_draft, drafts)), cones.anchors_among(slots)
