"""Finds the elements that hold no right value, because the work that should have made them failed.

It takes a log of the steps that were started, and the device's error reports. It gives, for any
view, the error that its elements depend on, so that every read of them can raise it.

By the time that a report arrives, later work may have used the bad result. So all work is logged
while any that may fail is in flight, and for as long as failed elements exist. The failure is then
propagated through the log, as in taint tracking: a step that reads failed elements fails all that
it writes, and any other step clears what it overwrites::

    a = table[bad_index]    the report names this step, so a has failed
    b = a + 1               it reads a, so b has failed
    a[:2] = 0               a[:2] can be read again, but a[2:] and b cannot

Work that has no checks on the device is normally not logged, and pays nothing for this.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias
from weakref import ref

from cuelist.engine.devices.interface import Report
from cuelist.engine.errors import Error
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout

# A weak reference to a buffer, so that the log keeps no memory allocated. `ref(buffer)` returns the
# same object for as long as anyone holds that, so its id identifies a buffer even after its death.
BufferRef: TypeAlias = Callable[[], object]


class LoggedRun(NamedTuple):
    """An entry of the log: steps that were started together, as a batch or a call of a routine."""

    may_fail: bool
    steps: Sequence[Step]
    slots: Sequence[int]  # for each operand of each step, its index in `given` + `internal`
    given: Sequence[BufferRef]  # all the buffers of a batch, or a routine's parameters
    internal: Sequence[BufferRef] = ()  # a routine's other buffers
    offsets: Sequence[int] = ()  # the byte at which each parameter starts in its given buffer
    # The bit of `Report.failed_sites` for each step that may fail. If None, they all fail together.
    sites: Mapping[int, int] | None = None
    repeat: int = 1


class _Mark(NamedTuple):
    """The elements of `layout` that lie in this half-open range of bytes have failed."""

    layout: Layout
    low: int
    high: int
    error: Error


class FailedResults:
    """The log, and the failed elements of each buffer. The caller holds the runtime's lock."""

    def __init__(self) -> None:
        self.is_logging = False  # not a property, since every replay reads it
        self._log: list[LoggedRun] = []  # the runs since the last `take_log`
        self._marks: dict[int, list[_Mark]] = {}  # by the id of a buffer's reference
        self._references: dict[int, BufferRef] = {}  # it keeps those ids in use

    def log(self, run: LoggedRun) -> None:
        self.is_logging = True
        self._log.append(run)

    def take_log(self) -> list[LoggedRun]:
        """Removes and returns the runs that the next report covers, to be given to `propagate`."""
        runs, self._log = self._log, []
        return runs

    def propagate(self, runs: Sequence[LoggedRun], report: Report | None) -> None:
        """Updates the failed elements for runs that have ended. A `report` of None is no error."""
        if report or self._marks:
            for run in runs:
                self._propagate_run(run, report if run.may_fail else None)

    @property
    def has_any(self) -> bool:
        return bool(self._marks)

    def error_in(self, buffer: object, layout: Layout) -> Error | None:
        """Returns the error of any failed element of `layout`, going by the reports so far."""
        return _error_in(self._marks.get(id(ref(buffer)), ()), layout) if self._marks else None

    def catch_up(self) -> None:
        """Propagates through the rest of the log, and stops logging if no failed elements are left.

        Call it only when no report is outstanding.
        """
        if (
            self._log and self._log[-1].may_fail
        ):  # that run is about to start, and will get a report
            return
        if self._marks:
            for run in self._log:
                self._propagate_run(run, None)
            # Forget the buffers that have died, or have been wholly overwritten.
            left = {key: b for key, b in self._references.items() if b() and self._marks[key]}
            self._references, self._marks = left, {key: self._marks[key] for key in left}
        self._log.clear()
        self.is_logging = bool(self._marks)

    def _propagate_run(self, run: LoggedRun, report: Report | None) -> None:
        buffers = [*run.given, *run.internal]
        if report is None and self._marks.keys().isdisjoint(map(id, buffers)):
            return
        # Slots with the same buffer share one list of marks, which is changed in place.
        by_id = {id(buffer): self._marks.get(id(buffer), []) for buffer in buffers}
        marks = [by_id[id(buffer)] for buffer in buffers]
        # Each repetition may carry a failure into one more buffer, so go on until none is added.
        for _ in range(min(run.repeat, len(buffers))):
            failed = sum(map(bool, by_id.values()))
            _propagate_steps(run, report, marks)
            if failed == sum(map(bool, by_id.values())):
                break
        for buffer in buffers:
            if by_id[id(buffer)]:
                key = id(buffer)
                self._marks[key], self._references[key] = by_id[key], buffer


def _propagate_steps(run: LoggedRun, report: Report | None, marks: list[list[_Mark]]) -> None:
    """Applies each step of one run to `marks`, which has a list for each slot."""
    slots = iter(run.slots)
    for number, step in enumerate(run.steps):
        layouts = step.reads + step.writes
        operands = [
            (marks[slot], x.shifted(run.offsets[slot]) if slot < len(run.offsets) else x)
            for slot, x in zip(islice(slots, len(layouts)), layouts, strict=True)
        ]
        reads, writes = operands[: len(step.reads)], operands[len(step.reads) :]
        error = next(filter(None, [_error_in(*read) for read in reads]), None)
        if report and not error and _has_failed(run, number, report):
            error = report.error
        for failed, layout in writes:
            # A scatter clears nothing, since only the device knows which elements it wrote.
            if failed and not step.operation.writes_through_table:
                failed[:] = [rest for mark in failed for rest in _not_overwritten(mark, layout)]
            if error and layout.size and (mark := _Mark(layout, *layout.span, error)) not in failed:
                failed.append(mark)


def _has_failed(run: LoggedRun, number: int, report: Report) -> bool:
    """Whether the report says that the results of the step with this number are lost."""
    if report.failed_sites is None:
        return True
    if not run.steps[number].operation.fails_results:
        return False
    return run.sites is None or bool(report.failed_sites >> run.sites[number] & 1)


def _error_in(marks: Sequence[_Mark], layout: Layout) -> Error | None:
    for mark in marks:
        low, high = layout.span
        if low < mark.high and mark.low < high and layout.overlaps(mark.layout):
            return mark.error
    return None


def _not_overwritten(mark: _Mark, layout: Layout) -> list[_Mark]:
    """Returns what is left of a mark once `layout` has been written. In doubt, all of it."""
    if layout == mark.layout:
        return []
    low, high = layout.span
    has_gaps = high - low != layout.distinct.nbytes
    if has_gaps or not layout.size:
        return [mark]
    before, after = mark._replace(high=min(low, mark.high)), mark._replace(low=max(high, mark.low))
    return [part for part in (before, after) if part.low < part.high]
