"""Reductions over one axis, several, or all."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_view
from cuelist.engine.dtypes import boolean
from cuelist.ops.elementwise.record import as_type
from cuelist.ops.reduce.record import reduce, reduce_as


def sum(x: Any, /, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Matrix:
    """Add up the values over some axes.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.

    Returns
    -------
    Matrix
        The sums, which are 0 over an empty axis. Over all axes, the result is a 0-d matrix.
        Without ``dtype``, floats keep their type, unsigned integers give uint64, and other
        integers and bools give int64.

    Notes
    -----
    16-bit floats are added in float32, and only the result is rounded. Unlike in NumPy, the third
    positional argument is ``keepdims``, and ``dtype`` is a keyword.

    Examples
    --------
    >>> x = cl.asarray([[1, 2], [3, 4]])
    >>> int(cl.sum(x))
    10
    >>> cl.sum(x, axis=1, keepdims=True).tolist()
    [[3], [7]]
    """
    return Matrix(reduce_as("sum", as_view(x), axis, keepdims, dtype))


def prod(x: Any, /, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Matrix:
    """Multiply the values over some axes.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.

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
    return Matrix(reduce_as("prod", as_view(x), axis, keepdims, dtype))


def mean(x: Any, /, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Matrix:
    """Return the arithmetic mean over some axes.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int or tuple of int, optional
        The axes to reduce. The default is all of them.
    keepdims
        Whether the reduced axes stay in the result, with size 1.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.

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
    return Matrix(reduce_as("mean", as_view(x), axis, keepdims, dtype))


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


def max(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Return the greatest value over some axes.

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
        The maxima, in the type of ``x``. A maximum is NaN if any of its values is.

    Raises
    ------
    ShapeError
        If a reduced axis is empty.

    Examples
    --------
    >>> cl.max([[1, 5], [4, 2]], axis=0).tolist()
    [4, 5]
    """
    return Matrix(reduce("max", as_view(x), axis, keepdims))


def min(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Return the least value over some axes.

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
        The minima, in the type of ``x``. A minimum is NaN if any of its values is.

    Raises
    ------
    ShapeError
        If a reduced axis is empty.

    Examples
    --------
    >>> cl.min([[1, 5], [4, 2]], axis=0).tolist()
    [1, 2]
    """
    return Matrix(reduce("min", as_view(x), axis, keepdims))


def argmax(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Return the index of the greatest value along an axis.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, optional
        The axis to search along. By default the index is into the flattened matrix.
    keepdims
        Whether the reduced axes stay in the result, with size 1.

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
    return Matrix(reduce("argmax", as_view(x), axis, keepdims))


def argmin(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Return the index of the least value along an axis.

    Parameters
    ----------
    x : array_like
        The values.
    axis : int, optional
        The axis to search along. By default the index is into the flattened matrix.
    keepdims
        Whether the reduced axes stay in the result, with size 1.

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
    return Matrix(reduce("argmin", as_view(x), axis, keepdims))


def any(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Test whether at least one value is nonzero, over some axes.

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
        Bools, which are false over an empty axis.

    Examples
    --------
    >>> cl.any([[0, 1], [0, 0]], axis=1).tolist()
    [True, False]
    """
    return Matrix(reduce("any", as_view(x), axis, keepdims))


def all(x: Any, /, axis: Any = None, keepdims: bool = False) -> Matrix:
    """Test whether every value is nonzero, over some axes.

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
        Bools, which are true over an empty axis.

    Examples
    --------
    >>> cl.all([[1, 1], [1, 0]], axis=1).tolist()
    [True, False]
    """
    return Matrix(reduce("all", as_view(x), axis, keepdims))
