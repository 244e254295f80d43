"""Fuses steps into expression trees, in one pass and with no cost model.

It takes steps and the slots of their operands, and gives one tree for each kernel, in an order in
which they can run. A pointwise step is inlined if nobody holds its result and just one operand
reads that. For `t = a * b; s = sum(t + c)`, with only `s` held, it gives the one tree
sum(add(multiply(a, b), c)).
"""

from collections.abc import Sequence
from typing import TypeAlias

from cuelist.engine.ir.chain import Tree, leaves_of
from cuelist.engine.ir.operation import Step

MAX_STEPS, MAX_LEAVES = 24, 12  # of a tree. They bound a kernel's registers and its compile time
HELD = -1  # in place of a slot's size: it outlives the work

# A tree; the number of each of its operands that is in memory, with the leaves first; and the
# number of each of its steps, with every subtree before its reader.
Fused: TypeAlias = tuple[Tree, list[int], list[int]]


def fuse_into_trees(
    steps: Sequence[Step], slots: Sequence[int], sizes: Sequence[int], *, inlines: bool
) -> list[Fused]:
    """`slots` has the slot of each step's operands in turn, and `sizes` the bytes of each slot."""
    live, uses = _live_steps(steps, slots, sizes)
    fused: list[Fused] = []
    waiting: dict[int, Fused] = {}  # by the slot of its result, until its reader comes
    read: set[int] = set()
    for number, first, results, end in live:
        step, written = steps[number], slots[results:end]
        overwrites = not read.isdisjoint(written)
        tree: list[Step | Tree | None] = [step]
        operands: list[int] = []
        numbers: list[int] = []
        for operand in range(first, results):
            source = waiting.pop(slots[operand], None)
            if source:
                subtree, its_operands, its_numbers = source
                if (
                    len(numbers) + len(its_numbers) < MAX_STEPS
                    and len(operands) + len(its_operands) + results - operand - 2 <= MAX_LEAVES
                    and step.operation.can_inline(step, operand - first, subtree[0].writes[0])
                    and not (overwrites and _would_race(source, step, slots, written))
                ):
                    tree.append(subtree)
                    operands += its_operands[:-1]
                    numbers += its_numbers
                    continue
                fused.append(source)
            tree.append(None)
            operands.append(operand)
            read.add(slots[operand])
        if overwrites and waiting:  # whatever still needs the old values must run first
            for slot, (_, its_operands, _) in list(waiting.items()):
                if not {slots[operand] for operand in its_operands}.isdisjoint(written):
                    fused.append(waiting.pop(slot))
        operands += range(results, end)
        numbers.append(number)
        if (
            inlines
            and step.operation.is_pointwise
            and sizes[written[0]] != HELD
            and uses[written[0]] == 2  # this write, and one read
            and step.writes[0].offset == 0  # other offsets are not all in the step
        ):
            waiting[written[0]] = tuple(tree), operands, numbers
        else:
            fused.append((tuple(tree), operands, numbers))
    return fused


def _live_steps(
    steps: Sequence[Step], slots: Sequence[int], sizes: Sequence[int]
) -> tuple[list[tuple[int, int, int, int]], list[int]]:
    """The steps whose results are needed, and how many of their operands use each slot.

    Each step comes as its number, and where its operands start, its results start, and both end.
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


def _would_race(source: Fused, reader: Step, slots: Sequence[int], written: Sequence[int]) -> bool:
    """Whether, with `source` inlined, one thread could read an element that another one writes."""
    tree, operands, _ = source
    if {slots[operand] for operand in operands}.isdisjoint(written):
        return False
    result = reader.writes[0]
    own = result if reader.operation.is_pointwise and result.offset == 0 else None
    leaves = zip(operands, leaves_of(tree), strict=False)
    return any(slots[operand] in written and layout != own for operand, layout in leaves)
