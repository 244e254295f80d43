"""Groups a nest's axes into dimensions, and analyses what the nest allows for each dimension.

It takes a nest, and gives a few `Structure`s, one for each grouping that is worth a search. A
structure answers the questions that do not depend on tile sizes: which dimensions can go on the
grid, which reductions can be split, and inside which loops each node is evaluated. Both the cost
model and the CUDA generator use those answers.

For example, `x - max(x, axis=1, keepdims=True)` has two dimensions. The rows (0) are parallel, so
they can go on the grid. The columns (1) are reduced, so they must be in registers or in a loop. If
they are a loop, the subtraction cannot start until the maximum is known, and the plan is:

    for each tile of columns:     # the scope ((1, 1),): dimension 1, pass 1
        load x, and take its maximum
    merge the threads' maxima     # the scope (), outside all loops
    for each tile of columns:     # the scope ((1, 2),): dimension 1, pass 2
        load x again, subtract, and store
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.nest import Load, Nest, Reduce, Term
from cuelist.engine.layout import ALIGNMENT, Shape
from cuelist.ops.codegen.expression import expression_of

# The loops around a statement, outermost first. Each is a pair of its dimension and its pass. The
# pass tells apart loops over the same dimension that run one after another.
Scope: TypeAlias = tuple[tuple[int, int], ...]

SHORT_AXIS = 32  # a transpose with an axis shorter than this is also tried without tiles


@cache
def dimensions_in(mask: int) -> tuple[int, ...]:
    """Return the numbers of the dimensions in a mask: 0b101 gives (0, 2)."""
    return tuple([number for number in range(mask.bit_length()) if mask >> number & 1])


class LoopPlan(NamedTuple):
    """Where each node and store of a nest goes, once it is known which dimensions are loops."""

    # For each node, how many loops must have run, one after another, before its value is known.
    passes: list[int]
    # For each node, the scopes in which it is evaluated. A node that is used in two loops is
    # evaluated in both, and one that does not depend on a loop is hoisted out of it.
    scopes: list[set[Scope]]
    # For a reduction's node and the scope of its result, the scope in which it accumulates.
    bodies: dict[tuple[int, Scope], Scope]
    store_scopes: list[Scope]


class Structure:
    """A nest with its axes grouped into dimensions. `groups` has the axes of each dimension.

    The other attributes are masks, in which bit n stands for dimension n.
    """

    def __init__(self, nest: Nest, groups: Sequence[Shape]) -> None:
        self.nest, self.groups = nest, groups
        self._bits = {axis: 1 << number for number, axes in enumerate(groups) for axis in axes}
        # For each node, the dimensions that its value depends on.
        self.free = list(map(self.mask_of, nest.free_axes))
        # For each reduction's node, the dimensions that it reduces over; and the union of those.
        self.reduces = {number: self.mask_of(node.axes) for number, node in nest.reductions.items()}
        self.reduced = self.mask_of(
            [axis for node in nest.reductions.values() for axis in node.axes]
        )
        # For each store, the dimensions that it covers, and whether it overwrites what is loaded.
        self.stored = [self.mask_of(nest.axes_of(store)) for store in nest.stores]
        self.in_place = [nest.is_updated(store.access) for store in nest.stores]
        # The dimensions that can go on the grid. Blocks cannot wait for each other, which rules out
        # the reduced ones. It also rules out any that an in-place store does not cover: all the
        # blocks along it would read an element that one of them overwrites.
        self.parallel = ~self.reduced
        for mask, is_in_place in zip(self.stored, self.in_place, strict=True):
            if is_in_place:
                self.parallel &= mask
        self._loop_plans: dict[int, LoopPlan | None] = {}

    @cached_property
    def fast_paths(self) -> dict[int, float]:
        """The nodes that use their function's fast path, each with the instructions that it takes.

        A node does so only if, for every load, it depends on a dimension that the load lacks, as in
        work on all pairs of points. Such a kernel is limited by arithmetic. In any other, the fast
        path would only cost registers.
        """
        return {
            number: instructions
            for number, term in enumerate(self.nest.nodes)
            if isinstance(term, Term)
            and (instructions := expression_of(term).fast_path_instructions)
            and self.outgrows_loads(number)
        }

    def outgrows_loads(self, number: int) -> bool:
        """Return whether, for every load, this node depends on a dimension that the load lacks."""
        nodes, free = self.nest.nodes, self.free
        return all(free[number] & ~free[n] for n, x in enumerate(nodes) if isinstance(x, Load))

    def mask_of(self, axes: Iterable[int]) -> int:
        """Return the mask of the dimensions that these axes belong to."""
        return sum({self._bits[axis] for axis in axes})

    def is_vector(
        self, access: Access, index_nodes: Sequence[int], number: int, width: int
    ) -> bool:
        """Return whether an access can move vectors of `width` elements along this dimension.

        `index_nodes` compute the index of a gather or a scatter, and are empty for other accesses.
        """
        axis, (offset, steps) = self.groups[number][-1], access.address
        per_instruction = min(width, ALIGNMENT // access.dtype.itemsize)
        other_terms = [offset, *[step for other, step in steps if other != axis]]
        if access.table:
            other_terms.append(access.table[1])
        return (
            # The elements are consecutive, and every vector is aligned.
            (axis, 1) in steps
            and not any(term % per_instruction for term in other_terms)
            # One bounds check and one gathered index serve the whole vector.
            and not any(start % width or stop % width for a, start, stop in access.box if a == axis)
            and not any(axis in self.nest.free_axes[node] for node in index_nodes)
        )

    def can_split(self, number: int) -> bool:
        """Return whether the reductions over this dimension can be divided among blocks.

        Their results are then known only in a second kernel (split.py), which does not visit this
        dimension. So `sqrt(sum(x))` can be split, and `x - sum(x)` cannot.
        """
        bit, nest = 1 << number, self.nest
        # A store that moves to the second kernel must be no larger than some reduction's result.
        results = [self.free[n] for n, mask in self.reduces.items() if mask & bit]
        if any(not mask & bit and all(mask & ~free for free in results) for mask in self.stored):
            return False
        # No node or store that visits the dimension may use the result of a reduction over it.
        needs_result: list[bool] = []
        for n, node in enumerate(nest.nodes):
            uses_result = any(needs_result[argument] for argument in node.arguments)
            reduces_it = bool(self.reduces.get(n, 0) & bit)
            if uses_result and (reduces_it or self.free[n] & bit):
                return False
            needs_result.append(uses_result or reduces_it)
        return bool(self.reduced & bit) and not any(
            mask & bit and any(needs_result[argument] for argument in store.arguments)
            for mask, store in zip(self.stored, nest.stores, strict=True)
        )

    def loop_plan(self, looped: int) -> LoopPlan | None:
        """Return the plan in which these dimensions are loops, or None if that is not legal."""
        if looped not in self._loop_plans:
            order = self._loop_order(looped)
            overwrites_in_loop = any(
                mask & looped and in_place
                for mask, in_place in zip(self.stored, self.in_place, strict=True)
            )
            # With several loops, an in-place store could overwrite what a later iteration loads.
            if order is None or (overwrites_in_loop and len(order) > 1):
                self._loop_plans[looped] = None
            else:
                self._loop_plans[looped] = self._place_nodes(order)
        return self._loop_plans[looped]

    def _loop_order(self, looped: int) -> list[int] | None:
        """Return the looped dimensions from the outermost in, or None if no order works.

        A reduction's loops must lie inside the loops that its result depends on. The row sums and
        the column sums of one matrix therefore cannot both be loops.
        """
        order: list[int] = []
        while looped:
            must_be_inner = {
                number
                for reduction, mask in self.reduces.items()
                if self.free[reduction] & looped
                for number in dimensions_in(mask)
            }
            ready = [number for number in dimensions_in(looped) if number not in must_be_inner]
            if not ready:
                return None
            order.append(ready[0])
            looped ^= 1 << ready[0]
        return order

    def _place_nodes(self, order: Sequence[int]) -> LoopPlan:
        nest, looped = self.nest, sum(1 << number for number in order)

        def loops_over(mask: int, which_pass: int) -> Scope:
            return tuple([(number, which_pass) for number in order if mask >> number & 1])

        def hoisted(scope: Scope, node: int) -> Scope:
            """Return `scope` without the innermost loops that the node does not depend on."""
            while scope and not self.free[node] >> scope[-1][0] & 1:
                scope = scope[:-1]
            return scope

        # A reduction in a loop is known one pass later than its arguments.
        passes: list[int] = []
        for number, node in enumerate(nest.nodes):
            before = max([passes[argument] for argument in node.arguments], default=0)
            passes.append(before + bool(self.reduces.get(number, 0) & looped))

        # A store goes in the first pass after its arguments are known. An in-place store waits for
        # the last pass, because earlier ones may still load the old values.
        earliest = [1 + max(passes[a] for a in store.arguments) for store in nest.stores]
        last = max(
            passes + [n for n, mask in zip(earliest, self.stored, strict=True) if mask & looped]
        )
        scopes: list[set[Scope]] = [set() for _ in nest.nodes]
        store_scopes = []
        for store, mask, first, in_place in zip(
            nest.stores, self.stored, earliest, self.in_place, strict=True
        ):
            store_scopes.append(loops_over(mask, last if in_place else first))
            for argument in store.arguments:
                scopes[argument].add(hoisted(store_scopes[-1], argument))

        # Working back from the stores, each node is evaluated wherever one of its users needs it.
        bodies = {}
        for number, node in reversed(list(enumerate(nest.nodes))):
            for scope in scopes[number]:
                inner = scope + loops_over(self.reduces.get(number, 0), passes[number])
                if isinstance(node, Reduce):
                    bodies[number, scope] = inner
                for argument in node.arguments:
                    scopes[argument].add(hoisted(inner, argument))
        return LoopPlan(passes, scopes, bodies, store_scopes)


def structures(nest: Nest) -> Iterator[Structure]:
    """Yield the groupings of the nest's axes that are worth a search, the coarsest first.

    Axes can share a dimension if every store and every reduction treats them alike. The first
    grouping merges all such axes. The later ones keep one or two axes of the largest group apart,
    which allows two-dimensional tiles. Those pay for a transpose, and for an operand that is
    broadcast along rows or columns. So `x + x.T` gives [(0, 1)] and then [(0,), (1,)].
    """
    largest_first = sorted(nest.accesses, key=lambda access: -nest.volume(access.address.axes))
    strides = [dict(access.address.steps) for access in largest_first]

    def stride_of(axis: int) -> int:
        """Return the axis's stride in the largest operand that has it, or else a huge one."""
        return next((abs(each[axis]) for each in strides if axis in each), 1 << 62)

    def structure(groups: list[list[int]]) -> Structure:
        """Number the dimensions from the longest stride to the shortest."""
        ordered = sorted(groups, key=lambda axes: stride_of(axes[-1]), reverse=True)
        return Structure(nest, list(map(tuple, ordered)))

    by_role: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    stored = list(map(nest.axes_of, nest.stores))
    for axis in sorted(range(len(nest.extents)), key=stride_of, reverse=True):
        role = [axis in axes for axes in stored]
        for number, node in nest.reductions.items():
            role += [axis in node.axes, axis in nest.free_axes[number]]
        by_role[tuple(role)].append(axis)
    # The largest group that has several axes comes last.
    groups = sorted(by_role.values(), key=lambda axes: (len(axes) > 1, nest.volume(axes)))
    yield structure(groups)

    if len(groups) == 1 and not nest.reductions:
        # In a transpose with a short axis, any tile writes only parts of 32-byte sectors. Visiting
        # the points in the result's order writes whole sectors, and L1 absorbs the scattered loads.
        written = dict(nest.stores[0].access.address.steps)
        in_result_order = sorted(groups[0], key=lambda axis: -abs(written.get(axis, 0)))
        if in_result_order != groups[0] and min(nest.extents) < SHORT_AXIS:
            yield structure([in_result_order])

    if groups and len(groups[-1]) > 1:
        *others, (*outer, inner) = groups
        yield structure([*others, outer, [inner]])
        if len(outer) > 1:
            # The tile's second side is an axis along which some operand is contiguous, if any is.
            contiguous = [
                axis for axis in outer if any(abs(each.get(axis, 0)) == 1 for each in strides)
            ]
            side = (contiguous or outer)[-1]
            yield structure([*others, [axis for axis in outer if axis != side], [side], [inner]])
