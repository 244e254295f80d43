"""The eigenvalues and eigenvectors of square matrices that need not be symmetric."""

from typing import Any, NamedTuple

from cuelist._array.coercion import in_floats, widened
from cuelist._array.matrix import Matrix
from cuelist._functions.matrix_batches import as_results, no_values, square
from cuelist.ops.linalg import record


class Eig(NamedTuple):
    """The results of `eig`."""

    eigenvalues: Matrix
    eigenvectors: Matrix


def eig(x: Any, /) -> Eig:
    """Return the eigenvalues and the right eigenvectors of each square matrix.

    Both results are real if ``x`` is real and so is every eigenvalue in the batch. Otherwise both
    are complex. For symmetric or Hermitian matrices, `eigh` is quicker and more accurate.

    Parameters
    ----------
    x : array_like
        Square matrices, of shape ``[..., n, n]``.

    Returns
    -------
    eigenvalues : Matrix
        Of shape ``[..., n]``, in no particular order.
    eigenvectors : Matrix
        Columns of length 1, in the same order. They need not be orthogonal.

    Raises
    ------
    LinAlgError
        If ``x`` holds NaN or Inf, or the iteration does not converge.

    Notes
    -----
    NumPy does the work on the host, so this waits for the device and cannot be captured. It needs
    no extra.

    Examples
    --------
    >>> x = cl.asarray([[0.0, -2.0], [2.0, 0.0]])
    >>> values, vectors = cl.linalg.eig(x)
    >>> cl.sort(values.imag).round(3).tolist()
    [-2.0, 2.0]
    >>> bool(cl.allclose(x @ vectors, vectors * values, atol=1e-5))
    True
    """
    x = square(in_floats(x))
    if not x.size:
        return Eig(no_values(x, x.dtype), x.copy())
    return Eig(*as_results(record.eig(widened(x)._view, vectors=True), x.dtype))


def eigvals(x: Any, /) -> Matrix:
    """Return the eigenvalues of `eig`, without the work of finding the vectors.

    Parameters
    ----------
    x : array_like
        Square matrices, of shape ``[..., n, n]``.

    Returns
    -------
    Matrix
        Of shape ``[..., n]``, in no particular order. The type is real if ``x`` is real and so is
        every eigenvalue in the batch.

    Notes
    -----
    Like `eig`, it waits for the device and cannot be captured.

    Examples
    --------
    >>> cl.sort(cl.linalg.eigvals([[1.0, 4.0], [1.0, 1.0]])).round(3).tolist()
    [-1.0, 3.0]
    """
    x = square(in_floats(x))
    if not x.size:
        return no_values(x, x.dtype)
    return as_results(record.eig(widened(x)._view, vectors=False), x.dtype)[0]
