"""The parts of a transformer's layer, written plainly, and the launches that they take."""

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from tests.support.checks import assert_close, assert_same, whole_numbers
from tests.support.offline import H100, launches_for

pytestmark = pytest.mark.emulated


def run(engine, function):
    plan = engine.capture(function)
    engine.submit(plan)
    return plan.outputs, len(plan.launches)


@pytest.mark.parametrize(("half", "k"), [(1, 2048), (67, 512), (128, 5000)])
def test_a_gate_is_part_of_its_product(engine, rng, half, k):
    a, b = whole_numbers(rng, k), whole_numbers(rng, (2 * half, k))
    x, w, expected = cl.asarray(a), cl.asarray(b), b @ a

    def gated():
        both = cl.linear(x, w)
        return cl.relu(both[half:]) - 2 * both[:half]

    got, launches = run(engine, gated)
    assert_same(got, np.maximum(expected[half:], 0) - 2 * expected[:half])
    assert launches == 1 or half == 1


@pytest.mark.parametrize(
    "parts",
    [
        np.s_[:64, 63:127],
        np.s_[::2, 1::2],
        np.s_[:64, :63:-1],
        np.s_[:32, 64:96],
        np.s_[63::-1, :63:-1],
    ],
    ids=str,
)
def test_other_pairs_of_a_result_stay_right(engine, rng, parts):
    a, b = whole_numbers(rng, 1024), whole_numbers(rng, (128, 1024))
    x, w, (left, right) = cl.asarray(a), cl.asarray(b), parts

    def combine(both):
        return both[left] - 2 * both[right]

    assert_same(run(engine, lambda: combine(cl.linear(x, w)))[0], combine(b @ a))
    (held, gate), _ = run(engine, lambda: ((y := cl.linear(x, w)), y[:64] - y[64:]))
    assert_same(held, b @ a)
    assert_same(gate, (b @ a)[:64] - (b @ a)[64:])


def test_each_product_of_one_row_takes_in_its_own_norm(engine):
    x, gains, w = cl.randn(512), cl.randn((2, 512)), cl.randn((4, 200, 512))

    def project():
        first, second = cl.rms_norm(x, gains[0]), cl.rms_norm(x, gains[1], 0.5)
        return [cl.linear(row, w[n]) for n, row in enumerate((first, first, first, second))]

    results, launches = run(engine, project)
    row, (gain, other), weights = (m.numpy().astype(np.float64) for m in (x, gains, w))
    rows = [row / np.sqrt((row**2).mean() + e) * g for g, e in [(gain, 1e-5)] * 3 + [(other, 0.5)]]
    for got, weight, normed in zip(results, weights, rows, strict=True):
        assert_close(got, weight @ normed, 2e-6)
    assert launches == 1


def test_parts_of_different_sizes_share_a_launch(engine, rng):
    a = whole_numbers(rng, (300, 70))
    x, w, cache, place = cl.asarray(a), cl.eye(70), cl.zeros((9, 7)), cl.asarray(4)

    def split():
        y = x @ w
        cache[place] = y[1, :7] + 1
        return y[:, 7:] * 2

    got, launches = run(engine, split)
    assert_same(got, a[:, 7:] * 2)
    assert_same(cache, np.outer(np.arange(9) == 4, a[1, :7] + 1))
    assert launches == 1 + run(engine, lambda: x @ w)[1]


@pytest.mark.emulated(False)
@pytest.mark.parametrize("dtype", [cl.float32, cl.bfloat16], ids=str)
@pytest.mark.parametrize("norm", [lambda x, g: cl.layer_norm(x, g, g), cl.rms_norm])
def test_a_norm_after_a_large_product_is_one_launch(dtype, norm):
    def layer(x, w, gain):
        return cl.linear(norm(x + cl.linear(x, w, gain), gain), w)

    operands = [(shape, dtype) for shape in ((4096, 768), (768, 768), (768,))]
    names = [launch.name for launch in launches_for(H100, layer, *operands)]
    assert sum("norm" in name for name in names) == 1


@pytest.mark.parametrize("tile", ["128x64", "128x192"])
def test_light_work_leaves_a_16_bit_product_with_its_result(engine, device, rng, tile):
    a, b, r = (whole_numbers(rng, s, cl.float16, 2) for s in ((131, 72), (264, 72), (131, 264)))
    x, w, total = map(cl.asarray, (a, b, r))
    gpu = engine._runtime.device
    gpu.target = evolve(gpu.target, forced_route=f"wgmma-f16 tiles {tile}.*bulk")
    plan = engine.capture(lambda: total + cl.linear(x, w, w[:, 0], activation="relu"))
    engine.submit(plan)
    assert_same(plan.outputs, r + np.maximum(a @ b.T + b[:, 0], 0))
    assert ("bulk" in plan.launches[-1].reason) == (gpu.target.capability == 90)
