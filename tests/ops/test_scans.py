"""Running totals and compaction."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import TYPES, assert_close, assert_same, raises, whole_numbers

pytestmark = pytest.mark.emulated


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        *[((n,), 0) for n in (1, 31, 1000, 16_384, 16_385, 300_001)],
        *[((70, n), 1) for n in (3, 64, 101, 1028)],
        ((3, 20_002), 1),
        ((5, 70, 9), 1),
        ((300, 3), 0),
    ],
    ids=str,
)
def test_sums_of_every_size(engine, rng, shape, axis):
    a = whole_numbers(rng, shape)
    assert_same(cl.cumsum(cl.asarray(a), axis), a.cumsum(axis))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_types(engine, rng, dtype):
    a = whole_numbers(rng, (2, 9000), dtype, largest=1)
    x = cl.asarray(a)[::-1, 1:]
    expected = a[::-1, 1:].astype(np.float64).cumsum(1).astype(cl.sum(x).dtype)
    assert_same(cl.cumsum(x, 1), expected)


def test_products_wrap_and_nan_goes_only_forwards(engine):
    assert_same(cl.cumprod(cl.full(70, 3)), np.full(70, 3).cumprod())
    values = np.array([[-0.0, 2, np.inf, -np.inf, 1], [1, 2, 3, np.nan, 1]], np.float32)
    with np.errstate(invalid="ignore"):
        assert_same(cl.cumsum(cl.asarray(values), 1), values.cumsum(1))
        assert_same(cl.cumprod(cl.asarray(values), 0), values.cumprod(0))
    assert_same(cl.cumulative_sum(cl.zeros((2, 0)), axis=1, include_initial=True), [[0], [0]])


@pytest.mark.emulated(False)
def test_a_long_sum_is_accurate_and_has_the_same_bits_on_every_run(engine):
    x = cl.rand(10_000_000)
    plan = engine.capture(lambda: cl.cumsum(x))
    engine.submit(plan)
    first = plan.outputs.numpy()
    assert_close(plan.outputs, x.numpy().cumsum(dtype=np.float64), 5e-7)
    for _ in range(3):
        engine.submit(plan)
        assert_same(plan.outputs, first)


@pytest.mark.parametrize("size", [0, 1, 4097, 140_000])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_masks_select(engine, rng, size, share):
    a, mask = whole_numbers(rng, size), rng.random(size) < share
    assert_same(cl.asarray(a)[cl.asarray(mask)], a[mask])
    assert_same(cl.nonzero(cl.asarray(mask))[0], np.flatnonzero(mask))


def test_a_fixed_size_can_be_captured_and_no_other(engine):
    x = cl.zeros((3, 4))
    plan = engine.capture(lambda: cl.nonzero(x, size=3, fill_value=-1))
    for place, rows, columns in [((2, 1), [2, -1, -1], [1, -1, -1]), (0, [0, 0, 0], [0, 1, 2])]:
        x[place] = 1
        engine.submit(plan)
        assert [part.tolist() for part in plan.outputs] == [rows, columns]
    for function in (lambda: x[x > 0], lambda: cl.nonzero(x), lambda: cl.unique_values(x)):
        with raises(cl.StateError, "size="):
            engine.capture(function)
