"""One token of GPT-2 small against a PyTorch CUDA graph. A ratio is PyTorch's time over cuelist's.

Both sides have the same random weights and a cache of 256 tokens, and read position 128 each time.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import cuelist as cl
from benchmarks.bandwidth import read_rate
from cuelist._tools.tutorial.accuracy import relative_error
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer
from examples import gpt2

LAYERS, HEADS, WIDTH, VOCABULARY, CONTEXT = 12, 12, 768, 50257, 1024
CONFIG = {"n_layer": LAYERS, "n_head": HEADS, "layer_norm_epsilon": 1e-5}
POSITION, CAPACITY = 128, 256
TARGETS = {"float32": 2.3, "bfloat16": 3.2}
TOLERANCES = {"float32": 1e-4, "bfloat16": 3e-2}
BUDGET = Budget(seconds=0.15, min_samples=8, max_seconds=1.0)


def random_weights(device: str) -> dict[str, Any]:
    """The tensors of a GPT2LMHeadModel, under its names, with no bias left at zero."""
    shapes: dict[str, tuple[int, ...]] = {"ln_f": (WIDTH,)}
    sizes = (1,), (1, 3), (1, 1), (1,), (1, 4), (4, 1)
    for number in range(LAYERS):
        for part, multiples in zip(gpt2.LAYER_PARTS, sizes, strict=True):
            shapes[f"h.{number}.{part}"] = tuple(WIDTH * multiple for multiple in multiples)

    def noise(*shape: int) -> Any:
        return torch.randn(shape, device=device) * 0.02

    weights = {"wte.weight": noise(VOCABULARY, WIDTH), "wpe.weight": noise(CONTEXT, WIDTH)}
    for part, shape in shapes.items():
        weights[f"{part}.weight"] = noise(*shape) + (1 if "ln_" in part else 0)
        weights[f"{part}.bias"] = noise(shape[-1])
    return weights


class TorchDecoder:
    """Weights as [N, K], fused attention, one mask for all layers, and one cache write for each."""

    def __init__(self, peer: TorchPeer, weights: dict[str, Any], dtype: Any) -> None:
        self.weights = {
            name: (values.t() if name.startswith("h.") else values).to(dtype).contiguous()
            for name, values in weights.items()
        }
        shape = (LAYERS, 2, 1, HEADS, CAPACITY, WIDTH // HEADS)
        self.caches = torch.zeros(shape, dtype=dtype, device=peer.device)
        self.masks = self.caches.new_full((CAPACITY, CAPACITY), -torch.inf).triu(1)
        self.token, self.position = (torch.tensor([0], device=peer.device) for _ in range(2))
        self.replay = peer.capture(self.step)

    def norm(self, x: Any, part: str) -> Any:
        weight, bias = self.weights[f"{part}.weight"], self.weights[f"{part}.bias"]
        return functional.layer_norm(x, (WIDTH,), weight, bias)

    def linear(self, x: Any, part: str) -> Any:
        return functional.linear(x, self.weights[f"{part}.weight"], self.weights[f"{part}.bias"])

    def step(self) -> None:
        embedding, positions = self.weights["wte.weight"], self.weights["wpe.weight"]
        x = embedding.index_select(0, self.token) + positions.index_select(0, self.position)
        mask = self.masks.index_select(0, self.position).view(1, 1, 1, CAPACITY)
        for number, cache in enumerate(self.caches):
            norm_1, project, merge, norm_2, expand, contract = (
                f"h.{number}.{part}" for part in gpt2.LAYER_PARTS
            )
            row = self.linear(self.norm(x, norm_1), project).view(3, 1, HEADS, 1, -1)
            cache.index_copy_(3, self.position, row[1:])
            attended = functional.scaled_dot_product_attention(row[0], cache[0], cache[1], mask)
            x = x + self.linear(attended.reshape(1, WIDTH), merge)
            hidden = functional.gelu(self.linear(self.norm(x, norm_2), expand), approximate="tanh")
            x = x + self.linear(hidden, contract)
        self.logits = functional.linear(self.norm(x, "ln_f"), embedding)
        torch.argmax(self.logits, -1, out=self.token)

    def read(self, prompt: Sequence[int]) -> Any:
        """The logits after `prompt`. Later replays stay at its last position."""
        for position, token in enumerate(prompt):
            self.token.fill_(token)
            self.position.fill_(position)
            self.replay()
        return self.logits[0].float().cpu().numpy()


def memory_in_use(model: gpt2.Model, prompt: Sequence[int]) -> int:
    decoder = gpt2.Decoder(model, CONTEXT)
    next(decoder.generate(prompt[:1], 1))
    in_use = decoder.engine.memory().in_use
    decoder.plan.close()
    return in_use


def held_at_last_position(decoder: gpt2.Decoder, prompt: Sequence[int]) -> cl.Plan:
    """Reads `prompt` through the example's plan, and gives one that repeats the last step."""

    def step() -> cl.Matrix:
        logits = decoder.step()
        decoder.position[...], decoder.length[...] = len(prompt) - 1, len(prompt)
        return logits

    decoder.start(prompt)
    decoder.engine.submit(decoder.plan, repeat=len(prompt) - 1)
    plan = decoder.engine.capture(step)
    decoder.engine.submit(plan)
    return plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true", help="print the time of each launch")
    options = parser.parse_args()
    with cl.Engine() as engine:
        peer = TorchPeer(engine.device)
        print(f"{engine.device_name}, {peer.name}; medians in microseconds per token")
    torch.manual_seed(0)
    weights, rate = random_weights(peer.device), read_rate(peer)
    arrays = {name: values.cpu().numpy() for name, values in weights.items()}
    parameters = sum(values.size for values in arrays.values())
    prompt = np.random.default_rng(0).integers(VOCABULARY, size=POSITION + 1).tolist()

    for name, target in TARGETS.items():
        with cl.Engine(peer.device) as engine:
            model = gpt2.Model(CONFIG, arrays, gpt2.DTYPES[name])
            in_use = memory_in_use(model, prompt)
            decoder = gpt2.Decoder(model, CAPACITY)
            plan = held_at_last_position(decoder, prompt)
            theirs = TorchDecoder(peer, weights, getattr(torch, name))
            error = relative_error(plan.outputs.numpy(), theirs.read(prompt))
            if not error <= TOLERANCES[name]:
                raise SystemExit(f"The {name} logits differ from PyTorch's by {error:.1e}.")

            print(f"\n{name}: the logits differ by {error:.1e}")
            for depth, method in ((1, "one replay"), (SUSTAINED_REPLAYS, "sustained")):
                samplers = [replays(engine, plan, depth), peer.replays(theirs.replay, depth)]
                ours, other = (times.p50_ms * 1e3 for times in alternate(samplers, BUDGET))
                print(
                    f"  {method:11} cuelist {ours:.1f}, PyTorch {other:.1f}, "
                    f"ratio {other / ours:.2f} (target {target})"
                )
            itemsize, cache_row = model.embedding.dtype.itemsize, LAYERS * 2 * WIDTH
            read = itemsize * (parameters - (CONTEXT - 1) * WIDTH + len(prompt) * cache_row)
            needed = itemsize * (parameters + CONTEXT * cache_row)
            print(
                f"  floor       {read / rate * 1e6:.1f}, "
                f"to read {read / 1e6:.0f} MB at the measured {rate / 1e9:.0f} GB/s\n"
                f"  launches    {len(plan.launches)} timed, "
                f"{len(decoder.plan.launches)} in the example (target 70)\n"
                f"  memory      {in_use / 1e6:.0f} MB in use, {in_use / needed:.3f} of the weights "
                f"and the keys and values of {CONTEXT} tokens (target 1.2)"
            )
            if options.profile:
                print(f"\n{plan.profile()}")


if __name__ == "__main__":
    main()
