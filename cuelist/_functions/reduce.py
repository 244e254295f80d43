"""Reductions over one axis, several, or all."""

from typing import Any

from cuelist._array.coercion import as_matrix, widened
from cuelist._array.matrix import Matrix, stored
from cuelist._array.operands import as_view
from cuelist._functions import elementwise
from cuelist._functions.reduction_options import (
    ONE_AXIS,
    for_averaging,
    in_numpy_order,
    initial_for,
    mask_for,
    total_type_for,
    with_parameters,
)
from cuelist._functions.views import broadcast_to
from cuelist.engine import dtypes
from cuelist.engine.dtypes import boolean
from cuelist.engine.errors import ArgumentError
from cuelist.ops.checks import axes_or_all
from cuelist.ops.elementwise.record import as_type
from cuelist.ops.reduce.record import reduce, reduce_as


@with_parameters()
def sum(
    x: Any,
    /,
    axis: Any = None,
    *positional: Any,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Add up the values over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The sums, which are 0 over an empty axis. Over all axes, the result is a 0-d matrix.
        Without ``dtype``, floats keep their type, unsigned integers give uint64, and other
        integers and bools give int64.

    Notes
    -----
    16-bit floats are added in float32, and only the result is rounded.

    Examples
    --------
    >>> x = cl.asarray([[1, 2], [3, 4]])
    >>> int(cl.sum(x))
    10
    >>> cl.sum(x, axis=1, keepdims=True).tolist()
    [[3], [7]]
    """
    if positional:
        dtype, out, keepdims, initial, where = in_numpy_order(
            positional, dtype=dtype, out=out, keepdims=keepdims, initial=initial, where=where
        )
    elif type(x) is Matrix and dtype is out is initial is None and where is True:
        return Matrix(reduce("sum", x._view, axis, keepdims))  # the common case, kept quick
    return _total("sum", x, axis, dtype, out, keepdims, initial, where)


@with_parameters()
def prod(
    x: Any,
    /,
    axis: Any = None,
    *positional: Any,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Multiply the values over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The products, which are 1 over an empty axis.
        Without ``dtype``, floats keep their type, unsigned integers give uint64, and other
        integers and bools give int64.

    Examples
    --------
    >>> cl.prod([[1, 2], [3, 4]], axis=0).tolist()
    [3, 8]
    """
    if positional:
        dtype, out, keepdims, initial, where = in_numpy_order(
            positional, dtype=dtype, out=out, keepdims=keepdims, initial=initial, where=where
        )
    return _total("prod", x, axis, dtype, out, keepdims, initial, where)


@with_parameters()
def mean(
    x: Any,
    /,
    axis: Any = None,
    *positional: Any,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Matrix:
    """Return the arithmetic mean over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The means, which are NaN over an empty axis. Without ``dtype``, floats keep their type,
        and integers and bools give the engine's default float.

    Examples
    --------
    >>> cl.mean([[1, 2], [3, 4]], axis=1).tolist()
    [1.5, 3.5]
    """
    if positional:
        dtype, out, keepdims, where = in_numpy_order(
            positional, dtype=dtype, out=out, keepdims=keepdims, where=where
        )
    return _mean(x, axis, dtype, out, keepdims, where)


def count_nonzero(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Count the values that are not zero, over some axes. NaN is counted too.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.

    Returns
    -------
    Matrix
        The counts, as int64.

    Examples
    --------
    >>> int(cl.count_nonzero([0, 3, 0, -1]))
    2
    """
    return Matrix(reduce("sum", as_type(as_view(x), boolean), axis, keepdims))


@with_parameters()
def max(
    x: Any,
    /,
    axis: Any = None,
    *positional: Any,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Return the greatest value over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The maxima, in the type of ``x``. A maximum is NaN if any of its values is.

    Raises
    ------
    ShapeError
        If a reduced axis is empty, and there is no ``initial``.
    ArgumentError
        If ``where`` is given without ``initial``.

    Examples
    --------
    >>> cl.max([[1, 5], [4, 2]], axis=0).tolist()
    [4, 5]
    """
    if positional:
        out, keepdims, initial, where = in_numpy_order(
            positional, out=out, keepdims=keepdims, initial=initial, where=where
        )
    return _extreme("max", x, axis, out, keepdims, initial, where)


@with_parameters()
def min(
    x: Any,
    /,
    axis: Any = None,
    *positional: Any,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Return the least value over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The minima, in the type of ``x``. A minimum is NaN if any of its values is.

    Raises
    ------
    ShapeError
        If a reduced axis is empty, and there is no ``initial``.
    ArgumentError
        If ``where`` is given without ``initial``.

    Examples
    --------
    >>> cl.min([[1, 5], [4, 2]], axis=0).tolist()
    [1, 2]
    """
    if positional:
        out, keepdims, initial, where = in_numpy_order(
            positional, out=out, keepdims=keepdims, initial=initial, where=where
        )
    return _extreme("min", x, axis, out, keepdims, initial, where)


@with_parameters(axis=ONE_AXIS)
def argmax(
    x: Any, /, axis: Any = None, *positional: Any, out: Any = None, keepdims: bool = False
) -> Matrix:
    """Return the index of the greatest value along an axis.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The int64 index of the first greatest value, or of the first NaN if there is one.

    Raises
    ------
    ShapeError
        If a reduced axis is empty.

    Examples
    --------
    >>> cl.argmax([[1, 5, 5], [4, 2, 3]], axis=1).tolist()
    [1, 0]
    """
    if positional:
        out, keepdims = in_numpy_order(positional, out=out, keepdims=keepdims)
    return stored(Matrix(reduce("argmax", as_view(x), axis, keepdims)), out)


@with_parameters(axis=ONE_AXIS)
def argmin(
    x: Any, /, axis: Any = None, *positional: Any, out: Any = None, keepdims: bool = False
) -> Matrix:
    """Return the index of the least value along an axis.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        The int64 index of the first least value, or of the first NaN if there is one.

    Raises
    ------
    ShapeError
        If a reduced axis is empty.

    Examples
    --------
    >>> int(cl.argmin([[3, 5], [1, 1]]))
    2
    """
    if positional:
        out, keepdims = in_numpy_order(positional, out=out, keepdims=keepdims)
    return stored(Matrix(reduce("argmin", as_view(x), axis, keepdims)), out)


@with_parameters()
def any(
    x: Any,
    /,
    axis: Any = None,
    *positional: Any,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Matrix:
    """Test whether at least one value is nonzero, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        Bools, which are false over an empty axis.

    Examples
    --------
    >>> cl.any([[0, 1], [0, 0]], axis=1).tolist()
    [True, False]
    """
    if positional:
        out, keepdims, where = in_numpy_order(positional, out=out, keepdims=keepdims, where=where)
    return _test("any", x, axis, out, keepdims, where)


@with_parameters()
def all(
    x: Any,
    /,
    axis: Any = None,
    *positional: Any,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Matrix:
    """Test whether every value is nonzero, over some axes.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Matrix
        Bools, which are true over an empty axis.

    Examples
    --------
    >>> cl.all([[1, 1], [1, 0]], axis=1).tolist()
    [True, False]
    """
    if positional:
        out, keepdims, where = in_numpy_order(positional, out=out, keepdims=keepdims, where=where)
    return _test("all", x, axis, out, keepdims, where)


def _masked(x: Matrix, where: Any, neutral: Any) -> Matrix:
    """Replace the values that `where` leaves out by `neutral`: a bool, or a matrix of x's type."""
    mask = mask_for(x, where)
    return x if mask is None else elementwise.where(mask, x, neutral)


def _total(
    kind: str, x: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> Matrix:
    if out is None and initial is None and where is True:
        return Matrix(reduce_as(kind, as_view(x), axis, keepdims, dtype))
    dtype = total_type_for(dtype, out)
    x = as_matrix(x) if dtype is None else as_matrix(x).astype(dtype, copy=False)
    values = _masked(widened(x), where, kind == "prod")
    total = Matrix(reduce(kind, values._view, axis, keepdims))
    keeps_type = dtype is not None or x.dtype in dtypes.INEXACT
    if initial is not None:
        start = initial_for(x if keeps_type else total, initial)
        total = total * start if kind == "prod" else total + start
    return stored(total.astype(x.dtype, copy=False) if keeps_type else total, out)


def _mean(x: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, where: Any) -> Matrix:
    if out is not None:
        dtype = total_type_for(dtype, out)
    if where is True:
        return stored(Matrix(reduce_as("mean", as_view(x), axis, keepdims, dtype)), out)
    values, dtype = for_averaging(as_matrix(x), dtype)
    total = sum(values, axis, keepdims=keepdims, where=where)
    count = sum(mask_for(values, where), axis, keepdims=keepdims)
    return stored((total / count).astype(dtype, copy=False), out)


def _extreme(
    kind: str, x: Any, axis: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> Matrix:
    if initial is None:
        if where is not True:
            raise ArgumentError(f"With where, {kind} needs initial, for when no value counts.")
        return stored(Matrix(reduce(kind, as_view(x), axis, keepdims)), out)
    start = initial_for(x := as_matrix(x), initial)
    values = _masked(x, where, start)
    if 0 in [x.shape[number] for number in axes_or_all(axis, x.ndim)]:
        return stored(broadcast_to(start, any(x, axis, keepdims=keepdims).shape).copy()[()], out)
    better = elementwise.maximum if kind == "max" else elementwise.minimum
    return stored(better(Matrix(reduce(kind, values._view, axis, keepdims)), start), out)


def _test(kind: str, x: Any, axis: Any, out: Any, keepdims: bool, where: Any) -> Matrix:
    view = as_view(x) if where is True else _masked(as_matrix(x), where, kind == "all")._view
    return stored(Matrix(reduce(kind, view, axis, keepdims)), out)
