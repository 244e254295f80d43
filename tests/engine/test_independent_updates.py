"""Many independent totals and updates in place, as in clipping and in an optimiser's step."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.offline import H100, launches_for

COUNT = 9


def momentum(xp, weights, velocities, gradients, counts):
    rate = 1 / (1 + xp.sum(gradients[0] ** 2))  # it is shared, so it is stored
    for w, v, g, count in zip(weights, velocities, gradients, counts, strict=True):
        count[...] += 1
        v[...] = v * 0.5 + g
        w[...] -= v * (rate / count)


def with_values_that_change(xp, weights, velocities, gradients, counts):
    """Single values are read before they are overwritten, by another update or by none."""
    first = weights[0][0] * 2
    for w, v, g, count in zip(weights, velocities, gradients, counts, strict=True):
        factor = count * 2
        count[...] += 1
        w[...] += g * factor + first
        v[...] += weights[0][1]


def with_overlaps(xp, weights, velocities, gradients, counts):
    """One update cannot be a single nest, and one is read afterwards."""
    weights[0][...] = weights[0][::-1] + gradients[0]
    for w, v, g in zip(weights[1:], velocities, gradients, strict=False):
        w[...] += g
        v[...] *= 3
    counts[0][...] = xp.sum(weights[1])


def clipping(xp, weights, velocities, gradients, counts):
    """The total of the first gradient must wait for its write, and the others need not."""
    gradients[0][...] *= 2
    matrices = [*weights, *velocities, *gradients]
    norm = xp.sqrt(xp.sum(xp.stack([xp.sum(xp.square(x + 1)) for x in matrices])))
    for x in matrices:
        x[...] /= norm


def assert_equals_numpy(step):
    random = np.random.default_rng(0)
    shapes = (70,), (70,), (70,), ()
    expected = [[np.array(random.random(x), np.float32) for _ in range(COUNT)] for x in shapes]
    got = [[cl.asarray(x).copy()[...] for x in arrays] for arrays in expected]
    step(np, *expected)
    cl.jit(lambda *lists: step(cl, *lists))(*got)
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose([x.numpy() for x in ours], theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.emulated
@pytest.mark.parametrize("step", [momentum, clipping])
def test_updates_equal_numpy(engine, step):
    assert_equals_numpy(step)


@pytest.mark.parametrize("step", [with_values_that_change, with_overlaps])
def test_updates_keep_their_order_with_other_work(engine, step):
    assert_equals_numpy(step)


def test_equal_updates_share_a_kernel_and_small_ones_share_a_launch():
    def step(*matrices):
        for w, g in zip(matrices[::2], matrices[1::2], strict=True):
            w[...] -= g * 0.1

    shapes = [(512, 1024)] * 6 + [(512,)] * 16
    *large, small = launches_for(H100, step, *[(shape, cl.float32) for shape in shapes])
    assert [len(launch.writes) for launch in (*large, small)] == [1, 1, 1, 8]
    assert len({launch.work.source for launch in large}) == 1


def test_large_totals_share_kernels_and_small_ones_share_a_nest():
    def norm(*matrices):
        return cl.sqrt(cl.stack([cl.square(x).sum() for x in matrices]).sum())

    shapes = [(768, 768), (768, 3072)] * 4 + [(768,)] * 16
    launches = launches_for(H100, norm, *[(shape, cl.float32) for shape in shapes])
    assert [len(launch.writes) for launch in launches].count(8) == 2
    assert len({launch.work.source for launch in launches}) <= 6
