"""Scripts from numerical analysis and optimisation, mostly in float64."""

from typing import Any

import numpy as np

from benchmarks.scripts.script import Inputs, Results, Run


def conjugate_gradients(inputs: Inputs) -> Run:
    """Solves Poisson's equation, and reads the residual at each step to know when to stop."""
    side, most_steps = inputs.size(384, 6), inputs.size(2000, 4)
    charges = inputs.normal(side, side, dtype=np.float64)

    def run(xp: Any) -> Results:
        def laplacian(u: Any) -> Any:
            result = 4 * u
            result[1:] -= u[:-1]
            result[:-1] -= u[1:]
            result[:, 1:] -= u[:, :-1]
            result[:, :-1] -= u[:, 1:]
            return result

        residual = xp.array(charges)
        solution, direction = xp.zeros_like(residual), residual.copy()
        norm = float(xp.sum(residual * residual))
        for _ in range(most_steps):
            applied = laplacian(direction)
            length = norm / xp.sum(direction * applied)
            solution += length * direction
            residual -= length * applied
            previous, norm = norm, float(xp.sum(residual * residual))
            if norm < 1e-8:
                break
            direction = residual + norm / previous * direction
        return (solution,)

    return run


def elimination(inputs: Inputs) -> Run:
    """Gaussian elimination and back substitution, on slices that shrink and then grow."""
    n = inputs.size(800, 5)
    system = inputs.normal(n, n + 1, dtype=np.float64) + n * np.eye(n, n + 1)

    def run(xp: Any) -> Results:
        a, x = xp.array(system), xp.zeros(n, dtype=xp.float64)
        for k in range(n - 1):
            factors = a[k + 1 :, k] / a[k, k]
            a[k + 1 :, k:] -= factors[:, None] * a[k, k:]
        for k in reversed(range(n)):
            x[k] = (a[k, n] - xp.sum(a[k, k:n] * x[k:])) / a[k, k]
        return (x,)

    return run


def spline(inputs: Inputs) -> Run:
    """The Thomas algorithm for a cubic spline, which reads and writes one element at a time."""
    n = inputs.size(1200, 6)
    knots = np.cumsum(inputs.uniform(0.5, 1.5, n + 2, dtype=np.float64))
    heights = inputs.normal(n + 2, dtype=np.float64)

    def run(xp: Any) -> Results:
        gaps = xp.diff(xp.asarray(knots))
        diagonal = 2 * (gaps[:-1] + gaps[1:])
        curvature = 6 * xp.diff(xp.diff(xp.asarray(heights)) / gaps)
        for i in range(1, n):
            factor = gaps[i] / diagonal[i - 1]
            diagonal[i] -= factor * gaps[i]
            curvature[i] -= factor * curvature[i - 1]
        curvature[-1] /= diagonal[-1]
        for i in range(n - 2, -1, -1):
            curvature[i] = (curvature[i] - gaps[i + 1] * curvature[i + 1]) / diagonal[i]
        return (curvature,)

    return run


def line_search(inputs: Inputs) -> Run:
    """Robust regression by gradient descent, where the data decide how often a step is halved."""
    rows, columns, steps = inputs.size(10_000, 20), inputs.size(200, 4), inputs.size(400, 4)
    scales = np.geomspace(1, 0.02, columns)
    design = inputs.normal(rows, columns, dtype=np.float64) * scales
    observed = design @ inputs.normal(columns) + inputs.rng.standard_t(3, rows)

    def run(xp: Any) -> Results:
        a, b = xp.asarray(design), xp.asarray(observed)

        def loss(w: Any) -> Any:
            return xp.mean(xp.sqrt(1 + (a @ w - b) ** 2))

        w, length = xp.zeros(columns, dtype=xp.float64), 20.0
        current = loss(w)
        for _ in range(steps):
            error = a @ w - b
            gradient = a.T @ (error / xp.sqrt(1 + error**2)) / rows
            slope = xp.dot(gradient, gradient)
            while (trial := loss(w - length * gradient)) > current - 0.3 * length * slope:
                length /= 2
            w, current, length = w - length * gradient, trial, 1.3 * length
        return w, current

    return run


def knapsack(inputs: Inputs) -> Run:
    """Dynamic programming in integers. Each item shifts the table by its own weight."""
    capacity, items = inputs.size(100_000, 30), inputs.size(2500, 5)
    weights = inputs.integers(1, inputs.size(500, 12), items).tolist()
    values = inputs.integers(1, 1000, items).tolist()

    def run(xp: Any) -> Results:
        best = xp.zeros(capacity + 1, dtype=xp.int64)
        for weight, value in zip(weights, values, strict=True):
            best[weight:] = xp.maximum(best[weight:], best[:-weight] + value)
        return (best,)

    return run


SCRIPTS = [conjugate_gradients, elimination, spline, line_search, knapsack]
