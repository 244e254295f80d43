"""Element-wise functions and the operators, against NumPy."""

import math
import operator

import numpy as np

import cuelist as cl
from tests.support.checks import COMPLEXES, FLOATS, INTEGERS, TYPES
from tests.support.differential import Case, differential_test
from tests.support.operands import (
    MATRIX_FORMS,
    NUMPY_TYPES,
    WRITABLE_FORMS,
    array,
    flag,
    integer,
    one_of,
    partner,
)

UNARY = """abs bitwise_invert ceil floor isfinite isinf isnan logical_not negative positive sign
    signbit square trunc"""
FLOAT_UNARY = """acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 reciprocal
    sin sinh sqrt tan tanh cbrt deg2rad exp2 fabs rad2deg rint"""
FLOAT_BINARY = "atan2 heaviside hypot logaddexp"
BINARY = """add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    copysign divide equal floor_divide fmax fmin fmod greater greater_equal less less_equal
    logical_and logical_or logical_xor maximum minimum multiply not_equal remainder subtract"""
ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
NO_WIDENING = "A tuple of integers does not widen a float"
POWER_ULPS = 128  # a complex x ** y is exp(y * log(x)), whose error grows with that exponent
SHARED = dict.fromkeys(("where", "dtype"), "One piece of code serves all: see the table of options")
PARTS = ("real", "imag")
COMPARISONS = "lt le gt ge eq ne"

matrix, numpy_matrix = array(forms=MATRIX_FORMS), array(None, NUMPY_TYPES, MATRIX_FORMS)
target = array((3,), [cl.float32, *COMPLEXES], WRITABLE_FORMS)
tolerance = one_of(0, 0.5, 99)
# NumPy's clip does not pass on a NaN in a complex bound, though its maximum does.
bound = one_of(None, partner(TYPES), partner(COMPLEXES, special=False), integer(-300, 300))
numbers = array(types=FLOATS + INTEGERS + COMPLEXES)
floats = array(types=[cl.float16, cl.float32, cl.float64, *COMPLEXES])


def out(draw):
    """Some of our 16-bit results are wider in NumPy, which then does not round them for `out`."""
    if any(getattr(x, "dtype", None) in (cl.float16, cl.bfloat16) for x in draw.arguments):
        return None
    return draw.array(None, NUMPY_TYPES, WRITABLE_FORMS)


def in_floats(name):
    """NumPy computes on small integers in float16, and their reciprocals in integers."""

    def reference(*operands, out=None):
        are_integers = all(np.asarray(x).dtype.kind in "biu" for x in operands)
        return getattr(np, name)(*operands, out=out, dtype=float if are_integers else None)

    return reference


def of_floats(formula):
    """What NumPy lacks, as a formula in float64."""

    def reference(x, *arguments, out=None, **options):
        x = np.asarray(x)
        result = np.asarray(formula(x.astype(float), *arguments, **options))
        return np.positive(result.astype(x.dtype if x.dtype.kind == "f" else float), out=out)

    return reference


def gelu(x, approximate="tanh"):
    return {
        "tanh": x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        "none": x * np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2,
    }[approximate]


FORMULAS = {
    "erf": np.vectorize(math.erf, [float]),
    "erfc": np.vectorize(math.erfc, [float]),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def rsqrt(x, out=None):
    if np.iscomplexobj(x):
        return np.divide(1, np.sqrt(x), out=out)
    return of_floats(lambda x: 1 / np.sqrt(x))(x, out=out)


def relu(x, out=None):
    return np.maximum(x, np.asarray(x).dtype.type(0), out=out)


def called(function):
    return lambda xp, *operands: function(*operands)


def operator_case(name, *operands):
    """The reflected operator is the plain one with a matrix on its right."""
    function = getattr(operator, f"__{name}__", None) or getattr(operator, f"__{name[1:]}__")
    ulps = POWER_ULPS if "pow" in name else None
    return Case(f"Matrix.__{name}__", *operands, call=called(function), complex_ulps=ulps)


def adds_to_an_alias(xp, x, y):
    element = x.reshape(-1)[0]
    total = element
    total += y
    return element, total


def sets(part):
    return lambda xp, x, values: setattr(x, part, values)


def two_outs(draw):
    return tuple([draw.array(None, [cl.int64, cl.float64], WRITABLE_FORMS) for _ in range(2)])


def nan(draw):
    return draw.operand([np.nan, 1])


CASES = [
    *[Case(name, array(), out=out, no_effect=SHARED) for name in UNARY.split()],
    *[Case(name, array(), partner(), out=out, no_effect=SHARED) for name in BINARY.split()],
    Case("pow", array(), partner(), out=out, no_effect=SHARED, complex_ulps=POWER_ULPS),
    *[
        Case(name, array(), out=out, no_effect=SHARED, reference=in_floats(name))
        for name in FLOAT_UNARY.split()
    ],
    *[
        Case(name, array(), partner(), out=out, no_effect=SHARED, reference=in_floats(name))
        for name in FLOAT_BINARY.split()
    ],
    *[
        Case(name, array(), out=out, no_effect=SHARED, reference=of_floats(f))
        for name, f in FORMULAS.items()
    ],
    Case("gelu", array(), approximate=one_of("tanh", "none"), out=out, reference=of_floats(gelu)),
    Case("rsqrt", array(), out=out, no_effect=SHARED, reference=rsqrt),
    Case("relu", array(), out=out, no_effect=SHARED, reference=relu, refuses="takes real numbers"),
    Case(
        "nextafter",
        *[array(None, [cl.float32], MATRIX_FORMS)] * 2,
        out=out,
        no_effect=SHARED,
        ulps=0,
    ),
    Case("where", array(types=[cl.bool, *INTEGERS]), partner(), partner(), refuses="not fit"),
    Case("where", array()),
    Case("clip", array(), bound, bound, out=out, accepts="positive", own_types=NO_WIDENING),
    Case(
        "clip",
        array(),
        a_min=bound,
        a_max=bound,
        accepts="positive",
        own_types=NO_WIDENING,
        reference=lambda x, a_min=None, a_max=None: np.clip(x, a_min, a_max),
    ),
    Case("round", numbers, decimals=integer(-2, 2), out=out, accepts="divide"),
    Case("real", matrix),
    Case("imag", matrix),
    Case("conj", floats, out=out),
    Case("angle", floats, deg=flag),
    Case("sinc", floats, ulps=32),  # the rounding error of pi * x grows with x
    *[Case(name, array(), out=out) for name in ("isposinf", "isneginf")],
    Case("divmod", array(), partner()),
    Case("divmod", *[array(None, [cl.int64])] * 2, out=two_outs),
    *[Case(f"Matrix.{name}", matrix, call=called(operator.attrgetter(name))) for name in PARTS],
    *[Case(f"Matrix.{name} =", target, array(one_of((), (3,))), call=sets(name)) for name in PARTS],
    Case(
        "nan_to_num",
        # A list would get the default float, and with it another largest value than in NumPy.
        array(None, [cl.float16, cl.float32, cl.float64, *COMPLEXES], (*MATRIX_FORMS, "array")),
        nan=integer(1, 3),
        posinf=integer(1, 3),
        neginf=-2.5,
        accepts="could not broadcast",
    ),
    *[
        Case(name, array(), partner(), rtol=tolerance, atol=tolerance, equal_nan=flag)
        for name in ("isclose", "allclose")
    ],
    *[Case(name, nan, nan, equal_nan=flag) for name in ("isclose", "allclose")],
    *[operator_case(name, matrix) for name in ("neg", "pos", "abs", "invert")],
    *[operator_case(name, matrix, partner()) for name in f"{ARITHMETIC} {COMPARISONS}".split()],
    *[operator_case(f"r{name}", partner(), matrix) for name in ARITHMETIC.split()],
    *[operator_case(f"i{name}", numpy_matrix, partner()) for name in ARITHMETIC.split()],
    Case("Matrix.__divmod__", matrix, partner(), call=called(divmod)),
    Case("Matrix.__rdivmod__", partner(), matrix, call=called(divmod)),
    Case("Matrix.__contains__", matrix, array(()), call=called(operator.contains)),
    Case("+= on an element", numpy_matrix, partner(), call=adds_to_an_alias),
]

test_against_numpy = differential_test(CASES)
