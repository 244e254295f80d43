"""Linear algebra against NumPy, and against what defines each result."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

import cuelist as cl
from cuelist import linalg
from tests.support.checks import assert_close, assert_works, raises

BOUNDS = {cl.float32: 3e-5, cl.float64: 1e-12}
each_type = pytest.mark.parametrize("dtype", BOUNDS, ids=str)


def check_small_functions(rng, n, dtype):
    # The rows are shuffled, so that no solve gets by without pivoting.
    a = rng.permuted(np.arange(n))[:, None] == np.arange(n)
    a = (a * 3 + rng.normal(size=(2, 3, n, n)) / n**0.5).astype(dtype)
    b, wide = rng.normal(size=(3, n, 11)).astype(dtype), a.astype(np.float64)
    x, bound = cl.asarray(a), BOUNDS[dtype]
    assert_close(linalg.solve(x, cl.asarray(b)), np.linalg.solve(wide, b), bound)
    assert_close(linalg.solve(x.mT, b[0, :, 0]), np.linalg.solve(wide.mT, b[0, :, 0]), bound)
    assert_close(linalg.inv(x), np.linalg.inv(wide), bound)
    assert_close(linalg.det(x), np.linalg.det(wide), bound)
    for got, expected in zip(linalg.slogdet(x), np.linalg.slogdet(wide), strict=True):
        assert_close(got, expected, bound)
    gram = wide @ wide.mT
    lower = cl.asarray(np.where(np.tri(n), gram, np.nan), dtype)
    assert_close(linalg.cholesky(lower), np.linalg.cholesky(gram), bound)
    assert_close(linalg.cholesky(lower.mT, upper=True), np.linalg.cholesky(gram).mT, bound)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("n", "dtype"), [(1, cl.float32), (3, cl.float64), (8, cl.float32)], ids=str
)
def test_small_matrices(engine, rng, n, dtype):
    check_small_functions(rng, n, dtype)


@each_type
@pytest.mark.parametrize("n", [32, 33, 70])
def test_either_side_of_the_largest_small_matrix(engine, rng, n, dtype):
    check_small_functions(rng, n, dtype)


@pytest.mark.parametrize("n", [2, 40])
def test_singular_and_indefinite_matrices_raise_at_the_call(engine, n):
    x = cl.stack([cl.eye(n), cl.ones((n, n))])
    for function, fault in ((linalg.inv, "singular"), (linalg.cholesky, "not positive definite")):
        with pytest.raises(np.linalg.LinAlgError, match=f"{fault}: number 1") as caught:
            function(x)
        assert isinstance(caught.value, cl.Error)
    assert linalg.det(x).tolist() == [1, 0]
    assert [part.tolist() for part in linalg.slogdet(x)] == [[1, 0], [0, -np.inf]]
    assert_works(engine)


@pytest.mark.emulated
def test_in_a_plan_the_wait_raises(engine):
    x = cl.eye(2)
    plan = engine.capture(lambda: linalg.inv(x * 2))
    engine.submit(plan)
    assert plan.outputs.tolist() == [[0.5, 0], [0, 0.5]]
    x[1] = x[0]
    with pytest.raises(cl.LinAlgError, match="singular"):
        engine.wait(engine.submit(plan))
    with raises(cl.StateError, "a library's eigh"):
        engine.capture(lambda: linalg.eigh(cl.eye(33)))


@each_type
@pytest.mark.parametrize("shape", [(1, 1), (2, 7, 4), (3, 6), (90, 50), (2, 0, 3)], ids=str)
def test_decompositions(engine, rng, shape, dtype):
    a, bound = rng.normal(size=shape).astype(dtype), BOUNDS[dtype]
    x, k = cl.asarray(a), min(shape[-2:])

    def assert_orthonormal(columns):
        gram = columns.mT @ columns
        assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), bound)

    for full in (False, True):
        q, r = linalg.qr(x, "complete" if full else "reduced")
        u, s, vh = linalg.svd(x, full)
        assert q.shape == u.shape == np.linalg.svd(a, full).U.shape
        assert not np.tril(r.numpy(), -1).any()
        assert_close(q @ r, a, bound)
        assert_close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, bound)
        for columns in (q, u, vh.mT):
            assert_orthonormal(columns)
    assert_close(linalg.svdvals(x), np.linalg.svdvals(a), bound)
    values, vectors = linalg.eigh(cl.tril(gram := x @ x.mT))
    assert_close(vectors * values[..., None, :] @ vectors.mT, a @ a.mT, bound)
    assert_close(linalg.eigvalsh(gram), np.linalg.eigvalsh(a @ a.mT), bound)
    assert_close(linalg.pinv(x), np.linalg.pinv(a), bound)


@pytest.mark.parametrize("shape", [(9, 3), (3, 9)])
@pytest.mark.parametrize("is_deficient", [False, True])
def test_least_squares(engine, rng, shape, is_deficient):
    a, b = rng.normal(size=shape), rng.normal(size=shape[0])
    a[:, 0] = a[:, 1] if is_deficient else a[:, 0]
    for got, expected in zip(linalg.lstsq(cl.asarray(a), b), np.linalg.lstsq(a, b), strict=True):
        assert_close(got, expected, 1e-12)
    assert int(linalg.matrix_rank(cl.asarray(a))) == np.linalg.matrix_rank(a)


@pytest.mark.parametrize("order", [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf, 0, 3.5])
def test_norms(engine, rng, order):
    a = rng.normal(size=(3, 4, 5))
    for axis in [1] * (not isinstance(order, str)) + [(2, 0)] * (order not in (0, 3.5)):
        expected = np.linalg.norm(a, order, axis, keepdims=True)
        assert_close(linalg.norm(cl.asarray(a), order, axis, keepdims=True), expected, 1e-12)


def test_without_the_extra_the_error_names_it():
    source = "import sys; sys.modules['nvmath'] = None; import cuelist.ops.linalg.cusolver"
    ended = subprocess.run([sys.executable, "-c", source], capture_output=True, check=False)
    assert b"cuelist[linalg]" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize("bad", [np.inf, np.nan])
@pytest.mark.parametrize("solver", [linalg.pinv, lambda x: linalg.lstsq(x, cl.ones(3))[0]])
def test_a_matrix_that_is_not_finite_never_gives_a_finite_solution(engine, bad, solver):
    with suppress(cl.LinAlgError):  # whether the decomposition converges is up to its library
        assert not cl.isfinite(solver(cl.asarray([[1, 2], [3, bad], [5, 6]]))).all()
