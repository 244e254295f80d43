"""Factorisations in NumPy. Each takes and gives batches, and raises our own errors."""

from collections.abc import Callable

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import INDEFINITE, SINGULAR, LinAlgError, reported_failure


def solve(a: Array, b: Array) -> list[Array]:
    return [_naming_the_matrix(np.linalg.solve, SINGULAR, a, b)]


def cholesky(a: Array) -> list[Array]:
    return [_naming_the_matrix(_definite_factor, INDEFINITE, a)]


def pivots(a: Array) -> list[Array]:
    """Of Gaussian elimination, each with the sign of its exchange of rows."""
    a, (batch, n, _) = a.astype(np.float64), a.shape
    matrices, found = np.arange(batch), np.empty((batch, n))
    for k in range(n):
        best = k + np.abs(a[:, k:, k]).argmax(1)
        a[matrices, best], a[:, k] = a[:, k].copy(), a[matrices, best]
        pivot = a[:, k, k]
        found[:, k] = np.where(best == k, pivot, -pivot)
        factors = a[:, k + 1 :, k] / np.where(pivot == 0, 1, pivot)[:, None]
        a[:, k + 1 :, k + 1 :] -= factors[..., None] * a[:, k, None, k + 1 :]
    return [found]


def eigh(a: Array, *, vectors: bool) -> list[Array]:
    try:
        return list(np.linalg.eigh(a)) if vectors else [np.linalg.eigvalsh(a)]
    except np.linalg.LinAlgError:
        raise not_converged("eigh") from None


def qr(a: Array, *, full: bool) -> list[Array]:
    return list(np.linalg.qr(a, "complete" if full else "reduced"))


def svd(a: Array, *, vectors: bool, full: bool) -> list[Array]:
    try:
        return list(np.linalg.svd(a, full)) if vectors else [np.linalg.svdvals(a)]
    except np.linalg.LinAlgError:
        raise not_converged("svd") from None


def not_converged(name: str) -> LinAlgError:
    return LinAlgError(f"{name} did not converge. Does the matrix hold NaN or Inf?")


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
