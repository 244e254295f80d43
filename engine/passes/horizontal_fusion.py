"""Horizontal fusion: lets independent groups share a launch, which is cheaper than parallel ones.

It takes groups in an order in which they can run. It gives fewer groups, some of which carry others
in `Group.others`. There are two cases:

- Anchors that need the same kernel. `x @ wq`, `x @ wk` and `x @ wv`, with weights of one shape,
  become one launch of three products. A wider one is first cut into pieces of its neighbour's size,
  if its operation allows that.
- Consecutive pointwise nests that read one buffer, here called siblings. `y[:, :64] * 2` and
  `exp(y[:, 64:])` become one kernel, in which each block runs one of the nests.
"""

from bisect import bisect
from collections.abc import Hashable, Sequence

from attrs import evolve

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import Load
from cuelist.engine.ir.operation import Role
from cuelist.engine.layout import ALIGNMENT
from cuelist.engine.passes.hazards import Hazards
from cuelist.engine.passes.lowering import Lowerable

MAX_SIBLINGS = 4


def fuse_horizontally(groups: Sequence[Group], fences: Sequence[int]) -> list[Group]:
    """Merge groups. No anchor moves up past a fence, whose positions are `fences`."""
    return _join_siblings(_join_equal_kernels(_cut_to_match(groups), fences))


def _cut_to_match(groups: Sequence[Group]) -> list[Group]:
    """Cut each anchor into pieces, if those would have the same kernel as a neighbour."""
    result: list[Group] = []
    for number, group in enumerate(groups):
        lead, pieces = group.lead, [group]
        if lead.operation.role is Role.TAKES_EPILOGUE:
            for other in (*groups[max(number - 1, 0) : number], *groups[number + 1 : number + 2]):
                if (other.lead.operation, other.lead.reads[:1]) == (lead.operation, lead.reads[:1]):
                    assert isinstance(lead.operation, Lowerable)
                    cut = list(lead.operation.cut_like(group, other))
                    if cut and all(_signature(piece) == _signature(other) for piece in cut):
                        pieces = cut
        result += pieces
    return result


def _join_siblings(groups: Sequence[Group]) -> list[Group]:
    """Merge each group into the one before it, if they are siblings."""
    joined: list[Group] = []
    for group in groups:
        if joined and _are_siblings(first := joined[-1], group):
            joined[-1] = evolve(first, others=(*first.others, group))
        else:
            joined.append(group)
    return joined


def _are_siblings(first: Group, group: Group) -> bool:
    """Return whether `group` shares an input with `first`, and has no conflict with its members."""
    if len(first.members) == MAX_SIBLINGS or not _is_pointwise(first) or not _is_pointwise(group):
        return False
    inputs = {slot for slot, layout in first.reads if layout.size > 1}
    if not any(slot in inputs for slot, _ in group.reads):
        return False
    hazards = Hazards()
    for member in first.members:
        hazards.add(0, member.reads, member.writes)
    return not hazards.conflicts(group.reads, group.writes)


def _is_pointwise(group: Group) -> bool:
    """Return whether the group is a nest that neither reduces nor updates in place.

    Such a nest has no barrier, so it can run in a block that has more threads than it uses.
    """
    nest = group.fused.nest
    return group.lead.operation.role is Role.NEST and not nest.reductions and not nest.updated


def _join_equal_kernels(groups: Sequence[Group], fences: Sequence[int]) -> list[Group]:
    """Gather groups with equal signatures into bundles, each of which becomes one launch.

    A bundle runs at the place of its first group. So a later group can join it only if all that the
    group depends on is in earlier bundles.
    """
    limits = [group.lead.operation.horizontal_fusion_limit(group.lead) for group in groups]
    if sum(limit > 1 for limit in limits) < 2:
        return list(groups)
    bundles: list[list[Group]] = []
    latest_bundle: dict[Hashable, int] = {}
    hazards = Hazards()
    for group, limit in zip(groups, limits, strict=True):
        signature = (_signature(group), bisect(fences, group.lead.position)) if limit > 1 else None
        reads, writes = group.reads, group.writes
        number = latest_bundle.get(signature, -1)
        must_follow = max(hazards.conflicts(reads, writes), default=-1)
        if number <= must_follow or len(bundles[number]) >= limit:
            number = latest_bundle[signature] = len(bundles)
            bundles.append([])
        bundles[number].append(group)
        hazards.add(number, reads, writes)
    return [evolve(first, others=tuple(others)) if others else first for first, *others in bundles]


def _signature(group: Group) -> Hashable:
    """Return all that the source and the grid of the group's kernel depend on.

    Slots are left out, and of an offset only its alignment counts.
    """
    nest = group.fused.nest
    nodes = [
        (_access_signature(n.access), n.arguments) if isinstance(n, Load) else n for n in nest.nodes
    ]
    return (
        group.lead.operation,
        tuple([(*layout[:3], layout.offset % ALIGNMENT) for _, layout in group.lead.reads]),
        tuple(nodes),
        tuple([(_access_signature(access), arguments) for access, arguments in nest.stores]),
    )


def _access_signature(access: Access) -> Hashable:
    _, dtype, (offset, steps), box, table = access
    return dtype, offset % (ALIGNMENT // dtype.itemsize), steps, box, table
