"""Common subexpression elimination: takes commands, and gives them without those that repeat one.

In `relu(x @ w) + tanh(x @ w)` the second product is removed, and `tanh` reads the first one's
result. Two commands are equal if they apply the same pure operation to values that have not changed
in between. Commands with scalars never are, since the values of scalars are not known until launch.

Element-wise work is cheaper to repeat than to store, so a repeat of it stays unless both results
would be stored anyway. It still counts as equal: the second sum of `sum(x * y) / sum(x * y)` is
removed, which leaves the second `x * y` dead.

Commands on different sides of a fence are never equal. `checkpoint` computes values again so that
they need not stay in memory, and puts a fence before that work.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Container, Hashable, Sequence

from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.fusion.profitability import MAX_STORED_BROADCAST_BYTES
from cuelist.engine.passes.simplification import live_commands
from cuelist.engine.passes.slots import Slots


def merge_equal_commands(
    commands: Sequence[Command], slots: Slots, with_scalars: Container[int], fences: Sequence[int]
) -> Sequence[Command]:
    """Remove repeated commands. `with_scalars` and `fences` have positions in the program."""
    equals = _equal_commands(commands, with_scalars, fences)
    if not equals:
        return commands
    read_from_memory = {
        s for c in commands if c.operation.role is not Role.NEST for s, _ in c.reads
    }
    merged: dict[int, int] = {}  # for each slot that is removed, its replacement
    dropped = set()
    for equal in equals:
        first, *repeats = equal
        if _is_better_repeated(first):
            stored_anyway = [c for c in equal if c.writes[0].slot in read_from_memory]
            first, *repeats = stored_anyway or [first]
        for repeat in repeats:
            pairs = [
                (merged.get(earlier.slot, earlier.slot), later.slot)
                for earlier, later in zip(first.writes, repeat.writes, strict=True)
            ]
            if any(slots.is_kept(earlier) and slots.is_kept(later) for earlier, later in pairs):
                continue  # both buffers outlive the run, so both must be written
            dropped.add(repeat.position)
            for earlier, later in pairs:
                if slots.is_kept(later):
                    merged[earlier] = later  # the first command writes to the kept buffer instead
                else:
                    merged[later] = earlier

    def renamed(region: Region) -> Region:
        # Two look-ups, since a slot's replacement may itself have been replaced by a kept slot.
        slot = merged.get(region.slot, region.slot)
        return Region(merged.get(slot, slot), region.layout)

    remaining = [
        c._replace(reads=tuple(map(renamed, c.reads)), writes=tuple(map(renamed, c.writes)))
        for c in commands
        if c.position not in dropped
    ]
    return live_commands(remaining, slots)


def _equal_commands(
    commands: Sequence[Command], with_scalars: Container[int], fences: Sequence[int]
) -> list[list[Command]]:
    """Return the sets of two or more equal commands, each in program order, by value numbering."""
    results = _single_assignment_slots(commands)
    # The value number of each slot's present contents: the position of the first command that
    # computed that value, and which of its results it is.
    contents: dict[int, tuple[int, int]] = {}
    by_key: dict[Hashable, list[Command]] = {}
    for command in commands:
        operation, reads, writes, _, position, _ = command
        if (
            operation.is_pure
            and position not in with_scalars
            and not operation.writes_through_table
            and all(slot in results for slot, _ in writes)
        ):
            operands = tuple([(contents.get(slot, slot), layout) for slot, layout in reads])
            key = operation, bisect(fences, position), operands, *[x for _, x in writes]
            equal = by_key.setdefault(key, [])
            equal.append(command)
            position = equal[0].position
        for number, (slot, _) in enumerate(writes):
            contents[slot] = position, number
    return [equal for equal in by_key.values() if len(equal) > 1]


def _single_assignment_slots(commands: Sequence[Command]) -> set[int]:
    """Return the slots with one dense write, whose reads all come later and lie within it.

    Such a slot holds nothing but one command's result, so it can be renamed.
    """
    writers = Counter([slot for command in commands for slot, _ in command.writes])
    filled: dict[int, tuple[int, int]] = {}
    read_elsewhere = set()
    for command in commands:
        for slot, layout in command.reads:
            if writers[slot] == 1:
                (low, high), (start, end) = layout.span, filled.get(slot, (0, 0))
                if low < start or high > end:
                    read_elsewhere.add(slot)
        for slot, layout in command.writes:
            low, high = layout.span
            if writers[slot] == 1 and high - low == layout.nbytes:
                filled[slot] = low, high
    return filled.keys() - read_elsewhere


def _is_better_repeated(command: Command) -> bool:
    """Return whether the command is better computed twice than shared.

    A shared result has more readers, so the fuser may store it. That is slower than repeating it if
    it is element-wise, or very large.
    """
    is_huge = command.writes[0].layout.nbytes > MAX_STORED_BROADCAST_BYTES
    return isinstance(command.operation, Fusible) and (is_huge or not command.operation.reduces)
