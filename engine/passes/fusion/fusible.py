"""What an operation gives to be part of a loop nest, and the builder that it uses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import ClassVar, cast

from cuelist.engine.ir.affine import Access, Affine, Box, address_of, ranges_of
from cuelist.engine.ir.nest import Load, Nest, Node, Select
from cuelist.engine.ir.operation import Command, Operation, Role
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape, ceil_div


class Fusible(Operation, ABC):
    """The leading axes of each operand are the result's. Any others are the operation's own."""

    role: ClassVar = Role.NEST
    is_pure: ClassVar = True  # unless it writes through a table
    operands_line_up: ClassVar = True  # or else they have shapes of their own
    reduces: ClassVar = False

    @abstractmethod
    def define(self, point: Point) -> int:
        """Adds the nodes for its value at `point`, and gives the last."""

    @abstractmethod
    def estimate(self, nest: Nest, target: Target, epilogue_bytes: int = 0) -> float:
        """The microseconds that a nest takes, or infinity if no schedule suits it.

        As the epilogue of a kernel that gives `epilogue_bytes`, it saves a launch and their trip.
        """

    @abstractmethod
    def has_schedule(self, nest: Nest, target: Target) -> bool:
        """Whether its estimate is finite, which is often quicker to tell than the estimate."""

    @abstractmethod
    def least_estimate(self, target: Target) -> float:
        """No nest is estimated at less, unless it is an epilogue."""

    @property
    def is_copy(self) -> bool:
        return False

    @property
    def code_size(self) -> int:
        """How much it adds to a kernel, where plain arithmetic adds 1."""
        return 1

    @property
    def instructions(self) -> float:
        """Roughly what one evaluation costs, where an addition of float32 costs 1."""
        return 2

    def parts_to_store(self, command: Command) -> list[Command]:
        """Commands that are a better way to put its result into memory, if there are any."""
        return []


class Graph:
    """The nodes and axes of a nest under construction. Slots and scalars are the program's."""

    def __init__(self, extents: Sequence[int] = ()) -> None:
        self.extents = list(extents)
        self.nodes: list[Node] = []
        self.open_loads: dict[Access, int] = {}  # an earlier command may still take their place
        self.settled_loads: list[Access] = []
        self.replaced: dict[int, int] = {}  # for a load, the node that has taken its place
        self.concatenates = False

    def add(self, node: Node) -> int:
        number = len(self.nodes)
        if not isinstance(node, Load):
            self.concatenates |= isinstance(node, Select)
        elif node.access.table:
            self.settled_loads.append(node.access)
        elif (earlier := self.open_loads.setdefault(node.access, number)) < number:
            return earlier
        self.nodes.append(node)
        return number

    def name_axes(self, shape: Shape, taken: set[int]) -> list[Affine]:
        """An index over `shape`, along the first axes not yet `taken` that have these extents.

        So the reductions and the stores of a row all walk one axis, and share what they compute.
        """
        index = []
        for extent in shape:
            axes = self._unused_run(extent, taken)
            if axes is None:
                axes = [len(self.extents)]
                self.extents.append(extent)
            taken.update(axes)
            steps, step = [], 1
            for axis in reversed(axes):
                steps.append((axis, step))
                step *= self.extents[axis]
            index.append(Affine(0, tuple(steps[::-1])))
        return index

    def _unused_run(self, extent: int, taken: set[int]) -> list[int] | None:
        unused = [axis for axis in range(len(self.extents)) if axis not in taken]
        extents = [self.extents[axis] for axis in unused]
        for count in range(len(unused) + 1):
            for first in range(len(unused) - count + 1):
                if prod(extents[first : first + count]) == extent:
                    return unused[first : first + count]
        return None


class NotAffine(Exception):
    """A command cannot be expressed at this index."""


class Point:
    """A command at one index of its result, for the points of a nest within `box`."""

    def __init__(
        self, graph: Graph, command: Command, index: Sequence[Affine], box: Box = ()
    ) -> None:
        self.command, self.index, self.add = command, index, graph.add
        self._graph, self._box = graph, box

    def load(self, number: int, own_index: Sequence[Affine] = ()) -> int:
        return self._load(number, [*self.index, *own_index], self._box)

    def look_up(self, number: int, index: int) -> int:
        """The element that the node `index` picks along the last axis of an operand."""
        slot, layout = self.command.reads[number]
        table = layout.shape[-1], layout.strides[-1]
        access = Access(slot, layout.dtype, address_of(layout, self.index), (), table)
        return self.add(Load(access, (index,)))

    def own_index(self, shape: Shape) -> list[Affine]:
        """An index along axes that this point does not depend on, to reduce over."""
        taken = {axis for form in self.index for axis in form.axes}
        return self._graph.name_axes(shape, taken | {axis for axis, *_ in self._box})

    def load_piece(self, number: int, axis: int, start: int) -> tuple[Box, int] | None:
        """An operand that fills the result from `start` on along `axis`, and where it does so."""
        extent, (offset, steps) = self.command.reads[number].layout.shape[axis], self.index[axis]
        index = list(self.index)
        index[axis] = Affine(offset - start, steps)
        if not steps:
            return (
                ((), self._load(number, index, self._box)) if 0 <= offset - start < extent else None
            )
        if len(steps) > 1:
            raise NotAffine
        ((along, step),) = steps
        low, high = (start - offset, start + extent - 1 - offset)[:: 1 if step > 0 else -1]
        within = ranges_of(self._graph.extents, self._box)[along]
        first, stop = max(within.start, ceil_div(low, step)), min(within.stop, high // step + 1)
        if first >= stop:
            return None
        box = tuple(
            sorted([*[side for side in self._box if side[0] != along], (along, first, stop)])
        )
        return ((along, first, stop),), self._load(number, index, box)

    def _load(self, number: int, index: Sequence[Affine], box: Box) -> int:
        slot, layout = self.command.reads[number]
        address, extents = address_of(layout, index), self._graph.extents
        if box:
            # A load needs no guard along an axis that it does not walk.
            offset, steps, sides = address.offset, dict(address.steps), []
            for axis, start, stop in box:
                if stop - start == 1:
                    offset += start * steps.pop(axis, 0)
                elif axis in steps and stop - start < extents[axis]:
                    sides.append((axis, start, stop))
            address, box = Affine(offset, tuple(steps.items())), tuple(sides)
        return self.add(Load(Access(slot, layout.dtype, address, box)))


def fusible(command: Command) -> Fusible:
    """The operation of a command in a nest. Checking an abstract class is too slow for here."""
    return cast("Fusible", command.operation)
