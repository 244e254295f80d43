"""One step of a mapped function, with its operands lifted to the batch, as a rule gets it."""

from collections.abc import Sequence
from typing import NamedTuple

from cuelist.engine.ir.operation import Operation, Step, make_step
from cuelist.engine.layout import ALIGNMENT, Layout, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.elementwise.record import assign, convert


class MappedStep(NamedTuple):
    """`reads` and `writes` have the examples on their first axis.

    All the writes are mapped. `is_mapped` says which reads are, and the others are broadcast.
    """

    step: Step
    scalars: bytes
    reads: list[View]
    writes: list[View]
    is_mapped: list[bool]

    @property
    def runtime(self) -> Runtime:
        return (self.writes or self.reads)[0].runtime

    @property
    def size(self) -> int:
        return (self.writes or self.reads)[0].layout.shape[0]

    def shared(self, number: int) -> View:
        """Return a read that is not mapped, as the function passed it."""
        return self.reads[number].with_layout(self.step.reads[number])

    def record(
        self, reads: Sequence[View], writes: Sequence[View], operation: Operation | None = None
    ) -> None:
        """Record the step's operation, or another with the same scalars, on these operands."""
        read, written = (tuple([view.layout for view in views]) for views in (reads, writes))
        step = make_step(operation or self.step.operation, read, written, self.step.scalar_count)
        self.runtime.record(step, [*reads, *writes], self.scalars)

    def record_contiguous(
        self, reads: Sequence[View], operation: Operation | None = None, *, merges: bool = False
    ) -> None:
        """Record an operation that overwrites contiguous results, and copy any that are not so.

        With `merges`, the operation gets each result with its first two axes as one.
        """
        results = [
            view
            if view.layout.is_contiguous
            else self.runtime.new_view(contiguous(view.layout.dtype, view.layout.shape))
            for view in self.writes
        ]
        writes = []
        for view in results:
            dtype, shape, _, offset = view.layout
            shape = (shape[0] * shape[1], *shape[2:]) if merges else shape
            writes.append(view.with_layout(contiguous(dtype, shape).shifted(offset)))
        self.record(reads, writes, operation)
        for view, result in zip(self.writes, results, strict=True):
            assign(view, result)


def example_of(view: View, number: int) -> View:
    layout = view.layout.narrow(0, number, 1)
    return view.with_layout(layout.select_axes(range(1, len(layout.shape))))


def one_by_one(mapped: MappedStep) -> None:
    """Record the step for each example in turn, which is right for any operation.

    A user's kernel may need aligned pointers. An operand that is aligned for one example, but not
    for this one, is therefore passed as a copy.
    """
    count, own_layouts = len(mapped.reads), mapped.step.reads + mapped.step.writes
    for number in range(mapped.size):
        views = [example_of(view, number) for view in mapped.reads + mapped.writes]
        copies: dict[tuple[object, Layout], View] = {}
        for view, own in zip(views, own_layouts, strict=True):
            is_misaligned = view.layout.offset % ALIGNMENT != own.offset % ALIGNMENT
            is_alone = all(view.coincides(other) or not view.overlaps(other) for other in views)
            if is_misaligned and own.is_contiguous and is_alone:
                copies.setdefault((view.buffer, view.layout), convert(view))
        passed = [copies.get((view.buffer, view.layout), view) for view in views]
        mapped.record(passed[:count], passed[count:])
        for view, result in zip(views[count:], passed[count:], strict=True):
            assign(view, result)
