"""Random values. NumPy's Philox generator says what they must be."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import EPSILON, FLOATS, INTEGERS, assert_close, assert_same, raises

pytestmark = pytest.mark.emulated

SEEDS = [0, 7, 2**64 - 1]


def philox(seed, draw):
    """An engine's draws are far apart in one stream."""
    return np.random.Generator(np.random.Philox(key=seed, counter=draw << 64))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", [cl.float32, cl.float64], ids=str)
def test_rand_is_numpys_philox(device, seed, dtype):
    with cl.Engine(device, seed=seed):
        for draw, shape in enumerate([(), 1, 7, 8, (3, 0), (33, 65), 1_000_003]):
            assert_same(cl.rand(shape, dtype), np.asarray(philox(seed, draw).random(shape, dtype)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_distributions(engine, dtype):
    uniform, normal = (draw(400_000, dtype).numpy() for draw in (cl.rand, cl.randn))
    assert uniform.dtype == normal.dtype == dtype
    uniform, normal = uniform.astype(np.float64), normal.astype(np.float64)
    assert 0 <= uniform.min() < 0.01 and 0.99 < uniform.max() < 1
    assert abs(uniform.mean() - 0.5) < 0.005 and abs(uniform.var() - 1 / 12) < 0.001
    assert abs(normal.mean()) < 0.01 and abs(normal.var() - 1) < 0.01
    assert abs(np.mean(normal**4) - 3) < 0.1 and 4 < np.abs(normal).max() < 7
    assert abs(np.mean(normal[1:] * normal[:-1])) < 0.01


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_randint_covers_its_range_evenly(engine, dtype):
    values = cl.randint(3, 10, (700, 100), dtype).numpy()
    found, counts = np.unique(values, return_counts=True)
    assert values.dtype == dtype and found.tolist() == list(range(3, 10))
    assert np.abs(counts - 10_000).max() < 500
    limits = np.iinfo(dtype)
    whole = cl.randint(limits.min, limits.max + 1, 1000, dtype).numpy().astype(np.float64)
    assert np.ptp(whole) > 0.98 * (limits.max - limits.min)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_both_devices_draw_the_same(dtype):
    def draws():
        return cl.rand(10_001, dtype), cl.randint(-5, 10**12, 1001), cl.randn((101, 99), dtype)

    with cl.Engine("cpu", seed=5):
        uniform, integers, normal = (matrix.numpy() for matrix in draws())
    with cl.Engine("cuda", seed=5):
        got = draws()
        assert_same(got[0], uniform)
        assert_same(got[1], integers)
        bound = EPSILON[dtype] * (1 if dtype.itemsize == 2 else 16)
        assert_close(got[2], normal.astype(np.float64), bound)


@pytest.mark.parametrize(
    "draw", [cl.rand, cl.randn, lambda n: cl.randint(0, 1000, n)], ids=["rand", "randn", "randint"]
)
def test_replays_draw_what_plain_calls_would(device, draw):
    with cl.Engine(device, seed=11):
        plain = [draw(100).tolist() for _ in range(7)]
    with cl.Engine(device, seed=11) as engine:
        plan, replayed = engine.capture(lambda: draw(100)), []
        for _ in range(3):
            engine.submit(plan)
            replayed.append(plan.outputs.tolist())
        between = draw(100).tolist()
        engine.submit(plan, repeat=3)
        assert [*replayed, between, plan.outputs.tolist()] == [*plain[:4], plain[6]]
    assert len(set(map(tuple, plain))) == 7


def test_dropped_and_fused_draws_keep_their_place_in_the_stream(device):
    with cl.Engine(device, seed=3):
        cl.rand(5)
        target = cl.zeros((6, 10))
        target[:, 1:8] = cl.rand((6, 7)) * 2
        assert_same(target[:, 1:8], philox(3, 1).random((6, 7), np.float32) * 2)


def test_engines_without_a_seed_differ(device):
    with cl.Engine(device) as first, cl.Engine(device) as second:
        assert cl.rand(8, engine=first).tolist() != cl.rand(8, engine=second).tolist()


def test_refused_draws_do_not_advance_the_stream(device):
    with cl.Engine(device, seed=3):
        for misuse in (lambda: cl.rand(2, cl.int32), lambda: cl.randint(0, 2, 2, cl.float32)):
            with raises(cl.DTypeError):
                misuse()
        for bounds in ((3, 3), (0.5, 2), (0, 2**64)):
            with raises(cl.ArgumentError):
                cl.randint(*bounds, 2)
        assert_same(cl.rand(4), philox(3, 0).random(4, np.float32))


@pytest.mark.emulated
def test_a_vast_range_is_even(engine):
    quarters = cl.randint(0, 3 * 2**61, 40_000).numpy() // (3 * 2**59)
    np.testing.assert_allclose(np.bincount(quarters), 10_000, rtol=0.04)
