"""cl.blas, which works in place."""

import numpy as np
import pytest

import cuelist as cl
from cuelist import blas
from tests.support.checks import FLOATS, assert_same, raises, whole_numbers


def rounded(values, dtype):
    return np.asarray(values).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_routine_in_each_type(engine, rng, dtype):
    shapes = [(33, 70), (70, 21), (33, 21), 70, 33]
    a, b, c, x, y = hosts = [whole_numbers(rng, shape, cl.float64) for shape in shapes]
    left, right, result, vector, total = (cl.asarray(host, dtype) for host in hosts)
    assert_same(blas.dot(vector, vector), rounded(x @ x, dtype))
    assert blas.gemv(2, left, vector, -0.5, total) is total
    assert_same(total, rounded(2 * a @ x - 0.5 * y, dtype))
    assert blas.gemm(0.5, left, right, 3, result) is result
    assert_same(result, rounded(0.5 * a @ b + 3 * c, dtype))
    assert blas.axpy(-3, left[0], vector) is vector
    assert_same(vector, rounded(x - 3 * a[0], dtype))


@pytest.mark.parametrize("length", [0, 1, 1025, 1_000_003])
def test_level_one_on_strided_vectors(engine, rng, length):
    values = whole_numbers(rng, (length, 2), largest=2)
    x, y = cl.asarray(values).T
    assert blas.dot(x, y).item() == values[:, 0] @ values[:, 1]
    blas.axpy(2, x, y)
    assert_same(y, 2 * values[:, 0] + values[:, 1])


def test_0d_scalars_change_between_replays_and_beta_zero_ignores_nan(engine, rng):
    a, b = whole_numbers(rng, (2, 19, 19))
    alpha, beta = cl.asarray(2.0), cl.asarray(0.0)
    c, plain = cl.full((19, 19), np.nan), cl.full(19, np.nan)
    plan = engine.capture(lambda: blas.gemm(alpha, a, b, beta, c))
    engine.submit(plan)
    assert_same(c, 2 * a @ b)
    alpha[...], beta[...] = -1, 3
    engine.submit(plan)
    assert_same(c, 5 * a @ b)
    assert_same(blas.gemv(1, a, b[0], 0, plain), a @ b[0])


def test_the_result_may_be_an_operand(engine, rng):
    a = whole_numbers(rng, (90, 90))
    c, y, shifted = cl.asarray(a), cl.asarray(a[0]), cl.asarray(a.ravel())
    assert_same(blas.gemv(1, c, y, 1, y), a @ a[0] + a[0])
    assert_same(blas.gemm(1, c, c.T, 2, c), a @ a.T + 2 * a)
    assert_same(blas.axpy(1, shifted[:-1], shifted[1:]), a.ravel()[:-1] + a.ravel()[1:])


def test_an_empty_sum_leaves_beta_times_c(engine):
    c = cl.ones((2, 3))
    assert_same(blas.gemm(1, c[:, :0], c[:0], 2, c), np.full((2, 3), 2, np.float32))


def test_refused_calls_change_nothing(engine):
    a, x, y = cl.ones((2, 3)), cl.ones(3), cl.ones(2)
    for misuse in (
        lambda: blas.dot(x, y),
        lambda: blas.dot(a, a),
        lambda: blas.axpy(1, x, y),
        lambda: blas.axpy(y, y, y),
        lambda: blas.gemv(1, a.T, x, 0, y),
        lambda: blas.gemm(1, a, x, 0, y),
    ):
        with raises(cl.ShapeError):
            misuse()
    for misuse in (
        lambda: blas.dot(x, x.astype(cl.float64)),
        lambda: blas.axpy(1, y, np.ones(2, np.float32)),
        lambda: blas.gemv(1, a, x, "0", y),
    ):
        with raises(cl.DTypeError):
            misuse()
    assert_same(y, [1, 1])
