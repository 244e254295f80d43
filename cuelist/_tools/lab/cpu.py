"""C = A B on the CPU. A is M x N, B is N x K, and C starts as zeros.

The naive loop gets row-major arrays. The others get column-major ones, as BLAS expects.
"""

import numba
from scipy.linalg import blas

from cuelist.engine.dtypes import Array


@numba.njit  # type: ignore[untyped-decorator]
def naive(a: Array, b: Array, c: Array) -> None:
    (m, n), k = a.shape, b.shape[1]
    for i in range(m):
        for j in range(k):
            total = 0.0
            for p in range(n):
                total += a[i, p] * b[p, j]
            c[i, j] = total


def ddot(a: Array, b: Array, c: Array) -> None:
    """Each element of C is a row of A times a column of B: M K calls."""
    (m, n), k = a.shape, b.shape[1]
    # Row i is every m-th value from the i-th on. Given a[i], SciPy would copy it at each call.
    values = a.ravel(order="F")
    for j in range(k):
        column = b[:, j]
        for i in range(m):
            c[i, j] = blas.ddot(values, column, n=n, offx=i, incx=m)


def daxpy(a: Array, b: Array, c: Array) -> None:
    """Each column of C is a sum of scaled columns of A: N K calls."""
    n, k = b.shape
    for j in range(k):
        # This must be contiguous. SciPy would add to a copy of a strided column, and not say so.
        column = c[:, j]
        for p in range(n):
            blas.daxpy(a[:, p], column, a=b[p, j])


def dgemm(a: Array, b: Array, c: Array) -> None:
    """One call."""
    blas.dgemm(1.0, a, b, beta=0.0, c=c, overwrite_c=True)
