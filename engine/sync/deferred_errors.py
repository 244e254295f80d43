"""Holds the errors of ended work until a wait raises them.

The timeline adds each error as it learns of it, and each wait takes at most one. Say that
submission 1 has a bad index, and submission 2 is fine:

- A wait for event 1 raises the error, and so does a wait for everything.
- A wait for event 2 raises it only if event 1 was dropped, so that nobody can wait for that.

If thread A recorded the faulty step but thread B's wait raises the error, A still gets a copy at a
wait of its own. Otherwise A would go on as if its work had succeeded.
"""

import copy
from threading import Thread, current_thread
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

from cuelist.engine.errors import Error
from cuelist.engine.sync.event import Event

MAX_DEFERRED = 64  # further errors are not queued, though their own events still raise them


class DeferredError(NamedTuple):
    """An error, the number and event of its submission, and the threads that recorded the work."""

    error: Error
    sequence: int
    owner: ref[Event]
    threads: frozenset[Thread]

    def concerns(self, event: Event, report_all: bool) -> bool:
        """Whether a wait for `event` should raise this. `report_all` is a wait for everything."""
        return self.sequence <= event._sequence and (report_all or self.owner() in (None, event))


class DeferredErrors:
    """The errors that no wait has raised yet. The caller holds the runtime's lock."""

    def __init__(self) -> None:
        self.has_any = False  # not a property, since every wait reads it
        self._unraised: list[DeferredError] = []
        # Errors that another thread has raised, for each recording thread that has not seen one.
        self._unseen: WeakKeyDictionary[Thread, DeferredError] = WeakKeyDictionary()

    def add(self, deferred: DeferredError) -> None:
        self.has_any = True
        if len(self._unraised) < MAX_DEFERRED:
            self._unraised.append(deferred)

    def first(self) -> Error | None:
        """Returns the error that this thread would get next, and leaves it in place."""
        found = self._unseen.get(current_thread()) or next(iter(self._unraised), None)
        return found.error if found else None

    def take(self, event: Event, report_all: bool) -> Error | None:
        """Removes and returns the error that this thread's wait for `event` should raise."""
        thread = current_thread()
        found = self._unseen.get(thread)
        if found and found.concerns(event, report_all):
            del self._unseen[thread]
        elif found := next((f for f in self._unraised if f.concerns(event, report_all)), None):
            self._unraised.remove(found)
            for other in found.threads - {thread}:
                unseen = found._replace(error=copy.copy(found.error), threads=frozenset())
                self._unseen.setdefault(other, unseen)
        self.has_any = bool(self._unraised or self._unseen)
        return found.error if found else None
