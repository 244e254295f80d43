"""Cholesky and LU factors, and the determinants that LU gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cuelist._array.coercion import in_floats, widened
from cuelist._array.matrix import Matrix
from cuelist._functions.elementwise import abs, exp, isfinite, log, sign, where
from cuelist._functions.matrix_batches import as_results, no_values, square, two_axes
from cuelist.engine import dtypes
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import flag
from cuelist.ops.linalg import record
from cuelist.ops.linalg.composite import Determinant, LogDeterminant
from cuelist.ops.transforms.constructs import record_opaque


class Slogdet(NamedTuple):
    """The results of `slogdet`."""

    sign: Matrix
    logabsdet: Matrix


def cholesky(x: Any, /, *, upper: bool = False) -> Matrix:
    """Return the lower triangular ``L`` for which ``L @ L.conj().mT`` is ``x``.

    Parameters
    ----------
    x : array_like
        Symmetric or Hermitian, positive definite matrices, of shape ``[..., n, n]``. Only the lower
        triangle is read, and of the diagonal only the real parts.
    upper : bool
        Read the upper triangle instead, and return ``L.conj().mT``.

    Returns
    -------
    Matrix
        The factors, with zeros in the other triangle. `cho_solve` solves with them.

    Raises
    ------
    LinAlgError
        If any matrix is not positive definite. The call waits for the device to find that out. In a
        capture or under ``jit`` it does not, and the error comes at the next wait or read.

    Examples
    --------
    >>> cl.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    x, is_upper = square(in_floats(x)), flag(upper, "upper")
    if not x.size:
        return x.copy()
    # The transpose of a Hermitian matrix is its conjugate, so `upper` needs no further conjugation.
    (lower,) = as_results([record.cholesky(widened(x.mT if is_upper else x)._view)], x.dtype)
    return lower.mT.copy() if is_upper else lower


def lu_factor(a: Any) -> tuple[Matrix, Matrix]:
    """Factor each matrix as ``P @ L @ U``, with partial pivoting. The results are SciPy's.

    Parameters
    ----------
    a : array_like
        Matrices of shape ``[..., m, n]``.

    Returns
    -------
    lu : Matrix
        U on and above the diagonal, and L below it. The diagonal of L is ones, and is not stored.
    piv : Matrix
        The int32 pivots, of shape ``[..., min(m, n)]``. Row 0 was exchanged with row ``piv[0]``,
        then row 1 with row ``piv[1]``, and so on.

    Raises
    ------
    LinAlgError
        If U has a zero on its diagonal, where SciPy only warns. The error comes when it does for
        `cholesky`.

    Examples
    --------
    >>> lu, piv = cl.linalg.lu_factor([[1.0, 3.0], [2.0, 2.0]])
    >>> lu.tolist(), piv.tolist()
    ([[2.0, 2.0], [0.5, 2.0]], [1, 1])
    """
    x = two_axes(in_floats(a))
    if not x.size:
        return x.copy(), no_values(x, dtypes.int32)
    factors, pivots = record.lu_factor(widened(x)._view)
    return as_results([factors], x.dtype)[0], Matrix(pivots)


def det(x: Any, /) -> Matrix:
    """Return the determinant of each matrix.

    Parameters
    ----------
    x : array_like
        Square matrices, of shape ``[..., n, n]``.

    Returns
    -------
    Matrix
        The determinants. That of a large matrix can overflow or underflow; `slogdet` cannot.

    Examples
    --------
    >>> float(cl.linalg.det([[1.0, 3.0], [2.0, 2.0]]))
    -4.0
    """
    return Matrix(record_opaque(Determinant(), _determinant, square(in_floats(x))._view)[0])


def _determinant(operands: Sequence[View]) -> list[View]:
    x = Matrix(operands[0])
    pivots = _signed_pivots(x).astype(dtypes.widest_type(x.dtype))
    plain = pivots.prod(-1)  # a part of it may leave the range of floats when the whole does not
    by_logs = sign(pivots).prod(-1) * exp(log(abs(pivots)).sum(-1))
    return [where(isfinite(plain) & (plain != 0), plain, by_logs).astype(x.dtype)._view]


def slogdet(x: Any, /) -> Slogdet:
    """Return the sign of each determinant, and the logarithm of its magnitude.

    Parameters
    ----------
    x : array_like
        Square matrices, of shape ``[..., n, n]``.

    Returns
    -------
    sign : Matrix
        1 or -1, or a complex number of magnitude 1. It is 0 for a singular matrix.
    logabsdet : Matrix
        The natural logarithm, which is real. It is ``-inf`` for a singular matrix.

    Examples
    --------
    >>> sign, logarithm = cl.linalg.slogdet(-10 * cl.eye(101))
    >>> float(sign), round(float(logarithm), 1)
    (-1.0, 232.6)
    """
    results = record_opaque(LogDeterminant(), _log_determinant, square(in_floats(x))._view)
    return Slogdet(*map(Matrix, results))


def _log_determinant(operands: Sequence[View]) -> list[View]:
    pivots = _signed_pivots(x := Matrix(operands[0]))
    signs = sign(pivots).prod(-1) + 0  # adding 0 turns -0 into 0
    logarithms = log(abs(pivots)).sum(-1).astype(dtypes.real_type(x.dtype), copy=False)
    return [signs.astype(x.dtype, copy=False)._view, logarithms._view]


def _signed_pivots(x: Matrix) -> Matrix:
    x = widened(x)
    return Matrix(record.signed_pivots(x._view)) if x.size else no_values(x, x.dtype)
