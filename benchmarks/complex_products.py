"""Dense complex64 products against cuBLAS's CGEMM, with TF32 off. It needs a GPU.

    python -m benchmarks.complex_products [--only PATTERN]

Both sides are graphs that are replayed back to back, and cuelist's includes the expansion of an
operand. An error is the largest in a sample of rows, relative to the largest value in complex128.
In a label, N is an operand in row-major order, and T is the transpose of one.
"""

import argparse
import re
from statistics import geometric_mean
from typing import Any

import torch

import cuelist as cl
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

BUDGET = Budget(seconds=0.04, min_samples=5, max_seconds=0.7)
MAX_ERROR = 5e-6
# M, N, K and the layout.
CASES = (
    (512, 512, 512, "NN"),
    (1000, 1000, 1000, "NN"),
    (1024, 1024, 1024, "NN"),
    (2048, 2048, 2048, "NN"),
    (2048, 2048, 2048, "NT"),
    (2048, 2048, 2048, "TN"),
    (3001, 2049, 1537, "NN"),
    (4096, 4096, 4096, "NN"),
    (4096, 4096, 4096, "NT"),
    (8192, 1024, 1024, "NN"),
    (1024, 8192, 1024, "NN"),
    (1024, 1024, 8192, "NT"),
    (4096, 4096, 256, "NN"),
)


def operand(rows: int, columns: int, turn: str) -> Any:
    if turn == "T":
        return operand(columns, rows, "N").T
    return torch.randn(rows, columns, dtype=torch.complex64, device="cuda")


def compare(engine: cl.Engine, peer: TorchPeer, label: str, a: Any, b: Any) -> float:
    """Print one row of the table, and return cuBLAS's time over ours."""
    x, y = cl.from_dlpack(a), cl.from_dlpack(b)
    plan = engine.capture(lambda: x @ y)
    engine.wait(engine.submit(plan))
    expected = torch.mm(a, b)
    rows = slice(None, None, max(1, len(a) // 64))
    exact = a[rows].to(torch.complex128) @ b.to(torch.complex128)
    our_error, their_error = (
        float((result[rows] - exact).abs().max() / exact.abs().max())
        for result in (torch.from_dlpack(plan.outputs), expected)
    )
    if not our_error <= MAX_ERROR:
        raise SystemExit(f"{label} errs by {our_error:.1e}.")
    graph = peer.capture(lambda: torch.mm(a, b, out=expected))
    samplers = [replays(engine, plan, SUSTAINED_REPLAYS), peer.replays(graph, SUSTAINED_REPLAYS)]
    ours, theirs = (each.p50_ms * 1e3 for each in alternate(samplers, BUDGET))
    print(
        f"{label:22} {theirs:9.0f} {ours:9.0f} {theirs / ours:6.2f}",
        f"{their_error:12.1e} {our_error:9.1e}  {plan.launches[-1].route}",
        flush=True,
    )
    plan.close()
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    pattern = parser.parse_args().only
    torch.manual_seed(0)
    ratios = []
    with cl.Engine("cuda") as engine:
        peer = TorchPeer(engine.device)  # it turns TF32 off
        print(
            f"{torch.cuda.get_device_name():22} cuBLAS us   ours us  ratio  their error      ours"
        )
        for m, n, k, layout in CASES:
            if re.search(pattern, label := f"{m}x{n}x{k} {layout}"):
                a, b = operand(m, k, layout[0]), operand(k, n, layout[1])
                ratios.append(compare(engine, peer, label, a, b))
    if ratios:
        print(f"mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
