"""Polynomials, as vectors of coefficients that start with the highest power's."""

import warnings
from typing import Any

from numpy.exceptions import RankWarning

from cuelist._array.coercion import as_matrices, as_matrix, real_number
from cuelist._array.matrix import Matrix
from cuelist._functions.complex_numbers import squared_magnitude
from cuelist._functions.create import zeros
from cuelist._functions.elementwise import sqrt, where
from cuelist._functions.factorisations import qr, svd
from cuelist._functions.inexact_types import in_double_precision
from cuelist._functions.joining import concat
from cuelist._functions.least_squares import EPSILON
from cuelist._functions.ranges import arange
from cuelist._functions.working_types import in_working_type, with_result_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import check_choice, flag, integer
from cuelist.ops.promotion import check_real

# The most elements of a matrix that our own `qr` and `svd` take, with no library.
BLOCK_ELEMENTS = 8192


def polyval(p: Any, x: Any) -> Matrix:
    """Evaluate a polynomial, by Horner's rule.

    Parameters
    ----------
    p : array_like
        The coefficients along the first axis, from the highest power's to the constant.
    x : array_like
        Where to evaluate.

    Returns
    -------
    Matrix
        The values, in the common type of the operands.

    Examples
    --------
    >>> cl.polyval([2, 0, 1], [0, 1, 3]).tolist()
    [1, 3, 19]
    """
    (coefficients, points), dtype = in_working_type(p, x)
    if not coefficients.ndim:
        raise ShapeError("p is a vector of coefficients; got a single number.")
    result = zeros(points.shape, points.dtype, engine=points.engine)
    for coefficient in coefficients:
        result = result * points + coefficient
    return result.astype(dtype, copy=False)


def polyder(p: Any, m: int = 1) -> Matrix:
    """Differentiate a polynomial.

    Parameters
    ----------
    p : array_like
        The coefficients, from that of the highest power down.
    m
        How many times.

    Returns
    -------
    Matrix
        The coefficients of the derivative, of which there are ``m`` fewer.

    Examples
    --------
    >>> cl.polyder([1, 2, 3]).tolist()
    [2, 2]
    """
    coefficients = _coefficients(p)
    for _ in range(min(integer(m, "m", 0), len(coefficients))):
        powers = arange(len(coefficients) - 1, 0, -1, engine=coefficients.engine)
        coefficients = coefficients[:-1] * powers
    return coefficients


def polyint(p: Any, m: int = 1, k: Any = None) -> Matrix:
    """Integrate a polynomial.

    Parameters
    ----------
    p : array_like
        The coefficients, from that of the highest power down.
    m
        How many times.
    k : number or array_like, optional
        The constant of each integration, or one for all. The default is 0.

    Returns
    -------
    Matrix
        The coefficients of the antiderivative, of which there are ``m`` more.

    Examples
    --------
    >>> cl.polyint([2, 2], k=3).tolist()
    [1.0, 2.0, 3.0]
    """
    coefficients, count = _coefficients(p), integer(m, "m", 0)
    constants = as_matrices(coefficients, 0 if k is None else k)[1].reshape(-1)
    if len(constants) != 1 and len(constants) < count:
        raise ShapeError(f"k holds one constant, or one for each of {count}; got {len(constants)}.")
    for number in range(count):
        powers = arange(len(coefficients), 0, -1, engine=coefficients.engine)
        coefficients = concat([coefficients / powers, constants[number % len(constants), None]])
    return coefficients


def _coefficients(p: Any) -> Matrix:
    coefficients = as_matrix(p)
    if coefficients.ndim != 1:
        raise ShapeError(f"A polynomial is a vector; got the shape {coefficients.shape}.")
    return coefficients


def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    """Fit a polynomial to points, by least squares in float64.

    Parameters
    ----------
    x : array_like
        The points' coordinates, as a vector.
    y : array_like
        Their values: a vector, or a matrix with a column for each fit.
    deg
        The degree of the polynomial.
    rcond
        Singular values up to this share of the largest count as zero. The default is ``len(x)``
        times the epsilon of float64, for a float32 ``x`` too.
    full
        Whether to return the diagnostics of the fit too.
    w : array_like, optional
        A factor for each point's residual, such as the reciprocal of its standard deviation.
    cov : bool or "unscaled"
        Whether to return the covariance of the coefficients too. It is scaled by the residuals per
        degree of freedom, unless this is "unscaled". Pass this or ``full``, but not both.

    Returns
    -------
    Matrix or tuple
        The coefficients, from the highest power's to the constant. They are float64 if that is the
        engine's default float, and otherwise have the common float type of ``x`` and ``y``. With
        ``full``, the tuple is ``(coefficients, residuals, rank, singular_values, rcond)``, as from
        ``lstsq``. With ``cov``, it is ``(coefficients, covariance)``.

    Raises
    ------
    LinAlgError
        If ``x`` or ``w`` holds NaN or Inf.

    Warns
    -----
    numpy.exceptions.RankWarning
        If the points do not determine the fit, and ``full`` is not set. A capture does not warn.

    Notes
    -----
    A plain call waits for the device, as ``svd`` does. Up to degree 63 it needs no extra, and can
    be captured unless ``full`` is set. A complex ``x`` cannot be captured, and on a GPU needs the
    ``linalg`` extra.

    Examples
    --------
    >>> cl.polyfit([0, 1, 2, 3], [1, 6, 15, 28], 2).round(3).tolist()
    [2.0, 3.0, 1.0]
    """
    (first, _), dtype = with_result_type(x, y)
    if (default := first.engine.default_float) == dtypes.float64 or dtype.kind in "biu":
        dtype = dtypes.complex128 if dtype.kind == "c" else default
    points, values = in_double_precision(x, first), in_double_precision(y, first)
    count, order, full = points.size, integer(deg, "deg", 0) + 1, flag(full, "full")
    if points.ndim != 1 or not count or values.ndim > 2 or values.shape[:1] != (count,):
        shapes = f"{points.shape} and {values.shape}"
        raise ShapeError(
            f"polyfit needs x as [n], and y as [n] or [n, k], with n > 0; got {shapes}."
        )
    cov = check_choice(cov, "cov", "unscaled") if isinstance(cov, str) else flag(cov, "cov")
    if full and cov:
        raise ArgumentError("full and cov each choose what polyfit returns. Pass only one.")
    if cov is True and count <= order:
        raise ArgumentError(f"To scale cov needs over {order} points. Pass cov='unscaled'.")
    rcond = count * EPSILON if rcond is None else real_number(rcond, "rcond")

    powers = points[:, None] ** arange(order - 1, -1, -1, engine=points.engine)
    columns = values if values.ndim == 2 else values[:, None]
    if w is not None:
        if (weights := in_double_precision(w, first)).shape != (count,):
            raise ShapeError(f"w needs the shape {points.shape}; got {weights.shape}.")
        check_real("polyfit, in w,", weights.dtype)
        powers, columns = powers * weights[:, None], columns * weights[:, None]
    # Powers differ hugely in size. Columns of one length make the problem far better conditioned.
    lengths = sqrt(squared_magnitude(powers).sum(0))
    lengths = where(lengths == 0, 1, lengths)
    powers = powers / lengths

    short_powers, short_columns = _with_few_rows(powers, columns)
    u, s, vh = svd(short_powers, full_matrices=False)
    v, counts = vh.conj().T, s > s[0] * (rcond if 0 < rcond < 1 else EPSILON / 2)
    solution = (v * where(counts, 1 / s, 0)) @ (u.conj().T @ short_columns)
    coefficients = (solution / lengths[:, None]).reshape(order, *values.shape[1:]).astype(dtype)
    if not full and not first._view.runtime.recording and counts.sum() < order:
        message = "The points do not determine this fit. Lower deg, or centre x around zero."
        warnings.warn(message, RankWarning, stacklevel=2)
    if not full and not cov:
        return coefficients
    residuals = squared_magnitude(columns - powers @ solution).sum(0)
    real_type = dtypes.real_type(dtype)
    if full:
        rank = counts.sum().astype(dtypes.int32)
        residuals = residuals[: None if count > order == int(rank) else 0]
        return coefficients, residuals.astype(real_type), rank, s.astype(real_type), rcond
    root = v / s / lengths[:, None]
    # The covariance does not exist if the points do not determine the fit.
    covariance = where(counts.sum() == order, root @ root.conj().T, float("nan"))
    covariance = covariance[..., None] if values.ndim == 2 else covariance
    if cov is True:
        covariance = covariance * residuals / (count - order)
    return coefficients, covariance.astype(
        dtype if covariance.dtype in dtypes.COMPLEXES else real_type
    )


def _with_few_rows(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """Return a least-squares problem of few rows, with the solution and singular values of this.

    Each block of rows is replaced by the R of its QR factorisation, and its part of `b` by Qᵀ times
    that. Repeating this is the tall-skinny QR, which is as stable as one large factorisation.
    """
    if a.dtype in dtypes.COMPLEXES:  # a library factors these, and would take the blocks in turn
        return a, b
    order = a.shape[1]
    rows = BLOCK_ELEMENTS // order
    while len(a) > rows >= 2 * order:
        q, r = qr(_in_blocks(a, rows))
        a = r.reshape(-1, order)
        b = (q.mT @ _in_blocks(b, rows)).reshape(len(a), b.shape[1])
    return a, b


def _in_blocks(x: Matrix, rows: int) -> Matrix:
    """Return a batch of matrices with so many rows of `x` each. Zeros fill up the last."""
    padded = concat([x, zeros((-len(x) % rows, x.shape[1]), x.dtype, engine=x.engine)])
    return padded.reshape(len(padded) // rows, rows, x.shape[1])
