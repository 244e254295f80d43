"""A group that the fuser is still adding commands to, and the rules for which additions are legal.

It takes a group and a command that comes before all of the group's. It gives a new group that also
does that command's work, or raises `CannotFuse`. The old group is unchanged, so the fuser can
compare the two.

A group grows from its stores towards its inputs. For `t = a + b; y = exp(t.T)`, over axes i and j:

    PartialGroup(exp).with_stored(exp, reason)
        y[i, j] = exp(t[j, i])              with an open load of t
    .with_inlined(add)
        y[i, j] = exp(a[j, i] + b[j, i])    with open loads of a and b

An addition is refused if one thread could read an element that another writes, if an index would
not be affine, or if the kernel would grow too large.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import inf, prod

from cuelist.engine.ir.affine import Access, Affine, address_of
from cuelist.engine.ir.group import Group, StoreReason
from cuelist.engine.ir.nest import BoundNest, Load, Produced, Select, Store, Term, with_axes
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout
from cuelist.engine.passes.fusion.canonicalization import canonicalize
from cuelist.engine.passes.fusion.fusible import NestBuilder, NotAffine, Point, fusible
from cuelist.engine.passes.fusion.index_maps import (
    AxisSplit,
    in_memory_order,
    is_one_to_one,
    locate,
    whole_numbers,
)

# These bound a generated kernel, and so its compile time and its registers.
MAX_CODE_SIZE, MAX_LOADS = 192, 32
MAX_EPILOGUE_CODE_SIZE, MAX_EPILOGUE_LOADS = 24, 6

# Reasons for `CannotFuse`. Each completes "this result is stored because ...".
FULL = "the kernel that reads it is full"
RACES = "a thread would read what another writes"
NOT_AFFINE = "it is read in part with other values, or through a reshape that no strides describe"
NO_EPILOGUE = "the work that reads it cannot be its epilogue"


class CannotFuse(Exception):
    """A command cannot join a group. The message says why, and `explain` shows it."""


class PartialGroup(NestBuilder):
    """A nest under construction, with its stores and the fields of the `Group` that it will become.

    `with_inlined`, `with_stored` and `as_epilogue_of` each make a copy, change it with the private
    methods, and check it. So a copy that is refused halfway is simply dropped.
    """

    def __init__(self, lead: Command) -> None:
        super().__init__()
        self.lead = lead
        self.anchor: Command | None = None  # the operation whose epilogue this is
        self.is_pointwise = True  # until a reduction joins
        self.names: tuple[str, ...] = ()
        self.stored: tuple[StoreReason, ...] = ()
        self.stores: dict[Access, Store] = {}  # from the latest command's to the earliest's
        self._bound_nest: BoundNest | None = None
        self._code_size = 0
        self._smallest_store = inf  # the fewest points that any store runs over

    @property
    def could_be_epilogue(self) -> bool:
        """Whether it neither reduces nor concatenates, and each store runs over all its points."""
        return (
            self.is_pointwise
            and self._smallest_store == prod(self.extents)
            and not self.concatenates
        )

    def loads_of(self, region: Region) -> list[Access]:
        """Return the open loads that may read any element of `region`."""
        slot, layout = region
        return [a for a in self.open_loads if a.slot == slot and a.overlaps(layout, self.extents)]

    def close_loads(self, region: Region) -> bool:
        """Close the open loads of `region`, in place, and return whether there were any."""
        loads = self.loads_of(region)
        self.closed_loads += loads
        for access in loads:
            del self.open_loads[access]
        return bool(loads)

    def bound_nest(self) -> BoundNest:
        """Return the nest that the group would be if no more commands joined it."""
        if self._bound_nest is None:
            stores = list(self.stores.values())[::-1]
            self._bound_nest = canonicalize(
                self.extents, self.nodes, self.replaced, stores, keeps_axes=bool(self.anchor)
            )
        return self._bound_nest

    def completed(self) -> Group:
        """Return the final form of the group, once no more commands will join it."""
        return Group(self.lead, self.bound_nest(), self.names, self.stored[::-1])

    def with_inlined(self, command: Command) -> PartialGroup:
        """Return the group with the command's value in place of each open load of its result."""
        group = self._copy_for(command)
        values = group._inline(command)
        # An operation that checks its indices must be computed for the whole of its result.
        if fusible(command).may_fail and not group._store_of_inlined(command, values):
            raise CannotFuse("all of its indices must be checked, and it is read only in part")
        return group._checked()

    def with_stored(self, command: Command, reason: str) -> PartialGroup:
        """Return the group with the command inlined where it is read, and its result stored."""
        group, result = self._copy_for(command), command.writes[0]
        # A closed load needs the result in memory before the kernel starts.
        if any(self._overlaps(access, result) for access in self.closed_loads):
            raise CannotFuse(RACES)
        values = group._inline(command)
        store = group._store_of_inlined(command, values) or group._store_of_new_value(command)
        group._add_store(store)
        shape = result.layout.shape
        if fusible(command).writes_through_table:
            shape = shape[:-1]  # a scatter does not run over the axis that its indices pick along
        group._smallest_store = min(self._smallest_store, prod(shape))
        group.stored += (StoreReason(command.position, reason),)
        return group._checked()

    def as_epilogue_of(self, anchor: Command, reason: str) -> PartialGroup:
        """Return the group as the epilogue of `anchor`. A `reason` makes it store that result.

        The group takes on the axes of the anchor's kernel, and its load of the result becomes a
        `Produced` node. An empty group becomes an epilogue that does nothing but the store.
        """
        group, whole_result, is_empty = self._copy(), anchor.writes[0], not self.nodes
        if not reason:
            anchor = group._pair_halves(anchor)
        result = anchor.writes[0]
        grid = anchor.operation.result_grid(anchor)
        layout = result.layout.reshape(grid)
        assert layout is not None
        index = [Affine.along(axis) if extent > 1 else Affine() for axis, extent in enumerate(grid)]
        element = Access(result.slot, layout.dtype, address_of(layout, index))
        if not is_empty:
            if self.anchor or not self.could_be_epilogue:
                raise CannotFuse(NO_EPILOGUE)
            group._adopt_anchor_axes(self.loads_of(result), layout)
            if any(group._overlaps(access, whole_result) for access in group.closed_loads):
                raise CannotFuse(RACES)
        group.extents, group.anchor, group.lead = list(grid), anchor, anchor
        group._smallest_store = layout.size
        produced = group.add(Produced(layout.dtype))
        if not is_empty:
            group.replaced[group.open_loads.pop(element)] = produced
        if reason:
            group._add_store(Store(element, (produced,)))
            group.stored += (StoreReason(anchor.position, reason),)
        return group._checked()

    def _pair_halves(self, anchor: Command) -> Command:
        """Return the variant from `Operation.in_halves` if this group suits it, or else `anchor`.

        It suits if the group's only loads of the result `y` are `y[i]` and `y[n + i]`, where n is
        half the size. The second load is replaced here, which leaves the one load that an epilogue
        may have.
        """
        loads = sorted(self.loads_of(anchor.writes[0]), key=lambda load: load.address.offset)
        halved = anchor.operation.in_halves(anchor) if len(loads) == 2 else None
        if halved is None:
            return anchor
        (first, second), half = loads, halved.writes[0]
        half_further = first.address._replace(offset=first.address.offset + half.layout.size)
        if second != first._replace(address=half_further) or self.loads_of(half) != [first]:
            return anchor
        self.replaced[self.open_loads.pop(second)] = self.add(Produced(second.dtype, half=1))
        return halved

    def _copy(self) -> PartialGroup:
        group = object.__new__(PartialGroup)  # several times quicker than copy.copy
        group.__dict__ = vars(self).copy()
        group._bound_nest = None
        group.extents, group.nodes = list(self.extents), list(self.nodes)
        group.open_loads, group.closed_loads = dict(self.open_loads), list(self.closed_loads)
        group.stores, group.replaced = dict(self.stores), dict(self.replaced)
        return group

    def _copy_for(self, command: Command) -> PartialGroup:
        """Return a copy whose `lead`, `names` and `is_pointwise` already count `command` in."""
        group, operation = self._copy(), fusible(command)
        if operation.reduces and self.is_pointwise:
            group.lead = command
        group.is_pointwise &= not operation.reduces
        group.names = (command.label or operation.name, *self.names)
        return group

    def _inline(self, command: Command) -> dict[Access, int]:
        """Replace each open load of the command's result, and return the new node for each."""
        operation = fusible(command)
        if not self.loads_of(command.writes[0]):
            return {}
        if operation.writes_through_table:
            raise CannotFuse(RACES)
        if command.writes[0].layout.dtype.kind == "c":
            self._load_whole_numbers(command)
        ordered = in_memory_order(command) if operation.operands_line_up else command
        indices, values = self._locate_loads(ordered.writes[0]), {}
        # Remove all the loads before defining any value. A command such as `x += 1` loads the same
        # addresses again, and those must be new nodes, which stand for the older contents.
        numbers = list(map(self.open_loads.pop, indices))
        for number, (load, index) in zip(numbers, indices.items(), strict=True):
            if operation.may_fail and load.box:
                raise CannotFuse(
                    "its indices are checked, so it is not computed for a concatenation"
                )
            point = Point(self, ordered, index, load.box)
            values[load] = self.replaced[number] = self._define(point)
        return values

    def _load_whole_numbers(self, command: Command) -> None:
        """Turn each open load of a part of the command's complex result into a load and a term.

        `z.real[i]` becomes `real(z[i])`, and the command can then be inlined in place of `z[i]`.
        """
        result = command.writes[0]
        for load in self.loads_of(result):
            if found := whole_numbers(load, result.layout.dtype):
                whole, is_imaginary = found
                part = fusible(command).complex_part(is_imaginary)
                term = Term(part, load.dtype, (self.add(Load(whole)),))
                self.replaced[self.open_loads.pop(load)] = self.add(term)

    def _store_of_inlined(self, command: Command, values: dict[Access, int]) -> Store | None:
        """Return a store of the result that reuses one of the inlined `values`, if one will do.

        One does if its load read every element of the result exactly once.
        """
        for load, value in values.items():
            if is_one_to_one(load, self.extents, command.writes[0].layout):
                return Store(load, (value,))
        return None

    def _locate_loads(self, result: Region) -> dict[Access, list[Affine]]:
        """Return the index into `result` that each open load of it reads. It may split axes."""
        indices = {}
        for load in self.loads_of(result):
            # `locate` ignores the slot, so all slots can share the entries of its cache.
            index = locate(load.in_slot(0), tuple(self.extents), result.layout)
            if index is None:
                raise CannotFuse(NOT_AFFINE)
            if isinstance(index, AxisSplit):
                self._split_axis(*index)
                return self._locate_loads(result)
            indices[load] = index
        return indices

    def _define(self, point: Point) -> int:
        """Add the nodes of a command at one index, and return the number of its value's node."""
        operation = fusible(point.command)
        self._code_size += operation.code_size
        try:
            return operation.define(point)
        except NotAffine:
            raise CannotFuse(NOT_AFFINE) from None

    def _store_of_new_value(self, command: Command) -> Store:
        """Define the command at an index that runs over its whole result, and return the store."""
        operation = fusible(command)
        (slot, layout), old_rank = command.writes[0], len(self.extents)
        table = (layout.shape[-1], layout.strides[-1]) if operation.writes_through_table else None
        index = self.index_over(layout.shape[:-1] if table else layout.shape, set())
        if 0 < old_rank < len(self.extents):
            # The result needed new axes. It may extend the nest only if it also uses all the old
            # ones, and an epilogue's axes are fixed by its anchor.
            used = {axis for form in index for axis in form.axes}
            if self.anchor or not used.issuperset(range(old_rank)):
                raise CannotFuse("its shape does not fit the kernel's")
        point = Point(self, command, index)
        value, access = self._define(point), Access(slot, layout.dtype, address_of(layout, index))
        if not table:
            return Store(access, (value,))
        index_and_mask = map(point.load, range(1, len(command.reads)))
        return Store(access._replace(table=table), (value, *index_and_mask))

    def _add_store(self, store: Store) -> None:
        """Add a store. Stores have no order within a nest, so it must not overlap another."""
        if store.access in self.stores and not store.access.table:
            return  # a later command of this group overwrites the same elements
        region = store.access.region(self.extents)
        if any(self._overlaps(other, region) for other in self.stores):
            raise CannotFuse(RACES)
        self.stores[store.access] = store

    def _overlaps(self, access: Access, region: Region) -> bool:
        return access.slot == region.slot and access.overlaps(region.layout, self.extents)

    def _checked(self) -> PartialGroup:
        """Return this group, or raise `CannotFuse` if it is too large or its threads would race."""
        loads = [*self.open_loads, *self.closed_loads]
        max_code_size, max_loads = MAX_CODE_SIZE, MAX_LOADS
        if self.anchor:
            max_code_size, max_loads = MAX_EPILOGUE_CODE_SIZE, MAX_EPILOGUE_LOADS
            if not self.could_be_epilogue:
                raise CannotFuse("it cannot be part of an epilogue")
            # Other blocks are still reading the anchor's operands when one block stores.
            if any(self._overlaps(s, read) for s in self.stores for read in self.anchor.reads):
                raise CannotFuse(RACES)
        if self._code_size > max_code_size or len(loads) > 2 * MAX_LOADS:
            raise CannotFuse(FULL)
        # A load of one fixed element is cheap, so it counts only towards the looser limit above.
        if len(loads) > max_loads and sum(bool(x.address.steps) for x in loads) > max_loads:
            raise CannotFuse(FULL)
        # A load may overlap a store only if each point reads the very element that it writes.
        written = {store.slot for store in self.stores}
        for store, load in product(self.stores, [load for load in loads if load.slot in written]):
            # Addresses count elements, so those of `z` and `z.real` cannot be compared.
            is_same_element = (load.dtype, load.address) == (store.dtype, store.address)
            is_in_place = is_same_element and not load.table and not store.table
            if not is_in_place and self._overlaps(load, store.region(self.extents)):
                raise CannotFuse(RACES)
        return self

    def _split_axis(self, axis: int, inner: int) -> None:
        """Split an axis in two, of which the second has the extent `inner`.

        An anchor's axes cannot be split. Nor can an axis that a box restricts, since the box would
        no longer be a rectangle.
        """
        boxes = [node.box for node in self.nodes if isinstance(node, Select)]
        if self.anchor or any(side[0] == axis for box in boxes for side in box):
            raise CannotFuse(NOT_AFFINE)
        count = len(self.extents)
        axes_of = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(count)]
        index = [Affine.along(axes[0]) for axes in axes_of]
        index[axis] = Affine(0, ((axis, inner), (axis + 1, 1)))
        self.extents[axis : axis + 1] = self.extents[axis] // inner, inner
        self._change_axes(lambda form: form.at(index), axes_of)

    def _adopt_anchor_axes(self, loads: list[Access], result: Layout) -> None:
        """Rewrite the group over the axes of `result`, which has the shape of the anchor's grid.

        The kernel has each element just once, at that element's own index. So `loads` must be a
        single load, which reads all of `result` in some order of the group's axes.
        """
        if len(loads) != 1:
            raise CannotFuse(NO_EPILOGUE)
        (load,), axes = loads, range(len(self.extents))
        start, strides = result.offset // result.dtype.itemsize, load.address.strides(axes)
        # Sort the group's axes from the one that is outermost in the result to the innermost.
        if result.is_contiguous:
            order = sorted(axes, key=lambda axis: -abs(strides[axis]))
        else:
            result_axis = {abs(stride): n for n, stride in enumerate(result.squeeze().strides)}
            order = sorted(axes, key=lambda axis: result_axis.get(abs(strides[axis]), 0))
        shape = tuple([self.extents[axis] for axis in order])

        def on_anchor_axes(form: Affine) -> Affine:
            # An affine form is a strided view of the points, so changing its axes is a reshape.
            layout = Layout(result.dtype, shape, form.strides(order)).reshape(result.shape)
            if layout is None:
                raise CannotFuse(NO_EPILOGUE)
            return _address(form.offset, layout)

        if prod(shape) != result.size or load.dtype != result.dtype:
            raise CannotFuse(NO_EPILOGUE)
        if on_anchor_axes(load.address) != _address(start, result):
            raise CannotFuse(NO_EPILOGUE)
        self._change_axes(on_anchor_axes, ())  # an epilogue has no box or reduction to renumber
        self.extents = list(result.shape)

    def _change_axes(
        self, form_of: Callable[[Affine], Affine], axes_of: Sequence[Sequence[int]]
    ) -> None:
        """Rewrite every node, load and store for new axes, as `with_axes` does for one node."""
        known: dict[Access, Access] = {}

        def moved(access: Access) -> Access:
            if access not in known:
                load = with_axes(Load(access), form_of, axes_of)
                assert isinstance(load, Load)
                known[access] = load.access
            return known[access]

        self.nodes = [
            node if number in self.replaced else with_axes(node, form_of, axes_of)
            for number, node in enumerate(self.nodes)
        ]
        self.open_loads = {moved(access): number for access, number in self.open_loads.items()}
        self.closed_loads = list(map(moved, self.closed_loads))
        self.stores = {moved(a): Store(moved(a), s.arguments) for a, s in self.stores.items()}


def _address(offset: int, layout: Layout) -> Affine:
    """Return the address of a layout's elements, where its axes are the nest's."""
    return Affine(offset, tuple([step for step in enumerate(layout.strides_in_use) if step[1]]))
