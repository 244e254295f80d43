"""Attention and transformers against PyTorch CUDA graphs. A ratio is its time over cuelist's."""

import argparse
from functools import cache, partial

import torch

import cuelist as cl
from benchmarks.models.cases import CASES, Step
from benchmarks.models.libraries import CUELIST, TORCH
from cuelist._tools.tutorial.accuracy import relative_error
from cuelist._tools.tutorial.timing import Budget, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer

BUDGET, DEPTH = Budget(seconds=0.2, min_samples=5, max_seconds=1.0), 8
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 6e-2}


@cache
def tuned(layer: Step) -> Step:
    options = {"coordinate_descent_tuning": True}
    compiled: Step = torch.compile(layer, fullgraph=True, dynamic=False, options=options)
    return compiled


def measure(name: str, peer: TorchPeer, compiles: bool, profiles: bool) -> None:
    torch.manual_seed(0)
    torch.compiler.reset()
    step = CASES[name](TORCH)
    steps: list[Step] = [step]
    if compiles and name.endswith("alone"):
        steps.append(partial(step, tuned))
    expected, graphs = step(), [peer.capture(each) for each in steps]
    with cl.Engine(peer.device) as engine:
        torch.manual_seed(0)
        plan = engine.capture(CASES[name](CUELIST))
        engine.submit(plan)
        error = relative_error(
            plan.outputs.astype(cl.float32).numpy(), expected.float().cpu().numpy()
        )
        if not error <= TOLERANCES[expected.dtype]:
            raise SystemExit(f"{name}: the results differ by {error:.1e}.")
        samplers = [replays(engine, plan, DEPTH), *(peer.replays(g, DEPTH) for g in graphs)]
        ours, *others = (times.p50_ms * 1e3 for times in alternate(samplers, BUDGET))
        for label, theirs in zip((name, "  against torch.compile"), others, strict=False):
            times = f"{theirs:9.1f} {ours:9.1f} {theirs / ours:6.2f}"
            print(f"{label:32} {times} {len(plan.launches):9} {error:11.1e}", flush=True)
        if profiles:
            print(plan.profile())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases with one of these")
    parser.add_argument("--compile", action="store_true", help="also time a tuned torch.compile")
    parser.add_argument("--profile", action="store_true", help="print the time of each launch")
    options = parser.parse_args()
    with cl.Engine() as engine:
        peer = TorchPeer(engine.device)
        print(f"{engine.device_name}, {peer.name}; medians in microseconds")
    torch.set_default_device(peer.device)
    torch.set_grad_enabled(False)
    print(f"{'':32} {'PyTorch':>9} {'cuelist':>9} {'ratio':>6} {'launches':>9} {'difference':>11}")
    for name in CASES:
        if not options.words or any(word in name for word in options.words):
            measure(name, peer, options.compile, options.profile)


if __name__ == "__main__":
    main()
