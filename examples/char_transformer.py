"""Trains a small transformer to continue Python's own help text, one character at a time.

A whole step is one replayed plan: it draws a batch, runs the model and its gradient, and applies
Adam. The host only submits that plan, and now and then reads the loss.
"""

from collections.abc import Sequence
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import cuelist as cl

BETA1, BETA2, EPSILON = 0.9, 0.99, 1e-8
WARM_UP_STEPS = 20

Weights = dict[str, cl.Matrix]


class Sizes(NamedTuple):
    layers: int
    heads: int
    width: int
    context: int
    batch: int
    steps: int
    learning_rate: float


FOR_A_GPU = Sizes(4, heads=4, width=256, context=128, batch=32, steps=1000, learning_rate=2e-3)
FOR_A_CPU = Sizes(2, heads=4, width=64, context=32, batch=16, steps=1000, learning_rate=6e-3)


def initial_weights(sizes: Sizes, characters: int) -> Weights:
    width = sizes.width
    shapes = {"embedding": (characters, width), "positions": (sizes.context, width)}
    gains = ["final norm"]
    for layer in range(sizes.layers):
        shapes |= {f"qkv {layer}": (3 * width, width), f"merge {layer}": (width, width)}
        shapes |= {f"expand {layer}": (4 * width, width), f"contract {layer}": (width, 4 * width)}
        gains += [f"attention norm {layer}", f"mlp norm {layer}"]
    weights = {name: cl.randn(shape) * (0.5 / shape[1] ** 0.5) for name, shape in shapes.items()}
    return weights | {name: cl.ones(width) for name in gains}


def logits_of(weights: Weights, sizes: Sizes, ids: cl.Matrix) -> cl.Matrix:
    """Score each possible next character, after every prefix of each row of `ids`."""
    x = weights["embedding"][ids] + weights["positions"][: ids.shape[1]]
    for layer in range(sizes.layers):
        qkv = cl.rms_norm(x, weights[f"attention norm {layer}"]) @ weights[f"qkv {layer}"].T
        q, k, v = qkv.reshape(*ids.shape, 3, sizes.heads, -1).transpose(2, 0, 3, 1, 4)
        attended = cl.attention(q, k, v, causal=True).swapaxes(1, 2).reshape(x.shape)
        x = x + attended @ weights[f"merge {layer}"].T
        hidden = cl.rms_norm(x, weights[f"mlp norm {layer}"]) @ weights[f"expand {layer}"].T
        x = x + cl.gelu(hidden) @ weights[f"contract {layer}"].T
    return cl.rms_norm(x, weights["final norm"]) @ weights["embedding"].T


def cross_entropy(weights: Weights, sizes: Sizes, windows: cl.Matrix) -> cl.Matrix:
    """Return the mean loss, in nats, of predicting each character from those before it."""
    logits = logits_of(weights, sizes, windows[:, :-1])
    return -cl.take_along_axis(cl.log_softmax(logits), windows[:, 1:, None], axis=2).mean()


def loss_and_gradients(
    weights: Weights, sizes: Sizes, windows: cl.Matrix
) -> tuple[cl.Matrix, Weights]:
    loss, gradients = cl.value_and_grad(cross_entropy)(weights, sizes, windows)
    return loss, gradients


def random_windows(text: cl.Matrix, count: int, context: int) -> cl.Matrix:
    starts = cl.randint(0, len(text) - context, (count, 1))
    return text[starts + cl.arange(context + 1)]


class Trainer:
    """All that carries over from step to step is made here, outside the capture."""

    def __init__(self, sizes: Sizes, text: cl.Matrix, characters: int) -> None:
        self.sizes, self.text, self.count = sizes, text, cl.zeros(())
        self.weights = initial_weights(sizes, characters)
        self.means = {name: cl.zeros_like(x) for name, x in self.weights.items()}
        self.squares = {name: cl.zeros_like(x) for name, x in self.weights.items()}

    def step(self) -> cl.Matrix:
        """Record one step, and return the loss before it. Each replay draws a new batch."""
        sizes = self.sizes
        windows = random_windows(self.text, sizes.batch, sizes.context)
        loss, gradients = loss_and_gradients(self.weights, sizes, windows)
        self.count += 1
        schedule = cl.minimum(self.count / WARM_UP_STEPS, 1 - self.count / (sizes.steps + 1))
        rate = sizes.learning_rate * schedule / (1 - BETA1**self.count)
        correction = 1 / (1 - BETA2**self.count)
        for name, gradient in gradients.items():
            mean, square = self.means[name], self.squares[name]
            mean[...] = BETA1 * mean + (1 - BETA1) * gradient
            square[...] = BETA2 * square + (1 - BETA2) * gradient * gradient
            self.weights[name] -= rate * mean / (cl.sqrt(square * correction) + EPSILON)
        return loss


def generate(weights: Weights, sizes: Sizes, prompt: Sequence[int], count: int) -> list[int]:
    """Draw `count` characters after the prompt, which must fill the context."""

    def extend(window: cl.Matrix, noise: cl.Matrix) -> tuple[cl.Matrix, cl.Matrix]:
        # The greatest of the logits plus Gumbel noise is a draw from their softmax.
        chosen = cl.argmax(logits_of(weights, sizes, window[None])[0, -1] / 0.7 + noise)
        return cl.concat([window[1:], chosen[None]]), chosen

    noise = -cl.log(-cl.log(cl.rand((count, len(weights["embedding"])))))
    _, drawn = cl.scan(extend, cl.asarray(prompt), noise)
    return list(drawn.tolist())


def read_text() -> tuple[list[str], NDArray[np.intp]]:
    """Return the distinct characters, and the text as their numbers. Runs of spaces become one."""
    text = " ".join(" ".join(topics.values()).split())
    alphabet, ids = np.unique(list(text), return_inverse=True)
    return alphabet.tolist(), ids


def entropy_of_frequencies(ids: NDArray[np.intp]) -> float:
    """Return the least loss of a model that takes no notice of the context."""
    shares = np.unique(ids, return_counts=True)[1] / len(ids)
    return float(-(shares * np.log(shares)).sum())


def main(device: str = "auto", sizes: Sizes | None = None) -> None:
    alphabet, ids = read_text()
    training, held_out = np.split(ids, [len(ids) * 9 // 10])
    with cl.Engine(device, seed=0) as engine:
        sizes = sizes or (FOR_A_CPU if engine.device == "cpu" else FOR_A_GPU)
        trainer = Trainer(sizes, cl.asarray(training), len(alphabet))
        plan = engine.capture(trainer.step)
        print(f"One step is {len(plan.launches)} launches on {engine.device}")
        for done in range(0, sizes.steps, 100):
            engine.submit(plan, repeat=(count := min(100, sizes.steps - done)))
            print(f"step {done + count:4}  loss {plan.outputs:.3f}")
        windows = random_windows(cl.asarray(held_out), 128, sizes.context)
        loss = float(cross_entropy(trainer.weights, sizes, windows))
        drawn = generate(trainer.weights, sizes, held_out[: sizes.context].tolist(), 200)

    baseline = entropy_of_frequencies(held_out)
    print("".join([alphabet[number] for number in drawn]))
    print(f"Loss on held-out text: {loss:.2f}, where frequencies alone give {baseline:.2f}")
    if not loss < 0.9 * baseline:
        raise SystemExit("The model did not learn.")


if __name__ == "__main__":
    main()
