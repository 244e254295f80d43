"""Linear algebra on the matrices in the last two axes, as the array API standard names it."""

from math import nan
from typing import Any, NoReturn

from cuelist._array.coercion import as_matrix, in_floats, one_of, promoted
from cuelist._array.matrix import Matrix
from cuelist._functions import contractions, views
from cuelist._functions.contractions import cross, outer, tensordot, vecdot
from cuelist._functions.data_types import finfo
from cuelist._functions.elementwise import isfinite, square, where
from cuelist._functions.factorisations import (
    cholesky,
    det,
    eigh,
    eigvalsh,
    identity_like,
    inv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from cuelist._functions.factorisations import square as require_square
from cuelist._functions.norms import matrix_norm, norm, vector_norm
from cuelist._functions.products import matmul
from cuelist._functions.views import matrix_transpose
from cuelist.engine.errors import ArgumentError, LinAlgError, ShapeError, needs_complex
from cuelist.ops.checks import integer

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose",
    "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace",
    "vecdot", "vector_norm",
]  # fmt: skip


def diagonal(x: Any, /, *, offset: int = 0) -> Matrix:
    """A view of a diagonal of each matrix."""
    return views.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Matrix:
    """The sum of a diagonal of each matrix."""
    return contractions.trace(x, offset, -2, -1, dtype)


def eig(x: Any, /) -> NoReturn:
    """Refused, since its results are complex. `eigh` takes symmetric matrices."""
    raise needs_complex("linalg.eig")


def eigvals(x: Any, /) -> NoReturn:
    """Refused, like `eig`."""
    raise needs_complex("linalg.eigvals")


def matrix_power(x: Any, n: int, /) -> Matrix:
    """`x` times itself `n` times, or its inverse if `n` is negative."""
    x, n = require_square(as_matrix(x)), integer(n, "n")
    if n == 0:
        return identity_like(x, x.shape[-1]).copy()
    result = base = inv(x) if n < 0 else x.copy()
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def matrix_rank(x: Any, /, tol: Any = None, *, rtol: Any = None) -> Matrix:
    """How many singular values are above `tol`, or else above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ArgumentError("matrix_rank takes tol or rtol, but not both.")
    values = svdvals(x := in_floats(x))
    if tol is None:
        return _is_significant(values, x, rtol).sum(-1)
    return (values > promoted(values, tol)[1][..., None]).sum(-1)


def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = None) -> Matrix:
    """The pseudo-inverse, without the singular values up to `rtol` times the largest."""
    u, s, vh = svd(x := in_floats(x), full_matrices=False)
    counts = _is_significant(s, x, one_of(rcond=rcond, rtol=rtol))
    inverse: Matrix = vh.mT * _reciprocals(s, x, counts)[..., None, :] @ u.mT
    return inverse


def lstsq(a: Any, b: Any, /, rcond: Any = None) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """The least-squares solution, its squared residuals, the rank and the singular values."""
    x, y = map(in_floats, promoted(a, b))
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y):
        raise ShapeError(f"lstsq needs [m, n] and [m] or [m, k]; got {x.shape} and {y.shape}.")
    (u, s, vh), columns = svd(x, full_matrices=False), y if y.ndim == 2 else y[:, None]
    counts = _is_significant(s, x, finfo(x).eps if isinstance(rcond, int) and rcond < 0 else rcond)
    solution, rank = vh.T @ (_reciprocals(s, x, counts)[:, None] * (u.T @ columns)), counts.sum()
    residuals = square(columns - x @ solution).sum(0)
    is_determined = len(x) > x.shape[1] == int(rank)
    return (
        solution.reshape(x.shape[1], *y.shape[1:]),
        residuals[: None if is_determined else 0],
        rank,
        s,
    )


def _reciprocals(values: Matrix, x: Matrix, counts: Matrix) -> Matrix:
    """Of the singular values that count. With Inf in `x` none would, and zeros would hide that."""
    return where(isfinite(x).all((-2, -1))[..., None], where(counts, 1 / values, 0), nan)


def _is_significant(values: Matrix, x: Matrix, rtol: Any) -> Matrix:
    share = max(x.shape[-2:]) * finfo(x).eps if rtol is None else rtol
    return values > values[..., :1] * promoted(values, share)[1][..., None]
