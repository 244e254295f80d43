"""Products as users call them. Small whole numbers make every route exact."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import (
    FLOATS,
    assert_close,
    assert_same,
    assert_works,
    raises,
    whole_numbers,
)

pytestmark = pytest.mark.emulated(quick=True)

LAYOUTS = {
    "plain": lambda x: x[:37, :37].copy(),
    "transposed": lambda x: x[:37, :37].copy().T,
    "offset": lambda x: x[1:38, 3:40],
    "strided": lambda x: x[:74:2, :111:3],
    "reversed": lambda x: x[36::-1, 36::-1],
}


def exact_product(a, b):
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


@pytest.mark.parametrize(
    "shapes",
    [
        *[((5,), (5,)), ((5,), (5, 3)), ((4, 5), (5,)), ((1, 1), (1, 1)), ((4, 5), (5, 3))],
        *[((5,), (2, 5, 3)), ((2, 4, 5), (5,)), ((2, 4, 5), (5, 3)), ((4, 5), (2, 5, 3))],
        *[((3, 70, 33), (3, 33, 65)), ((2, 1, 4, 5), (3, 5, 6)), ((1, 4, 5), (2, 3, 5, 1))],
        *[((2, 1, 2, 1, 2, 1, 3, 4), (2, 1, 2, 1, 2, 4, 3)), ((256, 384), (384, 512))],
        *[((4, 0), (0, 3)), ((0, 5), (5, 3)), ((4, 5), (5, 0)), ((0, 4, 5), (5, 3)), ((0,), (0,))],
    ],
    ids=str,
)
def test_matmul_follows_numpys_rules(engine, rng, shapes):
    a, b = (whole_numbers(rng, shape) for shape in shapes)
    expected = exact_product(a, b)
    assert_same(cl.asarray(a) @ cl.asarray(b), expected)
    out = cl.asarray(np.full_like(expected, np.nan))
    assert cl.matmul(a, b, out=out) is out
    assert_same(out, expected)


@pytest.mark.parametrize("left", LAYOUTS)
def test_every_pair_of_layouts(engine, rng, left):
    a, b = whole_numbers(rng, (2, 80, 120))
    for right in LAYOUTS.values():
        got = LAYOUTS[left](cl.asarray(a)) @ right(cl.asarray(b))
        assert_same(got, LAYOUTS[left](a) @ right(b))


def test_permuted_and_broadcast_batches(engine, rng):
    values = whole_numbers(rng, (2, 9, 3, 8))
    heads, expected = cl.asarray(values).transpose(0, 2, 1, 3), values.transpose(0, 2, 1, 3)
    assert_same(heads @ heads.mT, expected @ expected.mT)
    repeated = cl.broadcast_to(heads[0, 0, 0], (6, 8))
    assert_same(cl.matmul_nt(heads, repeated), expected @ np.tile(expected[0, 0, 0], (6, 1)).T)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "sizes", [(3, 2, 5), (1, 200, 4096), (130, 70, 99), (256, 256, 1024)], ids=str
)
def test_each_float_type_accumulates_widely(engine, rng, dtype, sizes):
    m, n, k = sizes
    a, b = (np.abs(whole_numbers(rng, shape, dtype)) for shape in ((m, k), (n, k)))
    assert_same(cl.matmul_nt(cl.asarray(a), cl.asarray(b)), exact_product(a, b.T))
    assert_same(cl.asarray(a) @ cl.asarray(b.T), exact_product(a, b.T))


def test_float64_is_true_float64(engine, rng):
    a, b = rng.standard_normal((2, 200, 200))
    assert_close(cl.matmul(a, b, precision="bf16"), a @ b, 1e-14)


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 2e-6), ("fast", 2e-5), ("bf16", 3e-2)])
def test_precision_comes_from_the_call_or_the_engine(device, rng, precision, bound):
    a, b = rng.standard_normal((2, 512, 512), np.float32)
    with cl.Engine(device, precision=precision):
        by_default = cl.matmul_nt(a, b).numpy()
    with cl.Engine(device, precision="fp32" if precision == "bf16" else "bf16"):
        named = cl.matmul_nt(a, b, precision=precision)
        assert_close(named, a.astype(np.float64) @ b.T, bound)
        assert_same(named, by_default)


def test_a_product_with_the_identity_is_exact(engine, rng):
    scales = 10.0 ** rng.integers(-29, 30, (512, 512))
    a = (rng.uniform(1, 2, (512, 512)) * scales).astype(np.float32)
    assert_same(cl.asarray(a) @ cl.eye(512), a)


@pytest.mark.parametrize("shape", [(6,), (4, 6), (2, 3, 4, 6)], ids=str)
def test_matmul_nt_keeps_the_leading_axes(engine, rng, shape):
    a, b = whole_numbers(rng, shape), whole_numbers(rng, (5, 6))
    assert_same(cl.matmul_nt(a, b), a @ b.T)
    assert_same(cl.linear(a, b), a @ b.T)
    assert_same(a @ cl.asarray(b).T, a @ b.T)


@pytest.mark.parametrize("activation", [None, "relu", "gelu", "silu"])
@pytest.mark.parametrize("sizes", [(1, 33, 50), (300, 256, 512)], ids=str)
def test_linear(engine, rng, activation, sizes):
    m, n, k = sizes
    x, weight, bias = (rng.standard_normal(s, np.float32) / 4 for s in ((m, k), (n, k), n))
    y = x.astype(np.float64) @ weight.T + bias
    expected = {
        None: y,
        "relu": np.maximum(y, 0),
        "gelu": 0.5 * y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))),
        "silu": y / (1 + np.exp(-y)),
    }[activation]
    assert_close(cl.linear(x, weight, bias, activation=activation), expected, 3e-6)


def test_16_bit_linear_rounds_once(engine):
    x, weight = cl.asarray([[256, 1]], cl.bfloat16), cl.ones((1, 2), cl.bfloat16)
    assert_same(cl.linear(x, weight, cl.full(1, -256, cl.bfloat16)), np.ones((1, 1), cl.bfloat16))


def test_out_may_be_any_view(engine, rng):
    a, b = whole_numbers(rng, (2, 37, 37))
    bias = whole_numbers(rng, 37)
    for view in (lambda x: x[:37, :37].T, *(LAYOUTS[n] for n in ("offset", "strided", "reversed"))):
        expected = np.full((80, 120), np.nan, np.float32)
        plain, shifted = cl.asarray(expected), cl.asarray(expected)
        cl.matmul_nt(a, b, out=view(plain))
        view(expected)[...] = a @ b.T
        assert_same(plain, expected)
        cl.linear(a, b, bias, out=view(shifted))
        view(expected)[...] += bias
        assert_same(shifted, expected)


def test_out_may_be_an_operand(engine, rng):
    values = whole_numbers(rng, (150, 150), largest=1)
    first, second, third = (cl.asarray(values) for _ in range(3))
    cl.matmul_nt(first, first, out=first)
    second @= second
    cl.linear(third, values, third[0], out=third)
    assert_same(first, values @ values.T)
    assert_same(second, values @ values)
    assert_same(third, values @ values.T + values[0])


def test_refused_products_name_the_cause(engine):
    a, b, out = cl.ones((2, 3)), cl.ones((4, 3)), cl.zeros((2, 4))
    with raises(cl.ShapeError, (2, 3), (3, 4), "use matmul."):
        cl.matmul_nt(a, b.T, out=out)
    with raises(cl.ShapeError, (2, 3), (4, 3), "matmul_nt"):
        a @ b
    with raises(cl.ShapeError, (4, 2), (2, 4)):
        cl.matmul_nt(a, b, out=out.T)
    for misuse in (
        lambda: a @ 2.0,
        lambda: cl.matmul_nt(a, b[0]),
        lambda: cl.ones((2, 2, 3)) @ cl.ones((3, 3, 2)),
        lambda: cl.linear(a, b, cl.ones(3), out=out),
        lambda: cl.linear(a[0], b, cl.ones(1)),
    ):
        with raises(cl.ShapeError):
            misuse()
    with raises(cl.DTypeError, "float32", "float16"):
        cl.matmul_nt(a, b.astype(cl.float16))
    for misuse in (
        lambda: cl.matmul_nt(a.astype(cl.int32), b.astype(cl.int32)),
        lambda: cl.matmul_nt(a, b, out=out.astype(cl.float64)),
        lambda: cl.matmul_nt(a, b, out=np.zeros((2, 4), np.float32)),
        lambda: cl.linear(a, b, cl.ones(4, cl.float64)),
    ):
        with raises(cl.DTypeError):
            misuse()
    with raises(cl.ArgumentError, "tanh"):
        cl.linear(a, b, activation="tanh", out=out)
    with raises(cl.ArgumentError, "tf32"):
        cl.matmul_nt(a, b, precision="tf32", out=out)
    assert not out.numpy().any()
    assert_works(engine)


@pytest.mark.gpu
def test_an_output_and_an_operand_of_50_000_squared(rng):
    a, b = whole_numbers(rng, (2, 50_000, 16), largest=1)
    with cl.Engine("cuda") as engine:
        left = cl.asarray(a)
        huge = cl.matmul_nt(left, b)
        engine.submit()
        last_rows = a[-3:] @ b.T
        assert_same(huge[-3:], last_rows)
        assert_same(huge[:, -1], a @ b[-1])
        assert_same(cl.matmul_nt(huge, left.T.copy())[-3:], last_rows @ a)
        assert_same(cl.matmul_nt(left[:, 0].copy(), huge)[-3:], last_rows @ a[:, 0])
        huge += 1
        assert_same(cl.sum(huge, axis=1)[-3:], (last_rows + 1).sum(1))
        huge[-1, -2] = 99
        assert cl.argmax(huge).item() == 50_000**2 - 2
        assert "99." in repr(huge)
