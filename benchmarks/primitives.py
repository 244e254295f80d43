"""Scans, sorts, selection and small solves, against the better of PyTorch and CuPy.

Each side replays a graph where it can capture one, and is otherwise called plainly. A ratio is the
peer's time over cuelist's.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from time import perf_counter
from typing import Any, NamedTuple

import cupy
import torch

import cuelist as cl
from cuelist._tools.tutorial.timing import Budget, Sampler, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

BUDGET = Budget(seconds=0.05, min_samples=3, max_seconds=0.3)
SHAPES = [(10**4,), (100, 100), (10**6,), (1000, 1000), (10**8,), (10**4, 10**4)]
K, BINS = 10, 256


class Case(NamedTuple):
    """Each function takes the operands as its own library's arrays."""

    ours: Callable[..., Any]
    torch: Callable[..., Any]
    cupy: Callable[..., Any] | None = None
    torch_waits: bool = False
    we_wait: bool = False


def add_at(x: cl.Matrix, index: cl.Matrix, *_: Any) -> cl.Matrix:
    total = cl.zeros((len(x) // 10, *x.shape[1:]))
    cl.add_at(total, index, x)
    return total


def index_put(x: Any, index: Any, *_: Any) -> Any:
    """With `accumulate`, this is PyTorch's deterministic kernel."""
    return x.new_zeros(len(x) // 10, *x.shape[1:]).index_put_((index,), x, accumulate=True)


CASES = {
    "scan": Case(*[lambda x, *_: x.cumsum(-1)] * 3),  # type: ignore[arg-type]
    "sort": Case(lambda x, *_: cl.sort(x), lambda x, *_: x.sort()[0], lambda x, *_: cupy.sort(x)),
    "argsort": Case(
        lambda x, *_: x.argsort(), lambda x, *_: x.argsort(stable=True), lambda x, *_: x.argsort()
    ),
    "top-k": Case(lambda x, *_: cl.topk(x, K)[0], lambda x, *_: x.topk(K)[0]),
    "mask": Case(*[lambda x, _, mask: x[mask]] * 3, True, True),  # type: ignore[arg-type, call-arg]
    "scatter-add": Case(add_at, index_put, torch_waits=True),
    "histogram": Case(
        lambda x, *_: cl.histogram(x, BINS, (-4, 4))[0],
        lambda x, *_: x.histc(BINS, -4, 4),
        lambda x, *_: cupy.histogram(x, BINS, (-4, 4))[0],
    ),
}


def plain_calls(call: Callable[[], object], wait: Callable[[], object], depth: int) -> Sampler:
    def sample(count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            began = perf_counter()
            for _ in range(depth):
                _held = call()
            wait()
            seconds.append((perf_counter() - began) / depth)
        return seconds

    return sample


def compare(name: str, case: Case, tensors: list[Any], peer: TorchPeer) -> float:
    depth, expected = 16 if tensors[0].numel() < 10**7 else 2, case.torch(*tensors)
    theirs: Callable[[], object] = partial(case.torch, *tensors)
    samplers = [peer.replays(theirs if case.torch_waits else peer.capture(theirs), depth)]
    if case.cupy:
        call = partial(case.cupy, *map(cupy.from_dlpack, tensors))
        expected = torch.from_dlpack(call())  # histc puts some values on an edge in the other bin
        samplers.append(plain_calls(call, cupy.cuda.get_current_stream().synchronize, depth))
    with cl.Engine(peer.device) as engine:
        ours = partial(case.ours, *map(cl.from_dlpack, tensors))
        error = (torch.from_dlpack(ours()) - expected).abs().max() / expected.abs().max()
        if not error <= 1e-3:
            raise SystemExit(f"{name}: the results differ by {error:.1e}.")
        if case.we_wait:
            samplers.append(plain_calls(ours, lambda: engine.wait(engine.submit()), depth))
        else:
            samplers.append(replays(engine, engine.capture(ours), depth))
        *others, time = (times.p50_ms * 1e3 for times in alternate(samplers, BUDGET))
    print(f"{name:32} {min(others):10.1f} {time:10.1f} {min(others) / time:7.2f}", flush=True)
    return min(others) / time


def others() -> Iterator[tuple[str, Case, list[Any]]]:
    copy = Case(lambda x, _: x.cumsum(), lambda x, sums: sums + 0)
    yield (
        "scan of 1 GiB, against a copy",
        copy,
        [x := torch.rand(2**28), x.double().cumsum(0).float()],
    )
    solve = Case(
        cl.linalg.solve, lambda a, b: torch.linalg.solve_ex(a, b)[0], cupy.linalg.solve, True
    )
    yield (
        "100,000 solves of 8x8",
        solve,
        [torch.rand(10**5, 8, 8) + 4 * torch.eye(8), torch.rand(10**5, 8, 1)],
    )


def compare_einsum(device: str) -> None:
    with cl.Engine(device) as engine:
        a, b = cl.randn((16, 512, 256)), cl.randn((16, 512, 256))
        engine.wait(engine.submit())
        forms = partial(cl.matmul, a, b.mT), partial(cl.einsum, "bik,bjk->bij", a, b)
        samplers = [replays(engine, engine.capture(form), 16) for form in forms]
        product, einsum = (times.p50_ms * 1e3 for times in alternate(samplers, BUDGET))
    print(f"{'einsum, against matmul':32} {product:10.1f} {einsum:10.1f} {product / einsum:7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    names, peer, ratios = parser.parse_args().names, TorchPeer("cuda:0"), []
    torch.set_default_device(peer.device)
    print(f"{torch.cuda.get_device_name()}, {peer.name}; microseconds of the peer and of cuelist")
    for name in names:
        for shape in SHAPES:
            x = torch.randn(shape)
            tensors = [x, torch.randint(len(x) // 10, shape[:1]), x > 0]
            ratios.append(compare(f"{name} {shape}", CASES[name], tensors, peer))
            cupy.get_default_memory_pool().free_all_blocks()
    print(f"mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    for case in others():
        compare(*case, peer)
    compare_einsum(peer.device)


if __name__ == "__main__":
    main()
