"""Works out which memory a nest's loads and stores touch, for resource_usage.py.

It takes a structure and its loops, and gives the accesses in groups that behave alike. A group can
then give its footprint for any part of the nest, such as a warp's or a block's. A footprint is a
number of runs, which are contiguous stretches of memory. The GPU moves memory in sectors of 32
bytes, so a short run costs more than its own bytes.

For example, a warp that loads 32 floats along a row of a large matrix touches one run of 128 bytes.
Down a column it touches 32 runs of 4 bytes, which cost a sector each: 1024 bytes in all.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.nest import Load, Nest, Store
from cuelist.engine.layout import ALIGNMENT, ceil_div, round_down, round_up
from cuelist.ops.codegen.schedules.structure import LoopPlan, Scope, Structure, dimensions_in

SECTOR_BYTES = 32
STENCIL_REACH = 8  # accesses that span at most this many rows or columns count as a stencil


class Footprint(NamedTuple):
    """The memory that a set of points touches, as runs of equal length."""

    runs: int
    run_bytes: int
    sector_bytes: int  # that one run costs, with the unused parts of its sectors

    @property
    def nbytes(self) -> int:
        return self.runs * self.sector_bytes


class AccessGroup:
    """The loads, or the stores, of one buffer in one scope that differ only in their offsets.

    Most groups have one access. A stencil's loads form one group, since they share cache lines.
    """

    def __init__(self, structure: Structure, item: Load | Store, mask: int, scope: Scope) -> None:
        self.is_store, self.mask, self.scope = isinstance(item, Store), mask, scope
        self.accesses: list[Access] = []
        self.copies = 1  # how many groups with the same pattern this one is counted for
        self.is_first_load = True  # false if an earlier group loads the same addresses
        self.index_nodes = _index_nodes(item)
        self.itemsize = item.access.dtype.itemsize
        self._structure, self._steps = structure, dict(item.access.address.steps)
        self._numbers = dimensions_in(mask)
        free_axes = structure.nest.free_axes
        self._gathered_axes = {axis for node in self.index_nodes for axis in free_axes[node]}
        # A search asks the same questions for many tilings, so the answers are kept.
        self._widths: dict[tuple[int, int], float] = {}
        self._footprints: dict[tuple[int, ...], Footprint] = {}
        self._combined: dict[Footprint, Footprint] = {}

    def elements_per_instruction(self, vectors: Sequence[int]) -> float:
        """Return the average over the accesses, given the vector width of each dimension."""
        for number in self._numbers:
            if (vector := vectors[number]) > 1:
                if (number, vector) not in self._widths:
                    self._widths[number, vector] = self._average_width(number, vector)
                if self._widths[number, vector] > 1:
                    return self._widths[number, vector]
        return 1.0

    def _average_width(self, number: int, vector: int) -> float:
        width = min(vector, ALIGNMENT // self.itemsize)
        instructions_per_element = [
            1 / width if self._structure.is_vector(access, self.index_nodes, number, vector) else 1
            for access in self.accesses
        ]
        return len(self.accesses) / sum(instructions_per_element)

    def footprint(self, covered: Sequence[int]) -> Footprint:
        """Return what one access touches over `covered[n]` consecutive points of each dimension."""
        key = tuple([covered[number] for number in self._numbers])
        if (known := self._footprints.get(key)) is None:
            known = self._footprints[key] = self._footprint(covered)
        return known

    def _footprint(self, covered: Sequence[int]) -> Footprint:
        # Turn the points of each dimension back into a count along each of its axes.
        extents, strides_and_counts, runs = self._structure.nest.extents, [], 1
        for number in self._numbers:
            left = covered[number]
            for axis in reversed(self._structure.groups[number]):
                count, left = min(left, extents[axis]), ceil_div(left, extents[axis])
                if axis in self._steps:
                    strides_and_counts.append((abs(self._steps[axis]) * self.itemsize, count))
                elif axis in self._gathered_axes:  # each index may point anywhere
                    runs *= count

        # From the shortest stride up, an axis lengthens the run if it leaves no gap of more than a
        # sector. Otherwise it multiplies the number of runs.
        run_bytes = self.itemsize
        is_aligned = self.accesses[0].address.offset * self.itemsize % ALIGNMENT == 0
        for stride, count in sorted(strides_and_counts):
            if stride <= run_bytes + SECTOR_BYTES:
                run_bytes += stride * (count - 1)
            else:
                runs *= count
                is_aligned &= stride % ALIGNMENT == 0
        if is_aligned:
            return Footprint(runs, run_bytes, round_up(run_bytes, SECTOR_BYTES))
        # This is the average over all the places within a sector at which a run may start.
        return Footprint(runs, run_bytes, run_bytes + SECTOR_BYTES - self.itemsize)

    def combined_footprint(self, covered: Sequence[int]) -> Footprint:
        """Return what all the group's accesses touch together."""
        one = self.footprint(covered)
        if len(self.accesses) == 1:
            return one
        if one not in self._combined:
            self._combined[one] = self._combine(one)
        return self._combined[one]

    def _combine(self, one: Footprint) -> Footprint:
        # Accesses that are much nearer to each other than a run's length count as the same row.
        offsets = [access.address.offset for access in self.accesses]
        rows = len(
            {round((n - offsets[0]) * self.itemsize / max(one.run_bytes, 256)) for n in offsets}
        )
        # A stencil adds only a halo of rows to the tile. Accesses far apart touch a tile each.
        reach = max(offsets) - min(offsets)
        is_stencil = any(reach <= STENCIL_REACH * abs(step) for step in self._steps.values())
        return one._replace(runs=one.runs + rows - 1 if is_stencil else one.runs * rows)


def access_groups(structure: Structure, plan: LoopPlan) -> list[AccessGroup]:
    """Return the nest's accesses in groups. A load appears once for each scope that it is in."""
    nest = structure.nest
    items: list[tuple[Load | Store, int, Scope]] = [
        (node, structure.free[number], scope)
        for number, node in enumerate(nest.nodes)
        if isinstance(node, Load)
        for scope in sorted(plan.scopes[number])
    ]
    items += zip(nest.stores, structure.stored, plan.store_scopes, strict=True)
    groups: dict[object, AccessGroup] = {}
    for item, mask, scope in items:
        access = item.access
        key = access.slot, access.address.steps, _index_nodes(item), scope, type(item)
        if key not in groups:
            groups[key] = AccessGroup(structure, item, mask, scope)
        groups[key].accesses.append(access)
    _mark_repeated_loads(groups.values())
    return _one_of_each_pattern(groups.values())


def _mark_repeated_loads(groups: Iterable[AccessGroup]) -> None:
    loaded = set()
    for group in groups:
        if not group.is_store:
            first = group.accesses[0]
            group.is_first_load = (first.slot, first.address) not in loaded
            loaded.add((first.slot, first.address))


def _one_of_each_pattern(groups: Iterable[AccessGroup]) -> list[AccessGroup]:
    """Merge the groups that cost the same, such as the loads of `a + b + c`, and count them."""
    by_pattern: dict[object, AccessGroup] = {}
    for group in groups:
        first = group.accesses[0]
        base = round_down(first.address.offset, ALIGNMENT)
        accesses = [(a.dtype, a.address.offset - base, a.box, a.table) for a in group.accesses]
        indexing = first.address.steps, group.index_nodes, group.mask, group.scope
        pattern = group.is_store, group.is_first_load, indexing, *accesses
        if (known := by_pattern.setdefault(pattern, group)) is not group:
            known.copies += 1
    return list(by_pattern.values())


def compulsory_bytes(nest: Nest) -> int:
    """Return the bytes that any tiling must move: each element read once, and each written once.

    The loads of one buffer may overlap, so they count for no more than the range of addresses that
    they span. The same goes for its stores.
    """
    by_buffer: dict[tuple[int, bool], list[tuple[int, int, int]]] = {}
    items: list[Load | Store] = [*nest.loads, *nest.stores]
    for item in items:
        access, (low, high) = item.access, item.access.layout(nest.extents).span
        gathered_axes = nest.free_axes[_index_nodes(item)[0]] if access.table else ()
        nbytes = nest.volume({*access.address.axes, *gathered_axes}) * access.dtype.itemsize
        by_buffer.setdefault((access.slot, isinstance(item, Load)), []).append((nbytes, low, high))
    totals = [zip(*parts, strict=True) for parts in by_buffer.values()]
    return sum(min(sum(sizes), max(highs) - min(lows)) for sizes, lows, highs in totals)


def _index_nodes(item: Load | Store) -> tuple[int, ...]:
    """Return the nodes that give a gather's or a scatter's index, and whether a scatter writes."""
    return item.arguments[1:] if isinstance(item, Store) else item.arguments
