"""Linear algebra on the matrices in the last two axes, as the array API standard names it."""

from typing import Any, NoReturn

from cuelist._array.coercion import as_matrix, widened
from cuelist._array.matrix import Matrix
from cuelist._functions import contractions, views
from cuelist._functions.contractions import cross, outer, tensordot, vecdot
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
from cuelist._functions.least_squares import lstsq, matrix_rank, pinv
from cuelist._functions.norms import matrix_norm, norm, vector_norm
from cuelist._functions.products import matmul
from cuelist._functions.views import matrix_transpose
from cuelist.engine.dtypes import HALF_FLOATS
from cuelist.engine.errors import LinAlgError, needs_complex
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
    # A power of several steps is rounded to 16 bits only at its end.
    result = base = inv(widened(x)) if n < 0 else widened(x) if n > 2 else x
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result.astype(x.dtype, copy=False) if x.dtype in HALF_FLOATS else result
