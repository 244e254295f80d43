"""Making matrices, and what `asarray` accepts."""

import array

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import TYPES, assert_same, assert_works, raises, whole_numbers

pytestmark = pytest.mark.emulated(quick=True)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_filled_matrices_of_each_type(engine, dtype):
    like = cl.empty((3, 5), dtype)
    zeros = [cl.zeros((3, 5), dtype), cl.zeros_like(like)]
    ones = [cl.ones([3, 5], dtype=dtype, engine=engine), cl.ones_like(like)]
    sevens = [cl.full((3, 5), 7, dtype), cl.full_like(like, 7)]
    for value, matrices in ((0, zeros), (1, ones), (7, sevens)):
        for matrix in matrices:
            assert_same(matrix, np.full((3, 5), value).astype(dtype))
    assert (cl.empty_like(like).shape, cl.empty_like(like).dtype) == ((3, 5), dtype)


def test_default_types(engine):
    floats = [cl.zeros(1), cl.ones(1), cl.empty(1), cl.eye(1), cl.full(1, 2.0), cl.arange(2.0)]
    floats += [cl.asarray(1.5), cl.asarray([1, 2.5]), cl.asarray([]), cl.rand(1), cl.randn(1)]
    integers = [cl.full(1, 2), cl.arange(2), cl.asarray(2), cl.asarray([[2]]), cl.randint(0, 2, 1)]
    assert {matrix.dtype for matrix in floats} == {cl.float32}
    assert {matrix.dtype for matrix in integers} == {cl.int64}
    assert cl.full(1, True).dtype == cl.asarray([True]).dtype == cl.bool
    assert cl.zeros_like(floats[0], cl.int32).dtype == cl.int32


@pytest.mark.parametrize(
    "shape", [(), 0, 5, (2, 0, 3), np.int64(3), np.array([2, 3]), (2,) * 8], ids=str
)
def test_shapes(engine, shape):
    x, expected = cl.ones(shape), np.ones(shape, np.float32)
    assert (x.ndim, x.size) == (expected.ndim, expected.size)
    assert_same(x, expected)


def test_full_takes_a_matrix_or_a_row(engine):
    assert_same(cl.full((2, 2), cl.asarray(3.0)), np.full((2, 2), 3, np.float32))
    assert_same(cl.full((2, 2), [1, 2], cl.float32), np.float32([[1, 2], [1, 2]]))


@pytest.mark.parametrize("k", [2**31, 2**63 - 1, -(2**63), 2**64, -(2**70)])
def test_a_diagonal_may_lie_any_distance_past_the_edge(engine, k):
    ones, near = np.ones((3, 4), np.float32), 9 if k > 0 else -9
    assert_same(cl.eye(3, 4, k=k), 0 * ones)
    for name in ("tril", "triu", "diag", "diagonal", "trace"):
        assert_same(getattr(cl, name)(cl.asarray(ones), k), getattr(np, name)(ones, near))


def test_eye(engine):
    for n, m, k in ((1, None, 0), (70, None, 0), (3, 5, 1), (5, 3, -3), (2, 2, 5), (0, 3, 0)):
        assert_same(cl.eye(n, m, k=k), np.eye(n, m, k, np.float32))
    assert_same(cl.eye(2, cl.int32), np.eye(2, dtype=np.int32))


def test_arange(engine):
    for bounds in ((5,), (0,), (-3,), (2, 9), (9, -4, -3), (100_001,), (2**60, 2**60 + 3)):
        assert_same(cl.arange(*bounds), np.arange(*bounds))
    for bounds in ((0, 1, 0.1), (2.5,), (1, -1, -0.25)):
        assert_same(cl.arange(*bounds), np.arange(*bounds).astype(np.float32))
    assert_same(cl.arange(4, dtype=cl.float16), np.arange(4, dtype=np.float16))


def test_bad_requests_are_named(engine):
    with raises(cl.ShapeError, (2, -1)):
        cl.zeros((2, -1))
    with raises(cl.DTypeError, "3"):
        cl.zeros(2, 3)
    with raises(cl.DTypeError, "flaot32"):
        cl.ones(2, "flaot32")
    for misuse in (
        *[lambda shape=shape: cl.zeros(shape) for shape in (2.0, (2, 3.5), "3", None, (1,) * 33)],
        lambda: cl.zeros((0, 2**63)),
        lambda: cl.arange(0, 5, 0),
        lambda: cl.arange(float("inf")),
        lambda: cl.arange(300, dtype=cl.uint8),
        lambda: cl.full(2, float("nan"), cl.int32),
    ):
        with raises(cl.ArgumentError):
            misuse()
    assert_works(engine)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_arrays_keep_their_type(engine, rng, dtype):
    values = whole_numbers(rng, (3, 7), dtype)
    assert_same(cl.asarray(values), values)
    assert_same(cl.asarray(values[0, 0]), values[0, 0, ...])


@pytest.mark.parametrize("size", [1, 100, 16_384, 300_000, 5_000_001])
def test_asarray_is_a_snapshot_at_every_size(engine, size):
    sources = [np.full(size, value, np.float32) for value in (1, 2, 3)]
    total = cl.asarray(sources[0]) + sources[1]
    copied = cl.empty(size)
    copied[...] = sources[2]
    for source in sources:
        source[:] = -1
    engine.submit()
    assert (total.numpy() == 3).all() and (copied.numpy() == 3).all()


def test_array_of_a_matrix_is_a_snapshot_too(engine):
    x = cl.asarray([1.0])
    snapshot = cl.array(x)
    x += 1
    assert snapshot.item() == 1


def test_odd_sources_give_the_same_as_clean_ones(engine):
    clean = np.arange(6, dtype=np.float32).reshape(2, 3)
    frozen = clean.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"x" + clean.tobytes(), np.float32, offset=1).reshape(2, 3)
    for source in (
        *(np.asfortranarray(clean), clean[::-1].copy()[::-1], clean.astype(">f4"), frozen),
        *(unaligned, np.ma.array(clean), memoryview(clean), list(clean), clean.tolist()),
        ((0, 1.0, 2), range(3, 6)),
        [cl.asarray(row) for row in clean],
    ):
        assert_same(cl.asarray(source), clean)
    assert_same(cl.asarray(np.broadcast_to(clean[0], (2, 3))), clean[[0, 0]])
    assert_same(cl.asarray(array.array("f", [0, 1, 2])), clean[0])
    assert_same(cl.asarray(clean.astype(np.int16), cl.float32), clean)
    assert_same(cl.asarray([0.1], cl.float64), np.array([0.1]))
    assert_same(cl.asarray([10**30, 1], cl.float32), np.float32([1e30, 1]))
    assert_same(cl.asarray(clean.astype(object), cl.float32), clean)


def test_sources_that_hold_no_matrix_are_refused(engine):
    records, dates = np.zeros(2, "f4,f4"), np.array(["2020-01-01"], "M8[D]")
    for source in ("1.0", ["a"], None, [1, None], {1: 2}, iter([1]), records, dates, [10**30]):
        with raises(cl.DTypeError):
            cl.asarray(source)
    for source in ("1.0", [1, None], 1j, records, dates):
        with raises(cl.DTypeError):
            cl.asarray(source, cl.float32)
    with raises(cl.ShapeError, "length"):
        cl.asarray([[1, 2], [3]])
    for misuse in (
        lambda: cl.asarray(np.ma.array([1.0], mask=[True])),
        lambda: cl.asarray(np.zeros((1,) * 33)),
        lambda: cl.asarray([1, 256], cl.uint8),
        lambda: cl.asarray([float("nan")], cl.int64),
    ):
        with raises(cl.ArgumentError):
            misuse()
    assert_works(engine)
