"""The tape's handling of constructs, and `Pullback`, which differentiates one call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transforms import Construct
from cuelist.ops.derivatives.tensor import Tensor
from cuelist.ops.elementwise.record import convert, full
from cuelist.ops.gradients.loops import record_loop
from cuelist.ops.gradients.recompute import CheckpointNode, ExternalOperand, check_separate
from cuelist.ops.gradients.saved import SavedValue
from cuelist.ops.gradients.shadows import ShadowKey, Shadows
from cuelist.ops.gradients.tape import Tape, TapeNode, refusal
from cuelist.ops.loop.record import LoopConstruct
from cuelist.ops.transforms.constructs import (
    Checkpoint,
    CustomGradient,
    Opaque,
    OpenConstruct,
    UsersRule,
)
from cuelist.ops.transforms.transcript import Transcriber


@frozen(eq=False)
class CustomNode(TapeNode):
    rule: UsersRule
    inputs: Sequence[Layout]
    outputs: Sequence[Layout]
    residuals: Sequence[SavedValue]

    def pull_back(self, shadows: Shadows) -> None:
        pairs = zip(self.writes, self.outputs, strict=True)
        taken = [shadows.take(key.buffer, layout)[0] for key, layout in pairs]
        if all(g is None for g in taken):
            return
        cotangents = [None if g is None else g.view for g in taken]
        with shadows.runtime.changed_scope(line=None):  # the user's own code runs now
            found = self.rule.pull_back([value.view for value in self.residuals], cotangents)
        for key, layout, cotangent in zip(self.reads, self.inputs, found, strict=True):
            if key and cotangent is not None:
                shadows.at(key).add(layout, Tensor(cotangent))


class ConstructTape(Tape):
    """A tape that also follows loops, checkpoints, users' rules and opaque calls."""

    def record_construct(self, construct: Construct[View], operands: Sequence[View]) -> list[View]:
        is_covered = self.custom_inputs is not None
        if isinstance(construct, Opaque):
            return self._record_opaque(construct, operands)
        if isinstance(construct, LoopConstruct):
            if not is_covered:
                self.check_no_by_product(
                    x for n, x in enumerate(operands) if not construct.writes(n)
                )
                record_loop(self, construct, operands)
                return []
            written = [view for number, view in enumerate(operands) if construct.writes(number)]
            self.check_covered(filter(self.varies, operands), written)
            self.note_by_products(operands, written)
            self.before_step(operands, [(view, view.layout) for view in written])
            return self.runtime.record_construct(construct, operands)
        assert isinstance(construct, OpenConstruct)
        if isinstance(construct, Checkpoint) and self.keeps_nodes and not is_covered:
            return self._record_checkpoint(construct)
        has_own_rule = isinstance(construct, CustomGradient) and any(map(self.varies, operands))
        if isinstance(construct, CustomGradient) and has_own_rule and not is_covered:
            return self._record_custom(construct, operands)
        return construct.pass_on(self.runtime, operands, self)

    @contextmanager
    def _changed(self, name: str, value: Any) -> Iterator[None]:
        before = getattr(self, name)
        try:
            setattr(self, name, value)
            yield
        finally:
            setattr(self, name, before)

    def _record_opaque(self, construct: Opaque, operands: Sequence[View]) -> list[View]:
        self.before_step(operands, ())
        results = self.runtime.record_construct(construct, operands)
        reads, writes = (tuple([view.layout for view in views]) for views in (operands, results))
        step = Step(construct.operation, reads, writes, 0)
        rule, wanted = self.find_rule(step, operands, results)
        if rule:
            self.add_step(step, b"", rule, wanted, [*operands, *results], {})
        return results

    def _record_custom(self, construct: CustomGradient, operands: Sequence[View]) -> list[View]:
        """Transforms below this one see the steps of the forward half, as they do in JAX."""
        reads = [self.key_of(view) if self.varies(view) else None for view in operands]
        line, inputs = self.runtime.users_line(), {key for key in reads if key}
        with self._changed("custom_inputs", inputs), self.runtime.transformed(self):
            results = construct.function(operands)
        count = construct.rule.output_count
        outputs, residuals = results[:count], results[count:]
        self.mark_varying(outputs)
        if self.keeps_nodes:
            saved = [self.saved.save(view, view.layout) for view in residuals]
            given, made = ([view.layout for view in views] for views in (operands, outputs))
            writes = list(map(self.key_of, outputs))
            self.nodes.append(CustomNode(line, reads, writes, construct.rule, given, made, saved))
        return results

    def _record_checkpoint(self, construct: Checkpoint) -> list[View]:
        line = self.runtime.users_line()
        varies: dict[int, bool] = {}
        values: dict[int, list[SavedValue]] = {}

        def on_use(slot: int, view: View, is_read: bool) -> None:
            varies.setdefault(slot, self.varies(view))
            if is_read:
                values.setdefault(slot, []).append(self.saved.save(view, view.layout))

        transcriber = Transcriber(self.runtime, on_use)
        try:
            with self._changed("keeps_nodes", False):
                return construct.pass_on(self.runtime, (), self, transcriber)
        finally:  # if the user catches an error, the steps up to it have still taken effect
            transcript, views = transcriber.finish()
            operands = [
                ExternalOperand(
                    transcript.slots[n], self.key_of(view), varies[n], values.get(n, [])
                )
                for n, view in zip(transcriber.externals, views, strict=True)
            ]
            check_separate(operands, line)
            escaped = {
                number: ShadowKey(buffer, use.nbytes, None)
                for number, (use, buffer) in enumerate(
                    zip(transcript.slots, transcriber.buffers, strict=True)
                )
                if not use.is_external and self.has_varying(buffer)
            }
            reads = [x.key if x.varies else None for x in operands]
            writes = [*escaped.values(), *[x.key for x in operands if x.use.writes]]
            self.nodes.append(
                CheckpointNode(line, reads, writes, type(self), transcript, operands, escaped)
            )


class Pullback:
    """Runs a function of views under a tape. `backward` then gives the cotangents of `arguments`.

    The function returns the views to differentiate. Unless the pullback `is_kept`, `backward` must
    be called just once, before anything else is recorded.
    """

    def __init__(
        self,
        runtime: Runtime,
        function: Callable[[list[View]], Sequence[View]],
        arguments: Sequence[View],
        *,
        is_kept: bool,
    ) -> None:
        runtime.require_values(*arguments)
        self._tape = tape = ConstructTape(runtime)
        self._is_kept = is_kept
        views = [tape.track(_with_distinct_elements(view)) for view in arguments]
        with tape.following():
            results = function(views)
            runtime.require_values(*results)
        self.written = [tape.has_written(view.buffer) for view in arguments]
        for given, own, is_written in zip(arguments, views, self.written, strict=True):
            if is_written and own.buffer is not given.buffer:
                raise refusal(
                    runtime.users_line(),
                    "The function writes to memory of which its argument is a broadcast or "
                    "windowed view. Pass a copy of that argument.",
                )
        self._arguments = [(tape.key_of(view), view.layout) for view in views]
        self._results = [(tape.key_of(x) if tape.varies(x) else None, x.layout) for x in results]
        if is_kept:
            with runtime.lock:
                tape.saved.detach()

    def backward(self, cotangents: Sequence[View | None]) -> list[View]:
        """Take a cotangent or None for each result. Return a new matrix for each argument."""
        runtime = self._tape.runtime
        shadows = Shadows(runtime)
        for (key, layout), cotangent in zip(self._results, cotangents, strict=True):
            if key and cotangent is not None and layout.size:
                shadows.at(key).add(layout, Tensor(cotangent))
        self._tape.sweep(shadows, is_last=not self._is_kept)
        shared = {cotangent.buffer for cotangent in cotangents if cotangent is not None}
        gradients = []
        for key, layout in self._arguments:
            found = shadows.at(key).take(layout)
            view = full(runtime, layout.shape, 0, layout.dtype) if found is None else found.view
            is_whole = view.layout.is_contiguous and view.layout.nbytes == view.buffer.nbytes
            if view.buffer in shared or not is_whole or not view.writable:
                view = convert(view)
            shared.add(view.buffer)
            gradients.append(view)
        return gradients


def _with_distinct_elements(view: View) -> View:
    """Copy a view whose elements share memory, since each of them has a gradient of its own."""
    assert view.layout.dtype in dtypes.INEXACT
    return convert(view) if view.layout.size and view.layout.repeats_itself else view
