"""The programs that were at hand while the compiler was tuned."""

from math import exp, sqrt
from typing import Any

import numpy as np

import cuelist as cl
from benchmarks.programs.case import Case, Input, constant, counting, integers, normal, uniform

INTERIOR = np.s_[1:-1, 1:-1]
MILLION = 1_000_000


def heat(xp: Any, start: Any) -> Any:
    u = xp.copy(start)
    for _ in range(10):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u = xp.updated(u, INTERIOR, u[INTERIOR] + 0.2 * (around - 4 * u[INTERIOR]))
    return u


def accelerations(xp: Any, places: Any, masses: Any) -> Any:
    gaps = places[None] - places[:, None]
    pull = masses * (xp.sum(gaps * gaps, axis=-1) + 0.01) ** -1.5
    return xp.sum(gaps * pull[:, :, None], axis=1)


def nearest(xp: Any, queries: Any, points: Any) -> Any:
    distances = xp.sqrt(xp.sum((queries[:, None] - points[None]) ** 2, axis=-1))
    return xp.argmin(distances, axis=1)


def call_price(xp: Any, shocks: Any) -> Any:
    rate, volatility, step = 0.05, 0.2, 1 / shocks.shape[1]
    returns = (rate - volatility**2 / 2) * step + volatility * sqrt(step) * shocks
    payoffs = xp.clip(100.0 * xp.exp(xp.sum(returns, axis=1)) - 105.0, 0, None)
    return exp(-rate) * xp.mean(payoffs)


def standardise(xp: Any, x: Any) -> Any:
    centre = xp.mean(x, axis=0)
    return (x - centre) / xp.sqrt(xp.mean((x - centre) ** 2, axis=0))


def softmax(xp: Any, x: Any) -> Any:
    powers = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return powers / xp.sum(powers, axis=1, keepdims=True)


def density(xp: Any, places: Any, samples: Any) -> Any:
    distances = xp.sum((places[:, None] - samples) ** 2, axis=-1)
    return xp.mean(xp.exp(-distances / (2 * 0.3**2)), axis=1)


def scaled_density(xp: Any, places: Any, samples: Any) -> Any:
    """The same, with a division for each coordinate."""
    apart = (places[:, None] - samples) / 0.3
    return xp.mean(xp.exp(-0.5 * xp.sum(apart * apart, axis=-1)), axis=1)


def logsumexp(xp: Any, x: Any) -> Any:
    peak = xp.max(x, axis=1, keepdims=True)
    return peak[:, 0] + xp.log(xp.sum(xp.exp(x - peak), axis=1))


def sinkhorn(xp: Any, cost: Any, supply: Any, demand: Any) -> Any:
    kernel, columns = xp.exp(-cost / 0.1), demand
    for _ in range(10):
        rows = supply / (kernel @ columns)
        columns = demand / (kernel.T @ rows)
    return rows[:, None] * kernel * columns


def logistic_step(xp: Any, x: Any, labels: Any, weights: Any) -> Any:
    errors = 1 / (1 + xp.exp(-(x @ weights))) - labels
    return weights - 0.1 * (x.T @ errors) / x.shape[0]


def k_means_step(xp: Any, x: Any, centres: Any, numbers: Any) -> Any:
    squares = (
        xp.sum(x * x, axis=1)[:, None] - 2 * (x @ centres.T) + xp.sum(centres * centres, axis=1)
    )
    belongs = xp.astype(xp.argmin(squares, axis=1)[:, None] == numbers, x.dtype)
    return (belongs.T @ x) / xp.clip(xp.sum(belongs, axis=0), 1, None)[:, None]


def newton_schulz(xp: Any, gradient: Any) -> Any:
    x = gradient / xp.sqrt(xp.sum(gradient * gradient))
    for _ in range(10):
        x = 1.5 * x - 0.5 * (x @ (x.T @ x))
    return x


def lstm(xp: Any, inputs: Any, hidden: Any, cell: Any, w: Any, u: Any, bias: Any) -> Any:
    width = hidden.shape[1]
    for step in range(inputs.shape[0]):
        gates = inputs[step] @ w + hidden @ u + bias
        enter, keep, new, show = (gates[:, n * width : (n + 1) * width] for n in range(4))
        cell = xp.sigmoid(keep) * cell + xp.sigmoid(enter) * xp.tanh(new)
        hidden = xp.sigmoid(show) * xp.tanh(cell)
    return hidden


def _centres(shape: tuple[int, ...]) -> cl.Matrix:
    return cl.asarray(np.random.default_rng(0).normal(0, 2, (256, shape[1])), cl.float32)


def _scattered(shape: tuple[int, ...]) -> cl.Matrix:
    """Near a centre each. In a near tie, rounding would decide where a point belongs."""
    return _centres(shape)[cl.randint(0, 256, shape[0])] + cl.randn(shape)


_LABELS = uniform(MILLION)._replace(make=lambda shape: integers(*shape, below=2).make(shape) * 1.0)
_STATE, _WEIGHTS = constant(64, 256, value=0.0), normal(256, 1024, spread=1 / 16)
_MARGINAL = constant(2048, value=1 / 2048)
CASES = [
    Case("heat 512", heat, (uniform(512, 512),)),
    Case("heat 4096", heat, (uniform(4096, 4096),)),
    Case("n-body", accelerations, (normal(4096, 3), uniform(4096))),
    Case("nearest neighbour", nearest, (normal(4096, 16),) * 2),
    Case("Monte Carlo", call_price, (normal(MILLION, 64),)),
    Case("transposed copy", lambda xp, x: xp.copy(x.T), (normal(8192, 8192),)),
    Case("x + x.T", lambda xp, x: x + x.T, (normal(8192, 8192),)),
    Case("standardise", standardise, (normal(MILLION, 100, mean=5, spread=3),)),
    Case("softmax by hand", softmax, (normal(16384, 4096),)),
    Case("logsumexp", logsumexp, (normal(16384, 4096),)),
    Case("Sinkhorn", sinkhorn, (uniform(2048, 2048), _MARGINAL, _MARGINAL)),
    Case("logistic step", logistic_step, (normal(MILLION, 100), _LABELS, normal(100, spread=0.1))),
    Case("4x4 products", lambda xp, a, b: a @ b, (normal(100_000, 4, 4),) * 2),
    Case("16x16 products", lambda xp, a, b: a @ b, (normal(100_000, 16, 16),) * 2),
    Case("Gram matrix", lambda xp, x: x.T @ x, (normal(MILLION, 64),)),
    # XLA takes minutes to compile this one.
    Case(
        "k-means",
        k_means_step,
        (Input((MILLION, 64), _scattered), Input((256, 64), _centres), counting(256)),
        False,
    ),
    Case("Newton-Schulz", newton_schulz, (normal(1024, 1024),)),
    Case("LSTM", lstm, (normal(50, 64, 256), _STATE, _STATE, _WEIGHTS, _WEIGHTS, normal(1024))),
    Case("kernel density", density, (normal(16384, 2), normal(16384, 2))),
    Case("density, scaled first", scaled_density, (normal(16384, 2), normal(16384, 2))),
    Case("short transpose", lambda xp, x: xp.copy(x.swapaxes(1, 2)), (normal(2048, 5, 4001),)),
]
