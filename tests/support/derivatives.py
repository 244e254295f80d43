"""Checks first and second derivatives against central differences, along random directions."""

import numpy as np

import cuelist as cl

STEP = 1e-6


class NotSmooth(Exception):
    """Differences cannot tell the derivative at this point, which is a jump, a kink or a pole."""


def random_like(rng, x):
    values = rng.normal(size=x.shape)
    return values + 1j * rng.normal(size=x.shape) if x.dtype.kind == "c" else values


def inexact_leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for item in tree for leaf in inexact_leaves(item)]
    return [tree] if isinstance(tree, cl.Matrix) and tree.dtype.kind in "fc" else []


def loss_of(results):
    """A fixed function of all the results. It is not linear, so the cotangents vary too."""
    rng, total = np.random.default_rng(0), cl.zeros((), cl.float64)
    for result in inexact_leaves(results):
        weighted = (result * cl.asarray(random_like(rng, result))).real
        total = total + (weighted + weighted * weighted / 8).sum()
    return total


def along(gradients, directions):
    pairs = zip(gradients, directions, strict=True)
    return sum((g.conj() * cl.asarray(direction)).real.sum() for g, direction in pairs)


def check_derivatives(function, *arrays, order=2, seed=1):
    """`function` takes a matrix for each array, all in double precision, and may write to them."""
    rng = np.random.default_rng(seed)

    def loss(matrices):
        return loss_of([function(*matrices), matrices])

    slopes = []
    for _ in range(order):
        directions = [random_like(rng, x) for x in arrays]
        values = [
            float(loss([cl.asarray(x + t * d) for x, d in zip(arrays, directions, strict=True)]))
            for t in (-STEP, 0, STEP)
        ]
        with np.errstate(all="ignore"):
            left, right = np.diff(values) / STEP
            expected, noise = (left + right) / 2, 1e-8 * abs(values[1]) + 1e-7
            if not abs(left - right) < 1e-3 * abs(expected) + 1e-3 or not abs(values[1]) < 1e9:
                raise NotSmooth

        def loss(matrices, inner=loss, directions=directions):
            return along(cl.grad(inner)(matrices), directions)

        slope = float(loss([cl.asarray(x) for x in arrays]))
        error = abs(slope - expected)
        assert error <= 2e-6 * abs(expected) + noise, (len(slopes) + 1, slope, expected)
        slopes.append(slope)
    return slopes
