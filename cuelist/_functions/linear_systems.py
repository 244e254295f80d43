"""Solves linear systems, from a matrix or from its factors."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from cuelist._array.coercion import as_matrices, in_floats
from cuelist._array.matrix import Matrix
from cuelist._functions.matrix_batches import identity_like, square
from cuelist._functions.views import broadcast_to
from cuelist._functions.working_types import in_working_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import swap_last_axes
from cuelist.ops.checks import common_shape, flag
from cuelist.ops.linalg import record
from cuelist.ops.promotion import as_float

WORKING_TYPES = {dtypes.float32, dtypes.float64, *dtypes.COMPLEXES}


def solve(a: Any, b: Any, /) -> Matrix:
    """Solve ``a @ x == b`` for ``x``, by LU with partial pivoting.

    Parameters
    ----------
    a : array_like
        Square matrices, of shape ``[..., n, n]``.
    b : array_like
        One vector of length ``n``, or right-hand sides as the columns of ``[..., n, k]``. The
        leading axes of ``a`` and ``b`` broadcast.

    Returns
    -------
    Matrix
        The solution, of shape ``[..., n]`` or ``[..., n, k]``.

    Raises
    ------
    LinAlgError
        If any matrix is singular, which as in LAPACK means that a pivot is exactly zero. The call
        waits for the device to find that out. In a capture or under ``jit`` it does not, and the
        error comes at the next wait or read.

    Examples
    --------
    >>> cl.linalg.solve([[2.0, 1.0], [1.0, 3.0]], [4.0, 7.0]).tolist()
    [1.0, 2.0]
    """
    return _solve_with(record.solve, "solve", a, b)


def inv(x: Any, /) -> Matrix:
    """Return the inverse of each matrix.

    To multiply by an inverse, `solve` is quicker and more accurate.

    Parameters
    ----------
    x : array_like
        Square matrices, of shape ``[..., n, n]``.

    Returns
    -------
    Matrix
        The inverses, in the same shape.

    Raises
    ------
    LinAlgError
        If any matrix is singular, as for `solve`.

    Examples
    --------
    >>> cl.linalg.inv([[1.0, 2.0], [0.0, 4.0]]).tolist()
    [[1.0, -0.5], [0.0, 0.25]]
    """
    x = square(in_floats(x))
    return solve(x, identity_like(x, x.shape[-1]))


def solve_triangular(
    a: Any, b: Any, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False
) -> Matrix:
    """Solve ``a @ x == b`` for a triangular ``a``. The arguments are SciPy's.

    Parameters
    ----------
    a : array_like
        Square matrices, of shape ``[..., n, n]``. Only one triangle is read.
    b : array_like
        The right-hand sides, as for `solve`.
    trans : {0, 1, 2, "N", "T", "C"}
        1 or "T" solves with the transpose of ``a``, and 2 or "C" with its conjugate transpose.
    lower : bool
        Read the lower triangle of ``a``. The default is the upper one.
    unit_diagonal : bool
        Take the diagonal to be ones, without reading it.

    Returns
    -------
    Matrix
        The solution, of shape ``[..., n]`` or ``[..., n, k]``.

    Raises
    ------
    LinAlgError
        If a diagonal has a zero. The error comes when it does for `solve`.

    Examples
    --------
    >>> cl.linalg.solve_triangular([[2.0, 0.0], [1.0, 4.0]], [2.0, 9.0], lower=True).tolist()
    [1.0, 2.0]
    """
    (transposes, conjugates), has_ones = _read_trans(trans), flag(unit_diagonal, "unit_diagonal")
    is_lower = flag(lower, "lower") != transposes

    def substitute(triangle: View, sides: View) -> View:
        triangle = record.conjugate(triangle) if conjugates else triangle
        triangle = swap_last_axes(triangle) if transposes else triangle
        return record.solve_triangular(triangle, sides, lower=is_lower, unit_diagonal=has_ones)

    return _solve_with(substitute, "solve_triangular", a, b)


def cho_solve(c_and_lower: tuple[Any, bool], b: Any) -> Matrix:
    """Solve ``a @ x == b``, given the Cholesky factor of ``a``. The arguments are SciPy's.

    Parameters
    ----------
    c_and_lower : tuple
        The factor, of shape ``[..., n, n]``, and whether it is the lower one. `cholesky` gives the
        lower one by default. The other triangle is not read.
    b : array_like
        The right-hand sides, as for `solve`.

    Returns
    -------
    Matrix
        The solution, of shape ``[..., n]`` or ``[..., n, k]``.

    Raises
    ------
    LinAlgError
        If a factor has a zero on its diagonal. The error comes when it does for `solve`.

    Examples
    --------
    >>> factor = cl.linalg.cholesky([[4.0, 2.0], [2.0, 5.0]])
    >>> cl.linalg.cho_solve((factor, True), [8.0, 12.0]).tolist()
    [1.0, 2.0]
    """
    factor, lower = _pair(c_and_lower, "cho_solve takes (factor, lower) as its first argument")
    is_lower = flag(lower, "lower")

    def substitute_twice(triangle: View, sides: View) -> View:
        triangle = triangle if is_lower else swap_last_axes(record.conjugate(triangle))
        return record.cho_solve(triangle, sides)

    return _solve_with(substitute_twice, "cho_solve", factor, b)


def lu_solve(lu_and_piv: tuple[Any, Any], b: Any, trans: int = 0) -> Matrix:
    """Solve ``a @ x == b``, given the LU factors of ``a``. The arguments are SciPy's.

    Parameters
    ----------
    lu_and_piv : tuple
        The two results of `lu_factor`, or of SciPy's function of that name.
    b : array_like
        The right-hand sides, as for `solve`.
    trans : {0, 1, 2}
        1 solves with the transpose of ``a``, and 2 with its conjugate transpose.

    Returns
    -------
    Matrix
        The solution, of shape ``[..., n]`` or ``[..., n, k]``.

    Raises
    ------
    LinAlgError
        If U has a zero on its diagonal, or a pivot is not the number of a row. The error comes when
        it does for `solve`.

    Examples
    --------
    >>> factors = cl.linalg.lu_factor([[1.0, 3.0], [2.0, 2.0]])
    >>> cl.linalg.lu_solve(factors, [7.0, 6.0]).tolist()
    [1.0, 2.0]
    >>> cl.linalg.lu_solve(factors, [5.0, 7.0], trans=1).tolist()
    [1.0, 2.0]
    """
    given = _pair(lu_and_piv, "lu_solve takes (lu, piv) as its first argument")
    factors, pivots, _ = as_matrices(*given, b)
    if pivots.dtype not in dtypes.INTEGERS:
        raise DTypeError(f"The pivots must be integers; got {pivots.dtype}.")
    if pivots.shape != square(factors).shape[:-1]:
        raise ShapeError(
            f"Factors of shape {factors.shape} need pivots of shape {factors.shape[:-1]}; "
            f"got {pivots.shape}."
        )
    transposes, conjugates = _read_trans(trans)

    def solver(lu: View, sides: View) -> View:
        exchanges = broadcast_to(pivots, lu.layout.shape[:-1])._view
        lu = record.conjugate(lu) if conjugates else lu
        return record.lu_solve(lu, exchanges, sides, transposes=transposes)

    return _solve_with(solver, "lu_solve", factors, b)


def _solve_with(solver: Callable[[View, View], View], name: str, a: Any, b: Any) -> Matrix:
    """Calls `solver` with square matrices and columns, in one type and of one batch."""
    if type(a) is type(b) is Matrix and a.dtype == b.dtype and a.dtype in WORKING_TYPES:
        x, y, dtype = a, b, a.dtype  # the same in less time, which counts for small matrices
    else:
        operands, dtype = in_working_type(a, b)
        x, y = map(in_floats, operands)
        dtype = as_float(dtype, x.dtype)
    columns = y[:, None] if y.ndim == 1 else y
    if columns.shape[-2:-1] != square(x).shape[-1:]:
        raise ShapeError(f"{name} needs b as [n] or [..., n, k]; got a {x.shape} and b {y.shape}.")
    if x.shape[:-2] != columns.shape[:-2]:
        batch = common_shape(x.shape[:-2], columns.shape[:-2])
        x, columns = (broadcast_to(m, batch + m.shape[-2:]) for m in (x, columns))
    result = Matrix(solver(x._view, columns._view)) if columns.size else columns.copy()
    result = result if result.dtype == dtype else result.astype(dtype)
    return result[..., 0] if y.ndim == 1 else result


def _read_trans(trans: Any) -> tuple[bool, bool]:
    """Return whether SciPy's `trans` asks for a transpose, and whether for a conjugate."""
    if not isinstance(trans, Integral | str) or trans not in (0, 1, 2, "N", "T", "C"):
        raise ArgumentError(f"trans must be 0, 1, 2, 'N', 'T' or 'C'; got {trans!r}.")
    return trans not in (0, "N"), trans in (2, "C")


def _pair(given: Any, message: str) -> tuple[Any, Any]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ArgumentError(f"{message}.")
    return given[0], given[1]
