"""Attempts at Poisson and binomial counts in NumPy. kernels_cu/random/counts.cuh explains them.

The public functions take the elements' streams and parameters. They give a count for each element,
and whether that is accepted.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.ops.random.streams import Streams, open_unit

LEAST_MEAN_FOR_REJECTION, LONGEST_SEARCH = 32, 150

Attempt: TypeAlias = tuple[Array, Array]


def attempt_poisson(streams: Streams, mean: Array, _: Array) -> Attempt:
    u, v = map(open_unit, streams.block(0))

    def by_rejection() -> Attempt:
        deviation = np.sqrt(mean)
        b = 0.931 + 2.53 * deviation
        height = (1.1239 + 1.1328 / (b - 3.4)) * np.sqrt(2 * np.pi) * deviation
        hat = _Hat(-0.059 + 0.02483 * b, b, 0.9277 - 3.6224 / (b - 2), height, mean, 0.43)
        return hat.attempt(u, v, 2.0**53, lambda k: _log_poisson(k, mean))

    return _by_mean(mean, lambda: _invert(u, np.exp(-mean), mean, 0, LONGEST_SEARCH), by_rejection)


def attempt_binomial(streams: Streams, n: Array, chance: Array) -> Attempt:
    u, v = map(open_unit, streams.block(0))
    p = np.minimum(chance, 1 - chance)
    mean = n * p

    def by_inversion() -> Attempt:
        odds = p / (1 - p)
        return _invert(u, np.exp(n * np.log1p(-p)), n * odds, odds, np.minimum(n, LONGEST_SEARCH))

    def log_weight(k: Array) -> Array:
        weight: Array = _log_poisson(k, mean) + _log_poisson(n - k, n - mean)
        return weight

    def by_rejection() -> Attempt:
        deviation = np.sqrt(mean * (1 - p))
        b = 1.15 + 2.53 * deviation
        height = (2.83 + 5.1 / b) * deviation
        hat = _Hat(-0.0873 + 0.0248 * b + 0.01 * p, b, 0.92 - 4.2 / b, height, mean, 0.5)
        return hat.attempt(u, v, n, lambda k: log_weight(k) - log_weight(np.floor((n + 1) * p)))

    counts, is_accepted = _by_mean(mean, by_inversion, by_rejection)
    return np.where(chance > 0.5, n - counts, counts), is_accepted


def _by_mean(
    mean: Array, by_inversion: Callable[[], Attempt], by_rejection: Callable[[], Attempt]
) -> Attempt:
    """Take each element from the method that suits its mean. One that none needs is not run."""
    is_small = mean < LEAST_MEAN_FOR_REJECTION
    if is_small.all():
        return by_inversion()
    if not is_small.any():
        return by_rejection()
    small, large = by_inversion(), by_rejection()
    return np.where(is_small, small[0], large[0]), np.where(is_small, small[1], large[1])


def _invert(
    rest: Array, term: Array, growth: Array, decline: Array | float, most: Array | float
) -> Attempt:
    counts = np.zeros_like(rest)
    for k in range(LONGEST_SEARCH):
        if not (goes_on := (rest > term) & (k < most)).any():
            break
        rest = np.where(goes_on, (rest - term) * (k + 1), rest)
        term = np.where(goes_on, term * (growth - k * decline), term)
        counts += goes_on
    return counts, rest <= term


def _log_poisson(k: Array, mean: Array) -> Array:
    excess, r = k + 1 - mean, 1 / (k + 1)
    correction = r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
    logarithm: Array = excess - (k + 0.5) * np.log1p(excess / mean) - correction
    return logarithm


class _Hat(NamedTuple):
    a: Array
    b: Array
    squeeze: Array
    height: Array
    mean: Array
    shift: float

    def attempt(
        self, u: Array, v: Array, most: Array | float, log_density: Callable[[Array], Array]
    ) -> Attempt:
        a, b, squeeze, height, mean, shift = self
        u = u - 0.5
        margin = 0.5 - abs(u)
        inverse, whole = 1 / margin, np.floor(mean)
        k = whole + np.floor((2 * a * inverse + b) * u + (mean - whole + shift))
        is_squeezed = (margin >= 0.07) & (v <= squeeze)
        is_under = np.log(v * height / (a * inverse * inverse + b)) <= log_density(k)
        return k, (k >= 0) & (k <= most) & (is_squeezed | is_under)
