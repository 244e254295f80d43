"""Plans a stretch of plain work as a chain of calls, with one kernel for each expression tree.

It takes steps, the slots of their operands and the size of each temporary. It gives the calls, and
where each finds its addresses and scalars. A call is made once for each tree, so a stretch that is
new as a whole is still made of known parts.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cuelist.engine.ir.chain import SITE_COUNT, Call, Chain, Tree
from cuelist.engine.ir.operation import Operation, Step
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import round_up
from cuelist.engine.passes.arena import ALIGNMENT
from cuelist.engine.passes.quick.trees import HELD, fuse_into_trees

NO_OPERAND = -1


class Generic(Operation, ABC):
    """An operation that has a generic kernel: one that takes any sizes, strides and alignment."""

    @abstractmethod
    def generic_call(self, tree: Tree, target: Target) -> Call | None:
        """The call for a tree with this root. None if the work is worth a tuned kernel."""


class QuickPlan(NamedTuple):
    """A launch starts from the address of each of the `bound_slots`, and then that of the arena.

    For each address that the chain takes, `places` has the number of one of those and an offset.
    To that comes the shift of the operand whose number is in `operands`, unless it is `NO_OPERAND`.
    """

    chain: Chain
    bound_slots: list[int]
    places: list[tuple[int, int]]
    operands: list[int]
    arena_bytes: int
    largest_temporary: int  # in bytes, of those that are stored
    steps_with_scalars: list[int]  # in the order in which the calls take their scalars
    sites: dict[int, int]  # of each step that may fail


def plan_quickly(
    steps: Sequence[Step],
    slots: Sequence[int],
    sizes: Sequence[int],
    call_for: Callable[[Tree], Call],
    *,
    inlines: bool,
) -> QuickPlan:
    calls, with_scalars = [], []
    counts: list[int] = []
    used: list[int] = []  # the slot of each address
    shifted_by: list[int] = []
    call_sites: dict[int, int] = {}
    step_sites: dict[int, int] = {}
    ends, no_scratch, all_sizes = [], len(sizes), [*sizes, 0]
    for tree, operands, numbers in fuse_into_trees(steps, slots, sizes, inlines=inlines):
        calls.append(call := call_for(tree))
        for slot in call.schedule.bound_slots:
            shifted_by.append(operand := operands[slot])
            used.append(slots[operand])
        shifted_by.append(NO_OPERAND)
        if call.scratch_bytes:
            used.append(len(all_sizes))
            all_sizes.append(call.scratch_bytes)
        else:
            used.append(no_scratch)
        ends.append(len(used))
        count = 0
        for number in numbers:
            step = steps[number]
            if step.scalar_count:
                with_scalars.append(number)
                count += step.scalar_count
            if step.operation.may_fail:
                step_sites[number] = call_sites.setdefault(
                    len(counts), len(call_sites) % SITE_COUNT
                )
        counts.append(count)
    offsets, arena_bytes, largest = _place_temporaries(used, ends, all_sizes)
    bound = [slot for slot in dict.fromkeys(used) if all_sizes[slot] == HELD]
    place_of = [(len(bound), offset) for offset in offsets]
    for number, slot in enumerate(bound):
        place_of[slot] = number, 0
    chain, places = Chain(calls, counts, call_sites), [place_of[slot] for slot in used]
    return QuickPlan(
        chain, bound, places, shifted_by, arena_bytes, largest, with_scalars, step_sites
    )


def _place_temporaries(
    used: Sequence[int], ends: Sequence[int], sizes: Sequence[int]
) -> tuple[list[int], int, int]:
    """The offset of each slot, and the bytes of the arena and of its largest block.

    `ends` cuts `used` into the calls. Those run in order, so a temporary can take the block of any
    that is dead. It takes one of about its own size, which grows if need be. That needs no search.
    """
    last_use = dict(zip(used, range(len(used)), strict=True))
    block_of: dict[int, int] = {}
    blocks: list[int] = []
    free: dict[int, list[int]] = defaultdict(list)
    start = 0
    for end in ends:
        dead = []
        for position in range(start, end):
            slot = used[position]
            if (size := sizes[slot]) <= 0:
                continue
            similar = free[size.bit_length() // 2]
            if slot not in block_of:
                if not similar:
                    similar.append(len(blocks))
                    blocks.append(0)
                block = block_of[slot] = similar.pop()
                blocks[block] = max(blocks[block], size)
            if last_use[slot] == position:
                dead.append((similar, block_of[slot]))
        for similar, block in dead:
            similar.append(block)
        start = end
    starts = [0]
    for size in blocks:
        starts.append(starts[-1] + round_up(size, ALIGNMENT))
    offsets = [0] * len(sizes)
    for slot, block in block_of.items():
        offsets[slot] = starts[block]
    return offsets, starts[-1], max(blocks, default=0)
