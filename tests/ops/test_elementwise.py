"""Every element-wise function against NumPy, on special values.

Each test records all its functions before it reads one, so that a GPU compiles few kernels.
"""

import operator

import ml_dtypes
import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import EPSILON, FLOATS, INTEGERS, assert_same, raises, whole_numbers

pytestmark = pytest.mark.emulated(quick=True)

SIGNED_UNARY = ["abs", "negative", "positive", "square", "ceil", "floor", "trunc", "round"]
SIGNED_BINARY = ["add", "subtract", "multiply", "floor_divide", "remainder"]
TESTS = ["isfinite", "isinf", "isnan", "signbit", "logical_not"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
LOGIC = ["logical_and", "logical_or", "logical_xor"]
BITS = ["bitwise_and", "bitwise_or", "bitwise_xor"]
SHIFTS = ["bitwise_left_shift", "bitwise_right_shift"]
ROUNDED_UNARY = [
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos"),
    *("atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "sigmoid", "silu", "gelu"),
]
ROUNDED_BINARY = ["atan2", "hypot", "pow", "logaddexp"]
CANCELLING = ["sigmoid", "silu", "gelu", "logaddexp"]
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
}


def special_values(dtype):
    if dtype == cl.bool:
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, limits.max - 1, limits.max]
        values += [-1, -2, -3, -7, -64, limits.min + 1, limits.min] if limits.min else []
        return np.array(values, dtype)
    limits = ml_dtypes.finfo(dtype)
    extremes = [float(x) for x in (limits.smallest_subnormal, limits.tiny, limits.max)]
    sizes = [0.0, 1e-3, 0.3, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.25, 30.0, 200.0, *extremes, np.inf]
    return np.array([*sizes, *(-size for size in sizes), np.nan]).astype(dtype)


def all_pairs(dtype):
    values = special_values(dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def by_numpy(name, operands, through):
    """The function on values widened to `through`, rounded back to their type."""
    with np.errstate(all="ignore"):
        function = ACTIVATIONS.get(name) or getattr(np, name)
        result = function(*(x.astype(through) for x in operands))
        return result if result.dtype == bool else result.astype(operands[0].dtype)


def mismatches(names, operands, through, agree):
    """For each function that goes wrong: its first such operands, its result, and NumPy's."""
    matrices = [cl.asarray(x) for x in operands]
    results = {name: getattr(cl, name)(*matrices) for name in names}
    found = {}
    for name, result in results.items():
        got, expected = result.numpy(), by_numpy(name, operands, through)
        assert got.dtype == expected.dtype, name
        if got.dtype in FLOATS:
            got, expected = got.astype(np.float64), expected.astype(np.float64)
        with np.errstate(all="ignore"):
            is_right = agree(name, got, expected) | (np.isnan(got) & np.isnan(expected))
        if wrong := np.flatnonzero(~is_right)[:3].tolist():
            found[name] = [[x[at].item() for x in (*operands, got, expected)] for at in wrong]
    return found


def exactly(name, got, expected):
    zero_has_either_sign = name in ("maximum", "minimum", "relu", "sign", "nextafter")
    return (got == expected) & (zero_has_either_sign | (np.signbit(got) == np.signbit(expected)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exact_functions_of_floats(engine, dtype):
    through = cl.float32 if dtype.itemsize == 2 else dtype
    unary = [*SIGNED_UNARY, *TESTS, "sign", "sqrt", "reciprocal", "relu"]
    binary = [*SIGNED_BINARY, *COMPARISONS, *LOGIC, "divide", "copysign", "maximum", "minimum"]
    assert not (
        mismatches(unary, [special_values(dtype)], through, exactly)
        | mismatches(binary, all_pairs(dtype), through, exactly)
        | mismatches(["nextafter"], all_pairs(dtype), dtype, exactly)
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rounded_functions_of_floats(engine, dtype):
    # CUDA's functions are within 4 units in the last place. 16-bit results only round once more.
    units = 1 if dtype.itemsize == 2 else 5
    smallest = float(ml_dtypes.finfo(dtype).smallest_subnormal)

    def nearly(name, got, expected):
        slack = EPSILON[dtype] if name in CANCELLING else smallest
        return np.isclose(got, expected, units * EPSILON[dtype], units * slack)

    assert not (
        mismatches(ROUNDED_UNARY, [special_values(dtype)], np.float64, nearly)
        | mismatches(ROUNDED_BINARY, all_pairs(dtype), np.float64, nearly)
    )


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_functions_of_integers(engine, dtype):
    unary = [*SIGNED_UNARY, *TESTS, "sign", "relu", "bitwise_invert"]
    binary = [*SIGNED_BINARY, *COMPARISONS, *LOGIC, *BITS, *SHIFTS, "maximum", "minimum"]
    bases, exponents = all_pairs(dtype)
    assert not (
        mismatches(unary, [special_values(dtype)], dtype, exactly)
        | mismatches(binary, all_pairs(dtype), dtype, exactly)
        | mismatches(["pow"], [bases[exponents >= 0], exponents[exponents >= 0]], dtype, exactly)
    )


def test_functions_of_bools(engine):
    unary = [*TESTS, "abs", "bitwise_invert"]
    binary = [*COMPARISONS, *LOGIC, *BITS, "add", "multiply", "maximum", "minimum"]
    assert not (
        mismatches(unary, [special_values(cl.bool)], bool, exactly)
        | mismatches(binary, all_pairs(cl.bool), bool, exactly)
    )


def test_negative_powers_of_integers(engine):
    x = cl.asarray([1, -1, -1, 2, 0])
    with raises(cl.ArgumentError, "no negative powers"):
        (x ** cl.asarray([-3, -3, -2, -1, -1])).numpy()
    with raises(cl.ArgumentError, -1):
        x**-1


def test_where_and_clip(engine):
    values = special_values(cl.float32)
    x, reverse = cl.asarray(values), cl.asarray(values[::-1])
    pairs = [
        (cl.where(x > 1, x, reverse), np.where(values > 1, values, values[::-1])),
        (cl.where(x, 1.0, 0), np.where(values, 1, 0).astype(np.float32)),
        (cl.where(False, x, 2), np.full_like(values, 2)),
        (cl.clip(x, -1, 2.5), np.clip(values, -1, 2.5)),
        (cl.clip(x, max=reverse), np.clip(values, None, values[::-1])),
        (cl.clip(x, min=0), np.clip(values, 0, None)),
        (cl.clip(x, 3, 1), np.clip(values, 3, 1)),
        (cl.clip(x), values),
    ]
    for got, expected in pairs:
        assert_same(got, expected)


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        (cl.float32, "add sub mul truediv floordiv mod"),
        (cl.int32, "add sub mul floordiv mod pow and or xor lshift rshift"),
    ],
    ids=["float32", "int32"],
)
def test_plain_reflected_and_in_place_operators(engine, dtype, names):
    left, right = np.array([1, 2, 3, 7], dtype), np.array([4, 2, 1, 3], dtype)
    x, y, pairs = cl.asarray(left), cl.asarray(right), []
    for name in names.split():
        plain, in_place = (getattr(operator, f"__{prefix}{name}__") for prefix in ("", "i"))
        target = cl.asarray(left)
        assert in_place(target, y) is target
        pairs += [(plain(x, y), plain(left, right)), (target, plain(left, right))]
        pairs += [(plain(x, 3), plain(left, 3)), (plain(3, x), plain(3, left))]
    for got, expected in pairs:
        assert_same(got, expected)


def test_comparison_and_unary_operators(engine):
    left, right = np.array([1, 2, -3], np.int32), np.array([2, 2, -4], np.int32)
    x, y = cl.asarray(left), cl.asarray(right)
    tests = [getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
    pairs = [(test(x, y), test(left, right)) for test in tests]
    pairs += [(test(2, x), test(2, left)) for test in tests]
    pairs += [(f(x), f(left)) for f in (operator.neg, operator.pos, operator.invert, abs)]
    pairs += zip(divmod(x, y) + divmod(7, x), divmod(left, right) + divmod(7, left), strict=True)
    for got, expected in pairs:
        assert_same(got, expected)
    assert x not in (None, "x", object(), slice(1))


def test_arrays_and_numpy_scalars_on_the_left_give_matrices(engine):
    values = np.array([1, 2], np.float32)
    x = cl.asarray(values)
    results = [values - x, np.float64(3) * x, values < x, operator.add([1.0, 1.0], x)]
    assert [result.tolist() for result in results] == [[0, 0], [3, 6], [False, False], [2, 3]]
    assert all(isinstance(result, cl.Matrix) for result in results)


@pytest.mark.parametrize(
    "shapes",
    [
        ((), ()),
        ((5, 1), (7,)),
        ((3, 8), (8,)),
        ((3, 8), (3, 1)),
        ((2, 1, 4), (3, 1)),
        ((0, 3), (1, 3)),
        ((2, 1, 2, 1, 2, 1, 2, 1), (3, 1, 3, 1, 3, 1, 3)),
        ((1031, 1), (1, 1029)),
    ],
    ids=str,
)
def test_broadcasting(engine, rng, shapes):
    a, b = (whole_numbers(rng, shape, largest=1000) for shape in shapes)
    assert_same(cl.asarray(a) - cl.asarray(b), a - b)


@pytest.mark.parametrize("dtype", [cl.float64, cl.float32, cl.float16, cl.uint8], ids=str)
def test_any_length_and_alignment_leaves_the_neighbours_alone(engine, rng, dtype):
    values = whole_numbers(rng, 70_020, dtype, 100)
    source = cl.asarray(values)
    for length in (1, 2, 3, 8, 15, 16, 17, 255, 1024, 2049, 70_000):
        for read_at, write_at in ((0, 0), (16, 8), (1, 0), (0, 3), (5, 5)):
            expected = np.full(length + 20, 77, dtype)
            target = cl.asarray(expected)
            cl.add(source[read_at:][:length], 1, out=target[write_at:][:length])
            expected[write_at:][:length] = values[read_at:][:length] + 1
            assert_same(target, expected)


def test_in_place_operands_may_overlap(engine, rng):
    values = whole_numbers(rng, (300, 300))
    x = cl.asarray(values)

    def change(matrix):
        matrix += matrix.T
        matrix[1:] -= matrix[:-1]
        matrix *= matrix[0]
        matrix -= matrix[2, 3]
        return matrix

    assert_same(change(x), change(values))


def test_refused_operations_leave_the_operands_alone(engine):
    x, whole, truth = cl.asarray([1.0, 2.0]), cl.asarray([1, 2]), cl.asarray([True])
    with raises(cl.ShapeError, (2,), (3,)):
        x + cl.ones(3)
    with raises(cl.ShapeError, (2, 2)):
        x += cl.ones((2, 2))
    with raises(cl.DTypeError, "float32", "int64"):
        whole /= 2
    for misuse in (
        *(lambda: x & x, lambda: ~x, lambda: x << 1, lambda: -truth, lambda: truth - truth),
        *(lambda: x + "1", lambda: x + None, lambda: x % 1j, lambda: cl.exp(x, out=np.ones(2))),
    ):
        with raises(cl.DTypeError):
            misuse()
    assert (x.tolist(), whole.tolist()) == ([1, 2], [1, 2])
