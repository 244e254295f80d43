"""Lets independent groups share a launch, which is cheaper than parallel branches."""

from collections.abc import Hashable, Sequence

from attrs import evolve

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import Load
from cuelist.engine.ir.operation import Role
from cuelist.engine.layout import ALIGNMENT
from cuelist.engine.passes.hazards import Hazards

MAX_SIBLINGS = 4


def fuse_horizontally(groups: Sequence[Group]) -> list[Group]:
    return _join_siblings(_join_equal_forms(groups))


def _join_siblings(groups: Sequence[Group]) -> list[Group]:
    """Pointwise nests in a row that read one buffer, such as the parts of a fused projection."""
    joined: list[Group] = []
    for group in groups:
        if joined and _are_siblings(first := joined[-1], group):
            joined[-1] = evolve(first, others=(*first.others, group))
        else:
            joined.append(group)
    return joined


def _are_siblings(first: Group, group: Group) -> bool:
    if len(first.members) == MAX_SIBLINGS or not _is_pointwise(first) or not _is_pointwise(group):
        return False
    tables = {slot for slot, layout in first.reads if layout.size > 1}
    if not any(slot in tables for slot, _ in group.reads):
        return False
    hazards = Hazards()
    for member in first.members:
        hazards.add(0, member.reads, member.writes)
    return not hazards.conflicts(group.reads, group.writes)


def _is_pointwise(group: Group) -> bool:
    """Such a nest has no barrier, so its blocks may have threads to spare."""
    nest = group.fused.nest
    return group.lead.operation.role is Role.NEST and not nest.reductions and not nest.updated


def _join_equal_forms(groups: Sequence[Group]) -> list[Group]:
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
    return [evolve(first, others=tuple(others)) if others else first for first, *others in bundles]


def _form(group: Group) -> Hashable:
    """All that a kernel's source and grid rest on."""
    nest = group.fused.nest
    nodes = [
        (_access_form(n.access), n.arguments) if isinstance(n, Load) else n for n in nest.nodes
    ]
    return (
        group.lead.operation,
        tuple([(*layout[:3], layout.offset % ALIGNMENT) for _, layout in group.lead.reads]),
        tuple(nodes),
        tuple([(_access_form(access), arguments) for access, arguments in nest.stores]),
    )


def _access_form(access: Access) -> Hashable:
    _, dtype, (offset, steps), box, table = access
    return dtype, offset % (ALIGNMENT // dtype.itemsize), steps, box, table
