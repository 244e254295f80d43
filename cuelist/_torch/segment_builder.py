"""Records the nodes of one segment, notes how its operands arrive, and compiles it."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any

from torch.fx import Node

from cuelist._array.matrix import Matrix
from cuelist._torch.masks import shared_masks
from cuelist._torch.padding.axes import Padding
from cuelist._torch.padding.masking import Masking
from cuelist._torch.padding.staging import Number, PaddedForm, SegmentStaging, Transfer, Transfers
from cuelist._torch.results import Results, SegmentOutput
from cuelist._torch.segment import Segment
from cuelist._torch.values import Expression, expression_of
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine
from cuelist.engine.layout import ALIGNMENT, Layout
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.storage import Buffer

NUMBER_TYPES = {int: dtypes.int64, float: dtypes.float64, bool: dtypes.boolean}


class SegmentBuilder:
    """Records until `finish`. `values` has a matrix for each node that is read or computed here."""

    def __init__(self, engine: Engine, padding: Padding | None) -> None:
        self.engine, self._padding = engine, padding
        self.masking = Masking(padding, engine, self.take_number) if padding else None
        self.values: dict[Node, Any] = {}
        self.computed: set[Node] = set()
        self.has_update = False
        shared_masks.set({})
        self._inputs: list[tuple[Node, View]] = []
        self._padded_inputs: list[tuple[Node, View]] = []
        self._numbers: dict[tuple[Hashable, type], View] = {}
        self._padded_updates: dict[Node, View] = {}
        self._recording_scope = ExitStack()
        self._recording = self._recording_scope.enter_context(
            engine._runtime.record_apart("This matrix belongs to a PyTorch graph.")
        )

    def take(self, node: Node, layout: Layout) -> Matrix:
        """Makes a tensor from outside an input. Of its offset, only the alignment counts."""
        self._inputs.append((node, view := self._parameter(layout)))
        return Matrix(view)

    def take_padded(self, node: Node, layout: Layout) -> Matrix:
        """Has a tensor from outside copied into a padded buffer."""
        self._padded_inputs.append((node, view := self._parameter(layout)))
        return Matrix(view)

    def take_number(
        self, source: Expression | Node, python_type: type, dtype: dtypes.DType | None = None
    ) -> Matrix:
        """Has the value of an expression, or of a node's 0-d CPU tensor, written at each call."""
        if (source, python_type) not in self._numbers:
            layout = Layout(NUMBER_TYPES[python_type] if dtype is None else dtype, (), ())
            self._numbers[source, python_type] = self._parameter(layout)
        return Matrix(self._numbers[source, python_type])

    def update_padded(self, node: Node, values: Matrix) -> None:
        """Has the true elements of `values` copied into the tensor of `node`, after the plan."""
        self._padded_updates[node] = values._view

    def abandon(self) -> None:
        self._recording_scope.close()

    def finish(
        self, returned: Sequence[Node], saved: Sequence[Node], unpadded: Sequence[Node]
    ) -> Segment:
        """Later steps get the `returned` values as they are, and the `unpadded` ones at true sizes.

        Only the backward pass gets the `saved` ones.
        """
        self._recording_scope.close()
        views = {node: self.values[node]._view for node in (*returned, *saved, *unpadded)}
        # The planner stores every result that is still held, so all others must be let go of.
        self.values.clear()
        shared_masks.set({})
        if self.masking:
            self.masking.forget()
        used = {buffer for _, buffers, _ in self._recording.entries for buffer in buffers}
        used |= {view.buffer for view in (*views.values(), *self._padded_updates.values())}
        inputs = [(node, view) for node, view in self._inputs if view.buffer in used]
        numbers: dict[Buffer, int] = {view.buffer: n for n, (_, view) in enumerate(inputs)}

        def number_of(view: View) -> int:
            return numbers.setdefault(view.buffer, len(numbers))

        def outputs_of(nodes: Sequence[Node]) -> tuple[list[SegmentOutput], list[int]]:
            """Also returns the sizes of the buffers that these nodes are the first to need."""
            known = len(numbers)
            found = [SegmentOutput(n, number_of(views[n]), views[n].layout) for n in nodes]
            return found, [buffer.nbytes for buffer in list(numbers)[known:]]

        (outputs, own), (others, shared) = outputs_of(returned), outputs_of(saved)
        results = Results(outputs + others, [view.layout.offset for _, view in inputs], own, shared)
        first_staged = len(numbers)
        transfers = Transfers([], [], [])
        for node, view in self._padded_inputs:
            if view.buffer in used:
                transfers.inbound.append(Transfer(node, number_of(view), self._form(node, view)))
        for (source, kind), view in self._numbers.items():
            if view.buffer in used:
                transfers.numbers.append(Number(source, kind, number_of(view), view.buffer.nbytes))
        for node in unpadded:
            strides = tuple(map(expression_of, node.meta["val"].stride()))
            form = self._form(node, views[node])._replace(strides=strides)
            transfers.outbound.append(Transfer(node, number_of(views[node]), form))
        for node, view in self._padded_updates.items():
            transfers.outbound.append(Transfer(node, number_of(view), self._form(node, view)))

        why = "a PyTorch graph has new sizes"
        routine = self.engine._runtime.compile(self._recording, list(numbers), why)
        staged = {n: b.nbytes for b, n in numbers.items() if n >= first_staged}
        staging = None
        if any(transfers):
            staging = SegmentStaging(self._padding, transfers, staged, routine.schedule.arena_bytes)
        layouts = [(node, view.layout) for node, view in inputs]
        return Segment(self.engine, routine, layouts, results, staging)

    def _parameter(self, layout: Layout) -> View:
        layout = layout._replace(offset=layout.offset % ALIGNMENT)
        return self.engine._runtime.new_parameter([layout], [True])[0]

    def _form(self, node: Node, view: View) -> PaddedForm:
        assert self._padding
        return PaddedForm(view.layout, self._padding.factoring.axes_of(node.meta["val"]))
