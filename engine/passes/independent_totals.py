"""Fuses the many independent totals with which a program may begin, such as the norms of gradients.

It takes commands. It gives finished groups that run first, and the commands that remain for the
fuser. A *total* reduces inputs of the program to one value, after any element-wise work:

    s1 = sum(square(g1));  s2 = sum(square(g2));  ...

The fuser would search for tilings of each pair of these, in the hope of saving a launch. Here each
large total becomes a nest of its own with no estimate, and small ones of one shape share a nest.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.fusion.heuristics import LAUNCH_BOUND_POINTS
from cuelist.engine.passes.fusion.partial_group import CannotFuse, PartialGroup
from cuelist.engine.passes.independent_updates import is_element_wise
from cuelist.engine.passes.slots import Slots, reader_counts

MIN_TOTALS = 16  # with fewer, the fuser is quick enough
MAX_TOTALS_PER_NEST = 8


def split_off_totals(
    commands: Sequence[Command], slots: Slots
) -> tuple[list[Group], Sequence[Command]]:
    """Return the totals' groups, which must run first, and the other commands."""
    if sum(map(_is_total, commands)) < MIN_TOTALS:
        return [], commands
    totals = _totals_of_inputs(commands, slots)
    # Totals that read the same input may share their loads, which the fuser sees to.
    inputs = [{s for c in total for s, _ in c.reads if slots.is_kept(s)} for total in totals]
    uses = Counter([slot for own in inputs for slot in own])
    totals = [t for t, own in zip(totals, inputs, strict=True) if all(uses[s] == 1 for s in own)]
    if len(totals) < MIN_TOTALS:
        return [], commands
    alike: dict[Hashable, list[list[Command]]] = defaultdict(list)
    for total in totals:
        terms = total[0].reads[0].layout
        is_small = terms.size <= LAUNCH_BOUND_POINTS
        alike[(total[0].operation, terms) if is_small else total[0].position].append(total)
    groups, taken = [], set[int]()
    for equal in alike.values():
        for start in range(0, len(equal), MAX_TOTALS_PER_NEST):
            batch = equal[start : start + MAX_TOTALS_PER_NEST]
            if group := _as_one_nest(batch):
                groups.append(group)
                taken.update([command.writes[0].slot for total in batch for command in total])
    return groups, [c for c in commands if not any(slot in taken for slot, _ in c.writes)]


def _is_total(command: Command) -> bool:
    operation = command.operation
    reduces = isinstance(operation, Fusible) and operation.reduces and not operation.may_fail
    return reduces and command.writes[0].layout.size == 1


def _totals_of_inputs(commands: Sequence[Command], slots: Slots) -> list[list[Command]]:
    """Return each reduction of unchanged inputs, followed by the commands that only it needs."""
    readers = reader_counts(commands, slots)
    chains: dict[int, list[Command]] = {}  # for each temporary that one such command reads
    totals, written = [], set[int]()
    for command in commands:
        operands = {slot for slot, _ in command.reads}
        reads_inputs = all(s in chains or (slots.is_kept(s) and s not in written) for s in operands)
        written.update([slot for slot, _ in command.writes])
        if reads_inputs and (_is_total(command) or is_element_wise(command)):
            result = command.writes[0].slot
            chain = [command, *[earlier for slot in operands for earlier in chains.pop(slot, ())]]
            if _is_total(command) and result in readers:
                totals.append(chain)
            elif readers.get(result) == 1:
                chains[result] = chain
    return totals


def _as_one_nest(totals: Sequence[Sequence[Command]]) -> Group | None:
    group = PartialGroup(totals[0][0])
    try:
        for reduction, *producers in totals:
            group = group.with_stored(reduction, "it is one of many independent totals")
            for producer in producers:
                group = group.with_inlined(producer)
    except CannotFuse:
        return None
    # A gather's load is closed, so whatever computes its table has not been inlined.
    return None if group.closed_loads else group.completed()
