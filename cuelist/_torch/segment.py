"""A run of a graph's nodes that cuelist executes as one plan, on PyTorch's memory."""

from collections.abc import Sequence
from operator import sub
from typing import Any

import torch
from torch.fx import Node

from cuelist._torch.padding.staging import SegmentStaging
from cuelist._torch.results import Results
from cuelist._torch.values import Symbols
from cuelist.engine.devices.interface import Runnable
from cuelist.engine.engine import Engine
from cuelist.engine.layout import ALIGNMENT, Layout
from cuelist.engine.plan import PlanView
from cuelist.engine.runtime.routine import Routine

# PyTorch may replay its graphs at any time, so their kernels and constants must never be released.
_captured: set["Segment"] = set()


class Segment:
    """The routine's parameters are the `inputs`, then those of `results` and of `staging`."""

    def __init__(
        self,
        engine: Engine,
        routine: Routine,
        inputs: list[tuple[Node, Layout]],
        results: Results,
        staging: SegmentStaging | None,
    ) -> None:
        self.plan = PlanView(engine._runtime, routine.schedule, routine.lines)
        self.schedule = routine.schedule
        self._inputs = [node for node, _ in inputs]
        self.reads = self._inputs + (staging.reads if staging else [])
        self._engine, self._routine, self._device = engine, routine, torch.device(engine.device)
        self._offsets = [layout.offset for _, layout in inputs]
        self._inner = [(n, x) for n, (node, x) in enumerate(inputs) if node.op != "placeholder"]
        self._results, self._staging = results, staging
        self._scratch_bytes = staging.end if staging else routine.schedule.arena_bytes

    def run(self, values: dict[Node, Any], symbols: Symbols) -> None:
        tensors = list(map(values.__getitem__, self._inputs))
        for number, layout in self._inner:
            tensors[number] = conforming(tensors[number], layout)
        addresses = list(map(sub, map(torch.Tensor.data_ptr, tensors), self._offsets))
        self._results.allocate(tensors, addresses, self._device)
        if self._staging or self.schedule.launches:
            self._launch(values, symbols, addresses)
        self._results.store(tensors, values)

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
