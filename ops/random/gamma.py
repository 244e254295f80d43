"""Attempts at gamma and beta values in NumPy. kernels_cu/random/gamma.cuh explains the method.

Each function takes the elements' streams and parameters. It gives a value for each element, and
whether that is accepted. All is computed in float64.
"""

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.ops.random.streams import LOW_HALF, Streams, open_unit

# The terms of log(1 + t) from t**13 down to t**4, divided by t**4.
_SERIES = [(1 if power % 2 else -1) / power for power in range(13, 3, -1)]


def attempt_gamma(streams: Streams, shape: Array, scale: Array) -> tuple[Array, Array]:
    values, is_accepted = _cubed_normal(streams.block(0), shape)
    if (shape < 1).any():
        factor = np.exp(-_exponential(streams.block(1)[0]) / abs(shape))
        values = np.where(shape < 1, values * factor, values)
    return values * scale, is_accepted


def attempt_beta(streams: Streams, a: Array, b: Array) -> tuple[Array, Array]:
    (x, has_x), (y, has_y) = _cubed_normal(streams.block(0), a), _cubed_normal(streams.block(1), b)
    least = np.minimum(a, b)
    if (least < 1).any():
        first, second = (
            _exponential(words) * np.where(shape < 1, least / shape, 0)
            for words, shape in zip(streams.block(2), (a, b), strict=True)
        )
        ratio = np.exp(-abs(first - second) / least)
        x, y = np.where(first > second, (x * ratio, y), (x, y * ratio))
    share = 0.5 * np.minimum(x, y) / (0.5 * x + 0.5 * y)
    return np.where(x < y, share, 1 - share), has_x & has_y


def _cubed_normal(block: tuple[Array, Array], shape: Array) -> tuple[Array, Array]:
    d = np.where(shape < 1, shape + 1, shape) - 1 / 3
    radius = np.sqrt(-2 * np.log(open_unit(block[0])))
    x = radius * np.cos((block[1] & LOW_HALF) * (np.pi * 2.0**-31))
    t = x / np.sqrt(9 * d)
    root = 1 + t
    direct = (np.log(root) - t * (1 - t * (0.5 - t / 3))) / (t * t)
    log_acceptance = x * x / 3 * np.where(abs(t) < 0.25, np.polyval(_SERIES, t) * t * t, direct)
    uniform = open_unit((block[1] >> 32).astype(np.uint32))
    return d * (root * root * root), (root > 0) & (np.log(uniform) <= log_acceptance)


def _exponential(words: Array) -> Array:
    return -np.where(words >> 63, np.log(open_unit(~words)), np.log1p(-open_unit(words)))
