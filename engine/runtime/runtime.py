"""One engine's working state, and the entry points for recording and submitting.

It takes steps from the operations in `ops/`, and gives views of their results at once. Nothing runs
until a submit. For ``y = x * 2; y.numpy()``:

1. `compute` makes a view for ``y``, whose buffer has no address yet.
2. `record` adds the step to the pending work, or to this thread's recording if it is in one. Under
   a transform such as `grad`, that transform sees the step first.
3. The read calls `flush`, which has the step compiled, gives ``y`` an address, and starts it.

`compute`, `record` and `submit` run for every operation or replay. They repeat the first test of
some methods that they call, because a Python call is a noticeable part of their time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from threading import RLock, get_ident
from typing import Any, NoReturn
from weakref import ref

from cuelist.engine.devices.interface import Device
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import (
    NOT_PICKLABLE,
    ArgumentError,
    DeviceError,
    DTypeError,
    Error,
    StateError,
)
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout
from cuelist.engine.log import SourceLine, callers_line
from cuelist.engine.runtime.external_memory import ExternalMemory
from cuelist.engine.runtime.pending import PendingWork
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.program_cache import ProgramCache
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.replay import Replay
from cuelist.engine.runtime.routine import Routine
from cuelist.engine.runtime.storage import Buffer, BufferView
from cuelist.engine.runtime.tiers import Tiers
from cuelist.engine.runtime.transforms import Construct, Scope, Transform
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline


class View(BufferView):
    """A view of a buffer that belongs to one runtime. Each `cl.Matrix` wraps one."""

    __slots__ = ("runtime",)

    def __init__(
        self,
        runtime: Runtime,
        buffer: Buffer,
        layout: Layout,
        base: object = None,
        writable: bool = True,
    ) -> None:
        self.runtime = runtime
        self.buffer = buffer
        self.layout = layout
        self.base = base
        self.writable = writable
        if base is None:
            buffer.holder = ref(self)

    def with_layout(self, layout: Layout, *, writable: bool = True) -> View:
        """Returns another view of the same buffer, which is read-only if this one is."""
        base = self if self.base is None else self.base
        return View(self.runtime, self.buffer, layout, base, self.writable and writable)


_PLAIN = Scope()


class Runtime:
    """All the state behind one `Engine`. `handle` is the public object that stands for it."""

    def __init__(
        self, handle: object, device: Device, precision: str, seed: int, default_float: DType
    ) -> None:
        self.handle = handle
        self.device = device
        self.precision = precision
        self.seed = seed
        self.default_float = default_float
        self.random_state: View | None = None
        self.is_closed = False
        self.lock = device.new_lock()
        self.timeline = Timeline(device, self.lock, self.require_outside_capture)
        self.pool = Pool(device, self.timeline.finish)
        self.programs = ProgramCache(device)
        self.tiers = Tiers(device, self.pool, self.programs)
        self.pending = PendingWork(self.tiers, self.timeline)
        self._external_memory = ExternalMemory(device)
        # By thread id. While it is empty, which one test shows, all work is plain.
        self.scopes: dict[int, Scope] = {}

    def __reduce__(self) -> NoReturn:
        raise DTypeError(NOT_PICKLABLE)

    @property
    def scope(self) -> Scope:
        """What this thread is in the middle of. Change it only through `changed_scope`."""
        return self.scopes.get(get_ident(), _PLAIN)

    @property
    def recording(self) -> Recording | None:
        """The capture, trace or loop body that this thread is recording, if any."""
        return self.scopes.get(get_ident(), _PLAIN).recording

    @property
    def is_plain(self) -> bool:
        """Whether this thread's steps go straight to the pending work, past no transform."""
        return get_ident() not in self.scopes

    def users_line(self) -> SourceLine:
        """Returns the line of the user's code that the step being recorded comes from."""
        return self.scope.line or callers_line()

    def require_usable(self) -> None:
        """Raises if the engine is closed, has had a fault, or was inherited through a fork."""
        if self.device.refusal:
            raise self.device.refusal()

    def require_outside_capture(
        self, action: str, way_out: str = "Do it outside, with the results."
    ) -> None:
        """Raises if the engine is unusable, or if `action` is tried inside a recording."""
        if self.device.refusal:
            raise self.device.refusal()
        if self.scopes and self.recording:
            raise StateError(
                f"Cannot {action} inside a capture, a jit function or a loop body, where work is "
                f"only recorded. {way_out}"
            )

    def require_untransformed(self, action: str) -> None:
        """Raises if this thread is under a transform, which would not see what `action` does."""
        if self.scope.transforms:
            raise StateError(
                f"Cannot {action} inside a function that is being differentiated or mapped. Use "
                "cl.jit in place of the plan, or capture the whole call from outside."
            )

    def check_escape(self, view: View, action: str, *, may_write: bool = False) -> None:
        """Lets the transforms refuse a use of `view` that is not a recorded step."""
        with self.lock:
            for scope in list(self.scopes.values()):
                for depth, transform in reversed(list(enumerate(scope.transforms))):
                    if scope is not self.scope:
                        transform.check_escape(view, action, False)
                        continue
                    with self.changed_scope(transforms=scope.transforms[:depth]):
                        transform.check_escape(view, action, may_write)

    def check_operand(self, view: View) -> None:
        """Raises if `view` belongs to another engine, or is restricted. The lock is held."""
        if view.runtime is not self:
            raise ArgumentError(
                f"A matrix of another engine (on {view.runtime.device.label}) cannot be used with "
                f"this one (on {self.device.label}). Copy it with cl.asarray(x, engine=...)."
            )
        self._check_restriction(view.buffer)

    def _check_restriction(self, buffer: Buffer) -> None:
        restriction, recording = buffer.restriction, self.recording
        if restriction is None or (recording and recording.is_exempt_from(restriction)):
            return
        if restriction.reason:
            raise restriction.kind(restriction.reason)
        buffer.restriction = None  # it has been lifted, so later uses can skip this check

    def require_values(self, *views: View) -> None:
        """Makes the checks of `record` for an operation that turns out not to read `views`."""
        self.require_usable()
        for view in views:
            if view.buffer.restriction is not None or view.runtime is not self:
                with self.lock:
                    self.check_operand(view)

    def new_view(self, layout: Layout) -> View:
        """Returns a view of a new buffer, which has no address and no values yet."""
        self.require_usable()
        if layout.nbytes > self.device.capacity:
            raise self.pool.too_large(layout.nbytes)
        buffer = Buffer(layout.nbytes)
        if self.scopes:
            scope = self.scope
            buffer.restriction = scope.recording.restriction if scope.recording else None
            for transform in scope.transforms:
                transform.note_new(buffer)
        return View(self, buffer, layout)

    def compute(self, step: Step, reads: Sequence[View], scalars: bytes = b"") -> View:
        """Records a step whose one result is a new matrix, and returns that."""
        if self.scopes or step.result_bytes > self.device.capacity:
            result = self.new_view(step.writes[0])
        else:  # the common case of `new_view`
            result = View(self, Buffer(step.result_bytes), step.writes[0])
        self.record(step, (*reads, result), scalars)
        return result

    def record(self, step: Step, operands: Sequence[View], scalars: bytes = b"") -> None:
        """Records a step. `operands` are the views that it reads, and then those that it writes.

        Only their buffers are used, since the step has its own layout for each operand.
        """
        if self.device.refusal:
            raise self.device.refusal()
        pending = self.pending
        with self.lock:
            if self.scopes and self._record_in_scope(step, operands, scalars):
                return
            if len(pending.steps) >= pending.limit:
                pending.make_room()
            buffers = []
            for view in operands:
                buffer = view.buffer
                if buffer.restriction is not None or view.runtime is not self:
                    self.check_operand(view)
                buffers.append(buffer)
            if not step.does_nothing:
                pending.add(step, buffers, scalars)

    def _record_in_scope(self, step: Step, operands: Sequence[View], scalars: bytes) -> bool:
        """Gives the step to this thread's top transform or its recording, if it has either."""
        scope = self.scope
        transforms, recording = scope.transforms, scope.recording
        if not transforms and (len(self.scopes) > 1 or scope is _PLAIN):
            self.check_other_threads(operands)
        if not transforms and not recording:
            return False
        for view in operands:
            if view.buffer.restriction is not None or view.runtime is not self:
                self.check_operand(view)
        if step.does_nothing:
            return True
        if transforms:
            try:
                scope.transforms = transforms[:-1]
                transforms[-1].record(step, operands, scalars)
            finally:
                scope.transforms = transforms
        elif recording:
            entry = step, [view.buffer for view in operands], scalars
            recording.add(entry, operands, scope.line or callers_line())
        return True

    def check_other_threads(self, views: Sequence[View]) -> None:
        """Raises if a transform in another thread follows these values, and would lose them."""
        for scope in list(self.scopes.values()):
            for transform in () if scope is self.scope else scope.transforms:
                for view in views:
                    transform.check_escape(view, "use a matrix in another thread", False)

    def record_construct(self, construct: Construct[View], operands: Sequence[View]) -> list[View]:
        """Records a construct, which each transform sees first. Returns its results."""
        self.require_values(*operands)
        if not (transforms := self.scope.transforms):
            return construct.run(operands)
        with self.changed_scope(transforms=transforms[:-1]):
            return transforms[-1].record_construct(construct, operands)

    def borrow_from(self, recording: Recording) -> None:
        """Checks that the matrices which a finished recording borrows may be used here.

        If this thread is in another recording, that one borrows them too.
        """
        for view in recording.borrowed.values():
            self._check_restriction(view.buffer)
        if outer := self.recording:
            outer.borrow(recording.borrowed.values())

    def splice(self, recording: Recording) -> None:
        """Records all the steps of a finished recording again. No transform may be active."""
        with self.lock:
            self.borrow_from(recording)
            if outer := self.recording:
                for entry, line in zip(recording.entries, recording.lines, strict=True):
                    outer.add(entry, (), line)
            else:
                for entry in recording.entries:
                    self.pending.add(*entry)

    @contextmanager
    def changed_scope(self, **changes: Any) -> Iterator[None]:
        """Sets attributes of this thread's scope, for the length of a `with` block."""
        thread = get_ident()
        outer = self.scopes.get(thread)
        scope = outer or Scope()
        before = {name: getattr(scope, name) for name in changes}
        try:
            self.scopes[thread] = scope
            for name, value in changes.items():
                setattr(scope, name, value)
            yield
        finally:
            if outer is None:
                self.scopes.pop(thread, None)
            for name, value in before.items():
                setattr(scope, name, value)

    def transformed(self, *transforms: Transform[View]) -> AbstractContextManager[None]:
        """Pushes transforms on this thread's stack, for the length of a `with` block."""
        return self.changed_scope(transforms=self.scope.transforms + transforms)

    @contextmanager
    def record_apart(self, reason: str) -> Iterator[Recording]:
        """Sends this thread's steps to a new recording, for the length of a `with` block.

        `reason` is the error message for using one of the recording's matrices outside it. The
        transforms that have been entered so far do not see these steps.
        """
        recording = Recording(self.recording, reason)
        with self.changed_scope(recording=recording, transforms=()):
            yield recording

    def new_parameter(self, layouts: Sequence[Layout], writable: Sequence[bool]) -> list[View]:
        """Makes a buffer that stands for an argument while a routine is recorded.

        It returns a view for each layout. Arguments that overlap share one parameter.
        """
        base = self.new_view(Layout(layouts[0].dtype, (0,), (1,)))
        base.buffer.nbytes = max(layout.span[1] for layout in layouts)
        return [base.with_layout(x, writable=may) for x, may in zip(layouts, writable, strict=True)]

    def compile(self, recording: Recording, parameters: Sequence[Buffer], why: str) -> Routine:
        """Plans and compiles a finished recording. `why` is the reason that the log gives."""
        with self.lock:
            return Routine(self.programs, self.pool, recording, parameters, why)

    def import_memory(self, layout: Layout, owner: object, *, writable: bool) -> View:
        """Returns a view of memory that `owner` keeps alive. The layout's offset is its address."""
        with self.lock:
            self.require_usable()
            self.programs.has_seen_imports = True
            buffer, handle = self._external_memory.add_import(layout, owner)
            return View(self, buffer, layout.shifted(-(buffer.address or 0)), handle, writable)

    def export_memory(self, view: View) -> object:
        """Returns an object that keeps the memory of `view` alive. The view has an address."""
        with self.lock:
            return self._external_memory.add_export(view)

    def submit(self, replay: Replay | None) -> Event:
        """Starts the pending work, and then `replay` once if there is one.

        This is `submit_with`, with shortcuts for when there is only one of the two. For a small
        product, the time spent in Python here is most of the total.
        """
        if self.device.refusal or self.scopes:
            self._require_submittable(replay)
        pending = self.pending
        with self.lock:
            if replay is None:
                if pending.steps and (event := pending.submit()):
                    return event
            elif not pending.steps:
                if replay.brief_start and not self.timeline.failed_results.is_logging:
                    return self.timeline.submit_brief(replay.brief_start)
                return replay.submit_once()
            return self.submit_with(replay, 1, False)

    def submit_with(self, replay: Replay | None, repeat: int, timed: bool) -> Event:
        """Starts the pending work, and then `replay` `repeat` times, as one submission."""
        with self.lock:
            self._require_submittable(replay)
            # All compiling comes first, so that it is not timed.
            replayed = replay.runnable() if replay else None
            calls = replayed.ready(repeat) if replayed and repeat else None
            prepared = self.pending.prepare(as_one_batch=timed) if self.pending.steps else None
            began = self.device.record_event(timed=True) if timed else None
            if prepared:
                self.pending.start(prepared)
            if replay and replayed and calls:
                if prepared and prepared.may_fail and replayed.may_fail:
                    self.timeline.ask_for_report()  # so that each is blamed only for its own errors
                replay.start(calls, replayed, repeat)
            if prepared or calls:
                return self.timeline.end_submission(began)
            return self.timeline.new_event(began)

    def submit_on(self, stream: int, replay: Replay | None, repeat: int, timed: bool) -> Event:
        """Like `submit_with`, but ordered with the work on another library's stream.

        If that library is capturing the stream, the replays join its graph instead of running.
        """
        self._require_submittable(replay)
        with self.lock, self.device.joining(stream) as is_captured:
            if not is_captured:
                return self.submit_with(replay, repeat, timed)
            if replay is None or timed:
                raise StateError("A stream that is being captured takes only a plan, and untimed.")
            self.flush()
            for _ in range(repeat):
                replay.add_to_capture(stream)
            return self.timeline.end_submission()

    def _require_submittable(self, replay: Replay | None) -> None:
        self.require_outside_capture("submit")
        if replay and self.scopes:
            self.require_untransformed("replay a plan")

    def flush(self) -> None:
        """Starts the pending work, for a caller that holds the lock and needs no event."""
        if self.pending.steps:
            self.pending.submit()

    def close(self, *, completes: bool = True) -> None:
        """Waits for submitted work, and frees the memory.

        With `completes`, the pending work runs first, and any unreported error is raised.
        """
        with self.lock:
            if self.is_closed:
                return
            try:
                if completes and not self.device.refusal:
                    self.flush()
                    self.timeline.finish()
                    if error := self.timeline.first_deferred_error():
                        raise error
            except Error:
                self._release()
                raise
            self._release()

    def _release(self) -> None:
        with suppress(DeviceError):  # after a fault nothing runs, so the memory may go
            self.timeline.finish()
            self.device.await_consumers()
        self.is_closed = True
        self.device.refusal = partial(StateError, "This engine is closed.")
        self.pending.drop()
        self.tiers.clear()
        self.programs.clear()
        self.pool.close(spared=self._external_memory.close())
        self.device.close()

    def refuse(self, refusal: Callable[[], Error]) -> None:
        """Makes every later call raise ``refusal()``. This is for a fork or an exit.

        The lock is replaced, because a thread that no longer runs may hold the old one.
        """
        self.lock = RLock()
        self.device.refusal = refusal
