"""Our own factorisations of complex matrices, and `eig`, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg

import cuelist as cl
from cuelist import linalg
from cuelist.engine.ir.launch import KernelCall
from cuelist.ops.linalg import lu
from tests.ops.test_factorisations import (
    BOUNDS,
    check_cholesky,
    check_lu,
    check_triangular,
    split_early,  # noqa: F401 (a fixture)
    well_conditioned,
)
from tests.support.checks import assert_close, raises
from tests.support.hard_matrices import normal
from tests.support.offline import TARGETS, assert_fits, launches_for

C64, C128 = cl.complex64, cl.complex128


@pytest.mark.emulated
@pytest.mark.parametrize(("n", "dtype"), [(3, C64), (17, C128), (67, C64)], ids=str)
def test_factors_and_solves(engine, rng, n, dtype):
    lower, factor = check_cholesky(rng, 2, n, dtype=dtype)
    assert not factor.diagonal(0, 1, 2).imag.any()
    assert np.array_equal(linalg.cholesky(lower + 5j * cl.eye(n)).numpy(), factor)
    assert np.array_equal(linalg.cholesky(lower.conj().mT, upper=True).numpy(), factor.conj().mT)
    a, b, bound = (
        well_conditioned(rng, 2, n, dtype=dtype),
        normal(rng, (n, 9), dtype),
        BOUNDS[dtype],
    )
    x, wide = cl.asarray(a), a.astype(C128)
    assert_close(linalg.solve(x, b), np.linalg.solve(wide, b), bound)
    assert_close(linalg.det(x / 3), np.linalg.det(wide / 3), 10 * bound)
    for got, expected in zip(linalg.slogdet(x), np.linalg.slogdet(a), strict=True):
        assert got.dtype == expected.dtype
        assert_close(got, expected, bound)
    for trans, matrix in enumerate([wide, wide.mT, wide.conj().mT]):
        got = linalg.lu_solve(linalg.lu_factor(x), b, trans)
        assert_close(got, np.linalg.solve(matrix, b), bound)
    expected = np.linalg.solve(factor.astype(C128) @ factor.conj().mT, b)
    for given in ((factor, True), (factor.conj().mT, False)):
        assert_close(linalg.cho_solve(given, b), expected, bound)


@pytest.mark.emulated
@pytest.mark.parametrize(("shape", "dtype"), [((75, 9), C64), ((35, 41), C128)], ids=str)
def test_lu_gives_the_pivots_of_lapack(engine, rng, shape, dtype):
    check_lu(rng, *shape, dtype=dtype)


@pytest.mark.emulated
def test_a_cluster_shares_a_tall_panel(engine, rng, monkeypatch):
    monkeypatch.setattr(lu, "MAX_ROWS_ALONE", 20)
    check_lu(rng, 43, 19, dtype=C128)


@pytest.mark.emulated
@pytest.mark.parametrize("options", [{"trans": "C"}, {"trans": "T", "unit_diagonal": True}])
def test_triangular_solves(engine, rng, options):
    check_triangular(rng, 40, 1, C64, **options)


@pytest.mark.emulated
@pytest.mark.usefixtures("split_early")
def test_large_updates_become_real_products(engine, rng):
    check_cholesky(rng, 2, 80, dtype=C64)
    check_triangular(rng, 80, 16, C64, lower=True, trans="T")
    a, b = well_conditioned(rng, 80, dtype=C64), normal(rng, (16, 80), C64)
    got = linalg.solve_triangular(cl.asarray(a + 4 * np.eye(80), C64), cl.asarray(b).T, lower=True)
    expected = scipy.linalg.solve_triangular(a + 4 * np.eye(80), b.T, lower=True)
    assert_close(got, expected, BOUNDS[C64])


@pytest.mark.emulated
@pytest.mark.parametrize("scale", [49, 3e-42j, 3e38 - 3e38j, 1e-30 + 1e30j])
def test_a_division_neither_overflows_nor_underflows(engine, scale):
    a = cl.asarray(np.eye(20) * scale, C64)
    assert_close(linalg.solve(a, a), np.eye(20), 1e-7)


@pytest.mark.emulated
@pytest.mark.parametrize("n", [3, 40])
def test_singular_and_indefinite_matrices_raise(engine, n):
    x = cl.stack([cl.eye(n, dtype=C64)] * 2)
    x[1, -1, -1] = 1j
    with raises(cl.LinAlgError, "not positive definite: number 1"):
        linalg.cholesky(x)
    x[1, -1, -1] = 0
    with raises(cl.LinAlgError, "singular: number 1"):
        linalg.solve(x, cl.ones((n, 9)))
    assert [part.tolist() for part in linalg.slogdet(x)] == [[1, 0], [0, -np.inf]]


@pytest.mark.emulated
def test_equal_rows_of_a_small_matrix_are_singular(engine, rng):
    a = normal(rng, (50, 3, 3), C64)
    a[:, 0, 0] = 5 + a[:, 0, 0]
    a[:, 1] = a[:, 0]
    assert not linalg.det(cl.asarray(a)).numpy().any()


@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
@pytest.mark.parametrize("n", [50, pytest.param(2100, marks=pytest.mark.gpu)])
def test_inverses_at_full_size(engine, rng, n, dtype):
    a, b = cl.asarray(well_conditioned(rng, n, dtype=dtype)), normal(rng, (n, 3), dtype)
    assert_close(a.numpy() @ (linalg.inv(a).numpy() @ b), b, BOUNDS[dtype])
    gram = a.numpy() @ a.numpy().conj().T
    factor = linalg.cholesky(cl.asarray(gram)).numpy()
    assert_close(factor @ (factor.conj().T @ b), gram @ b, BOUNDS[dtype])


def test_what_can_be_captured(engine, rng):
    a = well_conditioned(rng, 40, dtype=C64)
    x = cl.asarray(a)

    def body():
        factor = linalg.cholesky(x @ x.conj().T)
        return linalg.cho_solve((factor, True), x), linalg.inv(x).conj().T, linalg.det(x / 3)

    with engine.capture(body) as plan:
        engine.submit(plan)
        for got in plan.outputs[:2]:
            assert_close(got, np.linalg.inv(a).conj().T, BOUNDS[C64])
        assert_close(plan.outputs[2], np.linalg.det(a / 3), 10 * BOUNDS[C64])
    for name in ("eigh", "qr", "svd", "eig"):
        with raises(cl.StateError, f"a library's {name}"):
            engine.capture(lambda name=name: getattr(linalg, name)(x[:2, :2]))


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: str(target.shared_bytes))
@pytest.mark.parametrize("dtype", [cl.float64, C64, C128], ids=str)
def test_every_launch_fits_its_gpu(target, dtype):
    def factor(square, tall):
        solutions = linalg.solve(square, square), linalg.solve(square, square[0])
        return linalg.cholesky(square), solutions, linalg.lu_factor(tall), linalg.lu_factor(tall.T)

    for launch in launches_for(target, factor, ((513, 513), dtype), ((70001, 65), dtype)):
        if isinstance(launch.work, KernelCall):
            assert_fits(launch.work, target)


def test_the_type_of_eig_depends_on_the_eigenvalues(engine):
    real, rotation = [[1, 4], [1, 1]], [[0, -2], [2, 0]]
    for values, dtype, expected in [
        (real, cl.float32, cl.float32),
        (real, cl.float16, cl.float16),
        (real, C64, C64),
        ([real, rotation], cl.float16, C64),
        ([real, rotation], cl.float64, C128),
    ]:
        x = cl.asarray(values, dtype)
        found, vectors = linalg.eig(x)
        assert found.dtype == vectors.dtype == linalg.eigvals(x).dtype == expected
        assert_close(x @ vectors, (vectors * found[..., None, :]).numpy(), 2e-3)


def test_polyfit_takes_complex_points(engine, rng):
    x, y = normal(rng, 3000, C128), normal(rng, 3000, C128)
    assert_close(cl.polyfit(cl.asarray(x), cl.asarray(y), 3), np.polyfit(x, y, 3), 1e-12)


def test_a_complex_cutoff_is_refused(engine):
    with raises(cl.DTypeError, "takes real numbers"):
        linalg.pinv(cl.eye(2), 1j)


def test_the_standard_namespace_always_gives_complex_eigenvalues(engine):
    x = cl.asarray([[2.0, 0.0], [0.0, 3.0]])
    standard = x.__array_namespace__().linalg
    assert (cl.linalg.eigvals(x).dtype, standard.eigvals(x).dtype) == (cl.float32, cl.complex64)
    assert [part.dtype for part in standard.eig(x.astype(cl.float64))] == [cl.complex128] * 2
    assert standard.eigvals(x).tolist() == [2, 3]
