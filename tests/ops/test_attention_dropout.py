"""Attention's dropout: the statistics of its hash, and each kernel against the plain formula."""

import re

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from cuelist.ops.attention.dropout import Dropout, is_kept
from tests.ops import test_attention_backward as passes
from tests.ops.test_attention_backward import BF16, BOUNDS, F16, F32, F64, assert_agrees, operands
from tests.support.attention_backward import backward, composed, forward

engine = passes.engine
SEED = -0x1234_5678_9ABC_DEF1


def kept_weights(shape, probability, seed=SEED):
    coordinates = np.ix_(*[np.arange(extent) for extent in shape])
    return is_kept(
        lambda name, *x: getattr(np, name)(*x), probability, np.array(seed), *coordinates
    )


def formula(q, k, v, gradient, is_seen, probability, scale):
    """The result, the log-sum-exp, and the gradients of q, k and v. There is one key head."""
    q, k, v, gradient = (x.astype(F64) for x in (q, k, v, gradient))
    scores = np.exp(q @ k.mT * scale) * is_seen
    weights = scores / scores.sum(-1, keepdims=True)
    factors = kept_weights(weights.shape, probability) / (1 - probability)
    of_weights = gradient @ v.mT * factors
    of_products = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True)) * scale
    of_k, of_v = of_products.mT @ q, (weights * factors).mT @ gradient
    gradients = of_products @ k, of_k.sum(1, keepdims=True), of_v.sum(1, keepdims=True)
    return (weights * factors) @ v, np.log(scores.sum(-1)), gradients


@pytest.mark.parametrize("probability", [0.1, 0.5])
@pytest.mark.parametrize("seed", [0, SEED])
def test_decisions_are_independent(probability, seed):
    def standardised(seed):
        kept = kept_weights((2, 3, 256, 256), probability, seed)
        return (kept - (1 - probability)) / np.sqrt(probability * (1 - probability))

    def assert_centred(x):
        assert abs(x.mean()) * np.sqrt(x.size) < 4.5

    x = standardised(seed)
    assert_centred(x)
    assert_centred(x[0] * x[1])
    for axis, step in [(1, 1), *[(axis, step) for axis in (2, 3) for step in (1, 2, 8, 64)]]:
        assert_centred(x * np.roll(x, step, axis))
    assert_centred(np.triu(x * x.mT, 1))
    for step in (1, 8):  # the corners of rectangles
        pairs = x * np.roll(x, step, 2)
        assert_centred(pairs * np.roll(pairs, step, 3))
    for bit in (0, 31, 32, 62):
        assert_centred(x * standardised(seed ^ 1 << bit))
    for y in (x, x.mT):  # whole rows and columns: their rates, and how alike any two are
        assert (y.sum(-1) / 16).var() == pytest.approx(1, abs=0.15)
        assert (y @ y.mT / 16)[..., *np.triu_indices(256, 1)].var() == pytest.approx(1, abs=0.03)


ROUTES = [
    ("wgmma-bf16", BF16, 70),
    ("wgmma-x6", F32, 70),
    ("mma-f16", F16, 70),
    ("fma", F64, 70),
    ("decode .* joined apart", F32, 2),
]


@pytest.mark.parametrize("device", ["cpu", "emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("route", "dtype", "queries"), ROUTES, ids=str)
def test_every_route_drops_the_same_weights(engine, route, dtype, queries):
    gpu, keys = engine._runtime.device, 150 if queries > 2 else 700
    gpu.target = evolve(gpu.target, forced_route=route)
    given = operands(dtype, batch=2, heads=2, tokens=(queries, keys))
    (q, k, v, _), seed = map(cl.asarray, given), cl.asarray(SEED, cl.int64)
    is_seen = np.tri(queries, keys, keys - queries)
    for scale in (0.2, -0.2):  # a negative one takes the path that repairs queries
        options = {"causal": True, "scale": scale, "dropout": Dropout(0.3, seed._view)}
        plan = engine.capture(lambda options=options: forward(q, k, v, **options))
        engine.submit(plan)
        if gpu.target.capability == 90:
            assert re.match(route, f"{plan.launches[-1].route} {plan.launches[-1].reason}")
        result, log_sum_exp, _ = formula(*given, is_seen, 0.3, scale)
        assert_agrees(plan.outputs[0], result, BOUNDS[dtype])
        assert_agrees(plan.outputs[1], log_sum_exp, BOUNDS[F64 if dtype == F64 else F32])
    plan = engine.capture(lambda: forward(q, k, v, causal=True, dropout=Dropout(1.0, seed._view)))
    engine.submit(plan)
    assert not plan.outputs[0].numpy().any()


@passes.on_each_form([BF16], [F32, F16])
def test_the_backward_pass_drops_the_same_weights(engine, form, dtype):
    """NaN in a hidden key sends the queries of the second sequence to plain arithmetic."""
    given = operands(dtype, batch=2, heads=2)
    is_seen = np.tri(passes.QUERIES, passes.KEYS, 60, dtype=bool)
    is_seen[:, 20] = False
    result, log_sum_exp, expected = formula(*given, is_seen, 0.3, 0.2)
    given[1][1, 0, 20] = np.nan
    (q, k, v, gradient), seed = map(cl.asarray, given), cl.asarray(SEED, cl.int64)
    options = {"mask": cl.asarray(is_seen), "scale": 0.2, "dropout": Dropout(0.3, seed._view)}
    if form == "composed":
        got = composed(q, k, v, gradient, **options)
    else:
        saved = cl.asarray(result.astype(dtype)), cl.asarray(log_sum_exp.astype(F32))
        got = backward(q, k, v, *saved, gradient, **options, axis_orders=[(2, 0, 1, 3)] * 3)
    for found, wanted in zip(got, expected, strict=True):
        assert_agrees(found, wanted, BOUNDS[dtype])
