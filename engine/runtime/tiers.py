"""Chooses the planner for each batch of plain work, and binds the result to the batch's buffers.

The quick planner takes a batch unless the full one is needed, or has earned its cost. The choice
rests only on what was recorded, never on a clock or on the disk cache: the order of a sum follows
from it, and a script must give the same bits on every run.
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

MAX_BATCHES, MAX_STEPS, MAX_CALLS = 1024, 1 << 14, 4096  # that the caches hold
MAX_PAID_FOR = 16

# Only the full planner can keep a larger temporary out of memory. On the CPU that goes for inlined
# ones too, since NumPy computes each whole.
LARGEST_QUICK_TEMPORARY, LARGEST_HOST_TEMPORARY = 256 << 20, 16 << 20

# A long stretch of code whose expressions all differ would compile a kernel for each. Once it has
# taken this many it runs unfused, on the few kernels of single operations. The bits are the same.
MAX_NEW_KERNELS, LONG_BATCH = 32, 128

# In microseconds: the host's time to record and start an operation, and what planning in full and
# compiling cost, for a batch and for each of its operations.
HOST_TIME = 5.0
BATCH_PRICE, STEP_PRICE = 100_000.0, 1_000.0


class Batch:
    """What is known of all the batches that differ only in their addresses and scalars."""

    def __init__(self, plan: QuickPlan | None, why_full: str = "", gain: float = 0.0) -> None:
        self.plan, self.why_full = plan, why_full
        self.bindings: Bindings | None = None
        self.gain = gain  # the most that the full planner could save in one run
        self.credit = 0.0  # the sum of that over the quick runs, less the planning it has paid for
        self.paid_for: Sequence[Program] = ()


class Tiers:
    """The caller holds the runtime's lock."""

    def __init__(self, device: Device, pool: Pool, programs: ProgramCache) -> None:
        self.always_plans_fully = False  # tests set this
        self._device, self._pool, self._programs = device, pool, programs
        self._batches = BoundedCache[Any, Batch](MAX_BATCHES, MAX_STEPS)
        # Record, submit and wait is timed in microseconds, so one step alone skips the batch's key.
        self._lone_steps = BoundedCache[Step, tuple[QuickPlan, Bindings]](MAX_BATCHES)
        self._calls = BoundedCache[Tree, Call](MAX_CALLS)
        self._fused_kernels: WeakSet[Schedule] = WeakSet()
        self._new_kernels = 0  # since the last short batch

    def bind(self, work: StepList, needed_later: Container[Buffer] = ()) -> Runnable:
        """For work that starts before anything else is allocated, as its arena is only lent."""
        steps, used, scalars = work
        if len(steps) == 1 and (known := self._lone_steps.get(steps[0])) and used[-1].holder():
            plan, bindings = known
            bound = list(map(used.__getitem__, plan.operands[:-1]))
            runnable = bindings.bind(self._pool.fill_all(bound, plan.arena_bytes), scalars[0])
            runnable.sites = plan.sites
            return runnable
        slot_of = dict(zip(dict.fromkeys(used), count()))
        buffers = list(slot_of)
        sizes = tuple(
            [
                HELD if b.address is not None or b.holder() or b in needed_later else b.nbytes
                for b in buffers
            ]
        )
        key = (
            tuple([step.unshifted or step for step in steps]),
            tuple(map(slot_of.__getitem__, used)),
            sizes,
            not self._programs.aliases(buffers),
        )
        batch = self._batches.get(key) or self._batches.remember(key, self._plan(*key), len(steps))
        why = batch.why_full
        if batch.plan and not (batch.gain and (why := self._has_earned(batch, work, sizes))):
            try:
                return self._bind_chain(
                    batch, batch.plan, steps, buffers, scalars, key[0] != tuple(steps)
                )
            except OutOfMemoryError:
                why = "its temporaries do not fit in memory otherwise"
        return self._bind_program(work, sizes, why)

    def clear(self) -> None:
        self._batches.clear()
        self._lone_steps.clear()
        self._calls.clear()

    def _plan(
        self, steps: Sequence[Step], slots: Sequence[int], sizes: Sequence[int], inlines: bool
    ) -> Batch:
        if self.always_plans_fully:
            return Batch(None, "the quick planner is turned off")
        target = self._device.target
        if target.is_cpu and max(sizes, default=0) > LARGEST_HOST_TEMPORARY:
            return Batch(None, "a temporary is too large to compute whole")
        if any(step.operation.has_body for step in steps):
            return Batch(None, "it has a loop on the device")
        began = perf_counter()
        plan = plan_quickly(steps, slots, sizes, self._call_for, inlines=inlines)
        gain = _possible_gain(plan.chain.calls, len(steps), target)
        if len(steps) < LONG_BATCH:
            self._new_kernels = 0
        elif not gain and not self._admits_kernels_of(plan.chain.calls):
            plan = plan_quickly(steps, slots, sizes, self._call_for, inlines=False)
        if plan.largest_temporary > LARGEST_QUICK_TEMPORARY:
            return Batch(None, "a temporary is too large to store")
        calls = plan.chain.calls
        what = f"{counted(len(steps), 'operation')} as {counted(len(calls), 'call')}"
        log_work(f"quickly planned {what}", "this plain work is new, or has new sizes", began)
        return Batch(plan, gain=gain)

    def _admits_kernels_of(self, calls: Sequence[Call]) -> bool:
        if self._device.target.is_cpu:
            return True
        fused = {call.schedule for call in calls if call.sizes and any(call.tree[1:])}
        new = [schedule for schedule in fused if schedule not in self._fused_kernels]
        if self._new_kernels + len(new) > MAX_NEW_KERNELS:
            return False
        self._new_kernels += len(new)
        self._fused_kernels.update(new)
        return True

    def _call_for(self, tree: Tree) -> Call:
        if call := self._calls.get(tree):
            return call
        step: Step = tree[0]
        if isinstance(step.operation, Generic):
            call = step.operation.generic_call(tree, self._device.target)
        return self._calls.remember(tree, call or self._tuned_call(tree))

    def _tuned_call(self, tree: Tree) -> Call:
        """One operation through the full planner. It is nested: earlier calls may still run."""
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

    def _has_earned(self, batch: Batch, work: StepList, sizes: Sequence[int]) -> str:
        """Why the full planner should take this run of the batch, or "" if it should not.

        Operands that overlap in a new way make a new program, which must be paid for again. So
        planning never takes much longer than the work on the device.
        """
        price = BATCH_PRICE + STEP_PRICE * len(work.steps)
        if batch.paid_for or batch.credit + batch.gain >= price:
            recorded, buffers, _ = _as_program(work, sizes)
            program, _ = rebase(recorded, self._programs.aliases(buffers))
            if program not in batch.paid_for and batch.credit + batch.gain >= price:
                batch.credit = 0.0
                batch.paid_for = [program, *batch.paid_for][:MAX_PAID_FOR]
            if program in batch.paid_for:
                return "it is long on the device" + ", over all its runs" * (batch.gain < price)
        batch.credit += batch.gain
        return ""

    def _bind_chain(
        self,
        batch: Batch,
        plan: QuickPlan,
        steps: Sequence[Step],
        buffers: Sequence[Buffer],
        scalars: Sequence[bytes],
        is_shifted: bool,
    ) -> Runnable:
        if batch.bindings is None:
            batch.bindings = Bindings(self._device.load_chain(plan.chain))
            if (
                len(steps) == 1
                and buffers
                and not (batch.gain or is_shifted)
                and _has_no_temporary(plan)
            ):
                self._lone_steps.remember(steps[0], (plan, batch.bindings))
        starts = self._pool.fill_all([buffers[slot] for slot in plan.bound_slots], plan.arena_bytes)
        addresses = [starts[number] + offset for number, offset in plan.places]
        if is_shifted:
            shifts = [*chain.from_iterable([step.shifts for step in steps]), 0]  # 0: NO_OPERAND
            addresses = [a + shifts[n] for a, n in zip(addresses, plan.operands, strict=True)]
        words = b"".join(map(scalars.__getitem__, plan.steps_with_scalars))
        runnable = batch.bindings.bind(addresses, words)
        runnable.sites = plan.sites
        return runnable

    def _bind_program(self, work: StepList, sizes: Sequence[int], why: str) -> Runnable:
        recorded, buffers, scalars = _as_program(work, sizes)
        (schedule, _, bindings), places = self._programs.link(recorded, buffers, why)
        starts = self._pool.fill_all([buffers[n] for n, _ in places], schedule.arena_bytes)
        addresses = [start + offset for start, (_, offset) in zip(starts, places, strict=False)]
        return bindings.bind([*addresses, starts[-1]], scalars)


def _has_no_temporary(plan: QuickPlan) -> bool:
    """Whether it is one call, whose operands are all held. Its last address is its scratch."""
    in_arena = [number == len(plan.bound_slots) for number, _ in plan.places]
    return len(plan.chain.calls) == 1 and not any(in_arena[:-1])


def _as_program(work: StepList, sizes: Sequence[int]) -> tuple[Program, list[Buffer], bytes]:
    code, buffers, scalars = encode(work.entries())
    return Program(code, tuple([size == HELD for size in sizes])), buffers, scalars


def _possible_gain(calls: Sequence[Call], steps: int, target: Target) -> float:
    """The microseconds of the generic kernels, as far as the host would wait for them."""
    if target.is_cpu:
        return 0.0  # NumPy runs the same functions under either planner
    rate = datasheet(target).memory_bytes * target.sm_count
    generic = sum([call.bytes_moved for call in calls if call.sizes]) / rate
    tuned = sum([x.microseconds for call in calls for x in call.schedule.launches])
    return max(0.0, min(generic, generic + tuned - HOST_TIME * steps))
