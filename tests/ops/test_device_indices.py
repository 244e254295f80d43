"""Reading and writing through integer matrices."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import INTEGERS, assert_same, assert_works, raises, whole_numbers

pytestmark = pytest.mark.emulated(quick=True)

TABLE = np.arange(40, dtype=np.float32).reshape(5, 8) + 1


@pytest.mark.parametrize(
    "indices", [3, -1, [2], [4, 0, -2], [1, 1, -4, 3, 1], [[0, 1], [1, 4]], []], ids=str
)
@pytest.mark.parametrize("place", [cl.asarray, np.asarray], ids=["device", "host"])
def test_rows_are_read_and_the_last_of_repeated_writes_wins(engine, indices, place):
    indices = np.array(indices, np.int64)
    x, expected = cl.asarray(TABLE), TABLE.copy()
    assert_same(x[place(indices)], expected[indices])
    values = -np.arange(indices.size * 8, dtype=np.float32).reshape(*indices.shape, 8)
    x[place(indices)] = expected[indices] = values
    assert_same(x, expected)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_each_type_of_index_with_numbers_rows_and_in_place_operators(engine, dtype):
    indices = np.array([4, 9, 0, 9, 4], dtype)
    x, expected = cl.asarray(TABLE), TABLE.copy()
    for matrix, chosen in ((x, cl.asarray(indices)[::2]), (expected, indices[::2])):
        matrix[chosen] += 100
        matrix[chosen, :3] = 7
        matrix[chosen, 6:] = matrix[1, :2]
    assert_same(x, expected)


def test_many_repeats_across_many_blocks(engine, rng):
    indices, values = rng.integers(-1000, 1000, 300_000), np.arange(300_000, dtype=np.float32)
    x, expected = cl.zeros(1000), np.zeros(1000, np.float32)
    chosen = cl.asarray(indices)
    x[chosen] = expected[indices] = values
    assert_same(x, expected)
    assert_same(x[chosen], expected[indices])


def test_a_write_may_overlap_its_values_and_its_indices(engine, rng):
    expected = rng.permutation(5000)
    x = cl.asarray(expected)
    x[x] = x[::-1]
    expected[expected.copy()] = expected[::-1].copy()
    assert_same(x, expected)
    x[...] = x[x]
    assert_same(x, expected[expected])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_take(engine, rng, axis):
    values, indices = whole_numbers(rng, (4, 5, 6), largest=99), np.array([[3, -1], [0, 0]])
    assert_same(cl.take(cl.asarray(values), cl.asarray(indices), axis), values.take(indices, axis))
    assert_same(cl.take(values, [1, 2], 0), values[1:3])


def test_indices_beside_slices_and_integers(engine, rng):
    values, indices = whole_numbers(rng, (4, 5, 6), largest=99), np.array([3, 0])
    x, chosen = cl.asarray(values), cl.asarray(indices)
    for pick in (lambda m, i: m[:, i], lambda m, i: m[1, :, i], lambda m, i: m[i, None, ::2, 1]):
        assert_same(pick(x, chosen), pick(values, indices))


def test_an_index_may_change_between_replays(engine):
    table, log, position = cl.asarray(TABLE), cl.zeros((5, 8)), cl.asarray(0)

    def step():
        log[position] = table[4 - position] * 2
        position.__iadd__(1)

    engine.submit(engine.capture(step), repeat=5)
    assert_same(log, TABLE[::-1] * 2)


@pytest.mark.parametrize("bad", [5, -6, 2**40, -(2**63)])
def test_a_bad_index_fails_its_read_skips_its_write_and_fails_the_wait(engine, bad):
    x, indices = cl.asarray(TABLE), cl.asarray([1, bad])
    rows = x[indices]
    with raises(cl.OutOfRangeError, bad, 5):
        engine.wait(engine.submit())
    with raises(cl.OutOfRangeError, bad, 5):
        rows.numpy()
    x[indices] = 0
    with raises(cl.OutOfRangeError, bad):
        x.numpy()
    assert_same(x, TABLE * np.float32([[1], [0], [1], [1], [1]]))


def test_the_error_belongs_to_its_own_submission(engine):
    x, position = cl.asarray(TABLE), cl.asarray(0)
    plan = engine.capture(lambda: x[position])
    events = []
    for value in (1, 9, 2):
        position[...] = value
        events.append(engine.submit(plan))
    events[2].wait()
    events[0].wait()
    for _ in range(2):
        with raises(cl.OutOfRangeError, 9):
            events[1].wait()
    engine.wait()
    assert_same(plan.outputs, TABLE[2])


def test_the_error_of_a_dropped_event_comes_from_the_next_wait(engine):
    x = cl.asarray(TABLE)
    x[cl.asarray(7)] = 0
    engine.submit()
    with raises(cl.OutOfRangeError, 7):
        engine.wait(engine.submit())
    assert_same(x, TABLE)
    assert_works(engine)
