"""Reductions, over shapes that take each path through the GPU's index logic."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import (
    EPSILON,
    FLOATS,
    TYPES,
    assert_close,
    assert_same,
    raises,
    whole_numbers,
)

pytestmark = pytest.mark.emulated(quick=True)

KINDS = ["sum", "mean", "max", "min", "argmax", "argmin", "any", "all"]

# A name, the shape of the storage, the view of it, and the axes to reduce in turn.
CASES = [
    ("one", (1,), lambda x: x, [None, 0]),
    ("scalar", (), lambda x: x, [None]),
    ("tiny", (3, 5), lambda x: x, [None, 0, -1]),
    ("unit axes", (1, 37, 1), lambda x: x, [0, 1, 2]),
    ("odd", (257, 1031), lambda x: x, [None, 0, 1]),
    ("aligned", (512, 1024), lambda x: x, [None, 0, 1]),
    ("long", (3_000_017,), lambda x: x, [None]),
    ("long and aligned", (1 << 21,), lambda x: x, [None]),
    ("offset", (100_004,), lambda x: x[1:-3], [None]),
    ("tall", (300_007, 3), lambda x: x, [0, 1]),
    ("tall and aligned", (100_000, 8), lambda x: x, [0, 1]),
    ("wide", (3, 300_007), lambda x: x, [0, 1]),
    ("wide and aligned", (2, 400_000), lambda x: x, [0, 1]),
    ("transposed", (130, 517), lambda x: x.T, [None, 0, 1]),
    ("padded rows", (65, 136), lambda x: x[:, 4:132], [None, 0, 1]),
    ("odd rows", (65, 131), lambda x: x[:, :128], [None, 0, 1]),
    ("strided", (201, 303), lambda x: x[::2, 1::3], [None, 0, 1]),
    ("reversed", (67, 129), lambda x: x[::-1, ::-1], [None, 0, 1]),
    ("middle", (5, 4099, 12), lambda x: x, [1]),
    ("permuted", (7, 33, 20), lambda x: x.transpose(2, 0, 1), [None, 0, 1, 2]),
]


def by_numpy(kind, values, axis, keepdims=False):
    wide = values.astype(np.float64) if values.dtype in FLOATS else values
    return getattr(np, kind)(wide, axis=axis, keepdims=keepdims)


@pytest.mark.parametrize(("shape", "view", "axes"), [pytest.param(*c[1:], id=c[0]) for c in CASES])
@pytest.mark.parametrize("kind", ["sum", "argmax"])
def test_shapes_strides_and_axes(engine, rng, kind, shape, view, axes):
    # The largest value of a long axis repeats, so argmax must find its first place.
    values = whole_numbers(rng, shape, largest=4 if kind == "sum" else 20_000)
    x = view(cl.asarray(values))
    for axis in axes:
        expected = by_numpy(kind, view(values), axis)
        assert_same(getattr(cl, kind)(x, axis), expected, cl.float32 if kind == "sum" else None)


def test_lengths_around_each_size_of_warp_and_block(engine, rng):
    for length in (2, 4, 31, 32, 33, 127, 128, 129, 1023, 1024, 1025, 4096, 8193, 32_772, 33_001):
        values = whole_numbers(rng, (5, length))
        for laid_out in (values, values.T.copy()):
            x = cl.asarray(laid_out)
            for axis in (0, 1):
                assert_same(cl.sum(x, axis), laid_out.sum(axis))


@pytest.mark.parametrize("axes", [(0, 2), (1, 3), (-1, 0), (1, 2), (0, 1, 2, 3), ()], ids=str)
def test_several_axes(engine, rng, axes):
    values = whole_numbers(rng, (6, 35, 9, 20))
    x = cl.asarray(values)
    for keepdims in (False, True):
        assert_same(cl.sum(x, axes, keepdims=keepdims), values.sum(axes, keepdims=keepdims))


def test_broadcast_views(engine, rng):
    row = whole_numbers(rng, 130)
    x, values = cl.broadcast_to(cl.asarray(row), (70, 130)), np.broadcast_to(row, (70, 130))
    for axis in (None, 0, 1):
        assert_same(cl.sum(x, axis), values.sum(axis))
    assert cl.sum(cl.ones((300, 50))).item() == 15_000


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_each_type(engine, rng, dtype, axis):
    values = whole_numbers(rng, (48, 40), dtype)
    values[3], values[:, 5] = 0, 1
    x = cl.asarray(values)
    for kind in KINDS if axis or dtype == cl.float32 else ["sum", "min"]:
        got, expected = getattr(x, kind)(axis, keepdims=True), by_numpy(kind, values, axis, True)
        if kind == "mean":
            assert_close(got, expected, EPSILON[got.dtype])
        else:
            assert_same(got, expected, got.dtype)


@pytest.mark.parametrize("length", [8, 200_000])
def test_nan_and_infinity(engine, length):
    values = np.ones((5, length), np.float32)
    values[0, [length // 2, -1]] = np.nan
    values[1] = -np.inf
    values[2] = np.inf
    values[3, [1, -2]] = np.inf, -np.inf
    values[4] = -3
    x = cl.asarray(values)
    with np.errstate(invalid="ignore"):
        for kind in KINDS:
            got = getattr(cl, kind)(x, axis=1)
            assert_same(got, by_numpy(kind, values, 1), got.dtype)


def test_integers_are_summed_in_64_bits_and_compared_exactly(engine):
    limits = np.iinfo(np.int64)
    assert cl.sum(cl.asarray(np.full(1000, 2**31 - 1, np.int32))).item() == 1000 * (2**31 - 1)
    assert cl.sum(cl.asarray(np.full(100_000, 255, np.uint8))).item() == 25_500_000
    near = cl.asarray([2**62, 2**62 + 1, 2**62])
    assert (cl.max(near).item(), cl.argmax(near).item()) == (2**62 + 1, 1)
    assert cl.max(cl.asarray([limits.min] * 3)).item() == limits.min
    assert cl.argmin(cl.asarray([limits.max] * 3)).item() == 0


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_long_sums_stay_accurate(engine, rng, dtype):
    values = (rng.random((1 << 20, 2), np.float32) / 64).astype(dtype)
    x, exact = cl.asarray(values), values.astype(np.float64).T.copy()
    bound = EPSILON[dtype] * (1 if dtype.itemsize == 2 else 16)
    assert_close(cl.sum(x, 0), exact.sum(1), bound)
    assert_close(cl.mean(x), exact.mean(), bound)


def test_empty_matrices(engine):
    x = cl.zeros((0, 3))
    assert_same(cl.sum(x, 0), np.zeros(3, np.float32))
    assert_same(cl.mean(x), np.float32("nan"))
    assert (cl.any(x).item(), cl.all(x).item()) == (False, True)
    assert_same(cl.max(x, 1), np.zeros(0, np.float32))
    for kind in ("max", "min", "argmax", "argmin"):
        with raises(cl.ShapeError, kind, (0, 3)):
            getattr(cl, kind)(x, 0)


def test_bad_axes(engine):
    x = cl.ones((2, 3))
    for axis in (2, -3, (0, 0), (0, -2)):
        with raises(cl.ShapeError) as caught:
            cl.sum(x, axis)
        assert isinstance(caught.value, IndexError)
    for misuse in (lambda: cl.sum(x, 1.0), lambda: cl.sum(x, "0"), lambda: cl.argmax(x, (0, 1))):
        with raises(cl.ArgumentError, "axis"):
            misuse()
