"""What one thread records inside a capture, or inside the body of a loop."""

from __future__ import annotations

from collections.abc import Iterable

from cuelist.engine.errors import ArgumentError, StateError
from cuelist.engine.limits import MAX_PLAN_OPERATIONS
from cuelist.engine.log import SourceLine, callers_line
from cuelist.engine.runtime.binding import Entry
from cuelist.engine.runtime.storage import BufferView, Gate


class Recording:
    """Matrices made in it stand behind its gate. It keeps alive those made elsewhere."""

    def __init__(self, parent: Recording | None, reason: str) -> None:
        self.parent = parent
        self.gate = Gate(StateError, reason)
        self.entries: list[Entry] = []
        self.lines: list[SourceLine] = []
        self.borrowed: dict[int, BufferView] = {}

    def add(self, entry: Entry, operands: Iterable[BufferView]) -> None:
        self._require_room(1)
        self.borrow(operands)
        self.entries.append(entry)
        self.lines.append(callers_line())

    def extend(self, other: Recording) -> None:
        self._require_room(len(other.entries))
        self.entries += other.entries
        self.lines += other.lines

    def borrow(self, views: Iterable[BufferView]) -> None:
        for view in views:
            if view.buffer.gate is not self.gate:
                self.borrowed[id(view if view.base is None else view.base)] = view

    def opens(self, gate: Gate) -> bool:
        return gate is self.gate or (self.parent is not None and self.parent.opens(gate))

    def _require_room(self, count: int) -> None:
        if len(self.entries) + count > MAX_PLAN_OPERATIONS:
            raise ArgumentError(
                f"A plan holds at most {MAX_PLAN_OPERATIONS:,} operations. "
                "Capture one step and use submit(plan, repeat=n), or use while_loop."
            )
