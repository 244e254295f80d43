"""The handle of one submission."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuelist.engine.devices.interface import Marker
from cuelist.engine.errors import Error, StateError

if TYPE_CHECKING:
    from cuelist.engine.sync.timeline import Timeline


class Stretch:
    """Submissions that share the next marker. While there is none, they are the device's last."""

    marker: Marker | None = None


class Event:
    """What `Engine.submit` returns. It completes when that submission and all before it have."""

    # The timeline sets these itself: an __init__ would add a tenth to the time of a replay.
    _timeline: Timeline
    _sequence: int
    _stretch: Stretch
    _began: Marker | None = None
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
        if self._began is None:
            raise StateError("This submission was not timed. Pass timed=True to submit().")
        self.wait()
        return self._timeline.device.elapsed_ms(self._began, self._stretch.marker)
