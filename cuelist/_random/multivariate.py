"""The distributions of vectors."""

from __future__ import annotations

import warnings
from math import inf
from typing import Any

import numpy as np

from cuelist._array.coercion import real_number
from cuelist._array.matrix import Matrix
from cuelist._functions.elementwise import log, where
from cuelist._functions.factorisations import eigh
from cuelist._functions.layers import softmax
from cuelist._functions.triangular_factors import cholesky
from cuelist._random.parameters import Check, draw_shape
from cuelist._random.source import Source
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, LinAlgError, ShapeError
from cuelist.ops.checks import (
    check_choice,
    check_rank,
)

NOT_A_COVARIANCE = "multivariate_normal needs cov to be symmetric and positive semidefinite."


class Multivariate(Source):
    """The generator's methods for normal and Dirichlet vectors."""

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Matrix:
        """Draw vectors from a normal distribution with a given covariance.

        Parameters
        ----------
        mean : array_like
            A vector of n means.
        cov : array_like
            The n by n covariance. It must be symmetric and positive semidefinite.
        size : int or tuple of int, optional
            How many vectors to draw. The result has this shape, and then an axis of n.
        check_valid : {"warn", "raise", "ignore"}
            What to do if ``cov`` is no covariance. A matrix is checked on the device, which cannot
            warn, so there ``"warn"`` too raises ``ArgumentError``, at the next wait or read.
        tol
            The error that this check allows, both absolute and relative to the largest eigenvalue.
            The rounding errors of the type are always allowed.
        method : {"svd", "eigh", "cholesky"}
            How to factor ``cov``. The first two are the same for a covariance, and use ``eigh``.
            ``"cholesky"`` is quicker, but raises ``LinAlgError`` unless ``cov`` is definite.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Notes
        -----
        If ``cov`` is a matrix, the draw can be captured whenever its factorisation can, which
        ``"cholesky"`` always can. An array or a list is factored at the call.

        Examples
        --------
        >>> rng = cl.random.default_rng(0)
        >>> x = rng.multivariate_normal([0, 0], [[2, 1], [1, 3]], size=50_000)
        >>> cl.round(cl.cov(x.T)).tolist()
        [[2.0, 1.0], [1.0, 3.0]]
        """
        dtype, (mean, cov) = self._with_float_type(mean=mean, cov=cov)
        if mean.ndim != 1 or not mean.size or cov.shape != mean.shape * 2:
            raise ShapeError(
                "multivariate_normal needs n means and an n by n covariance, with n above 0; got "
                f"the shapes {mean.shape} and {cov.shape}."
            )
        shape = check_rank((*draw_shape(size), mean.size))
        check_choice(check_valid, "check_valid", "warn", "raise", "ignore")
        check_choice(method, "method", "svd", "eigh", "cholesky")
        factor, is_bad = _factor(cov, dtype, method, real_number(tol, "tol"))
        if check_valid == "warn" and not isinstance(is_bad, Matrix):
            if is_bad:
                warnings.warn(NOT_A_COVARIANCE, RuntimeWarning, stacklevel=2)
            is_bad = False
        check = Check(check_valid != "ignore" and is_bad, NOT_A_COVARIANCE)
        values = self._floats("randn", shape, dtype) @ self._on_device(factor, dtype).T
        return self._result(check.guard(values + self._on_device(mean, dtype)))

    def dirichlet(self, alpha: Any, size: Any = None) -> Matrix:
        """Draw vectors of shares that add up to 1, from a Dirichlet distribution.

        Parameters
        ----------
        alpha : array_like
            A vector of n finite weights, each 0 or more and not all 0. The mean shares are in
            proportion to them.
        size : int or tuple of int, optional
            How many vectors to draw. The result has this shape, and then an axis of n.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> shares = cl.random.default_rng(0).dirichlet([1, 2, 7], size=10_000)
        >>> cl.round(10 * shares.mean(axis=0)).tolist()
        [1.0, 2.0, 7.0]
        """
        dtype, (alpha,) = self._with_float_type(alpha=alpha)
        if alpha.ndim != 1:
            raise ShapeError(f"alpha is a vector; got the shape {alpha.shape}.")
        shape, real = check_rank((*draw_shape(size), alpha.size)), dtypes.float64
        is_valid = ((alpha >= 0) & (alpha < inf)).all() & (alpha > 0).any()
        check = Check(~is_valid, "dirichlet needs alpha to be finite, 0 or more, and not all 0.")
        # A bad value is replaced, or the gamma sampler would report it first, under its own name.
        alpha = self._on_device(alpha, real)
        alpha = abs(where(is_valid, alpha, 1) if isinstance(is_valid, Matrix) else alpha)
        # The shares are those of gamma values, which all underflow if alpha is tiny. So this takes
        # their logarithms, by Gamma(alpha) = Gamma(alpha + 1) * exp(-E / alpha).
        raised = self._by_rejection("gamma", shape, real, alpha + 1, np.float64(1))
        shares = softmax(log(raised) - self._exponentials(shape, real) / alpha, axis=-1)
        return self._result(check.guard(shares.astype(dtype, copy=False)))


def _factor(cov: Any, dtype: DType, method: str, tol: float) -> tuple[Any, Any]:
    """Return an F with F @ F.T = cov, and whether `cov` is no covariance.

    Both are computed where `cov` is: on the device for a matrix, and otherwise on the host.
    """
    is_matrix = isinstance(cov, Matrix)
    working_type = dtype if is_matrix else dtypes.float64
    # The eigenvalues carry the rounding errors of both the given type and the working one.
    rounded_in = [x for x in (cov.dtype, working_type) if x in dtypes.FLOATS]
    rounding = 2.0 ** (6 - min(dtypes.TYPES[x].significand_bits for x in rounded_in))
    cov = cov.astype(working_type)
    if not is_matrix and not np.isfinite(cov).all():
        raise ArgumentError("multivariate_normal needs cov to be finite.")
    values: Any
    if method == "cholesky":
        # The factorisation itself checks that it is definite. The diagonal gives the scale.
        factor, values = _cholesky(cov), cov.diagonal()
    else:
        values, vectors = eigh(cov) if is_matrix else np.linalg.eigh(cov)
        factor = vectors * abs(values) ** 0.5
    allowed = tol + max(tol, rounding) * abs(values).max()
    return factor, ~((values.min() >= -allowed) & (abs(cov - cov.T).max() <= allowed))


def _cholesky(cov: Any) -> Any:
    if isinstance(cov, Matrix):
        return cholesky(cov)
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        raise LinAlgError("cov is not positive definite. If singular, use method='eigh'.") from None
