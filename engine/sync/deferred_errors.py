"""Errors of ended work that no wait has raised yet. The caller holds the runtime's lock."""

import copy
from threading import Thread, current_thread
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

from cuelist.engine.errors import Error
from cuelist.engine.sync.event import Event

MAX_DEFERRED = 64


class Failure(NamedTuple):
    """An error, the submission that it ended, and the threads whose work may have caused it."""

    error: Error
    sequence: int
    owner: ref[Event]
    threads: frozenset[Thread]

    def concerns(self, event: Event, report_all: bool) -> bool:
        return self.sequence <= event._sequence and (report_all or self.owner() in (None, event))


class DeferredErrors:
    """An error goes to the first wait that it concerns, and is then still owed to its own threads.

    They would otherwise read their bad results in silence.
    """

    def __init__(self) -> None:
        self.has_any = False  # an attribute, since every wait asks
        self._failures: list[Failure] = []
        self._owed: WeakKeyDictionary[Thread, Failure] = WeakKeyDictionary()

    def add(self, failure: Failure) -> None:
        self.has_any = True
        if len(self._failures) < MAX_DEFERRED:
            self._failures.append(failure)

    def first(self) -> Error | None:
        failure = self._owed.get(current_thread()) or next(iter(self._failures), None)
        return failure.error if failure else None

    def take(self, event: Event, report_all: bool) -> Error | None:
        """The event's own error, or one that no other wait is left to raise."""
        thread = current_thread()
        found = self._owed.get(thread)
        if found and found.concerns(event, report_all):
            del self._owed[thread]
        elif found := next((f for f in self._failures if f.concerns(event, report_all)), None):
            self._failures.remove(found)
            for other in found.threads - {thread}:
                owed = found._replace(error=copy.copy(found.error), threads=frozenset())
                self._owed.setdefault(other, owed)
        self.has_any = bool(self._failures or self._owed)
        return found.error if found else None
