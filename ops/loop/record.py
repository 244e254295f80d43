"""Records loops: `repeat`, on which they are all built, and `while_loop`."""

from collections.abc import Callable, Sequence
from functools import partial

from attrs import frozen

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
from cuelist.ops.transforms.constructs import ClosedConstruct
from cuelist.ops.transforms.transcript import SlotUse, Transcript, transcribe

LOCAL = "This matrix was made inside a while_loop. Pass it out through the loop's state."
NO_LIMIT = 2**63 - 1


@frozen(eq=False)
class LoopConstruct(ClosedConstruct):
    """A loop as transforms see it. Its operands are those of `body`, and `uses` describes them.

    It repeats the body while operand number `condition` is true, for at most `limit` turns. If
    `is_counted`, that is how many turns are to be expected.
    """

    body: Transcript
    uses: list[SlotUse]
    condition: int
    limit: int
    is_counted: bool

    def reads(self, number: int) -> bool:
        return number == self.condition or bool(self.uses[number].reads)

    def writes(self, number: int) -> bool:
        return bool(self.uses[number].writes)

    def run(self, operands: Sequence[View]) -> list[View]:
        runtime = operands[0].runtime
        repeat(operands[self.condition], lambda: self.body.replay(runtime, operands))
        return []


def repeat(
    goes_on: View,
    turn: Callable[[], object],
    limit: int = NO_LIMIT,
    *,
    is_counted: bool = False,
    check: Callable[[Recording], None] | None = None,
) -> None:
    """Record a loop that does what `turn` records, for as long as `goes_on` is true.

    `goes_on` is a bool in a buffer of its own, which `turn` must write. `limit` and `is_counted`
    only inform transforms: see `LoopConstruct`. `check` may refuse the steps of one turn.
    """
    runtime = goes_on.runtime

    def record_turn() -> None:
        turn()

    if not runtime.scope.transforms:
        with runtime.record_apart(LOCAL) as recording:
            turn()
        if check:
            check(recording)
        with runtime.lock:
            _record(runtime, recording, goes_on)
        return
    body, operands, recording = transcribe(runtime, record_turn, LOCAL)
    if check:
        check(recording)
    condition = [view.buffer for view in operands].index(goes_on.buffer)
    loop = LoopConstruct(body, body.externals, condition, limit, is_counted)
    runtime.record_construct(loop, operands)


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

    def record_test() -> None:
        holds = _check_condition(watch.run(cond, state))
        apply("logical_and", holds, apply("less", steps, max_steps), out=goes_on)

    def record_turn() -> None:
        advance(state, watch.run(body, state))
        apply("add", steps, 1, out=steps)
        test()

    def check_and_begin(turn: Recording) -> None:
        """The first test is recorded only now, so that a loop that is refused has no effect."""
        watch.check_replayed(turn, is_loop=True)
        test()

    test = _recorded_once(runtime, record_test)
    repeat(goes_on, record_turn, max_steps, check=check_and_begin)
    return state, steps


def _recorded_once(runtime: Runtime, function: Callable[[], None]) -> Callable[[], object]:
    """Call `function` only to record it, and return a call that records the same steps again."""
    if runtime.scope.transforms:
        return partial(transcribe(runtime, function, LOCAL).replay, runtime)
    with runtime.record_apart(LOCAL) as recording:  # quicker, but a transform would not see these
        function()
    return partial(runtime.splice, recording)


def _check_condition(holds: View) -> View:
    if holds.layout.shape:
        raise ShapeError(f"cond must give a 0-d bool; it gave the shape {holds.layout.shape}.")
    if holds.layout.dtype != dtypes.boolean:
        raise DTypeError(f"cond must give a 0-d bool; it gave a {holds.layout.dtype.name}.")
    return holds


def advance(state: Sequence[View], following: Sequence[View]) -> None:
    """Overwrite the whole state at once, even if `following` has views of it."""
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
