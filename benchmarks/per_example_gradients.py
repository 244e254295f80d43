"""Times a gradient for each example of an MLP: as a plan, as a PyTorch CUDA graph and under XLA.

    python -m benchmarks.per_example_gradients [--only PATTERN] [--explain]

All three run `vmap(grad(loss))` in float32. A ratio is the better peer's time over cuelist's. The
results are first checked against PyTorch's in float64.
"""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any

import torch

import cuelist as cl
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, Sampler, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

EXAMPLES = 256
WIDTHS = {"784-128-10": (784, 128, 10), "784-512-512-10": (784, 512, 512, 10)}
BUDGET = Budget(seconds=0.3, min_samples=4, max_seconds=1.0)
MAX_ERROR = 1e-4


def loss(tanh: Any, log_softmax: Any, layers: Sequence[Any], x: Any, label: Any) -> Any:
    """Return the cross-entropy of one example, whose label is one-hot."""
    for weight, bias in layers[:-1]:
        x = tanh(weight @ x + bias)
    weight, bias = layers[-1]
    return -(log_softmax(weight @ x + bias, -1) * label).sum()


def each_gradient(transforms: Any, tanh: Any, log_softmax: Any) -> Callable[..., Any]:
    gradient = transforms.grad(partial(loss, tanh, log_softmax))
    mapped: Callable[..., Any] = transforms.vmap(gradient, (None, 0, 0))
    return mapped


def converted(convert: Callable[[Any], Any], tree: Any) -> Any:
    return [converted(convert, part) for part in tree] if isinstance(tree, list) else convert(tree)


def jax_sampler(tensors: list[Any]) -> Sampler:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    arrays = converted(jax.numpy.from_dlpack, tensors)
    compiled = jax.jit(each_gradient(jax, jax.numpy.tanh, jax.nn.log_softmax))
    compiled(*arrays)[0][0].block_until_ready()

    def sample(count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            began = perf_counter()
            for _ in range(SUSTAINED_REPLAYS):
                result = compiled(*arrays)
            result[0][0].block_until_ready()
            seconds.append((perf_counter() - began) / SUSTAINED_REPLAYS)
        return seconds

    return sample


def largest_error(found: Any, expected: Any) -> float:
    errors = [
        (torch.from_dlpack(ours).double() - theirs).abs().max() / theirs.abs().max()
        for pair in zip(found, expected, strict=True)
        for ours, theirs in zip(*pair, strict=True)
    ]
    return float(torch.stack(errors).max())


def measure(name: str, engine: cl.Engine, peer: TorchPeer, explains: bool) -> None:
    widths = WIDTHS[name]
    layers = [[cl.randn((n, k)) / k**0.5, cl.randn(n)] for k, n in pairwise(widths)]
    labels = cl.eye(widths[-1])[cl.randint(0, widths[-1], (EXAMPLES,))]
    matrices = [layers, cl.randn((EXAMPLES, widths[0])), labels]
    tensors = converted(lambda matrix: torch.from_dlpack(matrix).clone(), matrices)
    plan = engine.capture(partial(each_gradient(cl, cl.tanh, cl.log_softmax), *matrices))
    engine.wait(engine.submit(plan))

    in_torch = each_gradient(torch.func, torch.tanh, torch.log_softmax)
    error = largest_error(plan.outputs, in_torch(*converted(torch.Tensor.double, tensors)))
    if not error <= MAX_ERROR:
        raise SystemExit(f"The gradients of {name} err by {error:.1e}.")
    engine.wait()  # releases the exports, which must not happen during PyTorch's capture
    samplers = [
        replays(engine, plan, SUSTAINED_REPLAYS),
        peer.replays(peer.capture(partial(in_torch, *tensors)), SUSTAINED_REPLAYS),
        jax_sampler(tensors),
    ]
    ours, *peers = (times.p50_ms * 1e3 for times in alternate(samplers, BUDGET))
    written = 4 * EXAMPLES * sum(n * (k + 1) for k, n in pairwise(widths))
    columns = "".join(f"{time:9.1f}" for time in (ours, *peers))
    print(
        f"{name:16}{columns}{min(peers) / ours:7.2f}{len(plan.launches):9}"
        f"{written / ours / 1e3:7.0f}{error:9.0e}",
        flush=True,
    )
    if explains:
        print(plan.explain(), plan.profile(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the networks' names")
    parser.add_argument("--explain", action="store_true", help="print each plan and its profile")
    options = parser.parse_args()
    with cl.Engine(seed=0) as engine:
        peer = TorchPeer(engine.device)
        print(f"{engine.device_name}, {peer.name}; {EXAMPLES} examples; microseconds, sustained")
        print(f"{'':16}  cuelist  PyTorch      JAX  ratio launches   GB/s    error")
        for name in WIDTHS:
            if re.search(options.only, name):
                measure(name, engine, peer, options.explain)


if __name__ == "__main__":
    main()
