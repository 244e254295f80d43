"""A run of a graph's nodes that cuelist executes as one plan, on PyTorch's memory."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from cuelist._torch.memory import allocator_on, shared_scratch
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
        self._runtime, self._routine, self._device = engine._runtime, routine, engine.device
        self._gpu = torch.device(engine.device).index
        self._starts_directly = routine.prepare_for_foreign_streams(engine._runtime.device)
        self._offsets = [(n, x.offset) for n, (_, x) in enumerate(inputs) if x.offset]
        self._inner = [(n, x) for n, (node, x) in enumerate(inputs) if node.op != "placeholder"]
        self._results, self._staging = results, staging
        self._scratch_bytes = staging.end if staging else routine.schedule.arena_bytes

    def run(self, values: dict[Node, Any], symbols: Symbols) -> None:
        tensors = list(map(values.__getitem__, self._inputs))
        for number, layout in self._inner:
            tensors[number] = conforming(tensors[number], layout)
        addresses = list(map(torch.Tensor.data_ptr, tensors))
        for number, offset in self._offsets:
            addresses[number] -= offset
        self._results.allocate(tensors, addresses, allocator_on(self._device))
        if self._staging or self.schedule.launches:
            self._runtime.require_usable()
            launch = self._run_on_cpu if self._gpu is None else self._start_on_gpu
            launch(values, symbols, addresses)
        self._results.store(tensors, values)

    def _run_on_cpu(self, values: dict[Node, Any], symbols: Symbols, addresses: list[int]) -> None:
        runtime, scratch = self._runtime, self._new_scratch()
        try:
            with runtime.lock:
                runnables = self._bind(values, symbols, addresses, scratch.data_ptr())
                events = list(map(runtime.timeline.submit, runnables))
            for event in events:
                event.wait()
        finally:
            with runtime.lock:  # even after Ctrl-C, the tensors must outlive the work
                runtime.timeline.finish()

    def _start_on_gpu(
        self, values: dict[Node, Any], symbols: Symbols, addresses: list[int]
    ) -> None:
        runtime, stream = self._runtime, torch._C._cuda_getCurrentRawStream(self._gpu)
        device, timeline = runtime.device, runtime.timeline
        with runtime.lock:
            if self._starts_directly and not device.is_captured(stream):
                address = shared_scratch(device, stream, self._scratch_bytes)
                if address is None:
                    scratch = self._new_scratch()
                    address = scratch.data_ptr()
                timeline.start_on(stream, self._bind(values, symbols, addresses, address))
                return
            scratch = self._new_scratch()
            with device.joining(stream) as is_captured:
                for runnable in self._bind(values, symbols, addresses, scratch.data_ptr()):
                    if is_captured:
                        timeline.add_to_capture(runnable, stream)
                        _captured.add(self)
                    else:
                        timeline.submit(runnable)

    def _new_scratch(self) -> Any:
        """It is PyTorch's memory, so that all plans and PyTorch itself share it."""
        return allocator_on(self._device)((self._scratch_bytes,), (1,), torch.uint8)

    def _bind(
        self, values: dict[Node, Any], symbols: Symbols, addresses: list[int], scratch: int
    ) -> Sequence[Runnable]:
        before: Sequence[Runnable] = ()
        after = before
        if self._staging:
            before, after = self._staging.bind(
                values, symbols, addresses, scratch, self._runtime.device
            )
        if not self.schedule.launches:
            return (*before, *after)
        return (*before, self._routine.bind(addresses, scratch), *after)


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
