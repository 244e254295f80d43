"""Each line is run with NumPy and with cuelist, as `xp`."""

import math

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import INTEGERS, assert_close, assert_same, open_engine, raises

LINES = """
xp.roll(x, (1, -7), (0, 1)), xp.roll(x, 5), xp.flip(x, 1), xp.tile(v, (2, 1, 2))
xp.repeat(x, 2, 1), xp.repeat(x, [1, 0, 2, 3], 0), xp.repeat(v, n[:6] % 3), x.repeat(2)
xp.pad(x, 2), xp.pad(x, ((1, 0), (0, 3)), constant_values=(7, 8)), xp.pad(n, (2, 1), "edge")
xp.pad(x, 9, "reflect"), xp.pad(x, 9, "symmetric"), xp.pad(x, 9, "wrap")
*xp.split(x, 3, 1), *xp.split(v, [1, 4, 9]), xp.hstack([v, v]), xp.vstack([x, v])
*xp.meshgrid(v, v[:2], v[:3]), *xp.meshgrid(v, v[:2], indexing="ij")
xp.diag(v, -2), xp.diag(x, 1), xp.trace(x, 1), x.diagonal(-1), xp.tril(x, 1), xp.triu(x)
xp.moveaxis(t, 0, -1), xp.swapaxes(t, 0, 2), xp.expand_dims(x, (0, 3)), t[:1].squeeze(), t.flatten()
xp.linspace(0, 1, 7), xp.linspace(2, -3, 4, endpoint=False), xp.linspace(-5, 9, 5, dtype=xp.int64)
x.std(), x.var(0, ddof=1), xp.std(t, (0, 2), keepdims=True), n.std(), x.prod(1), n[:5].prod()
xp.median(x), xp.median(t, (0, 2)), xp.median(nan, 1), xp.median(n, keepdims=True)
xp.quantile(x, [0, 0.3, 1], 1), xp.quantile(t, 0.8, (1, 2), keepdims=True), xp.quantile(nan, 0.1, 0)
xp.cov(x), xp.cov(x, rowvar=False, ddof=0), xp.cov(v, v * v), xp.cov(v)
xp.bincount(n), xp.bincount(n, n * 0.5, 40), xp.bincount(n[:0], minlength=2)
*xp.histogram(t), *xp.histogram(n, 9, (0, 9)), *xp.histogram(nan, 4, (-1, 1), density=True)
*xp.histogram(x, [-1, 0, 0.5, 2], weights=x * x), *xp.histogram(v * 0, 3), *xp.histogram(v[:0], 2)
*xp.histogram(xp.linspace(0, 1, 31), 30), *xp.histogram(xp.arange(101) * 0.01, 10)
*xp.unique(n, True, True, True), *xp.unique(nan, return_counts=True), *xp.unique_all(n % 4)[::3]
xp.isin(n, [1, 5, 99]), xp.isin(nan, nan[0]), xp.isin(n, n[:0], invert=True), xp.flatnonzero(n % 2)
xp.diff(x, 2), xp.diff(x, axis=0, prepend=0), xp.diff(x > 0), x.cumsum(), xp.cumprod(x, 0)
xp.take_along_axis(x, xp.argsort(x, 0), 0), xp.take_along_axis(x, n[None, :9] % 6, 1)
xp.isclose(nan, nan + 1e-9), xp.isclose(nan, nan, equal_nan=True), xp.allclose(n, n + 1)
xp.nan_to_num(nan), xp.round(x, 2), xp.round(n * 37, -1), x.clip(-0.5, 0.5), xp.power(x, 2)
xp.dot(x, v), xp.dot(v, v), xp.dot(t, t.mT), x.dot(2), xp.outer(v, x), xp.vecdot(x, v)
xp.tensordot(t, x), xp.tensordot(t, t, ([0, 2], [0, 2])), xp.cross(x[:, :3], v[3:])
n.reshape(5, 4) @ n.reshape(4, 5), n[:6] @ x.T, (x > 0) @ (x.T > 1), xp.count_nonzero(x > 0, 0)
xp.einsum("ij,kj", x, x), xp.einsum("bij,bkj->kbi", t, t), xp.einsum("ii->i", x[:, :4])
xp.einsum("...j,j", t, v), xp.einsum("bij,ij,j->b", t, x, v), xp.einsum("ij,ij->ji", x, x[:1])
xp.einsum("iji", t[:, :, :3]), xp.einsum("i,j", n, n), xp.einsum("i...->...", t)
xp.linalg.matrix_power(x[:, :4], 5), xp.linalg.matrix_power(x[:, :4], -2)
*xp.where(x > 0), xp.argsort(n, kind="stable"), xp.sort(x, 0, "mergesort"), x.take([7, 1]), x.conj()
xp.clip(x, a_min=0, a_max=None), xp.clip(x, -1, 1, out=x * 0), x.clip(max=0, out=x * 0)
xp.arange(n.max()), xp.linspace(x.min(), x.max(), 5, False), xp.array(v, ndmin=3, copy=True)
*map(xp.asarray, xp.linspace(1, 2, 5, retstep=True) + xp.linspace(1, 2, 1, retstep=True))
*xp.meshgrid(v, v[:2], v[:3], sparse=True), *xp.meshgrid(v, v[:2], indexing="ij", sparse=True)
xp.linalg.svd(x, compute_uv=False), xp.linalg.pinv(x, 0.6), xp.linalg.matrix_rank(t, tol=2)
xp.linalg.eigvalsh(x[:, :4], "U"), xp.linalg.eigh(x[:, :4], UPLO="U")[0]
""".strip().splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:40])
def test_with_float64_as_the_default_results_equal_numpys(device, rng, line):
    arrays = {"x": (4, 6), "t": (3, 4, 6), "v": 6}
    arrays = {name: rng.normal(size=shape) for name, shape in arrays.items()}
    arrays |= {
        "n": rng.integers(12, size=20),
        "nan": np.where(arrays["x"] > 1, np.nan, arrays["x"]),
    }
    expected = eval(f"[{line}]", {"xp": np} | arrays)
    with open_engine(device, default_float=cl.float64):
        results = eval(
            f"[{line}]", {"xp": cl} | {name: cl.asarray(a) for name, a in arrays.items()}
        )
        for number, (got, wanted) in enumerate(zip(results, expected, strict=True)):
            assert (got.shape, got.dtype) == (np.shape(wanted), np.asarray(wanted).dtype), number
            np.testing.assert_allclose(got.numpy(), wanted, 1e-11, 1e-14, err_msg=str(number))


def test_the_default_float_reaches_everything(device):
    with open_engine(device, default_float=cl.float64):
        n = cl.arange(3)
        made = [
            cl.zeros(1),
            cl.eye(1),
            cl.rand(1),
            cl.asarray([0.1]),
            cl.full(1, 0.1),
            cl.arange(0.5),
        ]
        for x in [*made, n / 2, n * 0.1, cl.exp(n), n.mean(), cl.softmax(n), cl.where(n, 0.1, 2)]:
            assert x.dtype == cl.float64
        assert (cl.ones(1, cl.float32) * 0.1).dtype == cl.float32


@pytest.mark.parametrize("left", INTEGERS, ids=str)
def test_integers_promote_and_compare_as_in_numpy(engine, left):
    for right in INTEGERS:
        a, b = (
            np.array([i.min, i.max, i.max - 1, 1], i.dtype) for i in map(np.iinfo, (left, right))
        )
        x, y = cl.asarray(a)[:, None], cl.asarray(b)
        assert_same(x + y, a[:, None] + b)
        assert_same(x < y, a[:, None] < b)
    for number in (-1, 200, 2**63 - 1, 2**64 - 2, 2**70):
        assert_same(x >= number, a[:, None] >= number)
    assert_same(x.max(), a.max())
    assert_same(x.argmin(), a.argmin())


@pytest.mark.emulated
def test_functions_for_models(engine):
    a = np.float32([[-30, -3, -0.0, 0.5, 1000], [-np.inf] * 5])
    x, erfc = cl.asarray(a), np.vectorize(math.erfc)
    assert_close(cl.erf(x), 1 - erfc(a), 2e-7)
    assert_close(cl.gelu(x[0, :4], "none"), a[0, :4] * erfc(a[0, :4] / -(2**0.5)) / 2, 3e-7)
    halves = cl.linspace(-4, 9, 3001, dtype=cl.float16)
    wide = halves.numpy().astype(np.float64)
    exact = wide * erfc(wide / -(2**0.5)) / 2
    np.testing.assert_allclose(cl.gelu(halves, "none").numpy(), exact, 2**-11 + 6e-5)
    assert cl.rsqrt(cl.asarray([4.0, -0.0])).tolist() == [0.5, -np.inf]
    assert cl.logsumexp(x, 1).tolist() == [1000, -np.inf]
    assert_close(cl.log_softmax(x[0]), a[0] - 1000, 1e-7)


def test_numpys_own_functions_still_give_what_they_gave(engine):
    x = cl.asarray([[3.0, 1.0]])
    names = "exp std var prod cumsum cumprod squeeze argsort round ravel sort diagonal trace median"
    results = [getattr(np, name)(x) for name in names.split()]
    results += [np.clip(x, 0, 2), np.repeat(x, 2), np.swapaxes(x, 0, 1), np.nonzero(x)[0]]
    results += [np.searchsorted(x[0], 1), np.dot(x, x.T), np.concatenate([x, x]), np.std(a=x)]
    results += [np.take(x, [1]), np.take(x, cl.asarray(1), 1), np.conj(x)]
    assert all(isinstance(result, np.ndarray | np.generic) for result in results)
    assert all(isinstance(f(x), cl.Matrix) for f in (np.sum, np.mean, np.transpose, np.argmax))


def test_an_argument_is_not_taken_under_both_of_its_names(engine):
    x = cl.eye(2)
    with raises(cl.ArgumentError, "min and a_min"):
        cl.clip(x, 0, a_min=1)
    with raises(cl.ArgumentError, "rcond and rtol"):
        cl.linalg.pinv(x, 0.1, rtol=0.1)
    with raises(cl.ArgumentError, "tol or rtol"):
        cl.linalg.matrix_rank(x, 0.1, rtol=0.1)
