"""PyTorch as the peer: the same float32 products on the same values, with TF32 off."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import torch

import cuelist as cl
from cuelist._tools.tutorial.accuracy import Operands, relative_error
from cuelist._tools.tutorial.timing import Sampler


class TorchPeer:
    """PyTorch on an engine's device. On the CPU it has no graphs, so a replay is a plain call."""

    def __init__(self, device: str) -> None:
        self.name = f"torch {torch.__version__}"
        self.device = device
        self.synchronize: Callable[[], object] = lambda: None
        torch.set_float32_matmul_precision("highest")
        if device != "cpu":
            if not torch.cuda.is_available():
                raise cl.DeviceError(f"{self.name} cannot use {device}. Install a CUDA build.")
            torch.cuda.set_device(device)
            self.synchronize = torch.cuda.current_stream().synchronize

    def copy_of(self, matrix: cl.Matrix) -> Any:
        return torch.from_numpy(matrix.numpy()).to(self.device)

    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        """The replay of `work` as a CUDA graph. The caller keeps its tensors alive."""
        if self.device == "cpu":
            return work
        work()  # cuBLAS sets itself up in its first call, which cannot be captured
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        replay: Callable[[], object] = graph.replay
        return replay

    def replays(self, replay: Callable[[], object], depth: int = 1) -> Sampler:
        """`depth` replays and then one wait. The time is for one of them."""
        synchronize = self.synchronize

        def single(count: int) -> list[float]:
            seconds = []
            for _ in range(count):
                began = perf_counter()
                replay()
                synchronize()
                seconds.append(perf_counter() - began)
            return seconds

        def back_to_back(count: int) -> list[float]:
            seconds, launches = [], range(depth)
            for _ in range(count):
                began = perf_counter()
                for _ in launches:
                    replay()
                synchronize()
                seconds.append((perf_counter() - began) / depth)
            return seconds

        return single if depth == 1 else back_to_back

    def products(self, operands: Sequence[Operands]) -> "TorchProducts":
        return TorchProducts(self, operands)


class TorchProducts:
    """Copies of some products' operands, and the ways to run them that cuelist is timed in."""

    def __init__(self, peer: TorchPeer, operands: Sequence[Operands]) -> None:
        self._peer = peer
        self._tensors = []
        for each in operands:
            a, b = peer.copy_of(each.a), peer.copy_of(each.b)
            self._tensors.append((a, b.T, a.new_full((each.case.m, each.case.n), torch.nan)))
        self._graphs: dict[int, Callable[[], object]] = {}

        first, out = operands[0], self._tensors[0][2]
        replay = self._graph(1)
        out.fill_(torch.nan)
        replay()
        self.error = relative_error(out[first.sample].cpu().numpy(), first.expected)

    def replays(self, batch: int = 1, depth: int = 1) -> Sampler:
        return self._peer.replays(self._graph(batch), depth)

    def eager(self, *, preallocated: bool) -> Sampler:
        (a, b, out), synchronize = self._tensors[0], self._peer.synchronize

        def allocating(count: int) -> list[float]:
            seconds = []
            for _ in range(count):
                began = perf_counter()
                _held = torch.mm(a, b)
                synchronize()
                seconds.append(perf_counter() - began)
            return seconds

        def into_out(count: int) -> list[float]:
            seconds = []
            for _ in range(count):
                began = perf_counter()
                torch.mm(a, b, out=out)
                synchronize()
                seconds.append(perf_counter() - began)
            return seconds

        return into_out if preallocated else allocating

    def _graph(self, batch: int) -> Callable[[], object]:
        if batch not in self._graphs:
            tensors = self._tensors[:batch]
            self._graphs[batch] = self._peer.capture(
                lambda: [torch.mm(a, b, out=out) for a, b, out in tensors]
            )
        return self._graphs[batch]
