"""The rank, the pseudo-inverse and least squares. As in NumPy, they are computed in float64.

Ordinary data needs that: a line over the years 2000 to 2020 has a singular value of a millionth of
the largest, which float32 cannot tell from rounding.
"""

from math import nan
from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix, one_of, real_number
from cuelist._array.matrix import Matrix
from cuelist._functions.data_types import finfo
from cuelist._functions.elementwise import isfinite, square, where
from cuelist._functions.factorisations import svd, svdvals, two_axes
from cuelist._functions.working_types import with_result_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import check_broadcast
from cuelist.ops.promotion import as_float

EPSILON = 2.0**-52  # of float64
PINV_CUTOFF = 1e-15  # NumPy's


def matrix_rank(x: Any, /, tol: Any = None, *, rtol: Any = None) -> Matrix:
    """How many singular values are above `tol`, or else above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ArgumentError("matrix_rank takes tol or rtol, but not both.")
    x = as_matrix(x)
    if x.ndim < 2:
        x = x.reshape(1, x.size)
    values = svdvals(_in_float64(x))
    if tol is not None:
        return (values > _limit(values, tol)).sum(-1)
    if rtol is None:
        # The epsilon of a 16-bit type, times 128 rows, would put the cutoff above every value.
        is_float = x.dtype in dtypes.FLOATS
        epsilon = finfo(dtypes.arithmetic_type(x.dtype)).eps if is_float else EPSILON
        rtol = max(x.shape[-2:]) * epsilon
    return _is_significant(values, rtol).sum(-1)


def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = None) -> Matrix:
    """The pseudo-inverse, without the singular values up to `rtol` times the largest."""
    x, cutoff = two_axes(as_matrix(x)), one_of(rcond=rcond, rtol=rtol)
    if cutoff is None:  # the rounding of a large decomposition exceeds NumPy's cutoff
        cutoff = max(PINV_CUTOFF, min(x.shape[-2:]) * EPSILON)
    u, s, vh = svd(_in_float64(x), full_matrices=False)
    inverse = vh.mT * _reciprocals(s, x, _is_significant(s, cutoff))[..., None, :] @ u.mT
    return inverse.astype(as_float(x.dtype, x.engine.default_float), copy=False)


def lstsq(a: Any, b: Any, /, rcond: Any = None) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """The least-squares solution, its squared residuals, the rank and the singular values."""
    operands, dtype = with_result_type(a, b)
    x, y = map(_in_float64, operands)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y):
        raise ShapeError(f"lstsq needs [m, n] and [m] or [m, k]; got {x.shape} and {y.shape}.")
    cutoff = _lstsq_cutoff(x, rcond)
    (u, s, vh), columns = svd(x, full_matrices=False), y if y.ndim == 2 else y[:, None]
    counts = _is_significant(s, cutoff)
    solution, rank = vh.T @ (_reciprocals(s, x, counts)[:, None] * (u.T @ columns)), counts.sum()
    is_determined = len(x) > x.shape[1] == int(rank)
    residuals = square(columns - x @ solution).sum(0)[: None if is_determined else 0]
    dtype = as_float(dtype, x.engine.default_float)
    return (
        solution.reshape(x.shape[1], *y.shape[1:]).astype(dtype, copy=False),
        residuals.astype(dtype, copy=False),
        rank.astype(dtypes.int32),
        s.astype(dtype, copy=False),
    )


def _lstsq_cutoff(x: Matrix, rcond: Any) -> float:
    """NumPy's default, or `rcond`. LAPACK takes any value outside (0, 1) to mean its epsilon."""
    if rcond is None:
        return max(x.shape) * EPSILON
    cutoff = real_number(rcond.item() if isinstance(rcond, Matrix) else rcond, "rcond")
    return cutoff if 0 < cutoff < 1 else EPSILON / 2


def _in_float64(x: Matrix) -> Matrix:
    return x.astype(dtypes.float64, copy=False)


def _reciprocals(values: Matrix, x: Matrix, counts: Matrix) -> Matrix:
    """Of the singular values that count. With Inf in `x` none would, and zeros would hide that."""
    return where(isfinite(x).all((-2, -1))[..., None], where(counts, 1 / values, 0), nan)


def _is_significant(values: Matrix, rtol: Any) -> Matrix:
    return values > values[..., :1] * _limit(values, rtol)


def _limit(values: Matrix, given: Any) -> Matrix:
    """One tolerance, or one for each matrix, shaped to broadcast against the singular values."""
    limit = as_matrices(values, given)[1]
    check_broadcast(limit.shape, values.shape[:-1])
    return limit[..., None]
