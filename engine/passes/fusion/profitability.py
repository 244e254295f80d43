"""Decides whether a legal fusion is quicker than leaving the work apart.

It takes a command, and groups as they are `before` and `after` the command joins them. It gives a
verdict. Fusing saves a launch and a trip through memory, but may repeat work or force a worse
tiling.

In `exp(x) * 2`, inlining `exp` repeats nothing. In `exp(v) * m`, where the vector `v` is broadcast
over the matrix `m`, a thread may have to compute `exp` anew for each element of `m`. Whether that
costs more than a launch depends on the sizes.

Each question is first put to the rules in `heuristics`, which accept the clear cases. For the rest,
the nests of both alternatives are built and their times are estimated. On a GPU an estimate
searches for a tiling, which is slow, so the answers are cached under the keys of `decision_keys`.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import inf, prod
from typing import Any, TypeVar

from cuelist.engine.ir.affine import Affine
from cuelist.engine.ir.machine import GRAPH_LAUNCH
from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.fusion import heuristics, roofline
from cuelist.engine.passes.fusion.decision_keys import decision_key
from cuelist.engine.passes.fusion.fusible import Fusible, element_wise, fusible
from cuelist.engine.passes.fusion.heuristics import LAUNCH_BOUND_POINTS
from cuelist.engine.passes.fusion.partial_group import CannotFuse, PartialGroup
from cuelist.engine.passes.fusion.producers import ProducerAnalysis

# A fusion is accepted if its time is less than a tolerance times that of the work apart. The usual
# tolerance is about the estimates' error, so that a tie goes to fewer launches and less memory.
TOLERANCE = 1.05

# A large broadcast that is only reduced, such as the differences of all pairs of points, can
# outgrow any memory. So it is stored only if inlining is much slower, and never above this size
# unless no tiling suits the fused nest.
BROADCAST_TOLERANCE, HUGE_BROADCAST_TOLERANCE = 8.0, 1e9
MAX_STORED_BROADCAST_BYTES = 256 << 20

NO_SLOT = -1

Answer = TypeVar("Answer")


class Profitability:
    """Answers the fuser's questions about one program. All times are in microseconds."""

    def __init__(self, analysis: ProducerAnalysis, target: Target) -> None:
        self._analysis, self._target = analysis, target
        self._answers: dict[Hashable, Any] = {}

    def reason_to_store(
        self,
        command: Command,
        readers: Mapping[int, PartialGroup],
        inlined: Mapping[int, PartialGroup],
        first_dependent: int,
    ) -> str:
        """Return the reason to store the command's result instead of inlining it, or "".

        `readers` has the groups that read the result, by number, and `inlined` has the same groups
        with the command inlined. If there are several, `first_dependent` is the number of the
        earliest group that must follow the command.
        """
        before, after = list(readers.values()), list(inlined.values())
        if len(before) == 1 and self._inlining_clearly_pays(command, before[0], after[0]):
            return ""
        tolerance = self._inlining_tolerance(command, before)
        compare = partial(self._fused_and_apart, command, before, after, tolerance)
        fused, apart = self._cached(("inlining", tolerance), command, before, compare)
        if fused == inf:
            return "no schedule suits it together with its reader"
        if fused >= tolerance * apart:
            return f"fusing it is estimated at {fused:.3g} us, against {apart:.3g} us"
        # Inlining beats a kernel of its own. But with several readers there is a third way, which
        # needs no extra launch either: the first computes and stores it, and the others load it.
        if tolerance == TOLERANCE and len(readers) > 1 and first_dependent in readers:
            question = "storing", list(readers).index(first_dependent)
            ask = partial(self._first_should_store, command, readers, inlined, first_dependent)
            if self._cached(question, command, before, ask):
                return "several kernels read it, and the first of them stores it for less"
        return ""

    def favours_joining(self, command: Command, before: PartialGroup, after: PartialGroup) -> bool:
        """Return whether this group should store the command's result, rather than a new group."""
        analysis = self._analysis
        producers, is_read = analysis.of(command), bool(before.loads_of(command.writes[0]))
        if not is_read and producers.anchor is not None:
            # The command could be one anchor's epilogue. If the group is or could be another's,
            # joining them would lose one of the two fusions.
            others = {a.slot for a in before.open_loads} - {slot for slot, _ in producers.inputs}
            if before.anchor or any(map(analysis.is_available_in_epilogue, others)):
                return False
        if is_read and producers.anchor is not None and not before.anchor:
            anchor = analysis.anchors[producers.anchor]
            if self.is_better_apart(anchor, command, before, stores_result=True):
                return False
        # The reductions that an unrelated command would bring into the group with it.
        reductions = [] if is_read else [c for c in producers.commands if fusible(c).reduces]
        if reductions and heuristics.dwarfs(after, reductions):
            return False
        if not reductions:
            if after.could_be_epilogue and heuristics.is_free(command, before, after, analysis):
                return True
        elif (
            not before.is_pointwise
            and all(heuristics.spans_nest(reduction, after) for reduction in reductions)
            and heuristics.adds_only_row_reductions(
                before, _with_producers(after, producers.commands[1:])
            )
        ):
            return True
        compare = partial(self._fused_and_apart, command, [before], [after], TOLERANCE)
        fused, apart = self._cached("joining", command, [before], compare)
        return fused < TOLERANCE * apart

    def is_better_apart(
        self, anchor: Command, command: Command, reader: PartialGroup, *, stores_result: bool
    ) -> bool:
        """Return whether `reader` should load the command's result, and not be an epilogue.

        The command is the anchor itself, or work that would be in its epilogue anyway.
        """
        is_narrow = command.writes[0].layout.dtype.itemsize == 2
        if not is_narrow or not anchor.operation.has_costly_epilogue(anchor, self._target):
            return False
        if not reader.could_be_epilogue:
            return False
        producers = [c for c in self._analysis.of(reader.lead).commands[1:] if c is not command]
        whole = _with_producers(reader, element_wise(producers))
        return heuristics.is_quicker_alone(whole, stores_result, self._target)

    def favours_epilogue(self, group: PartialGroup) -> bool:
        """Return whether a group that has just become an epilogue should stay one.

        An anchor's kernel writes along its last axis. If a store is transposed relative to that, it
        is not coalesced, and a large one is quicker as a kernel of its own.
        """
        if prod(group.extents) <= LAUNCH_BOUND_POINTS:
            return True
        last = max((axis for axis, extent in enumerate(group.extents) if extent > 1), default=0)
        return all(_has_shortest_step(store.address, last) for store in group.stores)

    def _inlining_clearly_pays(
        self, command: Command, before: PartialGroup, after: PartialGroup
    ) -> bool:
        """Return whether a heuristic accepts inlining the command into its only reader."""
        if fusible(command).reduces:
            return (
                len(before.loads_of(command.writes[0])) == 1
                and heuristics.spans_nest(command, after)
                and heuristics.adds_only_row_reductions(before, after)
            )
        if heuristics.is_free(command, before, after, self._analysis):
            return True
        return heuristics.is_cheap_to_repeat(command, before, after, self._analysis, self._target)

    def _inlining_tolerance(self, command: Command, readers: Sequence[PartialGroup]) -> float:
        """Return by what factor inlining may be slower than storing, and still be chosen."""
        result = command.writes[0]
        if self._analysis.of(command).is_large_broadcast and all(
            not group.is_pointwise and len(group.loads_of(result)) <= 2 for group in readers
        ):
            is_huge = result.layout.nbytes > MAX_STORED_BROADCAST_BYTES
            return HUGE_BROADCAST_TOLERANCE if is_huge else BROADCAST_TOLERANCE
        # The readers of a widening cast move fewer bytes if they load its operand instead.
        return inf if _is_widening_cast(command) else TOLERANCE

    def _cached(
        self,
        question: Hashable,
        command: Command,
        groups: list[PartialGroup],
        ask: Callable[[], Answer],
    ) -> Answer:
        """Return `ask()`, or its earlier answer to the same question about equal work."""
        if all(map(heuristics.is_tiny, groups)):  # making the key would take as long as asking
            return ask()
        key = question, decision_key(command, groups, self._analysis)
        if (answer := self._answers.get(key)) is None:
            answer = self._answers[key] = ask()
        return answer

    def _fused_and_apart(
        self,
        command: Command,
        before: Sequence[PartialGroup],
        after: Sequence[PartialGroup],
        tolerance: float,
    ) -> tuple[float, float]:
        """Return the total time of the groups `after`, and that of `before` plus a new kernel.

        Both include the command's likely producers, which go wherever it goes. The first time is
        infinite if no tiling suits a fused nest. The second is only a lower bound, if that is
        enough to show that fusing pays.
        """
        for group in after:
            if group.could_be_epilogue or heuristics.surely_has_a_tiling(group):
                continue
            if not fusible(command).has_schedule(group.bound_nest().nest, self._target):
                return inf, 0.0
        if tolerance == inf:  # any time is good enough, so no search for a tiling is needed
            return 0.0, GRAPH_LAUNCH

        # First assume that only the element-wise producers are inlined along with the command.
        time_of = self._cost_model(command, after)
        producers = self._analysis.of(command).commands[1:]
        pointwise = element_wise(producers)
        fused = sum(time_of(_with_producers(group, pointwise)) for group in after)
        lower_bound = self._launches_apart(command, before)
        if fused < tolerance * lower_bound:
            return fused, lower_bound
        unchanged = sum(time_of(group, command.writes[0].slot) for group in before)
        alone = PartialGroup(command).with_stored(command, "")
        apart = unchanged + time_of(_with_producers(alone, pointwise))

        # If that does not pay, it still may once the reductions among them are inlined too.
        if len(pointwise) < len(producers) and not fused < tolerance * apart < inf:
            all_fused = sum(time_of(_with_producers(group, producers)) for group in after)
            all_apart = unchanged + time_of(_with_producers(alone, producers))
            if all_fused < tolerance * all_apart < inf:
                return all_fused, all_apart
        return fused, apart

    def _launches_apart(self, command: Command, groups: Iterable[PartialGroup]) -> float:
        """Return a lower bound on the time of the command and the groups apart: their launches.

        Work that could become an epilogue needs no launch, and so counts as nothing.
        """
        operation, analysis = fusible(command), self._analysis
        slots = [slot for producer in analysis.of(command).commands for slot, _ in producer.reads]
        launches = int(operation.reduces or not any(map(analysis.is_available_in_epilogue, slots)))
        launches += sum(not self._epilogue_bytes(g, command.writes[0].slot) for g in groups)
        return launches * min(GRAPH_LAUNCH, operation.least_estimate(self._target))

    def _first_should_store(
        self,
        command: Command,
        readers: Mapping[int, PartialGroup],
        inlined: Mapping[int, PartialGroup],
        first: int,
    ) -> bool:
        """Return whether reader `first` should store the result for the others to load.

        The alternative is that every reader computes it, as in `inlined`.
        """
        try:
            storing = readers[first].with_stored(command, "")
        except CannotFuse:
            return False
        producers = element_wise(self._analysis.of(command).commands[1:])
        loading = [group for number, group in readers.items() if number != first]
        time_of = self._cost_model(command, [storing, *inlined.values()])
        stored = sum(map(time_of, (_with_producers(storing, producers), *loading)))
        repeated = sum(time_of(_with_producers(group, producers)) for group in inlined.values())
        return stored < TOLERANCE * repeated

    def _cost_model(self, command: Command, groups: Iterable[PartialGroup]) -> Callable[..., float]:
        """Return the function that estimates a group's time, on both sides of one comparison.

        It is a closed formula if all the work is tiny, and otherwise the operation's own estimate.
        Either takes a group and, optionally, the `stored_slot` of `_epilogue_bytes`.
        """
        commands = self._analysis.of(command).commands
        if all(map(heuristics.is_tiny, groups)) and not any(fusible(c).reduces for c in commands):
            return self._tiny_time
        return partial(self._estimated_time, fusible(command))

    def _tiny_time(self, group: PartialGroup, stored_slot: int = NO_SLOT) -> float:
        is_epilogue = self._epilogue_bytes(group, stored_slot) > 0
        return roofline.tiny_microseconds(len(group.nodes), is_epilogue=is_epilogue)

    def _estimated_time(
        self, operation: Fusible, group: PartialGroup, stored_slot: int = NO_SLOT
    ) -> float:
        epilogue_bytes = self._epilogue_bytes(group, stored_slot)
        return operation.estimate(group.bound_nest().nest, self._target, epilogue_bytes)

    def _epilogue_bytes(self, group: PartialGroup, stored_slot: int) -> int:
        """Return the bytes that the group would not load if it later became an epilogue, or 0.

        A load of `stored_slot` does not count: the alternative being estimated stores that slot.
        """
        if group.anchor or not group.could_be_epilogue:
            return 0
        analysis, nbytes = self._analysis, 0
        reads = [load.region(group.extents) for load in group.open_loads]
        for slot, layout in reads:
            if (
                slot != stored_slot
                and analysis.is_available_in_epilogue(slot)
                and not analysis.must_wait_for_anchor(slot, reads)
                and layout.size == prod(group.extents)
            ):
                nbytes = max(nbytes, layout.nbytes)
        return nbytes


def _with_producers(group: PartialGroup, producers: Iterable[Command]) -> PartialGroup:
    """Return the group as it will probably become, with `producers` inlined where legal."""
    for producer in producers:
        if group.loads_of(producer.writes[0]):
            with suppress(CannotFuse):
                group = group.with_inlined(producer)
    return group


def _is_widening_cast(command: Command) -> bool:
    if not fusible(command).is_copy:
        return False
    return command.reads[0].layout.dtype.itemsize < command.writes[0].layout.dtype.itemsize


def _has_shortest_step(address: Affine, axis: int) -> bool:
    """Return whether no other axis moves through memory in smaller steps than `axis` does."""
    steps = {number: abs(step) for number, step in address.steps}
    return steps.get(axis, 0) <= min(steps.values(), default=0)
