"""A fusion group while it grows: commands join it from the program's last to its first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import inf, prod

from cuelist.engine.ir.affine import Access, Affine, address_of
from cuelist.engine.ir.group import Stored
from cuelist.engine.ir.nest import BoundNest, Load, Produced, Select, Store, with_axes
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout
from cuelist.engine.passes.fusion.finishing import finish
from cuelist.engine.passes.fusion.fusible import Graph, NotAffine, Point, fusible
from cuelist.engine.passes.fusion.index_maps import Split, in_memory_order, is_one_to_one, locate

# These bound a generated kernel, and so its compile time and its registers.
MAX_CODE_SIZE, MAX_LOADS = 192, 32
MAX_EPILOGUE_CODE_SIZE, MAX_EPILOGUE_LOADS = 24, 6

FULL = "the kernel that reads it is full"
RACES = "a thread would read what another writes"
NOT_AFFINE = "it is read in part with other values, or through a reshape that no strides describe"
NO_EPILOGUE = "the work that reads it cannot be its epilogue"


class Refused(Exception):
    """A command cannot join a group. The message says why, for `explain`."""


class Draft(Graph):
    """Each method that takes a command returns a changed copy, or raises `Refused`."""

    def __init__(self, lead: Command) -> None:
        super().__init__()
        self.lead = lead
        self.anchor: Command | None = None  # the operation whose epilogue this is
        self.is_pointwise = True
        self.names: tuple[str, ...] = ()
        self.stored: tuple[Stored, ...] = ()
        self.stores: dict[Access, Store] = {}
        self._finished: BoundNest | None = None
        self._code_size = 0
        self._smallest_store = inf

    @property
    def could_be_epilogue(self) -> bool:
        return (
            self.is_pointwise
            and self._smallest_store == prod(self.extents)
            and not self.concatenates
        )

    def loads_of(self, region: Region) -> list[Access]:
        slot, layout = region
        return [a for a in self.open_loads if a.slot == slot and a.overlaps(layout, self.extents)]

    def settle(self, region: Region) -> bool:
        """Leaves the loads of `region` to memory, in this very draft. Tells if there were any."""
        loads = self.loads_of(region)
        self.settled_loads += loads
        for access in loads:
            del self.open_loads[access]
        return bool(loads)

    def finished(self) -> BoundNest:
        if self._finished is None:
            stores = list(self.stores.values())[::-1]
            self._finished = finish(
                self.extents, self.nodes, self.replaced, stores, keeps_axes=bool(self.anchor)
            )
        return self._finished

    def inlining(self, command: Command) -> Draft:
        """With the command's value in place of each load of its result."""
        draft = self._joined_by(command)
        values = draft._inline(command)
        if fusible(command).may_fail and not draft._whole(command, values):
            raise Refused("all of its indices must be checked, and it is read only in part")
        return draft._checked()

    def storing(self, command: Command, reason: str) -> Draft:
        """Like `inlining`, but the result reaches memory too."""
        draft, result = self._joined_by(command), command.writes[0]
        if any(self._overlaps(access, result) for access in self.settled_loads):
            raise Refused(RACES)
        draft._store(draft._whole(command, draft._inline(command)) or draft._define_anew(command))
        shape = result.layout.shape[: -1 if fusible(command).writes_through_table else None]
        draft._smallest_store = min(self._smallest_store, prod(shape))
        draft.stored += (Stored(command.position, reason),)
        return draft._checked()

    def after(self, command: Command, reason: str) -> Draft:
        """As the epilogue of `command`. With a `reason`, its own result reaches memory too."""
        draft, whole = self._copy(), command.writes[0]
        command = command if reason else draft._pair_halves(command)
        result = command.writes[0]
        grid = command.operation.result_grid(command)
        layout = result.layout.reshape(grid)
        assert layout is not None
        index = [Affine.along(axis) if extent > 1 else Affine() for axis, extent in enumerate(grid)]
        own = Access(result.slot, layout.dtype, address_of(layout, index))
        if self.nodes:
            if self.anchor or not self.could_be_epilogue:
                raise Refused(NO_EPILOGUE)
            draft._move_to_grid(self.loads_of(result), layout)
            if any(draft._overlaps(access, whole) for access in draft.settled_loads):
                raise Refused(RACES)
        draft.extents, draft.anchor, draft.lead = list(grid), command, command
        draft._smallest_store = layout.size
        produced = draft.add(Produced(layout.dtype))
        if self.nodes:
            draft.replaced[draft.open_loads.pop(own)] = produced
        if reason:
            draft._store(Store(own, (produced,)))
            draft.stored += (Stored(command.position, reason),)
        return draft._checked()

    def _pair_halves(self, command: Command) -> Command:
        """If the halves of a result are read side by side, as by a gate, its kernel pairs them."""
        loads = sorted(self.loads_of(command.writes[0]), key=lambda load: load.address.offset)
        halved = command.operation.in_halves(command) if len(loads) == 2 else None
        if halved is None:
            return command
        (first, second), half = loads, halved.writes[0]
        match = first.address._replace(offset=first.address.offset + half.layout.size)
        if second != first._replace(address=match) or self.loads_of(half) != [first]:
            return command
        self.replaced[self.open_loads.pop(second)] = self.add(Produced(second.dtype, half=1))
        return halved

    def _copy(self) -> Draft:
        draft = object.__new__(Draft)  # several times quicker than copy.copy
        draft.__dict__ = vars(self).copy()
        draft._finished = None
        draft.extents, draft.nodes = list(self.extents), list(self.nodes)
        draft.open_loads, draft.settled_loads = dict(self.open_loads), list(self.settled_loads)
        draft.stores, draft.replaced = dict(self.stores), dict(self.replaced)
        return draft

    def _joined_by(self, command: Command) -> Draft:
        draft, operation = self._copy(), fusible(command)
        if operation.reduces and self.is_pointwise:
            draft.lead = command
        draft.is_pointwise &= not operation.reduces
        draft.names = (command.label or operation.name, *self.names)
        return draft

    def _inline(self, command: Command) -> dict[Access, int]:
        """Gives the node that has taken the place of each load of the result."""
        operation = fusible(command)
        if not self.loads_of(command.writes[0]):
            return {}
        if operation.writes_through_table:
            raise Refused(RACES)
        ordered = in_memory_order(command) if operation.operands_line_up else command
        indices, values = self._locate_loads(ordered.writes[0]), {}
        # All go before any is defined: a command that works in place loads the same addresses.
        numbers = list(map(self.open_loads.pop, indices))
        for number, (load, index) in zip(numbers, indices.items(), strict=True):
            if operation.may_fail and load.box:
                raise Refused("its indices are checked, so it is not computed for a concatenation")
            point = Point(self, ordered, index, load.box)
            values[load] = self.replaced[number] = self._define(point)
        return values

    def _whole(self, command: Command, values: dict[Access, int]) -> Store | None:
        """The store of the whole result, if one of the inlined loads was of that."""
        for load, value in values.items():
            if is_one_to_one(load, self.extents, command.writes[0].layout):
                return Store(load, (value,))
        return None

    def _locate_loads(self, result: Region) -> dict[Access, list[Affine]]:
        indices = {}
        for load in self.loads_of(result):
            index = locate(load.in_slot(0), tuple(self.extents), result.layout)
            if index is None:
                raise Refused(NOT_AFFINE)
            if isinstance(index, Split):
                self._split_axis(*index)
                return self._locate_loads(result)
            indices[load] = index
        return indices

    def _define(self, point: Point) -> int:
        operation = fusible(point.command)
        self._code_size += operation.code_size
        try:
            return operation.define(point)
        except NotAffine:
            raise Refused(NOT_AFFINE) from None

    def _define_anew(self, command: Command) -> Store:
        operation = fusible(command)
        (slot, layout), before = command.writes[0], len(self.extents)
        table = (layout.shape[-1], layout.strides[-1]) if operation.writes_through_table else None
        index = self.name_axes(layout.shape[:-1] if table else layout.shape, set())
        if len(self.extents) > before and any(form.steps for form in index) and before:
            used = {axis for form in index for axis in form.axes}
            if self.anchor or not used.issuperset(range(before)):
                raise Refused("its shape is another")
        point = Point(self, command, index)
        value, access = self._define(point), Access(slot, layout.dtype, address_of(layout, index))
        if not table:
            return Store(access, (value,))
        others = map(point.load, range(1, len(command.reads)))
        return Store(access._replace(table=table), (value, *others))

    def _store(self, store: Store) -> None:
        if store.access in self.stores and not store.access.table:
            return  # a later command overwrites it
        region = store.access.region(self.extents)
        if any(self._overlaps(other, region) for other in self.stores):
            raise Refused(RACES)
        self.stores[store.access] = store

    def _overlaps(self, access: Access, region: Region) -> bool:
        return access.slot == region.slot and access.overlaps(region.layout, self.extents)

    def _checked(self) -> Draft:
        loads = [*self.open_loads, *self.settled_loads]
        most_code, most_loads = MAX_CODE_SIZE, MAX_LOADS
        if self.anchor:
            most_code, most_loads = MAX_EPILOGUE_CODE_SIZE, MAX_EPILOGUE_LOADS
            if not self.could_be_epilogue:
                raise Refused("it cannot be part of an epilogue")
            if any(self._overlaps(s, read) for s in self.stores for read in self.anchor.reads):
                raise Refused(RACES)
        if self._code_size > most_code or len(loads) > 2 * MAX_LOADS:
            raise Refused(FULL)
        if len(loads) > most_loads and sum(bool(x.address.steps) for x in loads) > most_loads:
            raise Refused(FULL)
        written = {store.slot for store in self.stores}
        for store, load in product(self.stores, [load for load in loads if load.slot in written]):
            is_own = load.address == store.address and not load.table and not store.table
            if not is_own and self._overlaps(load, store.region(self.extents)):
                raise Refused(RACES)
        return self

    def _split_axis(self, axis: int, inner: int) -> None:
        boxes = [node.box for node in self.nodes if isinstance(node, Select)]
        if self.anchor or any(side[0] == axis for box in boxes for side in box):
            raise Refused(NOT_AFFINE)
        count = len(self.extents)
        axes_of = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(count)]
        index = [Affine.along(axes[0]) for axes in axes_of]
        index[axis] = Affine(0, ((axis, inner), (axis + 1, 1)))
        self.extents[axis : axis + 1] = self.extents[axis] // inner, inner
        self._change_axes(lambda form: form.at(index), axes_of)

    def _move_to_grid(self, loads: list[Access], result: Layout) -> None:
        """Takes the axes of `result`, if `loads` is one load that walks it in row-major order."""
        if len(loads) != 1:
            raise Refused(NO_EPILOGUE)
        (load,), axes = loads, range(len(self.extents))
        start, strides = result.offset // result.dtype.itemsize, load.address.strides(axes)
        rank_of = {abs(stride): n for n, stride in enumerate(result.squeeze().strides)}
        order = sorted(
            axes,
            key=lambda a: (
                -abs(strides[a]) if result.is_contiguous else rank_of.get(abs(strides[a]), 0)
            ),
        )
        shape = tuple([self.extents[axis] for axis in order])

        def on_grid(form: Affine) -> Affine:
            layout = Layout(result.dtype, shape, form.strides(order)).reshape(result.shape)
            if layout is None:
                raise Refused(NO_EPILOGUE)
            return _with_strides(form.offset, layout)

        if prod(shape) != result.size or load.dtype != result.dtype:
            raise Refused(NO_EPILOGUE)
        if on_grid(load.address) != _with_strides(start, result):
            raise Refused(NO_EPILOGUE)
        self._change_axes(on_grid, ())
        self.extents = list(result.shape)

    def _change_axes(
        self, form_of: Callable[[Affine], Affine], axes_of: Sequence[Sequence[int]]
    ) -> None:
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
        self.settled_loads = list(map(moved, self.settled_loads))
        self.stores = {moved(a): Store(moved(a), s.arguments) for a, s in self.stores.items()}


def _with_strides(offset: int, layout: Layout) -> Affine:
    return Affine(offset, tuple([step for step in enumerate(layout.strides_in_use) if step[1]]))
