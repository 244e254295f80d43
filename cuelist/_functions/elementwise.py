"""Functions that compute each element of the result from the same element of their operands.

They have the array API standard's names, and their operands broadcast. Those at the end of this
file are rows of ``ops/elementwise/table.py``, and their docstrings are put together from that row.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, overload

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import as_destination, as_operands, runtime_among
from cuelist._array.power import check_exponent, recorder_of
from cuelist._functions.select import nonzero
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.engine import engine_of
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.ops.checks import check_choice
from cuelist.ops.elementwise.record import apply
from cuelist.ops.elementwise.table import FUNCTIONS, TAKES_COMPLEX, Takes
from cuelist.ops.promotion import DEFAULT_TYPES, check_storable

# The parts of the generated docstrings.
_ONE_OPERAND = "x : array_like\n    The values."
_TWO_OPERANDS = "x, y : array_like\n    The operands. They broadcast, and are promoted to one type."
_RESULT_TYPES = {
    Takes.ANY: "Values in the type of the input.",
    Takes.NUMBERS: "Values in the type of the input, which must not be bool.",
    Takes.INTEGERS: "Values in the type of the input, which must be an integer type or bool.",
    Takes.AS_NUMBER: "Values in the type of the input. Bools give int8.",
    Takes.AS_FLOAT: "Floats. Integers and bools give the engine's default float.",
    Takes.AS_BOOL: "Bools. Every input but zero counts as true.",
}


class Unary(Protocol):
    """The signature of an element-wise function of one operand."""

    def __call__(
        self, x: Any, /, out: Matrix | None = None, *, where: Any = True, dtype: Any = None
    ) -> Matrix: ...


class Binary(Protocol):
    """The signature of an element-wise function of two operands. ufunc_methods.py adds methods."""

    __name__: str
    outer: Callable[..., Matrix]
    reduce: Callable[..., Matrix]
    accumulate: Callable[..., Matrix]
    at: Callable[..., None]

    def __call__(
        self, x: Any, y: Any, /, out: Matrix | None = None, *, where: Any = True, dtype: Any = None
    ) -> Matrix: ...


BINARY_FUNCTIONS: list[Binary] = []  # all that `_binary` has made


def record_function(name: str, out: Matrix | None, *values: Any) -> Matrix:
    """Record the function ``name`` of the table, for operands of any kind that users may pass."""
    operands = as_operands(*values, is_compared=FUNCTIONS[name].gives_bool, out=out)
    if name == "pow":
        check_exponent(operands[0], operands[1], values[1])
    if out is None:
        return Matrix(recorder_of(name)(name, *operands))
    recorder_of(name)(name, *operands, out=as_destination(out, "out"))
    return out


def _with_options(name: str, out: Matrix | None, mask: Any, dtype: Any, *values: Any) -> Matrix:
    """Record a function of the table with NumPy's keywords `where` (here `mask`) and `dtype`."""
    if mask is True and dtype is None:
        return record_function(name, out, *values)
    result = (
        record_function(name, None, *values) if dtype is None else _in_type(name, dtype, values)
    )
    if mask is True:
        return result if out is None else record_function("copy", out, result)
    mask = as_matrices(result, mask)[1]
    if mask.dtype != dtypes.boolean:
        raise DTypeError(f"where holds bools; got {mask.dtype}. Compare it with 0 first.")
    if out is None:
        return where(mask, result, False)
    check_storable(result.dtype, as_destination(out, "out").layout.dtype)
    return record_function("where", out, mask, result.astype(out.dtype, copy=False), out)


def _in_type(name: str, requested: Any, values: Sequence[Any]) -> Matrix:
    """Record a function on operands that are converted to the type of its result."""
    row, dtype = FUNCTIONS[name], dtypes.resolve(requested)
    if not row.gives_bool and row.takes is not Takes.AS_BOOL:
        engine = engine_of(runtime_among(values))
        for value in values:
            own = dtype if type(value) is int and dtype.kind == "u" else _type_of(value)
            check_storable(own, dtype)
        values = [asarray(value, dtype, engine=engine) for value in values]
    result = record_function(name, None, *values)
    if result.dtype != dtype:
        raise DTypeError(f"{name} cannot give {dtype} here. Convert its result with .astype().")
    return result


def _type_of(value: Any) -> DType:
    return DEFAULT_TYPES[type(value)] if type(value) in DEFAULT_TYPES else as_matrix(value).dtype


def _documented(function: Any, name: str, summary: str, operands: str, details: str) -> Any:
    """Give a function that a factory made its public name and its docstring."""
    row = FUNCTIONS[name]
    result = "Bools." if row.gives_bool else _RESULT_TYPES[row.takes]
    if name not in TAKES_COMPLEX:
        operands += " Complex numbers are refused."
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"""For each element, {summary}.

Parameters
----------
{operands}
out
    A matrix to write the result to, which is then returned. The operands broadcast to its
    shape. Its type must not be of a lower kind than the result's, in the order bool, unsigned
    integer, signed integer, float, complex.
where : array_like of bool, optional
    Where to write the result. Elsewhere ``out`` keeps its values, and a new result holds zeros.
dtype : dtype, optional
    The type of the result, to which the operands are converted first.

Returns
-------
Matrix
    {result}
{details}"""
    return function


def _note(text: str) -> str:
    return f"\nNotes\n-----\n{text}\n"


def _example(call: str, printed: str) -> str:
    return f"\nExamples\n--------\n>>> cl.{call}.tolist()\n{printed}\n"


def _unary(name: str, summary: str, details: str = "") -> Unary:
    def call(
        x: Any, /, out: Matrix | None = None, *, where: Any = True, dtype: Any = None
    ) -> Matrix:
        if out is None and type(x) is Matrix and where is True and dtype is None:
            return Matrix(apply(name, x._view))  # the common case needs no conversion
        return _with_options(name, out, where, dtype, x)

    function: Unary = _documented(call, name, summary, _ONE_OPERAND, details)
    return function


def _binary(name: str, summary: str, details: str = "") -> Binary:
    record = recorder_of(name)

    def call(
        x: Any, y: Any, /, out: Matrix | None = None, *, where: Any = True, dtype: Any = None
    ) -> Matrix:
        if out is None and type(x) is Matrix and where is True and dtype is None:
            if type(y) is Matrix:
                return Matrix(record(name, x._view, y._view))
            if type(y) in DEFAULT_TYPES:
                return Matrix(record(name, x._view, y))
        return _with_options(name, out, where, dtype, x, y)

    function: Binary = _documented(call, name, summary, _TWO_OPERANDS, details)
    BINARY_FUNCTIONS.append(function)
    return function


@overload
def where(condition: Any, /) -> tuple[Matrix, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> Matrix: ...
def where(condition: Any, x: Any = None, y: Any = None, /) -> Matrix | tuple[Matrix, ...]:
    """Choose each element from one of two operands, by a condition.

    Parameters
    ----------
    condition : array_like
        Where this is nonzero the result takes ``x``, and elsewhere ``y``.
    x, y : array_like, optional
        The values to choose from. They broadcast with ``condition``. Pass both or neither.

    Returns
    -------
    Matrix or tuple of Matrix
        The chosen values, in the type of arithmetic on ``x`` and ``y``. With only a condition,
        the result is that of ``nonzero(condition)``.

    Notes
    -----
    With only a condition, the call waits for the device and cannot be captured, as ``nonzero``
    does. With all three arguments it never waits.

    Examples
    --------
    >>> x = cl.asarray([3, -1, 2])
    >>> cl.where(x > 0, x, 0).tolist()
    [3, 0, 2]
    """
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ArgumentError("where takes both x and y after the condition, or neither of them.")
    return record_function("where", None, condition, x, y)


def gelu(x: Any, /, approximate: str = "tanh", *, out: Matrix | None = None) -> Matrix:
    """Apply the GELU activation: each element times the normal distribution function at it.

    Parameters
    ----------
    x : array_like
        The values.
    approximate : {"tanh", "none"}
        ``"tanh"`` is the usual approximation by a hyperbolic tangent. ``"none"`` is the exact
        form, by the error function.
    out
        A matrix to write the result to, in place of a new one.

    Returns
    -------
    Matrix
        The activations. Integers and bools give the engine's default float.

    Notes
    -----
    The default is the approximation, whereas PyTorch's is the exact form.

    Examples
    --------
    >>> round(float(cl.gelu(1.0)), 4)
    0.8412
    >>> round(float(cl.gelu(1.0, approximate="none")), 4)
    0.8413
    """
    is_exact = check_choice(approximate, "approximate", "tanh", "none") == "none"
    return record_function("exact_gelu" if is_exact else "gelu", out, x)


abs = _unary(
    "abs",
    "return the magnitude of ``x``",
    _note("Complex numbers give floats.") + _example("abs([3 + 4j]).round()", "[5.0]"),
)
acos = _unary("acos", "return the angle from 0 to pi whose cosine is ``x``")
acosh = _unary("acosh", "return the inverse hyperbolic cosine of ``x``")
asin = _unary("asin", "return the angle from -pi/2 to pi/2 whose sine is ``x``")
asinh = _unary("asinh", "return the inverse hyperbolic sine of ``x``")
atan = _unary("atan", "return the angle from -pi/2 to pi/2 whose tangent is ``x``")
atanh = _unary("atanh", "return the inverse hyperbolic tangent of ``x``")
bitwise_invert = _unary(
    "bitwise_invert",
    "flip every bit, as ``~x`` does",
    _example("bitwise_invert([0, 5])", "[-1, -6]"),
)
cbrt = _unary("cbrt", "return the cube root of ``x``, which has its sign")
ceil = _unary("ceil", "round ``x`` up to a whole number")
cos = _unary("cos", "return the cosine of ``x``, an angle in radians")
cosh = _unary("cosh", "return the hyperbolic cosine of ``x``")
deg2rad = _unary("deg2rad", "convert the angle ``x`` from degrees to radians")
erf = _unary("erf", "return the error function of ``x``")
erfc = _unary("erfc", "return ``1 - erf(x)``, in a way that stays accurate for large ``x``")
exp = _unary("exp", "raise e to the power ``x``")
exp2 = _unary("exp2", "raise 2 to the power ``x``")
expm1 = _unary("expm1", "return ``exp(x) - 1``, in a way that stays accurate near 0")
fabs = _unary("fabs", "return the magnitude of ``x`` as a float")
floor = _unary("floor", "round ``x`` down to a whole number")
isfinite = _unary("isfinite", "test whether ``x`` is neither infinite nor NaN")
isinf = _unary("isinf", "test whether ``x`` is positive or negative infinity")
isnan = _unary("isnan", "test whether ``x`` is NaN")
log = _unary("log", "return the natural logarithm of ``x``")
log10 = _unary("log10", "return the logarithm of ``x`` to base 10")
log1p = _unary("log1p", "return ``log(1 + x)``, in a way that stays accurate near 0")
log2 = _unary("log2", "return the logarithm of ``x`` to base 2")
logical_not = _unary("logical_not", "test whether ``x`` is zero")
negative = _unary("negative", "return ``-x``")
positive = _unary("positive", "return ``+x``, which is a copy")
rad2deg = _unary("rad2deg", "convert the angle ``x`` from radians to degrees")
reciprocal = _unary(
    "reciprocal",
    "return ``1 / x``",
    _note("Integers give floats. In NumPy they give integers.")
    + _example("reciprocal([2, 4])", "[0.5, 0.25]"),
)
relu = _unary(
    "relu", "return ``maximum(x, 0)``, the ReLU activation", _example("relu([-2, 3])", "[0, 3]")
)
rint = _unary(
    "rint",
    "round ``x`` to the nearest whole number, and a tie to the even one",
    _example("rint([0.5, 1.5, 2.7])", "[0.0, 2.0, 3.0]"),
)
rsqrt = _unary("rsqrt", "return ``1 / sqrt(x)``")
sigmoid = _unary(
    "sigmoid",
    "return ``1 / (1 + exp(-x))``, the logistic function",
    _example("sigmoid([-20.0, 0.0, 20.0]).round(2)", "[0.0, 0.5, 1.0]"),
)
sign = _unary(
    "sign",
    "return -1, 0 or 1 by the sign of ``x``, or NaN for NaN",
    _note("A complex number gives ``x / abs(x)``, or 0 for 0.")
    + _example("sign([-5, 0, 2])", "[-1, 0, 1]"),
)
signbit = _unary(
    "signbit",
    "test whether the sign bit of ``x`` is set",
    _example("signbit([-1.0, -0.0, 0.0])", "[True, True, False]"),
)
silu = _unary(
    "silu",
    "return ``x * sigmoid(x)``, the SiLU activation",
    _example("silu([0.0, 50.0]).round()", "[0.0, 50.0]"),
)
sin = _unary("sin", "return the sine of ``x``, an angle in radians")
sinh = _unary("sinh", "return the hyperbolic sine of ``x``")
sqrt = _unary("sqrt", "return the square root of ``x``, or NaN if it is real and negative")
square = _unary("square", "return ``x * x``")
tan = _unary("tan", "return the tangent of ``x``, an angle in radians")
tanh = _unary("tanh", "return the hyperbolic tangent of ``x``")
trunc = _unary(
    "trunc",
    "round ``x`` toward zero to a whole number",
    _example("trunc([-1.5, 1.5])", "[-1.0, 1.0]"),
)

add = _binary(
    "add", "return ``x + y``", _example("add([[10], [20]], [1, 2])", "[[11, 12], [21, 22]]")
)
atan2 = _binary(
    "atan2",
    "return the inverse tangent of ``x / y``, from -pi to pi by the signs of both",
    _note("The first operand is the vertical coordinate of a point, and the second the horizontal.")
    + _example("atan2([1, 0], [0, -1]).round()", "[2.0, 3.0]"),
)
bitwise_and = _binary("bitwise_and", "return ``x & y``")
bitwise_left_shift = _binary(
    "bitwise_left_shift",
    "return ``x << y``",
    _note("Bools give int8.") + _example("bitwise_left_shift(1, [0, 3])", "[1, 8]"),
)
bitwise_or = _binary("bitwise_or", "return ``x | y``")
bitwise_right_shift = _binary(
    "bitwise_right_shift",
    "return ``x >> y``, which keeps the sign",
    _note("Bools give int8.") + _example("bitwise_right_shift([8, -8], 2)", "[2, -2]"),
)
bitwise_xor = _binary("bitwise_xor", "return ``x ^ y``")
copysign = _binary(
    "copysign",
    "return the magnitude of ``x`` with the sign of ``y``",
    _example("copysign([1.0, -2.0], [-1.0, 1.0])", "[-1.0, 2.0]"),
)
divide = _binary("divide", "return ``x / y``", _example("divide([1, 3], 2)", "[0.5, 1.5]"))
equal = _binary("equal", "test whether ``x == y``")
floor_divide = _binary(
    "floor_divide",
    "return ``x // y``, the quotient rounded down",
    _note("An integer divided by 0 gives 0.") + _example("floor_divide([7, -7], 2)", "[3, -4]"),
)
fmax = _binary(
    "fmax",
    "return the greater of ``x`` and ``y``, or the other if one is NaN",
    _example("fmax([1.0, 5.0, cl.nan], 2)", "[2.0, 5.0, 2.0]"),
)
fmin = _binary(
    "fmin",
    "return the lesser of ``x`` and ``y``, or the other if one is NaN",
    _example("fmin([1.0, 5.0, cl.nan], 2)", "[1.0, 2.0, 2.0]"),
)
fmod = _binary(
    "fmod",
    "return the remainder of ``x / y`` that has the sign of ``x``, as in C",
    _note("The remainder of an integer divided by 0 is 0.")
    + _example("fmod([7, -7], 3)", "[1, -1]"),
)
greater = _binary("greater", "test whether ``x > y``")
greater_equal = _binary("greater_equal", "test whether ``x >= y``")
heaviside = _binary(
    "heaviside",
    "return 0 if ``x`` is negative, 1 if it is positive, and ``y`` if it is zero",
    _example("heaviside([-2, 0, 3], 0.5)", "[0.0, 0.5, 1.0]"),
)
hypot = _binary(
    "hypot",
    "return ``sqrt(x * x + y * y)``, without overflow in the squares",
    _example("hypot([3, 5], [4, 12]).round()", "[5.0, 13.0]"),
)
less = _binary("less", "test whether ``x < y``")
less_equal = _binary("less_equal", "test whether ``x <= y``")
logaddexp = _binary(
    "logaddexp",
    "return ``log(exp(x) + exp(y))``, without overflow",
    _example("logaddexp([1000.0], [0.0])", "[1000.0]"),
)
logical_and = _binary("logical_and", "test whether both ``x`` and ``y`` are nonzero")
logical_or = _binary("logical_or", "test whether at least one of ``x`` and ``y`` is nonzero")
logical_xor = _binary("logical_xor", "test whether exactly one of ``x`` and ``y`` is nonzero")
maximum = _binary(
    "maximum",
    "return the greater of ``x`` and ``y``, or NaN if either is NaN",
    _example("maximum([1.0, 5.0, cl.nan], 2)", "[2.0, 5.0, nan]"),
)
minimum = _binary(
    "minimum",
    "return the lesser of ``x`` and ``y``, or NaN if either is NaN",
    _example("minimum([1.0, 5.0, cl.nan], 2)", "[1.0, 2.0, nan]"),
)
multiply = _binary("multiply", "return ``x * y``")
nextafter = _binary(
    "nextafter",
    "return the float that follows ``x`` in the direction of ``y``",
    _example("nextafter([2.0**24], cl.inf)", "[16777218.0]"),
)
not_equal = _binary("not_equal", "test whether ``x != y``")
pow = _binary(
    "pow",
    "return ``x ** y``",
    _note(
        "A negative power of integers raises ``ArgumentError``. If the exponent is in a matrix,\n"
        "the error comes at the next wait or read."
    )
    + _example("pow([2, 3], 3)", "[8, 27]"),
)
remainder = _binary(
    "remainder",
    "return ``x % y``, which has the sign of ``y``",
    _note("The remainder of an integer divided by 0 is 0.")
    + _example("remainder([7, -7], 3)", "[1, 2]"),
)
subtract = _binary("subtract", "return ``x - y``")

# NumPy's spellings
arccos, arccosh, arcsin, arcsinh, arctan, arctanh = acos, acosh, asin, asinh, atan, atanh
absolute, arctan2, mod, power = abs, atan2, remainder, pow
invert, left_shift, right_shift = bitwise_invert, bitwise_left_shift, bitwise_right_shift
degrees, radians, true_divide = rad2deg, deg2rad, divide
bitwise_not, fix = bitwise_invert, trunc
