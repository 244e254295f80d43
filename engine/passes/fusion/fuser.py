"""The fusion pass: takes a program's commands, and gives groups that each run as one kernel.

The pass goes from the last command to the first. When it comes to a command, all readers of its
result are therefore in groups already, where they appear as loads of that result. What happens next
depends on the command's `Role`:

- Element-wise work or a reduction is *inlined* if possible: its value is computed in place of each
  load, and is never stored.
- Such a command is *stored* instead if its result is needed in memory, or if inlining is illegal or
  slower. It joins a group that can store the result along with its other work, or starts a new one.
- An *anchor*, such as a product, has a kernel of its own. A group that reads its result may become
  its *epilogue*: the element-wise work that the kernel does on each element before storing it.
- An opaque command, such as a sort, is a group by itself.

In this example only `s` outlives the program. Read it from the bottom up, as the pass does:

    p = a @ b       an anchor: group 1 becomes its epilogue, and p is never stored
    t = p * 2       inlined: group 1 is now y = exp(load(p) * 2)
    y = exp(t)      stored, as the sort reads it from memory: group 1 is y = exp(load(t))
    s = sort(y)     opaque: group 0

Groups are numbered as they are made, so **a group with a higher number runs earlier**. A new group
runs before all the others, which is always legal. A command may also join an existing group, as
long as that runs no later than its *first dependent*: the earliest group that reads or overwrites
the command's result, or overwrites one of its inputs.

This module chooses what to try. `PartialGroup` says whether that is legal, and `Profitability`
whether it is quicker.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import prod

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape
from cuelist.engine.passes.fusion.fusible import fusible
from cuelist.engine.passes.fusion.heuristics import LAUNCH_BOUND_POINTS
from cuelist.engine.passes.fusion.partial_group import NO_EPILOGUE, CannotFuse, PartialGroup
from cuelist.engine.passes.fusion.producers import ProducerAnalysis
from cuelist.engine.passes.fusion.profitability import Profitability
from cuelist.engine.passes.hazards import Hazards
from cuelist.engine.passes.slots import Slots

# These two keep the time of the pass linear in the length of the program.
MAX_READERS = 64  # a result that more groups read is stored
MAX_RELATED_GROUPS = 2  # that are tried for a store, besides its first dependent

NO_GROUP = -1  # below every group's number, so it counts as running after all of them


def fuse(commands: Sequence[Command], slots: Slots, target: Target) -> list[Group]:
    """Return the groups, in the order in which they run."""
    fuser = _Fuser(ProducerAnalysis(commands, slots), slots, target)
    for command in reversed(commands):
        fuser.place(command)
    return [
        group.completed() if isinstance(group, PartialGroup) else Group(group)
        for group in reversed(fuser.groups)
    ]


class _Fuser:
    """The groups of the commands placed so far, which are the end of the program.

    A `reason` is a phrase that says why a result must be stored, which `explain` shows to the user.
    An empty one means that it need not be.
    """

    def __init__(self, analysis: ProducerAnalysis, slots: Slots, target: Target) -> None:
        self.groups: list[PartialGroup | Command] = []  # an opaque command is a group by itself
        self._analysis, self._slots = analysis, slots
        self._profitability = Profitability(analysis, target)
        self._hazards = Hazards()  # what each group reads and writes
        # For each slot, the partial groups that may have a load of it.
        self._readers: dict[int, set[int]] = defaultdict(set)
        # The slots whose remaining writers cannot be inlined, with the reason for each.
        self._must_store: dict[int, str] = {}
        # Candidates for a store to join: the earliest group to run that reads a slot, and the
        # group that was last given a result of a shape.
        self._group_with_input: dict[int, int] = {}
        self._group_with_shape: dict[Shape, int] = {}
        # The slots whose values reach a test for ties with no sum in between.
        self._tested_for_ties: set[int] = set()

    def place(self, command: Command) -> None:
        """Put a command into groups, or drop it if it is dead. Later ones are placed already."""
        operation = command.operation
        if operation.role is Role.OPAQUE:
            self._commit(len(self.groups), command, command)
            return

        result = command.writes[0]
        readers = {
            number: group
            for number in self._readers[result.slot]
            if (group := self._partial_group(number)).loads_of(result)
        }
        if self._slots.is_kept(result.slot):
            reason = "it is still held"
        else:
            reason = self._must_store.get(result.slot, "")
        if not reason and not readers:
            if not operation.may_fail:
                return  # it is dead
            reason = "nothing reads it, but it must check its operands"

        if operation.role is Role.TAKES_EPILOGUE:
            self._place_anchor(command, readers, reason)
            return
        if operation.tests_for_ties or result.slot in self._tested_for_ties:
            # Element-wise work gives the same bits in every kernel, but a sum's order depends on
            # the tiling. If it were computed twice, a maximum might not equal any of its terms.
            if fusible(command).rounds_by_order:
                alone = PartialGroup(command).with_stored(command, "it is tested for ties")
                self._commit(len(self.groups), alone, command)
                return
            self._tested_for_ties.update([slot for slot, _ in command.reads])
        reason = reason or self._try_inlining(command, readers)
        if not reason:
            return
        # A large concatenation is stored as one copy for each piece, which can then fuse further.
        if parts := fusible(command).parts_to_store(command):
            self._close_loads(result, reason)
            for part in reversed(parts):
                self.place(part)
        else:
            self._store(command, reason)

    def _try_inlining(self, command: Command, readers: dict[int, PartialGroup]) -> str:
        """Inline the command into all of its readers and return "", or return why not."""
        # Inlining delays the command until its last reader runs, so no group before that one may
        # overwrite its inputs. That reader itself may, since a nest loads before it stores.
        first_overwriter = max(self._hazards.conflicts(command.reads, ()), default=NO_GROUP)
        last_reader = min(readers)
        if first_overwriter > last_reader:
            return "an input changes before it is read"
        try:
            inlined = {number: group.with_inlined(command) for number, group in readers.items()}
        except CannotFuse as refusal:
            return str(refusal)
        dependent = self._first_dependent(command) if len(readers) > 1 else NO_GROUP
        if reason := self._profitability.reason_to_store(command, readers, inlined, dependent):
            return reason
        for number, group in inlined.items():
            self.groups[number] = group
            self._note_reads(number, group, command)
        return ""

    def _store(self, command: Command, reason: str) -> None:
        """Add the command to the first candidate that can store it at a gain, or a new group."""
        for number in self._candidates_to_store(command):
            group = self.groups[number]
            if isinstance(group, PartialGroup) and _shapes_may_fit(group, command):
                with suppress(CannotFuse):
                    joined = group.with_stored(command, reason)
                    if self._profitability.favours_joining(command, group, joined):
                        self._commit(number, joined, command)
                        return
        self._commit(len(self.groups), PartialGroup(command).with_stored(command, reason), command)

    def _candidates_to_store(self, command: Command) -> list[int]:
        """Return the numbers of the groups that might store the command's result, best first.

        The best is its first dependent, which usually reads the result and can then use it straight
        from a register. Next are related groups that run earlier still. One that reads the same
        inputs would share its loads. For a small result any group will do, since the aim is to save
        a launch.
        """
        result, inputs = command.writes[0].layout, self._analysis.of(command).inputs
        related = {self._group_with_input.get(slot, NO_GROUP) for slot, _ in inputs}
        if result.size <= LAUNCH_BOUND_POINTS:
            related.add(self._group_with_shape.get(result.squeeze().shape, NO_GROUP))
            related.add(len(self.groups) - 1)
        dependent = self._first_dependent(command)
        earlier = sorted([number for number in related if number > dependent], reverse=True)
        del earlier[MAX_RELATED_GROUPS:]
        return earlier if dependent == NO_GROUP else [dependent, *earlier]

    def _place_anchor(self, anchor: Command, readers: dict[int, PartialGroup], reason: str) -> None:
        """Make a reader the anchor's epilogue, or else give the anchor a group of its own.

        The anchor moves into its epilogue's group, so only its first dependent can be that.
        """
        dependent, why_alone = self._first_dependent(anchor), NO_EPILOGUE
        if dependent in readers:
            other_readers = "several kernels read it" if len(readers) > 1 else ""
            try:
                joined = readers[dependent].as_epilogue_of(anchor, reason or other_readers)
            except CannotFuse as refusal:
                why_alone = str(refusal)
            else:
                if self._profitability.is_better_apart(
                    anchor, anchor, readers[dependent], stores_result=bool(reason or other_readers)
                ):
                    why_alone = "the work that reads it is quicker in a kernel of its own"
                elif self._profitability.favours_epilogue(joined):
                    self._commit(dependent, joined, anchor)
                    return
        alone = PartialGroup(anchor).as_epilogue_of(anchor, reason or why_alone)
        self._commit(len(self.groups), alone, anchor)

    def _commit(self, number: int, group: PartialGroup | Command, command: Command) -> None:
        """Make `group` the group with this number, now that `command` writes its results there."""
        if number == len(self.groups):
            self.groups.append(group)
        else:
            self.groups[number] = group
        self._hazards.add(number, (), command.writes)
        for region in command.writes:
            self._close_loads(region, "a later write changes part of it", writer=number)
        if isinstance(group, PartialGroup) and command.operation.role is Role.NEST:
            self._note_reads(number, group, command)
            self._group_with_shape[command.writes[0].layout.squeeze().shape] = number
        else:
            # Nothing can be inlined into an operation that has a kernel of its own.
            self._hazards.add(number, command.reads, ())
            for slot, _ in command.reads:
                self._must_store[slot] = f"{command.operation.name} reads it from memory"

    def _note_reads(self, number: int, group: PartialGroup, command: Command) -> None:
        """Record that the group with this number now loads the operands of `command`."""
        self._hazards.add(number, command.reads, ())
        for slot, _ in command.reads:
            if len(self._readers[slot]) < MAX_READERS:
                self._readers[slot].add(number)
            else:
                self._must_store[slot] = "many kernels read it"
        for access in group.closed_loads:
            if access.table:
                self._must_store[access.slot] = "indices on the device pick from it"
        for slot, _ in (*self._analysis.of(command).inputs, *command.reads):
            if number > self._group_with_input.get(slot, NO_GROUP):
                self._group_with_input[slot] = number

    def _close_loads(self, region: Region, reason: str, writer: int = NO_GROUP) -> None:
        """Make all groups but `writer` load `region` from memory, now that it is stored.

        Such a load may reach beyond `region`, to elements that earlier commands write. So those
        must be stored too, for the given reason.
        """
        for number in self._readers[region.slot] - {writer}:
            if self._partial_group(number).close_loads(region):
                self._must_store.setdefault(region.slot, reason)

    def _first_dependent(self, command: Command) -> int:
        """Return the earliest group that has a hazard with the command, or `NO_GROUP`."""
        return max(self._hazards.conflicts(command.reads, command.writes), default=NO_GROUP)

    def _partial_group(self, number: int) -> PartialGroup:
        group = self.groups[number]
        assert isinstance(group, PartialGroup)
        return group


def _shapes_may_fit(group: PartialGroup, command: Command) -> bool:
    """Return False if sizes alone show that `group.with_stored(command)` is not worth trying.

    A result that the group does not read must run over some of the group's axes, or over all of
    them and more, so one size must divide the other. A scatter's target can have any size.
    """
    result, points = command.writes[0], prod(group.extents)
    if points % result.layout.size == 0 or result.layout.size % points == 0:
        return True
    return fusible(command).writes_through_table or bool(group.loads_of(result))
