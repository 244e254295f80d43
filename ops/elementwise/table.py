"""The element-wise functions. A new one is a row here, and a line in cuelist/_functions/.

Operands are promoted to one type, and 16-bit floats are then widened to float32. Both meanings
work on those values, and the result is rounded back. A function refuses complex operands unless it
is listed in `TAKES_COMPLEX`.
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cuelist.ops.elementwise import complex_meanings
from cuelist.ops.elementwise.complex_meanings import make_complex

# The constants of SplitMix64, which `op::split_mix` has too. A round is a shift and a multiplier.
SPLIT_MIX_STEP = 0x9E3779B97F4A7C15
SPLIT_MIX_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)


class Takes(Enum):
    ANY = auto()
    NUMBERS = auto()  # bools are refused, as in NumPy
    INTEGERS = auto()  # or bools
    COMPLEX = auto()
    AS_NUMBER = auto()  # bools become int8
    AS_FLOAT = auto()  # integers and bools become the default float
    AS_BOOL = auto()


class Function(NamedTuple):
    """In `cuda`, {0}, {1} and {2} are the operands."""

    takes: Takes
    numpy: Callable[..., Any]
    cuda: str
    gives_bool: bool = False
    widens: bool = True


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(x: Any) -> Any:
    # 0.5 (1 + tanh u) is sigmoid(2u), which does not cancel for negative u.
    return x / (1 + np.exp(x * (-1.5957691216057308 - 0.07135481627260025 * x * x)))


def _from_math(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), float, x.size).reshape(x.shape)


def _exact_gelu(x: Any) -> Any:
    wide = x.astype(np.float64)
    return wide * 0.5 * _from_math(math.erfc)(wide * -0.7071067811865476)


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind in "fc":
        return np.power(base, exponent)
    whole = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, whole)


def _to_the(exponent: float, base: Any) -> Any:
    return np.power(base, np.full((1,) * base.ndim, exponent, base.dtype))


def _keeping_integers(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x) if x.dtype.kind in "fc" else x.copy()


def _split_mix(seed: Any, position: Any) -> Any:
    state = np.atleast_1d(seed).astype(np.uint64) + position.astype(np.uint64) * SPLIT_MIX_STEP
    for shift, multiplier in SPLIT_MIX_ROUNDS:
        state = (state ^ (state >> shift)) * multiplier
    return state.reshape(np.broadcast_shapes(seed.shape, position.shape))


def _float_function(name: str, numpy: Callable[..., Any], arity: int = 1) -> tuple[str, Function]:
    arguments = ", ".join(f"{{{number}}}" for number in range(arity))
    return name, Function(Takes.AS_FLOAT, numpy, f"{name}({arguments})")


FUNCTIONS: dict[str, Function] = {
    "copy": Function(Takes.ANY, np.copy, "{0}", widens=False),
    "where": Function(Takes.ANY, np.where, "{0} ? {1} : {2}", widens=False),
    # Arithmetic
    "add": Function(Takes.ANY, np.add, "op::add({0}, {1})"),
    "subtract": Function(Takes.NUMBERS, np.subtract, "op::subtract({0}, {1})"),
    "multiply": Function(Takes.ANY, np.multiply, "op::multiply({0}, {1})"),
    "divide": Function(Takes.AS_FLOAT, complex_meanings.divide, "{0} / {1}"),
    "floor_divide": Function(Takes.AS_NUMBER, np.floor_divide, "op::divmod({0}, {1}).quotient"),
    "remainder": Function(Takes.AS_NUMBER, np.remainder, "op::divmod({0}, {1}).remainder"),
    "pow": Function(Takes.AS_NUMBER, _power, "op::power({0}, {1})"),
    "square": Function(Takes.AS_NUMBER, np.square, "op::multiply({0}, {0})"),
    "reciprocal": Function(Takes.AS_FLOAT, np.reciprocal, "1 / {0}"),
    "negative": Function(Takes.NUMBERS, np.negative, "op::negative({0})"),
    "positive": Function(Takes.NUMBERS, np.positive, "{0}"),
    "abs": Function(Takes.ANY, np.abs, "op::magnitude({0})"),
    "sign": Function(Takes.NUMBERS, complex_meanings.sign, "op::sign({0})"),
    "maximum": Function(Takes.ANY, np.maximum, "op::maximum({0}, {1})"),
    "minimum": Function(Takes.ANY, np.minimum, "op::minimum({0}, {1})"),
    "fmax": Function(Takes.ANY, np.fmax, "op::maximum_of_numbers({0}, {1})"),
    "fmin": Function(Takes.ANY, np.fmin, "op::minimum_of_numbers({0}, {1})"),
    "fmod": Function(Takes.AS_NUMBER, np.fmod, "op::truncated_remainder({0}, {1})"),
    # Complex numbers. The last two serve the expansion of a product's operand
    "complex": Function(Takes.AS_FLOAT, make_complex, "op::make_complex({0}, {1})"),
    "conj": Function(Takes.ANY, _keeping_integers(np.conj), "op::conjugate({0})"),
    "times_i": Function(Takes.COMPLEX, lambda z: make_complex(-z.imag, z.real), "op::times_i({0})"),
    "swap_parts": Function(
        Takes.COMPLEX, lambda z: make_complex(z.imag, z.real), "op::swap_parts({0})"
    ),
    # Rounding
    "ceil": Function(Takes.ANY, _keeping_integers(np.ceil), "op::round_up({0})"),
    "floor": Function(Takes.ANY, _keeping_integers(np.floor), "op::round_down({0})"),
    "trunc": Function(Takes.ANY, _keeping_integers(np.trunc), "op::round_to_zero({0})"),
    "round": Function(Takes.ANY, _keeping_integers(np.rint), "op::round_to_even({0})"),
    "rint": Function(Takes.AS_FLOAT, np.rint, "op::round_to_even({0})"),
    # Functions of floats
    **dict(
        _float_function(name, getattr(np, name))
        for name in (
            *("fabs", "sqrt", "cbrt", "exp", "exp2", "log", "log2", "log10"),
            *("sin", "cos", "tan", "asin", "acos", "atan"),
            *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
    ),
    **dict(_float_function(name, getattr(np, name), 2) for name in ("atan2", "copysign")),
    **dict(_float_function(name, _from_math(getattr(math, name))) for name in ("erf", "erfc")),
    **dict(_float_function(name, getattr(complex_meanings, name)) for name in ("expm1", "log1p")),
    "heaviside": Function(Takes.AS_FLOAT, np.heaviside, "op::heaviside({0}, {1})"),
    "deg2rad": Function(Takes.AS_FLOAT, np.deg2rad, "op::to_radians({0})"),
    "rad2deg": Function(Takes.AS_FLOAT, np.rad2deg, "op::to_degrees({0})"),
    "rsqrt": Function(Takes.AS_FLOAT, lambda x: 1 / np.sqrt(x), "rsqrt({0})"),
    "hypot": Function(Takes.AS_FLOAT, np.hypot, "op::hypotenuse({0}, {1})"),
    "logaddexp": Function(Takes.AS_FLOAT, np.logaddexp, "op::log_add_exp({0}, {1})"),
    "nextafter": Function(Takes.AS_FLOAT, np.nextafter, "op::next_after({0}, {1})", widens=False),
    # Activations
    "relu": Function(Takes.ANY, lambda x: np.maximum(x, x.dtype.type(0)), "op::relu({0})"),
    "sigmoid": Function(Takes.AS_FLOAT, _sigmoid, "op::sigmoid({0})"),
    "silu": Function(Takes.AS_FLOAT, lambda x: x / (1 + np.exp(-x)), "{0} * op::sigmoid({0})"),
    "gelu": Function(Takes.AS_FLOAT, _gelu, "op::gelu({0})"),
    "exact_gelu": Function(Takes.AS_FLOAT, _exact_gelu, "op::exact_gelu({0})", widens=False),
    # For gradients: y, which is x times a derivative, but 0 where x is 0 and that is not finite
    "clear_masked": Function(
        Takes.AS_FLOAT,
        lambda x, y: np.where((x == 0) & np.isnan(y), x, y),
        "{0} == 0 && isnan({1}) ? {0} : {1}",
    ),
    # Tests
    "equal": Function(Takes.ANY, np.equal, "{0} == {1}", gives_bool=True),
    "not_equal": Function(Takes.ANY, np.not_equal, "{0} != {1}", gives_bool=True),
    "less": Function(Takes.ANY, np.less, "{0} < {1}", gives_bool=True),
    "less_equal": Function(Takes.ANY, np.less_equal, "{0} <= {1}", gives_bool=True),
    "greater": Function(Takes.ANY, np.greater, "{0} > {1}", gives_bool=True),
    "greater_equal": Function(Takes.ANY, np.greater_equal, "{0} >= {1}", gives_bool=True),
    "isfinite": Function(Takes.AS_FLOAT, np.isfinite, "isfinite({0})", gives_bool=True),
    "isinf": Function(Takes.AS_FLOAT, np.isinf, "isinf({0})", gives_bool=True),
    "isnan": Function(Takes.AS_FLOAT, np.isnan, "isnan({0})", gives_bool=True),
    "signbit": Function(Takes.AS_FLOAT, np.signbit, "signbit({0})", gives_bool=True),
    # Logic and bits
    "logical_and": Function(Takes.AS_BOOL, np.logical_and, "{0} && {1}"),
    "logical_or": Function(Takes.AS_BOOL, np.logical_or, "{0} || {1}"),
    "logical_xor": Function(Takes.AS_BOOL, np.logical_xor, "{0} != {1}"),
    "logical_not": Function(Takes.AS_BOOL, np.logical_not, "!{0}"),
    "bitwise_and": Function(Takes.INTEGERS, np.bitwise_and, "{0} & {1}"),
    "bitwise_or": Function(Takes.INTEGERS, np.bitwise_or, "{0} | {1}"),
    "bitwise_xor": Function(Takes.INTEGERS, np.bitwise_xor, "{0} ^ {1}"),
    "bitwise_invert": Function(Takes.INTEGERS, np.invert, "op::invert({0})"),
    "bitwise_left_shift": Function(Takes.INTEGERS, np.left_shift, "op::shift_left({0}, {1})"),
    "bitwise_right_shift": Function(Takes.INTEGERS, np.right_shift, "op::shift_right({0}, {1})"),
    # For dropout: 64 random bits, from a seed and an element's position
    "split_mix": Function(Takes.INTEGERS, _split_mix, "op::split_mix({0}, {1})"),
}

# Exponents for which a root and a product or a quotient are as accurate as `pow`, and far quicker.
QUICK_POWERS = {
    2: "square", 0.5: "sqrt", -1: "reciprocal", 3: "cube", -2: "inverse_square",
    1.5: "root_cubed", -0.5: "inverse_root", -1.5: "inverse_root_cubed",
}  # fmt: skip
FUNCTIONS |= {
    name: Function(Takes.AS_FLOAT, partial(_to_the, exponent), f"op::{name}({{0}})")
    for exponent, name in QUICK_POWERS.items()
    if name not in FUNCTIONS
}

# These compute what another function does, and differ only in their derivative at a kink.
SAME_VALUES = {"clip_below": "maximum", "clip_above": "minimum", "root_of_squares": "sqrt"}
FUNCTIONS |= {name: FUNCTIONS[other] for name, other in SAME_VALUES.items()}

# Roughly how many instructions a function takes in float32, where that is more than a few.
INSTRUCTIONS = {
    name: count
    for count, names in {
        4: "split_mix",  # its operands have 64 bits, so it counts as five times that
        5: "inverse_root rsqrt",
        9: "divide reciprocal sqrt root_of_squares exp exp2",
        15: "inverse_square root_cubed inverse_root_cubed nextafter",
        22: "sigmoid silu gelu tanh expm1 log log1p log2 log10 asin acos atan sinh cosh",
        30: "erf erfc exact_gelu cbrt",
        40: "sin cos tan floor_divide remainder fmod atan2 asinh acosh atanh hypot logaddexp",
        70: "pow",
    }.items()
    for name in names.split()
}
# The same for complex64, for every function that takes complex operands.
COMPLEX_INSTRUCTIONS = {
    name: count
    for count, names in {
        1: "copy positive conj times_i swap_parts",
        2: "where add subtract negative round rint equal not_equal isfinite isinf isnan",
        3: "logical_and logical_or logical_xor logical_not",
        6: "multiply square less less_equal greater greater_equal maximum minimum fmax fmin",
        7: "clip_below clip_above",
        30: "abs",
        40: "divide reciprocal",
        60: "exp exp2 sign sqrt root_of_squares",
        100: "rsqrt expm1 log log1p log2 log10 sin cos tan sinh cosh tanh atan atanh",
        200: "pow asin acos asinh acosh",
    }.items()
    for name in names.split()
}
TAKES_COMPLEX = frozenset(COMPLEX_INSTRUCTIONS)
LONG_FUNCTION = 30  # with their rare paths these take hundreds, so fewer of them share a kernel
