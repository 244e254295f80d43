"""Takes a program's commands, and gives them without those that repeat an earlier one.

In `relu(x @ w) + tanh(x @ w)` the second product goes, and `tanh` reads the first one's result.
Two commands are equal if they apply the same pure operation to values that have not changed in
between. Commands with scalars never are, since a program does not hold its scalars.

Element-wise work is cheaper to repeat than to store, so it stays unless both results would be
stored anyway. It still counts as equal: the second sum of `sum(x * y) / sum(x * y)` goes, which
leaves the second `x * y` dead.
"""

from collections import Counter
from collections.abc import Container, Hashable, Sequence

from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.passes.fusion.fusible import Fusible
from cuelist.engine.passes.fusion.profit import MAX_STORED_BROADCAST_BYTES
from cuelist.engine.passes.values import Slots, live_commands


def merge_equal_commands(
    commands: Sequence[Command], slots: Slots, with_scalars: Container[int]
) -> Sequence[Command]:
    """`with_scalars` has the positions of the commands that take any."""
    equals = _equal_commands(commands, with_scalars)
    if not equals:
        return commands
    in_memory = {s for c in commands if c.operation.role is not Role.NEST for s, _ in c.reads}
    merged: dict[int, int] = {}  # for a slot that goes, the slot that takes its place
    dropped = set()
    for equal in equals:
        stored = [command for command in equal if command.writes[0].slot in in_memory]
        first, *repeats = (stored or equal[:1]) if _is_better_repeated(equal[0]) else equal
        for repeat in repeats:
            pairs = [
                (merged.get(earlier.slot, earlier.slot), later.slot)
                for earlier, later in zip(first.writes, repeat.writes, strict=True)
            ]
            if not any(slots.is_kept(earlier) and slots.is_kept(later) for earlier, later in pairs):
                dropped.add(repeat.position)
                merged.update([pair if slots.is_kept(pair[1]) else pair[::-1] for pair in pairs])

    def renamed(region: Region) -> Region:
        slot = merged.get(region.slot, region.slot)  # a temporary may in turn have become kept
        return Region(merged.get(slot, slot), region.layout)

    remaining = [
        c._replace(reads=tuple(map(renamed, c.reads)), writes=tuple(map(renamed, c.writes)))
        for c in commands
        if c.position not in dropped
    ]
    return live_commands(remaining, slots)


def _equal_commands(
    commands: Sequence[Command], with_scalars: Container[int]
) -> list[list[Command]]:
    """Numbers the contents of each slot, so that equal commands get equal keys."""
    results = _plain_results(commands)
    contents: dict[int, tuple[int, int]] = {}  # the first command to give them, and which result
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
            equal = by_key.setdefault((operation, operands, *[x for _, x in writes]), [])
            equal.append(command)
            position = equal[0].position
        for number, (slot, _) in enumerate(writes):
            contents[slot] = position, number
    return [equal for equal in by_key.values() if len(equal) > 1]


def _plain_results(commands: Sequence[Command]) -> set[int]:
    """The slots that one command fills, and in which nothing else is read, earlier or later."""
    writers = Counter([slot for command in commands for slot, _ in command.writes])
    filled: dict[int, tuple[int, int]] = {}
    others = set()
    for command in commands:
        for slot, layout in command.reads:
            if writers[slot] == 1:
                (low, high), (start, end) = layout.span, filled.get(slot, (0, 0))
                if low < start or high > end:
                    others.add(slot)
        for slot, layout in command.writes:
            low, high = layout.span
            if writers[slot] == 1 and high - low == layout.nbytes:
                filled[slot] = low, high
    return filled.keys() - others


def _is_better_repeated(command: Command) -> bool:
    """Sharing could make the fuser store it, which is slow if it is element-wise or vast."""
    is_vast = command.writes[0].layout.nbytes > MAX_STORED_BROADCAST_BYTES
    return isinstance(command.operation, Fusible) and (is_vast or not command.operation.reduces)
