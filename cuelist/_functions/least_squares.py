"""The rank, the pseudo-inverse and least squares. As in NumPy, they use double precision.

Ordinary data needs that: a line over the years 2000 to 2020 has a singular value of a millionth of
the largest, which float32 cannot tell from rounding.
"""

from collections.abc import Sequence
from math import nan
from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix, is_under_gradient, one_of, real_number
from cuelist._array.matrix import Matrix
from cuelist._functions.complex_numbers import squared_magnitude
from cuelist._functions.data_types import finfo
from cuelist._functions.elementwise import isfinite, where
from cuelist._functions.factorisations import svd, svdvals
from cuelist._functions.matrix_batches import two_axes
from cuelist._functions.working_types import with_result_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_broadcast
from cuelist.ops.linalg.composite import PseudoInverse
from cuelist.ops.promotion import as_float, check_real
from cuelist.ops.transforms.constructs import record_opaque

EPSILON = 2.0**-52  # of float64
PINV_CUTOFF = 1e-15  # NumPy's


def matrix_rank(x: Any, /, tol: Any = None, *, rtol: Any = None) -> Matrix:
    """Count the singular values of each matrix that lie above a cutoff.

    Parameters
    ----------
    x : array_like
        Matrices in the last two axes, of shape ``[..., M, N]``. A vector counts as one row.
    tol : float or array_like, optional
        The cutoff itself: one number, or one for each matrix.
    rtol : float or array_like, optional
        The cutoff as a share of the largest singular value. Pass this or ``tol``, but not both.
        The default is ``max(M, N)`` times the epsilon of the type of ``x``. 16-bit floats take
        the epsilon of float32, and integers that of float64.

    Returns
    -------
    Matrix
        The int64 rank of each matrix. The singular values are computed in float64.

    Notes
    -----
    This uses `svd`, whose notes say which matrices can be captured, and which need an extra.

    Examples
    --------
    >>> int(cl.linalg.matrix_rank([[1.0, 2.0], [2.0, 4.0]]))
    1
    """
    if tol is not None and rtol is not None:
        raise ArgumentError("matrix_rank takes tol or rtol, but not both.")
    x = as_matrix(x)
    if x.ndim < 2:
        x = x.reshape(1, x.size)
    values = svdvals(_in_double_precision(x))
    if tol is not None:
        return (values > _limit(values, tol)).sum(-1)
    if rtol is None:
        # The epsilon of a 16-bit type, times 128 rows, would put the cutoff above every value.
        is_float = x.dtype in dtypes.INEXACT
        epsilon = finfo(dtypes.arithmetic_type(x.dtype)).eps if is_float else EPSILON
        rtol = max(x.shape[-2:]) * epsilon
    return _is_significant(values, rtol).sum(-1)


def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = None) -> Matrix:
    """Return the Moore-Penrose pseudo-inverse of each matrix.

    Parameters
    ----------
    x : array_like
        Matrices in the last two axes, of shape ``[..., M, N]``.
    rcond : float or array_like, optional
        Singular values up to this share of the largest are treated as zero. It is one number,
        or one for each matrix. The default is 1e-15, or ``min(M, N)`` times the epsilon of
        float64 if that is larger.
    rtol : float or array_like, optional
        The array API standard's name for ``rcond``. Pass only one of the two.

    Returns
    -------
    Matrix
        Matrices of shape ``[..., N, M]``. They are computed in double precision and rounded to the
        type of ``x``, or for integers to the engine's default float.

    Notes
    -----
    This uses `svd`, whose notes say which matrices can be captured, and which need an extra.

    Examples
    --------
    >>> x = cl.asarray([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]])
    >>> bool(cl.allclose(cl.linalg.pinv(x) @ x, cl.eye(2), atol=1e-5))
    True
    """
    x, cutoff = two_axes(as_matrix(x)), one_of(rcond=rcond, rtol=rtol)
    if cutoff is None:  # the rounding of a large decomposition exceeds NumPy's cutoff
        cutoff = max(PINV_CUTOFF, min(x.shape[-2:]) * EPSILON)
    inverse = _pseudo_inverse(_in_double_precision(x), cutoff)
    return inverse.astype(as_float(x.dtype, x.engine.default_float), copy=False)


def _pseudo_inverse(x: Matrix, cutoff: Any) -> Matrix:
    operands = x._view, as_matrices(x, cutoff)[1]._view
    return Matrix(record_opaque(PseudoInverse(), _by_singular_values, *operands)[0])


def _by_singular_values(operands: Sequence[View]) -> list[View]:
    x, cutoff = map(Matrix, operands)
    u, s, vh = svd(x, full_matrices=False)
    reciprocals = _reciprocals(s, x, _is_significant(s, cutoff))
    return [(vh.conj().mT * reciprocals[..., None, :] @ u.conj().mT)._view]


def lstsq(a: Any, b: Any, /, rcond: Any = None) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """Find the ``x`` that brings ``a @ x`` closest to ``b``, by least squares.

    If several are equally close, it is the one of least norm. The work is done in double precision,
    and the results are rounded to the precision of the operands.

    Parameters
    ----------
    a : array_like
        One matrix of shape ``[M, N]``. Batches are refused.
    b : array_like
        The targets: a vector of shape ``[M]``, or ``[M, K]`` with one problem in each column.
    rcond : float, optional
        Singular values up to this share of the largest are treated as zero. The default is
        ``max(M, N)`` times the epsilon of float64. A value that is not between 0 and 1 means half
        that epsilon.

    Returns
    -------
    solution : Matrix
        Of shape ``[N]`` or ``[N, K]``.
    residuals : Matrix
        The sum of squared errors for each column of ``b``. It is empty unless ``M > N`` and the
        rank is ``N``.
    rank : Matrix
        The rank of ``a``, as a 0-d int32.
    singular_values : Matrix
        Those of ``a``, largest first.

    Notes
    -----
    With more rows than columns it waits for the device, and cannot be captured. It uses `svd`,
    which on a GPU does the same for large or complex matrices, and then needs the ``linalg`` extra.

    Examples
    --------
    Fit a line through the points (0, 1), (1, 3) and (2, 5).

    >>> solution, _, rank, _ = cl.linalg.lstsq([[0, 1], [1, 1], [2, 1]], [1, 3, 5])
    >>> cl.round(solution).tolist(), int(rank)
    ([2.0, 1.0], 2)
    """
    operands, dtype = with_result_type(a, b)
    x, y = map(_in_double_precision, operands)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y):
        raise ShapeError(f"lstsq needs [m, n] and [m] or [m, k]; got {x.shape} and {y.shape}.")
    cutoff = _lstsq_cutoff(x, rcond)
    (u, s, vh), columns = svd(x, full_matrices=False), y if y.ndim == 2 else y[:, None]
    counts = _is_significant(s, cutoff)
    if is_under_gradient(x):  # the singular vectors have no derivative where values are equal
        solution = _pseudo_inverse(x, cutoff) @ columns
    else:
        solution = vh.conj().T @ (_reciprocals(s, x, counts)[:, None] * (u.conj().T @ columns))
    rank = counts.sum()
    is_determined = len(x) > x.shape[1] == int(rank)
    residuals = squared_magnitude(columns - x @ solution).sum(0)[: None if is_determined else 0]
    dtype = as_float(dtype, x.engine.default_float)
    return (
        solution.reshape(x.shape[1], *y.shape[1:]).astype(dtype, copy=False),
        residuals.astype(dtypes.real_type(dtype), copy=False),
        rank.astype(dtypes.int32),
        s.astype(dtypes.real_type(dtype), copy=False),
    )


def _lstsq_cutoff(x: Matrix, rcond: Any) -> float:
    """NumPy's default, or `rcond`. LAPACK takes any value outside (0, 1) to mean its epsilon."""
    if rcond is None:
        return max(x.shape) * EPSILON
    cutoff = real_number(rcond.item() if isinstance(rcond, Matrix) else rcond, "rcond")
    return cutoff if 0 < cutoff < 1 else EPSILON / 2


def _in_double_precision(x: Matrix) -> Matrix:
    return x.astype(dtypes.complex128 if x.dtype.kind == "c" else dtypes.float64, copy=False)


def _reciprocals(values: Matrix, x: Matrix, counts: Matrix) -> Matrix:
    """Return the reciprocals of the singular values that count, and 0 for the others.

    If ``x`` is not finite they are all NaN. No value would count then, and a result of zeros
    would hide the bad input.
    """
    return where(isfinite(x).all((-2, -1))[..., None], where(counts, 1 / values, 0), nan)


def _is_significant(values: Matrix, rtol: Any) -> Matrix:
    return values > values[..., :1] * _limit(values, rtol)


def _limit(values: Matrix, given: Any) -> Matrix:
    """Shape one tolerance, or one for each matrix, to broadcast against the singular values."""
    limit = as_matrices(values, given)[1]
    check_real("A cutoff for singular values", limit.dtype)
    check_broadcast(limit.shape, values.shape[:-1])
    return limit[..., None]
