"""A nest seen by dimensions: what each node depends on, and in which loops it is evaluated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.nest import Load, Nest, Reduce, Term
from cuelist.engine.layout import ALIGNMENT, Shape
from cuelist.ops.codegen.expression import expression_of

# The loops around a statement, from the outermost: each one's dimension, and the pass that it is.
Scope: TypeAlias = tuple[tuple[int, int], ...]

SHORT_AXIS = 32


@cache
def members(mask: int) -> tuple[int, ...]:
    return tuple([number for number in range(mask.bit_length()) if mask >> number & 1])


class Loops(NamedTuple):
    """Each node is evaluated in the outermost of its readers' loops that has all of its indices.

    A node's `passes` is how many looped reductions must end, one after another, before it is known.
    `bodies` are the scopes in which each reduction takes its elements.
    """

    passes: list[int]
    scopes: list[set[Scope]]
    bodies: dict[tuple[int, Scope], Scope]
    of_stores: list[Scope]


class Structure:
    """Sets of dimensions are bit sets. `groups` holds the axes of each, from the outermost."""

    def __init__(self, nest: Nest, groups: Sequence[Shape]) -> None:
        self.nest, self.groups = nest, groups
        self._bits = {axis: 1 << number for number, axes in enumerate(groups) for axis in axes}
        self.free = list(map(self.mask_of, nest.free_axes))
        self.bound = {number: self.mask_of(node.axes) for number, node in nest.reductions.items()}
        self.stored = [self.mask_of(nest.axes_of(store)) for store in nest.stores]
        self.in_place = [nest.is_updated(store.access) for store in nest.stores]
        self.reduced = self.mask_of(
            [axis for node in nest.reductions.values() for axis in node.axes]
        )
        # Blocks cannot wait for each other: not to combine, nor to read before one of them writes.
        self.parallel = ~self.reduced
        for mask, is_in_place in zip(self.stored, self.in_place, strict=True):
            self.parallel &= mask if is_in_place else -1
        self._loops: dict[int, Loops | None] = {}

    @cached_property
    def shortcuts(self) -> dict[int, float]:
        """The terms that take their quicker form, with its instructions.

        Only a term over more dimensions than any load does. There, arithmetic is the limit, and
        elsewhere it would only cost registers.
        """
        nodes, free = self.nest.nodes, self.free
        return {
            number: instructions
            for number, term in enumerate(nodes)
            if isinstance(term, Term)
            and (instructions := expression_of(term).shortcut_instructions)
            and all(free[number] & ~free[n] for n, x in enumerate(nodes) if isinstance(x, Load))
        }

    def mask_of(self, axes: Iterable[int]) -> int:
        return sum({self._bits[axis] for axis in axes})

    def is_vector(self, access: Access, picks: Sequence[int], number: int, width: int) -> bool:
        """Whether `width` neighbours along this dimension are one aligned piece of the operand."""
        axis, (offset, steps) = self.groups[number][-1], access.address
        piece = min(width, ALIGNMENT // access.dtype.itemsize)
        others = [
            offset,
            *[step for other, step in steps if other != axis],
            (access.table or (0, 0))[1],
        ]
        return (
            (axis, 1) in steps
            and not any(step % piece for step in others)
            and not any(start % width or stop % width for a, start, stop in access.box if a == axis)
            and not any(axis in self.nest.free_axes[pick] for pick in picks)
        )

    def can_split(self, number: int) -> bool:
        """Whether nothing that walks this dimension needs a total over it, and what is left for
        the second kernel is no wider than a total.
        """
        bit, nest, needs_total = 1 << number, self.nest, list[bool]()
        totals = [self.free[n] for n, bound in self.bound.items() if bound & bit]
        if any(not mask & bit and all(mask & ~free for free in totals) for mask in self.stored):
            return False
        for n, node in enumerate(nest.nodes):
            below, binds = any(needs_total[a] for a in node.arguments), self.bound.get(n, 0) & bit
            if below and (binds or self.free[n] & bit):
                return False
            needs_total.append(below or bool(binds))
        return bool(self.reduced & bit) and not any(
            mask & bit and any(needs_total[argument] for argument in store.arguments)
            for mask, store in zip(self.stored, nest.stores, strict=True)
        )

    def loops(self, looped: int) -> Loops | None:
        """None if these dimensions cannot all be loops."""
        if looped not in self._loops:
            order = self._loop_order(looped)
            updates_in_loop = any(
                m & looped and p for m, p in zip(self.stored, self.in_place, strict=True)
            )
            is_legal = order is not None and not (updates_in_loop and len(order) > 1)
            self._loops[looped] = self._plan(order or []) if is_legal else None
        return self._loops[looped]

    def _loop_order(self, looped: int) -> list[int] | None:
        """A reduction's loops lie inside those of the indices that it depends on."""
        order: list[int] = []
        while looped:
            inner = {
                n
                for r, bound in self.bound.items()
                if self.free[r] & looped
                for n in members(bound)
            }
            ready = [number for number in members(looped) if number not in inner]
            if not ready:
                return None
            order.append(ready[0])
            looped ^= 1 << ready[0]
        return order

    def _plan(self, order: Sequence[int]) -> Loops:
        nest, looped, passes = self.nest, sum(1 << number for number in order), list[int]()
        for number, node in enumerate(nest.nodes):
            before = max([passes[argument] for argument in node.arguments], default=0)
            passes.append(before + bool(self.bound.get(number, 0) & looped))

        def loops_over(mask: int, which_pass: int) -> Scope:
            return tuple([(number, which_pass) for number in order if mask >> number & 1])

        def needed_part(scope: Scope, mask: int) -> Scope:
            while scope and not mask >> scope[-1][0] & 1:
                scope = scope[:-1]
            return scope

        scopes: list[set[Scope]] = [set() for _ in nest.nodes]
        earliest = [1 + max(passes[a] for a in store.arguments) for store in nest.stores]
        last = max(
            passes + [n for n, mask in zip(earliest, self.stored, strict=True) if mask & looped]
        )
        of_stores, bodies = [], {}
        for store, mask, first, in_place in zip(
            nest.stores, self.stored, earliest, self.in_place, strict=True
        ):
            of_stores.append(loops_over(mask, last if in_place else first))
            for argument in store.arguments:
                scopes[argument].add(needed_part(of_stores[-1], self.free[argument]))
        for number, node in reversed(list(enumerate(nest.nodes))):
            for scope in scopes[number]:
                inner = scope + loops_over(self.bound.get(number, 0), passes[number])
                if isinstance(node, Reduce):
                    bodies[number, scope] = inner
                for argument in node.arguments:
                    scopes[argument].add(needed_part(inner, self.free[argument]))
        return Loops(passes, scopes, bodies, of_stores)


def structures(nest: Nest) -> Iterator[Structure]:
    """Axes that play the same part are one dimension. One or two of them may also stand alone: to
    be a tile's sides where operands differ in order, or are shared between rows or columns.
    """
    accesses = sorted(nest.accesses, key=lambda access: -nest.volume(access.address.axes))
    steps = [dict(access.address.steps) for access in accesses]

    def distance(axis: int) -> int:
        return next((abs(each[axis]) for each in steps if axis in each), 1 << 62)

    by_part: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    stored = list(map(nest.axes_of, nest.stores))
    for axis in sorted(range(len(nest.extents)), key=distance, reverse=True):
        part = [axis in axes for axes in stored]
        for number, node in nest.reductions.items():
            part += [axis in node.axes, axis in nest.free_axes[number]]
        by_part[tuple(part)].append(axis)

    def structure(groups: list[list[int]]) -> Structure:
        ordered = sorted(
            [g for g in groups if g], key=lambda axes: distance(axes[-1]), reverse=True
        )
        return Structure(nest, list(map(tuple, ordered)))

    classes = sorted(by_part.values(), key=lambda axes: (len(axes) > 1, nest.volume(axes)))
    yield structure(classes)
    if len(classes) == 1 and not nest.reductions:
        # In a transpose with a short axis, any tile stores parts of sectors. Walking the result in
        # its own order stores whole ones, and L1 gathers the loads.
        written = dict(nest.stores[0].access.address.steps)
        in_order = sorted(classes[0], key=lambda axis: -abs(written.get(axis, 0)))
        if in_order != classes[0] and min(nest.extents) < SHORT_AXIS:
            yield structure([in_order])
    if classes and len(classes[-1]) > 1:
        *others, (*outer, inner) = classes
        yield structure([*others, outer, [inner]])
        if len(outer) > 1:
            contiguous = [
                axis for axis in outer if any(abs(each.get(axis, 0)) == 1 for each in steps)
            ]
            side = (contiguous or outer)[-1]
            yield structure([*others, [axis for axis in outer if axis != side], [side], [inner]])
