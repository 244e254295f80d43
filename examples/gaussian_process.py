"""Gaussian-process regression as one plan, which fits several length scales and keeps the best.

The candidates are one batch, so one Cholesky factorisation and one triangular solve serve them all.
The choice between them stays on the device. A replay fits whatever targets `y` holds by then.
"""

from math import log, pi
from typing import NamedTuple

import numpy as np

import cuelist as cl

LENGTH_SCALES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
NOISE = 0.1  # the standard deviation of each measurement


class Fit(NamedTuple):
    length_scale: cl.Matrix
    log_likelihood: cl.Matrix
    mean: cl.Matrix
    deviation: cl.Matrix


def covariance(left: cl.Matrix, right: cl.Matrix, length_scale: cl.Matrix) -> cl.Matrix:
    """The squared-exponential kernel between two sets of points, for each length scale."""
    squared_distances = cl.sum((left[:, None] - right) ** 2, axis=-1)
    return cl.exp(-0.5 * squared_distances / length_scale[..., None, None] ** 2)


def fit(x: cl.Matrix, y: cl.Matrix, queries: cl.Matrix, length_scales: cl.Matrix) -> Fit:
    count = len(x)
    factors = cl.linalg.cholesky(
        covariance(x, x, length_scales) + NOISE**2 * cl.eye(count, dtype=x.dtype)
    )
    whitened = cl.linalg.solve_triangular(factors, y, lower=True)
    log_likelihoods = (
        -0.5 * cl.sum(whitened**2, axis=-1)
        - cl.sum(cl.log(cl.linalg.diagonal(factors)), axis=-1)
        - 0.5 * count * log(2 * pi)
    )

    best = cl.argmax(log_likelihoods)
    between = covariance(x, queries, length_scales[best])
    explained = cl.linalg.solve_triangular(factors[best], between, lower=True)
    variance = cl.maximum(1 - cl.sum(explained**2, axis=0), 0)
    return Fit(
        length_scales[best], log_likelihoods[best], whitened[best] @ explained, cl.sqrt(variance)
    )


def main(device: str = "auto", count: int = 1000) -> None:
    rng = np.random.default_rng(0)
    points, places = rng.uniform(-1, 1, (count, 2)), rng.uniform(-0.9, 0.9, (200, 2))
    with cl.Engine(device) as engine:
        x, queries = cl.asarray(points, cl.float32), cl.asarray(places, cl.float32)
        y, length_scales = cl.zeros(count), cl.asarray(LENGTH_SCALES)
        plan = engine.capture(lambda: fit(x, y, queries, length_scales))
        found = plan.outputs
        for frequency in (1, 3, 6):
            truth = np.sin(frequency * places).prod(axis=1)
            y[...] = np.sin(frequency * points).prod(axis=1) + NOISE * rng.standard_normal(count)
            engine.submit(plan)
            errors = np.abs(found.mean.numpy() - truth)
            covered = np.mean(errors < 3 * found.deviation.numpy())
            print(
                f"Frequency {frequency}: length scale {float(found.length_scale):.2f}, "
                f"mean error {errors.mean():.3f}, {covered:.0%} within three deviations"
            )
            if not (errors.mean() < NOISE / 2 and covered > 0.9):
                raise SystemExit("The fit is wrong.")


if __name__ == "__main__":
    main()
