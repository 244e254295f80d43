"""The host's time for one call of a small compiled function, on arguments that change.

A plan remembers its last few bindings, so few arguments that recur cost less than many.
The last row is a model's method: `cl.jit` finds its weights on `self`, and `jax.jit` is given them.
"""

from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter
from typing import Any

import jax

import cuelist as cl

CALLS, ROUNDS, ARGUMENT_COUNTS = 200, 15, (4, 200)
LAYERS = 100  # of two weights each


def function(x: Any, y: Any) -> Any:
    return x * y + x


class Layer:
    def __init__(self) -> None:
        self.gain, self.bias = cl.ones(1000), cl.zeros(1000)


class Model:
    def __init__(self) -> None:
        self.layers = [Layer() for _ in range(LAYERS)]

    @cl.jit
    def apply(self, x: Any) -> Any:
        return through_layers(x, [(layer.gain, layer.bias) for layer in self.layers])


def through_layers(x: Any, weights: Sequence[tuple[Any, Any]]) -> Any:
    for gain, bias in weights:
        x = x * gain + bias
    return x


def microseconds(
    call: Callable[..., Any], inputs: Sequence[Any], wait: Callable[[Any], Any]
) -> float:
    rounds = []
    for _ in range(ROUNDS):
        began = perf_counter()
        for number in range(CALLS):
            result = call(inputs[number % len(inputs)], inputs[0])
        rounds.append((perf_counter() - began) / CALLS * 1e6)
        wait(result)
    return median(rounds)


def compare(count: int) -> None:
    with cl.Engine() as engine:
        inputs = [cl.randn(1000) for _ in range(count)]
        plan = engine.capture(lambda: function(*inputs[:2]))
        ours = microseconds(cl.jit(function), inputs, lambda _: engine.wait())
        replay = microseconds(lambda *_: engine.submit(plan), inputs, engine.wait)
        arrays = [jax.numpy.asarray(x.numpy()) for x in inputs]
    theirs = microseconds(jax.jit(function), arrays, jax.block_until_ready)
    print(f"{count:9} {ours:7.1f} {replay:7.1f} {theirs:8.1f}")


def compare_models() -> None:
    with cl.Engine() as engine:
        model, x = Model(), cl.randn(1000)
        plan = engine.capture(lambda: model.apply(x))
        ours = microseconds(lambda x, _: model.apply(x), [x], lambda _: engine.wait())
        replay = microseconds(lambda *_: engine.submit(plan), [x], engine.wait)
        array = jax.numpy.asarray(x.numpy())
        weights = [
            (jax.numpy.asarray(layer.gain.numpy()), jax.numpy.asarray(layer.bias.numpy()))
            for layer in model.layers
        ]
    compiled = jax.jit(through_layers)
    theirs = microseconds(lambda x, _: compiled(x, weights), [array], jax.block_until_ready)
    print(f"{'model':>9} {ours:7.1f} {replay:7.1f} {theirs:8.1f}")


def main() -> None:
    print("arguments  cl.jit  replay  jax.jit  (microseconds)")
    for count in ARGUMENT_COUNTS:
        compare(count)
    compare_models()


if __name__ == "__main__":
    main()
