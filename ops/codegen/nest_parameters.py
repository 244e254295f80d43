"""Takes a nest under a tiling, and parts its numbers from its form.

The numbers become the members of the kernel's struct: addresses, strides, extents and scalars. The
form is the nest with the members' names in their place, and the kernel's text rests on it alone. So
for `x + y` on 130 rows after 200, only the members are new.
"""

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from cuelist.engine.ir.affine import Access, Affine, Box
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.nest import BoundNest, Index, Load, Node, Select, Term
from cuelist.ops.codegen.parameters import Output, Value, divisor
from cuelist.ops.codegen.schedules.structure import Structure, members
from cuelist.ops.codegen.schedules.tiling import Tiling, Walk
from cuelist.ops.codegen.terms import scalar_members

MAX_NARROW_INDEX = 2**31 - 2**20  # leaves room for a tile past the end

Names = tuple[tuple[int, str], ...]  # axes, each with a member. A step of 1 has the name ""


class Operand(NamedTuple):
    """An access by its members. `vector` is the dimension along which it moves whole vectors."""

    name: str
    steps: Names
    box: Names
    has_table: bool
    is_updated: bool
    vector: int | None


class Position(NamedTuple):
    """An index by its members. An offset of 0 needs none."""

    steps: Names
    offset: str


class NestParameters:
    """`loads`, `positions` and `boxes` go by the numbers of their nodes."""

    def __init__(self, bound: BoundNest, tiling: Tiling) -> None:
        self.bound, self.tiling, nest = bound, tiling, bound.nest
        self.structure = Structure(nest, [dimension.axes for dimension in tiling.dimensions])
        self.members: dict[str, Value] = {}
        self.loads: dict[int, Operand] = {}
        self.positions: dict[int, Position] = {}
        self.boxes: dict[int, Names] = {}
        self._names: dict[Hashable, str] = {}
        self.grid = [n for n in tiling.order if tiling.dimensions[n].walk is Walk.GRID]
        self.blocks = tiling.cluster * prod([tiling.dimensions[n].block_count for n in self.grid])
        self._reach = max([d.extent + d.tile * d.blocks for d in tiling.dimensions], default=0)
        dimensions = self._add_dimensions()
        nodes = tuple([self._add_node(number, node) for number, node in enumerate(nest.nodes)])
        self.stores = [
            self._add_access(access, given[1:], mask, is_store=True)
            for (access, given), mask in zip(nest.stores, self.structure.stored, strict=True)
        ]
        self.index_type = "i32" if self._reach < MAX_NARROW_INDEX else "i64"
        stores = tuple(self.stores), tuple([(a.dtype, given) for a, given in nest.stores])
        self._form = nodes, stores, dimensions, tiling.order, tiling.threads, self.index_type

    def __eq__(self, other: object) -> bool:
        """Whether they have one form, and so one text."""
        return isinstance(other, NestParameters) and self._form == other._form

    def __hash__(self) -> int:
        return hash(self._form)

    def _add_dimensions(self) -> Hashable:
        dimensions, extents, forms = self.tiling.dimensions, self.bound.nest.extents, []
        for number in self.grid[:-1]:
            self.members[f"tiles{number}"] = divisor(dimensions[number].block_count)
        for number, dimension in enumerate(dimensions):
            axes, extent, walk, lanes, vector, items, blocks = dimension
            if not (is_unrolled := dimension.is_unrolled):
                self.members[f"extent{number}"] = extent
            for axis in reversed(axes[1:]):
                self.members[f"axis{axis}"] = divisor(extents[axis])
            if walk is Walk.LOOP and blocks > 1:
                self.members["splits"], blocks = blocks, -1
            forms.append((axes, is_unrolled, walk, lanes, vector, items, blocks))
        return tuple(forms)

    def _add_node(self, number: int, node: Node) -> tuple[object, ...]:
        form: Hashable
        if isinstance(node, Load):
            mask = self.structure.free[number]
            form = self.loads[number] = self._add_access(node.access, node.arguments, mask)
        elif isinstance(node, Index):
            offset, steps = node.form
            name = self._add(("offset", offset), "offset", offset) if offset or not steps else ""
            form = self.positions[number] = Position(self._add_steps(node.form), name)
        elif isinstance(node, Select):
            form = self.boxes[number] = self._add_box(node.box)
        else:
            if isinstance(node, Term) and node.scalars:
                self.members |= scalar_members(node, self.bound)
            return node
        return type(node), form, node.dtype, node.arguments

    def _add_access(
        self, access: Access, picks: Sequence[int], mask: int, *, is_store: bool = False
    ) -> Operand:
        nest, origin = self.bound.nest, self.bound.origin(access)
        if is_store:
            name = self._add((access, True), "store", Output(origin))
        else:
            name = self._add((access, False), "load", origin)
        if access.table:
            self.members[f"{name}_rows"], self.members[f"{name}_stride"] = access.table
            self.members["failure"] = FailureWord()
        reach = sum([abs(step) * nest.extents[axis] for axis, step in access.address.steps])
        self._reach = max(self._reach, reach)
        steps, box = self._add_steps(access.address), self._add_box(access.box)
        vector = self._vector_of(access, picks, mask)
        return Operand(name, steps, box, bool(access.table), nest.is_updated(access), vector)

    def _vector_of(self, access: Access, picks: Sequence[int], mask: int) -> int | None:
        for number in members(mask):
            width = self.tiling.dimensions[number].vector
            if width > 1 and self.structure.is_vector(access, picks, number, width):
                return number
        return None

    def _add_steps(self, form: Affine) -> Names:
        """Operands with one stride share its member, and so its product with the index."""
        return tuple(
            [
                (axis, "" if step == 1 else self._add(("step", axis, step), "step", step))
                for axis, step in form.steps
            ]
        )

    def _add_box(self, box: Box) -> Names:
        return tuple([(s[0], self._add(s, "side", [s[1], s[2] - s[1]])) for s in box])

    def _add(self, key: Hashable, stem: str, value: Value) -> str:
        if (name := self._names.get(key)) is None:
            name = self._names[key] = f"{stem}{len(self._names)}"
            self.members[name] = value
        return name
