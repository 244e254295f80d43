"""A loop nest: element-wise work, views, gathers, concatenation and reductions, as one graph.

Each node is a function of some of the nest's axes. A reduction binds axes, and a store visits all
that it depends on. Nothing says which axes become loops or threads: a schedule decides that.
Every load sees memory as it was before the nest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeAlias

from attrs import frozen

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.affine import Access, Affine, Box
from cuelist.engine.ir.operation import Operation, Region
from cuelist.engine.layout import Layout, Shape

Arguments: TypeAlias = tuple[int, ...]  # the numbers of earlier nodes


class Load(NamedTuple):
    """Through a table, its argument is the index. Outside its box it has no meaning."""

    access: Access
    arguments: Arguments = ()

    @property
    def dtype(self) -> DType:
        return self.access.dtype


class Index(NamedTuple):
    form: Affine
    dtype: DType
    arguments: Arguments = ()


class Produced(NamedTuple):
    """In an epilogue, the element that the kernel has computed, in this `half` if it has two."""

    dtype: DType
    arguments: Arguments = ()
    half: int = 0


class Term(NamedTuple):
    """An element-wise operation, and the numbers of its scalars."""

    operation: Operation
    dtype: DType
    arguments: Arguments
    scalars: tuple[int, ...] = ()


class Select(NamedTuple):
    """Its first argument within `box`, and its second elsewhere."""

    box: Box
    dtype: DType
    arguments: Arguments


class Reduce(NamedTuple):
    combiner: str
    axes: Shape
    dtype: DType
    arguments: Arguments


class Store(NamedTuple):
    """Takes the value. Through a table it also takes the index, and perhaps whether to write."""

    access: Access
    arguments: Arguments


Node: TypeAlias = Load | Index | Produced | Term | Select | Reduce


@frozen(cache_hash=True, slots=False)
class Nest:
    """Slots and scalars are numbered from 0, so that equal work is an equal nest anywhere."""

    extents: Shape
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]

    @cached_property
    def free_axes(self) -> list[frozenset[int]]:
        """The axes that each node depends on."""
        free: list[frozenset[int]] = []
        for node in self.nodes:
            axes = frozenset().union(*[free[argument] for argument in node.arguments])
            if isinstance(node, Reduce):
                axes = axes.difference(node.axes)
            elif isinstance(node, Load | Index):
                axes = axes.union(
                    (node.access.address if isinstance(node, Load) else node.form).axes
                )
            elif isinstance(node, Select):
                axes = axes.union([axis for axis, *_ in node.box])
            elif isinstance(node, Produced):
                axes = frozenset([axis for axis, n in enumerate(self.extents) if n > 1])
            free.append(axes)
        return free

    @cached_property
    def loads(self) -> list[Load]:
        return [node for node in self.nodes if isinstance(node, Load)]

    @cached_property
    def reductions(self) -> dict[int, Reduce]:
        return {n: node for n, node in enumerate(self.nodes) if isinstance(node, Reduce)}

    @cached_property
    def updated(self) -> frozenset[tuple[int, Affine]]:
        """The slot and the address of each store that works in place."""
        loaded = {(access.slot, access.address) for access, _ in self.loads}
        return frozenset(loaded & {(access.slot, access.address) for access, _ in self.stores})

    @property
    def accesses(self) -> list[Access]:
        return [access for access, _ in (*self.loads, *self.stores)]

    def is_updated(self, access: Access) -> bool:
        return (access.slot, access.address) in self.updated

    def axes_of(self, store: Store) -> frozenset[int]:
        free = [self.free_axes[argument] for argument in store.arguments]
        return frozenset(store.access.address.axes).union(*free)

    def volume(self, axes: Iterable[int]) -> int:
        return prod([self.extents[axis] for axis in axes])


class BoundNest(NamedTuple):
    """A nest, with the program's slot and scalar for each of its own."""

    nest: Nest
    slots: tuple[int, ...]
    scalars: tuple[int, ...]

    @property
    def reads(self) -> tuple[Region, ...]:
        return tuple([self.region(access) for access, _ in self.nest.loads])

    @property
    def writes(self) -> tuple[Region, ...]:
        return tuple([self.region(access) for access, _ in self.nest.stores])

    def rebound(self, slots: Sequence[int], scalars: Sequence[int]) -> BoundNest:
        """For a nest that was made from another, which has these slots and scalars."""
        own_scalars = tuple([scalars[number] for number in self.scalars])
        return BoundNest(self.nest, tuple([slots[slot] for slot in self.slots]), own_scalars)

    def region(self, access: Access) -> Region:
        return Region(self.slots[access.slot], access.layout(self.nest.extents))

    def origin(self, access: Access) -> Region:
        """The element at index 0 of every axis, which a box may leave out."""
        slot, dtype, (offset, _), *_ = access
        return Region(self.slots[slot], Layout(dtype, (), (), offset * dtype.itemsize))


def with_axes(
    node: Node, form_of: Callable[[Affine], Affine], axes_of: Sequence[Sequence[int]]
) -> Node:
    """`node` over other axes. `axes_of` lists those that stand for each old one."""

    def box_of(box: Box) -> Box:
        return tuple([(axes_of[axis][0], start, stop) for axis, start, stop in box])

    if isinstance(node, Load):
        address, box = form_of(node.access.address), box_of(node.access.box)
        slot, dtype, *_, table = node.access
        return Load(Access(slot, dtype, address, box, table), node.arguments)
    if isinstance(node, Index):
        return node._replace(form=form_of(node.form))
    if isinstance(node, Select):
        return node._replace(box=box_of(node.box))
    if isinstance(node, Reduce):
        return node._replace(axes=tuple([new for axis in node.axes for new in axes_of[axis]]))
    return node
