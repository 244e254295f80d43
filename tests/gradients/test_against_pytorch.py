"""Where differences say nothing, at ties, kinks, zeros and masks, the gradient is PyTorch's."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import cuelist as cl

INF, NAN = float("inf"), float("nan")
KINKS, ZEROS = [-1.0, 0.0, 0.0, 1.0, 1.0, 2.0], [[0.0, 0.0, 0.0], [2.0, 0.0, 3.0], [1.0, 1.0, 1.0]]
SINGULAR = [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 5.0]]
COMPLEX = [0j, 1 + 2j, -0.5 + 0.25j]
F = torch.nn.functional

# The point, the function of a namespace and x, and PyTorch's own spelling if that differs.
CASES = {
    "abs": (KINKS, lambda xp, x: xp.abs(x)),
    "relu": (KINKS, lambda xp, x: xp.relu(x)),
    "clip": (KINKS, lambda xp, x: xp.clip(x, 0, 1) + xp.clip(x, None, 0) + xp.clip(x, -1, None)),
    "clip by matrices": (KINKS, lambda xp, x: xp.clip(x[:2] * 3, x[2:4], x[4:])),
    "maximum": (KINKS, lambda xp, x: xp.maximum(x[1:], x[:-1]) + 3 * xp.minimum(x[1:], x[:-1])),
    "fmax": ([1.0, 1.0, NAN, 2.0], lambda xp, x: xp.fmax(x[1:], x[:3]) + 3 * xp.fmin(x[1:], x[:3])),
    "amax": (ZEROS, lambda xp, x: xp.amax(x, 1) + xp.amin(x, 0) + x.max()),
    "sort": (KINKS, lambda xp, x: cl.sort(x), lambda x: torch.sort(x, stable=True)[0]),
    "prod": (ZEROS, lambda xp, x: xp.prod(x, 1) + xp.prod(x, 0)),
    "cumprod": (ZEROS, lambda xp, x: xp.cumprod(x, 1) + xp.cumprod(x, 0)),
    "powers": ([0.0, 2.0], lambda xp, x: x**0 + x**1 + x**2 + x**3 + x**2.5 + 0.0**x),
    "pow": ([0.0, 0.0, 2.0, 0.0], lambda xp, x: x[1:] ** x[:-1]),
    "sqrt": ([0.0, 4.0], lambda xp, x: xp.sqrt(x)),
    "copysign": (KINKS, lambda xp, x: xp.copysign(x, -x - 1)),
    "remainder": ([5.0, -3.0, 2.0], lambda xp, x: x[1:] % x[:-1] + xp.fmod(x[:-1], x[1:])),
    "sinc": (KINKS, lambda xp, x: xp.sinc(x)),
    "norms": (ZEROS, lambda xp, x: sum(xp.linalg.norm(x, p, 1) for p in (0.5, 1, 2, 3, INF))),
    "std": (ZEROS, lambda xp, x: cl.std(x, 1), lambda x: torch.std(x, 1, correction=0)),
    "nanmean": ([1.0, NAN, 2.0], lambda xp, x: xp.nanmean(x) + xp.nansum(x)),
    "logsumexp": ([[0.0, -INF, 0.0]], lambda xp, x: xp.logsumexp(x, 1) + xp.softmax(x, 1)),
    "log_softmax": ([0.0, -INF, 1.0], lambda xp, x: xp.log_softmax(x, 0)[::2]),
    "gelu": (KINKS, lambda xp, x: cl.gelu(x), lambda x: F.gelu(x, approximate="tanh")),
    "safe log": (KINKS, lambda xp, x: xp.log(xp.where(x > 0, x, 1))),
    "dead value": (KINKS, lambda xp, x: (xp.log(x), x * 2)[1]),
    "pinv": (np.eye(3), lambda xp, x: xp.linalg.pinv(x)),
    "equal eigenvalues": (np.eye(3), lambda xp, x: xp.linalg.eigh(x + x.T)[0].sum()),
    "nuclear norm": (np.eye(3), lambda xp, x: xp.linalg.norm(x, "nuc")),
    "complex": (COMPLEX, lambda xp, x: xp.abs(x) + xp.angle(x) + (x * x * xp.conj(x)).imag),
    "complex sign": (COMPLEX, lambda xp, x: cl.sign(x).real, lambda x: torch.sgn(x).real),
    "transform": (COMPLEX, lambda xp, x: xp.fft.irfft(xp.fft.fft(xp.exp(x)))),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_pytorchs(engine, name):
    point, function, *spelling = CASES[name]
    x = torch.tensor(np.array(point), requires_grad=True)
    y = spelling[0](x) if spelling else function(torch, x)
    weights = np.arange(1.0, y.numel() + 1).reshape(y.shape)
    y.backward(torch.tensor(weights))
    (ours,) = cl.vjp(lambda x: function(cl, x), cl.asarray(np.array(point)))[1](weights)
    assert_allclose(ours.numpy(), x.grad.resolve_conj().numpy(), rtol=1e-10, atol=1e-12)


def test_a_singular_determinant_has_its_cofactors_where_pytorch_gives_zeros(engine):
    gradient = cl.grad(cl.linalg.det)(np.array(SINGULAR))
    assert_allclose(gradient.numpy(), [[20, -4, -4], [-10, 2, 2], [0, 0, 0]], atol=1e-12)


def test_what_where_leaves_out_adds_nothing_even_if_pytorch_gives_nan(engine):
    def entropy(x):
        return cl.where(x > 0, x * cl.log(x) + cl.sqrt(x), 0).sum()

    assert cl.grad(entropy)(cl.asarray([-1.0, 0.0, 1.0])).tolist() == [0, 0, 1.5]
    # With no mask, zero times infinity must not pass for a gradient of zero.
    assert np.isnan(float(cl.grad(lambda x: cl.sqrt(x) ** 2)(0.0)))
