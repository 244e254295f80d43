"""Sorting and searching as operations."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Region
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.sort import cuda
from cuelist.ops.sort.order import Order


@frozen
class Sort(Primitive):
    """Sorts contiguous rows. It writes their values, or the places that they came from, or both."""

    is_pure: ClassVar = True
    order: Order
    gives_values: bool
    gives_places: bool

    def in_numpy(self, group: Group) -> HostLaunch:
        (source,), (values, places) = group.lead.reads, self._results(group)

        def run(frame: Frame) -> None:
            found = _sorted_places(_comparable(frame.array(source)), self.order)
            if values:
                frame.array(values)[...] = np.take_along_axis(frame.array(source), found, 1)
            if places:
                frame.array(places)[...] = found

        return HostLaunch("sort", run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        launcher, (source,) = Launcher(group, lowering), group.lead.reads
        cuda.emit_sort(launcher, self.order, source, *self._results(group))

    def _results(self, group: Group) -> tuple[Region | None, Region | None]:
        writes = group.lead.writes
        return writes[0] if self.gives_values else None, writes[-1] if self.gives_places else None


@frozen
class Search(Primitive):
    """Reads a sorted vector, and the values to find places for. Both are contiguous."""

    is_pure: ClassVar = True
    after_equals: bool

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            table, sought = (_comparable(frame.array(region)) for region in group.lead.reads)
            found = np.searchsorted(table, sought, "right" if self.after_equals else "left")
            frame.array(group.lead.writes[0])[...] = found

        return HostLaunch("search", run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        (table, sought), (places,) = group.lead.reads, group.lead.writes
        cuda.emit_search(Launcher(group, lowering), table, sought, places, self.after_equals)


def _comparable(values: Array) -> Array:
    return values.astype(np.float32) if values.dtype in dtypes.HALF_FLOATS else values


def _sorted_places(rows: Array, order: Order) -> Array:
    if order.descending:
        rows = -rows if rows.dtype in dtypes.FLOATS else ~rows
    if order.nan_first and rows.dtype in dtypes.FLOATS:
        return np.lexsort((rows, ~np.isnan(rows)))
    return np.argsort(rows, stable=True)
