"""Estimates how many registers a thread needs for a nest under a tiling."""

from collections import Counter
from collections.abc import Iterable

from cuelist.engine.ir.nest import Load
from cuelist.engine.layout import Shape, ceil_div
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.schedules.structure import Structure
from cuelist.ops.codegen.schedules.tiling import Tiling, Walk

BASE_REGISTERS, EARLY_LOAD_REGISTERS = 20, 32
MERGE_REGISTERS = 8  # while the threads combine a total
SHORTCUT_REGISTERS = 2  # for each point: its operand is kept beside its result until the test


class Registers:
    """A value takes a word or two for each of the thread's points in the dimensions that it depends
    on. So values are summed by those dimensions once, and each tiling then takes a few products.
    """

    def __init__(self, structure: Structure) -> None:
        nest, free = structure.nest, structure.free
        words = [ceil_div(node.dtype.itemsize, 4) for node in nest.nodes]

        def by_dimensions(numbers: Iterable[int]) -> frozenset[tuple[int, int]]:
            totals = Counter[int]()
            for number in numbers:
                totals[free[number]] += words[number]
            return frozenset(totals.items())

        loads = [number for number, node in enumerate(nest.nodes) if isinstance(node, Load)]
        self._loads = by_dimensions(loads)
        self._kinds_of_load = {(free[number], words[number]) for number in loads}
        self._totals = Counter[tuple[int, int]]()
        for number, node in nest.reductions.items():
            states = len(COMBINERS[node.combiner].partials)
            self._totals[structure.bound[number], free[number]] += states * words[number]
        last_uses = {a: n for n, node in enumerate(nest.nodes) for a in node.arguments}
        last_uses |= {a: len(nest.nodes) for store in nest.stores for a in store.arguments}
        # For each reduction, the values that are made before it and used after it.
        self._held = {
            by_dimensions([n for n in range(r) if last_uses[n] > r]) for r in nest.reductions
        }
        self._shortcuts = {free[number] for number in structure.shortcuts}
        self._for_values: dict[tuple[Shape, int], int] = {}

    def count(self, tiling: Tiling) -> int:
        per_thread: Shape = ()
        shared = indices = 0
        for number, (_, _, walk, lanes, vector, items, _) in enumerate(tiling.dimensions):
            per_thread += (vector * items,)
            shared |= (lanes > 1 or walk is Walk.LOOP) << number
            indices += 0 if items == 1 or walk is Walk.HELD else items - 1
        if (values := self._for_values.get((per_thread, shared))) is None:
            values = self._for_values[per_thread, shared] = self._count_values(per_thread, shared)
        return BASE_REGISTERS + indices + values

    def _count_values(self, per_thread: Shape, shared: int) -> int:
        """Most tilings of a search differ only in their threads, and so agree in this."""
        points = [1]  # of a thread, for each set of dimensions
        for factor in per_thread:
            points += [count * factor for count in points]
        totals = [n * points[free] for (bound, free), n in self._totals.items() if bound & shared]
        held = [
            sum([n * points[mask] for mask, n in each]) + MERGE_REGISTERS for each in self._held
        ]
        early = min(sum([n * points[mask] for mask, n in self._loads]), EARLY_LOAD_REGISTERS)
        widest = [n * points[mask] for mask, n in self._kinds_of_load]
        shortcuts = [SHORTCUT_REGISTERS * points[mask] for mask in self._shortcuts]
        return sum(totals) + max([early, *widest, *held, *shortcuts])
