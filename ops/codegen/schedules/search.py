"""Picks a nest's tiling: a pure function of the nest and the device.

A few plain tilings are tried for each order of the threads. The best are then improved one setting
at a time. Settings come from short lists, which bounds how many kernels all sizes can need.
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
from cuelist.ops.codegen.schedules.demand import Tally
from cuelist.ops.codegen.schedules.structure import Structure, structures
from cuelist.ops.codegen.schedules.tiling import MAX_VECTOR, WARP, Dimension, Tiling, Walk

THREADS = (128, 256, 512, 1024)
LANES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
ITEMS = (1, 2, 4, 8)
HELD_ITEMS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
CLUSTERS = (1, 2, 4, 8)
WAVES = (0.0, 0.06, 0.25, 0.5, 1.0, 2.0)  # of blocks, in a split reduction
MAX_UNROLLED_EXTENT = LARGEST_EXACT
CLUSTERED_ROW = 4096  # a longer one may take a cluster
HOLD = 0  # in place of a number of items

IMPROVED = 4
LAUNCH_BOUND = 2  # times an empty launch. Below it, improving more starts gains too little
WORTH_A_CHANGE = 1.02


class Choice(NamedTuple):
    """The first of `order` gets `lanes` threads, and the others share the rest in turn."""

    order: tuple[int, ...]
    threads: int
    lanes: int
    items: tuple[int, ...]
    vectors: tuple[int, ...]
    cluster: int = 1
    waves: float = 1.0


class Scheduled(NamedTuple):
    microseconds: float
    tiling: Tiling
    registers: int
    wanted_splits: int = 1  # before they were rounded to give each block as many turns


def search(nest: Nest, target: Target) -> Scheduled:
    space, choice = min(explore(nest, target), key=lambda end: end[0].time(end[1]))
    if space.time(choice) < inf:
        return space.scheduled(choice)
    # The fuser avoids such a nest, but may have made one without asking. It then spills registers.
    return plainest_schedule(nest, target)


def plainest_schedule(nest: Nest, target: Target) -> Scheduled:
    space = Space(next(structures(nest)), target)
    return space.scheduled(space.plainest())


def explore(nest: Nest, target: Target, count: int = IMPROVED) -> list[tuple["Space", Choice]]:
    """The best tiling that was found from each of `count` starts."""
    starts: dict[object, tuple[float, Space, Choice]] = {}
    for space in [Space(structure, target) for structure in structures(nest)]:
        for choice in space.starts():
            key, time = (
                (space, choice.order[:2], HOLD in choice.items, choice.cluster),
                space.time(choice),
            )
            if key not in starts or time * WORTH_A_CHANGE < starts[key][0]:
                starts[key] = time, space, choice
    ranked = sorted(starts.values(), key=lambda start: start[0])[:count]
    if count == IMPROVED and ranked[0][0] < LAUNCH_BOUND * FITTED.launch_microseconds:
        del ranked[1:]
    return [(space, space.improved(choice)) for _, space, choice in ranked]


class Space:
    """The tilings of one structure."""

    def __init__(self, structure: Structure, target: Target) -> None:
        self._structure, self._target = structure, target
        self._tally, self._rates = Tally(structure, target), rates_for(target)
        self._numbers = range(len(structure.groups))
        self._extents = [structure.nest.volume(axes) for axes in structure.groups]
        self._widest = [self._widest_vector(number) for number in self._numbers]
        self._splittable = [number for number in self._numbers if structure.can_split(number)]
        self._times: dict[Choice | Tiling, float] = {}

    def starts(self) -> Iterator[Choice]:
        longest = sorted(self._numbers, key=lambda number: -self._extents[number])
        threads = self._target.resident_threads or 256
        for first, holds in product(permutations(longest[:4], min(2, len(longest))), (False, True)):
            order = (*first, *[number for number in longest if number not in first])
            items = tuple([self._usual_items(n, n in order[:1], holds) for n in self._numbers])
            few = 4 if order and self._extents[order[0]] <= MAX_UNROLLED_EXTENT else 8
            for lanes in (256, 32, few, 1024) if len(order) > 1 else (256, 1024):
                for vectors in dict.fromkeys([tuple(self._widest), (1,) * len(order)]):
                    counts = tuple(
                        [
                            n * (4 if v == 1 and k in order[:1] and n == 1 else 1)
                            for k, (n, v) in enumerate(zip(items, vectors, strict=True))
                        ]
                    )
                    yield Choice(order, threads, lanes, counts, vectors)
            if holds and order and self._has_clusters and self._extents[order[0]] > CLUSTERED_ROW:
                for lanes, cluster in product(THREADS[1:], CLUSTERS[1:]):
                    yield Choice(order, lanes, lanes, items, tuple(self._widest), cluster)

    def plainest(self) -> Choice:
        """One point for each thread. Short reductions are held, and all others are loops."""
        items = tuple(
            [
                HOLD if self._structure.reduced >> n & 1 and extent <= MAX_UNROLLED_EXTENT else 1
                for n, extent in enumerate(self._extents)
            ]
        )
        order = tuple(reversed(self._numbers))
        return Choice(order, THREADS[0], WARP, items, (1,) * len(items), waves=0.0)

    def neighbours(self, choice: Choice) -> Iterator[list[Choice]]:
        """For each setting, the choices that differ from this one in that alone."""
        yield [choice._replace(lanes=lanes) for lanes in LANES]
        for number in self._numbers:
            before, after = choice.items[:number], choice.items[number + 1 :]
            yield [choice._replace(items=(*before, items, *after)) for items in (*ITEMS, HOLD)]
            before, after = choice.vectors[:number], choice.vectors[number + 1 :]
            yield [choice._replace(vectors=(*before, v, *after)) for v in {1, self._widest[number]}]
        if self._splittable:
            yield [choice._replace(waves=waves) for waves in WAVES]
        if choice.cluster > 1:
            yield [
                choice._replace(cluster=cluster, lanes=lanes, threads=lanes)
                for cluster, lanes in product(CLUSTERS, THREADS)
            ]
        if not self._target.resident_threads:
            yield [choice._replace(threads=threads) for threads in THREADS]

    def improved(self, choice: Choice) -> Choice:
        for _ in range(3):
            began = choice
            settings, number = list(self.neighbours(choice)), 0
            while number < len(settings):
                best, number = min(settings[number], key=self.time), number + 1
                if self.time(best) * WORTH_A_CHANGE < self.time(choice):
                    choice, settings = best, list(self.neighbours(best))
            if choice == began:
                break
        return choice

    def scheduled(self, choice: Choice) -> Scheduled:
        tiling = self.tiling(choice)
        _, splits = self._splitting(self._unsplit(choice), choice.waves)
        return Scheduled(self.time(choice), tiling, self._tally.registers(tiling), splits)

    def time(self, choice: Choice) -> float:
        if (time := self._times.get(choice)) is None:
            time = self._times[choice] = self._time(self.tiling(choice))
        return time

    def _time(self, tiling: Tiling) -> float:
        if (time := self._times.get(tiling)) is None:
            fits = all(
                d.tile * d.blocks >= d.extent for d in tiling.dimensions if d.walk is Walk.HELD
            )
            demand = self._tally.demand(tiling) if fits else None
            time = microseconds(demand, self._target, self._rates) if demand else inf
            self._times[tiling] = time
        return time

    def tiling(self, choice: Choice) -> Tiling:
        tiling = self._unsplit(choice)
        number, splits = self._splitting(tiling, choice.waves)
        return tiling.with_splits(number, splits) if splits > 1 else tiling

    def _unsplit(self, choice: Choice) -> Tiling:
        most = self._target.resident_threads or max(choice.threads, choice.lanes)
        left, dimensions = most, {}
        for number in choice.order:
            is_first = number == choice.order[0]
            extent, vector, items = (
                self._extents[number],
                choice.vectors[number],
                choice.items[number],
            )
            lanes = min(left, power_of_two_above(ceil_div(extent, vector * max(items, 1))))
            lanes = min(lanes, choice.lanes) if is_first else lanes
            if is_first and lanes < choice.lanes:
                left = most = self._target.resident_threads or max(choice.threads, lanes)
            left //= lanes
            walk, blocks = Walk.GRID if self._structure.parallel >> number & 1 else Walk.LOOP, 1
            if items == HOLD:
                walk, blocks = Walk.HELD, choice.cluster if is_first and left == 1 else 1
                items = ceil_div(extent, lanes * vector * blocks)
                if lanes > 1 or extent > MAX_UNROLLED_EXTENT:
                    items = next((count for count in HELD_ITEMS if count >= items), 1)
            dimensions[number] = Dimension(
                self._structure.groups[number], extent, walk, lanes, vector, items, blocks
            )
        threads = self._target.resident_threads or max(WARP, most // left)
        return Tiling(
            tuple([dimensions[number] for number in self._numbers]), choice.order, threads
        )

    def _splitting(self, tiling: Tiling, waves: float) -> tuple[int, int]:
        """The dimension whose loop blocks could share, and how many should."""
        if not self._splittable:
            return 0, 1
        dimensions = tiling.dimensions
        number = max(self._splittable, key=lambda n: dimensions[n].trips)
        trips = dimensions[number].trips
        if trips == 1 or tiling.cluster > 1:
            return number, 1
        fitting = self._tally.blocks_per_sm(tiling.threads, self._tally.registers(tiling))
        filling = int(waves * fitting * self._target.sm_count) // tiling.blocks
        together = [
            self._structure.bound[r]
            for r, node in self._structure.nest.reductions.items()
            if self._structure.bound[r] >> number & 1 and COMBINERS[node.combiner].rounds
        ]
        adds = [
            prod([d.per_thread * d.trips for n, d in enumerate(dimensions) if mask >> n & 1])
            for mask in together
        ]
        needed = ceil_div(trips, max(1, MAX_SERIAL_ADDS // (max(adds) // trips))) if adds else 1
        if needed > max(filling, 1) and (wave := fitting * self._target.sm_count // tiling.blocks):
            needed = ceil_div(needed, wave) * wave if needed > wave else needed
        return number, max(filling, needed)

    @property
    def _has_clusters(self) -> bool:
        return has_clusters(self._target) and not self._target.resident_threads

    def _usual_items(self, number: int, is_first: bool, holds: bool) -> int:
        if self._structure.parallel >> number & 1:
            return (
                HOLD
                if self._extents[number] <= 4 and not is_first and self._structure.reduced
                else 1
            )
        if self._extents[number] <= MAX_UNROLLED_EXTENT or (holds and is_first):
            return HOLD
        return 4 if is_first or self._widest[number] == 1 else 1

    def _widest_vector(self, number: int) -> int:
        """As many elements as fill 16 bytes of the narrowest large operand that allows vectors."""
        nest, structure = self._structure.nest, self._structure
        operands = [(a, picks) for a, picks in nest.loads] + [
            (a, given[1:]) for a, given in nest.stores
        ]
        along = [
            (a, picks)
            for a, picks in operands
            if (structure.groups[number][-1], 1) in a.address.steps
        ]
        largest = max([nest.volume(a.address.axes) for a, _ in along], default=0)
        sizes = [a.dtype.itemsize for a, _ in along if nest.volume(a.address.axes) == largest]
        width = min(MAX_VECTOR, ALIGNMENT // max(sizes, default=ALIGNMENT))
        while width > 1 and (
            nest.extents[structure.groups[number][-1]] % width
            or not any(structure.is_vector(access, picks, number, width) for access, picks in along)
        ):
            width //= 2
        return width
