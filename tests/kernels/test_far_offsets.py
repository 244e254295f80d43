"""Kernels reach elements that lie more than 2**32 elements from the first.

The operands are a few rows of a sparse file, so they take almost no memory, and the emulator
reports any access that a 32-bit offset sends elsewhere.
"""

from tempfile import TemporaryFile

import numpy as np
import pytest

import cuelist as cl
from tests.support.attention import reference
from tests.support.checks import assert_close, assert_same, whole_numbers
from tests.support.routes import Route, each, emulated, exact

ROUTES = [
    Route("fma"),
    Route("short-k"),
    Route("gemv", tile=(4, 64, 256)),
    Route("mma-x6 tiles [^,]* by"),
    Route("mma-x6.*in registers"),
    Route("wgmma-x6"),
    Route("wgmma-scaled-x3", tile=(64, 64, 136)),
]


def spread_out(values, axis=0):
    """A matrix of these values, whose ends along `axis` lie over 2**32 elements apart."""
    moved = np.moveaxis(values, axis, 0)
    stride = (2**32 // (len(moved) - 1) // 1024 + 1) * 1024
    with TemporaryFile() as file:
        parent = np.asarray(np.memmap(file, values.dtype, "w+", shape=(len(moved), stride)))
    view = parent[:, : moved[0].size].reshape(moved.shape)
    view[...] = moved
    return cl.from_dlpack(np.moveaxis(view, 0, axis))


@each(emulated(ROUTES), emulate=False)
@pytest.mark.parametrize("axis", [0, 1, 2], ids=["batch", "rows", "columns"])
def test_products(forced, route, rng, axis):
    m, n, k = route.tile
    a, b = (whole_numbers(rng, (2, rows, k)) for rows in (m, n))
    left, right, out = (spread_out(x, axis) for x in (a, b, np.zeros((2, m, n), np.float32)))
    forced(lambda: cl.matmul(left, right.mT, out=out))
    assert_same(out, exact(a, b).astype(np.float32))


@pytest.mark.parametrize("device", ["emulator"])
@pytest.mark.parametrize("planner", ["tiers", "full"])
def test_nests_and_primitives(engine, rng):
    a = whole_numbers(rng, (5, 40))
    x, out = spread_out(a), spread_out(np.zeros_like(a))
    assert_same(cl.multiply(x, 2, out=out), 2 * a)
    assert_same(cl.sum(x, 0), a.sum(0))
    assert_same(cl.sum(x, 1), a.sum(1))
    assert_same(x[cl.asarray([4, 0])], a[[4, 0]])
    assert_same(x @ x.T, a @ a.T)
    assert_same(cl.cumsum(x, 0), a.cumsum(0))
    assert_same(cl.cumsum(x, 1), a.cumsum(1))
    assert_same(cl.sort(x), np.sort(a))


@pytest.mark.parametrize("device", ["emulator"])
@pytest.mark.parametrize("queries", [2, 70])
@pytest.mark.parametrize("axis", [0, 1, 2], ids=["batch", "heads", "tokens"])
def test_attention(engine, rng, queries, axis):
    shapes = [(2, 2, tokens, 32) for tokens in (queries, 70, 70)]
    q, k, v = (spread_out(rng.standard_normal(shape, np.float32), axis) for shape in shapes)
    assert_close(cl.attention(q, k, v), reference(q, k, v), 2e-6)


@pytest.mark.parametrize("device", ["emulator"])
@pytest.mark.parametrize("axis", [0, 1, 2], ids=["batch", "rows", "columns"])
def test_factorisations(engine, rng, axis):
    noise = rng.standard_normal((2, 33, 33), np.float32)
    a = noise + noise.mT + 40 * np.eye(33, dtype=np.float32)
    x = spread_out(a, axis)
    small = x[:, ::4, ::4]
    assert_close(cl.linalg.solve(small, small), np.broadcast_to(np.eye(9), small.shape), 2e-6)
    assert_close(cl.linalg.cholesky(x), np.linalg.cholesky(a), 2e-6)
    for columns in (1, 33):
        b = x[..., :columns]
        assert_close(cl.linalg.solve(x, b), np.linalg.solve(a, b.numpy()), 2e-6)
        expected = np.linalg.solve(np.triu(a), b.numpy())
        assert_close(cl.linalg.solve_triangular(x, b), expected, 2e-6)
