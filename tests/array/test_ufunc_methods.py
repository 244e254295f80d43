"""What the differential table cannot show about `reduce`, `accumulate` and `at`."""

import pickle
import pydoc

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, raises, whole_numbers


@pytest.mark.emulated
def test_maxima_at_indices_are_captured_and_follow_their_operands(engine, rng):
    places, values, peaks = cl.zeros(5, cl.int64), cl.zeros(5), cl.zeros(3)
    plan = engine.capture(lambda: cl.maximum.at(peaks, places, values))
    expected = np.zeros(3, np.float32)
    for _ in range(2):
        places[:], values[:] = given = rng.integers(-3, 3, 5), whole_numbers(rng, 5, largest=99)
        engine.submit(plan)
        np.maximum.at(expected, *given)
        assert_same(peaks, expected)


def test_a_long_running_maximum(engine, rng):
    walk = np.cumsum(whole_numbers(rng, 10_001))
    walk[9_000] = np.nan
    assert_same(cl.maximum.accumulate(walk), np.maximum.accumulate(walk))


def test_values_are_compared_before_they_take_the_targets_type(engine):
    x = cl.asarray([5, 5], cl.uint8)
    cl.maximum.at(x, [0, 1], cl.asarray([-1, 9]))
    cl.subtract.at(x, [1, 1], 2)
    assert x.tolist() == [5, 5]


def test_a_bad_index_on_the_device_is_raised(engine):
    x = cl.zeros(2)
    cl.maximum.at(x, cl.asarray([1, 7]), 3.0)
    with raises(cl.OutOfRangeError, "7"):
        x.numpy()


def test_a_function_that_cannot_be_reordered_is_refused(engine):
    x = cl.ones(3)
    for method, arguments in (("reduce", ()), ("accumulate", ()), ("at", ([0], 2))):
        with raises(cl.ArgumentError, f"pow.{method}", "order", "numpy()"):
            getattr(cl.power, method)(x, *arguments)


def test_the_functions_keep_their_help_and_can_be_pickled():
    assert "return ``x + y``" in pydoc.render_doc(cl.add)
    assert "running totals" in pydoc.render_doc(cl.maximum.accumulate)
    assert pickle.loads(pickle.dumps(cl.add)) is cl.add


def test_both_orders_of_positional_arguments_are_understood(engine):
    x, out = cl.ones((2, 3)), cl.zeros(3)
    assert_same(cl.sum(x, 0, True, dtype=cl.int8), np.full((1, 3), 2, np.int8))
    assert_same(x.sum(0, cl.int8), np.full(3, 2, np.int8))
    assert cl.max(x, 0, True).shape == cl.argmax(x, 0, True).shape == (1, 3)
    assert cl.max(x, 0, out) is out and out.tolist() == [1, 1, 1]
    assert_same(cl.eye(2, 3, cl.int8, k=1), np.eye(2, 3, 1, np.int8))
    assert_same(cl.eye(2, 3, 1, cl.int8), np.eye(2, 3, 1, np.int8))
    assert_same(cl.eye(2, cl.int8), np.eye(2, dtype=np.int8))
    for twice in (lambda: x.sum(0, float, dtype=int), lambda: cl.eye(2, 2, 1, k=2)):
        with raises(cl.DTypeError, "once"):
            twice()
