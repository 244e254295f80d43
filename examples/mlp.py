"""Trains a 784-128-10 classifier. Forward pass, gradients and Adam are one replayed plan."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import cuelist as cl

INPUTS, HIDDEN, CLASSES, BATCH = 784, 128, 10, 64
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def cross_entropy(parameters: Sequence[cl.Matrix], x: cl.Matrix, labels: cl.Matrix) -> cl.Matrix:
    w1, b1, w2, b2 = parameters
    logits = cl.linear(cl.linear(x, w1, b1, activation="relu"), w2, b2)
    is_label = labels[:, None] == cl.arange(CLASSES, engine=x.engine)
    return cl.sum(cl.where(is_label, cl.log_softmax(logits), 0.0)) / -len(x)


def loss_and_gradients(
    parameters: Sequence[cl.Matrix], x: cl.Matrix, labels: cl.Matrix
) -> tuple[cl.Matrix, list[cl.Matrix]]:
    """The mean cross-entropy, and its gradient for each parameter."""
    loss, gradients = cl.value_and_grad(cross_entropy)(parameters, x, labels)
    return loss, gradients


class Trainer:
    """All that carries over from step to step is made here, outside the capture."""

    def __init__(self, initial: Sequence[NDArray[np.float32]], learning_rate: float) -> None:
        self.parameters = [cl.array(values) for values in initial]
        self.means = [cl.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [cl.zeros_like(parameter) for parameter in self.parameters]
        self.count = cl.zeros(())
        # A Python number would be a constant of the plan. A 0-d matrix can change.
        self.learning_rate = cl.full((), learning_rate, cl.float32)

    def step(self, x: cl.Matrix, labels: cl.Matrix) -> cl.Matrix:
        """Records one step of Adam, all in place, and gives the loss before it."""
        loss, gradients = loss_and_gradients(self.parameters, x, labels)
        self.count += 1
        rate = self.learning_rate / (1 - BETA1**self.count)
        correction = 1 / (1 - BETA2**self.count)
        for parameter, gradient, mean, square in zip(
            self.parameters, gradients, self.means, self.squares, strict=True
        ):
            mean[...] = BETA1 * mean + (1 - BETA1) * gradient
            square[...] = BETA2 * square + (1 - BETA2) * gradient * gradient
            parameter[...] -= rate * mean / (cl.sqrt(square * correction) + EPSILON)
        return loss


def initial_parameters(rng: np.random.Generator) -> list[NDArray[np.float32]]:
    parameters = []
    for inputs, outputs in ((INPUTS, HIDDEN), (HIDDEN, CLASSES)):
        weight = rng.normal(0, (2 / inputs) ** 0.5, (outputs, inputs))
        parameters += [weight.astype(np.float32), np.zeros(outputs, np.float32)]
    return parameters


def samples(count: int, rng: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Noisy copies of one fixed pattern for each class, and their labels."""
    patterns = np.random.default_rng(0).normal(0, 0.2, (CLASSES, INPUTS))
    labels = rng.integers(CLASSES, size=count)
    return (patterns[labels] + rng.standard_normal((count, INPUTS))).astype(np.float32), labels


def main(device: str = "auto", steps: int = 300) -> None:
    rng = np.random.default_rng(1)
    with cl.Engine(device) as engine:
        trainer = Trainer(initial_parameters(rng), learning_rate=0)
        x, labels = cl.zeros((BATCH, INPUTS)), cl.zeros(BATCH, cl.int64)
        plan = engine.capture(lambda: trainer.step(x, labels))
        print(f"One step is {len(plan.launches)} launches on {engine.device}")
        for step in range(steps):
            x[...], labels[...] = samples(BATCH, rng)
            trainer.learning_rate[...] = 3e-3 * (1 - step / steps)
            engine.submit(plan)
            if step % 50 == 0:
                print(f"step {step:3}  loss {plan.outputs:.3f}")
        w1, b1, w2, b2 = (parameter.numpy() for parameter in trainer.parameters)

    unseen, answers = samples(2000, rng)
    accuracy = np.mean((np.maximum(unseen @ w1.T + b1, 0) @ w2.T + b2).argmax(1) == answers)
    print(f"Accuracy on new samples, computed by NumPy: {accuracy:.1%}")
    if accuracy < 0.95:
        raise SystemExit("The model did not learn.")


if __name__ == "__main__":
    main()
