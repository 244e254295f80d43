"""The interface between the fuser and the operations that can be part of a loop nest.

Such an operation is a function of an index. `Fusible.define` is given a `Point`, which is one
symbolic index into the result, and adds the nodes that compute the element there. An addition is,
in outline:

    def define(self, point):
        return point.add(Term(self, dtype, (point.load(0), point.load(1))))

The fuser chooses the index. To inline `t = a + b` into a nest that loads `t[j, i]`, it defines the
addition at (j, i), and the nest then loads `a[j, i]` and `b[j, i]` instead.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from math import prod
from typing import ClassVar, cast

from cuelist.engine.ir.affine import Access, Affine, Box, address_of, ranges_of
from cuelist.engine.ir.nest import Load, Nest, Node, Select
from cuelist.engine.ir.operation import Command, Operation, Role
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape, ceil_div


class Fusible(Operation, ABC):
    """An operation that can be part of a loop nest.

    Operands are already broadcast, so the leading axes of each are the result's. Any further axes
    are the operation's own, such as those that a reduction sums over.

    The three methods that estimate a nest concern the whole nest, not this operation. They are here
    because the cost model lives in `ops/codegen`, which the passes may not import.
    """

    role: ClassVar = Role.NEST
    is_pure: ClassVar = True  # a scatter is not, and `writes_through_table` says so
    operands_line_up: ClassVar = True  # False if they have shapes of their own, as in concatenation
    reduces: ClassVar = False

    @abstractmethod
    def define(self, point: Point) -> int:
        """Add the nodes that compute the result at `point`, and return the final node's number."""

    @abstractmethod
    def estimate(self, nest: Nest, target: Target, epilogue_bytes: int = 0) -> float:
        """Return the microseconds that a nest takes, or infinity if no tiling suits it.

        If `epilogue_bytes` is not 0, the nest is expected to become the epilogue of a result of
        that size. It then saves a launch, and the time to store and load that result.
        """

    @abstractmethod
    def has_schedule(self, nest: Nest, target: Target) -> bool:
        """Return whether any tiling suits the nest, which is often quicker than an estimate."""

    @abstractmethod
    def least_estimate(self, target: Target) -> float:
        """Return a lower bound on the estimate of any nest that is not an epilogue."""

    @abstractmethod
    def complex_part(self, is_imaginary: bool) -> Operation:
        """Return the operation of a term that takes one part of this operation's complex value."""

    @property
    def is_copy(self) -> bool:
        """Whether it only copies its one operand, perhaps to another type."""
        return False

    @property
    def rounds_by_order(self) -> bool:
        """Whether its result may depend on the order in which a kernel takes its terms."""
        return self.reduces and self.name not in ("max", "min", "argmax", "argmin")

    @property
    def code_size(self) -> int:
        """How much code it adds to a kernel, where plain arithmetic adds 1."""
        return 1

    def parts_to_store(self, command: Command) -> list[Command]:
        """Return commands to use instead of this one if its result is stored, or an empty list.

        A large concatenation becomes one copy for each piece, which can then fuse with the piece's
        producer.
        """
        return []


class NestBuilder:
    """The axes and nodes of a nest under construction. Slots and scalars are still the program's.

    A load is *open* while the command that writes its elements may still be inlined in its place.
    It is *closed* once it is certain to read memory. A gather is closed from the start.

    Nodes are only ever appended. When a load is inlined it stays in the list, and `replaced`
    redirects its users, so `nodes` is not in the order of computation until `canonicalize` sorts
    it.
    """

    def __init__(self) -> None:
        self.extents: list[int] = []
        self.nodes: list[Node] = []
        self.open_loads: dict[Access, int] = {}  # with the number of each one's node
        self.closed_loads: list[Access] = []
        self.replaced: dict[int, int] = {}  # for a load that was inlined, the node of its value
        self.concatenates = False  # whether there is a `Select`

    def add(self, node: Node) -> int:
        """Add a node and return its number. An open load of the same access is reused."""
        number = len(self.nodes)
        if isinstance(node, Load):
            if node.access.table:
                self.closed_loads.append(node.access)
            elif (earlier := self.open_loads.setdefault(node.access, number)) < number:
                return earlier
        elif isinstance(node, Select):
            self.concatenates = True
        self.nodes.append(node)
        return number

    def index_over(self, shape: Shape, taken: set[int]) -> list[Affine]:
        """Return an index that runs over all of `shape`, adding axes only where it must.

        Each extent takes the first axis of that extent that is not in `taken`, or several
        consecutive ones with that product, and adds them to `taken`. Reusing axes makes the
        reductions and the stores of a row run over the same axis, so that they share their loads
        and other nodes.
        """
        index = []
        for extent in shape:
            axes = self._consecutive_axes(extent, taken)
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

    def _consecutive_axes(self, extent: int, taken: set[int]) -> list[int] | None:
        """Return the shortest run of axes outside `taken` whose extents multiply to `extent`."""
        unused = [axis for axis in range(len(self.extents)) if axis not in taken]
        extents = [self.extents[axis] for axis in unused]
        for count in range(len(unused) + 1):
            for first in range(len(unused) - count + 1):
                if prod(extents[first : first + count]) == extent:
                    return unused[first : first + count]
        return None


class NotAffine(Exception):
    """Raised by `Fusible.define` if affine addresses and boxes cannot express it at this index."""


class Point:
    """One symbolic element of a command's result: what `Fusible.define` is asked to compute.

    `index` has an affine form of the nest's axes for each axis of the result. The value is needed
    only within `box`. `add` adds a node to the nest. It and the methods that load return the node's
    number.
    """

    def __init__(
        self, builder: NestBuilder, command: Command, index: Sequence[Affine], box: Box = ()
    ) -> None:
        self.command, self.index, self.add = command, index, builder.add
        self._builder, self._box = builder, box

    def load(self, number: int, reduction_index: Sequence[Affine] = ()) -> int:
        """Load operand `number` at this point, and at `reduction_index` along its further axes."""
        return self._load(number, [*self.index, *reduction_index], self._box)

    def gather(self, number: int, index: int) -> int:
        """Load from operand `number`, indexing its last axis with the value of node `index`."""
        slot, layout = self.command.reads[number]
        table = layout.shape[-1], layout.strides[-1]
        access = Access(slot, layout.dtype, address_of(layout, self.index), (), table)
        return self.add(Load(access, (index,)))

    def reduction_index(self, shape: Shape) -> list[Affine]:
        """Return an index over `shape`, along axes that this point does not depend on."""
        taken = {axis for form in self.index for axis in form.axes}
        return self._builder.index_over(shape, taken | {axis for axis, *_ in self._box})

    def load_piece(self, number: int, axis: int, start: int) -> tuple[Box, int] | None:
        """Load an operand of a concatenation, which fills the result from `start` on along `axis`.

        Return the box of the points that fall within this operand, and the load. Return None if
        none does.
        """
        extent, (offset, steps) = self.command.reads[number].layout.shape[axis], self.index[axis]
        index = list(self.index)
        index[axis] = Affine(offset - start, steps)
        if not steps:  # every point has the same index along the axis
            is_inside = 0 <= offset - start < extent
            return ((), self._load(number, index, self._box)) if is_inside else None
        if len(steps) > 1:
            raise NotAffine
        ((along, step),) = steps
        # Solve start <= offset + step * i < start + extent for i, the index of the nest's axis.
        low, high = start - offset, start + extent - 1 - offset
        if step < 0:
            low, high = high, low
        within = ranges_of(self._builder.extents, self._box)[along]
        first, stop = max(within.start, ceil_div(low, step)), min(within.stop, high // step + 1)
        if first >= stop:
            return None
        side = along, first, stop
        box = tuple(sorted([side, *[other for other in self._box if other[0] != along]]))
        return (side,), self._load(number, index, box)

    def _load(self, number: int, index: Sequence[Affine], box: Box) -> int:
        slot, layout = self.command.reads[number]
        address, extents = address_of(layout, index), self._builder.extents
        if box:
            # Keep only the guards that the load needs. A side of one index becomes part of the
            # offset, and a side on an axis that the address does not use is dropped.
            offset, steps, sides = address.offset, dict(address.steps), []
            for axis, start, stop in box:
                if stop - start == 1:
                    offset += start * steps.pop(axis, 0)
                elif axis in steps and stop - start < extents[axis]:
                    sides.append((axis, start, stop))
            address, box = Affine(offset, tuple(steps.items())), tuple(sides)
        return self.add(Load(Access(slot, layout.dtype, address, box)))


def fusible(command: Command) -> Fusible:
    """Return the operation of a command in a nest. This is a cast, since `isinstance` is slow."""
    return cast("Fusible", command.operation)


def element_wise(commands: Iterable[Command]) -> list[Command]:
    """Return those of a nest's commands that are not reductions."""
    return [command for command in commands if not fusible(command).reduces]
