"""Numbers and arguments at the edges of their types give the right value, or name the fault."""

import bisect
import itertools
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
    assert_same(cl.sum(cl.ones((2, 2)), 0, dtype), np.full(2, 2.0))
    with pytest.raises(cl.ArgumentError, match="dtype="):
        cl.count_nonzero(cl.ones((2, 2)), 0, dtype)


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


LARGE = np.array([1700000000, 1700000001, 1700000002])


@pytest.mark.emulated
@pytest.mark.parametrize(
    "line",
    [
        "x < [1700000001.5], xp.less([1700000001.5], x), xp.greater(1700000000.5, 1700000000)",
        "xp.isin(x, 1700000001.0), xp.isin(x, [1700000001.0]), xp.isin(x.astype('uint8'), 257)",
        "xp.isclose(x, 1700000001.0, rtol=0), xp.isclose(x.astype('uint8'), -255)",
        "xp.searchsorted(x, [1700000000.5]), xp.searchsorted([1700000000.5, 1700000001.5], x)",
    ],
    ids=lambda line: line[:20],
)
def test_python_numbers_keep_their_digits_beside_integers(engine, line):
    found = eval(line, {"xp": cl, "x": cl.asarray(LARGE)})
    for got, expected in zip(found, eval(line, {"xp": np, "x": LARGE}), strict=True):
        assert_same(got, expected)


@pytest.mark.emulated
def test_searches_across_signs_are_exact(engine):
    signed, unsigned = [-5, -1, 0, 2**53, 2**53 + 1], [0, 2**53, 2**53 + 1, 2**64 - 1]
    pairs = [(signed, cl.asarray(signed)), (unsigned, cl.asarray(unsigned, cl.uint64))]
    for (table, x), (sought, y) in itertools.permutations(pairs):
        for side, search in ("left", bisect.bisect_left), ("right", bisect.bisect_right):
            assert cl.searchsorted(x, y, side).tolist() == [search(table, n) for n in sought]
        assert cl.isin(y, x).tolist() == [n in table for n in sought]


@pytest.mark.emulated
@pytest.mark.parametrize("dtype", [cl.int32, cl.uint64], ids=str)
def test_the_spread_of_large_integers_is_taken_before_they_are_rounded(engine, dtype):
    x = cl.asarray(LARGE, dtype)
    for found in cl.var(x, ddof=1), cl.std(x, ddof=1), cl.cov(x):
        assert_same(found, np.float32(1))


def test_a_number_beyond_float16_counts_in_products_and_searches(engine):
    x = cl.asarray([0.25, np.inf], cl.float16)
    assert cl.dot(x, 65536)[0].item() == cl.outer(x, 65536)[0, 0].item() == 16384
    assert cl.searchsorted(x, 70000.0, "right").item() == 1
    assert cl.isin(x, 70000.0).tolist() == cl.isclose(x, 70000.0).tolist() == [False, False]


def test_rounding_to_more_places_than_float32_has(engine):
    assert [cl.round(cl.asarray(1.5), places).item() for places in (-40, 40)] == [0, 1.5]


def test_nan_to_num_replaces_each_value_once(engine):
    x = cl.asarray([np.nan, np.inf, -np.inf])
    assert_same(cl.nan_to_num(x, nan=np.inf, posinf=-np.inf, neginf=np.nan), np.roll(x.numpy(), -1))
