"""Chooses the planner for each batch of plain work, and binds the result to the batch's buffers.

It takes a batch of steps, and gives a runnable with its addresses and scalars filled in. Like a
tiered JIT compiler, it has a quick planner that uses generic kernels, and a full planner that is
slow but generates better ones. A batch goes to the full planner if:

- only that can run it: it has a loop on the device, or a temporary that is too large to store; or
- it is promoted: the time that its generic kernels have cost so far reaches the price of planning.

For example, a batch of 20 steps has a price of 100 + 20 = 120 ms. Say that its generic kernels take
2.1 ms, while the host needs 20 * 5 us = 0.1 ms to record it. Better kernels could then gain at most
2 ms in each run, so it is promoted at its 60th. With kernels of under 0.1 ms it never is.

All these times are estimates. The choice never depends on a clock or on the disk cache, because the
two planners add up sums in different orders, and a script must give the same bits on every run.
"""

from collections.abc import Container, Sequence
from itertools import chain, count
from time import perf_counter
from typing import Any
from weakref import WeakSet

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.devices.interface import Device, Runnable
from cuelist.engine.errors import OutOfMemoryError
from cuelist.engine.ir.chain import Call, Tree
from cuelist.engine.ir.machine import datasheet
from cuelist.engine.ir.operation import Role, Step
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.log import counted, log_work
from cuelist.engine.passes.quick.planner import Generic, QuickPlan, plan_quickly
from cuelist.engine.passes.quick.trees import HELD
from cuelist.engine.runtime.binding import encode, rebase
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.program_cache import Bindings, ProgramCache
from cuelist.engine.runtime.step_list import StepList
from cuelist.engine.runtime.storage import Buffer

MAX_CACHED_BATCHES, MAX_CACHED_STEPS, MAX_CACHED_CALLS = 1024, 1 << 14, 4096
MAX_PROMOTED_PROGRAMS = 16  # of one batch

# In bytes. A batch with a larger temporary goes to the full planner, which may avoid storing it.
# The CPU's limit also applies to fused temporaries, since NumPy computes each of those whole.
LARGEST_QUICK_TEMPORARY, LARGEST_HOST_TEMPORARY = 256 << 20, 16 << 20

# Long code whose expressions all differ would compile a fused kernel for each. So consecutive
# batches of LONG_BATCH steps or more may add only MAX_NEW_KERNELS. After that they run unfused, on
# the few kernels of single operations, which gives the same bits.
MAX_NEW_KERNELS, LONG_BATCH = 32, 128

# Estimates, in microseconds.
HOST_TIME = 5.0  # to record and start one operation
BATCH_PRICE, STEP_PRICE = 100_000.0, 1_000.0  # to plan fully and compile: per batch, and per step


class CachedBatch:
    """The cache's entry for all the batches that differ only in their addresses and scalars.

    It has either a quick `plan`, or in `why_full` the reason that there can be none.
    """

    def __init__(self, plan: QuickPlan | None, why_full: str = "", gain: float = 0.0) -> None:
        self.plan, self.why_full = plan, why_full
        self.bindings: Bindings | None = None  # once the plan's kernels are loaded
        self.gain = gain  # the most microseconds that the full planner could save in one run
        self.missed_gain = 0.0  # the sum of that over the quick runs since the last promotion
        self.promoted: Sequence[Program] = ()


class Tiers:
    """Plans batches and caches the quick plans. The caller holds the runtime's lock."""

    def __init__(self, device: Device, pool: Pool, programs: ProgramCache) -> None:
        self.always_plans_fully = False  # tests set this
        self._device, self._pool, self._programs = device, pool, programs
        self._batches = BoundedCache[Any, CachedBatch](MAX_CACHED_BATCHES, MAX_CACHED_STEPS)
        # A batch of one step is found by that step alone, which saves building the batch's key.
        self._lone_steps = BoundedCache[Step, tuple[QuickPlan, Bindings]](MAX_CACHED_BATCHES)
        self._calls = BoundedCache[Tree, Call](MAX_CACHED_CALLS)
        self._fused_kernels: WeakSet[Schedule] = WeakSet()
        self._new_kernels = 0  # how many were added since a short batch was last planned

    def bind(self, work: StepList, needed_later: Container[Buffer] = ()) -> Runnable:
        """Plans a batch if it is new, allocates its buffers, and returns it ready to start.

        `needed_later` has the buffers that later steps use, which must be stored even if the user
        does not hold them. The caller starts the work before it allocates anything else, because
        the arena is not reserved: see `Pool.allocate_all`.
        """
        steps, used, scalars = work
        if len(steps) == 1 and (known := self._lone_steps.get(steps[0])) and used[-1].holder():
            plan, bindings = known
            bound = list(map(used.__getitem__, plan.operands[:-1]))
            runnable = bindings.bind(self._pool.allocate_all(bound, plan.arena_bytes), scalars[0])
            runnable.sites = plan.sites
            return runnable

        slot_of = dict(zip(dict.fromkeys(used), count()))
        buffers = list(slot_of)
        # For each slot: HELD if it outlives the batch, and otherwise the temporary's size.
        sizes = tuple(
            [
                HELD if b.address is not None or b.holder() or b in needed_later else b.nbytes
                for b in buffers
            ]
        )
        unshifted = tuple([step.unshifted or step for step in steps])
        # The quick planner sees no hazards between different buffers, so aliases forbid fusion.
        may_fuse = not self._programs.aliases(buffers)
        key = unshifted, tuple(map(slot_of.__getitem__, used)), sizes, may_fuse
        batch = self._batches.get(key) or self._batches.remember(key, self._plan(*key), len(steps))

        why_full = self._reason_to_promote(batch, work, sizes) if batch.gain else batch.why_full
        if batch.plan and not why_full:
            is_shifted = unshifted != tuple(steps)
            try:
                return self._bind_quick(batch, batch.plan, steps, buffers, scalars, is_shifted)
            except OutOfMemoryError:
                why_full = "its temporaries do not fit in memory otherwise"
        return self._bind_full(work, sizes, why_full)

    def clear(self) -> None:
        self._batches.clear()
        self._lone_steps.clear()
        self._calls.clear()

    def _plan(
        self, steps: Sequence[Step], slots: Sequence[int], sizes: Sequence[int], may_fuse: bool
    ) -> CachedBatch:
        """Plans a new batch with the quick planner, or finds that it needs the full one."""
        if self.always_plans_fully:
            return CachedBatch(None, "the quick planner is turned off")
        target = self._device.target
        if target.is_cpu and max(sizes, default=0) > LARGEST_HOST_TEMPORARY:
            return CachedBatch(None, "a temporary is too large to compute whole")
        if any(step.operation.has_body for step in steps):
            return CachedBatch(None, "it has a loop on the device")
        began = perf_counter()
        plan = plan_quickly(steps, slots, sizes, self._call_for, inlines=may_fuse)
        gain = _possible_gain(plan.chain.calls, len(steps), target)
        if len(steps) < LONG_BATCH:
            self._new_kernels = 0
        elif not gain and not self._reserve_kernels(plan.chain.calls):
            plan = plan_quickly(steps, slots, sizes, self._call_for, inlines=False)
        if plan.largest_temporary > LARGEST_QUICK_TEMPORARY:
            return CachedBatch(None, "a temporary is too large to store")
        calls = plan.chain.calls
        what = f"{counted(len(steps), 'operation')} as {counted(len(calls), 'call')}"
        log_work(f"quickly planned {what}", "this plain work is new, or has new sizes", began)
        return CachedBatch(plan, gain=gain)

    def _reserve_kernels(self, calls: Sequence[Call]) -> bool:
        """Counts the calls' new fused kernels, or returns False if they would be too many."""
        if self._device.target.is_cpu:
            return True
        # Only a generic kernel has `sizes`, and only a fused tree has subtrees.
        fused = {call.schedule for call in calls if call.sizes and any(call.tree[1:])}
        new = [schedule for schedule in fused if schedule not in self._fused_kernels]
        if self._new_kernels + len(new) > MAX_NEW_KERNELS:
            return False
        self._new_kernels += len(new)
        self._fused_kernels.update(new)
        return True

    def _call_for(self, tree: Tree) -> Call:
        """Returns the launches of one expression tree, on a generic kernel if it has one."""
        if call := self._calls.get(tree):
            return call
        step: Step = tree[0]
        if isinstance(step.operation, Generic):
            call = step.operation.generic_call(tree, self._device.target)
        return self._calls.remember(tree, call or self._tuned_call(tree))

    def _tuned_call(self, tree: Tree) -> Call:
        """Plans a single operation with the full planner, as one call of a quick plan.

        Its schedule is nested, which tells the planner that earlier calls may still be running.
        """
        step: Step = tree[0]
        slots = len(step.reads) + len(step.writes)
        program = Program((step, *range(slots)), (True,) * slots)
        why = f"{step.operation.name} takes a kernel of its own"
        # An opaque operation's lowering has no search, and is quicker than reading a file.
        is_stored = step.operation.role is not Role.OPAQUE
        schedule = self._programs.schedule(program, why, is_nested=True, is_stored=is_stored)
        nbytes = sum([layout.distinct.nbytes for layout in step.reads + step.writes])
        flops = sum([launch.flops for launch in schedule.launches])
        return Call(tree, schedule, schedule.arena_bytes, (), nbytes, flops)

    def _reason_to_promote(self, batch: CachedBatch, work: StepList, sizes: Sequence[int]) -> str:
        """Counts one run. Returns why the full planner should take it, or "" if it should not.

        One cached batch can stand for many programs, since its operands may overlap in different
        ways. Each program must earn its own promotion, so that planning never takes much longer
        than the work on the device.
        """
        price = BATCH_PRICE + STEP_PRICE * len(work.steps)
        is_worth_price = batch.missed_gain + batch.gain >= price
        if batch.promoted or is_worth_price:
            recorded, buffers, _ = _as_program(work, sizes)
            program, _ = rebase(recorded, self._programs.aliases(buffers))
            if is_worth_price and program not in batch.promoted:
                batch.missed_gain = 0.0
                batch.promoted = [program, *batch.promoted][:MAX_PROMOTED_PROGRAMS]
            if program in batch.promoted:
                if batch.gain < price:
                    return "it is long on the device, over all its runs"
                return "it is long on the device"
        batch.missed_gain += batch.gain
        return ""

    def _bind_quick(
        self,
        batch: CachedBatch,
        plan: QuickPlan,
        steps: Sequence[Step],
        buffers: Sequence[Buffer],
        scalars: Sequence[bytes],
        is_shifted: bool,
    ) -> Runnable:
        """Allocates the buffers of a quick plan, and fills in its addresses and scalars.

        `is_shifted` says that some operands lie further on than in the steps that were planned.
        """
        if batch.bindings is None:
            batch.bindings = Bindings(self._device.load_chain(plan.chain))
            # The shortcut in `bind` neither counts runs, nor adds shifts, nor places temporaries.
            is_lone_step = len(steps) == 1 and buffers
            if is_lone_step and not (batch.gain or is_shifted) and _has_no_temporary(plan):
                self._lone_steps.remember(steps[0], (plan, batch.bindings))
        starts = self._pool.allocate_all(
            [buffers[slot] for slot in plan.bound_slots], plan.arena_bytes
        )
        addresses = [starts[number] + offset for number, offset in plan.places]
        if is_shifted:
            # The last item serves NO_OPERAND, which is -1.
            shifts = [*chain.from_iterable([step.shifts for step in steps]), 0]
            addresses = [a + shifts[n] for a, n in zip(addresses, plan.operands, strict=True)]
        words = b"".join(map(scalars.__getitem__, plan.steps_with_scalars))
        runnable = batch.bindings.bind(addresses, words)
        runnable.sites = plan.sites
        return runnable

    def _bind_full(self, work: StepList, sizes: Sequence[int], why: str) -> Runnable:
        """Like `_bind_quick`, for the full planner, whose results the program cache holds."""
        recorded, buffers, scalars = _as_program(work, sizes)
        (schedule, _, bindings), starts = self._programs.link(recorded, buffers, why)
        *bases, arena = self._pool.allocate_all(
            [buffers[n] for n, _ in starts], schedule.arena_bytes
        )
        addresses = [base + offset for base, (_, offset) in zip(bases, starts, strict=True)]
        return bindings.bind([*addresses, arena], scalars)


def _has_no_temporary(plan: QuickPlan) -> bool:
    """Whether the plan is one call that uses the arena only for its last address, the scratch."""
    in_arena = [number == len(plan.bound_slots) for number, _ in plan.places]
    return len(plan.chain.calls) == 1 and not any(in_arena[:-1])


def _as_program(work: StepList, sizes: Sequence[int]) -> tuple[Program, list[Buffer], bytes]:
    code, buffers, scalars = encode(work.entries())
    return Program(code, tuple([size == HELD for size in sizes])), buffers, scalars


def _possible_gain(calls: Sequence[Call], steps: int, target: Target) -> float:
    """Estimates the most microseconds that the full planner could save in one run of these calls.

    At best it saves all the time of the generic kernels. But nothing is gained once the device
    keeps up with the host, which has to record the steps in any case.
    """
    if target.is_cpu:
        return 0.0  # NumPy runs the same functions under either planner
    bytes_per_microsecond = datasheet(target).memory_bytes * target.sm_count
    generic = sum([call.bytes_moved for call in calls if call.sizes]) / bytes_per_microsecond
    tuned = sum([x.microseconds for call in calls for x in call.schedule.launches])
    return max(0.0, min(generic, generic + tuned - HOST_TIME * steps))
