"""Element-wise functions that have no row in the table, and are composed of those that do."""

import builtins
from typing import Any

import numpy as np

from cuelist._array.coercion import (
    as_matrix,
    as_real_matrix,
    comparable,
    in_floats,
    is_under_gradient,
    one_of,
    widened,
)
from cuelist._array.matrix import Matrix, asarray, stored
from cuelist._array.operands import as_operands
from cuelist._functions.complex_numbers import on_each_part
from cuelist._functions.data_types import finfo, result_type
from cuelist._functions.elementwise import (
    abs,
    copysign,
    floor_divide,
    isfinite,
    isnan,
    record_function,
    remainder,
    sin,
    trunc,
    where,
)
from cuelist._functions.queries import isscalar
from cuelist.engine import dtypes
from cuelist.engine.errors import DTypeError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import flag, integer
from cuelist.ops.promotion import DEFAULT_TYPES


def clip(
    x: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Matrix | None = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Matrix:
    """Limit each element to a range.

    Parameters
    ----------
    x : array_like
        The values.
    min, max : array_like, optional
        The bounds, which broadcast with ``x``. None leaves that side open. Where ``min`` exceeds
        ``max``, the result is ``max``.
    out
        A matrix to write the result to, in place of a new one.
    a_min, a_max : array_like, optional
        NumPy's names for ``min`` and ``max``. Pass only one name for each bound.

    Returns
    -------
    Matrix
        The limited values, in the type of arithmetic on ``x`` and the bounds. NaN stays NaN.

    Notes
    -----
    ``cuelist.array_api.clip`` always keeps the type of ``x``, as the standard demands.

    Examples
    --------
    >>> cl.clip(cl.arange(5), 1, 3).tolist()
    [1, 1, 2, 3, 3]
    """
    min, max = one_of(min=min, a_min=a_min), one_of(max=max, a_max=a_max)
    if isinstance(x, (Matrix, np.ndarray)) and x.dtype in dtypes.INTEGERS:
        # A bound beyond the type's range limits no value, and could not be converted to the type.
        limits = np.iinfo(x.dtype)
        min = None if isinstance(min, int) and min < limits.min else min
        max = None if isinstance(max, int) and max > limits.max else max
    if max is None:
        name, bounds = ("copy", ()) if min is None else ("clip_below", (min,))
        return record_function(name, out, x, *bounds)
    if min is None:
        return record_function("clip_above", out, as_matrix(x), max)
    if type(max) not in DEFAULT_TYPES:
        x, min = _in_type_of_all(x, min, max)
    return record_function("clip_above", out, record_function("clip_below", None, x, min), max)


def _in_type_of_all(x: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """Return `x` and `low`, ready to give the type that arithmetic on all three would have.

    Promoting in two steps can give a wider type: bools with an int are int64 before `high` counts.
    """
    x, low, high = (Matrix(v) if isinstance(v, View) else v for v in as_operands(x, low, high))
    dtype = result_type(x, low, high)
    if isinstance(x, Matrix):
        return x.astype(dtype, copy=False), low
    return asarray(x, dtype, engine=(low if isinstance(low, Matrix) else high).engine), low


def round(x: Any, /, decimals: int = 0, out: Matrix | None = None) -> Matrix:
    """Round each element to a number of decimal places. A tie goes to the even neighbour.

    Parameters
    ----------
    x : array_like
        The values.
    decimals
        The number of places after the point. A negative one rounds to tens, hundreds and so on.
    out
        A matrix to write the result to, in place of a new one.

    Returns
    -------
    Matrix
        The rounded values, in the type of ``x``.

    Examples
    --------
    >>> cl.round([0.5, 1.5, 2.5]).tolist()
    [0.0, 2.0, 2.0]
    >>> cl.round([149, 151], -2).tolist()
    [100, 200]
    """
    decimals = integer(decimals, "decimals", -300)
    if decimals == 0 or (decimals > 0 and (x := as_matrix(x)).dtype not in dtypes.INEXACT):
        return record_function("round", out, x)
    x, power = as_matrix(x), 10.0 ** min(builtins.abs(decimals), 300)
    if x.dtype in dtypes.COMPLEXES:
        return record_function("copy", out, on_each_part(lambda part: round(part, decimals), x))
    fits_float32 = x.dtype in dtypes.FLOATS and power < finfo(dtypes.float32).max
    wide = widened(x) if fits_float32 else x.astype(dtypes.float64)
    rounded = round(wide * power) / power if decimals > 0 else round(wide / power) * power
    # Scaling may overflow, and then the value is kept as it was.
    return record_function("copy", out, where(isfinite(rounded), rounded, wide).astype(x.dtype))


def real(x: Any, /) -> Matrix:
    """Return the real part of each element, as ``x.real`` does.

    Parameters
    ----------
    x : array_like
        The values.

    Returns
    -------
    Matrix
        A view of a complex matrix, which can be written. A real matrix gives itself.

    Examples
    --------
    >>> cl.real([1 + 2j, 3]).tolist()
    [1.0, 3.0]
    """
    return as_matrix(x).real


def conj(x: Any, /, *, out: Matrix | None = None) -> Matrix:
    """Return the complex conjugate of each element.

    Parameters
    ----------
    x : array_like
        The values.
    out
        A matrix to write the result to, in place of a new one.

    Returns
    -------
    Matrix
        The values with their imaginary parts negated. Real values are just copied.

    Examples
    --------
    >>> cl.conj([1 + 2j]).tolist()
    [(1-2j)]
    """
    return record_function("conj", out, x)


def imag(x: Any, /) -> Matrix:
    """Return the imaginary part of each element.

    Parameters
    ----------
    x : array_like
        The values.

    Returns
    -------
    Matrix
        A view of a complex matrix, which can be written. A real matrix gives new zeros.

    Examples
    --------
    >>> cl.imag([1 + 2j, 3]).tolist()
    [2.0, 0.0]
    """
    x = as_matrix(x)
    return x.imag if x.dtype in dtypes.COMPLEXES else where(False, x, False)


def nan_to_num(
    x: Any, /, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Matrix:
    """Replace NaN and the infinities with finite numbers.

    Parameters
    ----------
    x : array_like
        The values.
    copy
        If false, a matrix is changed in place and returned.
    nan
        The replacement for NaN.
    posinf, neginf : float, optional
        The replacements for positive and negative infinity. The defaults are the greatest and
        the most negative finite value of the type.

    Returns
    -------
    Matrix
        A copy with those replacements. Integers and bools are copied unchanged, and each part of a
        complex number is treated by itself.

    Examples
    --------
    >>> cl.nan_to_num([1.0, cl.nan, cl.inf], posinf=99).tolist()
    [1.0, 0.0, 99.0]
    """
    if not flag(copy, "copy") and isinstance(x, Matrix | np.ndarray) and not isscalar(x):
        is_exact = x.dtype not in dtypes.INEXACT  # then nothing is written, even if it is read-only
        return as_matrix(x) if is_exact else stored(nan_to_num(x, True, nan, posinf, neginf), x)
    x = as_matrix(x)
    if x.dtype in dtypes.COMPLEXES:
        return on_each_part(lambda part: nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf), x)
    if x.dtype not in dtypes.FLOATS:
        return record_function("copy", None, x)
    largest = finfo(x.dtype).max
    others = where(x == np.inf, largest if posinf is None else posinf, where(isnan(x), nan, x))
    return where(x == -np.inf, -largest if neginf is None else neginf, others)


def isclose(
    x: Any, y: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Matrix:
    """Test for each element whether ``abs(x - y) <= atol + rtol * abs(y)``.

    An infinity is close only to an infinity of the same sign. Integers are compared in float64.

    Parameters
    ----------
    x, y : array_like
        The values to compare. They broadcast together.
    rtol : float or array_like
        The tolerance as a share of ``abs(y)``.
    atol : float or array_like
        The absolute tolerance, which is added to the relative one.
    equal_nan
        Whether NaN counts as close to NaN.

    Returns
    -------
    Matrix
        A bool for each element.

    Examples
    --------
    >>> cl.isclose([1.0, 2.0], [1.001, 2.1], rtol=0.01).tolist()
    [True, False]
    """
    a, b = (widened(m) if m.dtype in dtypes.INEXACT else m.astype(float) for m in comparable(x, y))
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & isfinite(b) | (a == b)
    return is_close | isnan(a) & isnan(b) if flag(equal_nan, "equal_nan") else is_close


def allclose(
    x: Any, y: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Matrix:
    """Test whether ``isclose`` holds for every element.

    Parameters
    ----------
    x, y : array_like
        The values to compare. They broadcast together.
    rtol : float or array_like
        The tolerance as a share of ``abs(y)``.
    atol : float or array_like
        The absolute tolerance, which is added to the relative one.
    equal_nan
        Whether NaN counts as close to NaN.

    Returns
    -------
    Matrix
        A 0-d bool matrix, where NumPy gives a Python bool. The call does not wait, but using
        the result in an ``if`` does.

    Examples
    --------
    >>> bool(cl.allclose(cl.sqrt([2.0, 3.0]) ** 2, [2, 3]))
    True
    """
    return isclose(x, y, rtol, atol, equal_nan).all()


def divmod(x: Any, y: Any, /, *, out: Any = None) -> tuple[Matrix, Matrix]:
    """Return the quotient rounded down, and the remainder, of each pair of elements.

    Parameters
    ----------
    x, y : array_like
        The dividends and the divisors. They broadcast, and are promoted to one type.
    out : tuple of two Matrix, optional
        Where to write the two results. Either may be None.

    Returns
    -------
    quotient, remainder : Matrix
        ``x // y`` and ``x % y``.

    Examples
    --------
    >>> [part.tolist() for part in cl.divmod([7, -7], 2)]
    [[3, -4], [1, 1]]
    """
    results = floor_divide(x, y), remainder(x, y)
    if out is None:
        return results
    if not isinstance(out, tuple) or len(out) != 2:
        raise DTypeError(f"out is a tuple of two matrices, one for each result; got {out!r:.60}.")
    # Both results exist before either is stored, since `out` may hold an operand.
    quotient, rest = (
        result if target is None else record_function("copy", target, result)
        for result, target in zip(results, out, strict=True)
    )
    return quotient, rest


def modf(x: Any, /) -> tuple[Matrix, Matrix]:
    """Split each element into its fraction and its whole part, which both have its sign.

    Parameters
    ----------
    x : array_like
        Real values.

    Returns
    -------
    fraction, whole : Matrix
        Floats. Integers and bools give the engine's default float.

    Examples
    --------
    >>> [part.tolist() for part in cl.modf([2.5, -1.25])]
    [[0.5, -0.25], [2.0, -1.0]]
    """
    x = in_floats(as_real_matrix("modf", x))
    whole = trunc(x)
    return copysign(where(x == whole, 0, x - whole), x), whole


def sinc(x: Any, /) -> Matrix:
    """Return ``sin(pi * x) / (pi * x)`` for each element, which is 1 at 0.

    Parameters
    ----------
    x : array_like
        Real or complex values.

    Returns
    -------
    Matrix
        The normalized sinc function. Integers and bools give the engine's default float.

    Examples
    --------
    >>> (cl.sinc([0, 0.5]) * 100).round().tolist()
    [100.0, 64.0]
    """
    angle = widened(x := in_floats(x)) * np.pi
    at_zero = 1 - angle * angle / 6 if is_under_gradient(x) else 1  # for its second derivative
    return where(angle == 0, at_zero, sin(angle) / angle).astype(x.dtype, copy=False)


def isposinf(x: Any, /, out: Matrix | None = None) -> Matrix:
    """Test whether each element is positive infinity.

    Parameters
    ----------
    x : array_like
        Real values.
    out
        A matrix to write the result to, in place of a new one.

    Returns
    -------
    Matrix
        Bools.

    Examples
    --------
    >>> cl.isposinf([cl.inf, -cl.inf, 1.0]).tolist()
    [True, False, False]
    """
    return record_function("equal", out, as_real_matrix("isposinf", x), np.inf)


def isneginf(x: Any, /, out: Matrix | None = None) -> Matrix:
    """Test whether each element is negative infinity.

    Parameters
    ----------
    x : array_like
        Real values.
    out
        A matrix to write the result to, in place of a new one.

    Returns
    -------
    Matrix
        Bools.

    Examples
    --------
    >>> cl.isneginf([cl.inf, -cl.inf, 1.0]).tolist()
    [False, True, False]
    """
    return record_function("equal", out, as_real_matrix("isneginf", x), -np.inf)


# NumPy's other spellings
around, conjugate = round, conj
