"""Estimates how many registers a thread needs for a nest under a tiling.

A value takes one or two registers for each point that the thread holds of the dimensions that the
value depends on. The estimate is the sum of a fixed base, the items' indices, the accumulators of
reductions, and the most values that are live at one time.

For the row sums in tiling.py that is 20 for the base, 1 for the accumulator, and 32 for the floats
that a thread loads: 53 in all.
"""

from collections import Counter
from collections.abc import Iterable

from cuelist.engine.ir.nest import Load
from cuelist.engine.layout import Shape, ceil_div
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.schedules.structure import Structure
from cuelist.ops.codegen.schedules.tiling import Placement, Tiling

BASE_REGISTERS = 20
EARLY_LOAD_REGISTERS = 32  # cuda_nest.py moves loads ahead of the arithmetic until they fill these
MERGE_REGISTERS = 8  # needed while the threads merge their accumulators
FAST_PATH_REGISTERS = 2  # for each point: the operand stays live beside the result until the check


class RegisterEstimator:
    """Estimates the registers for many tilings of one structure.

    Values with the same mask scale alike with the tiling. So their 32-bit words are added up by
    mask once, and each tiling then takes only a few multiplications.
    """

    def __init__(self, structure: Structure) -> None:
        nest, free = structure.nest, structure.free
        words = [ceil_div(node.dtype.itemsize, 4) for node in nest.nodes]

        def words_by_mask(numbers: Iterable[int]) -> frozenset[tuple[int, int]]:
            totals = Counter[int]()
            for number in numbers:
                totals[free[number]] += words[number]
            return frozenset(totals.items())

        loads = [number for number, node in enumerate(nest.nodes) if isinstance(node, Load)]
        self._all_loads = words_by_mask(loads)
        self._single_loads = {(free[number], words[number]) for number in loads}
        # The accumulators' words, by the mask that is reduced and the mask of the result.
        self._accumulators = Counter[tuple[int, int]]()
        for number, node in nest.reductions.items():
            values = len(COMBINERS[node.combiner].partials)
            self._accumulators[structure.reduces[number], free[number]] += values * words[number]
        # For each reduction, the values that are computed before it and used after it.
        last_uses = {a: n for n, node in enumerate(nest.nodes) for a in node.arguments}
        last_uses |= {a: len(nest.nodes) for store in nest.stores for a in store.arguments}
        self._live_across_reductions = {
            words_by_mask([n for n in range(r) if last_uses[n] > r]) for r in nest.reductions
        }
        self._fast_path_masks = {free[number] for number in structure.fast_paths}
        self._cache: dict[tuple[Shape, int], int] = {}

    def count(self, tiling: Tiling) -> int:
        per_thread: Shape = ()
        spread = 0  # the mask of the dimensions that a thread does not hold whole at one time
        indices = 0
        for number, (_, _, placement, lanes, vector, items, _) in enumerate(tiling.dimensions):
            per_thread += (vector * items,)
            spread |= (lanes > 1 or placement is Placement.LOOP) << number
            if placement is not Placement.REGISTERS:
                indices += items - 1
        # Most tilings of a search differ only in their lanes, and so agree in their values.
        if (values := self._cache.get((per_thread, spread))) is None:
            values = self._cache[per_thread, spread] = self._count_values(per_thread, spread)
        return BASE_REGISTERS + indices + values

    def _count_values(self, per_thread: Shape, spread: int) -> int:
        points = [1]  # a table of the points that a thread holds, indexed by mask
        for factor in per_thread:
            points += [count * factor for count in points]
        # A reduction that one thread does in one go needs no lasting accumulator.
        accumulators = sum(
            [n * points[free] for (mask, free), n in self._accumulators.items() if mask & spread]
        )
        # These are the moments at which the most values may be live.
        early_loads = min(
            sum([n * points[mask] for mask, n in self._all_loads]), EARLY_LOAD_REGISTERS
        )
        single_loads = [n * points[mask] for mask, n in self._single_loads]
        merges = [
            sum([n * points[mask] for mask, n in live]) + MERGE_REGISTERS
            for live in self._live_across_reductions
        ]
        fast_paths = [FAST_PATH_REGISTERS * points[mask] for mask in self._fast_path_masks]
        return accumulators + max([early_loads, *single_loads, *merges, *fast_paths])
