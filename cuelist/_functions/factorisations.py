"""Factorisations of the matrices in the last two axes, and what is computed from them."""

from typing import Any, NamedTuple

from cuelist._array.coercion import in_floats, widened
from cuelist._array.matrix import Matrix
from cuelist._functions.create import empty, eye
from cuelist._functions.elementwise import abs, exp, isfinite, log, sign, where
from cuelist._functions.views import broadcast_to, row_major
from cuelist._functions.working_types import in_working_type
from cuelist.engine import dtypes
from cuelist.engine.errors import LinAlgError, ShapeError
from cuelist.ops.checks import check_choice, common_shape, flag
from cuelist.ops.linalg.record import factor
from cuelist.ops.promotion import as_float


class MatrixShapeError(ShapeError, LinAlgError):
    """NumPy raises a LinAlgError for a matrix that is not square."""


class Eigh(NamedTuple):
    eigenvalues: Matrix
    eigenvectors: Matrix


class QR(NamedTuple):
    Q: Matrix
    R: Matrix


class SVD(NamedTuple):
    U: Matrix
    S: Matrix
    Vh: Matrix


class Slogdet(NamedTuple):
    sign: Matrix
    logabsdet: Matrix


def solve(a: Any, b: Any, /) -> Matrix:
    """The x for which `a @ x` is `b`. A `b` with one axis is a vector."""
    operands, dtype = in_working_type(a, b)
    x, y = map(in_floats, operands)
    columns = y[:, None] if y.ndim == 1 else y
    if columns.shape[-2:-1] != square(x).shape[-1:]:
        raise ShapeError(f"solve needs b as [n] or [..., n, k]; got a {x.shape} and b {y.shape}.")
    batch = common_shape(x.shape[:-2], columns.shape[:-2])
    x, columns = (broadcast_to(m, batch + m.shape[-2:]) for m in (x, columns))
    result = _factor("solve", x, columns)[0] if columns.size else columns.copy()
    result = result.astype(as_float(dtype, x.dtype), copy=False)
    return result[..., 0] if y.ndim == 1 else result


def inv(x: Any, /) -> Matrix:
    """The inverse."""
    x = square(in_floats(x))
    return solve(x, identity_like(x, x.shape[-1]))


def cholesky(x: Any, /, *, upper: bool = False) -> Matrix:
    """The triangular L for which `L @ L.mT` is `x`, or its transpose. It reads that triangle."""
    x = square(in_floats(x))
    lower = _factor("cholesky", x.mT if flag(upper, "upper") else x)[0] if x.size else x.copy()
    return lower.mT.copy() if flag(upper, "upper") else lower


def det(x: Any, /) -> Matrix:
    """The determinant."""
    pivots = _pivots(x := in_floats(x)).astype(dtypes.float64)
    plain = pivots.prod(-1)  # a part of it may leave the range of floats when the whole does not
    by_logs = sign(pivots).prod(-1) * exp(log(abs(pivots)).sum(-1))
    return where(isfinite(plain) & (plain != 0), plain, by_logs).astype(x.dtype)


def slogdet(x: Any, /) -> Slogdet:
    """The sign of the determinant, and the logarithm of its magnitude."""
    pivots = _pivots(x := in_floats(x))
    parts = sign(pivots).prod(-1) + 0, log(abs(pivots)).sum(-1)
    return Slogdet(*[part.astype(x.dtype, copy=False) for part in parts])


def eigh(x: Any, /, UPLO: str = "L") -> Eigh:  # noqa: N803 (NumPy's name)
    """The eigenvalues, rising, and the eigenvectors as columns. It reads one triangle."""
    x = _with_triangle_below(x, UPLO)
    return Eigh(*_factor("eigh", x, vectors=True)) if x.size else Eigh(_no_values(x), x.copy())


def eigvalsh(x: Any, /, UPLO: str = "L") -> Matrix:  # noqa: N803 (NumPy's name)
    """The eigenvalues of `eigh`."""
    x = _with_triangle_below(x, UPLO)
    return _factor("eigh", x, vectors=False)[0] if x.size else _no_values(x)


def qr(x: Any, /, mode: str = "reduced") -> QR:
    """Orthonormal columns and an upper triangle. With "complete", Q is square."""
    x, full = two_axes(in_floats(x)), check_choice(mode, "mode", "reduced", "complete") != "reduced"
    if x.size:
        return QR(*_factor("qr", x, full=full))
    inner = x.shape[-2] if full else min(x.shape[-2:])
    return QR(identity_like(x, x.shape[-2], inner).copy(), x[..., :inner, :].copy())


def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`U * S @ Vh` is `x`, with the singular values falling. Without `compute_uv`, just `S`."""
    full = flag(full_matrices, "full_matrices")
    if not flag(compute_uv, "compute_uv"):
        return svdvals(x)
    if (x := two_axes(in_floats(x))).size:
        return SVD(*_factor("svd", x, vectors=True, full=full))
    m, n = x.shape[-2:]
    left, right = (m, n) if full else (min(m, n),) * 2
    return SVD(identity_like(x, m, left).copy(), _no_values(x), identity_like(x, right, n).copy())


def svdvals(x: Any, /) -> Matrix:
    """The singular values, falling."""
    x = two_axes(in_floats(x))
    return _factor("svd", x, vectors=False, full=False)[0] if x.size else _no_values(x)


def two_axes(x: Matrix) -> Matrix:
    if x.ndim < 2:
        raise MatrixShapeError(f"This needs matrices in the last two axes; the shape is {x.shape}.")
    return x


def square(x: Matrix) -> Matrix:
    if two_axes(x).shape[-1] != x.shape[-2]:
        raise MatrixShapeError(f"This needs square matrices; the shape is {x.shape}.")
    return x


def identity_like(x: Matrix, rows: int, columns: int | None = None) -> Matrix:
    one = eye(rows, columns, x.dtype, engine=x.engine)
    return broadcast_to(one, x.shape[:-2] + one.shape)


def _with_triangle_below(x: Any, triangle: str) -> Matrix:
    x = square(in_floats(x))
    return x if check_choice(triangle, "UPLO", "L", "U") == "L" else x.mT


def _pivots(x: Matrix) -> Matrix:
    return _factor("pivots", widened(x))[0] if square(x).size else widened(_no_values(x))


def _no_values(x: Matrix) -> Matrix:
    return empty((*x.shape[:-2], min(x.shape[-2:])), x.dtype, engine=x.engine)


def _factor(kind: str, *operands: Matrix, **options: bool) -> list[Matrix]:
    results = factor(kind, [widened(x)._view for x in operands], **options)
    return [row_major(Matrix(view).astype(operands[0].dtype, copy=False)) for view in results]
