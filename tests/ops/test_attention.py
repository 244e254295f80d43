"""Attention against a plain float64 formula."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.attention import reference
from tests.support.checks import EPSILON, FLOATS, assert_close, assert_works, raises
from tests.support.offline import A100, H100, assert_fits, launches_for

pytestmark = pytest.mark.emulated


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
    assert_close(cl.attention(q, k, v, causal=causal), reference(q, k, v, causal=causal), 5e-6)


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
            reference(q, k, v, causal=True, length=count, scale=0.2),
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
    with raises(cl.OutOfRangeError, 5, 4):
        result.numpy()


def test_the_scores_are_never_stored(engine):
    q, padding = cl.empty((2, 32768, 64)), cl.empty(32768, cl.bool)
    plan = engine.capture(lambda: cl.attention(q, q, q, causal=True))
    assert (len(plan.launches), plan.memory_bytes) == (1, 0)
    assert engine.capture(lambda: cl.attention(q, q, q, mask=padding)).memory_bytes < 1024


def test_layers_that_share_a_mask_read_it_once():
    def layers(x, mask):
        for _ in range(3):
            x = cl.attention(x, x, x, mask=mask)
        return x

    operands = ((4, 2, 128, 64), cl.bfloat16), ((4, 1, 128, 128), cl.bool)
    assert len(launches_for(H100, layers, *operands)) == 4


def test_a_mask_that_changes_between_layers_is_read_again(engine):
    q, mask = cl.randn((1, 40, 16)), cl.zeros(40, cl.bool)
    mask[:5] = True
    first = cl.attention(q, q, q, mask=mask)
    mask[30:] = True
    second = cl.attention(q, q, q, mask=mask)
    assert_close(first, reference(q, q, q, length=5), 5e-6)
    assert_close(second, reference(q, q, q, mask=mask), 5e-6)


@pytest.mark.parametrize("dim", [16, 40, 64, 96, 128, 200, 256])
@pytest.mark.parametrize("dtype", [cl.float32, cl.float16, cl.bfloat16], ids=str)
def test_usual_heads_stay_on_tensor_cores(dim, dtype):
    def attend(fused, length):
        q, k, v = (fused[:, :, part].transpose(0, 2, 1, 3) for part in np.s_[:6, 6:8, 8:])
        return cl.attention(q, k, v, causal=True, length=length)

    operands = ((3, 333, 10, dim), dtype), ((3,), cl.int32)
    for target, family in ((H100, "wgmma-"), (A100, "mma-")):
        (launch,) = launches_for(target, attend, *operands)
        is_too_wide = target is A100 and dtype == cl.float32 and dim > 192
        assert launch.route.startswith("fma" if is_too_wide else family)
        assert_fits(launch.work, target)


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
        (cl.DTypeError, "float32", (q, k, k), {"length": cl.ones(())}),
        (cl.ShapeError, "(4,)", (q, k, k), {"mask": cl.ones(4)}),
        (cl.DTypeError, "mask != 0", (q, k, k), {"mask": cl.ones(5, cl.int64)}),
        (cl.ArgumentError, "causal=True", (q, k, k), {"window": 2}),
        (cl.ArgumentError, "at least 1", (q, k, k), {"window": 0, "causal": True}),
        (cl.ArgumentError, "rough", (q, k, k), {"precision": "rough"}),
        (cl.ArgumentError, "512", (wide, wide, wide), {}),
    ]:
        with raises(kind, mention):
            cl.attention(*operands, **options)
    assert_works(engine)
