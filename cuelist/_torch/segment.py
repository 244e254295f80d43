"""A run of a graph's nodes that cuelist executes as one plan, on PyTorch's memory."""

from collections.abc import Sequence
from operator import sub
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from cuelist._torch.padding.staging import Staging
from cuelist._torch.values import TORCH_DTYPES, Symbols
from cuelist.engine.devices.interface import Runnable
from cuelist.engine.engine import Engine
from cuelist.engine.layout import ALIGNMENT, Layout
from cuelist.engine.plan import PlanView
from cuelist.engine.runtime.routine import Routine

# PyTorch may replay its graphs at any time, so their kernels and constants must never be released.
_captured: set["Segment"] = set()


class SegmentOutput(NamedTuple):
    """A value that later steps need, as a view of the parameter with this number."""

    node: Node
    parameter: int
    layout: Layout


class Segment:
    """The routine's parameters are the `inputs`, then new tensors of these `sizes` in bytes, and
    then those that `staging` holds.
    """

    def __init__(
        self,
        engine: Engine,
        routine: Routine,
        inputs: list[tuple[Node, Layout]],
        sizes: list[int],
        outputs: list[SegmentOutput],
        staging: Staging | None,
    ) -> None:
        self.plan = PlanView(engine._runtime, routine.schedule, routine.lines)
        self.schedule = routine.schedule
        self._inputs = [node for node, _ in inputs]
        self.reads = self._inputs + (staging.reads if staging else [])
        self._engine, self._routine, self._device = engine, routine, torch.device(engine.device)
        self._offsets = [layout.offset for _, layout in inputs]
        self._inner = [(n, x) for n, (node, x) in enumerate(inputs) if node.op != "placeholder"]
        storages = [_storage_of(n, size, outputs) for n, size in enumerate(sizes, len(inputs))]
        self._storages = [(x.shape, x.strides, TORCH_DTYPES[x.dtype]) for x in storages]
        # Most results are a whole new tensor. The others are views, which cost more to make.
        self._whole: list[tuple[Node, int]] = []
        self._views: list[SegmentOutput] = []
        for node, number, layout in outputs:
            if number >= len(inputs) and layout is storages[number - len(inputs)]:
                self._whole.append((node, number))
            else:
                start = self._offsets[number] if number < len(inputs) else 0
                self._views.append(SegmentOutput(node, number, layout.shifted(-start)))
        self._staging = staging
        self._scratch_bytes = staging.end if staging else routine.schedule.arena_bytes

    def run(self, values: dict[Node, Any], symbols: Symbols) -> None:
        tensors = list(map(values.__getitem__, self._inputs))
        for number, layout in self._inner:
            tensors[number] = conforming(tensors[number], layout)
        addresses = list(map(sub, map(torch.Tensor.data_ptr, tensors), self._offsets))
        empty, device = torch.empty_strided, self._device
        new = [empty(shape, steps, dtype=t, device=device) for shape, steps, t in self._storages]
        tensors += new
        addresses += map(torch.Tensor.data_ptr, new)
        if self._staging or self.schedule.launches:
            self._launch(values, symbols, addresses)
        for node, number in self._whole:
            values[node] = tensors[number]
        for node, number, layout in self._views:
            values[node] = _view_of(tensors[number], layout)

    def _launch(self, values: dict[Node, Any], symbols: Symbols, addresses: list[int]) -> None:
        """The scratch memory is PyTorch's too, so all plans and PyTorch itself share it."""
        runtime = self._engine._runtime
        scratch = torch.empty(self._scratch_bytes, dtype=torch.uint8, device=self._device)
        runtime.require_usable()

        def bound() -> Sequence[Runnable]:
            before: Sequence[Runnable] = ()
            after = before
            if self._staging:
                before, after = self._staging.bind(
                    values, symbols, addresses, scratch, runtime.device
                )
            if not self.schedule.launches:
                return (*before, *after)
            return (*before, self._routine.bind(addresses, scratch.data_ptr()), *after)

        if self._device.type == "cpu":
            try:
                with runtime.lock:
                    events = list(map(runtime.timeline.submit, bound()))
                for event in events:
                    event.wait()
            finally:
                with runtime.lock:  # even after Ctrl-C, the tensors must outlive the work
                    runtime.timeline.finish()
            return
        stream = torch.cuda.current_stream(self._device).cuda_stream
        with runtime.lock, runtime.device.joining(stream) as is_captured:
            for runnable in bound():
                if is_captured:
                    runtime.timeline.add_to_capture(runnable, stream)
                    _captured.add(self)
                else:
                    runtime.timeline.submit(runnable)


def _storage_of(number: int, nbytes: int, outputs: list[SegmentOutput]) -> Layout:
    """A result's own layout if one fills the buffer, so that it needs no view."""
    layouts = [output.layout for output in outputs if output.parameter == number]
    flat = Layout(layouts[0].dtype, (nbytes // layouts[0].dtype.itemsize,), (1,))
    return next((layout for layout in layouts if layout.span == (0, nbytes)), flat)


def _view_of(base: Any, layout: Layout) -> Any:
    """The layout's offset counts from the first element of `base`."""
    shift = layout.offset // layout.dtype.itemsize if layout.size else 0
    view = base.detach().as_strided(layout.shape, layout.strides, base.storage_offset() + shift)
    return view.detach()  # or autograd would take it for a view made inside a custom function


def conforming(tensor: Any, layout: Layout) -> Any:
    """With these strides and this alignment. PyTorch's kernels do not always give those."""
    strides, is_aligned = tensor.stride(), tensor.data_ptr() % ALIGNMENT == layout.offset
    if is_aligned and strides == layout.strides:
        return tensor
    is_alike = layout._replace(strides=strides).strides_in_use == layout.strides_in_use
    if (is_aligned and is_alike) or not layout.size:
        return tensor
    whole = tensor.new_empty(layout.span[1] // layout.dtype.itemsize)
    start = layout.offset // layout.dtype.itemsize
    distinct = tuple([slice(None if stride else 1) for stride in layout.strides])
    result = whole.as_strided(layout.shape, layout.strides, start)
    result[distinct].copy_(tensor[distinct])
    return result
