"""Fuses steps into expression trees, in one pass and with no cost model.

It takes steps and the slots of their operands, and gives one tree for each kernel, in an order in
which they can run. A pointwise step is inlined if nobody holds its result and just one operand
reads that. For `t = a * b; s = sum(t + c)`, with only `s` held, it gives the one tree
`sum(add(multiply(a, b), c))`.

Operands are numbered through the whole batch: the reads and then the writes of the first step, then
those of the second, and so on. `slots[operand]` is the slot of an operand, and `sizes[slot]` is the
size of a temporary in bytes, or `HELD`.
"""

from collections.abc import Sequence
from typing import TypeAlias

from cuelist.engine.ir.chain import Tree, leaves_of
from cuelist.engine.ir.operation import Step

MAX_STEPS, MAX_LEAVES = 24, 12  # of a tree. They bound a kernel's registers and its compile time
HELD = -1  # stands in `sizes` for a slot that outlives the batch, and so is not a temporary

# A tree, the numbers of its operands in memory, and the numbers of its steps. The operands are its
# leaves and then its root's results. The steps are in post-order: each subtree before its reader.
FusedTree: TypeAlias = tuple[Tree, list[int], list[int]]


def fuse_into_trees(
    steps: Sequence[Step], slots: Sequence[int], sizes: Sequence[int], *, inlines: bool
) -> list[FusedTree]:
    """Return the trees of the steps that are not dead. Without `inlines`, each has just one step.

    A step that could be inlined is deferred until its reader comes. It then either becomes a
    subtree of the reader, or is emitted just before it.
    """
    live, uses = _live_steps(steps, slots, sizes)
    fused: list[FusedTree] = []
    deferred: dict[int, FusedTree] = {}  # by the slot of the tree's result
    read: set[int] = set()  # the slots that any tree so far loads from memory
    for number, first, results, end in live:
        step, written = steps[number], slots[results:end]
        overwrites = not read.isdisjoint(written)
        tree: list[Step | Tree | None] = [step]
        operands: list[int] = []
        numbers: list[int] = []
        for operand in range(first, results):
            producer = deferred.pop(slots[operand], None)
            if producer:
                subtree, sub_operands, sub_numbers = producer
                # The leaves are those so far, the subtree's (its operands less its result), and at
                # least one for each of this step's later reads.
                if (
                    len(numbers) + len(sub_numbers) < MAX_STEPS
                    and len(operands) + len(sub_operands) + results - operand - 2 <= MAX_LEAVES
                    and step.operation.can_inline(step, operand - first, subtree[0].writes[0])
                    and not (overwrites and _would_race(producer, step, slots, written))
                ):
                    tree.append(subtree)
                    operands += sub_operands[:-1]
                    numbers += sub_numbers
                    continue
                fused.append(producer)
            tree.append(None)
            operands.append(operand)
            read.add(slots[operand])
        if overwrites and deferred:  # whatever still needs the old values must run first
            for slot, (_, sub_operands, _) in list(deferred.items()):
                if not {slots[operand] for operand in sub_operands}.isdisjoint(written):
                    fused.append(deferred.pop(slot))
        operands += range(results, end)
        numbers.append(number)
        if (
            inlines
            and step.operation.is_pointwise
            and sizes[written[0]] != HELD
            and uses[written[0]] == 2  # this write, and one read
            and step.writes[0].offset == 0  # any other offset may hide a shift: see `Step`
        ):
            deferred[written[0]] = tuple(tree), operands, numbers
        else:
            fused.append((tuple(tree), operands, numbers))
    return fused


def _live_steps(
    steps: Sequence[Step], slots: Sequence[int], sizes: Sequence[int]
) -> tuple[list[tuple[int, int, int, int]], list[int]]:
    """Return the steps that are not dead, and for each slot how many of their operands use it.

    A step is given as four numbers: its own, its first operand's, its first result's, and the one
    after its last result's.
    """
    live, uses, end = [], [0] * len(sizes), len(slots)
    for number in reversed(range(len(steps))):
        results = end - len(steps[number].writes)
        first = results - len(steps[number].reads)
        # With no result, it is there for another effect, such as printing.
        is_needed = results == end or steps[number].operation.may_fail
        for slot in slots[results:end]:
            is_needed = is_needed or uses[slot] > 0 or sizes[slot] == HELD
        if is_needed:
            live.append((number, first, results, end))
            for slot in slots[first:end]:
                uses[slot] += 1
        end = first
    return live[::-1], uses


def _would_race(
    producer: FusedTree, reader: Step, slots: Sequence[int], written: Sequence[int]
) -> bool:
    """Return whether inlining `producer` could make one thread read what another one writes.

    A tree may read a slot that `reader` writes only if each thread reads the very element that it
    writes.
    """
    tree, operands, _ = producer
    if {slots[operand] for operand in operands}.isdisjoint(written):
        return False
    result = reader.writes[0]
    own = result if reader.operation.is_pointwise and result.offset == 0 else None
    leaves = zip(operands, leaves_of(tree), strict=False)
    return any(slots[operand] in written and layout != own for operand, layout in leaves)
