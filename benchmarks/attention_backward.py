"""Attention's backward pass, against each backend of PyTorch's attention. It needs a GPU.

    python -m benchmarks.attention_backward [--only PATTERN]

cuelist runs as a plan. PyTorch's calls are queued several deep, which hides their host time. Rates
count five products, and half of that if causal. An error is the worst among dq, dk and dv of one
head, against float64. The ratio is the time of PyTorch's fastest backend over cuelist's.
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import cuelist as cl
from benchmarks.primitives import plain_calls
from cuelist._tools.tutorial.timing import Budget, alternate, replays
from cuelist.ops.attention.backward import attention_backward
from cuelist.ops.attention.record import attention_with_log_sum_exp

BUDGET = Budget(seconds=0.15, min_samples=3, max_seconds=1.0)
DEPTH = 8
BACKENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
BOUNDS = {torch.float32: 1e-5, torch.bfloat16: 3e-2}


def cases() -> Iterator[tuple[tuple[int, ...], bool, Any]]:
    """Yield the four usual cases and a layer of GPT-2 small, in each type."""
    for dtype in BOUNDS:
        for dim in (64, 128):
            yield from (((8, 16, 2048, dim), causal, dtype) for causal in (False, True))
        yield (8, 12, 512, 64), True, dtype


def in_pytorch(tensors: Sequence[Any], causal: bool, backend: Any) -> Callable[[], Any]:
    """Run the forward pass on q, k and v, and return a function that runs the backward pass."""
    q, k, v = (tensor.detach().requires_grad_() for tensor in tensors[:3])
    with sdpa_kernel(backend):
        result = scaled_dot_product_attention(q, k, v, is_causal=causal)
    return partial(torch.autograd.grad, result, (q, k, v), tensors[3], retain_graph=True)


def in_cuelist(engine: cl.Engine, tensors: Sequence[Any], causal: bool) -> cl.Plan:
    """Run the forward pass, and return a plan of the backward pass."""
    q, k, v, gradient = (cl.from_dlpack(tensor)._view for tensor in tensors)
    options: dict[str, Any] = dict.fromkeys(["length", "scale", "mask", "window"])
    options |= {"causal": causal, "precision": "fp32"}
    result, log_sum_exp = attention_with_log_sum_exp(q, k, v, **options)

    def backward() -> list[cl.Matrix]:
        found = attention_backward(q, k, v, result, log_sum_exp, gradient, **options)
        return [cl.Matrix(view) for view in (found.q, found.k, found.v)]

    return engine.capture(backward)


def last_head(tensors: Sequence[Any]) -> list[Any]:
    return [tensor[-1:, -1:].double() for tensor in tensors]


def error_of(gradients: Sequence[Any], exact: Sequence[Any]) -> float:
    pairs = zip(last_head(gradients), exact, strict=True)
    return float(torch.stack([(x - y).abs().max() / y.abs().max() for x, y in pairs]).max())


def compare(engine: cl.Engine, label: str, tensors: Sequence[Any], causal: bool) -> float:
    """Print one row of the table, and return its ratio."""
    exact = in_pytorch(last_head(tensors), causal, SDPBackend.MATH)()
    plan = in_cuelist(engine, tensors, causal)
    engine.wait(engine.submit(plan))
    errors = {"cuelist": error_of([torch.from_dlpack(x) for x in plan.outputs], exact)}
    if not errors["cuelist"] <= BOUNDS[tensors[0].dtype]:
        raise SystemExit(f"{label}: the gradients are off by {errors['cuelist']:.1e}.")
    samplers = [replays(engine, plan, DEPTH)]
    for name, backend in BACKENDS.items():
        try:
            backward = in_pytorch(tensors, causal, backend)
        except RuntimeError:  # this backend does not take the type
            continue
        errors[name] = error_of(backward(), exact)
        samplers.append(plain_calls(backward, torch.cuda.synchronize, DEPTH))
    times = [each.p50_ms * 1e3 for each in alternate(samplers, BUDGET)]
    plan.close()

    flops = 10 * prod(tensors[0].shape) * tensors[0].shape[2] / (1 + causal)
    ratio = min(times[1:]) / times[0]
    cells = [
        f"{name} {time:6.0f} {flops / time / 1e6:4.0f} {error:.1e}"
        for (name, error), time in zip(errors.items(), times, strict=True)
    ]
    print(f"{label:30} {ratio:5.2f}", *cells, sep=" | ", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    pattern = parser.parse_args().only
    warnings.filterwarnings("ignore", category=UserWarning)  # why a backend cannot be used
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}; the ratio, then microseconds, TFLOP/s and error")
    ratios: dict[str, list[float]] = {}
    with cl.Engine("cuda") as engine:
        for shape, causal, dtype in cases():
            bits = str(dtype).removeprefix("torch.")
            label = f"{bits} {'x'.join(map(str, shape))}{' causal' * causal}"
            if re.search(pattern, label):
                tensors = [torch.randn(shape, dtype=dtype, device="cuda") for _ in range(4)]
                ratios.setdefault(bits, []).append(compare(engine, label, tensors, causal))
    for bits, found in ratios.items():
        print(f"{bits}: worst {min(found):.2f}")


if __name__ == "__main__":
    main()
