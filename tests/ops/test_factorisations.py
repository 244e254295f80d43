"""Our own factorisations at any size: every path of their kernels, against SciPy."""

import numpy as np
import pytest
import scipy.linalg
from attrs import evolve

import cuelist as cl
from cuelist import linalg
from cuelist.ops.linalg import lu, triangular, update
from tests.support import hard_matrices
from tests.support.checks import assert_close, assert_works, raises
from tests.support.hard_matrices import double, normal

F32, F64 = cl.float32, cl.float64
BOUNDS = {F32: 2e-5, F64: 1e-13, cl.complex64: 2e-5, cl.complex128: 1e-13}


@pytest.fixture
def split_early(monkeypatch):
    """Small matrices take the paths of large ones: halves, strips and the general product."""
    monkeypatch.setattr(triangular, "CHOLESKY_LEAF_ELEMENTS", 0)
    monkeypatch.setattr(triangular, "SOLVE_LEAF_ELEMENTS", 0)
    monkeypatch.setattr(triangular, "NARROWEST_LEAF", 64)
    monkeypatch.setattr(triangular, "STRIP_COLUMNS", 16)
    monkeypatch.setattr(update, "MIN_DEPTH", 64)
    monkeypatch.setattr(update, "MIN_MULTIPLY_ADDS", 0)


def well_conditioned(rng, *shape, dtype):
    """Its rows are shuffled, so that no LU gets by without pivoting."""
    n = shape[-1]
    a = normal(rng, (*shape, n), double(dtype)) / n**0.5 + 3 * np.eye(n)
    return a[..., rng.permutation(n), :].astype(dtype)


def triangle(rng, *shape, dtype, lower):
    """What must not be read is NaN."""
    n = shape[-1]
    a = normal(rng, (*shape, n), double(dtype)) / n + np.diag(rng.uniform(1, 2, n))
    return np.where(np.tri(n) if lower else np.tri(n).T, a, np.nan).astype(dtype)


def check_cholesky(rng, *shape, dtype):
    root = well_conditioned(rng, *shape, dtype=double(dtype))
    gram = root @ root.conj().mT
    lower = cl.asarray(np.where(np.tri(shape[-1]), gram, np.nan), dtype)
    got = linalg.cholesky(lower).numpy()
    assert_close(got, np.linalg.cholesky(gram), BOUNDS[dtype])
    assert not np.triu(got, 1).any()
    return lower, got


def check_lu(rng, *shape, dtype):
    a = normal(rng, shape, dtype)
    factors, pivots = (x.numpy() for x in linalg.lu_factor(cl.asarray(a)))
    assert pivots.dtype == np.int32
    for matrix in np.ndindex(shape[:-2]):
        expected, expected_pivots = scipy.linalg.lu_factor(a[matrix].astype(double(dtype)))
        assert pivots[matrix].tolist() == expected_pivots.tolist()
        assert_close(factors[matrix], expected, 10 * BOUNDS[dtype])


def check_triangular(rng, n, columns, dtype, batch=(), **options):
    a = triangle(rng, *batch, n, dtype=dtype, lower=options.get("lower", False))
    if options.get("unit_diagonal"):
        a[..., range(n), range(n)] = np.nan
    b = normal(rng, (n, columns), dtype)
    got = linalg.solve_triangular(cl.asarray(a), cl.asarray(b), **options).numpy()
    for matrix in np.ndindex(batch):
        wide = np.nan_to_num(a[matrix]).astype(double(dtype))
        assert_close(got[matrix], scipy.linalg.solve_triangular(wide, b, **options), BOUNDS[dtype])


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 33), F32), ((150,), F32), ((2, 81), F64)], ids=str
)
def test_cholesky(engine, rng, shape, dtype):
    lower, factor = check_cholesky(rng, *shape, dtype=dtype)
    assert np.array_equal(linalg.cholesky(lower.mT, upper=True).numpy(), factor.mT)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1), F32),
        ((3, 5, 5), F32),
        ((2, 70, 70), F32),
        ((75, 9), F32),
        ((9, 75), F32),
        ((67, 67), F64),
    ],
    ids=str,
)
def test_lu_gives_the_factors_and_the_pivots_of_lapack(engine, rng, shape, dtype):
    check_lu(rng, *shape, dtype=dtype)


@pytest.mark.emulated
@pytest.mark.parametrize("form", ["cluster", "narrow", "spilled"])
def test_tall_panels_of_lu(engine, rng, monkeypatch, form):
    monkeypatch.setattr(lu, "MAX_ROWS_ALONE", 20 if form == "cluster" else 1000)
    if form != "cluster":
        monkeypatch.setattr(lu, "has_clusters", lambda target: False)
        room = 2000 if form == "narrow" else 0
        monkeypatch.setattr(
            lu, "STATIC_SHARED_BYTES", engine._runtime.device.target.shared_bytes - room
        )
    check_lu(rng, 2, 43, 19, dtype=F32)


@pytest.mark.emulated
def test_the_first_of_equal_pivots_wins(engine):
    a = scipy.linalg.hadamard(64).astype(np.float32)
    factors, pivots = linalg.lu_factor(cl.asarray(a))
    expected, expected_pivots = scipy.linalg.lu_factor(a)
    assert pivots.tolist() == expected_pivots.tolist()
    assert np.array_equal(factors.numpy(), expected)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("n", "columns", "dtype", "options"),
    [
        (1, 1, F32, {}),
        (20, 40, F32, {"lower": True, "batch": (2,)}),
        (131, 3, F32, {"batch": (2,)}),
        (131, 5, F32, {"lower": True, "trans": "T", "unit_diagonal": True}),
        (70, 70, F64, {"trans": 1}),
        (70, 1, F64, {"lower": True, "unit_diagonal": True}),
    ],
    ids=str,
)
def test_triangular_solves(engine, rng, n, columns, dtype, options):
    check_triangular(rng, n, columns, dtype, **options)


@pytest.mark.emulated
@pytest.mark.usefixtures("split_early")
def test_large_matrices_are_split_into_products(engine, rng):
    check_cholesky(rng, 96, dtype=F32)
    check_triangular(rng, 80, 16, F32)
    check_triangular(rng, 80, 16, F32, lower=True)


@pytest.mark.emulated
def test_a_gpu_with_little_shared_memory(engine, rng):
    device = engine._runtime.device
    device.target = evolve(device.target, shared_bytes=64 << 10)
    check_cholesky(rng, 70, dtype=F64)
    check_triangular(rng, 70, 33, F64)


@pytest.mark.emulated
@pytest.mark.parametrize("trans", [0, 1])
def test_solves_with_factors(engine, rng, trans):
    a, b = well_conditioned(rng, 2, 1, 66, dtype=F32), rng.normal(size=(2, 66, 2)).astype(F32)
    wide = (a.mT if trans else a).astype(np.float64)
    got = linalg.lu_solve(linalg.lu_factor(cl.asarray(a)), cl.asarray(b), trans)
    assert_close(got, np.linalg.solve(wide, b), BOUNDS[F32])
    gram, lower = wide[0, 0] @ wide[0, 0].T, bool(trans)
    factor, _ = scipy.linalg.cho_factor(gram, lower)  # its other triangle is not zero
    got = linalg.cho_solve((cl.asarray(factor, F32), lower), cl.asarray(b[0, :, 0]))
    assert_close(got, np.linalg.solve(gram, b[0, :, 0]), BOUNDS[F32])


def test_factors_pass_to_and_from_scipy(engine, rng):
    a, b = well_conditioned(rng, 40, dtype=F64), rng.normal(size=40)
    ours = [x.numpy() for x in linalg.lu_factor(cl.asarray(a))]
    assert_close(scipy.linalg.lu_solve(ours, b), np.linalg.solve(a, b), BOUNDS[F64])
    assert_close(linalg.lu_solve(scipy.linalg.lu_factor(a), b), np.linalg.solve(a, b), BOUNDS[F64])


@pytest.mark.emulated
@pytest.mark.parametrize("scale", [49.0, 3e-42, 3e38])
def test_a_division_is_exact_where_its_result_is(engine, scale):
    a = cl.asarray(np.eye(40, dtype=np.float32) * np.float32(scale))
    assert np.array_equal(linalg.solve_triangular(a, a).numpy(), np.eye(40))
    assert np.array_equal(linalg.solve(a, a[0]).numpy(), np.eye(40)[0])


@pytest.mark.emulated
@pytest.mark.parametrize(("n", "dtype"), [(9, F64), (23, F32), (32, F64)], ids=str)
def test_small_systems_with_many_right_hand_sides(engine, rng, n, dtype):
    a, b = well_conditioned(rng, 3, n, dtype=dtype), rng.normal(size=(3, 37, n)).astype(dtype)
    wide = a.astype(np.float64)
    assert_close(linalg.inv(cl.asarray(a).mT), np.linalg.inv(wide.mT), BOUNDS[dtype])
    got = linalg.solve(cl.asarray(a), cl.asarray(b).mT)
    assert_close(got, np.linalg.solve(wide, b.mT), BOUNDS[dtype])
    # Our kernels cancel equal rows exactly. LAPACK is sure to find only a row of zeros.
    a[2, 1] = 0 if engine._runtime.device.target.is_cpu else a[2, n - 2]
    with raises(cl.LinAlgError, "singular: number 2"):
        linalg.inv(cl.asarray(a))


@pytest.mark.emulated
def test_one_bad_matrix_of_a_batch_raises(engine):
    a = cl.stack([cl.eye(70), cl.eye(70)])
    a[1, 66, 66] = 0
    pivots = cl.broadcast_to(cl.arange(70), (2, 70))
    for call in (
        lambda: linalg.lu_factor(a),
        lambda: linalg.solve(a, cl.ones(70)),
        lambda: linalg.solve_triangular(a, cl.ones(70)),
        lambda: linalg.solve_triangular(a, cl.ones((70, 5)), lower=True),
        lambda: linalg.cho_solve((a, True), cl.ones(70)),
        lambda: linalg.lu_solve((a, pivots), cl.ones(70)),
    ):
        with raises(cl.LinAlgError, "singular: number 1"):
            call()
    for bad in (0, -1, np.nan):
        a[1, 66, 66] = bad
        with raises(cl.LinAlgError, "not positive definite: number 1"):
            linalg.cholesky(a)
    for bad in (-1, 3):
        with raises(cl.LinAlgError, "pivot is not the number of a row"):
            linalg.lu_solve((cl.eye(3), [0, bad, 2]), cl.ones(3))
    assert_works(engine)


def test_bad_arguments_name_their_cause(engine):
    a, b = cl.eye(3), cl.ones(3)
    for kind, words, call in [
        (cl.ArgumentError, "(factor, lower)", lambda: linalg.cho_solve(a, b)),
        (cl.ArgumentError, "(lu, piv)", lambda: linalg.lu_solve(a, b)),
        (cl.ArgumentError, "trans", lambda: linalg.solve_triangular(a, b, "t")),
        (cl.DTypeError, "integers", lambda: linalg.lu_solve((a, b), b)),
        (cl.ShapeError, "pivots of shape (3,)", lambda: linalg.lu_solve((a, [0, 1]), b)),
        (cl.ShapeError, "solve_triangular needs b", lambda: linalg.solve_triangular(a, b[:2])),
    ]:
        with raises(kind, words):
            call()


def test_they_work_in_a_capture_under_jit_and_in_a_loop(engine, rng):
    a = cl.asarray(well_conditioned(rng, 100, dtype=F32))
    b = cl.asarray(rng.normal(size=(100, 7)), F32)

    def step(x):
        factor = linalg.cholesky(a @ a.T)
        return linalg.solve(a, linalg.cho_solve((factor, True), x)) * 27

    with engine.capture(lambda: step(b)) as plan:
        for _ in range(3):
            a *= 1.01
            wide = a.numpy().astype(np.float64)
            operator = 27 * np.linalg.inv(wide) @ np.linalg.inv(wide @ wide.T)
            engine.submit(plan)
            assert_close(plan.outputs, operator @ b.numpy(), BOUNDS[F32])
    assert_close(cl.jit(step)(b), operator @ b.numpy(), BOUNDS[F32])
    start = cl.zeros((), cl.int32), b
    (_, looped), _ = cl.while_loop(
        lambda turn, x: turn < 2, lambda turn, x: (turn + 1, step(x)), start, max_steps=5
    )
    assert_close(looped, operator @ operator @ b.numpy(), BOUNDS[F32])


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(700, 40), (9, 300), (2500,), (6000,)], ids=str)
def test_every_run_gives_the_same_bits(shape):
    with cl.Engine("cuda", seed=1):
        a = cl.randn((*shape, shape[-1]))
        gram = a @ a.mT + shape[-1] * cl.eye(shape[-1])
        for call in (
            lambda: linalg.cholesky(gram),
            lambda: linalg.inv(a),
            lambda: linalg.solve(a, a[..., :1]),
        ):
            first = call()
            assert all(bool((call() == first).all()) for _ in range(5))


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("shape", "dtype", "spills"),
    [((1, 1), F32, False), ((2, 9, 5), F32, False), ((5, 12), F32, True), ((7, 7), F64, False)],
    ids=str,
)
def test_qr_and_svd_in_one_block(engine, rng, shape, dtype, spills):
    device = engine._runtime.device
    a, bound, count = rng.normal(size=shape).astype(dtype), BOUNDS[dtype], min(shape[-2:])
    x, target = cl.asarray(a), device.target
    if spills:
        device.target = evolve(target, shared_bytes=(1 << 10) + 300)
    results = [
        (linalg.qr(x, mode), linalg.svd(x, mode == "complete"), mode)
        for mode in ("reduced", "complete")
    ]
    assert_close(linalg.svdvals(x), np.linalg.svdvals(a), bound)
    for (q, r), svd, mode in results:
        for got, expected in zip((q, r), np.linalg.qr(a, mode), strict=True):
            assert_close(got, expected, bound)  # the signs are LAPACK's too
        u, s, vh = (part.numpy() for part in svd)
        assert_close(u[..., :count] * s[..., None, :] @ vh[..., :count, :], a, bound)
        for gram in (u.mT @ u, vh @ vh.mT):
            assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), bound)


@pytest.mark.emulated
def test_the_svd_of_deficient_and_extreme_matrices(engine, rng):
    plain = rng.normal(size=(9, 5))
    low_rank = plain[:, :2] @ plain[:2]
    a = np.stack(
        [0 * plain, np.ones((9, 5)), np.eye(9, 5), low_rank, plain * 1e37, plain * 1e-37]
    ).astype(F32)
    u, s, vh = (x.numpy().astype(np.float64) for x in linalg.svd(cl.asarray(a), False))
    q, r = (x.numpy().astype(np.float64) for x in linalg.qr(cl.asarray(a)))
    sizes = np.abs(a).max((1, 2), keepdims=True)
    for product in (u * s[:, None] @ vh, q @ r):
        assert (np.abs(product - a) <= 2e-6 * sizes).all()
    for gram in (u.mT @ u, vh @ vh.mT, q.mT @ q):
        assert np.abs(gram - np.eye(5)).max() < 2e-6
    for bad in (np.nan, np.inf):
        a[2, 3, 3] = bad
        with raises(cl.LinAlgError, "svd did not converge"):
            linalg.svd(cl.asarray(a))


@pytest.mark.emulated
@pytest.mark.parametrize(("n", "dtype"), [(1, F32), (7, F32), (18, F64)], ids=str)
def test_eigh_in_one_block(engine, rng, n, dtype):
    noise, bound = rng.normal(size=(n, n)), BOUNDS[dtype]
    kinds = noise + noise.T, 0 * noise, np.ones((n, n)), -np.eye(n), (noise + noise.T) * 1e36
    a = np.stack(kinds).astype(dtype)
    x = cl.asarray(np.where(np.tri(n), a, np.nan))
    values, vectors = (part.numpy().astype(np.float64) for part in linalg.eigh(x))
    assert_close(linalg.eigvalsh(x.mT[0], "U"), values[0], bound)
    for matrix, found, basis in zip(a.astype(np.float64), values, vectors, strict=True):
        assert_close(found, np.linalg.eigvalsh(matrix), bound)
        assert_close(basis * found @ basis.T, matrix, bound)
        assert_close(basis.T @ basis, np.eye(n), bound)
    tiny_block = np.array([[1, 0, 0], [0, 2e-12, 1e-12], [0, 1e-12, 2e-12]], dtype)
    assert np.allclose(linalg.eigvalsh(cl.asarray(tiny_block)).numpy(), [1e-12, 3e-12, 1], 1e-5, 0)
    x[2, -1, 0] = np.nan
    with raises(cl.LinAlgError, "eigh did not converge"):
        linalg.eigh(x)


def residuals(rng, kind, n, dtype, orthogonal_too):
    """For each function: our residual, and that of LAPACK in the same type."""
    a, gram = (
        hard_matrices.general(rng, kind, n, dtype),
        hard_matrices.definite(rng, kind, n, dtype),
    )
    lower = scipy.linalg.cholesky(gram, lower=True)
    b = (a / np.abs(a).max(0) @ normal(rng, (n, 40), double(dtype))).astype(dtype)
    c = (lower @ normal(rng, (n, 40), double(dtype))).astype(dtype)
    relative, normwise, one = (
        hard_matrices.relative_residual,
        hard_matrices.normwise_residual,
        np.eye(n, dtype=dtype),
    )

    def both(judge, name, *operands, **options):
        ours = getattr(linalg, name)(*map(cl.asarray, operands), **options)
        ours = [x.numpy() for x in ours] if isinstance(ours, tuple) else ours.numpy()
        if name == "solve":  # SciPy's would look for structure, and warn of the condition
            return judge(ours), judge(
                scipy.linalg.lu_solve(scipy.linalg.lu_factor(operands[0]), operands[1])
            )
        options |= {"cholesky": {"lower": True}, "eigh": {"driver": "evd"}}.get(name, {})
        return judge(ours), judge(getattr(scipy.linalg, name)(*operands, **options))

    found = {
        "cholesky": both(lambda x: relative(x, x.conj().T, gram), "cholesky", gram),
        "lu": both(lambda x: relative(*hard_matrices.lu_terms(a, *x)), "lu_factor", a),
        "solve": both(lambda x: relative(a, x, b), "solve", a, b),
        "triangular": both(
            lambda x: relative(lower, x, c), "solve_triangular", lower, c, lower=True
        ),
        "vectors": both(
            lambda x: relative(lower, x, c[:, :4]), "solve_triangular", lower, c[:, :4], lower=True
        ),
    }
    if kind not in ("graded", "badly scaled"):  # there it would be the luck of a few elements
        found["cholesky, normwise"] = both(
            lambda x: normwise(x, x.conj().T, gram), "cholesky", gram
        )
    if orthogonal_too:
        found["eigh"] = both(
            lambda x: normwise(x[1] * x[0], x[1].T, gram) + normwise(x[1].T, x[1], one),
            "eigh",
            gram,
        )
        found["qr"] = both(lambda x: normwise(*x, a) + normwise(x[0].T, x[0], one), "qr", a)
        found["svd"] = both(
            lambda x: (
                normwise(x[0] * x[1], x[2], a)
                + normwise(x[0].T, x[0], one)
                + normwise(x[2], x[2].T, one)
            ),
            "svd",
            a,
        )
    return found


@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
@pytest.mark.parametrize("kind", hard_matrices.KINDS)
@pytest.mark.parametrize(
    "n",
    [30, 90, pytest.param(300, marks=pytest.mark.gpu), pytest.param(1800, marks=pytest.mark.gpu)],
)
def test_residuals_are_within_twice_those_of_lapack(engine, rng, n, kind, dtype):
    if dtype.kind == "c" and n > 300:
        pytest.skip("The reference takes too long on the host.")
    orthogonal_too = n <= 90 and dtype.kind != "c"  # otherwise they are the library's
    for name, (ours, lapack) in residuals(rng, kind, n, dtype, orthogonal_too).items():
        assert ours <= 2 * lapack, name
