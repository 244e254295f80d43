"""The handle of one submission."""

from __future__ import annotations

from typing import Protocol

from cuelist.engine.devices.interface import DeviceEvent
from cuelist.engine.errors import Error


class Epoch:
    """Consecutive submissions that share one device event, since recording one costs host time.

    `device_event` is None until the timeline records it. Until then these are the latest
    submissions, so waiting for one of them means waiting until the device is idle.
    """

    device_event: DeviceEvent | None = None


class Issuer(Protocol):
    """What an event needs of the timeline that made it. That module imports this one."""

    def poll(self, event: Event) -> bool: ...

    def wait(self, event: Event, timeout: float | None) -> None: ...

    def elapsed_ms(self, event: Event) -> float: ...


class Event:
    """The handle of one submission, which ``Engine.submit`` returns.

    It completes when that submission and all earlier ones have ended.

    Examples
    --------
    >>> x = cl.ones(3) + 1
    >>> event = cl.current_engine().submit()  # the device works while Python goes on
    >>> event.wait()
    >>> x.tolist()
    [2.0, 2.0, 2.0]
    """

    # The timeline sets these directly. An __init__ would add a tenth to the host time of a replay.
    _timeline: Issuer
    _sequence: int
    _epoch: Epoch
    _began: DeviceEvent | None = None
    _error: Error | None = None

    def is_complete(self) -> bool:
        """Tell whether the work has ended, without waiting.

        Returns
        -------
        bool
            True once this submission and all earlier ones have ended.

        Examples
        --------
        >>> event = cl.current_engine().submit()
        >>> event.wait()
        >>> event.is_complete()
        True
        """
        return self._timeline.poll(self)

    def wait(self, timeout: float | None = None) -> None:
        """Wait for this submission, as ``engine.wait(event)`` does.

        Parameters
        ----------
        timeout
            The most seconds to wait. By default there is no limit.

        Raises
        ------
        WaitTimeout
            If the time runs out. The work keeps running.
        Error
            If the work failed on the device.

        Examples
        --------
        >>> x = cl.ones(3) + 1
        >>> cl.current_engine().submit().wait(timeout=60)
        """
        self._timeline.wait(self, timeout)

    @property
    def elapsed_ms(self) -> float:
        """The milliseconds that the submission took on the device. Reading this waits for it.

        Raises
        ------
        StateError
            Unless it was submitted with ``timed=True``.

        Examples
        --------
        >>> x = cl.ones(1000) + 1
        >>> event = cl.current_engine().submit(timed=True)
        >>> event.elapsed_ms >= 0
        True
        """
        return self._timeline.elapsed_ms(self)
