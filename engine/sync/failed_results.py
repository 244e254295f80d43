"""Which elements hold no right value, because the work that should have made them failed.

A device learns of a bad index long after it was recorded, and other work may have used the result
by then. So each run is logged for as long as one that may fail is in flight. Once a failure is
known, the log is followed from it: a step that reads failed elements fails all that it writes, and
any other step mends what it overwrites. The caller holds the runtime's lock.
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

# Weak, so that the log keeps no memory in use. A buffer has one such reference for as long as that
# is held, so its id tells buffers apart even after they have died.
BufferRef: TypeAlias = Callable[[], object]


class Run(NamedTuple):
    """Steps that were started together. `slots` has the slot of each step's operands in turn.

    The slots number the buffers that were `given`, and then a routine's `own`. For a routine,
    `shifts` has the byte at which each parameter starts in its given buffer.
    `sites` maps each step that may fail to its bit in a report. Without it, those steps all fail
    together.
    """

    may_fail: bool
    steps: Sequence[Step]
    slots: Sequence[int]
    given: Sequence[BufferRef]
    own: Sequence[BufferRef] = ()
    shifts: Sequence[int] = ()
    sites: Mapping[int, int] | None = None
    repeat: int = 1


class _Mark(NamedTuple):
    """The elements of `layout` that lie in this half-open range of bytes have failed."""

    layout: Layout
    low: int
    high: int
    error: Error


class FailedResults:
    def __init__(self) -> None:
        self.is_logging = False  # an attribute, since every replay asks
        self._log: list[Run] = []  # since the latest report was asked for
        self._marks: dict[int, list[_Mark]] = {}  # by the id of a buffer's reference
        self._marked: dict[int, BufferRef] = {}

    def log(self, run: Run) -> None:
        self.is_logging = True
        self._log.append(run)

    def take_log(self) -> list[Run]:
        """The runs that the device's next report is about. Give them to `follow` with that."""
        runs, self._log = self._log, []
        return runs

    def follow(self, runs: Sequence[Run], report: Report | None) -> None:
        if report or self._marks:
            for run in runs:
                self._follow_run(run, report if run.may_fail else None)

    @property
    def has_any(self) -> bool:
        return bool(self._marks)

    def error_in(self, buffer: object, layout: Layout) -> Error | None:
        """What made any of these elements fail, as far as the reports so far tell."""
        return _error_in(self._marks.get(id(ref(buffer)), ()), layout) if self._marks else None

    def catch_up(self) -> None:
        """Follows the rest of the log and forgets freed buffers. Call it when no report is due."""
        if self._log and self._log[-1].may_fail:  # it is about to start
            return
        if self._marks:
            for run in self._log:
                self._follow_run(run, None)
            marked = {n: b for n, b in self._marked.items() if b() and self._marks[n]}
            self._marked, self._marks = marked, {number: self._marks[number] for number in marked}
        self._log.clear()
        self.is_logging = bool(self._marks)

    def _follow_run(self, run: Run, report: Report | None) -> None:
        buffers = [*run.given, *run.own]
        if report is None and self._marks.keys().isdisjoint(map(id, buffers)):
            return
        by_id = {id(buffer): self._marks.get(id(buffer), []) for buffer in buffers}
        marks = [by_id[id(buffer)] for buffer in buffers]
        # Each replay may carry a failure into one more buffer.
        for _ in range(min(run.repeat, len(buffers))):
            failed = sum(map(bool, by_id.values()))
            _follow_steps(run, report, marks)
            if failed == sum(map(bool, by_id.values())):
                break
        for buffer in buffers:
            if by_id[id(buffer)]:
                self._marks[id(buffer)], self._marked[id(buffer)] = by_id[id(buffer)], buffer


def _follow_steps(run: Run, report: Report | None, marks: list[list[_Mark]]) -> None:
    slots = iter(run.slots)
    for number, step in enumerate(run.steps):
        layouts = step.reads + step.writes
        operands = [
            (marks[slot], x.shifted(run.shifts[slot]) if slot < len(run.shifts) else x)
            for slot, x in zip(islice(slots, len(layouts)), layouts, strict=True)
        ]
        reads, writes = operands[: len(step.reads)], operands[len(step.reads) :]
        error = next(filter(None, [_error_in(*read) for read in reads]), None)
        if report and not error and _has_failed(run, number, report):
            error = report.error
        for own, layout in writes:
            if own and not step.operation.writes_through_table:
                own[:] = [rest for mark in own for rest in _overwritten(mark, layout)]
            if error and layout.size and (mark := _Mark(layout, *layout.span, error)) not in own:
                own.append(mark)


def _has_failed(run: Run, number: int, report: Report) -> bool:
    if report.sites is None:
        return True
    if not run.steps[number].operation.fails_results:
        return False
    return run.sites is None or bool(report.sites >> run.sites[number] & 1)


def _error_in(marks: Sequence[_Mark], layout: Layout) -> Error | None:
    for mark in marks:
        low, high = layout.span
        if low < mark.high and mark.low < high and layout.overlaps(mark.layout):
            return mark.error
    return None


def _overwritten(mark: _Mark, layout: Layout) -> list[_Mark]:
    """What is left of a mark once `layout` has been written."""
    if layout == mark.layout:
        return []
    low, high = layout.span
    if high - low != layout.distinct.nbytes or not layout.size:  # it has gaps
        return [mark]
    before, after = mark._replace(high=min(low, mark.high)), mark._replace(low=max(high, mark.low))
    return [part for part in (before, after) if part.low < part.high]
