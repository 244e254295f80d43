"""The buffers that hold a different value for each example, and the memory behind them.

The mapped function sees one example. Its mapped buffers are *stand-ins*, which no step ever reads
or writes. Behind each are its *rows*: a real matrix [examples, elements], with the stand-in's
contents for each example. So any view of a stand-in becomes a view of the batch by gaining an axis:

    stand-in, 24 floats    x[:, 1] has shape (4,)      and strides (6,)
    rows [256, 24]         it lifts to shape (256, 4)  and strides (24, 6)

Views, aliases and writes in place therefore need no rules. A matrix that the function makes starts
out shared by all examples, and becomes a stand-in when a mapped value is first written to it.
"""

from collections.abc import Iterable
from weakref import WeakKeyDictionary, ref

from attrs import define

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import StateError
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer, Restriction
from cuelist.ops.elementwise.record import assign
from cuelist.ops.transforms.markers import snapshot_of

ESCAPED = "This matrix held one example inside vmap. Return it from the mapped function."
WRITES_OUTSIDE = (
    "A mapped function writes to a matrix that all its examples share, since it was made outside "
    "and is not mapped. Return the value, write to a copy, or map that matrix."
)
ALIASED = (
    "A mapped function writes to an argument whose memory it also reaches as another argument or "
    "under another name. Pass a copy of that argument."
)


@define(eq=False)
class MappedArgument:
    """`given` has the examples on its first axis. `copy` is used in its place, if it needed one."""

    given: View
    copy: View | None
    is_written: bool = False
    is_aliased: bool = False


class Batch:
    """The stand-ins of one call of a mapped function, which has `size` examples.

    Its methods record real work, so they are called while the call's own transform is not active.
    """

    def __init__(self, runtime: Runtime, size: int) -> None:
        self.runtime, self.size = runtime, size
        self.rows: WeakKeyDictionary[Buffer, View] = WeakKeyDictionary()
        # The buffers that the function made, each with the type of its values once it has any.
        self.locals: WeakKeyDictionary[Buffer, DType | None] = WeakKeyDictionary()
        self._arguments: dict[ref[Buffer], MappedArgument] = {}
        self._borrowed: set[ref[Buffer]] = set()

    def refusal(self, message: str) -> StateError:
        line = self.runtime.users_line()
        return StateError(f"{line.file}:{line.number}: {message}")

    def is_mapped(self, view: View) -> bool:
        return view.buffer in self.rows

    def is_argument(self, view: View) -> bool:
        return ref(view.buffer) in self._arguments

    def add_argument(self, given: View) -> View:
        """Return the stand-in for an argument that has its examples on the first axis."""
        copy = None if _has_rows(given.layout) else snapshot_of(given)
        argument = MappedArgument(given, copy)
        for other in self._arguments.values():
            if other.given.overlaps(given):
                other.is_aliased = argument.is_aliased = True
        view = self.stand_in(copy or given)
        view.writable = given.writable
        self._arguments[ref(view.buffer)] = argument
        return view

    def stand_in(self, batched: View) -> View:
        """Return one example of a view whose examples are separate blocks, without gaps in them."""
        example = _example_of(batched.layout)
        start, pitch = example.span[0], batched.layout.strides[0]
        view = self.runtime.new_view(contiguous(example.dtype, example.shape))
        rows = Layout(example.dtype, (self.size, example.size), (pitch, 1), start)
        self.rows[view.buffer] = batched.with_layout(rows)
        return view if example.is_contiguous else view.with_layout(example.shifted(-start))

    def lifted(self, view: View) -> View:
        """Return the view for all the examples, on a new first axis. A shared one is broadcast."""
        rows, layout = self.rows.get(view.buffer), view.layout
        if rows is None:
            return view.with_layout(layout.insert_axis(0, self.size))
        pitch = rows.layout.strides[0] * rows.layout.dtype.itemsize
        if pitch % layout.dtype.itemsize or rows.layout.offset % layout.dtype.itemsize:
            raise self.refusal(
                f"The examples of this mapped matrix are not aligned for a view as {layout.dtype}. "
                "Take that view of a copy."
            )
        layout = layout.insert_axis(0, self.size, pitch // layout.dtype.itemsize)
        return rows.with_layout(layout.shifted(rows.layout.offset))

    def make_mapped(self, view: View) -> None:
        """Give each example its own copy of a buffer that the function made, unless it has one."""
        buffer = view.buffer
        if buffer in self.rows:
            return
        if buffer not in self.locals:
            raise self.refusal(WRITES_OUTSIDE)
        held = self.locals[buffer]
        dtype = view.layout.dtype if held is None else held
        dtype = dtypes.uint8 if buffer.nbytes % dtype.itemsize else dtype
        flat = contiguous(dtype, (buffer.nbytes // dtype.itemsize,))
        rows = self.runtime.new_view(contiguous(dtype, (self.size, flat.size)))
        if held is not None:
            assign(rows, view.with_layout(flat))
            if self.runtime.recording and buffer.restriction is None:
                self._borrowed.add(ref(buffer))
            elif self.runtime.scope.transforms:
                # An outer gradient may have kept views of the shared values. A write makes it copy
                # them, so that it does not use the stand-in after the call.
                assign(View(self.runtime, buffer, flat, view.base or view), False)
        self.rows[buffer] = rows

    def note_shared_write(self, view: View) -> None:
        """Note that a buffer which the function made now has values."""
        if self.locals[view.buffer] is None:
            self.locals[view.buffer] = view.layout.dtype

    def check_aliases(self, reads: Iterable[View], writes: Iterable[View]) -> None:
        """Raise if a written argument is also reached another way, as examples could then meet."""
        arguments = self._arguments.values()
        for view in reads:
            if view.buffer not in self.rows and view.buffer not in self.locals:
                for argument in arguments:
                    argument.is_aliased |= argument.given.overlaps(view)
        for view in writes:
            if written := self._arguments.get(ref(view.buffer)):
                written.is_written = True
        if any(argument.is_written and argument.is_aliased for argument in arguments):
            raise self.refusal(ALIASED)

    def has_written(self, stand_in: View) -> bool:
        return self._arguments[ref(stand_in.buffer)].is_written

    def write_back(self) -> None:
        """Pass the writes to each argument that was copied on to the real one."""
        for argument in self._arguments.values():
            if argument.copy and argument.is_written:
                assign(argument.given, argument.copy)

    def close(self) -> None:
        """Let go of the rows, and make any later use of a stand-in an error."""
        restriction = Restriction(StateError, ESCAPED)
        for buffer in list(self.rows):
            if ref(buffer) not in self._borrowed:  # a recording still reads its first values
                buffer.restriction = restriction
        self.rows.clear()
        self._arguments.clear()


def _example_of(layout: Layout) -> Layout:
    return layout.select_axes(range(1, len(layout.shape)))


def _has_rows(layout: Layout) -> bool:
    """Return whether each example fills a block of memory that no other example reaches into."""
    example = _example_of(layout)
    low, high = example.span
    is_dense = high - low == example.nbytes and not example.repeats_itself
    return not layout.size or (is_dense and abs(layout.strides[0]) >= example.size)
