"""The host's time for one call of a small compiled function, on arguments that change.

A plan remembers its last few bindings, so few arguments that recur cost less than many.
"""

from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter
from typing import Any

import jax

import cuelist as cl

CALLS, ROUNDS, ARGUMENT_COUNTS = 200, 15, (4, 200)


def function(x: Any, y: Any) -> Any:
    return x * y + x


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


def main() -> None:
    print("arguments  cl.jit  replay  jax.jit  (microseconds)")
    for count in ARGUMENT_COUNTS:
        compare(count)


if __name__ == "__main__":
    main()
