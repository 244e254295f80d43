"""Fourier transforms against PyTorch, and a spectral solver against PyTorch, XLA and CuPy.

    python -m benchmarks.fft [--only PATTERN] [--explain]

Each case is timed as plain calls and as a plan. A transform's peer is PyTorch, called plainly or as
a CUDA graph. The solver's is CuPy for plain calls, and for the plan the better of a PyTorch graph
and `jax.jit`. A ratio is the peer's time over cuelist's. It needs a GPU.
"""

import argparse
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch

import cuelist as cl
from benchmarks.primitives import plain_calls
from cuelist._tools.tutorial.timing import Budget, Sampler, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

BUDGET = Budget(seconds=0.08, min_samples=4, max_seconds=0.5)
DEPTH = 16  # calls between waits
TOLERANCE = 1e-5
TIME_STEP, VISCOSITY = 1e-3, 1e-4
SOLVER_SIZES = (256, 2048)

# The shapes of the signals, by the suffix of the functions that transform them.
SHAPES = {
    "": ((64, 1024), (65536, 128), (4096, 4096), (16, 1 << 20), (4096, 1000), (1024, 4099)),
    "2": ((256, 256), (2048, 2048), (64, 512, 512)),
    "n": ((64, 64, 64), (256, 256, 256)),
}


class Case(NamedTuple):
    """`program` takes a library and then the arrays that `inputs` makes, as that library's."""

    group: str
    label: str
    program: Callable[..., Any]
    inputs: Callable[[], Sequence[Any]]


def transform(name: str, xp: Any, x: Any) -> Any:
    return getattr(xp.fft, name)(x)


def operand_of(name: str, shape: tuple[int, ...]) -> list[Any]:
    if name.startswith("irfft"):  # PyTorch's result is defined only for a real signal's spectrum
        return [transform(name[1:], torch, torch.randn(shape)).contiguous()]
    return [torch.randn(shape, dtype=torch.float32 if name.startswith("r") else torch.complex64)]


def solver_step(xp: Any, w: Any, kx: Any, ky: Any, inverse_k2: Any, kept: Any, decay: Any) -> Any:
    """One step of Heun's method for the spectrum `w` of a 2-D flow's vorticity."""

    def advection(w: Any) -> Any:
        stream = w * inverse_k2
        u, v = xp.fft.irfft2(1j * ky * stream), xp.fft.irfft2(-1j * kx * stream)
        slope_x, slope_y = xp.fft.irfft2(1j * kx * w), xp.fft.irfft2(1j * ky * w)
        return -kept * xp.fft.rfft2(u * slope_x + v * slope_y)

    first = advection(w)
    second = advection(decay * (w + TIME_STEP * first))
    return decay * (w + TIME_STEP / 2 * first) + TIME_STEP / 2 * second


def solver_inputs(n: int) -> list[Any]:
    kx, ky = torch.fft.fftfreq(n, 1 / n)[:, None], torch.fft.rfftfreq(n, 1 / n)[None, :]
    k2 = kx**2 + ky**2
    kept = (k2 < (n / 3) ** 2).float()
    w = torch.fft.rfft2(torch.randn(n, n)) * kept
    arrays = w, kx, ky, 1 / k2.clamp(min=1), kept, torch.exp(-VISCOSITY * TIME_STEP * k2)
    return [array.contiguous() for array in arrays]


def cases() -> Iterator[Case]:
    for suffix, shapes in SHAPES.items():
        for shape in shapes:
            for name in [stem + suffix for stem in ("fft", "ifft", "rfft", "irfft")]:
                label = f"{name} {'x'.join(map(str, shape))}"
                inputs = partial(operand_of, name, shape)
                yield Case("transforms", label, partial(transform, name), inputs)
    of_real = partial(operand_of, "rfft2", (2048, 2048))
    yield Case("transforms", "fft2 2048x2048 real", partial(transform, "fft2"), of_real)
    columns = partial(operand_of, "fft", (2048, 2048))
    yield Case("transforms", "fft 2048x2048 axis 0", lambda xp, x: xp.fft.fft(x, None, 0), columns)
    for n in SOLVER_SIZES:
        yield Case("solver", f"solver {n}x{n}", solver_step, partial(solver_inputs, n))


def check(label: str, result: Any, expected: Any) -> None:
    error = float((torch.from_dlpack(result) - expected).abs().max() / expected.abs().max())
    if not error <= TOLERANCE:
        raise SystemExit(f"{label} errs by {error:.1e}.")


def cupy_and_jax(case: Case, tensors: Sequence[Any], expected: Any) -> list[Sampler]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import cupy
    import jax

    in_cupy = partial(case.program, cupy, *map(cupy.from_dlpack, tensors))
    compiled = jax.jit(partial(case.program, jax.numpy))
    arrays = [jax.numpy.asarray(tensor.cpu().numpy()) for tensor in tensors]
    latest = [compiled(*arrays)]

    def in_jax() -> None:
        latest[0] = compiled(*arrays)

    def wait_for_jax() -> None:
        latest[0].block_until_ready()

    check(f"{case.label} in CuPy", in_cupy(), expected)
    check(f"{case.label} in JAX", latest[0], expected)
    return [
        plain_calls(in_cupy, torch.cuda.synchronize, DEPTH),
        plain_calls(in_jax, wait_for_jax, DEPTH),
    ]


def measure(case: Case, engine: cl.Engine, peer: TorchPeer, explains: bool) -> list[float]:
    """Prints the case's row, and returns its ratios for plain calls and for the plan."""
    tensors = case.inputs()
    expected = case.program(
        torch, *[t.to(torch.promote_types(t.dtype, torch.float64)) for t in tensors]
    )
    ours = partial(case.program, cl, *map(cl.from_dlpack, tensors))
    in_torch = partial(case.program, torch, *tensors)
    plan = engine.capture(ours)
    engine.submit(plan)
    check(case.label, plan.outputs, expected)
    check(case.label, ours(), expected)

    def submitted() -> Any:
        result = ours()  # work whose result is dropped before a submit would never run
        engine.submit()
        return result

    peers = [plain_calls(in_torch, peer.synchronize, DEPTH)]
    if case.group == "solver":
        peers = cupy_and_jax(case, tensors, expected)
    engine.wait()  # releases the exports, which must not happen during PyTorch's capture
    peers.append(peer.replays(peer.capture(in_torch), DEPTH))
    samplers = [plain_calls(submitted, engine.wait, DEPTH), replays(engine, plan, DEPTH), *peers]
    for sampler in samplers:
        sampler(2)  # plain work that recurs becomes a graph
    plain, planned, their_plain, *their_planned = (
        times.p50_ms * 1e3 for times in alternate(samplers, BUDGET)
    )
    ratios = [their_plain / plain, min(their_planned) / planned]
    print(
        f"{case.label:24}{plain:9.1f}{their_plain:9.1f}{ratios[0]:7.2f}",
        f"{planned:9.1f}{their_planned[-1]:9.1f}{ratios[1]:7.2f}",
        *[f"  XLA {time:.1f}" for time in their_planned[:-1]],
        flush=True,
    )
    if explains:
        print(plan.explain(), plan.profile(), sep="\n")
    plan.close()
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    parser.add_argument("--explain", action="store_true", help="print each plan and its profile")
    options = parser.parse_args()
    ratios: dict[str, list[list[float]]] = defaultdict(list)
    with cl.Engine() as engine:
        peer = TorchPeer(engine.device)
        torch.set_default_device(engine.device)
        torch.manual_seed(0)
        print(f"{engine.device_name}, {peer.name}; microseconds, sustained")
        print(f"{'':24}    plain     peer  ratio      plan    graph  ratio")
        for case in cases():
            if re.search(options.only, case.label):
                ratios[case.group].append(measure(case, engine, peer, options.explain))
    for group, rows in ratios.items():
        for form, found in zip(("plain", "as plans"), zip(*rows, strict=True), strict=True):
            print(f"{group}, {form}: mean {geometric_mean(found):.2f}, worst {min(found):.2f}")


if __name__ == "__main__":
    main()
