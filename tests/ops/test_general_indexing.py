"""Masks, several index arrays and `add_at`, against NumPy."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_close, assert_same, raises, whole_numbers

pytestmark = pytest.mark.emulated(quick=True)


def random_index(rng, shape):
    """Arrays have one or two entries, so that they always broadcast."""
    index, axis = [], 0
    while axis < len(shape):
        extent, kind = shape[axis], rng.integers(8)
        if kind < 3:
            index.append(rng.integers(-extent, extent, [(2,), (1,), (3, 1)][kind]))
        elif kind == 3:
            covered = shape[axis : axis + rng.integers(1, 3)]
            index.append(rng.permutation(np.prod(covered)).reshape(covered) < 2)
            axis += len(covered) - 1
        elif kind == 4:
            index += [int(rng.integers(extent)), None][: rng.integers(1, 3)]
        else:
            index.append(slice(None, None, int(rng.choice([1, -1, 2]))))
        axis += 1
    return tuple(index)


@pytest.mark.emulated(False)
@pytest.mark.parametrize("seed", range(60))
def test_random_indices_read_write_and_add(engine, seed):
    rng = np.random.default_rng(seed)
    whole = whole_numbers(rng, (5, 4, 6, 3), largest=99)
    parent = cl.asarray(whole)
    a, x = (m.transpose(2, 0, 3, 1)[::-2, 1:] for m in (whole, parent))
    index = random_index(rng, a.shape)
    given = tuple([cl.asarray(i) if isinstance(i, np.ndarray) and seed % 4 else i for i in index])
    assert_same(x[given], a[index])
    values = whole_numbers(rng, a[index].shape, largest=99)
    for value in (values, 7):
        np.add.at(a, index, value)
        cl.add_at(x, given, value)
        assert_same(parent, whole)
        a[index] = x[given] = value
        assert_same(parent, whole)


def test_a_mask_fills_without_waiting(engine, rng):
    a = whole_numbers(rng, (4, 5, 3))
    x, row = cl.asarray(a), np.float32([7, 8, 9])

    def fill(m):
        m[m < 0] = -1
        m[m[..., 0] > 0] = row
        m[..., m[0, 0] < 8] = 5
        m[1, m[0, :, 2] > 3] = m[3, 4, 1]

    engine.submit(engine.capture(lambda: fill(x)))
    fill(a)
    assert_same(x, a)


def test_a_bad_index_among_several_is_an_error_and_writes_nothing(engine):
    x, rows, columns = cl.zeros((3, 4)), cl.asarray([0, 1, 2]), cl.asarray([4, 1, -5])
    for write in (x.__setitem__, lambda index, value: cl.add_at(x, index, value)):
        write((rows, columns), 1)
        with raises(cl.OutOfRangeError, "size 4"):
            engine.wait(engine.submit())
    assert_same(x, np.outer([0, 1, 0], [0, 2, 0, 0]), cl.float32)
    picked = x[rows, columns]
    for _ in range(2):
        with raises(cl.OutOfRangeError, "size 4"):
            picked.numpy()
    with raises(cl.OutOfRangeError, "size 3"):
        x[cl.asarray([2**64 - 1], cl.uint64)].numpy()
    with raises(cl.OutOfRangeError, "(4,)"):
        x[cl.ones(4, cl.bool)]


@pytest.mark.parametrize("dtype", [cl.float32, cl.float64, cl.int64, cl.int32, cl.int8], ids=str)
@pytest.mark.parametrize(
    ("shape", "count"), [((1,), 33), ((7,), 2000), ((70_000,), 999), ((9, 5), 300)]
)
def test_repeated_indices_add_up(engine, rng, dtype, shape, count):
    a, values = whole_numbers(rng, shape, dtype), whole_numbers(rng, (count, *shape[1:]), dtype)
    x, index = cl.asarray(a), rng.integers(-shape[0], shape[0], count)
    cl.add_at(x, cl.asarray(index), cl.asarray(values))
    np.add.at(a, index, values)
    assert_same(x, a)


@pytest.mark.emulated(False)
def test_float_additions_have_the_same_bits_on_every_run(engine):
    index, values, results = cl.randint(0, 50, 300_000) ** 2, cl.randn(300_000), []
    for _ in range(3):
        results.append(total := cl.zeros(2500))
        cl.add_at(total, index, values)
        assert_same(total, results[0].numpy())
    assert_close(total, np.bincount(index.numpy(), values.numpy(), 2500), 1e-6)


def test_values_and_indices_may_overlap_the_target(engine):
    x = cl.asarray([2, 2, 0, 1])
    cl.add_at(x, x, x[::-1])
    assert x.tolist() == [4, 4, 1, 1]


@pytest.mark.parametrize("dtype", [cl.float32, cl.float16, cl.int8], ids=str)
@pytest.mark.parametrize(("extent", "skipped"), [(5, 4), (400, 4), (40, 1)])
def test_rows_add_up_whether_or_not_they_are_aligned(engine, rng, dtype, extent, skipped):
    a, values = (rng.integers(-3, 4, (rows, 12)).astype(dtype) for rows in (extent, 301))
    x, index, columns = cl.asarray(a), rng.integers(extent, size=301), slice(skipped, skipped + 8)
    cl.add_at(x[:, columns], cl.asarray(index), cl.asarray(values)[:, :8])
    np.add.at(a[:, columns], index, values[:, :8])
    assert_same(x, a)
