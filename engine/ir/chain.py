"""The output of the quick planner: a chain of calls that run one after another.

Each call computes one expression tree, usually with a generic kernel: one that takes its sizes and
strides as parameters, and so need not be compiled again for new ones.
"""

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
    """Return the layouts that a tree reads from memory, from left to right."""
    step: Step = tree[0]
    leaves: list[Layout] = []
    for layout, subtree in zip(step.reads, tree[1:], strict=True):
        leaves += leaves_of(subtree) if subtree else (layout,)
    return leaves


# For one launch of a generic kernel: the number of blocks, and the words of sizes and strides that
# end its parameter.
LaunchSizes: TypeAlias = tuple[int, tuple[int, ...]]


@define(eq=False)
class Call:
    """The launches that compute one tree.

    The slots of `schedule` are the tree's leaves, followed by the results of its root. The schedule
    of a generic kernel serves all sizes, and `sizes` has what each of its launches needs for these
    ones.
    """

    tree: Tree
    schedule: Schedule
    scratch_bytes: int = 0
    sizes: Sequence[LaunchSizes] = ()
    bytes_moved: int = 0
    flops: int = 0


SITE_COUNT = 64  # as in kernels_cu/control/collect_failure.cu


class Chain(NamedTuple):
    """Calls that run in order.

    To run a chain, a device is given one list of addresses and one of scalars. Each has those of
    the first call, then those of the second, and so on. A call's addresses are those that
    `Executable.bind` takes for its schedule, and `scalar_counts` says how many scalars are its own.

    `sites` maps the position of each call that may report an error to a small number, its site. A
    report names the site, from which the runtime finds the results that are invalid. Past
    `SITE_COUNT` such calls, the numbers repeat.
    """

    calls: Sequence[Call]
    scalar_counts: Sequence[int]
    sites: Mapping[int, int]
