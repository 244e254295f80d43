"""Fuses the many independent updates with which a program may end, such as an optimiser's step.

It takes commands. It gives those that remain for the fuser, and finished groups that run after
them. An *update* is element-wise work that changes some of the program's inputs in place, and reads
nothing but inputs and single values:

    m[i] = 0.9 * m[i] + g[i];  p[i] = p[i] - rate * m[i]

One pass over memory is always best for that. The fuser cannot know so. For each of hundreds of
parameters it would estimate alternatives, and join unrelated work into kernels that all differ.
Here each update becomes one nest with no estimate, so equal updates share a kernel's source, and
small ones also share a launch.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import prod

from attrs import evolve

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import Nest
from cuelist.engine.ir.operation import Command
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.fusion.heuristics import LAUNCH_BOUND_POINTS, surely_has_a_tiling
from cuelist.engine.passes.fusion.partial_group import CannotFuse, PartialGroup
from cuelist.engine.passes.slots import Slots

MIN_UPDATES = 8  # with fewer, the fuser is quick enough, and may save a launch by joining them
# These bound the code of one launch, and its parameters.
MAX_UPDATES_PER_LAUNCH, MAX_OPERANDS_PER_LAUNCH = 8, 192


def split_off_updates(
    commands: Sequence[Command], slots: Slots
) -> tuple[Sequence[Command], list[Group]]:
    """Return the commands that are no updates, and the updates' groups, which must run last."""
    if sum(slots.is_kept(slot) for c in commands for slot, _ in c.writes) < MIN_UPDATES:
        return commands, []
    writers = Counter([slot for command in commands for slot, _ in command.writes])
    updates = [
        update
        for update in _connected_sets(_movable_to_end(commands))
        if _changes_only_inputs(update, slots, writers)
    ]
    if len(updates) < MIN_UPDATES:
        return commands, []
    _add_private_values(updates, commands, slots, writers)
    fused = [(update, group) for update in updates if (group := _as_one_nest(update, slots))]
    if len(fused) < MIN_UPDATES:
        return commands, []
    taken = {command.position for update, _ in fused for command in update}
    remaining = [command for command in commands if command.position not in taken]
    return remaining, list(_share_launches([group for _, group in fused]))


def is_element_wise(command: Command) -> bool:
    """Return whether each result rests only on the operands' elements at its own index."""
    operation = command.operation
    return (
        isinstance(operation, Fusible)
        and operation.operands_line_up
        and not (operation.reduces or operation.may_fail or operation.writes_through_table)
    )


def _movable_to_end(commands: Sequence[Command]) -> list[Command]:
    """Return the element-wise commands that could all run after the others, the latest first."""
    movable: list[Command] = []
    read_later, written_later = set[int](), set[int]()  # by the commands that stay
    for command in reversed(commands):
        reads, writes = ({slot for slot, _ in x} for x in (command.reads, command.writes))
        is_free = written_later.isdisjoint(reads | writes) and read_later.isdisjoint(writes)
        if is_free and is_element_wise(command) and command.writes[0].layout.size > 1:
            movable.append(command)
        else:
            read_later |= reads
            written_later |= writes
    return movable


def _connected_sets(commands: Sequence[Command]) -> list[list[Command]]:
    """Split commands into sets, none of which touches a slot that another set writes."""
    parents = {command.writes[0].slot: command.writes[0].slot for command in commands}

    def root_of(slot: int) -> int:
        while parents[slot] != slot:
            parents[slot] = parents[parents[slot]]
            slot = parents[slot]
        return slot

    for command in commands:
        for slot, _ in command.reads:
            if slot in parents:
                parents[root_of(slot)] = root_of(command.writes[0].slot)
    by_root = defaultdict(list)
    for command in commands:
        by_root[root_of(command.writes[0].slot)].append(command)
    return list(by_root.values())[::-1]


def _changes_only_inputs(update: Sequence[Command], slots: Slots, writers: Counter[int]) -> bool:
    """Return whether the commands work in place, and no other command makes a matrix for them.

    If one did, the update might be better off in that command's kernel.
    """
    own = Counter([command.writes[0].slot for command in update])
    matrices = {slot for c in update for slot, layout in c.reads if layout.distinct.size > 1}
    works_in_place = any(slots.is_kept(slot) and own[slot] for slot in matrices)
    return works_in_place and all(writers[slot] == own[slot] for slot in matrices)


def _add_private_values(
    updates: Sequence[list[Command]],
    commands: Sequence[Command],
    slots: Slots,
    writers: Counter[int],
) -> None:
    """Append to each update the commands of the single values that only it reads.

    Adam's corrections of bias are such values. Each thread computes them once, which is quicker
    than launches that store them for all the parameters.
    """
    owners = {command.position: n for n, update in enumerate(updates) for command in update}
    readers: dict[int, set[int | None]] = defaultdict(set)  # None for a command of no update
    written_later = set[int]()
    for command in reversed(commands):
        owner = owners.get(command.position)
        if owner is None and is_element_wise(command):
            slot, layout = command.writes[0]
            is_single = layout.size == 1 and writers[slot] == 1 and not slots.is_kept(slot)
            can_move = not any(read in written_later for read, _ in command.reads)
            if is_single and can_move and len(readers[slot]) == 1:
                (owner,) = readers[slot]
                if owner is not None:
                    updates[owner].append(command)
        for slot, _ in command.reads:
            readers[slot].add(owner)
        written_later.update([slot for slot, _ in command.writes])


def _as_one_nest(update: Sequence[Command], slots: Slots) -> Group | None:
    """Return the group of all these commands, or None if they cannot be one pointwise nest."""
    ordered = sorted(update, key=lambda command: -command.position)
    group = PartialGroup(ordered[0])
    try:
        for command in ordered:
            if slots.is_kept(command.writes[0].slot):
                group = group.with_stored(command, "it is still held")
            else:
                group = group.with_inlined(command)
    except CannotFuse:
        return None
    # A gather's load is closed, so whatever computes its table has not been inlined.
    is_whole = group.stores and not group.closed_loads
    return group.completed() if is_whole and surely_has_a_tiling(group) else None


def _share_launches(groups: Sequence[Group]) -> Iterator[Group]:
    """Gather small groups with equal nests, whose blocks therefore have equally many threads."""
    small: dict[Nest, list[Group]] = defaultdict(list)
    for group in groups:
        if prod(group.fused.nest.extents) <= LAUNCH_BOUND_POINTS:
            small[group.fused.nest].append(group)
        else:
            yield group
    for equal in small.values():
        operands = len(equal[0].fused.slots) + len(equal[0].fused.scalars)
        count = max(1, min(MAX_UPDATES_PER_LAUNCH, MAX_OPERANDS_PER_LAUNCH // operands))
        for start in range(0, len(equal), count):
            first, *others = equal[start : start + count]
            yield evolve(first, others=tuple(others))
