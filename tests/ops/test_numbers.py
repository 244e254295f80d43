"""Numbers and arguments at the edges of their types give the right value, or name the fault."""

import operator

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same

COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]


def test_float_as_a_type_is_float64(engine):
    x = cl.asarray(np.array([1e300]))
    for found in (x.astype(float), np.sum(x, dtype=float), cl.asarray([1e300], float)):
        assert (found.dtype, found.item()) == (cl.float64, 1e300)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("value", "other"),
    [
        (np.int64(1700000001), 1700000000.5),
        (np.int32(2**24 + 1), float(2**24)),
        (np.uint8(1), 1 - 1e-12),
        (np.int64(2**24 + 1), np.array([2**24], np.float32)),
        (np.int32(2049), np.array([2048], np.float16)),
    ],
    ids=repr,
)
def test_a_comparison_does_not_round_its_integers(engine, value, other):
    integers = np.array([value])
    x, y = cl.asarray(integers), other if isinstance(other, float) else cl.asarray(other)
    found = [[compare(x, y), compare(y, x)] for compare in COMPARISONS]
    for compare, (forwards, backwards) in zip(COMPARISONS, found, strict=True):
        assert_same(forwards, compare(integers, other))
        assert_same(backwards, compare(other, integers))


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("value", "function"),
    [
        (0.25, lambda x: x * 65536),
        (7000, lambda x: x / 70000),
        (60000, lambda x: 1e-9 * x),
        (60000, lambda x: 1e5 - x),
        (0.25, lambda x: operator.imul(x, 65536.0)),
    ],
)
def test_a_number_beyond_float16_is_used_before_it_is_rounded(engine, value, function):
    found = function(cl.asarray([value], cl.float16))
    assert found.dtype == cl.float16
    assert_same(found, function(np.array([value], np.float32)).astype(np.float16))


def test_infinity_in_float16_is_above_any_number(engine):
    assert (cl.asarray([np.inf, 1], cl.float16) > 70000).tolist() == [True, False]


@pytest.mark.parametrize("dtype", [cl.uint8, cl.int32, cl.int64], ids=str)
def test_clip_takes_bounds_beyond_its_type(engine, dtype):
    x = cl.asarray([0, 5, 200], dtype)
    assert_same(cl.clip(x, -(2**70), 9), np.array([0, 5, 9], dtype))
    assert_same(cl.clip(x, -1, 2**70), np.array([0, 5, 200], dtype))


@pytest.mark.parametrize("dtype", [cl.float64, np.float64, float, "float64"], ids=repr)
def test_a_type_is_not_read_as_keepdims(engine, dtype):
    with pytest.raises(cl.ArgumentError, match="dtype="):
        cl.sum(cl.ones((2, 2)), 0, dtype)


@pytest.mark.parametrize(
    "shape", [range(10**12), 10**400, (2, -(10**400))], ids=["range", "large", "negative"]
)
def test_a_vast_shape_is_refused_with_the_limit(engine, shape):
    with pytest.raises(cl.ArgumentError, match="at most"):
        cl.zeros(shape)


def test_too_many_steps_are_refused_with_the_limit(engine):
    with pytest.raises(cl.ArgumentError, match=r"2\*\*63 - 1"):
        cl.while_loop(cl.any, lambda x: (x,), (cl.ones(1),), max_steps=2**63)


def test_a_masked_array_is_not_shared(engine):
    with pytest.raises(cl.ArgumentError, match="mask"):
        cl.from_dlpack(np.ma.array([1.0, 2.0], mask=[True, False]))
