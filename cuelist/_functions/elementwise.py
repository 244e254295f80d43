"""The element-wise functions, under the array API standard's names. Operands broadcast."""

import builtins
from typing import Any, Protocol, overload

import numpy as np

from cuelist._array.coercion import as_matrix, comparable, one_of, widened
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_destination, as_operands
from cuelist._array.power import check_exponent, recorder_of
from cuelist._functions.data_types import finfo
from cuelist._functions.select import nonzero
from cuelist.engine import dtypes
from cuelist.ops.checks import check_choice, flag, integer
from cuelist.ops.elementwise.record import apply
from cuelist.ops.elementwise.table import FUNCTIONS
from cuelist.ops.promotion import DEFAULT_TYPES


class Unary(Protocol):
    def __call__(self, x: Any, /, *, out: Matrix | None = None) -> Matrix: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, /, *, out: Matrix | None = None) -> Matrix: ...


def _record(name: str, out: Matrix | None, *values: Any) -> Matrix:
    operands = as_operands(*values, is_compared=FUNCTIONS[name].gives_bool, out=out)
    if name == "pow":
        check_exponent(operands[0], operands[1], values[1])
    if out is None:
        return Matrix(recorder_of(name)(name, *operands))
    recorder_of(name)(name, *operands, out=as_destination(out, "out"))
    return out


def _named(function: Any, name: str, meaning: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{meaning}, for each element."
    return function


def _unary(name: str, meaning: str) -> Unary:
    def call(x: Any, /, *, out: Matrix | None = None) -> Matrix:
        if out is None and type(x) is Matrix:
            return Matrix(apply(name, x._view))
        return _record(name, out, x)

    function: Unary = _named(call, name, meaning)
    return function


def _binary(name: str, meaning: str) -> Binary:
    record = recorder_of(name)

    def call(x: Any, y: Any, /, *, out: Matrix | None = None) -> Matrix:
        if out is None and type(x) is Matrix:
            if type(y) is Matrix:
                return Matrix(record(name, x._view, y._view))
            if type(y) in DEFAULT_TYPES:
                return Matrix(record(name, x._view, y))
        return _record(name, out, x, y)

    function: Binary = _named(call, name, meaning)
    return function


@overload
def where(condition: Any, /) -> tuple[Matrix, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> Matrix: ...
def where(condition: Any, x: Any = None, y: Any = None, /) -> Matrix | tuple[Matrix, ...]:
    """x where `condition` is nonzero, and y elsewhere. With neither, it is `nonzero`."""
    if x is None and y is None:
        return nonzero(condition)
    return _record("where", None, condition, x, y)


def clip(
    x: Any,
    /,
    min: Any = None,
    max: Any = None,
    *,
    out: Matrix | None = None,
    a_min: Any = None,
    a_max: Any = None,
) -> Matrix:
    """x held between `min` and `max`, which NumPy calls `a_min` and `a_max`. Either may be None."""
    min, max = one_of(min=min, a_min=a_min), one_of(max=max, a_max=a_max)
    if isinstance(x, (Matrix, np.ndarray)) and x.dtype in dtypes.INTEGERS:
        # A Python integer beyond the type's range holds nothing back.
        limits = np.iinfo(x.dtype)
        min = None if isinstance(min, int) and min < limits.min else min
        max = None if isinstance(max, int) and max > limits.max else max
    if max is None:
        return _record("copy", out, x) if min is None else maximum(x, min, out=out)
    return minimum(as_matrix(x) if min is None else maximum(x, min), max, out=out)


def gelu(x: Any, /, approximate: str = "tanh", *, out: Matrix | None = None) -> Matrix:
    """The GELU activation: its tanh form, or with "none" the exact one."""
    is_exact = check_choice(approximate, "approximate", "tanh", "none") == "none"
    return _record("exact_gelu" if is_exact else "gelu", out, x)


def round(x: Any, /, decimals: int = 0, *, out: Matrix | None = None) -> Matrix:
    """x rounded to so many decimal places, with ties to even."""
    decimals = integer(decimals, "decimals", -300)
    if decimals == 0 or (decimals > 0 and (x := as_matrix(x)).dtype not in dtypes.FLOATS):
        return _record("round", out, x)
    x, power = as_matrix(x), 10.0 ** min(builtins.abs(decimals), 300)
    fits_float32 = x.dtype in dtypes.FLOATS and power < finfo(dtypes.float32).max
    wide = widened(x) if fits_float32 else x.astype(dtypes.float64)
    rounded = round(wide * power) / power if decimals > 0 else round(wide / power) * power
    return _record("copy", out, where(isfinite(rounded), rounded, wide).astype(x.dtype))


def real(x: Any, /) -> Matrix:
    """x, since every type is real."""
    return as_matrix(x)


def conj(x: Any, /) -> Matrix:
    """A copy of x, since every type is real."""
    return _record("copy", None, x)


def imag(x: Any, /) -> Matrix:
    """Zeros, since every type is real."""
    return where(False, as_matrix(x), False)


def nan_to_num(x: Any, /, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Matrix:
    """With numbers in place of NaN and Inf. Those for Inf default to the type's extremes."""
    x = as_matrix(x)
    if x.dtype not in dtypes.FLOATS:
        return _record("copy", None, x)
    largest = finfo(x.dtype).max
    others = where(x == np.inf, largest if posinf is None else posinf, where(isnan(x), nan, x))
    return where(x == -np.inf, -largest if neginf is None else neginf, others)


def isclose(
    x: Any, y: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Matrix:
    """Whether abs(x - y) <= atol + rtol * abs(y)."""
    a, b = (widened(m) if m.dtype in dtypes.FLOATS else m.astype(float) for m in comparable(x, y))
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & isfinite(b) | (a == b)
    return is_close | isnan(a) & isnan(b) if flag(equal_nan, "equal_nan") else is_close


def allclose(
    x: Any, y: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Matrix:
    """Whether `isclose` holds everywhere, as a 0-d matrix."""
    return isclose(x, y, rtol, atol, equal_nan).all()


abs = _unary("abs", "The magnitude")
acos = _unary("acos", "The inverse cosine")
acosh = _unary("acosh", "The inverse hyperbolic cosine")
asin = _unary("asin", "The inverse sine")
asinh = _unary("asinh", "The inverse hyperbolic sine")
atan = _unary("atan", "The inverse tangent")
atanh = _unary("atanh", "The inverse hyperbolic tangent")
bitwise_invert = _unary("bitwise_invert", "~x")
ceil = _unary("ceil", "x rounded up")
cos = _unary("cos", "The cosine")
cosh = _unary("cosh", "The hyperbolic cosine")
erf = _unary("erf", "The error function")
erfc = _unary("erfc", "1 - erf(x), accurate for large x")
exp = _unary("exp", "e to the power x")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0")
floor = _unary("floor", "x rounded down")
isfinite = _unary("isfinite", "Whether x is neither infinite nor NaN")
isinf = _unary("isinf", "Whether x is infinite")
isnan = _unary("isnan", "Whether x is NaN")
log = _unary("log", "The natural logarithm")
log10 = _unary("log10", "The logarithm to base 10")
log1p = _unary("log1p", "log(1 + x), accurate near 0")
log2 = _unary("log2", "The logarithm to base 2")
logical_not = _unary("logical_not", "Whether x is zero")
negative = _unary("negative", "-x")
positive = _unary("positive", "+x")
reciprocal = _unary("reciprocal", "1 / x")
relu = _unary("relu", "maximum(x, 0)")
rsqrt = _unary("rsqrt", "1 / sqrt(x)")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x))")
sign = _unary("sign", "-1, 0 or 1")
signbit = _unary("signbit", "Whether the sign bit is set")
silu = _unary("silu", "x * sigmoid(x)")
sin = _unary("sin", "The sine")
sinh = _unary("sinh", "The hyperbolic sine")
sqrt = _unary("sqrt", "The square root")
square = _unary("square", "x * x")
tan = _unary("tan", "The tangent")
tanh = _unary("tanh", "The hyperbolic tangent")
trunc = _unary("trunc", "x rounded toward zero")

add = _binary("add", "x + y")
atan2 = _binary("atan2", "The angle of the point (y, x): the inverse tangent of x / y")
bitwise_and = _binary("bitwise_and", "x & y")
bitwise_left_shift = _binary("bitwise_left_shift", "x << y")
bitwise_or = _binary("bitwise_or", "x | y")
bitwise_right_shift = _binary("bitwise_right_shift", "x >> y")
bitwise_xor = _binary("bitwise_xor", "x ^ y")
copysign = _binary("copysign", "x with the sign of y")
divide = _binary("divide", "x / y")
equal = _binary("equal", "x == y")
floor_divide = _binary("floor_divide", "x // y")
greater = _binary("greater", "x > y")
greater_equal = _binary("greater_equal", "x >= y")
hypot = _binary("hypot", "sqrt(x * x + y * y), without overflow")
less = _binary("less", "x < y")
less_equal = _binary("less_equal", "x <= y")
logaddexp = _binary("logaddexp", "log(exp(x) + exp(y)), without overflow")
logical_and = _binary("logical_and", "Whether both are nonzero")
logical_or = _binary("logical_or", "Whether either is nonzero")
logical_xor = _binary("logical_xor", "Whether just one is nonzero")
maximum = _binary("maximum", "The greater one, or NaN if either is NaN")
minimum = _binary("minimum", "The lesser one, or NaN if either is NaN")
multiply = _binary("multiply", "x * y")
nextafter = _binary("nextafter", "The next value after x toward y")
not_equal = _binary("not_equal", "x != y")
pow = _binary("pow", "x ** y")
remainder = _binary("remainder", "x % y, with the sign of y")
subtract = _binary("subtract", "x - y")

# NumPy's spellings
arccos, arccosh, arcsin, arcsinh, arctan, arctanh = acos, acosh, asin, asinh, atan, atanh
absolute, arctan2, mod, power = abs, atan2, remainder, pow
