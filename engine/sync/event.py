"""The handle of one submission."""

from __future__ import annotations

from typing import Protocol

from cuelist.engine.devices.interface import DeviceEvent
from cuelist.engine.errors import Error


class Stretch:
    """Submissions that share the next device event. Until there is one, they are the latest."""

    device_event: DeviceEvent | None = None


class Issuer(Protocol):
    """The timeline that made an event."""

    def poll(self, event: Event) -> bool: ...

    def wait(self, event: Event, timeout: float | None) -> None: ...

    def elapsed_ms(self, event: Event) -> float: ...


class Event:
    """What `Engine.submit` returns. It completes when that submission and all before it have."""

    # These belong to the timeline, which sets them: an __init__ would add a tenth to a replay.
    _timeline: Issuer
    _sequence: int
    _stretch: Stretch
    _began: DeviceEvent | None = None
    _error: Error | None = None

    def is_complete(self) -> bool:
        """Whether the work has ended. Never waits."""
        return self._timeline.poll(self)

    def wait(self, timeout: float | None = None) -> None:
        """Waits for the work, for at most `timeout` seconds."""
        self._timeline.wait(self, timeout)

    @property
    def elapsed_ms(self) -> float:
        """The device time of a `timed=True` submission. Waits for it."""
        return self._timeline.elapsed_ms(self)
