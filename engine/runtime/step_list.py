"""Recorded steps of plain work, with their buffers and their scalars.

``c = a + b; d = c * 2`` is held as::

    steps    [add, multiply]
    buffers  [a, b, c, c, d]
    scalars  [no bytes, the bytes of 2]
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from operator import delitem
from typing import Any, NamedTuple

from cuelist.engine.ir.operation import Step
from cuelist.engine.runtime.binding import Entry
from cuelist.engine.runtime.storage import Buffer


class StepList(NamedTuple):
    """Three flat lists. A step owns as many items of `buffers` as it has `shifts`: one per operand.

    An object for each step would be simpler, but would keep Python's garbage collector busy for a
    fifth of a plain loop's time.
    """

    steps: list[Step]
    buffers: list[Buffer]
    scalars: list[bytes]

    def split(self, count: int) -> tuple[StepList, StepList]:
        """Returns copies of the first `count` steps, and of the others."""
        steps, buffers, scalars = self
        operands = sum([len(step.shifts) for step in steps[:count]])
        return (
            StepList(steps[:count], buffers[:operands], scalars[:count]),
            StepList(steps[count:], buffers[operands:], scalars[count:]),
        )

    def remover(self, first: StepList | None = None) -> Callable[[], object]:
        """Returns a call that removes the leading steps `first`, or else all the steps.

        The call runs no Python code, so Ctrl-C cannot leave the three lists out of step. It is a
        `deque` of length 0, which just exhausts the `map` that does the work.
        """
        lists: tuple[list[Any], ...] = self
        if first is None:
            return partial(deque, map(list.clear, lists), 0)
        parts = slice(len(first.steps)), slice(len(first.buffers)), slice(len(first.steps))
        return partial(deque, map(delitem, lists, parts), 0)

    def entries(self) -> Iterator[Entry]:
        buffers = iter(self.buffers)
        for step, scalars in zip(self.steps, self.scalars, strict=True):
            yield step, list(islice(buffers, len(step.shifts))), scalars
