"""Takes commands, and gives them with explicit copies of operands that a kernel cannot read as is.

A product on the tensor cores needs rows that are aligned, and otherwise packs a copy for itself.
A copy that is a command is cheaper in two cases. It can fuse with the element-wise work that makes
the operand, and several readers can share it even if some of them transpose it:

    g = exp(z) - y          becomes   t[:, :n] = exp(z) - y      t has padded rows
    dx = g @ w                        dx = t[:, :n] @ w
    dw = g.T @ x                      dw = t[:, :n].T @ x
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from cuelist.engine.ir.operation import Command, OperandCopy, Region, Role
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.slots import Slots


def copy_operands(commands: Sequence[Command], slots: Slots, target: Target) -> Sequence[Command]:
    """Insert those of the copies that operations ask for which can fuse or be shared."""
    # The commands that ask for each copy, by the value that it is a copy of.
    requests: dict[tuple[int, int, Hashable], list[tuple[int, OperandCopy]]] = defaultdict(list)
    last_writer: dict[int, int] = {}
    for number, command in enumerate(commands):
        for copy in command.operation.operand_copies(command, target):
            slot = command.reads[copy.operand].slot
            requests[slot, last_writer.get(slot, -1), copy.source].append((number, copy))
        for slot, _ in command.writes:
            last_writer[slot] = number
    if not requests:
        return commands

    rewritten = [[command] for command in commands]  # each comes after the copies made for it
    for (slot, writer, _), readers in requests.items():
        may_fuse = writer >= 0 and commands[writer].operation.role is Role.NEST
        if not may_fuse and len({copy.view for _, copy in readers}) == 1:
            continue  # the readers' own packing serves as well, and they share that too
        first, copy = readers[0]
        padded = slots.scratch(copy.padded)
        copying = commands[first]._replace(
            operation=copy.operation, reads=(Region(slot, copy.source),), writes=(padded,)
        )
        rewritten[first].insert(0, copying)
        for number, copy in readers:
            reads = list(rewritten[number][-1].reads)
            reads[copy.operand] = Region(padded.slot, copy.view)
            rewritten[number][-1] = commands[number]._replace(reads=tuple(reads))
    return [command for part in rewritten for command in part]
