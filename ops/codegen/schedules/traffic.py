"""The memory that a nest touches, and what a tiling makes of it in a warp and in a block."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.nest import Load, Nest, Store
from cuelist.engine.layout import ALIGNMENT, ceil_div, round_down, round_up
from cuelist.ops.codegen.schedules.structure import Loops, Scope, Structure, members

SECTOR_BYTES = 32
STENCIL_REACH = 8  # rows or columns


class Footprint(NamedTuple):
    """So many runs of memory, of this many bytes each, and how many whole sectors make of one."""

    runs: int
    run_bytes: int
    sector_bytes: int

    @property
    def nbytes(self) -> int:
        return self.runs * self.sector_bytes


class Stream:
    """The accesses of one slot that have the same steps, in one scope: a stencil's, for example.

    It stands for `copies` such streams, of slots that are walked alike. `is_first` tells that no
    earlier stream has loaded the same addresses.
    """

    def __init__(self, structure: Structure, item: Load | Store, mask: int, scope: Scope) -> None:
        self.is_store, self.mask, self.scope = isinstance(item, Store), mask, scope
        self._numbers = members(mask)
        self.accesses: list[Access] = []
        self.copies, self.is_first = 1, True
        self.picks = item.arguments[self.is_store :]
        self.itemsize = item.access.dtype.itemsize
        self._structure, self._steps = structure, dict(item.access.address.steps)
        self._picked = {axis for pick in self.picks for axis in structure.nest.free_axes[pick]}
        self._widths: dict[tuple[int, int], float] = {}
        self._footprints: dict[tuple[int, ...], Footprint] = {}
        self._shared: dict[Footprint, Footprint] = {}

    def width(self, vectors: Sequence[int]) -> float:
        """How many elements one instruction moves, on average."""
        for number in self._numbers:
            if (vector := vectors[number]) > 1:
                if (number, vector) not in self._widths:
                    piece, is_vector = (
                        min(vector, ALIGNMENT // self.itemsize),
                        self._structure.is_vector,
                    )
                    each = [
                        1 / piece if is_vector(a, self.picks, number, vector) else 1
                        for a in self.accesses
                    ]
                    self._widths[number, vector] = len(each) / sum(each)
                if self._widths[number, vector] > 1:
                    return self._widths[number, vector]
        return 1.0

    def footprint(self, covered: Sequence[int]) -> Footprint:
        """Of one access, at so many points of each dimension."""
        key = tuple([covered[number] for number in self._numbers])
        if (known := self._footprints.get(key)) is None:
            known = self._footprints[key] = self._footprint(covered)
        return known

    def _footprint(self, covered: Sequence[int]) -> Footprint:
        extents, sides, runs = self._structure.nest.extents, [], 1
        for number in self._numbers:
            left = covered[number]
            for axis in reversed(self._structure.groups[number]):
                count, left = min(left, extents[axis]), ceil_div(left, extents[axis])
                if axis in self._steps:
                    sides.append((abs(self._steps[axis]) * self.itemsize, count))
                elif axis in self._picked:
                    runs *= count
        run, starts = self.itemsize, [self.accesses[0].address.offset * self.itemsize]
        for stride, count in sorted(sides):
            if stride <= run + SECTOR_BYTES:
                run += stride * (count - 1)
            else:
                runs *= count
                starts.append(stride)
        slack = SECTOR_BYTES - self.itemsize if any(start % ALIGNMENT for start in starts) else 0
        return Footprint(runs, run, run + slack if slack else round_up(run, SECTOR_BYTES))

    def shared_footprint(self, covered: Sequence[int]) -> Footprint:
        """Of all the accesses. A stencil's other rows are mostly the tile's own."""
        one = self.footprint(covered)
        if len(self.accesses) == 1:
            return one
        if one not in self._shared:
            self._shared[one] = self._with_other_rows(one)
        return self._shared[one]

    def _with_other_rows(self, one: Footprint) -> Footprint:
        offsets = [access.address.offset for access in self.accesses]
        rows = len(
            {round((n - offsets[0]) * self.itemsize / max(one.run_bytes, 256)) for n in offsets}
        )
        reach = max(offsets) - min(offsets)
        is_stencil = any(reach <= STENCIL_REACH * abs(step) for step in self._steps.values())
        return one._replace(runs=one.runs + rows - 1 if is_stencil else one.runs * rows)


def streams_of(structure: Structure, loops: Loops) -> list[Stream]:
    nest, streams = structure.nest, dict[object, Stream]()
    items: list[tuple[Load | Store, int, Scope]] = [
        (node, structure.free[number], scope)
        for number, node in enumerate(nest.nodes)
        if isinstance(node, Load)
        for scope in sorted(loops.scopes[number])
    ]
    for item, mask, scope in [
        *items,
        *zip(nest.stores, structure.stored, loops.of_stores, strict=True),
    ]:
        is_store, (slot, _, (_, steps), *_) = isinstance(item, Store), item.access
        key = slot, steps, item.arguments[is_store:], scope, is_store
        if key not in streams:
            streams[key] = Stream(structure, item, mask, scope)
        streams[key].accesses.append(item.access)
    return _distinct(streams.values())


def _distinct(streams: Iterable[Stream]) -> list[Stream]:
    distinct, loaded = dict[object, Stream](), set[object]()
    for stream in streams:
        first = stream.accesses[0]
        if not stream.is_store:
            stream.is_first = (first.slot, first.address) not in loaded
            loaded.add((first.slot, first.address))
        base = round_down(first.address.offset, ALIGNMENT)
        accesses = [(a.dtype, a.address.offset - base, a.box, a.table) for a in stream.accesses]
        walk = first.address.steps, stream.picks, stream.mask, stream.scope
        known = distinct.setdefault((stream.is_store, stream.is_first, walk, *accesses), stream)
        known.copies += known is not stream
    return list(distinct.values())


def least_bytes(nest: Nest) -> int:
    """Each element that is read, and each that is written, once."""
    found: dict[tuple[int, bool], list[tuple[int, int, int]]] = {}
    items: list[Load | Store] = [*nest.loads, *nest.stores]
    for item in items:
        access, layout = item.access, item.access.layout(nest.extents)
        picked = nest.free_axes[item.arguments[isinstance(item, Store)]] if access.table else ()
        nbytes = nest.volume({*access.address.axes, *picked}) * access.dtype.itemsize
        found.setdefault((access.slot, isinstance(item, Load)), []).append((nbytes, *layout.span))
    totals = [zip(*parts, strict=True) for parts in found.values()]
    return sum(min(sum(sizes), max(highs) - min(lows)) for sizes, lows, highs in totals)
