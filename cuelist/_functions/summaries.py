"""Weighted means, ranges, correlation coefficients, and the equality of whole matrices."""

from math import prod
from typing import Any

from cuelist._array.coercion import as_matrix, comparable
from cuelist._array.matrix import Matrix, stored
from cuelist._functions.complex_numbers import on_each_part
from cuelist._functions.composites import clip
from cuelist._functions.create import full
from cuelist._functions.elementwise import isnan, sqrt
from cuelist._functions.inexact_types import in_inexact_type
from cuelist._functions.reduction_options import weights_along, with_parameters
from cuelist._functions.statistics import cov
from cuelist._functions.views import broadcast_to, diagonal, row_major
from cuelist._functions.working_types import float64_if_default
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.ops.checks import axes_or_all, flag
from cuelist.ops.refusal import refuse_where


class ZeroWeights(ArgumentError, ZeroDivisionError):
    """The weights of an average add up to zero. NumPy raises a ZeroDivisionError for that."""


@with_parameters(
    weights=(
        "array_like, optional",
        "How much each value counts. They have the shape of ``a``, or of its axes ``axis``.",
    ),
    returned=("bool", "Whether to return the sums of the weights too."),
)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """Return the weighted mean over some axes: ``sum(a * weights) / sum(weights)``.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix or tuple of Matrix
        The means, and with ``returned`` also the sums of the weights, in the same shape. Integers
        give the engine's default float.

    Raises
    ------
    ArgumentError
        If weights add up to zero. It is also a ``ZeroDivisionError``, and comes at the next wait or
        read.

    Examples
    --------
    >>> float(cl.average([1, 5], weights=[3, 1]))
    2.0
    """
    returned = flag(returned, "returned")
    if weights is None:
        mean = (x := as_matrix(a)).mean(axis, keepdims=keepdims)
        count = prod(x.shape[number] for number in axes_or_all(axis, x.ndim))
        return (mean, full(mean.shape, count, mean.dtype, engine=x.engine)) if returned else mean
    (x, given), dtype = in_inexact_type(a, weights)
    given = weights_along(x, given, axis)
    total = given.sum(axis, keepdims=keepdims)
    mean = ((x * given).sum(axis, keepdims=keepdims) / total).astype(dtype, copy=False)
    message = "The weights add up to zero, so they give no average."
    refuse_where(row_major(total == 0)._view, ZeroWeights, message, result=mean._view)
    return (mean, broadcast_to(total, mean.shape).astype(dtype)) if returned else mean


@with_parameters()
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Matrix:
    """Return the range over some axes, from peak to peak: the greatest value minus the least.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The ranges, in the type of ``a``. As in NumPy, that of signed integers may wrap around.

    Examples
    --------
    >>> cl.ptp([[4, 9, 2], [1, 1, 1]], axis=1).tolist()
    [7, 0]
    """
    x = as_matrix(a)
    if x.dtype == dtypes.boolean:
        raise DTypeError("ptp subtracts, which bools cannot. Convert them with .astype().")
    return stored(x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims), out)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Matrix:
    """Return Pearson's correlation coefficient of each pair of variables.

    Parameters
    ----------
    x : array_like
        The observations, with a row for each variable. A vector is one variable.
    y : array_like, optional
        Further variables, with as many observations each.
    rowvar
        If false, the variables are the columns instead.
    dtype : dtype, optional
        The float type of the result. The default is the type that ``cov`` gives.

    Returns
    -------
    Matrix
        A square matrix of values from -1 to 1, or a 0-d one for a single variable. A variable that
        is constant gives NaN.

    Examples
    --------
    >>> cl.corrcoef([1, 2, 3], [6, 4, 2]).round(3).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    given, usual = in_inexact_type(*[x] if y is None else [x, y])
    if dtype is not None:
        dtype = dtypes.resolve(dtype)
        if dtype.kind in "biu" or (usual.kind == "c" and dtype.kind != "c"):
            raise DTypeError(f"dtype must be able to hold {usual} coefficients; got {dtype}.")
        if dtype in (dtypes.float64, dtypes.complex128):
            given = [m.astype(dtype, copy=False) for m in given]
    covariance = cov(given[0], None if y is None else given[1], rowvar)
    if dtype is None:
        dtype = float64_if_default(covariance, usual)
    if not covariance.ndim:
        return (covariance / covariance).astype(dtype, copy=False)
    spread = sqrt(diagonal(covariance).real)
    ratios = covariance / spread[:, None] / spread
    if ratios.dtype in dtypes.COMPLEXES:
        return on_each_part(lambda part: clip(part, -1, 1), ratios).astype(dtype, copy=False)
    return clip(ratios, -1, 1).astype(dtype, copy=False)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Matrix:
    """Test whether two matrices have the same shape and the same values.

    Parameters
    ----------
    a1, a2 : array_like
        The matrices. They are not broadcast.
    equal_nan
        Whether NaN counts as equal to NaN.

    Returns
    -------
    Matrix
        A 0-d bool, which ``if`` and ``assert`` take as they do NumPy's.

    Examples
    --------
    >>> bool(cl.array_equal([1, 2], [1.0, 2.0])), bool(cl.array_equal([1, 1], [1]))
    (True, False)
    """
    (x, y), equal_nan = comparable(a1, a2), flag(equal_nan, "equal_nan")
    if x.shape != y.shape:
        return full((), False, engine=x.engine)
    return ((x == y) | (isnan(x) & isnan(y)) if equal_nan else x == y).all()
