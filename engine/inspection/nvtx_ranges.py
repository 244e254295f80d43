"""Named ranges on the timeline of Nsight Systems, if the nvtx package is installed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from cuelist.engine.runtime.runtime import Runtime

DOMAIN = "cuelist"


@cache
def listening_domain() -> Any:
    """Our NVTX domain, or None unless a profiler is attached to this process."""
    try:
        import nvtx
    except ImportError:
        return None
    domain = nvtx.get_domain(DOMAIN)
    return domain if isinstance(domain, nvtx.Domain) else None


def add_ranges(engine: object, runtime: Runtime) -> None:
    """Wraps methods of this one engine, so that without a profiler they have no test to make."""
    domain = listening_domain()
    if domain is None:
        return
    for owner, method, message in (
        (engine, "capture", "capture"),
        (engine, "submit", "submit"),
        (runtime, "flush", "implicit submit"),
        (runtime.timeline, "wait", "wait"),
    ):
        setattr(owner, method, _in_range(getattr(owner, method), domain, message))


def _in_range(function: Callable[..., Any], domain: Any, message: str) -> Callable[..., Any]:
    attributes = domain.get_event_attributes(message)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        domain.push_range(attributes)
        try:
            return function(*args, **kwargs)
        finally:
            domain.pop_range()

    return call
