"""Sorts, the largest few, and binary search."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import FLOATS, TYPES, assert_same, raises

pytestmark = pytest.mark.emulated


def awkward(rng, shape, dtype=cl.float32):
    """With ties, and with values that use all of their bits."""
    if dtype in FLOATS:
        pool = [*rng.normal(size=40) * 100, np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40]
        return rng.choice(pool, shape).astype(dtype)
    bits = rng.integers(2 if dtype == cl.bool else 256, size=40 * dtype.itemsize, dtype=np.uint8)
    return rng.choice(bits.view(dtype), shape)


def stable_order(a, descending=False):
    keys = a.astype(np.float64) if a.dtype in FLOATS else a
    if descending:
        keys = -keys if a.dtype in FLOATS else ~keys
    return np.argsort(keys, stable=True)


def check_sort(a, x, descending=False):
    order = stable_order(a, descending)
    assert_same(cl.argsort(x, descending=descending), order)
    expected = np.take_along_axis(a, order, -1)
    assert cl.sort(x, descending=descending).numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "shape", [(1,), (90, 7), (3, 256), (2, 257), (5000,), (2, 17_001)], ids=str
)
def test_sizes(engine, rng, shape):
    a = awkward(rng, shape)
    check_sort(a, cl.asarray(a))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_types_both_ways(engine, rng, dtype):
    a = awkward(rng, 300, dtype)
    check_sort(a[::-1], cl.asarray(a)[::-1])
    check_sort(a, cl.asarray(a), descending=True)


@pytest.mark.emulated(False)
@pytest.mark.parametrize("dtype", [cl.float32, cl.float64, cl.int16, cl.uint8], ids=str)
@pytest.mark.parametrize("shape", [(1_000_003,), (3000, 100), (200, 1000), (140, 9000)], ids=str)
@pytest.mark.slow
def test_large_sorts(engine, rng, dtype, shape):
    a = (rng.normal(size=shape) * 50).astype(np.int64 if dtype.kind != "f" else dtype).astype(dtype)
    check_sort(a, cl.asarray(a))


def test_any_axis_and_none(engine, rng):
    a = awkward(rng, (4, 5, 3))
    for axis in (0, 1, None):
        assert_same(cl.argsort(cl.asarray(a), axis), np.argsort(a, axis, stable=True))
    assert cl.sort(cl.zeros((0, 3))).shape == (0, 3)


@pytest.mark.parametrize(("length", "k"), [(9, 0), (9, 9), (1003, 1), (1003, 20), (20_011, 300)])
def test_topk_puts_nan_above_all_and_the_first_of_equals_first(engine, rng, length, k):
    a = rng.integers(-99, 99, (2, length)).astype(np.float32)
    a[0, [-1, 3]], a[1, -2] = np.nan, np.inf
    order = np.lexsort((-a, ~np.isnan(a)))[:, :k]
    values, indices = cl.topk(cl.asarray(a).T, k, 0)
    assert_same(indices.T, order)
    assert_same(values.T, np.take_along_axis(a, order, 1))
    with raises(cl.OutOfRangeError, length):
        cl.topk(cl.asarray(a), length + 1)


@pytest.mark.parametrize("dtype", [cl.float32, cl.int8, cl.uint64], ids=str)
@pytest.mark.parametrize("side", ["left", "right"])
def test_search(engine, rng, dtype, side):
    table, sought = np.sort(awkward(rng, 100, dtype)), awkward(rng, (3, 100), dtype)
    assert_same(cl.searchsorted(cl.asarray(table), sought, side), table.searchsorted(sought, side))


@pytest.mark.parametrize("extent", [511, 2**18 - 1])
def test_indices_whose_sort_takes_wide_digits(engine, rng, extent):
    index = rng.choice([0, extent - 1, *rng.integers(extent, size=3000)], 25_003)
    values, x = rng.integers(-99, 99, len(index)).astype(np.float32), cl.zeros(extent)
    cl.add_at(x, cl.asarray(index), cl.asarray(values))
    assert_same(x, np.bincount(index, values, extent).astype(np.float32))
