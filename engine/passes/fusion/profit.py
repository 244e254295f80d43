"""Whether a legal fusion pays: it weighs bytes moved and launches against work that is repeated."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import inf, prod
from typing import Any, TypeVar

from cuelist.engine.ir.machine import GRAPH_LAUNCH
from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.fusion import roofline, shortcuts
from cuelist.engine.passes.fusion.cones import Cones
from cuelist.engine.passes.fusion.draft import Draft, Refused
from cuelist.engine.passes.fusion.fusible import Fusible, fusible
from cuelist.engine.passes.fusion.shortcuts import LAUNCH_BOUND_POINTS
from cuelist.engine.passes.fusion.situations import situation

TIE = 1.05  # within the estimates' error, fewer launches and less memory win

# A broadcast that is only reduced can outgrow any memory. It is stored only if computing it again
# for every reader is this many times slower, and if it is no larger than this.
BROADCAST_SLOWDOWN = 8.0
MAX_STORED_BROADCAST_BYTES = 256 << 20

Answer = TypeVar("Answer")


class Profit:
    def __init__(self, cones: Cones, target: Target) -> None:
        self._cones, self._target = cones, target
        self._answers: dict[Hashable, Any] = {}

    def against_inlining(
        self,
        command: Command,
        readers: Mapping[int, Draft],
        inlined: Mapping[int, Draft],
        first: int,
    ) -> str:
        """Return the reason to store this result instead of inlining it, or "".

        With several readers, `first` is the group that comes next after the command.
        """
        before, after = list(readers.values()), list(inlined.values())
        if len(before) == 1 and self._clearly_pays(command, before[0], after[0]):
            return ""
        cone, result = self._cones.of(command), command.writes[0]
        allowance = inf if _widens(command) else TIE
        if cone.expands and all(
            not d.is_pointwise and len(d.loads_of(result)) <= 2 for d in before
        ):
            is_vast = result.layout.nbytes > MAX_STORED_BROADCAST_BYTES
            allowance = 1e9 if is_vast else BROADCAST_SLOWDOWN
        compare = partial(self._compare, command, before, after, allowance)
        fused, apart = self._once(("inlining", allowance), command, before, compare)
        if fused == inf:
            return "no schedule suits it together with its reader"
        if fused >= allowance * apart:
            return f"fusing it is estimated at {fused:.3g} us, against {apart:.3g} us"
        has_choice = allowance == TIE and len(readers) > 1 and first in readers
        if has_choice:
            ask = partial(self._first_reader_should_store, command, readers, inlined, first)
            if self._once(("storing", list(readers).index(first)), command, before, ask):
                return "several kernels read it, and the first of them stores it for less"
        return ""

    def favours_joining(self, command: Command, before: Draft, after: Draft) -> bool:
        cone, is_read = self._cones.of(command), before.loads_of(command.writes[0])
        if not is_read and cone.anchor is not None:
            others = {a.slot for a in before.open_loads} - {leaf.slot for leaf in cone.leaves}
            if before.anchor or any(map(self._cones.could_be_epilogue, others)):
                return False  # a kernel takes one epilogue, so each keeps its own
        is_plain = is_read or not any(_reduces(part) for part in cone.commands)
        is_pointwise = is_plain and after.could_be_epilogue
        if is_pointwise and shortcuts.is_free(command, before, after, self._cones):
            return True
        if not is_plain and not before.is_pointwise:
            reductions = [part for part in cone.commands if _reduces(part)]
            is_spread = all(shortcuts.covers_all_points(part, after) for part in reductions)
            if is_spread and shortcuts.keeps_its_rows(before, _fed(after, cone.commands[1:])):
                return True
        compare = partial(self._compare, command, [before], [after], TIE)
        fused, apart = self._once("joining", command, [before], compare)
        return fused < TIE * apart

    def favours_epilogue(self, draft: Draft) -> bool:
        """An epilogue stores along its kernel's last axis, so a large transpose goes separately."""
        last = max((axis for axis, extent in enumerate(draft.extents) if extent > 1), default=0)
        return prod(draft.extents) <= LAUNCH_BOUND_POINTS or all(
            abs(dict(steps).get(last, 0)) <= min((abs(step) for _, step in steps), default=0)
            for _, steps in (access.address for access in draft.stores)
        )

    def _once(
        self, question: Hashable, command: Command, drafts: list[Draft], ask: Callable[[], Answer]
    ) -> Answer:
        """A block that a program repeats is estimated only once."""
        if all(map(shortcuts.is_tiny, drafts)):  # the key would take as long as the answer
            return ask()
        key = question, situation(command, drafts, self._cones)
        if (answer := self._answers.get(key)) is None:
            answer = self._answers[key] = ask()
        return answer

    def _first_reader_should_store(
        self,
        command: Command,
        readers: Mapping[int, Draft],
        inlined: Mapping[int, Draft],
        first: int,
    ) -> bool:
        try:
            storing = readers[first].storing(command, "")
        except Refused:
            return False
        _, *upstream = self._cones.of(command).commands
        feeders = [part for part in upstream if not _reduces(part)]
        others = [draft for number, draft in readers.items() if number != first]
        time = self._timer(command, [storing, *inlined.values()])
        stored = sum(map(time, (_fed(storing, feeders), *others)))
        return stored < TIE * sum(time(_fed(draft, feeders)) for draft in inlined.values())

    def _clearly_pays(self, command: Command, before: Draft, after: Draft) -> bool:
        if _reduces(command):
            is_read_once = len(before.loads_of(command.writes[0])) == 1
            is_spread = is_read_once and shortcuts.covers_all_points(command, after)
            return is_spread and shortcuts.keeps_its_rows(before, after)
        return shortcuts.is_free(
            command, before, after, self._cones
        ) or shortcuts.is_cheap_to_repeat(command, before, after, self._cones, self._target)

    def _compare(
        self, command: Command, before: Sequence[Draft], after: Sequence[Draft], allowance: float
    ) -> tuple[float, float]:
        """The time with the command fused, and apart. What feeds it is taken to go with it: first
        the element-wise work, and if that does not pay, the reductions too.

        Where a lower bound on the time apart shows that fusing pays, that takes its place.
        """
        time = self._timer(command, after)
        doubtful = [
            d for d in after if not d.could_be_epilogue and not shortcuts.surely_has_a_tiling(d)
        ]
        if not all(
            fusible(command).has_schedule(d.finished().nest, self._target) for d in doubtful
        ):
            return inf, 0.0
        _, *upstream = self._cones.of(command).commands
        element_wise = [part for part in upstream if not _reduces(part)]
        fused = sum(time(_fed(draft, element_wise)) for draft in after)
        if fused < allowance * (least := self._least_apart(command, before)):
            return fused, least
        readers = sum(time(draft, command.writes[0].slot) for draft in before)
        alone = Draft(command).storing(command, "")
        apart = readers + time(_fed(alone, element_wise))
        if len(element_wise) < len(upstream) and not fused < allowance * apart < inf:
            all_fused = sum(time(_fed(draft, upstream)) for draft in after)
            all_apart = readers + time(_fed(alone, upstream))
            if all_fused < allowance * all_apart < inf:
                return all_fused, all_apart
        return fused, apart

    def _least_apart(self, command: Command, readers: Iterable[Draft]) -> float:
        """The launches alone, of the command and its readers. An epilogue needs none."""
        slots = [slot for part in self._cones.of(command).commands for slot, _ in part.reads]
        launches = int(_reduces(command) or not any(map(self._cones.could_be_epilogue, slots)))
        launches += sum(not self._epilogue_bytes(d, command.writes[0].slot) for d in readers)
        return launches * min(GRAPH_LAUNCH, fusible(command).least_estimate(self._target))

    def _timer(self, command: Command, drafts: Iterable[Draft]) -> Callable[..., float]:
        """Both sides of a comparison take the same model: the closed form, if all work is tiny."""
        cone = self._cones.of(command)
        if all(map(shortcuts.is_tiny, drafts)) and not any(map(_reduces, cone.commands)):
            return self._tiny_time
        return partial(self._searched_time, fusible(command))

    def _tiny_time(self, draft: Draft, decided: int = -1) -> float:
        is_epilogue = self._epilogue_bytes(draft, decided) > 0
        return roofline.tiny_microseconds(len(draft.nodes), is_epilogue=is_epilogue)

    def _searched_time(self, operation: Fusible, draft: Draft, decided: int = -1) -> float:
        produced = self._epilogue_bytes(draft, decided)
        return operation.estimate(draft.finished().nest, self._target, produced)

    def _epilogue_bytes(self, draft: Draft, decided: int) -> int:
        """The size of a result whose epilogue the draft could become, other than `decided`."""
        produced = 0
        if not draft.anchor and draft.could_be_epilogue:
            reads = [load.region(draft.extents) for load in draft.open_loads]
            for slot, layout in reads:
                is_result = slot != decided and self._cones.could_be_epilogue(slot)
                if is_result and not self._cones.needs_whole_result(slot, reads):
                    produced = max(produced, layout.nbytes * (layout.size == prod(draft.extents)))
        return produced


def _widens(command: Command) -> bool:
    """Its readers move fewer bytes if they read what it reads."""
    if not fusible(command).is_copy:
        return False
    return command.reads[0].layout.dtype.itemsize < command.writes[0].layout.dtype.itemsize


def _reduces(command: Command) -> bool:
    return fusible(command).reduces


def _fed(draft: Draft, feeders: Iterable[Command]) -> Draft:
    for feeder in feeders:
        if draft.loads_of(feeder.writes[0]):
            with suppress(Refused):
                draft = draft.inlining(feeder)
    return draft
