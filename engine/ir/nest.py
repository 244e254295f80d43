"""A loop nest: element-wise work, views, gathers, concatenation and reductions, as one graph.

A nest has *axes*, which are its loop variables, and each axis has an *extent*. A *point* is one
value of every axis. The body is a list of nodes, each of which refers to earlier ones by number.
For `y = x / x.sum(axis=1, keepdims=True)`, with `x` of shape (4, 10) and axes i and j:

    node 0   Load    x[10 * i + j]              depends on i and j
    node 1   Reduce  sum of node 0 over j       depends on i
    node 2   Term    node 0 / node 1            depends on i and j
             Store   y[10 * i + j] = node 2

A node's value depends on some of the axes, its *free axes*. A reduction removes its own axes from
those of its argument, and a store runs over all the axes that it depends on. Every load sees memory
as it was before the nest, whatever the nest stores.

A nest does not say which axes become loops and which become threads. `ops/codegen` decides that by
choosing a tiling, and then generates the kernel.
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
    """An element of memory. Outside the access's box nothing is read, and it has no value.

    A gather has one argument, the index into the access's table. Other loads have none.
    """

    access: Access
    arguments: Arguments = ()

    @property
    def dtype(self) -> DType:
        return self.access.dtype


class Index(NamedTuple):
    """The value of an affine form of the indices, as `arange` and `argmax` need."""

    form: Affine
    dtype: DType
    arguments: Arguments = ()


class Produced(NamedTuple):
    """In an epilogue, the element of the anchor's result that the kernel has just computed.

    If the anchor pairs the halves of its result (see `Operation.in_halves`), `half` says which of
    the two elements this is.
    """

    dtype: DType
    arguments: Arguments = ()
    half: int = 0


class Term(NamedTuple):
    """An element-wise operation on other nodes, and on the scalars with these numbers."""

    operation: Operation
    dtype: DType
    arguments: Arguments
    scalars: tuple[int, ...] = ()


class Select(NamedTuple):
    """Concatenation: the first argument at points within `box`, and the second elsewhere."""

    box: Box
    dtype: DType
    arguments: Arguments


class Reduce(NamedTuple):
    """A reduction of its arguments over `axes`. `combiner` is its kind, such as "sum"."""

    combiner: str
    axes: Shape
    dtype: DType
    arguments: Arguments


class Store(NamedTuple):
    """A write to memory, whose first argument is the value.

    A scatter also takes the index into its table. If indices may repeat, a third argument says
    whether this point is the one that writes.
    """

    access: Access
    arguments: Arguments


Node: TypeAlias = Load | Index | Produced | Term | Select | Reduce


@frozen(cache_hash=True, slots=False)
class Nest:
    """The extents of the axes, the nodes in an order in which they can be computed, and the stores.

    A nest numbers its own slots and scalars from 0. The same work on other buffers is then an equal
    nest, and shares its tiling and its kernel. `BoundNest` ties it to a program.
    """

    extents: Shape
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]

    @cached_property
    def free_axes(self) -> list[frozenset[int]]:
        """For each node, the axes that its value depends on."""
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
        """The `Reduce` nodes, by their numbers."""
        return {n: node for n, node in enumerate(self.nodes) if isinstance(node, Reduce)}

    @cached_property
    def updated(self) -> frozenset[tuple[int, Affine]]:
        """The (slot, address) pairs that are both loaded and stored, as in `x += 1`."""
        loaded = {(access.slot, access.address) for access, _ in self.loads}
        return frozenset(loaded & {(access.slot, access.address) for access, _ in self.stores})

    @property
    def accesses(self) -> list[Access]:
        return [access for access, _ in (*self.loads, *self.stores)]

    def is_updated(self, access: Access) -> bool:
        """Return whether the nest both loads and stores at this access's slot and address."""
        return (access.slot, access.address) in self.updated

    def axes_of(self, store: Store) -> frozenset[int]:
        """Return the axes that a store runs over: those of its address and of its arguments."""
        free = [self.free_axes[argument] for argument in store.arguments]
        return frozenset(store.access.address.axes).union(*free)

    def volume(self, axes: Iterable[int]) -> int:
        """Return the product of the extents of `axes`."""
        return prod([self.extents[axis] for axis in axes])


class BoundNest(NamedTuple):
    """A nest within a program, with the program's number for each of its slots and scalars."""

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
        """Return this nest bound to the program, where it is now bound to another nest.

        A part that is split off a nest refers to the slots and scalars of that parent. `slots` and
        `scalars` are the parent's own binding to the program.
        """
        own_scalars = tuple([scalars[number] for number in self.scalars])
        return BoundNest(self.nest, tuple([slots[slot] for slot in self.slots]), own_scalars)

    def region(self, access: Access) -> Region:
        """Return the region of the program that one of the nest's accesses touches."""
        return Region(self.slots[access.slot], access.layout(self.nest.extents))

    def origin(self, access: Access) -> Region:
        """Return the element that an access addresses where every index is 0.

        Kernels compute addresses from it. If the access has a box, it may lie outside the buffer.
        """
        slot, dtype, (offset, _), *_ = access
        return Region(self.slots[slot], Layout(dtype, (), (), offset * dtype.itemsize))


def with_axes(
    node: Node, form_of: Callable[[Affine], Affine], axes_of: Sequence[Sequence[int]]
) -> Node:
    """Return `node` rewritten for a new set of axes, as after splitting or merging some.

    `form_of` rewrites an affine form, and `axes_of[axis]` lists the new axes that replace an old
    one. An axis that a box restricts must be replaced by exactly one.
    """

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
