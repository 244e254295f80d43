"""Element types, conversion and promotion."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import FLOATS, INTEGERS, TYPES, assert_same, raises


def promoted(left, right):
    floats = {dtype for dtype in (left, right) if dtype in FLOATS}
    if floats == {cl.float16, cl.bfloat16}:
        return cl.float32
    return max(floats, key=lambda t: t.itemsize) if floats else np.promote_types(left, right)


@pytest.mark.parametrize("left", TYPES, ids=str)
def test_two_matrices_promote(engine, left):
    a, b = np.array([0, 1, 5, 9]).astype(left), np.array([3, 0, 2, 100])
    x = cl.asarray(a)
    sums = [x + cl.asarray(b.astype(right)) for right in TYPES]
    for right, got in zip(TYPES, sums, strict=True):
        dtype = promoted(left, right)
        assert_same(got, a.astype(dtype) + b.astype(right).astype(dtype))
        y = cl.empty(4, right)
        assert (x / y).dtype == (dtype if dtype in FLOATS else cl.float32)
        assert cl.where(x, x, y).dtype == cl.concat([x, y]).dtype == dtype
        assert (x < y).dtype == cl.bool


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_result_types(engine, dtype):
    x = cl.empty(3, dtype)
    as_float = dtype if dtype in FLOATS else cl.float32
    assert (x * True).dtype == cl.max(x).dtype == dtype
    assert (x + 2).dtype == (2 * x).dtype == (cl.int64 if dtype == cl.bool else dtype)
    for result in (x + 2.5, x / 2, x * np.sqrt(2), cl.exp(x), cl.mean(x), cl.softmax(x)):
        assert result.dtype == as_float
    assert cl.sum(x).dtype == np.ones(1, dtype).sum().dtype
    assert cl.argmax(x).dtype == cl.argmin(x).dtype == cl.int64
    assert cl.any(x).dtype == cl.all(x).dtype == cl.bool


@pytest.mark.parametrize("source", TYPES, ids=str)
def test_astype_between_all_types(engine, source):
    values = np.array([0, 1, 2.5, 3.75, 0.25, 100, 127]).astype(source)
    x = cl.asarray(values)
    for got in [x.astype(dtype) for dtype in TYPES]:
        assert_same(got, values.astype(np.float64).astype(got.dtype))


def test_conversion_rounds_to_even_truncates_and_wraps(engine):
    floats = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, -2.9, 7e4], np.float32)
    special = np.array([np.nan, -np.inf, -0.0, 1e-45, 3.4e38], np.float32)
    wide = np.array([256, -1, 2**31, 2**40 + 5, 2**24 + 1])
    with np.errstate(over="ignore"):
        for values, targets in (
            (floats, [cl.bfloat16, cl.float16, cl.int32, cl.int64]),
            (special, [cl.bfloat16, cl.float16, cl.float64, cl.bool]),
            (wide, [cl.uint8, cl.int32, cl.float32, cl.float64, cl.bool]),
        ):
            x = cl.asarray(values)
            for got in [x.astype(dtype) for dtype in targets]:
                assert_same(got, values.astype(got.dtype))


@pytest.mark.parametrize("dtype", [cl.float16, cl.bfloat16], ids=str)
def test_fused_16_bit_work_rounds_after_each_operation(engine, dtype):
    x = cl.asarray(np.array([1, 3], dtype))
    assert_same((x + 8192) - 8192, np.zeros(2, dtype))


def test_python_numbers_keep_their_digits(engine):
    wide = cl.asarray(np.zeros(2))
    assert_same(wide + 0.1, np.array([0.1, 0.1]))
    assert_same(wide - [-0.1, -0.2], np.array([0.1, 0.2]))
    assert_same(cl.add([0.1, 0.2], wide), np.array([0.1, 0.2]))
    assert_same(cl.concat([wide, [0.1]]), np.array([0, 0, 0.1]))
    assert_same(cl.asarray([1]) + 2**62, np.array([2**62 + 1]))
    assert_same(cl.ones(1, cl.float16) * 1e6, np.array([np.inf], np.float16))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_number_that_does_not_fit_is_refused_but_can_be_compared(engine, dtype):
    values, beyond = np.array([0, np.iinfo(dtype).max], dtype), np.iinfo(dtype).max + 1
    x = cl.asarray(values)
    for misuse in (
        lambda: x + beyond,
        lambda: x.__setitem__(0, beyond),
        lambda: cl.full(1, beyond, dtype),
    ):
        with raises(cl.ArgumentError, beyond, dtype):
            misuse()
    results = [x < beyond, x == beyond, x > -1, cl.less_equal(-(2**70), x), x != 2**70]
    assert [r.tolist() for r in results] == [[v, v] for v in (True, False, True, True, True)]
    assert_same(x, values)


def test_in_place_results_keep_the_targets_type(engine):
    x = cl.asarray(np.ones(2, np.float16))
    x += cl.asarray(np.array([0.5, 2.0]))
    assert_same(x, np.array([1.5, 3], np.float16))


def test_types_may_be_spelt_as_in_numpy(engine):
    spellings = ["float16", np.float64, "bfloat16", "i4", int, bool, float, ">f4"]
    assert [cl.empty(1, spelling).dtype.name for spelling in spellings] == [
        *("float16", "float64", "bfloat16", "int32", "int64", "bool", "float64", "float32")
    ]


@pytest.mark.parametrize("name", ["float8_e4m3fn", "int4"])
def test_an_unsupported_type_is_named(engine, name):
    for misuse in (
        lambda: cl.zeros(1, name),
        lambda: cl.asarray(np.zeros(1, name)),
        lambda: cl.empty(1).astype(name),
    ):
        with raises(cl.DTypeError, name):
            misuse()
