"""The factorisations in NumPy, as the CPU runs them. Each takes batches, and raises our own errors.

NumPy computes its own factorisations in double precision, whatever the type. So do those written
here, which NumPy lacks.
"""

from collections.abc import Callable

import numpy as np

from cuelist.engine.dtypes import Array, widest_type
from cuelist.engine.errors import INDEFINITE, SINGULAR, LinAlgError, failure_code, reported_failure

NOT_CONVERGED = "did not converge. Does the matrix hold NaN or Inf?"
EIGH_NOT_CONVERGED = failure_code(LinAlgError, f"eigh {NOT_CONVERGED}")
SVD_NOT_CONVERGED = failure_code(LinAlgError, f"svd {NOT_CONVERGED}")
BAD_PIVOT = failure_code(
    LinAlgError, "A pivot is not the number of a row. Pass the pivots as lu_factor gave them."
)


def solve(a: Array, b: Array) -> Array:
    return _naming_the_matrix(np.linalg.solve, SINGULAR, a, b)


def cholesky(a: Array) -> Array:
    return _naming_the_matrix(_definite_factor, INDEFINITE, a)


def solve_triangular(a: Array, b: Array, *, lower: bool, unit_diagonal: bool) -> Array:
    if not unit_diagonal:
        _refuse_zero_on_diagonal(a)
    triangle, x = a.astype(widest_type(a.dtype), copy=False), b.astype(widest_type(b.dtype))
    if lower:
        _substitute(triangle, x, unit_diagonal)
    else:
        _substitute(triangle[:, ::-1, ::-1], x[:, ::-1], unit_diagonal)
    return x


def lu_factor(a: Array, *, refuses_singular: bool) -> list[Array]:
    factors, (batch, rows, columns) = a.astype(widest_type(a.dtype), order="C"), a.shape
    steps, matrices = min(rows, columns), np.arange(batch)
    pivots = np.empty((batch, steps), np.int32)

    def factor_columns(start: int, end: int) -> None:
        if end - start > 1:
            middle = (start + end) // 2
            factor_columns(start, middle)
            eliminate(start, middle, end)
            factor_columns(middle, end)
            return
        best = pivots[:, start] = start + _pivot_sizes(factors[:, start:, start]).argmax(1)
        factors[matrices, best], factors[:, start] = (
            factors[:, start].copy(),
            factors[matrices, best],
        )
        pivot = factors[:, start, start, None]
        below, divisor = factors[:, start + 1 :, start], np.where(pivot == 0, 1, pivot)
        # A complex z / z need not be exactly 1, but equal rows must cancel, to show as singular.
        is_complex = a.dtype.kind == "c"
        below[...] = np.where(is_complex & (below == divisor), 1, below / divisor)

    def eliminate(start: int, middle: int, end: int) -> None:
        done, rest = factors[:, :, start:middle], factors[:, :, middle:end]
        _substitute(done[:, start:middle], rest[:, start:middle], True)
        rest[:, middle:] -= done[:, middle:] @ rest[:, start:middle]

    factor_columns(0, steps)
    eliminate(0, steps, columns)
    if refuses_singular:
        _refuse_zero_on_diagonal(factors)
    return [factors, pivots]


def lu_solve(factors: Array, pivots: Array, b: Array, *, transposes: bool) -> Array:
    batch, order = pivots.shape
    if ((pivots < 0) | (pivots >= order)).any():
        raise reported_failure(0, BAD_PIVOT)
    matrices, sources = np.arange(batch), np.tile(np.arange(order), (batch, 1))
    for row, other in enumerate(pivots.T):
        sources[matrices, other], sources[:, row] = sources[:, row].copy(), sources[matrices, other]
    if not transposes:
        y = solve_triangular(factors, b[matrices[:, None], sources], lower=True, unit_diagonal=True)
        return solve_triangular(factors, y, lower=False, unit_diagonal=False)
    y = solve_triangular(factors.mT, b, lower=True, unit_diagonal=False)
    y = solve_triangular(factors.mT, y, lower=False, unit_diagonal=True)
    return y[matrices[:, None], sources.argsort(1)]


def eigh(a: Array, *, vectors: bool) -> list[Array]:
    is_finite = np.isfinite(np.tril(a, -1)).all() and np.isfinite(a.diagonal(0, 1, 2).real).all()
    if not is_finite:  # LAPACK gives finite values for some of these
        raise not_converged("eigh")
    try:
        return list(np.linalg.eigh(a)) if vectors else [np.linalg.eigvalsh(a)]
    except np.linalg.LinAlgError:
        raise not_converged("eigh") from None


def eig(a: Array, *, vectors: bool) -> list[Array]:
    """The results are real if `a` is real, and so are the eigenvalues of all its matrices."""
    try:
        results: list[Array] = list(np.linalg.eig(a)) if vectors else [np.linalg.eigvals(a)]
    except np.linalg.LinAlgError:
        raise not_converged("eig") from None
    # This is decided here, so that it does not depend on the version of NumPy.
    is_real = a.dtype.kind != "c" and not results[0].imag.any()
    return [x.real for x in results] if is_real else results


def qr(a: Array, *, full: bool) -> list[Array]:
    return list(np.linalg.qr(a, "complete" if full else "reduced"))


def svd(a: Array, *, vectors: bool, full: bool) -> list[Array]:
    if not np.isfinite(a).all():  # LAPACK gives NaN for some of these, and can hang on others
        raise not_converged("svd")
    try:
        return list(np.linalg.svd(a, full)) if vectors else [np.linalg.svdvals(a)]
    except np.linalg.LinAlgError:
        raise not_converged("svd") from None


def not_converged(name: str) -> LinAlgError:
    return LinAlgError(f"{name} {NOT_CONVERGED}")


def _pivot_sizes(x: Array) -> Array:
    """As in LAPACK, the size of a complex number is the sum of its parts' magnitudes."""
    sizes: Array = np.abs(x.real) + np.abs(x.imag) if x.dtype.kind == "c" else np.abs(x)
    return sizes


def _substitute(triangle: Array, x: Array, unit_diagonal: bool) -> None:
    """Solves with a lower triangle, in place. It works by halves, so that BLAS does the work."""
    if half := x.shape[1] // 2:
        _substitute(triangle[:, :half, :half], x[:, :half], unit_diagonal)
        # BLAS takes no reversed view.
        beside, found = (np.ascontiguousarray(m) for m in (triangle[:, half:, :half], x[:, :half]))
        x[:, half:] -= beside @ found
        _substitute(triangle[:, half:, half:], x[:, half:], unit_diagonal)
    elif not unit_diagonal:
        x /= triangle


def _refuse_zero_on_diagonal(a: Array) -> None:
    singular = np.flatnonzero((np.diagonal(a, axis1=1, axis2=2) == 0).any(1))
    if singular.size:
        raise reported_failure(int(singular[0]), SINGULAR)


def _definite_factor(a: Array) -> Array:
    factor: Array = np.linalg.cholesky(a)
    if np.isnan(factor).any():
        raise np.linalg.LinAlgError
    return factor


def _naming_the_matrix(function: Callable[..., Array], fault: int, *batches: Array) -> Array:
    try:
        return function(*batches)
    except np.linalg.LinAlgError:
        for number, operands in enumerate(zip(*batches, strict=True)):
            try:
                function(*operands)
            except np.linalg.LinAlgError:
                raise reported_failure(number, fault) from None
        raise
