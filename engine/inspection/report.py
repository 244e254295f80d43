"""Describes the launches of a plan to its user."""

import linecache
import re
from collections.abc import Iterator, Sequence
from os.path import basename
from typing import NamedTuple

from attrs import frozen

from cuelist.engine.ir.schedule import Launch, Repeat, Schedule
from cuelist.engine.log import SourceLine

_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+/\d+\.py$")  # its name is a hash, which tells nothing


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

    @property
    def source(self) -> str:
        """The file's name, the line's number, and its text if that can be read."""
        text = linecache.getline(self.file, self.line).strip()
        return f"{_place(self.file, self.line)}  {text}".rstrip()


class PlanNode(NamedTuple):
    """A launch, or a loop with a `body`. The labels within loop "3" are "3.0", "3.1" and so on."""

    label: str
    launch: LaunchInfo
    after: tuple[str, ...]
    body: tuple["PlanNode", ...]
    notes: tuple[str, ...]


def outline(schedule: Schedule, lines: Sequence[SourceLine]) -> tuple[PlanNode, ...]:
    return _nodes(schedule, lines, "")


def walk(nodes: Sequence[PlanNode]) -> Iterator[PlanNode]:
    """Every node in order, each loop ahead of its body."""
    for node in nodes:
        yield node
        yield from walk(node.body)


def kernels_of(nodes: Sequence[PlanNode]) -> tuple[LaunchInfo, ...]:
    return tuple(node.launch for node in walk(nodes) if not node.body)


def predecessors(
    nodes: Sequence[PlanNode], entry: tuple[str, ...] = ()
) -> dict[str, tuple[str, ...]]:
    """The edges with loops opened: a body follows its loop's node, and what is next its body."""
    edges: dict[str, tuple[str, ...]] = {}
    exits: dict[str, tuple[str, ...]] = {}
    for node in nodes:
        edges[node.label] = tuple(end for label in node.after for end in exits[label]) or entry
        edges |= predecessors(node.body, (node.label,))
        exits[node.label] = ends_of(node)
    return edges


def ends_of(node: PlanNode) -> tuple[str, ...]:
    """The labels of the launches with which `node` ends."""
    followed = {label for inner in node.body for label in inner.after}
    ends = (end for inner in node.body if inner.label not in followed for end in ends_of(inner))
    return tuple(ends) or (node.label,)


def _nodes(schedule: Schedule, lines: Sequence[SourceLine], prefix: str) -> tuple[PlanNode, ...]:
    nodes = []
    for number, launch in enumerate(schedule.launches):
        label, work, line = f"{prefix}{number}", launch.work, lines[launch.position]
        body: tuple[PlanNode, ...] = ()
        if isinstance(work, Repeat):
            body = _nodes(work.body, line.body, f"{label}.")
        after = tuple(f"{prefix}{earlier}" for earlier in sorted(schedule.follows[number]))
        nodes.append(PlanNode(label, _describe(launch, line), after, body, _notes(launch, lines)))
    return tuple(nodes)


def _place(file: str, line: int) -> str:
    return f"{'cell' if _NOTEBOOK_CELL.search(file) else basename(file)}:{line}"


def _notes(launch: Launch, lines: Sequence[SourceLine]) -> tuple[str, ...]:
    """The choices behind a launch: its route or its schedule, and each value that it stores."""
    notes = [f"why: {launch.reason}"] * bool(launch.reason)
    notes += [f"schedule: {launch.schedule}"] * bool(launch.schedule)
    notes += [f"stores {_place(*lines[at][:2])}: {reason}" for at, reason in launch.stored]
    return tuple(dict.fromkeys(notes))


def _describe(launch: Launch, line: SourceLine) -> LaunchInfo:
    # What a loop moves depends on its turns, which only the device knows.
    moved = 0 if isinstance(launch.work, Repeat) else launch.bytes_moved
    return LaunchInfo(launch.name, launch.route, launch.reason, launch.flops, moved, *line[:2])
