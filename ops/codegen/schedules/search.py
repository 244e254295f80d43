"""Searches for the tiling of a nest that the cost model estimates to be quickest.

It takes a nest and a GPU, and gives a `NestSchedule`. Read tiling.py first. The method is
coordinate descent from a few starting points, and all times below are the model's estimates:

1. For each way to group the axes into dimensions (structure.py), estimate some standard tilings.
2. Sort those into families, such as "threads along the rows, which are held in registers", and take
   the best of each family. The best four of these are the starting points.
3. From each starting point, try all the values of one setting while the others stay fixed, and move
   to the best. Do that for each setting in turn, for up to three rounds.
4. Return the best tiling that any of the descents ended at.

For the example in tiling.py, the row sums of a 4096 x 1024 matrix, there are three families:

    family                                  estimate at the start  after the descent
    threads along a row, held in registers  3.72 us                3.59 us (the result)
    threads along a row, in a loop          3.76 us                3.63 us
    threads down a column                   5.56 us                3.76 us

The search changes `TilingSettings` rather than tilings, since a tiling's numbers depend on each
other: more lanes for one dimension leave fewer for the next. The settings take their values from
short lists, which limits how many different kernels are ever compiled.
"""

from collections.abc import Iterator
from itertools import permutations, product
from math import inf, prod
from typing import NamedTuple

from cuelist.engine.ir.machine import has_clusters
from cuelist.engine.ir.nest import Nest
from cuelist.engine.ir.size_classes import LARGEST_EXACT
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ALIGNMENT, ceil_div, power_of_two_above
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.schedules.cost import FITTED, MAX_SERIAL_ADDS, microseconds, rates_for
from cuelist.ops.codegen.schedules.resource_usage import UsageCounter
from cuelist.ops.codegen.schedules.structure import Structure, dimensions_in, structures
from cuelist.ops.codegen.schedules.tiling import MAX_VECTOR, WARP, Dimension, Placement, Tiling

# The values that each of the `TilingSettings` may take.
THREADS = (128, 256, 512, 1024)
LANES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
IN_REGISTERS = 0  # in place of a number of items: as many as it takes to cover the dimension
ITEMS = (1, 2, 4, 8, IN_REGISTERS)
CLUSTERS = (1, 2, 4, 8)
WAVES = (0.0, 0.06, 0.25, 0.5, 1.0, 2.0)

# The items of a dimension in registers are rounded up to one of these, so that sizes share kernels.
ITEMS_IN_REGISTERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
MAX_UNROLLED_EXTENT = LARGEST_EXACT  # a dimension up to this long may be compiled into the kernel
MAX_UNCLUSTERED_EXTENT = 4096  # clusters are tried only for a longer dimension

DESCENTS = 4
MAX_ROUNDS = 3
MIN_SPEEDUP = 1.02  # a tiling replaces the best so far only if it is this much quicker
# A kernel that is estimated at less than this has little to gain, so it gets only one descent.
LAUNCH_BOUND_MICROSECONDS = 2 * FITTED.launch_microseconds


class TilingSettings(NamedTuple):
    """The independent variables of the search. `SearchSpace.tiling` makes a tiling of them.

    The inner dimension is the first in `order`: the one along which neighbouring threads lie.
    """

    order: tuple[int, ...]  # as in `Tiling`. A descent never changes it
    threads: int  # wanted in a block; `lanes` may raise it, and short dimensions lower it
    lanes: int  # wanted for the inner dimension; the others get the threads that remain
    items: tuple[int, ...]  # for each dimension
    vectors: tuple[int, ...]  # for each dimension
    cluster: int = 1  # the blocks that hold the inner dimension in their registers together
    # A reduction is split among enough blocks to fill the GPU this many times. A wave is as many
    # blocks as can run at once.
    waves: float = 1.0


class NestSchedule(NamedTuple):
    """A tiling, with the estimates of its time and of the registers that a thread needs."""

    microseconds: float  # infinite if no tiling fits the GPU
    tiling: Tiling
    registers: int
    wanted_splits: int = 1  # what `Tiling.with_splits` was given; by_class.py needs it again


def search(nest: Nest, target: Target) -> NestSchedule:
    """Return the best schedule that the search finds. `best_schedule` caches this."""
    space, settings = min(explore(nest, target), key=lambda end: end[0].time(end[1]))
    if space.time(settings) < inf:
        return space.schedule(settings)
    # No tiling that was tried fits in the registers. The fuser avoids such nests, but it makes some
    # fusions without asking for an estimate. The kernel may then spill, but it is still right.
    return plainest_schedule(nest, target)


def plainest_schedule(nest: Nest, target: Target) -> NestSchedule:
    """Return a schedule that needs few registers and no search."""
    space = SearchSpace(next(structures(nest)), target)
    return space.schedule(space.plainest())


def explore(
    nest: Nest, target: Target, count: int = DESCENTS
) -> list[tuple["SearchSpace", TilingSettings]]:
    """Descend from the `count` best starting points, and return where each descent ends."""
    # A descent finds only a local minimum, so the starts are taken from different families.
    best_of_family: dict[object, tuple[float, SearchSpace, TilingSettings]] = {}
    for structure in structures(nest):
        space = SearchSpace(structure, target)
        for settings in space.starts():
            family = space, settings.order[:2], IN_REGISTERS in settings.items, settings.cluster
            time = space.time(settings)
            if family not in best_of_family or time * MIN_SPEEDUP < best_of_family[family][0]:
                best_of_family[family] = time, space, settings
    starts = sorted(best_of_family.values(), key=lambda start: start[0])[:count]
    # The tuning benchmark passes another count, and then wants all of its descents.
    if count == DESCENTS and starts[0][0] < LAUNCH_BOUND_MICROSECONDS:
        del starts[1:]
    return [(space, space.descend(settings)) for _, space, settings in starts]


class SearchSpace:
    """All the tilings of a nest for one grouping of its axes, with their estimates cached.

    Where `target.resident_threads` is set, the nest is one phase of a kernel that runs a whole
    `while_loop` (ops/loop/resident.py). That kernel fixes the block size, and a nest in it cannot
    have clusters of its own.
    """

    def __init__(self, structure: Structure, target: Target) -> None:
        self._structure, self._target = structure, target
        self._counter, self._rates = UsageCounter(structure, target), rates_for(target)
        self._numbers = range(len(structure.groups))  # of the dimensions
        self._extents = [structure.nest.volume(axes) for axes in structure.groups]
        self._widest_vectors = tuple([self._widest_vector(number) for number in self._numbers])
        self._splittable = [number for number in self._numbers if structure.can_split(number)]
        self._allows_clusters = has_clusters(target) and not target.resident_threads
        self._times: dict[TilingSettings | Tiling, float] = {}

    # Where the search starts. These are only guesses: a descent may change any of their numbers.

    def starts(self) -> Iterator[TilingSettings]:
        """Yield the standard tilings. Any two of the four longest dimensions may come first."""
        by_length = sorted(self._numbers, key=lambda number: -self._extents[number])
        for first_two in permutations(by_length[:4], min(2, len(by_length))):
            order = (*first_two, *[number for number in by_length if number not in first_two])
            yield from self._starts_in_order(order, inner_in_registers=False)
            yield from self._starts_in_order(order, inner_in_registers=True)

    def _starts_in_order(
        self, order: tuple[int, ...], *, inner_in_registers: bool
    ) -> Iterator[TilingSettings]:
        """Yield a few choices of lanes, each with and without vectors, and then of clusters."""
        inner = order[0] if order else None  # a nest of one point has no dimensions
        inner_extent = self._extents[order[0]] if order else 1
        items = tuple(
            [self._starting_items(n, n == inner, inner_in_registers) for n in self._numbers]
        )
        # Where the inner dimension has no vectors, a thread takes four items in place of one.
        scalar_items = tuple([4 if n == inner and i == 1 else i for n, i in enumerate(items)])
        inner_has_vectors = bool(order) and self._widest_vectors[order[0]] > 1
        items_by_vectors = {
            self._widest_vectors: items if inner_has_vectors else scalar_items,
            (1,) * len(order): scalar_items,
        }

        threads = self._target.resident_threads or 256
        few_lanes = 4 if inner_extent <= MAX_UNROLLED_EXTENT else 8
        for lanes in (256, WARP, few_lanes, 1024) if len(order) > 1 else (256, 1024):
            for vectors, own_items in items_by_vectors.items():
                yield TilingSettings(order, threads, lanes, own_items, vectors)
        if inner_in_registers and self._allows_clusters and inner_extent > MAX_UNCLUSTERED_EXTENT:
            for lanes, cluster in product(THREADS[1:], CLUSTERS[1:]):
                yield TilingSettings(order, lanes, lanes, items, self._widest_vectors, cluster)

    def _starting_items(self, number: int, is_inner: bool, inner_in_registers: bool) -> int:
        extent = self._extents[number]
        if self._structure.parallel >> number & 1:
            # A very short dimension, such as x, y and z in a sum of forces, stays in one block, so
            # that its points share the work that does not depend on it.
            is_very_short = extent <= 4 and not is_inner and self._structure.reduced
            return IN_REGISTERS if is_very_short else 1
        if extent <= MAX_UNROLLED_EXTENT or (is_inner and inner_in_registers):
            return IN_REGISTERS
        # The dimension is a loop. Several items keep several loads in flight in each iteration.
        return 4 if is_inner or self._widest_vectors[number] == 1 else 1

    def plainest(self) -> TilingSettings:
        """Return settings with no vectors, in which only short reductions are in registers."""
        is_short_reduction = [
            self._structure.reduced >> number & 1 and extent <= MAX_UNROLLED_EXTENT
            for number, extent in enumerate(self._extents)
        ]
        items = tuple([IN_REGISTERS if is_short else 1 for is_short in is_short_reduction])
        order = tuple(reversed(self._numbers))  # the dimension with the shortest stride leads
        return TilingSettings(order, THREADS[0], WARP, items, (1,) * len(items), waves=0.0)

    # How it moves.

    def neighbours(self, settings: TilingSettings) -> Iterator[list[TilingSettings]]:
        """Yield a list for each setting: `settings` with each of the values that it may take."""
        yield [settings._replace(lanes=lanes) for lanes in LANES]
        for number in self._numbers:
            before, after = settings.items[:number], settings.items[number + 1 :]
            yield [settings._replace(items=(*before, items, *after)) for items in ITEMS]
            before, after = settings.vectors[:number], settings.vectors[number + 1 :]
            widths = {1, self._widest_vectors[number]}
            yield [settings._replace(vectors=(*before, width, *after)) for width in widths]
        if self._splittable:
            yield [settings._replace(waves=waves) for waves in WAVES]
        if settings.cluster > 1:
            # A cluster needs all of a block's threads along one dimension, so these move together.
            yield [
                settings._replace(cluster=cluster, lanes=lanes, threads=lanes)
                for cluster, lanes in product(CLUSTERS, THREADS)
            ]
        if not self._target.resident_threads:
            yield [settings._replace(threads=threads) for threads in THREADS]

    def descend(self, settings: TilingSettings) -> TilingSettings:
        """Improve one setting at a time, until a round over all of them changes nothing."""
        for _ in range(MAX_ROUNDS):
            before_round = settings
            # A move changes the lists of all the settings, so they are made again after each.
            candidates, position = list(self.neighbours(settings)), 0
            while position < len(candidates):
                best = min(candidates[position], key=self.time)
                if self.time(best) * MIN_SPEEDUP < self.time(settings):
                    settings, candidates = best, list(self.neighbours(best))
                position += 1
            if settings == before_round:
                break
        return settings

    # What settings cost.

    def time(self, settings: TilingSettings) -> float:
        """Return the estimate in microseconds, or infinity if the nest cannot run this way."""
        if (time := self._times.get(settings)) is None:
            time = self._times[settings] = self._time_of_tiling(self.tiling(settings))
        return time

    def _time_of_tiling(self, tiling: Tiling) -> float:
        # Many settings give the same tiling, so tilings are cached as well.
        if (time := self._times.get(tiling)) is None:
            covers_extents = all(
                d.tile * d.blocks >= d.extent
                for d in tiling.dimensions
                if d.placement is Placement.REGISTERS
            )
            usage = self._counter.usage_of(tiling) if covers_extents else None
            time = microseconds(usage, self._target, self._rates) if usage else inf
            self._times[tiling] = time
        return time

    # From settings to a tiling.

    def schedule(self, settings: TilingSettings) -> NestSchedule:
        tiling = self.tiling(settings)
        _, splits = self._choose_split(self._unsplit_tiling(settings), settings.waves)
        return NestSchedule(self.time(settings), tiling, self._counter.registers(tiling), splits)

    def tiling(self, settings: TilingSettings) -> Tiling:
        tiling = self._unsplit_tiling(settings)
        number, splits = self._choose_split(tiling, settings.waves)
        return tiling.with_splits(number, splits) if splits > 1 else tiling

    def _unsplit_tiling(self, settings: TilingSettings) -> Tiling:
        """Hand out a block's threads to the dimensions in `settings.order`, and place each one."""
        fixed_threads = self._target.resident_threads
        dimensions: dict[int, Dimension] = {}
        threads = spare = 1  # the product of the lanes so far, and the factor that it may grow by
        for number in settings.order:
            is_inner = number == settings.order[0]
            extent = self._extents[number]
            vector, items = settings.vectors[number], settings.items[number]

            # A dimension gets no more lanes than it has work for.
            lanes = power_of_two_above(ceil_div(extent, vector * max(items, 1)))
            if is_inner:
                lanes = min(lanes, settings.lanes)
                spare = fixed_threads or max(settings.threads, lanes)
            lanes = min(lanes, spare)
            threads, spare = threads * lanes, spare // lanes

            if items == IN_REGISTERS:
                placement = Placement.REGISTERS
                # Only a dimension that has all of a block's threads can extend over a cluster.
                blocks = settings.cluster if is_inner and spare == 1 else 1
                items = ceil_div(extent, lanes * vector * blocks)
                if lanes > 1 or extent > MAX_UNROLLED_EXTENT:
                    # Only an unrolled dimension keeps its exact count. If no listed count is
                    # enough, 1 leaves the extent uncovered, and `_time_of_tiling` rejects that.
                    items = next((count for count in ITEMS_IN_REGISTERS if count >= items), 1)
            else:
                is_parallel = self._structure.parallel >> number & 1
                placement, blocks = Placement.GRID if is_parallel else Placement.LOOP, 1
            axes = self._structure.groups[number]
            dimensions[number] = Dimension(axes, extent, placement, lanes, vector, items, blocks)
        by_number = tuple([dimensions[number] for number in self._numbers])
        return Tiling(by_number, settings.order, fixed_threads or max(WARP, threads))

    def _choose_split(self, tiling: Tiling, waves: float) -> tuple[int, int]:
        """Return the longest loop that can be split, and how many blocks should divide it.

        There are two reasons to split a reduction: to have enough blocks to fill the GPU, and to
        limit the rounding error of a long sum. One block means no split.
        """
        if not self._splittable:
            return 0, 1
        number = max(self._splittable, key=lambda n: tiling.dimensions[n].trip_count)
        if tiling.dimensions[number].trip_count == 1 or tiling.cluster > 1:
            return number, 1
        sm_count = self._target.sm_count
        blocks_per_sm = self._counter.blocks_per_sm(tiling.threads, self._counter.registers(tiling))
        to_fill_gpu = int(waves * blocks_per_sm * sm_count) // tiling.blocks
        for_accuracy = self._splits_for_accuracy(tiling, number)
        if for_accuracy <= to_fill_gpu:
            return number, to_fill_gpu
        per_wave = blocks_per_sm * sm_count // tiling.blocks
        if 0 < per_wave < for_accuracy:  # round up to whole waves, so that the last is not idle
            return number, ceil_div(for_accuracy, per_wave) * per_wave
        return number, for_accuracy

    def _splits_for_accuracy(self, tiling: Tiling, number: int) -> int:
        """Return the fewest splits with which no thread adds over MAX_SERIAL_ADDS to one total."""
        structure, dimensions = self._structure, tiling.dimensions
        serial_adds = [
            prod([dimensions[n].per_thread * dimensions[n].trip_count for n in dimensions_in(mask)])
            for reduction, mask in structure.reduces.items()
            if mask >> number & 1
            and COMBINERS[structure.nest.reductions[reduction].combiner].is_sum
        ]
        if not serial_adds:
            return 1
        trip_count = dimensions[number].trip_count
        adds_per_iteration = max(serial_adds) // trip_count
        return ceil_div(trip_count, max(1, MAX_SERIAL_ADDS // adds_per_iteration))

    def _widest_vector(self, number: int) -> int:
        """Return the longest vector that is worth trying along this dimension, in elements.

        Of the operands that are contiguous along it, the largest decide: a vector fills 16 bytes of
        their widest type. It is halved until it divides the extent and some operand is aligned for
        it.
        """
        nest, structure = self._structure.nest, self._structure
        axis = structure.groups[number][-1]
        operands = [(load.access, load.arguments) for load in nest.loads]
        operands += [(store.access, store.arguments[1:]) for store in nest.stores]
        contiguous = [
            (a, index_nodes) for a, index_nodes in operands if (axis, 1) in a.address.steps
        ]
        sizes = [(nest.volume(a.address.axes), a.dtype.itemsize) for a, _ in contiguous]
        largest = max([volume for volume, _ in sizes], default=0)
        itemsize = max([size for volume, size in sizes if volume == largest], default=ALIGNMENT)
        width = min(MAX_VECTOR, ALIGNMENT // itemsize)
        while width > 1 and (
            nest.extents[axis] % width
            or not any(structure.is_vector(*operand, number, width) for operand in contiguous)
        ):
            width //= 2
        return width
