"""Linear algebra on the matrices in the last two axes, with the names of NumPy and of SciPy."""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from cuelist._array.coercion import as_matrix, widened
from cuelist._array.matrix import Matrix
from cuelist._array.missing_names import missing_name
from cuelist._functions import contractions, views
from cuelist._functions.contractions import cross, outer, tensordot, vecdot
from cuelist._functions.factorisations import eigh, eigvalsh, qr, svd, svdvals
from cuelist._functions.general_eigenvalues import eig, eigvals
from cuelist._functions.least_squares import lstsq, matrix_rank, pinv
from cuelist._functions.linear_systems import cho_solve, inv, lu_solve, solve, solve_triangular
from cuelist._functions.matrix_batches import identity_like, square
from cuelist._functions.norms import cond, matrix_norm, norm, vector_norm
from cuelist._functions.product_chains import multi_dot
from cuelist._functions.products import matmul
from cuelist._functions.triangular_factors import cholesky, det, lu_factor, slogdet
from cuelist._functions.views import matrix_transpose
from cuelist.engine.dtypes import HALF_FLOATS
from cuelist.engine.errors import LinAlgError
from cuelist.ops.checks import integer

__all__ = [
    "LinAlgError", "cho_solve", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh",
    "eigvals", "eigvalsh", "inv", "lstsq", "lu_factor", "lu_solve", "matmul", "matrix_norm",
    "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr",
    "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> NoReturn:
        raise missing_name(__name__, name, np.linalg)


def diagonal(x: Any, /, *, offset: int = 0) -> Matrix:
    """Return a view of a diagonal of each matrix in the last two axes.

    Parameters
    ----------
    x : array_like
        Matrices of shape ``[..., m, n]``.
    offset : int
        Which diagonal: 0 is the main one, and a positive one lies above it.

    Returns
    -------
    Matrix
        A view, with the diagonal as its last axis.

    Examples
    --------
    >>> cl.linalg.diagonal(cl.arange(8).reshape(2, 2, 2)).tolist()
    [[0, 3], [4, 7]]
    """
    return views.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Matrix:
    """Return the sum of a diagonal of each matrix in the last two axes.

    Parameters
    ----------
    x : array_like
        Matrices of shape ``[..., m, n]``.
    offset : int
        Which diagonal: 0 is the main one, and a positive one lies above it.
    dtype : dtype, optional
        The type of the sum. The default is that of ``cl.sum``.

    Returns
    -------
    Matrix
        One sum for each matrix.

    Examples
    --------
    >>> cl.linalg.trace(cl.arange(8).reshape(2, 2, 2)).tolist()
    [3, 11]
    """
    return contractions.trace(x, offset, -2, -1, dtype)


def matrix_power(x: Any, n: int, /) -> Matrix:
    """Multiply each matrix by itself, by repeated squaring.

    Parameters
    ----------
    x : array_like
        Square matrices, of shape ``[..., m, m]``.
    n : int
        The exponent. 0 gives identities, and a negative one gives powers of the inverse.

    Returns
    -------
    Matrix
        The powers, in the shape of ``x``.

    Raises
    ------
    LinAlgError
        If ``n`` is negative and a matrix is singular.

    Examples
    --------
    >>> cl.linalg.matrix_power([[1, 1], [1, 0]], 10).tolist()
    [[89, 55], [55, 34]]
    """
    x, n = square(as_matrix(x)), integer(n, "n")
    if n == 0:
        return identity_like(x, x.shape[-1]).copy()
    # A power of several steps is rounded to 16 bits only at its end.
    result = base = inv(widened(x)) if n < 0 else widened(x) if n > 2 else x
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result.astype(x.dtype, copy=False) if x.dtype in HALF_FLOATS else result
