"""Passes that matter most to training and decoding: copies removed or shared, and products cut."""

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.gemm import padding
from tests.support.offline import H100, launches_for, schedule_for


def names_for(function, *shapes, dtype=cl.bfloat16):
    return [x.name for x in launches_for(H100, function, *[(shape, dtype) for shape in shapes])]


def replayed(engine, function):
    plan = engine.capture(function)
    engine.wait(engine.submit(plan))
    return plan


def update_through_a_copy(cache, row, reads_the_old=False):
    copy = cache.copy()
    copy[2] = row
    result = cl.sort(copy, 0) + (cache if reads_the_old else 0)
    cache[...] = copy
    return result


@pytest.mark.parametrize("reads_the_old", [False, True])
def test_an_update_of_a_copy_that_is_copied_back_has_the_same_values(engine, reads_the_old):
    old = np.arange(64, dtype=np.float32).reshape(8, 8)
    whole, new = cl.asarray(old), old.copy()
    new[6] = -1
    plan = replayed(engine, lambda: update_through_a_copy(whole[4:], -1, reads_the_old))
    assert whole.tolist() == new.tolist()
    assert plan.outputs.tolist() == (np.sort(new[4:], 0) + old[4:] * reads_the_old).tolist()


def test_a_copy_that_is_read_after_it_is_copied_back_stays(engine):
    cache = cl.zeros(4)

    def step():
        copy = cache.copy()
        copy[1] = 5
        cache[...] = copy
        cache[0] = 7
        return copy + 1

    assert replayed(engine, step).outputs.tolist() == [1, 6, 1, 1]
    assert cache.tolist() == [7, 5, 0, 0]


def test_an_update_of_a_copy_that_is_copied_back_needs_no_memory():
    def step(cache, row):
        copy = cache.copy()
        copy[2] = row
        result = copy @ row
        cache[...] = copy
        return result

    schedule = schedule_for(H100, step, ((512, 512), cl.float32), ((512,), cl.float32))
    assert len(schedule.launches) == 2 and not schedule.offsets


def both_gradients(g, w, x):
    return g @ w, g.T @ x


def test_two_products_share_one_aligned_copy_and_pack_nothing():
    shapes = (2048, 5001), (5001, 512), (2048, 512)
    for function, first in (
        (both_gradients, "copy"),
        (lambda g, *others: both_gradients(cl.exp(g), *others), "map_exp"),
    ):
        names = names_for(function, *shapes)
        assert [name for name in names if "wgmma" not in name and "finish" not in name] == [first]


def test_aligned_copies_hold_the_values_at_the_time_of_each_product(engine, rng, monkeypatch):
    copies = padding.padded_copies
    monkeypatch.setattr(padding, "LEAST_SIDE", 1)
    monkeypatch.setattr(padding, "LEAST_ELEMENTS", 1)
    monkeypatch.setattr(
        "cuelist.ops.gemm.operation.padded_copies", lambda a, b, _: copies(a, b, H100)
    )
    arrays = [rng.integers(-1, 2, shape) for shape in ((37, 43), (43, 35), (37, 35))]
    g, w, x = (cl.asarray(array).astype(cl.bfloat16) for array in arrays)

    def step():
        before = both_gradients(g, w, x)
        g[1] = 1
        return [*before, *both_gradients(g, w, x)]

    got, expected = replayed(engine, step).outputs, [*both_gradients(*arrays)]
    arrays[0][1] = 1
    expected += both_gradients(*arrays)
    assert [y.astype(cl.int64).tolist() for y in got] == [y.tolist() for y in expected]


def projections(x, gain, *weights_and_biases):
    normed, pairs = cl.rms_norm(x, gain), zip(*[iter(weights_and_biases)] * 2, strict=True)
    return [cl.linear(normed, weight, bias) for weight, bias in pairs]


@pytest.mark.emulated
def test_a_wide_product_of_one_row_shares_the_launch_of_narrow_ones(engine, rng):
    shapes = (1, 256), (256,), (192, 256), (192,), (64, 256), (64,), (64, 256), (64,)
    assert len(names_for(projections, *shapes)) == 1
    x, gain, *others = arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    matrices = list(map(cl.asarray, arrays))
    plan = replayed(engine, lambda: projections(*matrices))
    assert len(plan.launches) == 1
    normed = x / np.sqrt(np.mean(x * x) + 1e-6) * gain
    for got, weight, bias in zip(plan.outputs, others[::2], others[1::2], strict=True):
        np.testing.assert_allclose(got.numpy(), normed @ weight.T + bias, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "keeps_input", "count"),
    [(cl.bfloat16, True, 2), (cl.bfloat16, False, 1), (cl.float32, True, 1)],
)
def test_an_activation_whose_16_bit_input_is_kept_has_its_own_kernel(dtype, keeps_input, count):
    def layer(x, weight, bias):
        inner = cl.linear(x, weight, bias)
        return cl.gelu(inner), inner if keeps_input else None

    names = names_for(layer, (4096, 768), (3072, 768), (3072,), dtype=dtype)
    assert len([name for name in names if name != "gemm_scale"]) == count
    assert any(name.startswith("gemm_wgmma") and "add" in name for name in names)
