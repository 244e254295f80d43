"""Checks and records a loop."""

from collections.abc import Callable, Sequence

from cuelist.engine import dtypes
from cuelist.engine.errors import DTypeError, ShapeError
from cuelist.engine.ir.operation import make_step
from cuelist.engine.ir.program import SCALAR_BYTES, Program
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.python_state.watch import Watch
from cuelist.engine.runtime.binding import BufferOffset, aliases_among, encode, rebase
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.elementwise.record import apply, assign, convert, full
from cuelist.ops.loop.operation import Loop

_LOCAL = "This matrix was made inside a while_loop. Pass it out through the loop's state."


def while_loop(
    runtime: Runtime,
    cond: Callable[[Sequence[View]], View],
    body: Callable[[Sequence[View]], Sequence[View]],
    initial: Sequence[View],
    max_steps: int,
    watch: Watch,
) -> tuple[list[View], View]:
    """The test is recorded once and used twice: before the loop, and at the end of its body."""
    runtime.require_values(*initial)
    state = [convert(view) for view in initial]
    steps = full(runtime, (), 0, dtypes.int64)
    goes_on = runtime.new_view(contiguous(dtypes.boolean, ()))
    with runtime.record_apart(_LOCAL) as test:
        holds = _check_condition(watch.run(cond, state))
        apply("logical_and", holds, apply("less", steps, max_steps), out=goes_on)
    with runtime.record_apart(_LOCAL) as turn:
        _advance(state, watch.run(body, state))
        apply("add", steps, 1, out=steps)
        runtime.splice(test)
    watch.check_replayed(turn, is_loop=True)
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
    recorded = Program(code, tuple([buffer in outside for buffer in buffers]))
    aliases = aliases_among(buffers)
    program, places = rebase(recorded, aliases)
    ends: dict[int, int] = {}
    written = set()
    for command in program.commands():
        written.update([region.slot for region in command.writes])
        for slot, layout in command.reads + command.writes:
            if program.kept[slot]:
                ends[slot] = max(ends.get(slot, 0), layout.span[1])

    def bytes_at(place: BufferOffset, count: int) -> View:
        view = outside[buffers[place.buffer]]
        assert isinstance(view, View)
        return view.with_layout(Layout(dtypes.uint8, (count,), (1,), place.offset))

    reads = [bytes_at(places[slot], end) for slot, end in ends.items()]
    writes = [view for slot, view in zip(ends, reads, strict=True) if slot in written]
    # The body reaches these imports through another's address. Listing them keeps them alive, and
    # shows what else they overlap.
    reads += [bytes_at(BufferOffset(number, 0), 0) for number, _ in aliases]
    condition = places.index(BufferOffset(buffers.index(goes_on.buffer), 0))
    step = make_step(
        Loop(program, tuple(ends), condition),
        tuple([view.layout for view in reads]),
        tuple([view.layout for view in writes]),
        len(scalars) // SCALAR_BYTES,
    )
    runtime.record(step, reads + writes, scalars)
    runtime.borrow_from(turn)
    if outer := runtime.recording:
        outer.lines[-1] = outer.lines[-1]._replace(body=tuple(turn.lines))
