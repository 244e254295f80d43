"""Three small passes that run before fusion. Each takes commands and gives commands."""

from collections import defaultdict
from collections.abc import Sequence

from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.slots import Slots, reader_counts

MAX_PROLOGUE_READERS = 3  # each of them repeats the producer's work


def live_commands(commands: Sequence[Command], slots: Slots) -> list[Command]:
    """Return the commands that have an effect or a needed result. The others are dead code."""
    live, read = [], set[int]()
    for command in reversed(commands):
        # A command that writes nothing is there for another effect, such as printing.
        has_effect = not command.writes or command.operation.may_fail
        if has_effect or any(s in read or slots.is_kept(s) for s, _ in command.writes):
            read.update([region.slot for region in command.reads])
            live.append(command)
    return live[::-1]


def fuse_prologues(commands: Sequence[Command], slots: Slots) -> list[Command]:
    """Remove each command whose readers can all do its work themselves (see `Operation.absorb`).

    For a single row `x` and `h = rms_norm(x)`, the products `h @ wq` and `h @ wk` each read `x` and
    normalise it, and the norm's own command is removed. The result must be each reader's first
    operand.
    """
    readers, result = reader_counts(commands, slots), dict(enumerate(commands))
    last_writer: dict[int, int] = {}
    # For a slot, the readers that can absorb its producer: their numbers and their new commands.
    absorbing: dict[int, dict[int, Command]] = defaultdict(dict)
    for number, command in enumerate(commands):
        first, *others = [slot for slot, _ in command.reads] or [-1]
        if first in readers and first in last_writer and first not in others:
            producer = result[made_at := last_writer[first]]
            merged = command.operation.absorb(command, producer)
            # The producer's work moves down to here, so its inputs must not have changed since.
            if merged and all(last_writer.get(slot, -1) < made_at for slot, _ in producer.reads):
                absorbing[first][number] = merged
                if len(absorbing[first]) == readers[first] <= MAX_PROLOGUE_READERS:
                    result |= absorbing[first]
                    del result[made_at]
        last_writer.update([(slot, number) for slot, _ in command.writes])
    return list(result.values())


def decompose(commands: Sequence[Command], slots: Slots, target: Target) -> list[Command]:
    """Replace each compound operation by its parts, as a softmax by max, exp, sum and so on."""
    return [part for c in commands for part in c.operation.decompose(c, target, slots.scratch)]
