"""Plans a batch of steps as a chain of calls, with one call for each expression tree.

It takes steps, the slots of their operands and the size of each temporary, in the form that `trees`
describes. It gives the calls, and where each finds its addresses and scalars.

For `y = x - mean(x * x)` there are two calls, `mean(multiply(x, x))` and `subtract(x, m)`. `x` and
`y` get their addresses at launch, and the temporary `m` gets a place in the arena.

The caller caches calls by their trees, so a batch that is new as a whole is still made of known
parts.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cuelist.engine.ir.chain import SITE_COUNT, Call, Chain, Tree
from cuelist.engine.ir.operation import Operation, Step
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import round_up
from cuelist.engine.passes.arena import ARENA_ALIGNMENT
from cuelist.engine.passes.quick.trees import HELD, fuse_into_trees

NO_OPERAND = -1


class Generic(Operation, ABC):
    """An operation that has a generic kernel: one that takes any sizes, strides and alignment."""

    @abstractmethod
    def generic_call(self, tree: Tree, target: Target) -> Call | None:
        """Return the call for a tree with this operation as its root.

        Return None if the work is worth a tuned kernel. The full planner then plans this one step.
        """


class QuickPlan(NamedTuple):
    """A chain, and how to compute the addresses that it takes.

    A run starts from a list of base addresses: one for each of the `bound_slots`, and then the
    arena's. The chain's address n is the sum of:

    - the base address and the offset that `places[n]` gives, as (index into that list, offset);
    - the shift (see `Step`) of the operand numbered `operands[n]`, unless that is `NO_OPERAND`.
    """

    chain: Chain
    bound_slots: list[int]
    places: list[tuple[int, int]]
    operands: list[int]
    arena_bytes: int
    largest_temporary: int  # in bytes, of those that are stored
    steps_with_scalars: list[int]  # in the order in which the calls take their scalars
    sites: dict[int, int]  # the site (see `Chain`) of each step that may fail, by its number


def plan_quickly(
    steps: Sequence[Step],
    slots: Sequence[int],
    sizes: Sequence[int],
    call_for: Callable[[Tree], Call],
    *,
    inlines: bool,
) -> QuickPlan:
    """Fuse the steps into trees, get each tree's call from `call_for`, and place temporaries."""
    calls, with_scalars = [], []
    scalar_counts: list[int] = []
    used: list[int] = []  # the slot of each address
    shifted_by: list[int] = []  # the operand of each address
    call_sites: dict[int, int] = {}
    step_sites: dict[int, int] = {}
    ends = []  # of each call's addresses in `used`
    # A call's last address is its scratch memory, which gets a new slot after those of the batch.
    # The calls that need none all share one of size 0.
    no_scratch, all_sizes = len(sizes), [*sizes, 0]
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
                next_site = len(call_sites) % SITE_COUNT
                step_sites[number] = call_sites.setdefault(len(calls) - 1, next_site)
        scalar_counts.append(count)
    offsets, arena_bytes, largest = _place_temporaries(used, ends, all_sizes)
    bound = [slot for slot in dict.fromkeys(used) if all_sizes[slot] == HELD]
    place_of = [(len(bound), offset) for offset in offsets]
    for number, slot in enumerate(bound):
        place_of[slot] = number, 0
    chain, places = Chain(calls, scalar_counts, call_sites), [place_of[slot] for slot in used]
    return QuickPlan(
        chain, bound, places, shifted_by, arena_bytes, largest, with_scalars, step_sites
    )


def _place_temporaries(
    used: Sequence[int], ends: Sequence[int], sizes: Sequence[int]
) -> tuple[list[int], int, int]:
    """Return the offset of each slot in the arena, the arena's size, and that of its largest block.

    `used` has the slots that the calls use, and `ends` says where each call's part of it ends. The
    calls run in order, so a temporary can reuse the block of any that is dead. Free blocks are
    listed by size, within a factor of 4, and a block grows if its new user needs more. That takes
    no search.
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
                continue  # it is held, or empty
            free_blocks = free[size.bit_length() // 2]
            if slot not in block_of:
                if not free_blocks:
                    free_blocks.append(len(blocks))
                    blocks.append(0)
                block = block_of[slot] = free_blocks.pop()
                blocks[block] = max(blocks[block], size)
            if last_use[slot] == position:
                dead.append((free_blocks, block_of[slot]))
        for free_blocks, block in dead:
            free_blocks.append(block)
        start = end
    starts = [0]
    for size in blocks:
        starts.append(starts[-1] + round_up(size, ARENA_ALIGNMENT))
    offsets = [0] * len(sizes)
    for slot, block in block_of.items():
        offsets[slot] = starts[block]
    return offsets, starts[-1], max(blocks, default=0)
