"""Describes the launches of a plan to its user."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from cuelist.engine.launch import Launch, Repeat
from cuelist.engine.layout import Layout
from cuelist.engine.passes.schedule import Schedule
from cuelist.engine.recording import SourceLine


@frozen
class LaunchInfo:
    """One kernel of a plan. `route` and `reason` are empty unless it is part of a product."""

    name: str
    route: str
    reason: str
    flops: int
    bytes: int
    file: str
    line: int


def describe_launches(schedule: Schedule, lines: Sequence[SourceLine]) -> tuple[LaunchInfo, ...]:
    return tuple(
        describe(inner, lines[launch.position])
        for launch in schedule.launches
        for inner in _kernels_in(launch)
    )


def describe(launch: Launch, line: SourceLine) -> LaunchInfo:
    moved = sum(_distinct_bytes(r.layout) for r in (*set(launch.reads), *set(launch.writes)))
    return LaunchInfo(launch.name, launch.route, launch.reason, launch.flops, moved, *line)


def _kernels_in(launch: Launch) -> Iterator[Launch]:
    if isinstance(launch.work, Repeat):
        for inner in launch.work.body.launches:
            yield from _kernels_in(inner)
    else:
        yield launch


def _distinct_bytes(layout: Layout) -> int:
    return layout.select_axes([axis for axis, step in enumerate(layout.strides) if step]).nbytes
