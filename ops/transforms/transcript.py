"""Writes down what a function records, so that it can be recorded again on other buffers.

Unlike a `Recording`, a transcript keeps constructs whole, and holds no buffer. Each buffer is a
numbered slot, which is either *local*, if the function made it, or *external*. For `u += dt * v`:

    externals    0: v, read    2: u, read and written
    locals       1
    items        multiply reads 0 and writes 1; add reads 2 and 1, and writes 2

`replay` takes an operand for each external: a flat view of the part of the buffer that is used. Its
steps pass through the transforms of the moment. That is how a loop's body is differentiated, and
how a checkpoint is computed again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias
from weakref import ref

from attrs import Factory, define, evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.errors import StateError
from cuelist.engine.ir.operation import Region, Step, make_step
from cuelist.engine.layout import ALIGNMENT, Layout, round_down
from cuelist.engine.log import SourceLine
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.runtime.transforms import Construct, Transform
from cuelist.ops.transforms.constructs import ClosedConstruct, OpenConstruct
from cuelist.ops.transforms.tags import serials, tags_of

_NOTHING = Layout(dtypes.uint8, (0,), (1,))


class StepItem(NamedTuple):
    line: SourceLine
    step: Step
    slots: list[int]
    scalars: bytes


class ConstructItem(NamedTuple):
    """A construct. If it is open, `items` stands for its function, and shares the same slots."""

    line: SourceLine
    construct: Construct[View]
    operands: list[Region]
    results: list[Region]
    items: list[Item]


Item: TypeAlias = StepItem | ConstructItem


@define(eq=False)
class SlotUse:
    """How a function uses one buffer. The layouts are kept only for an external one.

    If an external buffer is reached under different tags, it has a slot for each.
    """

    nbytes: int
    is_external: bool
    count: int = 0  # of the operands that name it
    reads: dict[Layout, None] = Factory(dict)
    writes: dict[Layout, None] = Factory(dict)
    flat: Layout = _NOTHING  # covers all those layouts

    def moved_to(self, offset: int) -> SlotUse:
        """Return the same use of an operand whose flat layout starts at `offset`."""
        shift = offset - self.flat.offset
        reads, writes = ({x.shifted(shift): None for x in own} for own in (self.reads, self.writes))
        return evolve(self, reads=reads, writes=writes, flat=self.flat.shifted(shift))


def flat_cover(layouts: Iterable[Layout], nbytes: int | None = None) -> Layout:
    """Return a flat, aligned layout that covers `layouts`, in their type if they have one.

    If that is most of a buffer of `nbytes`, it is all of it, of which slices are simpler parts.
    """
    layouts = list(layouts)
    types = {layout.dtype for layout in layouts}
    types = types if len(types) == 1 else set(map(dtypes.real_type, types))
    dtype = types.pop() if len(types) == 1 else dtypes.uint8
    low = round_down(min(layout.span[0] for layout in layouts), ALIGNMENT)
    high = max(layout.span[1] for layout in layouts)
    if nbytes is not None and 2 * (high - low) > nbytes:
        low, high = 0, nbytes
    return Layout(dtype, ((high - low) // dtype.itemsize,), (1,), low)


def spans(outer: Layout, inner: Layout) -> bool:
    """Return whether `inner` lies between the first and the last byte of `outer`."""
    return outer.span[0] <= inner.span[0] and inner.span[1] <= outer.span[1]


@frozen(eq=False)
class Transcript:
    """The items of a function, the use of each slot, and the regions that it returned."""

    items: list[Item]
    slots: list[SlotUse]
    results: list[Region]

    @property
    def externals(self) -> list[SlotUse]:
        return [use for use in self.slots if use.is_external]

    def replay(
        self,
        runtime: Runtime,
        operands: Sequence[View],
        made: dict[int, ref[Buffer]] | None = None,
    ) -> list[View]:
        """Record the items again, and return the results. `made` gets each local slot's buffer."""
        replayer = _Replayer(runtime, self.slots, operands, {} if made is None else made)
        return replayer.record_items(self.items, self.results)


class _Replayer:
    """The views of one replay. Each local is dropped after its last use, so it can be freed."""

    def __init__(
        self,
        runtime: Runtime,
        slots: Sequence[SlotUse],
        operands: Sequence[View],
        made: dict[int, ref[Buffer]],
    ) -> None:
        self._runtime, self._slots, self._made = runtime, slots, made
        self._uses_left = [use.count for use in slots]
        numbers = [number for number, use in enumerate(slots) if use.is_external]
        # For each slot: a view of its buffer, and how many bytes further on its elements now lie.
        self._places = {
            number: (view, view.layout.offset - slots[number].flat.offset)
            for number, view in zip(numbers, operands, strict=True)
        }

    def record_items(self, items: Iterable[Item], results: Iterable[Region]) -> list[View]:
        with self._runtime.changed_scope(line=None):
            scope = self._runtime.scope
            for item in items:
                scope.line = item.line
                if isinstance(item, StepItem):
                    self._record_step(item)
                else:
                    self._record_construct(item)
        return [self._use(*region) for region in results]

    def _record_step(self, item: StepItem) -> None:
        step, count = item.step, len(item.step.reads)
        views = list(map(self._use, item.slots, step.reads + step.writes))
        layouts = tuple([view.layout for view in views])
        if layouts != step.reads + step.writes:
            step = make_step(step.operation, layouts[:count], layouts[count:], step.scalar_count)
        self._runtime.record(step, views, item.scalars)

    def _record_construct(self, item: ConstructItem) -> None:
        construct, operands = item.construct, [self._use(*region) for region in item.operands]
        if isinstance(construct, OpenConstruct):
            again = evolve(
                construct, function=lambda _: self.record_items(item.items, item.results)
            )
            self._runtime.record_construct(again, operands)
            return
        results = self._runtime.record_construct(construct, operands)
        for (slot, layout), view in zip(item.results, results, strict=True):
            assert view.layout == layout
            self._places[slot], self._made[slot] = (view, 0), ref(view.buffer)
            self._use(slot, layout)

    def _use(self, slot: int, layout: Layout) -> View:
        if slot not in self._places:
            new = self._runtime.new_view(Layout(dtypes.uint8, (self._slots[slot].nbytes,), (1,)))
            self._places[slot], self._made[slot] = (new, 0), ref(new.buffer)
        view, shift = self._places[slot]
        self._uses_left[slot] -= 1
        if not self._uses_left[slot]:
            del self._places[slot]
        layout = layout.shifted(shift)
        assert not shift or not layout.size or spans(view.layout, layout)
        return view.with_layout(layout)


class Transcriber(Transform[View]):
    """Passes on all that it sees, and writes it down.

    `on_use` is called with a slot's number, a view, and whether that is read, before an external
    slot is first used with that layout. `buffers` has the buffer of each slot, and `externals` a
    view of each external one.
    """

    def __init__(
        self, runtime: Runtime, on_use: Callable[[int, View, bool], None] | None = None
    ) -> None:
        self._runtime, self._on_use = runtime, on_use
        self._first_serial = next(serials)  # later tags belong to transforms inside the function
        self._items: list[Item] = []
        self._slots: list[SlotUse] = []
        self._numbers: dict[object, int] = {}
        self._new: set[ref[Buffer]] = set()
        self.buffers: list[ref[Buffer]] = []
        self.externals: dict[int, View] = {}

    def finish(self, results: Sequence[View] = ()) -> tuple[Transcript, list[View]]:
        """Return the transcript, and the operands with which a replay would do the same again."""
        regions = [self._region(view) for view in results]
        operands = []
        for number, view in self.externals.items():
            use = self._slots[number]
            use.flat = flat_cover([*use.reads, *use.writes], use.nbytes)
            operands.append(view.with_layout(use.flat))
        return Transcript(self._items, self._slots, regions), operands

    def record(self, step: Step, operands: Sequence[View], scalars: bytes) -> None:
        count, line = len(step.reads), self._runtime.users_line()
        slots = [
            self._slot(view, layout, number < count, number >= count)
            for number, (view, layout) in enumerate(
                zip(operands, step.reads + step.writes, strict=True)
            )
        ]
        self._runtime.record(step, operands, scalars)
        self._items.append(StepItem(line, step, slots, scalars))

    def record_construct(self, construct: Construct[View], operands: Sequence[View]) -> list[View]:
        runtime, line = self._runtime, self._runtime.users_line()
        items: list[Item] = []
        if isinstance(construct, ClosedConstruct):
            regions = [
                self._region(view, construct.reads(number), construct.writes(number))
                for number, view in enumerate(operands)
            ]
            results = runtime.record_construct(construct, operands)
            self._new.update([ref(view.buffer) for view in results])
        else:
            assert isinstance(construct, OpenConstruct)
            regions, function = [self._region(view) for view in operands], construct.function

            def transcribed(views: Sequence[View]) -> list[View]:
                outer, self._items = self._items, items
                try:
                    with runtime.transformed(self):
                        return function(views)
                finally:
                    self._items = outer

            results = runtime.record_construct(evolve(construct, function=transcribed), operands)
            construct = evolve(construct, function=list)  # the real one holds the user's matrices
        returned = [self._region(view) for view in results]
        self._items.append(ConstructItem(line, construct, regions, returned, items))
        return results

    def note_new(self, buffer: Buffer) -> None:
        self._new.add(ref(buffer))

    def check_escape(self, view: View, action: str, may_write: bool) -> None:
        if may_write and not self._runtime.recording:
            raise StateError(
                f"Cannot {action} inside cl.checkpoint, which could not repeat what other code "
                "does with the memory. Move that work out of the checkpoint."
            )

    def _region(self, view: View, is_read: bool = True, is_written: bool = False) -> Region:
        return Region(self._slot(view, view.layout, is_read, is_written), view.layout)

    def _slot(self, view: View, layout: Layout, is_read: bool, is_written: bool) -> int:
        buffer = ref(view.buffer)
        is_external = buffer not in self._new
        key: object = buffer
        if is_external:
            tags = [tag for tag in tags_of(view) if tag.is_open and tag.serial < self._first_serial]
            key = buffer, *[tag.serial for tag in tags]
        number = self._numbers.setdefault(key, len(self._slots))
        if number == len(self._slots):
            self._slots.append(SlotUse(view.buffer.nbytes, is_external))
            self.buffers.append(buffer)
        use = self._slots[number]
        use.count += 1
        if is_external:
            self.externals.setdefault(number, view)
            for layouts, applies in ((use.reads, is_read), (use.writes, is_written)):
                if applies and layout not in layouts:
                    layouts[layout] = None
                    if self._on_use:
                        self._on_use(number, view.with_layout(layout), layouts is use.reads)
        return number


class Transcribed(NamedTuple):
    """A function that has been written down and not run. `recording` has its plain steps."""

    transcript: Transcript
    operands: list[View]
    recording: Recording

    def replay(self, runtime: Runtime) -> list[View]:
        return self.transcript.replay(runtime, self.operands)


def transcribe(
    runtime: Runtime, function: Callable[[], Sequence[View] | None], reason: str
) -> Transcribed:
    """Call a function only to write it down. `reason` is the error for a matrix that escapes it."""
    transcriber = Transcriber(runtime)
    with runtime.record_apart(reason) as recording, runtime.transformed(transcriber):
        results = function() or ()
        runtime.require_values(*results)
    return Transcribed(*transcriber.finish(results), recording)
