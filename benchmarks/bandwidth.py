"""Bytes per second of memory-bound operations on float32, against PyTorch's device copy.

The bytes counted are the least that the operation needs: its input once and its output once.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import cuelist as cl
from cuelist._tools.tutorial.accuracy import TOLERANCE, relative_error
from cuelist._tools.tutorial.timing import Budget, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

ROW_LENGTHS = (128, 1024, 4099, 16384, 65536)
BUDGET = Budget(seconds=0.05, min_samples=5, max_seconds=1.0)
REPLAYS = 8  # back to back, so that the time to launch and to wake up does not count
TARGET = 0.85


class Case(NamedTuple):
    """Entry i of the result depends only on entry i along the input's axis `along`."""

    name: str
    length: int
    operation: Callable[[cl.Matrix], cl.Matrix]
    reference: Callable[[Any], Any]
    along: int | None = 0


def chain(library: Any, x: Any) -> Any:
    return library.maximum(x * 1.5 + 0.5, 0.0) * x - library.abs(x)


def softmax(x: Any) -> Any:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(
        x.var(-1, keepdims=True) + 1e-5
    ) * weight + bias


def cases() -> Iterator[Case]:
    yield Case("copy", 1024, cl.Matrix.copy, np.copy)
    yield Case("chain", 1024, partial(chain, cl), partial(chain, np))
    yield Case("sum", 1024, cl.sum, partial(np.sum, dtype=np.float64), None)
    for axis in (1, 0):
        for length in ROW_LENGTHS:
            sums = partial(cl.sum, axis=axis), partial(np.sum, axis=axis)
            yield Case(f"sum, axis {axis}", length, *sums, along=1 - axis)
    for length in ROW_LENGTHS:
        yield Case("softmax", length, cl.softmax, softmax)
    for length in ROW_LENGTHS:
        weight, bias = np.random.default_rng(0).standard_normal((2, length), np.float32)
        ours = partial(cl.layer_norm, weight=cl.asarray(weight), bias=cl.asarray(bias))
        yield Case("layer norm", length, ours, partial(layer_norm, weight=weight, bias=bias))


def error_of(case: Case, result: cl.Matrix, values: Any) -> float:
    if case.along is None:
        return relative_error(result.numpy(), case.reference(values))
    picks = [0, len(result) // 2, len(result) - 1]
    expected = case.reference(values.take(picks, case.along).astype(np.float64))
    return relative_error(np.stack([result[pick].numpy() for pick in picks]), expected)


def read_rate(peer: TorchPeer) -> float:
    """Bytes per second of a PyTorch sum over 2 GiB, far more than any cache holds."""
    values = torch.randn(2**29, device=peer.device)
    (times,) = alternate([peer.replays(peer.capture(values.sum), REPLAYS)], BUDGET)
    return float(values.nbytes / times.p50_ms * 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the size of the input")
    count = parser.parse_args().mib << 18
    with cl.Engine(seed=0) as engine:
        data, peer = cl.randn(count), TorchPeer(engine.device)
        values = data.numpy()
        source = torch.from_numpy(values).to(engine.device)
        copy = peer.replays(partial(torch.empty_like(source).copy_, source), REPLAYS)
        print(f"{engine.device_name}, {data.nbytes >> 20} MiB; target {TARGET:.0%} of a copy")
        print("operation    row length   error      ms    GB/s    copy  share  launches")
        for case in cases():
            whole_rows = count - count % case.length
            x = data[:whole_rows].reshape(-1, case.length)
            on_host = values[:whole_rows].reshape(-1, case.length)
            with engine.capture(partial(case.operation, x)) as plan:
                engine.submit(plan)
                error = error_of(case, plan.outputs, on_host)
                if not error <= TOLERANCE:
                    raise SystemExit(f"{case.name} on rows of {case.length} errs by {error:.1e}.")
                ours, theirs = alternate([replays(engine, plan, REPLAYS), copy], BUDGET)
                rate = (x.nbytes + plan.outputs.nbytes) / ours.p50_ms / 1e6
                copy_rate = 2 * data.nbytes / theirs.p50_ms / 1e6
                print(
                    f"{case.name:12} {case.length:10} {error:7.0e} {ours.p50_ms:7.3f} {rate:7.0f} "
                    f"{copy_rate:7.0f} {rate / copy_rate:6.0%} {len(plan.launches):9}"
                    + "  below target"
                    * (rate < TARGET * copy_rate)
                )


if __name__ == "__main__":
    main()
