"""A loop whose condition is tested on the device."""

from collections.abc import Callable, Sequence

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.errors import DTypeError, ShapeError
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import Repeat
from cuelist.engine.ir.operation import Operation, Region, make_step
from cuelist.engine.ir.program import SCALAR_BYTES, Program, encode
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.runtime import Runtime
from cuelist.engine.runtime.storage import View
from cuelist.ops.elementwise.record import apply, assign, convert, full

_LOCAL = "This matrix was made inside a while_loop. Pass it out through the loop's state."


def while_loop(
    runtime: Runtime,
    cond: Callable[[Sequence[View]], View],
    body: Callable[[Sequence[View]], Sequence[View]],
    initial: Sequence[View],
    max_steps: int,
) -> tuple[list[View], View]:
    """The test is recorded once and used twice: before the loop, and at the end of its body."""
    runtime.require_values(*initial)
    state = [convert(view) for view in initial]
    steps = full(runtime, (), 0, dtypes.int64)
    goes_on = runtime.new_view(contiguous(dtypes.boolean, ()))
    with runtime.record_apart(_LOCAL) as test:
        holds = _check_condition(cond(state))
        apply("logical_and", holds, apply("less", steps, max_steps), out=goes_on)
    with runtime.record_apart(_LOCAL) as turn:
        _advance(state, body(state))
        apply("add", steps, 1, out=steps)
        runtime.splice(test)
    with runtime.lock:
        runtime.splice(test)
        _record(runtime, turn, goes_on)
    return state, steps


def _check_condition(holds: View) -> View:
    if holds.layout.shape:
        raise ShapeError(f"cond must give a 0-d bool; it gave the shape {holds.layout.shape}.")
    if holds.layout.dtype != dtypes.boolean:
        raise DTypeError(f"cond must give a 0-d bool; it gave a {holds.layout.dtype.name}.")
    return holds


def _advance(state: Sequence[View], following: Sequence[View]) -> None:
    if len(following) != len(state):
        raise ShapeError(f"The state has {len(state)} matrices, but body gave {len(following)}.")
    sources = []
    for number, (old, new) in enumerate(zip(state, following, strict=True)):
        before, after = old.layout, new.layout
        if after.shape != before.shape:
            raise ShapeError(f"body changed state[{number}] from {before.shape} to {after.shape}.")
        if after.dtype != before.dtype:
            raise DTypeError(f"body changed state[{number}] from {before.dtype} to {after.dtype}.")
        is_overwritten_first = any(new.buffer is earlier.buffer for earlier in state[:number])
        sources.append(convert(new) if is_overwritten_first else new)
    for old, new in zip(state, sources, strict=True):
        assign(old, new)


def _record(runtime: Runtime, turn: Recording, goes_on: View) -> None:
    code, buffers, scalars = encode(turn.entries)
    outside = {view.buffer: view for view in turn.borrowed.values()}
    program = Program(code, tuple([buffer in outside for buffer in buffers]))
    spans: dict[int, tuple[int, int]] = {}
    written = set()
    for command in program.commands():
        written.update([region.slot for region in command.writes])
        for slot, layout in command.reads + command.writes:
            if program.kept[slot]:
                low, high = spans.get(slot, layout.span)
                spans[slot] = min(low, layout.span[0]), max(high, layout.span[1])
    layouts = {
        s: Layout(dtypes.uint8, (high - low,), (1,), low) for s, (low, high) in spans.items()
    }
    reads, writes = tuple(spans), tuple([slot for slot in spans if slot in written])
    step = make_step(
        Loop(program, reads, buffers.index(goes_on.buffer)),
        tuple([layouts[slot] for slot in reads]),
        tuple([layouts[slot] for slot in writes]),
        len(scalars) // SCALAR_BYTES,
    )
    runtime.record(step, [outside[buffers[slot]] for slot in reads + writes], scalars)
    runtime.keep_for(turn)
    if outer := runtime.recording:
        outer.lines[-1] = outer.lines[-1]._replace(body=tuple(turn.lines))


@frozen(cache_hash=True)
class Loop(Operation):
    """It reads the body's slots `operands`, in that order. `condition` is one of them."""

    body: Program
    operands: tuple[int, ...]
    condition: int

    def lower(self, group: Group, lowering: Lowering) -> None:
        command = group.lead
        body = make_schedule(self.body, lowering.target, is_nested=True)
        slots = {slot: outer.slot for slot, outer in zip(self.operands, command.reads, strict=True)}
        arena = lowering.scratch(contiguous(dtypes.uint8, (max(body.arena_bytes, 1),)))
        condition = Region(slots[self.condition], contiguous(dtypes.boolean, ()))
        work = Repeat(body, slots, arena, command.first_scalar, condition)
        lowering.emit(group, "while_loop", work, writes=[*command.writes, arena])
