"""Factorisations and solves, against the better of PyTorch and CuPy. It needs a GPU.

    python -m benchmarks.linalg [--only PATTERN]

Each library is called plainly, and the time ends when the result is on the device. The last column
is cuelist's time as a plan. A ratio is the peer's time over that of cuelist's plain call.
"""

import argparse
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import cupy
import cupyx.scipy.linalg
import torch

import cuelist as cl
from benchmarks.primitives import plain_calls
from cuelist._tools.tutorial.timing import Budget, alternate, replays

BUDGET = Budget(seconds=0.04, min_samples=3, max_seconds=0.6)
SIZES = (64, 100, 200, 512, 1000, 2048, 3001, 4096, 8192, 16384)
BATCHES = (
    (16, 16384),
    (24, 8192),
    (32, 4096),
    (48, 2000),
    (64, 4096),
    (100, 1000),
    (128, 512),
    (200, 100),
    (256, 256),
)
ORTHOGONAL_BATCHES = (
    (3, 2000),
    (16, 1000),
    (32, 500),
    (64, 32),
    (90, 1),
    (128, 2),
    (256, 3),
    (256, 16),
)


class Function(NamedTuple):
    """Each takes the operands as its own library's arrays. `view` gives what can be compared."""

    ours: Callable[..., Any]
    torch: Callable[..., Any]
    cupy: Callable[..., Any]
    operands: Callable[[Any], tuple[Any, ...]]
    view: Callable[[Any], Any] = lambda result: result


def general(noise: Any) -> Any:
    """Well conditioned, but with its rows shuffled, so that nearly every step exchanges two."""
    n = noise.shape[-1]
    return (noise / n**0.5 + 3 * torch.eye(n))[..., torch.randperm(n), :]


def definite(noise: Any) -> Any:
    n = noise.shape[-1]
    return (noise + noise.mT) / n**0.5 + 4 * torch.eye(n)


def triangular(columns: int | None) -> Function:
    def operands(noise: Any) -> tuple[Any, ...]:
        return torch.linalg.cholesky(definite(noise)).contiguous(), noise[
            ..., :columns
        ].contiguous()

    return Function(
        partial(cl.linalg.solve_triangular, lower=True),
        partial(torch.linalg.solve_triangular, upper=False),
        partial(cupyx.scipy.linalg.solve_triangular, lower=True),
        operands,
    )


def shared_name(name: str, operands: Callable[[Any], tuple[Any, ...]], **more: Any) -> Function:
    ours, of_torch, of_cupy = (getattr(library.linalg, name) for library in (cl, torch, cupy))
    return Function(ours, of_torch, of_cupy, operands, **more)


FUNCTIONS = {
    "cholesky": shared_name("cholesky", lambda noise: (definite(noise),)),
    "solve": shared_name("solve", lambda noise: (general(noise), noise[..., :1].contiguous())),
    "inv": shared_name("inv", lambda noise: (general(noise),)),
    "triangular, n": triangular(None),
    "triangular, 16": triangular(16),
    "triangular, 1": triangular(1),
    "eigh": shared_name("eigh", lambda noise: (definite(noise),), view=lambda result: result[0]),
    "svd": shared_name("svd", lambda noise: (noise,), view=lambda result: result[1]),
    "qr": shared_name("qr", lambda noise: (noise,), view=lambda result: abs(result[1])),
}


def cases() -> Iterator[tuple[str, str, tuple[int, ...], Any]]:
    """The group, the function, the shape and the type of each."""
    for dtype in (torch.float32, torch.float64):
        bits = str(dtype).removeprefix("torch.")
        for name in list(FUNCTIONS)[:6]:
            yield from ((f"{bits} single", name, (n, n), dtype) for n in SIZES)
        for name in ("cholesky", "solve", "inv"):
            yield from ((f"{bits} batch", name, (count, n, n), dtype) for n, count in BATCHES)
        for name in ("eigh", "svd", "qr"):
            for n, count in ORTHOGONAL_BATCHES:
                yield f"{bits} orthogonal", name, (count, n, n), dtype


def compare(engine: cl.Engine, label: str, name: str, tensors: tuple[Any, ...]) -> float:
    function = FUNCTIONS[name]
    expected = function.view(function.torch(*tensors))
    ours = partial(function.ours, *map(cl.from_dlpack, tensors))
    error = (torch.from_dlpack(function.view(ours())) - expected).abs().max() / expected.abs().max()
    if not error <= (1e-3 if expected.dtype == torch.float32 else 1e-10):
        raise SystemExit(f"{label}: the results differ by {error:.1e}.")
    samplers = [
        plain_calls(partial(function.torch, *tensors), torch.cuda.synchronize, 1),
        plain_calls(
            partial(function.cupy, *map(cupy.from_dlpack, tensors)), torch.cuda.synchronize, 1
        ),
        plain_calls(ours, lambda: engine.wait(engine.submit()), 1),
    ]
    plan = None
    with suppress(cl.StateError):  # what goes to a library cannot be captured
        plan = engine.capture(ours)
    samplers += [replays(engine, plan)] if plan else []
    for sampler in samplers[1:]:
        sampler(3)  # a long list of launches becomes a graph, once for each place of its result
    times = [each.p50_ms * 1e3 for each in alternate(samplers, BUDGET)]
    ratio = min(times[:2]) / times[2]
    print(
        f"{label:52}",
        *[f"{time:8.0f}" for time in times[:3]],
        f"{ratio:6.2f}",
        *[f"{time:8.0f}" for time in times[3:]],
        flush=True,
    )
    if plan:
        plan.close()
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    pattern = parser.parse_args().only
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}; microseconds of PyTorch, CuPy and cuelist")
    ratios: dict[str, list[float]] = {}
    with cl.Engine("cuda") as engine:
        for group, name, shape, dtype in cases():
            label = f"{group} {name} {'x'.join(map(str, shape))}"
            if re.search(pattern, label):
                tensors = FUNCTIONS[name].operands(torch.randn(shape, dtype=dtype))
                ratios.setdefault(group, []).append(compare(engine, label, name, tensors))
                cupy.get_default_memory_pool().free_all_blocks()
    for group, found in ratios.items():
        print(f"{group}: mean {geometric_mean(found):.2f}, worst {min(found):.2f}")


if __name__ == "__main__":
    main()
