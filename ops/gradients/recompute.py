"""Differentiates a transcript by replaying it in the backward pass, under a tape of its own.

The forward pass of a checkpoint keeps only what the function reads from outside. The backward pass:

1. Restores that, in new buffers where the function or later code has overwritten it.
2. Replays the transcript on those stand-ins, so that its writes have no second effect.
3. Hands the shadows of all that the function wrote to the new tape, sweeps that, and takes back
   the shadows of what it read.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple
from weakref import ref

from attrs import frozen

from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.log import SourceLine
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer
from cuelist.ops.derivatives.tensor import Tensor
from cuelist.ops.gradients.saved import SavedValue, restored
from cuelist.ops.gradients.shadows import ShadowKey, Shadows
from cuelist.ops.gradients.tape import Tape, TapeNode, refusal
from cuelist.ops.transforms.markers import record_fence
from cuelist.ops.transforms.transcript import SlotUse, Transcript

ALIASED = (
    "A loop or a checkpoint writes to memory that is also used as another argument, or under "
    "another name from outside the function being differentiated. Pass a copy of that argument."
)


class ExternalOperand(NamedTuple):
    """An operand of a transcript. `values` has what was read of it, and `varies` held on entry."""

    use: SlotUse
    key: ShadowKey
    varies: bool
    values: Sequence[SavedValue]

    def stand_in(self, runtime: Runtime) -> View:
        """Return a flat view with the values that it had on entry, which a replay may use."""
        flat, backups = self.use.flat, {id(value.backup): value.backup for value in self.values}
        if not self.use.writes and len(backups) == 1:
            (backup,) = backups.values()
            if backup is None:
                return self.values[0].view.with_layout(flat)
            if backup.layout == flat:
                return backup.view
        return restored(self.values, flat, runtime.new_view(contiguous(flat.dtype, flat.shape)))

    def has_cotangent(self, shadows: Shadows) -> bool:
        return any(shadows.meeting(self.key.buffer, layout) for layout in self.use.writes)

    def take(self, shadows: Shadows, line: SourceLine) -> Tensor | None:
        """Take the flat cotangent of an operand that was written, if it has one."""
        own = shadows.at(self.key)
        for layout in self.use.writes:
            if any(shadow is not own for shadow in shadows.meeting(self.key.buffer, layout)):
                raise refusal(line, ALIASED)
        return own.take(self.use.flat) if self.use.writes else None


def check_separate(operands: Sequence[ExternalOperand], line: SourceLine) -> None:
    """Raise if one operand writes what another uses, since each gets a stand-in of its own."""
    by_buffer: dict[ref[Buffer], list[SlotUse]] = {}
    for operand in operands:
        by_buffer.setdefault(operand.key.buffer, []).append(operand.use)
    for uses in by_buffer.values():
        for first, second in combinations(uses, 2):
            if _writes_to(first, second) or _writes_to(second, first):
                raise refusal(line, ALIASED)


def _writes_to(writer: SlotUse, other: SlotUse) -> bool:
    used: list[Layout] = [*other.reads, *other.writes]
    return any(written.overlaps(layout) for written in writer.writes for layout in used)


@frozen(eq=False)
class CheckpointNode(TapeNode):
    """`escaped` has the key of each local slot that varies, as later code may have read it."""

    tape_class: type[Tape]
    transcript: Transcript
    operands: Sequence[ExternalOperand]
    escaped: dict[int, ShadowKey]

    def pull_back(self, shadows: Shadows) -> None:
        runtime, inner = shadows.runtime, Shadows(shadows.runtime)
        escaped = {slot: found for slot, key in self.escaped.items() if (found := shadows.pop(key))}
        if not escaped and not any(operand.has_cotangent(shadows) for operand in self.operands):
            return
        record_fence(runtime)
        tape, made = self.tape_class(runtime), dict[int, ref[Buffer]]()
        views = [operand.stand_in(runtime) for operand in self.operands]
        views = [
            tape.track(v) if x.varies else v for x, v in zip(self.operands, views, strict=True)
        ]
        with tape.following():
            self.transcript.replay(runtime, views, made)
        places = [(tape.key_of(view), view.layout) for view in views]
        del views  # the nodes hold what they need, and free it as the sweep goes

        for slot, shadow in escaped.items():
            shadow.move_to(inner.at(self.escaped[slot]._replace(buffer=made[slot])), 0)
        for operand, (key, layout) in zip(self.operands, places, strict=True):
            if (cotangent := operand.take(shadows, self.line)) is not None:
                inner.at(key).add(layout, cotangent)
                inner.at(key).is_masked = shadows.at(operand.key).is_masked
        tape.sweep(inner, is_last=True)
        for operand, (key, layout) in zip(self.operands, places, strict=True):
            if operand.varies:
                shift = operand.use.flat.offset - layout.offset
                inner.at(key).move_to(shadows.at(operand.key), shift)
