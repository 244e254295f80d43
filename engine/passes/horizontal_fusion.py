"""Lets independent groups of one form share a launch, which is cheaper than parallel branches."""

from collections.abc import Hashable, Sequence

from attrs import evolve

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import Load
from cuelist.engine.layout import ALIGNMENT
from cuelist.engine.passes.hazards import Hazards


def fuse_horizontally(groups: Sequence[Group]) -> list[Group]:
    limits = [group.lead.operation.horizontal_fusion_limit(group.lead) for group in groups]
    if sum(limit > 1 for limit in limits) < 2:
        return list(groups)
    bundles: list[list[Group]] = []
    latest_of_form: dict[Hashable, int] = {}
    hazards = Hazards()
    for group, limit in zip(groups, limits, strict=True):
        form = _form(group) if limit > 1 else None
        reads, writes = group.reads, group.writes
        number = latest_of_form.get(form, -1)
        must_follow = max(hazards.conflicts(reads, writes), default=-1)
        if number <= must_follow or len(bundles[number]) >= limit:
            number = latest_of_form[form] = len(bundles)
            bundles.append([])
        bundles[number].append(group)
        hazards.add(number, reads, writes)
    return [evolve(first, others=tuple(others)) for first, *others in bundles]


def _form(group: Group) -> Hashable:
    """All that a kernel's source and grid rest on."""
    nest = group.fused.nest
    nodes = [
        Load(_access_form(n.access), n.arguments) if isinstance(n, Load) else n for n in nest.nodes
    ]
    return (
        group.lead.operation,
        tuple(
            [layout._replace(offset=layout.offset % ALIGNMENT) for _, layout in group.lead.reads]
        ),
        tuple(nodes),
        tuple([(_access_form(access), arguments) for access, arguments in nest.stores]),
    )


def _access_form(access: Access) -> Access:
    offset = access.address.offset % (ALIGNMENT // access.dtype.itemsize)
    return access._replace(slot=0, address=access.address._replace(offset=offset))
