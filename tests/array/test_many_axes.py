"""A matrix may have 32 axes, even in operations that add an axis of their own along the way."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_close, assert_same, whole_numbers

MOSTLY_ONES = (2, *[1] * 14, 3, *[1] * 15, 2)
CALLS = {
    "arithmetic": lambda xp, x: x * x.T + 1,
    "sum": lambda xp, x: x.sum(15, keepdims=True),
    "product": lambda xp, x: x.mT @ x,
    "einsum": lambda xp, x: xp.einsum("...i,...i->...i", x, x),
    "kron": lambda xp, x: xp.kron(x, x),
    "repeat": lambda xp, x: xp.tile(xp.repeat(x, 2, 15), 2),
    "take": lambda xp, x: xp.take_along_axis(x, xp.argsort(x, 15, kind="stable"), 15),
    "median": lambda xp, x: xp.median(x, 0, keepdims=True),
    "quantile": lambda xp, x: xp.quantile(x, [0.25, 0.5], 15),
    "accumulate": lambda xp, x: xp.maximum.accumulate(x.cumsum(15), 15),
    "mask": lambda xp, x: x[x > 0],
}


@pytest.mark.parametrize("name", CALLS)
def test_32_axes(engine, rng, name):
    values = whole_numbers(rng, MOSTLY_ONES)
    assert_close(CALLS[name](cl, cl.asarray(values)), CALLS[name](np, values), 0)


@pytest.mark.emulated(quick=True)
def test_axes_that_cannot_be_merged(engine, rng):
    values = whole_numbers(rng, (2,) * 10)
    x = cl.asarray(values)
    assert_same(x.T + x, values.T + values)
    assert_same((x.T * x).sum((0, 2, 4, 6, 8)), (values.T * values).sum((0, 2, 4, 6, 8)))
