"""Lets independent groups of one form share a launch, which is cheaper than parallel branches."""

from collections.abc import Hashable, Sequence

from attrs import evolve

from cuelist.engine.ir.formula import Group, Load, Node, Term
from cuelist.engine.ir.operation import Region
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
    formula = group.formula
    return (
        group.lead.operation,
        tuple(map(_region_form, group.lead.reads)),
        tuple(map(_node_form, formula.nodes)),
        tuple((_region_form(region), node) for region, node in formula.stores),
    )


def _region_form(region: Region) -> Hashable:
    return region.layout._replace(offset=region.layout.offset % ALIGNMENT)


def _node_form(node: Node) -> Hashable:
    if isinstance(node, Load):
        return _region_form(node.region)
    if isinstance(node, Term):
        return node.operation, node.arguments, node.table and _region_form(node.table)
    return node
