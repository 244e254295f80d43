"""What one thread records inside a capture, a `jit` trace or the body of a loop.

Such steps do not join the pending work. They are collected here with their source lines, and later
become a `Routine` or a part of a loop operation.
"""

from __future__ import annotations

from collections.abc import Iterable

from cuelist.engine.errors import ArgumentError, StateError
from cuelist.engine.limits import MAX_PLAN_OPERATIONS
from cuelist.engine.log import SourceLine
from cuelist.engine.runtime.binding import Entry
from cuelist.engine.runtime.storage import BufferView, Restriction


class Recording:
    """A list of steps, which may be nested in a `parent` recording.

    A matrix that is made in a recording has no values, so its buffer gets the recording's
    restriction: using it anywhere else raises StateError with `reason`. Matrices from outside are
    `borrowed`, which keeps them alive for as long as the steps may run.
    """

    def __init__(self, parent: Recording | None, reason: str) -> None:
        self.parent = parent
        self.restriction = Restriction(StateError, reason)
        self.entries: list[Entry] = []
        self.lines: list[SourceLine] = []  # the user's line, for each entry
        self.borrowed: dict[int, BufferView] = {}  # by the id of the view's base

    def add(self, entry: Entry, operands: Iterable[BufferView], line: SourceLine) -> None:
        if len(self.entries) >= MAX_PLAN_OPERATIONS:
            raise ArgumentError(
                f"A plan holds at most {MAX_PLAN_OPERATIONS:,} operations. "
                "Capture one step and use submit(plan, repeat=n), or use while_loop."
            )
        self.borrow(operands)
        self.entries.append(entry)
        self.lines.append(line)

    def borrow(self, views: Iterable[BufferView]) -> None:
        """Keeps alive those of `views` that were not made in this recording."""
        for view in views:
            if view.buffer.restriction is not self.restriction:
                self.borrowed[id(view if view.base is None else view.base)] = view

    def is_exempt_from(self, restriction: Restriction) -> bool:
        """Whether the restriction belongs to this recording, or to one that encloses it."""
        if restriction is self.restriction:
            return True
        return self.parent is not None and self.parent.is_exempt_from(restriction)
