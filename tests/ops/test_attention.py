"""Attention against a plain float64 formula."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import EPSILON, FLOATS, assert_close, assert_works, raises

pytestmark = pytest.mark.emulated


def reference(q, k, v, causal=False, length=None, scale=None):
    q, k, v = (np.asarray(x).astype(np.float64) for x in (q, k, v))
    k, v = (np.repeat(x[..., :length, :], q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    queries, keys = scores.shape[-2:]
    seen = np.tri(queries, keys, keys - queries if causal else keys)
    weights = np.exp(
        scores - np.where(seen, scores, scores.min()).max(-1, keepdims=True),
        where=seen > 0,
        out=0 * scores,
    )
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


# Heads of q and of k, queries, keys, and the dims of k and v.
SIZES = [
    (4, 4, 1, 129, 64, 64),
    (6, 2, 1, 3000, 128, 32),
    (2, 1, 1, 70, 5, 67),
    (1, 1, 1, 33, 512, 512),
    (4, 2, 150, 150, 64, 64),
    (2, 2, 7, 45, 5, 19),
    (2, 1, 40, 25, 80, 128),
]


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("causal", [False, True])
def test_sizes(engine, sizes, causal):
    heads, key_heads, queries, keys, key_dim, value_dim = sizes
    q, k = cl.randn((2, heads, queries, key_dim)), cl.randn((2, key_heads, keys, key_dim))
    v = cl.randn((2, key_heads, keys, value_dim))
    assert_close(cl.attention(q, k, v, causal=causal), reference(q, k, v, causal), 5e-6)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("queries", [1, 70])
def test_length_on_the_device_hides_whatever_lies_past_it(engine, dtype, queries):
    cache, q = cl.empty((300, 2, 3, 64), dtype), cl.randn((3, queries, 64), dtype)
    k, v = cache.transpose(1, 2, 0, 3)
    length = cl.asarray(0, cl.int32)
    plan = engine.capture(lambda: cl.attention(q, k, v, causal=True, length=length, scale=0.2))
    for count in (1, 64, 129, 300):
        cache[...] = np.nan
        cache[:count] = cl.randn(cache.shape, dtype)[:count]
        length[...] = count
        engine.submit(plan)
        expected, bound = (
            reference(q, k, v, True, count, 0.2),
            max(EPSILON[dtype], 1e-14) * (32 if dtype == cl.float32 else 1),
        )
        assert_close(plan.outputs, expected, bound)
        assert_close(cl.attention(q, k, v, causal=True, length=count, scale=0.2), expected, bound)


@pytest.mark.parametrize("queries", [1, 5])
def test_large_and_all_negative_scores(engine, queries):
    q, k = cl.rand((1, queries, 16), cl.float16) + 3000, -cl.rand((1, 40, 16), cl.float16) - 1
    v = cl.randn((1, 40, 16), cl.float16)
    assert_close(cl.attention(q, k, v), reference(q, k, v), EPSILON[cl.float16])


def test_leading_axes_broadcast_and_any_strides_do(engine):
    q, k = cl.randn((2, 1, 2, 3, 8)), cl.randn((3, 1, 8, 9)).mT
    v = cl.randn((1, 9, 9))[:, ::-1, 1:]
    for queries in (q, q[..., :1, :]):
        assert_close(cl.attention(queries, k, v), reference(queries, k, v), 5e-6)


@pytest.mark.parametrize("queries", [1, 3])
def test_no_keys_give_zeros_and_too_many_raise(engine, queries):
    q, k = cl.ones((2, queries, 8)), cl.ones((2, 4, 8))
    for length in (0, cl.asarray(0)):
        assert not cl.attention(q, k, k, length=length).numpy().any()
    result = cl.attention(q, k, k, length=cl.asarray(5))
    with raises(cl.OutOfRangeError, 5, 4):
        engine.wait(engine.submit())
    assert not result.numpy().any()


def test_the_scores_are_never_stored(engine):
    q = cl.empty((8, 4096, 64))
    plan = engine.capture(lambda: cl.attention(q, q, q, causal=True))
    assert (len(plan.launches), plan.memory_bytes) == (1, 0)


def test_refusals_name_the_cause(engine):
    q, k = cl.ones((4, 1, 8)), cl.ones((2, 5, 8))
    wide = cl.ones((1, 1, 513))
    for kind, mention, operands, options in [
        (cl.ShapeError, "(1, 8)", (q[0], k, k), {}),
        (cl.ShapeError, "multiple", (q[:3], k, k), {}),
        (cl.ShapeError, "(2, 4, 8)", (q, k, k[:, :4]), {}),
        (cl.ShapeError, "(2, 5, 7)", (q, k[..., :7], k), {}),
        (cl.DTypeError, "float16", (q, k, k.astype(cl.float16)), {}),
        (cl.OutOfRangeError, "6", (q, k, k), {"length": 6}),
        (cl.DTypeError, "2.5", (q, k, k), {"length": 2.5}),
        (cl.ShapeError, "(2,)", (q, k, k), {"length": cl.arange(2)}),
        (cl.ArgumentError, "scale", (q, k, k), {"scale": "big"}),
        (cl.ArgumentError, "512", (wide, wide, wide), {}),
    ]:
        with raises(kind, mention):
            cl.attention(*operands, **options)
    assert_works(engine)
