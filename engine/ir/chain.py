"""What the quick planner hands to a device: small schedules that run one after another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from attrs import define

from cuelist.engine.ir.operation import Step
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.layout import Layout

# A step, followed by an item for each operand that it reads: the tree that computes the operand in
# the same kernel, or None if it is read from memory. `a * b + c` is (add, (multiply, None, None),
# None). It is a plain tuple because one is made and hashed for every recorded operation.
Tree: TypeAlias = tuple[Any, ...]


def leaves_of(tree: Tree) -> list[Layout]:
    """The layouts that a tree reads from memory, from left to right."""
    step: Step = tree[0]
    leaves: list[Layout] = []
    for layout, subtree in zip(step.reads, tree[1:], strict=True):
        leaves += leaves_of(subtree) if subtree else (layout,)
    return leaves


# The blocks of one launch of a generic kernel, and the last words of its parameter.
LaunchSizes: TypeAlias = tuple[int, tuple[int, ...]]


@define(eq=False)
class Call:
    """The work of one tree. The schedule's slots are its leaves, and then its root's results.

    A generic kernel's schedule serves all sizes, and `sizes` completes each of its launches.
    """

    tree: Tree
    schedule: Schedule
    scratch_bytes: int = 0
    sizes: Sequence[LaunchSizes] = ()
    bytes_moved: int = 0
    flops: int = 0


SITE_COUNT = 64  # as in kernels_cu/control/collect_failure.cu


class Chain(NamedTuple):
    """A launch gives the addresses of each call in turn, as `Executable.bind` takes them, and so
    too their scalars. `scalar_counts` says how many of those each call takes.

    `sites` numbers the calls that may fail, so that a report tells which results are lost. Past
    `SITE_COUNT` the numbers repeat.
    """

    calls: Sequence[Call]
    scalar_counts: Sequence[int]
    sites: Mapping[int, int]
