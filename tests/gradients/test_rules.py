"""Rules and paths that the tables of test_every_function.py do not reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cuelist as cl
from cuelist.ops.linalg import orthogonal
from tests.support.checks import EPSILON, open_engine
from tests.support.derivatives import check_derivatives, loss_of, random_like
from tests.support.offline import H100, launches_for

windows = cl.lib.stride_tricks.sliding_window_view


def squares(x):
    return abs(x) ** 2


def with_flat(x):
    x.flat[::2] = 1
    return x.flat[1:]


def drawn(method, *others, **options):
    return lambda *x: getattr(cl.random.default_rng(3), method)(*others, *x, **options)


def by_svd(x, full=False):
    u, s, vh = cl.linalg.svd(x, full)
    count = s.shape[-1]
    return squares(u[..., :count]), s, u[..., :count] @ vh[..., :count, :]


def by_lu(a, b):
    factors = cl.linalg.lu_factor(a)
    return factors[0], [cl.linalg.lu_solve(factors, b, trans) for trans in range(3)]


def by_cholesky(a, b):
    factor = cl.linalg.cholesky(a + 9 * cl.eye(3))
    return cl.linalg.cho_solve((factor, True), b), cl.linalg.solve_triangular(factor, b, 2, True)


# The shapes of the operands follow the function. These take complex operands too.
ANY_TYPE = {
    "products": (lambda a, b: (a @ b, a[0].T @ a[1], (b.T @ a.mT)[:, ::2]), (2, 5, 3), (3, 4)),
    "batch shares A": (lambda a, b: a @ b, (4, 3), (2, 3, 5)),
    "long product": (lambda a, b: a @ b.real @ b.mT, (2, 20), (20, 2)),
    "long windows": (lambda x: windows(x, 18) * 2, (40,)),
    "gather by columns": (lambda x: x[cl.asarray([0, 1, 1]), :, cl.asarray([2, 0, 0])], (2, 2, 3)),
    "gather along": (lambda x: cl.take_along_axis(x, cl.asarray([[2], [0]]), axis=1), (2, 3)),
    "flat": (with_flat, (2, 3)),
    "real transforms": (lambda x: cl.fft.irfft2(cl.fft.rfft2(x.real) * x[:, :3], (3, 5)), (3, 4)),
    "lu": (by_lu, (2, 3, 3), (3, 2)),
    "lu tall": (lambda a: cl.linalg.lu_factor(a)[0], (5, 3)),
    "lu wide": (lambda a: cl.linalg.lu_factor(a)[0], (3, 5)),
    "cholesky": (by_cholesky, (3, 3), (3, 2)),
    "determinants": (lambda a: (cl.linalg.det(a), *cl.linalg.slogdet(a)), (2, 3, 3)),
    "eigh": (lambda a: [squares(x) for x in cl.linalg.eigh(a)], (2, 3, 3)),
    "eigvalsh": (lambda a: cl.linalg.eigvalsh(a, "U"), (3, 3)),
    "qr tall": (cl.linalg.qr, (4, 3)),
    "qr wide": (cl.linalg.qr, (2, 4)),
    "qr complete": (lambda a: cl.linalg.qr(a, "complete")[1], (4, 2)),
    "svd tall": (by_svd, (4, 2)),
    "svd wide": (lambda a: by_svd(a, full=True), (2, 2, 3)),
    "svdvals": (cl.linalg.svdvals, (3, 2)),
    "pinv": (lambda a: (cl.linalg.pinv(a), cl.linalg.pinv(a.T)), (4, 2)),
    "pinv with a cutoff": (lambda a: cl.linalg.pinv(a, 0.6), (2, 3, 4)),
    "checkpointed library": (cl.checkpoint(by_svd), (3, 2)),
}  # fmt: skip
REAL = {
    "floor_divide": (lambda x, y: x // y + 3 // x + x, (3,), (3,)),
    "astype": (lambda x: cl.astype(x, cl.complex128) * 1j, (3,)),
    "intersect1d": (lambda x: cl.intersect1d(x, x[:2]), (4,)),
    "linspace": (lambda x: cl.linspace(x[0], x[1], 4), (2,)),
    "histogram": (lambda x, w: cl.histogram(x, 3, weights=w, density=True), (9,), (9,)),
    "many taps": (lambda x, taps: cl.convolve(x, taps) / 9, (300,), (90,)),
    "interp": (lambda x, k, v: cl.interp(x * 2, cl.sort(k), v, left=v[1] * 2), (12,), (4,), (4,)),
    "normal": (lambda loc, scale: drawn("normal")(loc, abs(scale)), (3,), (2, 1)),
    "lognormal": (lambda mean, sigma: drawn("lognormal")(mean, abs(sigma)), (3,), (3,)),
    "laplace": (lambda loc, scale: drawn("laplace")(loc, abs(scale)), (3,), (3,)),
    "uniform": (lambda low, high: drawn("uniform")(low, high + 9), (3,), (3,)),
    "exponential": (lambda scale: drawn("exponential")(abs(scale)), (3,)),
    "gamma's scale": (lambda scale: drawn("gamma", 2.0)(abs(scale)), (3,)),
    "multivariate": (lambda m, a: drawn("multivariate_normal")(m, a @ a.T), (2,), (2, 3)),
    "choice": (lambda x: (drawn("choice", size=5)(x), drawn("permutation")(x)), (3,)),
    "trials": (lambda p: (drawn("binomial", 9)(cl.sigmoid(p)) * p), (3,)),
    "waits": (lambda p: drawn("geometric")(cl.sigmoid(p)) * p, (3,)),
    "counts": (lambda x: (drawn("poisson")(abs(x)) * x, drawn("shuffle")(x)), (3,)),
}  # fmt: skip
CASES = [(name, kind) for name in ANY_TYPE for kind in (float, complex)]
CASES += [(name, float) for name in REAL]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_against_differences(device, rng, name, kind):
    function, *shapes = (ANY_TYPE | REAL)[name]
    if device != "cpu":
        pytest.importorskip("nvmath")
    arrays = [random_like(rng, np.empty(shape, kind)) for shape in shapes]
    with open_engine(device, default_float=cl.float64):
        check_derivatives(function, *arrays, order=2 if device == "cpu" else 1)


@pytest.mark.parametrize("name", ["eigh", "qr tall", "svd tall"])
def test_real_matrices_that_go_to_the_library(engine, rng, name, monkeypatch):
    if engine.device != "cpu":
        pytest.importorskip("nvmath")
    monkeypatch.setattr(orthogonal, "MAX_EIGH_ORDER", 0)
    monkeypatch.setattr(orthogonal, "suits_one_block", lambda *_, **__: False)
    function, shape = ANY_TYPE[name]
    check_derivatives(function, rng.normal(size=shape), order=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True, "scale": 0.3},
        {"causal": True, "window": 2, "length": np.array([5, 2])},
        {"length": 4, "mask": "added"},
        {"causal": True, "mask": np.arange(15).reshape(3, 5) % 4 > 2},
    ],
    ids=" ".join,
)
def test_attention(engine, rng, options):
    def attend(q, k, v, bias):
        given = {name: bias if isinstance(x, str) else x for name, x in options.items()}
        return cl.attention(q, k, v, **given)

    shapes = (2, 4, 3, 4), (2, 2, 5, 4), (2, 5, 2), (4, 1, 5)
    arrays = [rng.normal(size=shape) for shape in shapes]
    check_derivatives(attend, *arrays, order=2 if engine.device == "cpu" else 1)


def test_the_gradient_of_a_gram_matrix_takes_one_product(rng):
    gradient = cl.grad(lambda x: ((x.T @ x) ** 2).sum())
    launches = launches_for(H100, gradient, ((4096, 256), cl.bfloat16))
    assert sum(launch.name.startswith("gemm_wgmma") for launch in launches) == 2
    x, weights = rng.normal(size=(2, 3, 3))
    with open_engine("cpu"):
        check_derivatives(lambda x: (x.T @ x, x @ x.T, x @ x), x)
        # Two arguments in the same memory each keep their own gradient.
        same = cl.asarray(x)
        of_a, of_b = cl.grad(lambda a, b: (a @ b.T * weights).sum(), (0, 1))(same, same)
        assert_allclose([of_a.numpy(), of_b.numpy()], [weights @ x, weights.T @ x])


def packed_attention(qkv):
    q, k, v = qkv.reshape(2, -1, 3, 2, qkv.shape[1] // 6).transpose(2, 0, 3, 1, 4)
    return cl.attention(q, k, v, causal=True)


@pytest.mark.parametrize(
    "attend",
    [
        cl.checkpoint(packed_attention),
        lambda x: cl.scan(lambda x, _: (x + packed_attention(x).sum() / 9, None), x, x[:2])[0],
        cl.checkpoint(cl.grad(lambda x: loss_of(packed_attention(x)))),
    ],
    ids=["checkpoint", "scan", "a gradient in a checkpoint"],
)
def test_attention_that_is_recorded_again(rng, attend):
    with open_engine("cpu"):
        check_derivatives(attend, rng.normal(size=(6, 12)))


@pytest.mark.parametrize(("dtype", "bound"), [(cl.float32, 1e-5), (cl.bfloat16, 3e-2)], ids=str)
def test_attention_of_packed_operands_in_narrow_types(engine, rng, dtype, bound):
    qkv = cl.asarray(rng.normal(size=(2 * 40, 6 * 64))).astype(dtype)
    weights = cl.asarray(rng.normal(size=(2, 2, 40, 64)))
    gradient = cl.grad(lambda x: (packed_attention(x) * weights).sum())
    found, exact = (gradient(x).astype(cl.float64).numpy() for x in (qkv, qkv.astype(cl.float64)))
    assert_allclose(found, exact, rtol=0, atol=bound * abs(exact).max())


def test_the_gradient_of_attention_takes_the_fused_kernels():
    gradient = cl.value_and_grad(lambda qkv: (packed_attention(qkv) ** 2).sum())
    names = [x.name for x in launches_for(H100, gradient, ((1024, 384), cl.bfloat16))]
    first = names.index("attention_backward_prepare")
    assert sum(name.startswith("attention") for name in names[:first]) == 1
    # One more pass joins the gradients of q, k and v.
    assert names[first + 1 : -1] == ["attention_backward_keys", "attention_backward_queries"]


def test_attention_ignores_what_lies_beyond_the_length(engine, rng):
    q, k, v = (rng.normal(size=(1, 4, 8)).astype(np.float32) for _ in range(3))
    gradient = cl.grad(lambda x, length: loss_of(cl.attention(*x, length=length)))
    expected = gradient([q, k, v], 2)
    k[:, 2:] = v[:, 2:] = np.nan
    for ours, theirs in zip(gradient([q, k, v], cl.asarray(2)), expected, strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)


@pytest.mark.emulated
@pytest.mark.parametrize("dtype", [cl.float32, cl.bfloat16], ids=str)
def test_a_layer_in_narrow_types(engine, rng, dtype):
    def loss(arrays):
        table, weight, bias, gain = arrays
        x = cl.layer_norm(table[cl.asarray([3, 1, 3, 0])], gain, bias)
        hidden = cl.linear(x[1:] + x[:-1], weight, bias, activation="gelu")
        return cl.log_softmax(hidden)[:, 0].astype(cl.float32).mean() + abs(hidden).max()

    arrays = [cl.asarray(rng.normal(size=shape) / 2, dtype) for shape in ((5, 8), (8, 8), 8, 8)]
    with cl.Engine("cpu"):
        exact = [x.numpy() for x in cl.grad(loss)([x.numpy().astype(float) for x in arrays])]
    for ours, theirs in zip(cl.grad(loss)(arrays), exact, strict=True):
        assert ours.dtype == dtype
        bound = 16 * EPSILON[dtype] * abs(theirs).max()
        assert_allclose(ours.numpy().astype(float), theirs, atol=bound, rtol=0)


def test_vectors_of_equal_values_give_nan_and_not_a_wrong_number(engine):
    def logarithm(a):
        values, vectors = cl.linalg.eigh(a)
        return ((vectors * cl.log(values)) @ vectors.T).sum()

    assert np.isnan(cl.grad(logarithm)(cl.eye(2)).numpy()[1, 0])


def test_sinc_curves_at_zero(engine):
    assert float(cl.grad(cl.grad(cl.sinc))(0.0)) == pytest.approx(-(np.pi**2) / 3)
