"""Differentiates a loop with another loop, which visits its turns in reverse.

A loop's *state* is what its body both reads and writes. To reverse one turn, the backward loop gets
the state as it was before that turn, replays the body on it under a new tape, and sweeps that tape.
Cotangents pass from turn to turn in buffers of their own, the *carries*.

If the states of all turns fit in a budget, the forward loop stores them. Otherwise only the first
is kept, and the backward loop computes the others again. It holds a stack of a fixed number of
states, which it spaces by Griewank's binomial rule: with s free places, running each turn at most t
times reverses C(s + t, s) turns. So 16 places reverse about 1,000 turns at 3 runs each, and a
million at 10. The count is needed only on the device, and no memory depends on `max_steps`.
"""

from collections.abc import Sequence
from functools import cache
from math import comb
from typing import NamedTuple

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.layout import contiguous, power_of_two_above
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transfer import download, upload
from cuelist.ops.derivatives.tensor import Tensor, call, where
from cuelist.ops.elementwise.record import apply, assign, convert, full
from cuelist.ops.gradients.recompute import ExternalOperand, check_separate
from cuelist.ops.gradients.shadows import Shadows
from cuelist.ops.gradients.tape import Tape, TapeNode
from cuelist.ops.indexing.record import put, take
from cuelist.ops.loop.record import LOCAL, LoopConstruct, repeat

# The memory for the states of one loop, if its number of turns is known and if it is not.
COUNTED_BYTES, UNCOUNTED_BYTES = 256 << 20, 64 << 20
FEWEST_PLACES, MOST_PLACES = 8, 64  # of a stack. With fewer, a long loop would take very long
MAX_RUNS = 64  # of one turn, as far as the table of binomials goes


class StateStack(NamedTuple):
    """Room for several states. It has a matrix for each operand of the state, by its number."""

    rows: dict[int, View]

    @staticmethod
    def new(runtime: Runtime, loop: LoopConstruct, places: int) -> "StateStack":
        flats = {number: loop.uses[number].flat for number in _state_of(loop)}
        return StateStack(
            {n: runtime.new_view(contiguous(x.dtype, (places, x.size))) for n, x in flats.items()}
        )

    def store(self, place: View, operands: Sequence[View]) -> None:
        for number, rows in self.rows.items():
            put(rows, place, 0, operands[number])

    def load(self, place: View) -> dict[int, View]:
        return {number: take(rows, place, 0) for number, rows in self.rows.items()}


def _state_of(loop: LoopConstruct) -> list[int]:
    return [number for number, use in enumerate(loop.uses) if use.reads and use.writes]


def _places(loop: LoopConstruct, count: int | None) -> int:
    """Return how many states to hold. If that is the limit or the `count`, they all fit."""
    state_bytes = max(sum(loop.uses[number].flat.nbytes for number in _state_of(loop)), 1)
    if count is None:
        fitting = min(UNCOUNTED_BYTES // state_bytes, MOST_PLACES)
        return min(loop.limit, max(fitting, FEWEST_PLACES))
    fitting = max(COUNTED_BYTES // state_bytes, FEWEST_PLACES)
    return min(count, fitting)


@cache
def _binomials() -> Array:
    """Return how many turns can be reversed, by the number of free places and then of runs."""
    reach = [[min(comb(s + t, s), 2**62) for t in range(MAX_RUNS)] for s in range(MOST_PLACES)]
    return np.array(reach, np.int64)


def record_loop(tape: Tape, loop: LoopConstruct, operands: Sequence[View]) -> None:
    """Pass the loop on, with what its gradient needs added to its body, and note it on the tape."""
    runtime, line = tape.runtime, tape.runtime.users_line()
    written = [(view, view.layout) for n, view in enumerate(operands) if loop.writes(n)]
    varies = _varying(tape, loop, operands)
    is_taped = any(varies[number] for number in range(len(operands)) if loop.writes(number))
    if not is_taped or not tape.keeps_nodes:
        tape.before_step(operands, written)
        runtime.record_construct(loop, operands)
    else:
        stores_all = _places(loop, loop.limit if loop.is_counted else None) == loop.limit
        stack = StateStack.new(runtime, loop, max(loop.limit, 1)) if stores_all else None
        externals = []
        for number, (use, view) in enumerate(zip(loop.uses, operands, strict=True)):
            is_needed = use.reads and not (stack and number in stack.rows)
            values = [tape.saved.save(view, view.layout)] if is_needed else []
            own = use.moved_to(view.layout.offset)
            externals.append(ExternalOperand(own, tape.key_of(view), varies[number], values))
        check_separate(externals, line)
        tape.before_step(operands, written)
        count = full(runtime, (), 0, dtypes.int64)

        def turn() -> None:
            if stack:
                stack.store(count, operands)
            apply("add", count, 1, out=count)
            loop.body.replay(runtime, operands)

        repeat(operands[loop.condition], turn, loop.limit, is_counted=loop.is_counted)
        reads = [x.key if x.varies else None for x in externals]
        writes = [x.key for x in externals if x.use.writes]
        tape.nodes.append(LoopNode(line, reads, writes, type(tape), loop, externals, count, stack))
    tape.mark_varying([view for n, view in enumerate(operands) if varies[n] and loop.writes(n)])


def _varying(tape: Tape, loop: LoopConstruct, operands: Sequence[View]) -> list[bool]:
    """Return which operands vary in any turn, by replaying the body until no more of them do."""
    runtime = tape.runtime
    varies = [
        tape.varies(view) or (loop.writes(number) and tape.may_have_shadow(view))
        for number, view in enumerate(operands)
    ]
    while any(varies):
        probe = type(tape)(runtime, keeps_nodes=False)
        views = [probe.track(x) if flag else x for x, flag in zip(operands, varies, strict=True)]
        with runtime.record_apart(LOCAL), probe.following():
            loop.body.replay(runtime, views)
        tape.adopt_by_products(probe, operands)
        before, varies = varies, [x or probe.varies(v) for x, v in zip(varies, views, strict=True)]
        if varies == before:
            break
    return varies


@frozen(eq=False)
class LoopNode(TapeNode):
    """`count` is the number of turns taken. `stack` has the state before each, if they all fit."""

    tape_class: type[Tape]
    loop: LoopConstruct
    operands: Sequence[ExternalOperand]
    count: View
    stack: StateStack | None

    def pull_back(self, shadows: Shadows) -> None:
        runtime = shadows.runtime
        if not any(operand.has_cotangent(shadows) for operand in self.operands):
            return
        reversal = _Reversal(self, shadows)
        remaining = Tensor(convert(self.count))
        if self.stack:
            reversal.from_stored_states(self.stack, remaining)
        else:
            count = self.loop.limit if self.loop.is_counted else None
            is_mapped = any(transform.maps_examples for transform in runtime.scope.transforms)
            if count is None and not runtime.recording and not is_mapped:
                # Rounding lets near counts share one program.
                count = power_of_two_above(int(download(self.count)))
            places = min(max(_places(self.loop, count), 2), MOST_PLACES)
            reversal.by_recomputing(places, remaining)
        for number in sorted(reversal.live):
            operand = self.operands[number]
            shadow = shadows.at(operand.key)
            shadow.add(operand.use.flat, reversal.carries[number])
            shadow.is_masked |= bool(operand.use.writes)


class _Reversal:
    """Records the backward loop. `live` has the operands whose cotangents need not be zero."""

    def __init__(self, node: LoopNode, shadows: Shadows) -> None:
        self._node, self._runtime = node, shadows.runtime
        self.carries: dict[int, Tensor] = {}
        self.live: set[int] = set()
        for number, operand in enumerate(node.operands):
            flat = operand.use.flat
            if not operand.varies:
                continue
            if (cotangent := operand.take(shadows, node.line)) is None:
                self.carries[number] = Tensor(full(self._runtime, flat.shape, 0, flat.dtype))
            else:
                self.carries[number] = Tensor(convert(cotangent.view))
                self.live.add(number)
        self._constants = {
            number: operand.stand_in(self._runtime)
            for number, operand in enumerate(node.operands)
            if not operand.use.writes
        }

    def _operands(self, state: dict[int, View]) -> list[View]:
        """Return the body's operands. What it only writes goes to new buffers, and is dropped."""
        known = self._constants | state
        return [
            known.get(number) or operand.stand_in(self._runtime)
            for number, operand in enumerate(self._node.operands)
        ]

    def from_stored_states(self, stack: StateStack, remaining: Tensor) -> None:
        goes_on, loop = remaining > 0, self._node.loop

        def turn() -> None:
            apply("subtract", remaining.view, 1, out=remaining.view)
            self._reverse_turn(stack.load(remaining.view))
            assign(goes_on.view, (remaining > 0).view)

        repeat(goes_on.view, turn, loop.limit, is_counted=loop.is_counted)

    def by_recomputing(self, places: int, remaining: Tensor) -> None:
        """`top` is the stack's last state, and `turns` says after how many turns each comes."""
        runtime, loop = self._runtime, self._node.loop
        stack, goes_on = StateStack.new(runtime, loop, places), remaining > 0
        top, turns = remaining.constant(0), full(runtime, (places,), 0, dtypes.int64)
        initial = {n: self._node.operands[n].stand_in(runtime) for n in stack.rows}
        stack.store(top.view, self._operands(initial))
        binomials = upload(runtime, _binomials()[:places])

        def reverse_last_turn() -> None:
            state, done = stack.load(top.view), Tensor(take(turns, top.view, 0))
            is_short = done < remaining - 1

            def push_a_later_state() -> None:
                free, ahead = places - 1 - top, remaining - done
                runs = (Tensor(take(binomials, free.view, 0)) < ahead).sum(0).reshape()
                stride = call("floor_divide", ahead * runs, free + runs)
                stride = where(free == 1, ahead - 1, call("maximum", stride, 1))
                apply("add", done.view, stride.view, out=done.view)
                self._advance(state, stride)
                apply("add", top.view, 1, out=top.view)
                stack.store(top.view, self._operands(state))
                put(turns, top.view, 0, done.view)
                assign(is_short.view, (done < remaining - 1).view)

            repeat(is_short.view, push_a_later_state, loop.limit)
            self._reverse_turn(state)
            for counter in (remaining, top):
                apply("subtract", counter.view, 1, out=counter.view)
            assign(goes_on.view, (remaining > 0).view)

        repeat(goes_on.view, reverse_last_turn, loop.limit, is_counted=loop.is_counted)

    def _advance(self, state: dict[int, View], turns: Tensor) -> None:
        """Run the body on `state`, one or more times. It counts `turns` down."""
        goes_on = turns > 0

        def turn() -> None:
            self._node.loop.body.replay(self._runtime, self._operands(state))
            apply("subtract", turns.view, 1, out=turns.view)
            assign(goes_on.view, (turns > 0).view)

        repeat(goes_on.view, turn, self._node.loop.limit)

    def _reverse_turn(self, state: dict[int, View]) -> None:
        """Update the carries from those after a turn to those before it, given the state before."""
        tape, shadows = self._node.tape_class(self._runtime), Shadows(self._runtime)
        views = self._operands(state)
        views = [tape.track(view) if n in self.carries else view for n, view in enumerate(views)]
        with tape.following():
            self._node.loop.body.replay(self._runtime, views)
        self._find_live(tape, views)
        own = {n: shadows.at(tape.key_of(views[n])) for n in sorted(self.live)}
        for number, shadow in own.items():
            # The cotangent of the state is computed anew. Others are sums, or are mostly unchanged.
            if number in state:
                shadow.add(views[number].layout, self.carries[number])
            else:
                shadow.pin(views[number].layout, self.carries[number])
            # A value that only the last turn hands on has a zero cotangent in all the others.
            shadow.is_masked = True
        tape.sweep(shadows, is_last=True)

        carried = {carry.view.buffer for carry in self.carries.values()}
        following: dict[int, View | int] = {}
        for number, shadow in own.items():
            if number not in state:
                shadow.settle()
            elif (value := shadow.take(views[number].layout)) is None:
                following[number] = 0
            else:
                is_carry = value.view.buffer in carried
                following[number] = convert(value.view) if is_carry else value.view
        for number, new in following.items():
            assign(self.carries[number].view, new)

    def _find_live(self, tape: Tape, views: Sequence[View]) -> None:
        """Add the operands that a cotangent reaches in any number of turns. No other needs one."""
        keys = {number: tape.key_of(views[number]) for number in self.carries}
        reached, known = {keys[number].buffer for number in self.live}, 0
        while known < len(reached):
            known = len(reached)
            for node in reversed(tape.nodes):
                if any(key.buffer in reached for key in node.writes):
                    reached.update([key.buffer for key in node.reads if key])
        self.live |= {number for number, key in keys.items() if key.buffer in reached}
