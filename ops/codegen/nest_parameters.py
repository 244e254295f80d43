"""Separates what a nest's kernel takes at run time from what its source depends on.

It takes a nest and its tiling. Addresses, steps, extents and scalars become the members of the
kernel's struct. For `sum(x * 2, axis=1)` on a 4096 x 1024 matrix those are:

    extent0 = 4096, extent1 = 1024, load0 = x, step1 = 1024, scalar0 = 2, store2 = the result

What remains is the nest with the members' names in place of those values. That is the key under
which cuda_nest.py caches the source. The same sum over 4000 rows with the same tiling has the same
key, so only its members are worked out again.
"""

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from cuelist.engine.ir.affine import Access, Affine, Box
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.nest import BoundNest, Index, Load, Node, Select, Term
from cuelist.ops.codegen.parameters import Output, Value, divisor
from cuelist.ops.codegen.schedules.structure import Structure, dimensions_in
from cuelist.ops.codegen.schedules.tiling import Placement, Tiling
from cuelist.ops.codegen.terms import scalar_members

MAX_NARROW_INDEX = 2**31 - 2**20  # indices below this are 32-bit, with room for a tile past the end

# Pairs of an axis and the name of a member. A step of 1 needs no member, and has the name "".
MemberNames = tuple[tuple[int, str], ...]


class AccessMembers(NamedTuple):
    """A load or a store, with the names of members in place of its numbers."""

    name: str  # of the pointer
    steps: MemberNames
    box: MemberNames
    is_indirect: bool  # whether it is a gather or a scatter
    is_updated: bool  # whether the nest both loads and stores this address
    vector: int | None  # the dimension along which it moves whole vectors, if any


class IndexMembers(NamedTuple):
    """An `Index` node, with the names of members in place of its numbers."""

    steps: MemberNames
    offset: str  # empty if it needs no member


class NestParameters:
    """The `members` of a tiled nest's struct, and which of them each node and store uses.

    Two of these are equal if their kernels have the same source, whatever their members' values.
    """

    def __init__(self, bound: BoundNest, tiling: Tiling) -> None:
        self.bound, self.tiling, nest = bound, tiling, bound.nest
        self.structure = Structure(nest, [dimension.axes for dimension in tiling.dimensions])
        self.members: dict[str, Value] = {}
        # These three are keyed by the number of the Load, Index or Select node.
        self.loads: dict[int, AccessMembers] = {}
        self.positions: dict[int, IndexMembers] = {}
        self.boxes: dict[int, MemberNames] = {}
        self._names: dict[Hashable, str] = {}
        # The numbers of the dimensions on the grid, with the fastest-varying first.
        self.grid = [n for n in tiling.order if tiling.dimensions[n].placement is Placement.GRID]
        self.blocks = tiling.cluster * prod([tiling.dimensions[n].block_count for n in self.grid])
        # A bound on every index and offset, which each access raises.
        self._largest_index = max(
            [d.extent + d.tile * d.blocks for d in tiling.dimensions], default=0
        )
        dimensions = self._add_dimensions()
        nodes = tuple([self._add_node(number, node) for number, node in enumerate(nest.nodes)])
        self.stores = [
            self._add_access(access, arguments[1:], mask, is_store=True)
            for (access, arguments), mask in zip(nest.stores, self.structure.stored, strict=True)
        ]
        self.index_type = "i32" if self._largest_index < MAX_NARROW_INDEX else "i64"
        stores = tuple(self.stores), tuple([(s.access.dtype, s.arguments) for s in nest.stores])
        self._key = nodes, stores, dimensions, tiling.order, tiling.threads, self.index_type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NestParameters) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def _add_dimensions(self) -> Hashable:
        """Add the members that the dimensions need, and return the dimensions' part of the key."""
        dimensions, extents, keys = self.tiling.dimensions, self.bound.nest.extents, []
        for number in self.grid[:-1]:
            self.members[f"tiles{number}"] = divisor(dimensions[number].block_count)
        for number, dimension in enumerate(dimensions):
            axes, extent, placement, lanes, vector, items, blocks = dimension
            if not (is_unrolled := dimension.is_unrolled):
                self.members[f"extent{number}"] = extent
            for axis in reversed(axes[1:]):
                self.members[f"axis{axis}"] = divisor(extents[axis])
            if placement is Placement.LOOP and blocks > 1:
                self.members["splits"] = blocks
                blocks = -1  # the source is the same for any number of splits
            keys.append((axes, is_unrolled, placement, lanes, vector, items, blocks))
        return tuple(keys)

    def _add_node(self, number: int, node: Node) -> tuple[object, ...]:
        """Add the members that a node needs, and return the node's part of the key."""
        names: Hashable
        if isinstance(node, Load):
            mask = self.structure.free[number]
            names = self.loads[number] = self._add_access(node.access, node.arguments, mask)
        elif isinstance(node, Index):
            offset, steps = node.form
            name = self._add(("offset", offset), "offset", offset) if offset or not steps else ""
            names = self.positions[number] = IndexMembers(self._add_steps(node.form), name)
        elif isinstance(node, Select):
            names = self.boxes[number] = self._add_box(node.box)
        else:
            if isinstance(node, Term) and node.scalars:
                self.members |= scalar_members(node, self.bound)
            return node
        return type(node), names, node.dtype, node.arguments

    def _add_access(
        self, access: Access, index_nodes: Sequence[int], mask: int, *, is_store: bool = False
    ) -> AccessMembers:
        nest, origin = self.bound.nest, self.bound.origin(access)
        if is_store:
            name = self._add((access, True), "store", Output(origin))
        else:
            name = self._add((access, False), "load", origin)
        if access.table:
            self.members[f"{name}_rows"], self.members[f"{name}_stride"] = access.table
            self.members["failure"] = FailureWord()
        reach = sum([abs(step) * nest.extents[axis] for axis, step in access.address.steps])
        self._largest_index = max(self._largest_index, reach)
        steps, box = self._add_steps(access.address), self._add_box(access.box)
        vector = self._vector_of(access, index_nodes, mask)
        return AccessMembers(name, steps, box, bool(access.table), nest.is_updated(access), vector)

    def _vector_of(self, access: Access, index_nodes: Sequence[int], mask: int) -> int | None:
        for number in dimensions_in(mask):
            width = self.tiling.dimensions[number].vector
            if width > 1 and self.structure.is_vector(access, index_nodes, number, width):
                return number
        return None

    def _add_steps(self, form: Affine) -> MemberNames:
        """Equal steps along an axis share a member, so the kernel multiplies by it only once."""
        return tuple(
            [
                (axis, "" if step == 1 else self._add(("step", axis, step), "step", step))
                for axis, step in form.steps
            ]
        )

    def _add_box(self, box: Box) -> MemberNames:
        """Each side of a box is a member that holds its start and its length."""
        return tuple([(s[0], self._add(s, "side", [s[1], s[2] - s[1]])) for s in box])

    def _add(self, key: Hashable, stem: str, value: Value) -> str:
        """Return the name of the member for `key`, and add the member if it is new."""
        if (name := self._names.get(key)) is None:
            name = self._names[key] = f"{stem}{len(self._names)}"
            self.members[name] = value
        return name
