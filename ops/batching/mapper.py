"""The transform behind `vmap`, which replaces each step on one example by one on the batch.

A step that touches no mapped buffer passes on unchanged, so work that the examples share is done
once. Any other goes to its rule, with its operands lifted to the batch.
"""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from attrs import evolve

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Step
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.runtime.transforms import Construct, Transform
from cuelist.ops.arrange import as_contiguous, as_shape
from cuelist.ops.batching.batch import WRITES_OUTSIDE, Batch
from cuelist.ops.batching.draws import DRAWS, ExampleStreams, draw_for_all
from cuelist.ops.batching.loops import record_loop
from cuelist.ops.batching.rules import merged, rule_for
from cuelist.ops.batching.step import MappedStep
from cuelist.ops.linalg.composite import Determinant, LogDeterminant, PseudoInverse
from cuelist.ops.loop.record import LoopConstruct
from cuelist.ops.normalization.composite import LogSoftmax
from cuelist.ops.reduce.record import reduce
from cuelist.ops.transforms.constructs import (
    CustomGradient,
    OnViews,
    Opaque,
    OpenConstruct,
    UsersRule,
)


class Mapper(Transform[View]):
    """One call of a mapped function. Its stand-ins expire at the end of its `with` block."""

    maps_examples: ClassVar = True

    def __init__(self, runtime: Runtime, size: int) -> None:
        self._runtime = runtime
        self.batch = Batch(runtime, size)
        self._streams = ExampleStreams(self.batch)

    def __enter__(self) -> "Mapper":
        return self

    def __exit__(self, *_: object) -> None:
        self.batch.close()

    def note_new(self, buffer: Buffer) -> None:
        self.batch.locals[buffer] = None

    def note_upload(self, buffer: Buffer, dtype: DType) -> None:
        self.batch.locals[buffer] = dtype

    def check_escape(self, view: View, action: str, may_write: bool) -> None:
        if self.batch.is_mapped(view):
            raise self.batch.refusal(
                f"Cannot {action} inside vmap if it is mapped, as it has another value for each "
                "example. Neither Python's control flow nor a shape, such as that of x[mask], can "
                "depend on one. Use cl.where, cl.cond or cl.while_loop, or return the value."
            )
        self.batch.check_aliases([view], ())

    def check_look(self, view: View) -> None:
        self.check_escape(view, "read a matrix on the host", False)

    def record(self, step: Step, operands: Sequence[View], scalars: bytes) -> None:
        batch, operation, count = self.batch, step.operation, len(step.reads)
        views = list(map(View.with_layout, operands, step.reads + step.writes))
        reads, writes = views[:count], views[count:]
        batch.check_aliases(reads, writes)
        is_draw = isinstance(operation, DRAWS)
        if not is_draw:
            self._streams.note_step(reads, writes)
        is_batch_draw = is_draw and self._streams.differs_by_example(reads[0])
        if not is_batch_draw and not any(map(batch.is_mapped, views)):
            for view in writes:
                if view.buffer in batch.locals:
                    batch.note_shared_write(view)
                elif not self._streams.is_state(view):
                    raise batch.refusal(WRITES_OUTSIDE)
            self._runtime.record(step, operands, scalars)
            return
        for view in writes:
            batch.make_mapped(view)
        if batch.size:
            lifted, is_mapped = list(map(batch.lifted, views)), list(map(batch.is_mapped, reads))
            rule = draw_for_all if is_batch_draw else rule_for(operation)
            rule(MappedStep(step, scalars, lifted[:count], lifted[count:], is_mapped))

    def record_construct(self, construct: Construct[View], operands: Sequence[View]) -> list[View]:
        if isinstance(construct, LoopConstruct):
            record_loop(self.batch, construct, operands, partial(self._replay, construct, operands))
            return []
        if isinstance(construct, Opaque):
            return self._record_opaque(construct, operands)
        if isinstance(construct, CustomGradient):
            return self._record_custom(construct, operands)
        assert isinstance(construct, OpenConstruct)
        return construct.pass_on(self._runtime, operands, self)

    def _replay(self, loop: LoopConstruct, operands: Sequence[View]) -> None:
        with self._runtime.transformed(self):
            loop.body.replay(self._runtime, operands)

    def _record_opaque(self, construct: Opaque, operands: Sequence[View]) -> list[View]:
        batch, operation, record = self.batch, construct.operation, self._runtime.record_construct
        batch.check_aliases(operands, ())
        if not any(map(batch.is_mapped, operands)):
            results = record(construct, operands)
            for view in results:
                batch.locals[view.buffer] = view.layout.dtype
            return results
        x, *others = map(batch.lifted, operands)
        if isinstance(operation, LogSoftmax):
            function = partial(_call_mapped, construct.function)
            results = record(Opaque(LogSoftmax(operation.axis + 1), function), [x])
        elif isinstance(operation, Determinant | LogDeterminant):
            results = record(construct, [x])
        elif isinstance(operation, PseudoInverse):
            cutoff = others[0].layout  # it broadcasts with the axes before those of a matrix
            for _ in range(len(x.layout.shape) - 2 - len(cutoff.shape)):
                cutoff = cutoff.insert_axis(1)
            results = record(construct, [x, others[0].with_layout(cutoff)])
        else:  # a library call, which takes exactly one batch axis
            results = [
                as_shape(view, x.layout.shape[:2] + view.layout.shape[1:])
                for view in record(construct, [merged(x)])
            ]
        return [batch.stand_in(as_contiguous(view)) for view in results]

    def _record_custom(self, construct: CustomGradient, operands: Sequence[View]) -> list[View]:
        """Pass on both halves as functions of the batch. The outputs are always mapped."""
        batch = self.batch
        rule = _MappedRule(construct.rule, batch.size, list(map(batch.is_mapped, operands)))
        results: list[View] = []

        def for_batch(view: View) -> View:
            return batch.lifted(view) if batch.is_mapped(view) else view

        def forward(_: Sequence[View]) -> list[View]:
            with self._runtime.transformed(self):
                results.extend(construct.function(operands))
            rule.output_count = count = construct.rule.output_count
            for view in results[:count]:
                batch.make_mapped(view)
            rule.mapped_residuals = list(map(batch.is_mapped, results[count:]))
            return list(map(for_batch, results))

        passed_on = evolve(construct, function=forward, rule=rule)
        self._runtime.record_construct(passed_on, list(map(for_batch, operands)))
        return results


def _call_mapped(function: OnViews, operands: Sequence[View]) -> list[View]:
    """Call a function of views for each entry of their first axis."""
    runtime = operands[0].runtime
    with Mapper(runtime, operands[0].layout.shape[0]) as mapper:
        examples = list(map(mapper.batch.add_argument, operands))
        with runtime.transformed(mapper):
            results = function(examples)
        return list(map(mapper.batch.lifted, results))


class _MappedRule:
    """A user's backward function, for the batch. A shared operand gets the examples' sum."""

    def __init__(self, rule: UsersRule, size: int, mapped_operands: Sequence[bool]) -> None:
        self.name, self.output_count = rule.name, 0
        self._rule, self._size, self._mapped_operands = rule, size, mapped_operands
        self.mapped_residuals: Sequence[bool] = ()

    def pull_back(
        self, residuals: Sequence[View], cotangents: Sequence[View | None]
    ) -> Sequence[View | None]:
        runtime = next(view.runtime for view in cotangents if view is not None)
        with Mapper(runtime, self._size) as mapper:
            batch = mapper.batch
            kept = [
                batch.add_argument(view) if is_mapped else view
                for view, is_mapped in zip(residuals, self.mapped_residuals, strict=True)
            ]
            given = [view and batch.add_argument(view) for view in cotangents]
            with runtime.transformed(mapper):
                found = self._rule.pull_back(kept, given)
            lifted = [view and batch.lifted(view) for view in found]
        return [
            view if is_mapped or view is None else reduce("sum", view, 0, False)
            for view, is_mapped in zip(lifted, self._mapped_operands, strict=True)
        ]
