"""The angle of a complex number, and helpers for functions that treat its two parts."""

from collections.abc import Callable
from typing import Any

from cuelist._array.coercion import as_matrix, in_floats, real_number, widened
from cuelist._array.matrix import Matrix
from cuelist._functions.data_types import finfo
from cuelist._functions.elementwise import atan2, rad2deg, square
from cuelist.engine import dtypes
from cuelist.ops.checks import flag
from cuelist.ops.elementwise.record import apply


def angle(z: Any, /, deg: bool = False) -> Matrix:
    """Return the angle of each number in the complex plane, from the positive real axis.

    Parameters
    ----------
    z : array_like
        Complex or real values.
    deg
        Whether to give degrees instead of radians.

    Returns
    -------
    Matrix
        Real angles from -pi to pi. The sign of a zero imaginary part decides between those two.

    Examples
    --------
    >>> cl.angle([1, 1j, -1 - 1j], deg=True).round().tolist()
    [0.0, 90.0, -135.0]
    """
    z, in_degrees = in_floats(as_matrix(z)), flag(deg, "deg")
    radians = atan2(z.imag, z.real) if z.dtype in dtypes.COMPLEXES else atan2(0, widened(z))
    result = rad2deg(radians) if in_degrees else radians
    return result.astype(dtypes.real_type(z.dtype), copy=False)


def from_parts(real: Matrix, imaginary: Matrix) -> Matrix:
    """Join two parts. `real + 1j * imaginary` would turn an infinite part into NaN."""
    return Matrix(apply("complex", real._view, imaginary._view))


def on_each_part(function: Callable[[Matrix], Matrix], z: Matrix) -> Matrix:
    """Apply a function of real numbers to the real and to the imaginary parts of `z`."""
    return from_parts(function(z.real), function(z.imag))


def squared_magnitude(x: Matrix) -> Matrix:
    """Return `abs(x) ** 2` for real or complex values, without taking a root."""
    return square(x.real) + square(x.imag) if x.dtype in dtypes.COMPLEXES else square(x)


def isreal(x: Any) -> Matrix:
    """Test whether each element has an imaginary part of zero.

    Parameters
    ----------
    x : array_like
        The values.

    Returns
    -------
    Matrix
        Bools, which are all true for a type that is not complex.

    Examples
    --------
    >>> cl.isreal([1, 1j]).tolist()
    [True, False]
    """
    return as_matrix(x).imag == 0


def iscomplex(x: Any) -> Matrix:
    """Test whether each element has an imaginary part that is not zero.

    Parameters
    ----------
    x : array_like
        The values.

    Returns
    -------
    Matrix
        Bools, which are all false for a type that is not complex.

    Examples
    --------
    >>> cl.iscomplex([1, 1j]).tolist()
    [False, True]
    """
    return as_matrix(x).imag != 0


def real_if_close(a: Any, tol: float = 100) -> Matrix:
    """Drop the imaginary parts if they are all tiny.

    Parameters
    ----------
    a : array_like
        The values.
    tol
        The bound on their magnitude. One above 1 counts in multiples of the type's epsilon.

    Returns
    -------
    Matrix
        ``a.real`` if every imaginary part is below the bound, and otherwise ``a``.

    Notes
    -----
    The type of the result depends on the data, so for complex values the call waits for the device,
    and cannot be captured.

    Examples
    --------
    >>> cl.real_if_close([2 + 1e-20j]).tolist()
    [2.0]
    """
    x, bound = as_matrix(a), real_number(tol, "tol")
    if x.dtype.kind != "c":
        return x
    bound *= finfo(x.dtype).eps if bound > 1 else 1
    return x.real if (abs(x.imag) < bound).all() else x
