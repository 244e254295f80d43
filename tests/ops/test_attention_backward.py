"""Attention's log-sum-exp and its backward pass, against a float64 formula."""

import re

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from cuelist.ops.attention import composed as composing
from cuelist.ops.attention import meaning
from tests.support import attention
from tests.support.attention_backward import backward, composed, forward, reference
from tests.support.checks import open_engine
from tests.support.offline import A100, H100, launches_on

F64, F32, F16, BF16 = cl.float64, cl.float32, cl.float16, cl.bfloat16
BOUNDS = {F64: 1e-13, F32: 2e-6, F16: 2e-3, BF16: 1.5e-2}
QUERIES, KEYS = 70, 150  # both reach past a tile


def on_each_form(emulated, only_on_gpu=()):
    """Runs a test on the CPU, in the composed form, and on the kernels for these types."""
    cases = [("fused", "cpu", F32), ("composed", "cpu", F32)]
    cases += [("fused", "emulator", dtype) for dtype in emulated]
    cases += [("fused", "cuda", dtype) for dtype in (*emulated, *only_on_gpu)]
    marks = {"cuda": pytest.mark.gpu}
    params = [
        pytest.param(*case, id=" ".join(map(str, case)), marks=marks.get(case[1], ()))
        for case in cases
    ]
    return pytest.mark.parametrize(("form", "device", "dtype"), params)


@pytest.fixture
def engine(device, monkeypatch):
    for module, name in ((meaning, "HOST_SCORES"), (composing, "CHUNK_SCORES")):
        monkeypatch.setattr(module, name, 8000)  # so that there are several chunks
    with open_engine(device, seed=7) as opened:
        yield opened


def operands(dtype, batch=1, heads=1, key_heads=1, dims=(32, 32), tokens=(QUERIES, KEYS)):
    """q, k, v and the result's gradient."""
    rng, (queries, keys) = np.random.default_rng(3), tokens
    shapes = [(heads, queries, dims[0]), *[(key_heads, keys, dim) for dim in dims]]
    shapes.append((heads, queries, dims[1]))
    return [rng.standard_normal((batch, *shape)).astype(dtype) for shape in shapes]


def assert_agrees(got, expected, bound):
    """The same elements are finite, and those are close."""
    got, is_finite = np.asarray(got).astype(np.float64), np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(got), is_finite)
    error = np.abs(got[is_finite] - expected[is_finite]).max(initial=0)
    assert error <= bound * np.abs(expected[is_finite]).max(initial=0)


def check(form, *given, bound=None, precision="fp32", **options):
    """The forward results come from the reference, which saves compiling the forward kernels."""
    expected = reference(*given, **options)
    q, k, v, gradient = map(cl.asarray, given)
    options = {name: cl.asarray(x) if np.ndim(x) else x for name, x in options.items()}
    if form == "composed":
        got = composed(q, k, v, gradient, precision=precision, **options)
    else:
        result = cl.asarray(expected.result.astype(q.dtype))
        log_sum_exp = cl.asarray(expected.log_sum_exp.astype(F64 if q.dtype == F64 else F32))
        got = backward(q, k, v, result, log_sum_exp, gradient, precision=precision, **options)
    for found, wanted in zip(got, expected.gradients[:3], strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, q.dtype)
        assert_agrees(found, wanted, bound or BOUNDS[q.dtype])
    return got


def test_the_reference_agrees_with_finite_differences(rng):
    q, k, v, gradient = operands(F64, 2, 4, 2, (3, 2), (4, 6))
    given = [q, k[0], v, rng.standard_normal((4, 1, 6))]
    options = {"causal": True, "window": 3, "length": [6, 3]}
    gradients = reference(*given[:3], gradient, mask=given[3], **options).gradients
    for number, found in enumerate(gradients):
        direction, losses = rng.standard_normal(found.shape), []
        for step in (1e-6, -1e-6):
            *moved, mask = (x + step * direction if i == number else x for i, x in enumerate(given))
            losses.append((attention.reference(*moved, mask=mask, **options) * gradient).sum())
        assert (losses[0] - losses[1]) / 2e-6 == pytest.approx((found * direction).sum(), rel=1e-6)


FORWARD_ROUTES = [
    ("wgmma-x6", F32, QUERIES),
    ("mma-f16", F16, QUERIES),
    ("fma", F64, QUERIES),
    ("decode . splits in a cluster", BF16, 2),
    ("decode .* joined apart", F32, 1),
    ("decode whole", F32, 1),
]


@pytest.mark.parametrize("device", ["cpu", "emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("route", "dtype", "queries"), FORWARD_ROUTES, ids=str)
def test_every_route_gives_the_log_sum_exp(engine, device, route, dtype, queries):
    gpu, keys = engine._runtime.device, KEYS if queries == QUERIES else 700
    gpu.target = evolve(gpu.target, forced_route=route)
    q, k, v, gradient = given = operands(dtype, batch=2, tokens=(queries, keys))
    q, k, v = map(cl.asarray, given[:3])
    options = {"causal": True, "length": cl.asarray([keys, queries // 2])}
    for scale in (0.2, -0.2):  # a negative one takes the path that repairs queries
        plan = engine.capture(lambda scale=scale: forward(q, k, v, scale=scale, **options))
        engine.submit(plan)
        if gpu.target.capability == 90:
            assert re.match(route, f"{plan.launches[-1].route} {plan.launches[-1].reason}")
        expected = reference(q, k, v, gradient, scale=scale, **options)
        result, log_sum_exp = plan.outputs
        assert_agrees(result, expected.result, BOUNDS[dtype])
        assert_agrees(log_sum_exp, expected.log_sum_exp, BOUNDS[F64 if dtype == F64 else F32])
        assert log_sum_exp.numpy()[1, 0, 0] == -np.inf


@on_each_form([BF16, F32], [F16, F64])
def test_one_block_takes_all_the_tiles_of_grouped_heads(engine, form, dtype):
    """Only a stage that is filled again shows whether it was released too soon."""
    device = engine._runtime.device
    device.target = evolve(device.target, sm_count=1)
    check(form, *operands(dtype, heads=2, tokens=(270, 290)), causal=True)


@on_each_form([BF16, F32], [F16])
def test_wide_heads(engine, form, dtype):
    check(form, *operands(dtype, dims=(128, 128), tokens=(130, 200)))


@on_each_form([BF16], [F32])
def test_lengths_and_windows_hide_what_lies_outside_them(engine, form, dtype):
    q, k, v, gradient = operands(dtype, batch=4)
    length = np.array([KEYS, 129, 30, 0], np.int32)
    for sequence, count in enumerate(length):
        k[sequence, :, count:] = v[sequence, :, count:] = np.nan
    for window in (2, 37, KEYS - 5):
        check(form, q, k, v, gradient, causal=True, window=window, length=length)


@on_each_form([BF16], [F32])
def test_bool_masks(engine, form, dtype, rng):
    q, k, v, gradient = operands(dtype, heads=2)
    query, key = np.ogrid[:QUERIES, :KEYS]
    scattered = rng.random((2, QUERIES, KEYS)) < 0.5
    scattered[0, 0] = False
    for mask in (scattered, key >= 10, abs(key - 2 * query) < 9):
        check(form, q, k, v, gradient, mask=np.broadcast_to(mask, scattered.shape).copy())


@on_each_form([BF16, F32])
def test_padding_that_a_mask_hides_may_hold_nan(engine, form, dtype):
    """The two heads share their keys, but see different ones. Some tiles are hidden altogether."""
    q, k, v, gradient = given = operands(dtype, batch=2, heads=2, tokens=(200, 270))
    query, key = np.ogrid[:200, :270]
    lengths = np.array([170, 40]).reshape(2, 1, 1, 1)
    mask = np.stack([key <= query, abs(key - query) < 9]) & (query < lengths) & (key < lengths)
    expected = reference(*given, mask=mask)
    saved = expected.result.astype(dtype), expected.log_sum_exp.astype(F32)
    for x in (*given, *saved):
        x[0, :, 170:] = x[1, :, 40:] = np.nan
    q, k, v, gradient, result, log_sum_exp, mask = map(cl.asarray, (*given, *saved, mask))
    if form == "composed":
        got = composed(q, k, v, gradient, mask=mask)
    else:
        got = backward(q, k, v, result, log_sum_exp, gradient, mask=mask)
    for found, wanted in zip(got, expected.gradients[:3], strict=True):
        assert_agrees(found, wanted, BOUNDS[dtype])


@on_each_form([F32], [BF16])
def test_added_masks(engine, form, dtype, rng):
    given = operands(dtype)
    bias = rng.normal(size=(QUERIES, KEYS)).astype(F32)
    padding = np.where(np.indices(bias.shape)[1] < 100, 0, np.finfo(F32).min).astype(F32)
    for mask in (bias, np.where(rng.random(bias.shape) < 0.3, -np.inf, bias), padding):
        check(form, *given, mask=mask)


@on_each_form([F32], [BF16])
def test_a_query_whose_keys_all_get_a_huge_negative_number_weighs_them_equally(engine, form, dtype):
    """Its log-sum-exp rounds to that number, from which each weight would come out as one."""
    q, k, v, gradient = operands(dtype)
    mask = np.zeros((QUERIES, KEYS), F32)
    mask[3:6], gradient[..., 4, :] = -1e30, 0
    check(form, q, k, v, gradient, mask=mask)


@on_each_form([F32], [BF16])
def test_nan_reaches_only_the_tokens_that_see_it(engine, form, dtype):
    q, k, v, gradient = operands(dtype, batch=5)
    k[0, 0, -1, 3] = v[1, 0, -1, 5] = q[2, 0, 1, 7] = gradient[3, 0, 1] = np.nan
    k[..., 20, :] = v[..., 20, :] = q[..., 9, :] = gradient[..., 9, :] = np.nan
    query, key = np.ogrid[:QUERIES, :KEYS]
    is_seen = (key != 20) & (query != 9) & (abs(key - 2 * query) < 20)
    check(form, q, k, v, gradient, mask=np.where(is_seen, 0, -np.inf).astype(F32))


@on_each_form([F32], [BF16])
def test_scales_of_any_sign_and_size(engine, form, dtype):
    q, k, v, gradient = operands(dtype)
    for scale in (0.0, -0.1):
        check(form, q, k, v, gradient, scale=scale, causal=True)
    # Whole numbers make all the sums exact, as they must be with so large a scale.
    given = [np.round(x * 2).astype(dtype) for x in (q, k, v, gradient)]
    check(form, *given, scale=2.0**24, causal=True)


@on_each_form([F32])
def test_tokens_of_very_different_sizes_each_keep_their_accuracy(engine, form, dtype, rng):
    q, k, v, gradient = operands(dtype)
    sizes = 10.0 ** rng.integers(-20, 20, (QUERIES, 1))
    given = q * F32.type(1e-9), k * F32.type(1e9), v, (gradient * sizes).astype(dtype)
    of_q, _, _ = check(form, *given, causal=True)
    assert_agrees(of_q.numpy() / sizes, reference(*given, causal=True).gradients[0] / sizes, 2e-6)
    check(form, q, k, v * F32.type(1e35), gradient, causal=True)


@on_each_form([F32])
@pytest.mark.parametrize("dim", [32, 128])
def test_heads_that_float16_pieces_would_spoil_fall_back(engine, form, dtype, dim):
    q, k, v, gradient = operands(dtype, heads=3, key_heads=3, dims=(dim, dim), tokens=(40, 70))
    sizes = np.where(np.arange(dim) % 2, 1e-6, 1e6).astype(dtype)
    q[:, 0], k[:, 0] = q[:, 0] * sizes, k[:, 0] / sizes
    gradient[:, 2], v[:, 2] = gradient[:, 2] * sizes, v[:, 2] / sizes
    got, expected = check(form, q, k, v, gradient), reference(q, k, v, gradient).gradients
    for found, wanted in zip(got, expected[:3], strict=True):
        largest = np.abs(wanted).max(-2, keepdims=True)
        assert_agrees(found.numpy() / largest, wanted / largest, 4e-6)


@on_each_form([BF16], [F32])
def test_strided_unaligned_and_broadcast_operands(engine, form, dtype, rng):
    fused = cl.asarray(rng.standard_normal((2, KEYS, 6, 40)).astype(dtype)).transpose(0, 2, 1, 3)
    q, k, v, gradient = (
        fused[:, :2, :QUERIES],
        fused[0, 2:3],
        fused[:1, 3:4],
        fused[:, 4:, :QUERIES],
    )
    check(form, q[..., 8:], k[..., 8:], v[..., 8:], gradient[..., 8:], causal=True)
    ones = cl.broadcast_to(cl.asarray(np.ones((), dtype)), (2, 2, QUERIES, 5))
    check(form, q[..., 1:20], k[:, ::-1, 1:20], v[..., 2:7], ones, causal=True, length=100)


@on_each_form([], [BF16, F32])
@pytest.mark.parametrize("dims", [(8, 8), (72, 40), (24, 128), (192, 16)], ids=str)
def test_head_sizes(engine, form, dtype, dims):
    check(form, *operands(dtype, dims=dims, tokens=(KEYS, QUERIES)), causal=True)


@on_each_form([F32])
def test_precision_bf16(engine, form, dtype):
    check(form, *operands(dtype), precision="bf16", bound=3e-2)


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("shape", [(KEYS,), (QUERIES, 1), (2, 1, QUERIES, KEYS), (2, 1, KEYS)])
@pytest.mark.parametrize("length", [None, 100])
def test_the_gradient_of_an_added_mask(engine, rng, shape, length):
    given, mask = operands(F64, batch=2, heads=2), rng.standard_normal(shape)
    options = {"causal": True, "length": length}
    got = composed(*map(cl.asarray, given), mask=cl.asarray(mask), wants_mask=True, **options)
    for found, wanted in zip(got, reference(*given, mask=mask, **options).gradients, strict=True):
        np.testing.assert_allclose(found.numpy(), wanted, atol=1e-13, rtol=0, strict=True)


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("sizes", [(0, 4, 5), (2, 0, 5), (2, 4, 0)], ids=str)
def test_empty_operands_give_zeros(engine, sizes):
    q, k, v, gradient = map(cl.asarray, operands(F32, sizes[0], tokens=sizes[1:]))
    result, log_sum_exp = forward(q, k, v)
    assert (log_sum_exp.numpy() == -np.inf).all()
    for found, like in zip(
        backward(q, k, v, result, log_sum_exp, gradient), (q, k, v), strict=True
    ):
        np.testing.assert_array_equal(found.numpy(), np.zeros(like.shape, F32), strict=True)


@pytest.mark.parametrize("device", ["cpu"])
def test_mismatched_operands_are_refused(engine):
    q, k, v, gradient = map(cl.asarray, operands(F32))
    result, log_sum_exp = forward(q, k, v)
    with pytest.raises(cl.ShapeError, match="gradient has the shape"):
        backward(q, k, v, result, log_sum_exp, gradient[0])
    with pytest.raises(cl.DTypeError, match="log_sum_exp has the type float32"):
        backward(q, k, v, result, log_sum_exp.astype(F64), gradient)
    with pytest.raises(cl.DTypeError, match="mask of floats"):
        composed(q, k, v, gradient, mask=cl.asarray(True), wants_mask=True)


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize(
    ("target", "dtype", "dim", "is_fused"),
    [(H100, F32, 128, True), (H100, F32, 136, False), (H100, F64, 8, False), (A100, F16, 8, False)],
    ids=["Hopper", "wide", "float64", "A100"],
)
def test_what_no_kernel_takes_is_composed(engine, target, dtype, dim, is_fused):
    x, rows = cl.empty((1, 9, dim), dtype), cl.empty((1, 9), F64 if dtype == F64 else F32)
    engine._runtime.device.target = target
    launches = launches_on(engine, target, lambda: backward(x, x, x, x, rows, x))
    assert any("attention_backward" in launch.name for launch in launches) == is_fused


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
@pytest.mark.parametrize(("dim", "causal"), [(32, True), (128, False)])
def test_many_blocks_give_the_same_bits_on_every_run(engine, monkeypatch, dtype, dim, causal):
    monkeypatch.undo()
    given = operands(dtype, 20, 6, 2, (dim, dim), (600, 650))
    q, k, v, gradient = matrices = [cl.asarray(x) for x in given]
    saved = forward(q, k, v, causal=causal)
    expected = composed(*[x.astype(F64) for x in matrices], causal=causal)
    runs = [[x.numpy() for x in backward(q, k, v, *saved, gradient, causal=causal)] for _ in "abc"]
    for wanted, first, *others in zip(expected, *runs, strict=True):
        assert_agrees(first, wanted.numpy(), BOUNDS[dtype])
        assert all(first.tobytes() == other.tobytes() for other in others)
