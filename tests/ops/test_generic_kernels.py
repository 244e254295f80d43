"""The quick planner's kernels, around each size at which they change how they work."""

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.ir.chain import Chain
from tests.support.checks import FLOATS, assert_close, assert_same, whole_numbers

pytestmark = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu), "emulator"]
)


@pytest.fixture
def calls(engine, monkeypatch):
    """The calls of every chain that the device has been given. It may be given nothing else."""
    device, seen = engine._runtime.device, []
    load = device.load_chain

    def load_chain(chain: Chain):
        assert device.target.is_cpu or all(call.sizes for call in chain.calls)
        seen.extend(chain.calls)
        return load(chain)

    monkeypatch.setattr(device, "load_chain", load_chain)
    monkeypatch.setattr(device, "load", None)
    return seen


@pytest.mark.parametrize(
    "shape",
    [(), (1,), (255,), (1025,), (3, 1, 700), (2, 3, 4, 5), (2, 3, 2, 3, 2), (2,) * 7],
)
def test_a_tree_over_operands_in_every_order(engine, calls, rng, shape):
    a, b = whole_numbers(rng, shape), whole_numbers(rng, shape[::-1])
    wide = whole_numbers(rng, (*shape, 3), cl.int16)

    def formula(xp, a, b, wide):
        return xp.maximum(a * 2 - b.T, xp.flip(wide[..., 1])) + a

    assert_same(formula(cl, *map(cl.asarray, (a, b, wide))), formula(np, a, b, wide))
    assert sum(any(call.tree[1:]) for call in calls) == 1


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        *[((rows, length), 1) for rows, length in ((1, 1), (300, 3), (9, 70), (3, 2049))],
        *[((length, columns), 0) for length, columns in ((2, 600), (70, 33), (3000, 3))],
        ((20_001,), None),
        ((2, 12_000), 1),
        ((2000, 40), 0),
        ((3, 5, 4, 7, 6), (0, 2, 4)),
        ((3, 5, 4, 7, 6), (1, 3)),
    ],
)
def test_reductions_by_rows_by_columns_and_split(engine, calls, rng, shape, axis):
    values = whole_numbers(rng, shape, largest=100)
    x = cl.asarray(values)
    assert_same(cl.sum(x * 2 + x, axis), np.sum(values * 3, axis))
    assert len(calls) == 1
    assert_close(cl.mean(x, axis, keepdims=True), values.mean(axis, "f8", keepdims=True), 1e-6)
    assert_same(cl.min(x.T, axis), np.min(values.T, axis))
    if not isinstance(axis, tuple):
        assert_same(cl.argmax(-x, axis), np.argmax(-values, axis))


def test_a_sum_has_the_same_bits_whatever_is_fused_into_it(engine, calls, rng):
    for shape, axis in (((50, 300), 0), ((50, 300), 1), ((30_000,), None), ((7, 9, 40), (0, 2))):
        x = cl.asarray(rng.standard_normal(shape[::-1], np.float32)).T
        fused, held = cl.sum(x * x + 1, axis), x * x + 1
        assert_same(cl.sum(held, axis), fused.numpy())


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 8, 8, 8),
        (1, 33, 31, 65),
        (3, 9, 40, 130),
        (1, 10, 12, 1500),
        (2, 1, 50, 70),
        (5, 3, 3, 3),
    ],
)
@pytest.mark.parametrize("layout", ["plain", "transposed", "strided"])
def test_products_in_tiles_and_as_dots(engine, calls, rng, sizes, layout):
    batch, m, n, k = sizes

    def operand(rows, columns):
        if layout == "transposed":
            return whole_numbers(rng, (batch, columns, rows)), lambda x: x.mT
        if layout == "strided":
            return whole_numbers(rng, (batch, rows + 1, 2 * columns)), lambda x: x[:, :0:-1, 1::2]
        return whole_numbers(rng, (batch, rows, columns)), lambda x: x

    (a, left), (b, right), parent = operand(m, k), operand(k, n), cl.zeros((batch, m + 2, n + 2))
    cl.matmul(left(cl.asarray(a)), right(cl.asarray(b)), out=parent[:, 1:-1, 1:-1])
    assert_same(parent, np.pad(left(a) @ right(b), ((0, 0), (1, 1), (1, 1))))


@pytest.mark.parametrize("dtype", FLOATS)
def test_products_of_each_type_keep_nan_to_its_row(engine, calls, rng, dtype):
    a, b = whole_numbers(rng, (12, 70), dtype, 1), whole_numbers(rng, (70, 9), dtype, 1)
    a[3, 69] = np.nan
    with np.errstate(invalid="ignore"):
        expected = (a.astype("f8") @ b.astype("f8")).astype(dtype)
    assert_same(cl.asarray(a) @ cl.asarray(b), expected)


def test_joins_counts_and_look_ups_inside_a_tree(engine, calls, rng):
    a, b = whole_numbers(rng, (4, 3, 5)), whole_numbers(rng, (4, 2, 5), cl.int8)

    def formula(xp, a, b):
        joined = xp.concatenate([a[::-1], b, a[:, 1:2]], axis=1) * 2
        return joined, xp.sum(a[0, 0][(xp.arange(7) * 3 - 9) % 5] + 1)

    for got, expected in zip(
        formula(cl, cl.asarray(a), cl.asarray(b)), formula(np, a, b), strict=True
    ):
        assert_same(got, expected)
    assert len(calls) == 2


def test_long_sums_keep_their_accuracy(engine, device, calls, rng):
    values = rng.random(100_000 if device == "emulator" else 30_000_000, np.float32)
    x = cl.asarray(values).reshape(-1, 4)
    for axis in (None, 0):
        assert_close(x.sum(axis), values.reshape(-1, 4).sum(axis, np.float64), 1e-6)
