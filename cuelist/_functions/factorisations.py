"""The orthogonal factorisations: eigenvectors of Hermitian matrices, QR and the SVD."""

from typing import Any, NamedTuple

from cuelist._array.coercion import in_floats, widened
from cuelist._array.matrix import Matrix
from cuelist._functions.matrix_batches import as_results, identity_like, no_values, square, two_axes
from cuelist.ops.checks import check_choice, flag
from cuelist.ops.linalg import record


class Eigh(NamedTuple):
    """The results of `eigh`."""

    eigenvalues: Matrix
    eigenvectors: Matrix


class QR(NamedTuple):
    """The results of `qr`."""

    Q: Matrix
    R: Matrix


class SVD(NamedTuple):
    """The results of `svd`."""

    U: Matrix
    S: Matrix
    Vh: Matrix


def eigh(x: Any, /, UPLO: str = "L") -> Eigh:  # noqa: N803 (NumPy's name)
    """Return the eigenvalues and eigenvectors of each symmetric or Hermitian matrix.

    Parameters
    ----------
    x : array_like
        Symmetric or Hermitian matrices, of shape ``[..., n, n]``. Of the diagonal, only the real
        parts are read.
    UPLO : {"L", "U"}
        Whether the lower or the upper triangle is read.

    Returns
    -------
    eigenvalues : Matrix
        Real numbers of shape ``[..., n]``, in rising order.
    eigenvectors : Matrix
        Orthonormal columns, in the same order. The sign or complex phase of each is arbitrary.

    Raises
    ------
    LinAlgError
        If the iteration does not converge, as with NaN or Inf. The call waits for the device to
        find that out. In a capture or under ``jit``, the error comes at the next wait or read.

    Notes
    -----
    cuelist's own kernel takes real matrices of up to 32 rows, and can be captured. Others go to a
    library, which waits for the device, cannot be captured, and on a GPU needs the ``linalg``
    extra.

    Examples
    --------
    >>> values, vectors = cl.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])
    >>> cl.round(values, 3).tolist()
    [1.0, 3.0]
    """
    x = _with_triangle_below(x, UPLO)
    if not x.size:
        return Eigh(no_values(x), x.copy())
    return Eigh(*as_results(record.eigh(widened(x)._view, vectors=True), x.dtype))


def eigvalsh(x: Any, /, UPLO: str = "L") -> Matrix:  # noqa: N803 (NumPy's name)
    """Return the eigenvalues of `eigh`, without the work of finding the vectors.

    Parameters
    ----------
    x : array_like
        Symmetric or Hermitian matrices, of shape ``[..., n, n]``. Of the diagonal, only the real
        parts are read.
    UPLO : {"L", "U"}
        Whether the lower or the upper triangle is read.

    Returns
    -------
    Matrix
        Real numbers of shape ``[..., n]``, in rising order.

    Examples
    --------
    >>> cl.round(cl.linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]), 3).tolist()
    [1.0, 3.0]
    """
    x = _with_triangle_below(x, UPLO)
    if not x.size:
        return no_values(x)
    return as_results(record.eigh(widened(x)._view, vectors=False), x.dtype)[0]


def qr(x: Any, /, mode: str = "reduced") -> QR:
    """Factor each matrix as ``Q @ R``, with orthonormal columns in Q and R upper triangular.

    Parameters
    ----------
    x : array_like
        Matrices of shape ``[..., m, n]``.
    mode : {"reduced", "complete"}
        Whether Q has ``min(m, n)`` columns, or all ``m``.

    Returns
    -------
    Q : Matrix
        The orthonormal columns.
    R : Matrix
        It has as many rows as Q has columns. As in LAPACK, its diagonal may be negative.

    Notes
    -----
    cuelist's own kernel does the work if neither ``x`` nor Q has more elements in one matrix than
    8,192 times the number of matrices in the batch. That can be captured. Larger matrices, and all
    complex ones, go to a library, which waits for the device, cannot be captured, and on a GPU
    needs the ``linalg`` extra.

    Examples
    --------
    >>> q, r = cl.linalg.qr([[3.0, 1.0], [4.0, 2.0], [0.0, 2.0]])
    >>> q.shape, round(abs(float(r[0, 0])), 3)
    ((3, 2), 5.0)
    """
    x, full = two_axes(in_floats(x)), check_choice(mode, "mode", "reduced", "complete") != "reduced"
    if x.size:
        return QR(*as_results(record.qr(widened(x)._view, full=full), x.dtype))
    inner = x.shape[-2] if full else min(x.shape[-2:])
    return QR(identity_like(x, x.shape[-2], inner).copy(), x[..., :inner, :].copy())


def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """Return the singular value decomposition of each matrix.

    Parameters
    ----------
    x : array_like
        Matrices of shape ``[..., m, n]``.
    full_matrices : bool
        Whether U and Vh are square. Otherwise they have ``k = min(m, n)`` columns and rows, and
        ``U * S[..., None, :] @ Vh`` is ``x``.
    compute_uv : bool
        If it is false, the result is just S.

    Returns
    -------
    U : Matrix
        The left singular vectors, as columns.
    S : Matrix
        The real singular values, of shape ``[..., k]``, in falling order.
    Vh : Matrix
        The conjugates of the right singular vectors, as rows.

    Raises
    ------
    LinAlgError
        If the iteration does not converge, as with NaN or Inf. The call waits for the device to
        find that out. In a capture or under ``jit``, the error comes at the next wait or read.

    Notes
    -----
    Small real matrices and large batches of them can be captured, and need no extra. The rule is
    that of `qr`.

    Examples
    --------
    >>> u, s, vh = cl.linalg.svd([[0.0, 2.0], [-3.0, 0.0], [0.0, 0.0]], full_matrices=False)
    >>> u.shape, cl.round(s, 3).tolist(), vh.shape
    ((3, 2), [3.0, 2.0], (2, 2))
    """
    full = flag(full_matrices, "full_matrices")
    if not flag(compute_uv, "compute_uv"):
        return svdvals(x)
    if (x := two_axes(in_floats(x))).size:
        return SVD(*as_results(record.svd(widened(x)._view, vectors=True, full=full), x.dtype))
    m, n = x.shape[-2:]
    left, right = (m, n) if full else (min(m, n),) * 2
    return SVD(identity_like(x, m, left).copy(), no_values(x), identity_like(x, right, n).copy())


def svdvals(x: Any, /) -> Matrix:
    """Return the singular values of `svd`, without the work of finding the vectors.

    Parameters
    ----------
    x : array_like
        Matrices of shape ``[..., m, n]``.

    Returns
    -------
    Matrix
        Real numbers of shape ``[..., min(m, n)]``, in falling order.

    Examples
    --------
    >>> cl.round(cl.linalg.svdvals([[0.0, 2.0], [-3.0, 0.0]]), 3).tolist()
    [3.0, 2.0]
    """
    x = two_axes(in_floats(x))
    if not x.size:
        return no_values(x)
    return as_results(record.svd(widened(x)._view, vectors=False, full=False), x.dtype)[0]


def _with_triangle_below(x: Any, triangle: str) -> Matrix:
    x = square(in_floats(x))
    return x if check_choice(triangle, "UPLO", "L", "U") == "L" else x.conj().mT
