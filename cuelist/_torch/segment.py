"""A run of a graph's nodes that cuelist executes as one plan, on PyTorch's memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from cuelist._array.matrix import Matrix
from cuelist._torch.masks import shared_masks
from cuelist._torch.values import TORCH_DTYPES
from cuelist.engine.engine import Engine
from cuelist.engine.layout import ALIGNMENT, Layout
from cuelist.engine.plan import PlanView
from cuelist.engine.runtime.routine import Routine
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.storage import Buffer

# PyTorch may replay its graphs at any time, so their kernels and constants must never be released.
_captured: set["Segment"] = set()


class SegmentOutput(NamedTuple):
    """A value that later steps need, as a view of the parameter with this number."""

    node: Node
    parameter: int
    layout: Layout


class SegmentBuilder:
    """Records until `finish`. `values` has a matrix for each node that is read or computed here."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.values: dict[Node, Any] = {}
        self.computed: set[Node] = set()
        self.has_update = False
        shared_masks.set({})
        self._inputs: list[tuple[Node, View]] = []
        self._recording_scope = ExitStack()
        self._recording = self._recording_scope.enter_context(
            engine._runtime.record_apart("This matrix belongs to a PyTorch graph.")
        )

    def take(self, node: Node, layout: Layout) -> Matrix:
        """Makes a tensor from outside an input. Of its offset, only the alignment counts."""
        layout = layout._replace(offset=layout.offset % ALIGNMENT)
        (view,) = self.engine._runtime.new_parameter([layout], [True])
        self._inputs.append((node, view))
        self.values[node] = matrix = Matrix(view)
        return matrix

    def abandon(self) -> None:
        self._recording_scope.close()

    def finish(self, needed: Sequence[Node]) -> "Segment":
        self._recording_scope.close()
        runtime, views = self.engine._runtime, [self.values[node]._view for node in needed]
        self.values.clear()
        shared_masks.set({})
        used = {buffer for _, buffers, _ in self._recording.entries for buffer in buffers}
        used |= {view.buffer for view in views}
        inputs = [(node, view) for node, view in self._inputs if view.buffer in used]
        numbers: dict[Buffer, int] = {view.buffer: n for n, (_, view) in enumerate(inputs)}
        outputs = [
            SegmentOutput(node, numbers.setdefault(view.buffer, len(numbers)), view.layout)
            for node, view in zip(needed, views, strict=True)
        ]
        sizes = [buffer.nbytes for buffer in list(numbers)[len(inputs) :]]
        routine = runtime.compile(self._recording, list(numbers), "a PyTorch graph has new sizes")
        return Segment(self.engine, routine, [(n, v.layout) for n, v in inputs], sizes, outputs)


class Segment:
    def __init__(
        self,
        engine: Engine,
        routine: Routine,
        inputs: list[tuple[Node, Layout]],
        sizes: list[int],
        outputs: list[SegmentOutput],
    ) -> None:
        self.plan = PlanView(engine._runtime, routine.schedule, routine.lines)
        self.reads = [node for node, _ in inputs]
        self._engine, self._routine, self._device = engine, routine, torch.device(engine.device)
        self._offsets = [layout.offset for _, layout in inputs]
        self._inner = [(n, x) for n, (node, x) in enumerate(inputs) if node.op != "placeholder"]
        self._storages = [
            self._storage_of(n, size, outputs) for n, size in enumerate(sizes, len(inputs))
        ]
        self._outputs = outputs

    def run(self, values: dict[Node, Any]) -> None:
        tensors = [values[node] for node in self.reads]
        for number, layout in self._inner:
            tensors[number] = conforming(tensors[number], layout)
        addresses = [
            t.data_ptr() - offset for t, offset in zip(tensors, self._offsets, strict=True)
        ]
        for layout in self._storages:
            tensors.append(tensor := _empty(layout, self._device))
            addresses.append(tensor.data_ptr())
        if self._routine.schedule.launches:
            self._launch(addresses)
        for node, number, layout in self._outputs:
            values[node] = self._tensor_of(tensors[number], number, layout)

    def _storage_of(self, number: int, nbytes: int, outputs: list[SegmentOutput]) -> Layout:
        """A result's own layout if one fills the buffer, so that it needs no view."""
        layouts = [output.layout for output in outputs if output.parameter == number]
        flat = Layout(layouts[0].dtype, (nbytes // layouts[0].dtype.itemsize,), (1,))
        return next((layout for layout in layouts if layout.span == (0, nbytes)), flat)

    def _tensor_of(self, base: Any, number: int, layout: Layout) -> Any:
        is_input = number < len(self._offsets)
        if not is_input and layout is self._storages[number - len(self._offsets)]:
            return base
        shift = (
            layout.offset - (self._offsets[number] if is_input else 0)
        ) // layout.dtype.itemsize
        start = base.storage_offset() + shift * bool(layout.size)
        # Autograd must not take it for a view that was made inside a custom function.
        return base.detach().as_strided(layout.shape, layout.strides, start).detach()

    def _launch(self, addresses: list[int]) -> None:
        """The scratch memory is PyTorch's too, so all plans and PyTorch itself share it."""
        runtime = self._engine._runtime
        scratch = torch.empty(self.plan.memory_bytes, dtype=torch.uint8, device=self._device)
        runtime.require_usable()
        if self._device.type == "cpu":
            with runtime.lock:
                event = runtime.timeline.submit(self._routine.bind(addresses, scratch.data_ptr()))
            try:
                event.wait()
            finally:
                runtime.timeline.finish()  # even after Ctrl-C, the tensors must outlive the work
            return
        stream = torch.cuda.current_stream(self._device).cuda_stream
        with runtime.lock, runtime.device.joining(stream) as is_captured:
            runnable = self._routine.bind(addresses, scratch.data_ptr())
            if is_captured:
                runtime.timeline.add_to_capture(runnable, stream)
                _captured.add(self)
            else:
                runtime.timeline.submit(runnable)


def conforming(tensor: Any, layout: Layout) -> Any:
    """With these strides and this alignment. PyTorch's kernels do not always give those."""
    strides = layout._replace(strides=tensor.stride()).strides_in_use
    is_aligned = tensor.data_ptr() % ALIGNMENT == layout.offset
    if (is_aligned and strides == layout.strides_in_use) or not layout.size:
        return tensor
    whole = _empty(
        Layout(layout.dtype, (layout.span[1] // layout.dtype.itemsize,), (1,)), tensor.device
    )
    start = layout.offset // layout.dtype.itemsize
    distinct = tuple([slice(None if stride else 1) for stride in layout.strides])
    result = whole.as_strided(layout.shape, layout.strides, start)
    result[distinct].copy_(tensor[distinct])
    return result


def _empty(layout: Layout, device: Any) -> Any:
    return torch.empty_strided(
        layout.shape, layout.strides, dtype=TORCH_DTYPES[layout.dtype], device=device
    )
