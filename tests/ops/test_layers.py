"""Softmax and the norms."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import EPSILON, FLOATS, assert_close, assert_same, raises

pytestmark = pytest.mark.emulated

# Rows for one thread, part of a warp, a warp, a block, more than shared memory, and many blocks.
SHAPES = [
    *[(1,), (7, 1), (1000, 2), (3, 10), (301, 31), (2, 3, 64), (133, 129), (600, 768), (5, 4097)],
    *[(140, 8192), (3, 50_257), (2, 1 << 17), (2, (1 << 18) + 5)],
]


def softmax(x, axis=-1):
    x = x.astype(np.float64)
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def rms_norm(x, weight, eps=1e-5):
    x = x.astype(np.float64)
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps) * weight.astype(np.float64)


def layer_norm(x, weight, bias, eps=1e-5):
    x = x.astype(np.float64)
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + bias.astype(np.float64)


def check_all_three(storage, view, rng, bound):
    values, x = view(storage), view(cl.asarray(storage))
    parameters = rng.standard_normal((2, values.shape[-1])).astype(values.dtype)
    weight, bias = cl.asarray(parameters)
    assert_close(cl.softmax(x), softmax(values), bound)
    assert_close(cl.layer_norm(x, weight, bias), layer_norm(values, *parameters), bound)
    assert_close(cl.rms_norm(x, weight), rms_norm(values, parameters[0]), bound)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_each_length_of_row(engine, rng, shape):
    check_all_three(rng.standard_normal(shape, np.float32) * 3, lambda x: x, rng, 1e-5)


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x[:, 4:132], id="padded"),
        pytest.param(lambda x: x[:, 1:129], id="unaligned"),
        pytest.param(lambda x: x[::-2], id="reversed rows"),
        pytest.param(lambda x: x[:, ::3], id="strided"),
        pytest.param(lambda x: x.T, id="transposed"),
        pytest.param(lambda x: x.reshape(5, 14, 136).transpose(1, 0, 2), id="permuted"),
    ],
)
def test_views(engine, rng, view):
    check_all_three(rng.standard_normal((70, 136), np.float32), view, rng, 1e-5)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_float_type(engine, rng, dtype):
    bound = EPSILON[dtype] * (1 if dtype.itemsize == 2 else 64)
    for shape in ((9, 256), (4, 1001)):
        check_all_three(rng.standard_normal(shape).astype(dtype), lambda x: x, rng, bound)
    assert (
        cl.softmax(cl.ones(2, dtype)).dtype == cl.rms_norm(cl.ones(2, dtype), None).dtype == dtype
    )


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_along_any_axis(engine, rng, axis):
    values = rng.standard_normal((6, 50, 12), np.float32)
    assert_close(cl.softmax(cl.asarray(values), axis=axis), softmax(values, axis), 1e-5)


@pytest.mark.parametrize("length", [4, 3000, 70_000])
def test_softmax_of_huge_masked_and_undefined_rows(engine, length):
    values = np.full((5, length), -np.inf, np.float32)
    values[0, -2:] = 1e30
    values[1, 0] = -1e30
    values[2, -1], values[3, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_same(cl.softmax(cl.asarray(values)), softmax(values), cl.float32)


def test_layer_norm_of_a_large_mean_and_of_a_constant_row(engine, rng):
    values = rng.standard_normal((4, 1000), np.float32) + 10_000
    values[3] = 1234.5
    weight, bias = np.ones(1000, np.float32), np.zeros(1000, np.float32)
    got = cl.layer_norm(cl.asarray(values), weight, bias)
    assert_close(got, layer_norm(values, weight, bias), 1e-4)


def test_eps_and_work_fused_after_a_norm(engine, rng):
    values, weight = rng.standard_normal((10, 48), np.float32), np.full(48, 2, np.float32)
    x = cl.asarray(values)
    assert_close(cl.layer_norm(x, weight, weight, 3), layer_norm(values, weight, weight, 3), 1e-5)
    x += cl.rms_norm(x, weight, eps=0.5)
    assert_close(x, values + rms_norm(values, weight, 0.5), 1e-5)


def test_empty_and_refused_inputs(engine):
    x = cl.ones((2, 3))
    assert cl.softmax(x[:0]).numpy().shape == cl.rms_norm(x[:0], x[0]).numpy().shape == (0, 3)
    assert cl.softmax(x[:, :0]).numpy().shape == (2, 0)
    with raises(cl.ShapeError, (3,), (2,)):
        cl.layer_norm(x, x[0], x[:, 0])
    with raises(cl.ShapeError, 2):
        cl.softmax(x, axis=2)
    with raises(cl.ArgumentError, "eps", -1):
        cl.rms_norm(x, x[0], eps=-1)
