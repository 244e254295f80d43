"""One engine's working state: it records operations, and starts what is pending."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import RLock, Thread, current_thread, get_ident
from typing import TYPE_CHECKING

from cuelist.engine.devices.interface import Device, Runnable
from cuelist.engine.errors import ArgumentError, StateError
from cuelist.engine.ir.operation import Step
from cuelist.engine.ir.program import Entry, encode, still_wanted
from cuelist.engine.layout import Layout
from cuelist.engine.limits import MAX_PENDING_OPERATIONS
from cuelist.engine.runtime import pending as in_parts
from cuelist.engine.runtime.external_memory import Sharing
from cuelist.engine.runtime.pool import Pool
from cuelist.engine.runtime.program_cache import Runner
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.storage import Buffer, View
from cuelist.engine.sync.event import Event
from cuelist.engine.sync.timeline import Timeline

if TYPE_CHECKING:
    from cuelist.engine.engine import Engine


class Runtime:
    def __init__(self, engine: Engine, device: Device, precision: str, seed: int) -> None:
        self.engine = engine
        self.device = device
        self.precision = precision
        self.seed = seed
        self.random_state: View | None = None
        self.lock = RLock()
        self.timeline = Timeline(device, self.lock, self.require_outside_capture)
        self.pool = Pool(device, self.timeline.finish)
        self.runner = Runner(device, self.pool)
        self.sharing = Sharing(self)
        self.recordings: dict[int, Recording] = self.timeline.captures
        self.pending: list[Entry] = []
        self.pending_upload_bytes = 0
        self._pending_imports: list[View] = []
        self.recorders: tuple[Thread, ...] = ()  # of the pending work, once it is prepared
        self._last_thread = current_thread()
        self._handovers: list[tuple[int, Thread]] = []  # where in `pending` a thread's part ends

    @property
    def recording(self) -> Recording | None:
        """The capture or loop body that this thread is in."""
        return self.recordings.get(get_ident())

    def require_usable(self) -> None:
        if self.device.refusal:
            raise self.device.refusal()

    def require_outside_capture(self, action: str) -> None:
        self.require_usable()
        if self.recording:
            raise StateError(
                f"Cannot {action} inside a capture or a loop body, where work is only recorded. "
                "Do it after submitting the plan."
            )

    def admit(self, view: View) -> None:
        """Raises unless this thread may use the values of `view` here."""
        if view.runtime is not self:
            raise ArgumentError(
                f"A matrix of another engine (on {view.runtime.device.label}) cannot be used with "
                f"this one (on {self.device.label}). Copy it with cl.asarray(x, engine=...)."
            )
        gate, recording = view.buffer.gate, self.recording
        if gate is None or (recording and recording.opens(gate)):
            return
        if gate.reason:
            raise gate.kind(gate.reason)
        if view.buffer is not self.sharing.foreign:
            view.buffer.gate = None
        elif recording is None:
            self._pending_imports.append(view)

    def require_values(self, *views: View) -> None:
        """Makes the checks of `record` for an operation that turns out not to read `views`."""
        self.require_usable()
        with self.lock:
            for view in views:
                self.admit(view)

    def new_view(self, layout: Layout) -> View:
        """A matrix with no values yet."""
        self.require_usable()
        if layout.nbytes > self.device.capacity:
            raise self.pool.too_large(layout.nbytes)
        buffer, recording = Buffer(layout.nbytes), self.recording
        buffer.gate = recording.gate if recording else None
        return View(self, buffer, layout)

    def compute(self, step: Step, reads: Sequence[View], scalars: bytes = b"") -> View:
        """Records a step whose one result is a new matrix."""
        if self.recordings or step.result_bytes > self.device.capacity:
            result = self.new_view(step.writes[0])
        else:
            result = View(self, Buffer(step.result_bytes), step.writes[0])
        self.record(step, (*reads, result), scalars)
        return result

    def record(self, step: Step, operands: Sequence[View], scalars: bytes = b"") -> None:
        """`operands` are what the step reads, then what it writes. The step has their layouts."""
        if self.device.refusal:
            raise self.device.refusal()
        with self.lock:
            if len(self.pending) >= MAX_PENDING_OPERATIONS and not self.recording:
                self.flush()
            buffers = []
            for view in operands:
                buffer = view.buffer
                if buffer.gate is not None or view.runtime is not self:
                    self.admit(view)
                buffers.append(buffer)
            if step.does_nothing:
                return
            if self.recordings and (recording := self.recording):
                recording.add((step, buffers, scalars), operands)
            else:
                if self._last_thread is not current_thread():
                    self._note_thread()
                self.pending.append((step, buffers, scalars))

    def keep_for(self, recording: Recording) -> None:
        """Keeps alive what a finished recording touches, until the work recorded here has run."""
        for view in recording.borrowed.values():
            self.admit(view)
        if outer := self.recording:
            outer.borrow(recording.borrowed.values())

    def splice(self, recording: Recording) -> None:
        """Records here, once more, all that a finished recording holds."""
        with self.lock:
            self.keep_for(recording)
            if outer := self.recording:
                outer.extend(recording)
            else:
                self._note_thread()
                self.pending += recording.entries

    @contextmanager
    def record_apart(self, reason: str) -> Iterator[Recording]:
        """Sends this thread's operations to a new recording. `reason` closes its gate."""
        thread, outer = get_ident(), self.recording
        try:
            self.recordings[thread] = recording = Recording(outer, reason)
            yield recording
        finally:
            if outer:
                self.recordings[thread] = outer
            else:
                self.recordings.pop(thread, None)

    def prepare_pending(self, whole: bool = False) -> Runnable | None:
        """Compiles and allocates for the pending work, under the lock. It stays pending.

        Unless it must stay `whole`, only its last thread's part does, and the rest is started.
        """
        self.recorders = (self._last_thread,)
        try:
            if handovers := self._handovers:
                self._handovers = []
                self.recorders += tuple({thread for _, thread in handovers})
                if not whole:
                    in_parts.start_earlier_threads(self, handovers)
                    self.recorders = (self._last_thread,)
            code, buffers, scalars = encode(self.pending)
            compiled = self.runner.compile(code, still_wanted(buffers))
            return self.runner.bind_once(compiled, buffers, scalars)
        except in_parts.CANNOT_RUN:
            buffers = []  # so that each result that is done with frees its memory
        in_parts.run_one_by_one(self)
        return None

    def start_pending(self, runnable: Runnable) -> Event:
        event = self.timeline.start(runnable.ready(1), runnable, self.pending, self.recorders)
        self.pending_upload_bytes = 0
        if self._pending_imports:
            self._pending_imports.clear()
        return event

    def flush(self) -> None:
        """Starts the pending work, under the lock, for a caller that wants no event."""
        if self.pending and (runnable := self.prepare_pending()):
            event = self.start_pending(runnable)
            if self.timeline.has_unwatched_work:
                self.timeline.watch(event)

    def drop_pending(self) -> None:
        self.pending.clear()
        self._pending_imports.clear()
        self._handovers.clear()

    def _note_thread(self) -> None:
        if self.pending and self._last_thread is not current_thread():
            self._handovers.append((len(self.pending), self._last_thread))
        self._last_thread = current_thread()
