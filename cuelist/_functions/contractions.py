"""Sums of products over chosen axes. Each becomes a matrix product or a fused reduction."""

from math import prod
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix, stored
from cuelist._functions.joining import stack
from cuelist._functions.reduce import sum
from cuelist._functions.views import diagonal, moveaxis
from cuelist._functions.working_types import in_working_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import check_axes, check_axis, integer
from cuelist.ops.promotion import check_storable


def dot(a: Any, b: Any, /, out: Any = None) -> Matrix:
    """Multiply two operands by the rules of NumPy's ``dot``.

    Two vectors give their inner product, and two matrices their matrix product. In general the
    sum runs over the last axis of ``a`` and the second to last, or only, axis of ``b``. If
    either is 0-d, this is plain multiplication.

    Parameters
    ----------
    a, b : array_like
        The operands.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.

    Returns
    -------
    Matrix
        The product, with the remaining axes of ``a`` and then those of ``b``. Unlike in
        ``matmul``, leading axes do not broadcast. The type is that of arithmetic on the two.

    Examples
    --------
    >>> int(cl.dot([1, 2, 3], [4, 5, 6]))
    32
    >>> cl.dot(cl.ones((5, 2, 3)), cl.ones((4, 3, 6))).shape
    (5, 2, 4, 6)
    """
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    if not x.ndim or not y.ndim:
        result = x * y
    else:
        result = x @ y if y.ndim <= 2 else tensordot(x, y, ((-1,), (-2,)))
    return stored_safely(result.astype(dtype, copy=False), out)


def outer(a: Any, b: Any, /, out: Any = None) -> Matrix:
    """Multiply each element of one operand by each element of the other.

    Parameters
    ----------
    a, b : array_like
        The operands. Each is flattened.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.

    Returns
    -------
    Matrix
        The products, with the shape ``(a.size, b.size)``.

    Examples
    --------
    >>> cl.outer([1, 2], [1, 10, 100]).tolist()
    [[1, 10, 100], [2, 20, 200]]
    """
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    return stored_safely((x.reshape(x.size, 1) * y.reshape(-1)).astype(dtype, copy=False), out)


def tensordot(a: Any, b: Any, /, axes: Any = 2) -> Matrix:
    """Multiply two operands and sum over several pairs of axes, as one matrix product.

    Parameters
    ----------
    a, b : array_like
        The operands.
    axes : int or pair of sequences of int
        A number n pairs the last n axes of ``a`` with the first n of ``b``. Two sequences list
        the axes of ``a`` and the axes of ``b`` that pair with them.

    Returns
    -------
    Matrix
        The sums, with the remaining axes of ``a`` and then those of ``b``.

    Raises
    ------
    ShapeError
        If two paired axes differ in size. They do not broadcast.

    Examples
    --------
    >>> a, b = cl.ones((2, 3, 4)), cl.ones((3, 4, 5))
    >>> cl.tensordot(a, b).shape
    (2, 5)
    >>> cl.tensordot(a, b, axes=([1], [0])).shape
    (2, 4, 4, 5)
    """
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    if not isinstance(axes, list | tuple):
        axes = range(-integer(axes, "axes", 0), 0), range(axes)
    if len(axes) != 2:
        raise ArgumentError(f"axes is a number, or a pair of lists of axes; got {axes!r:.60}.")
    left, right = check_axes(axes[0], x.ndim), check_axes(axes[1], y.ndim)
    shared = [x.shape[axis] for axis in left]
    if shared != [y.shape[axis] for axis in right]:
        raise ShapeError(f"The axes {left} of {x.shape} do not match {right} of {y.shape}.")
    x, y = moveaxis(x, left, range(-len(left), 0)), moveaxis(y, right, range(len(right)))
    rows, columns = x.shape[: x.ndim - len(left)], y.shape[len(right) :]
    flat = x.reshape(prod(rows), prod(shared)) @ y.reshape(prod(shared), prod(columns))
    return flat.astype(dtype, copy=False).reshape(rows + columns)


def vecdot(a: Any, b: Any, /, *, axis: int = -1) -> Matrix:
    """Return the inner products of the vectors that lie along one axis.

    Parameters
    ----------
    a, b : array_like
        The operands. They need the same size along ``axis``, and their other axes broadcast.
        A complex ``a`` is conjugated.
    axis
        The axis along which the vectors lie, in each operand.

    Returns
    -------
    Matrix
        The inner products, without that axis, in the type of arithmetic on the two.

    Examples
    --------
    >>> cl.vecdot([[1, 2], [3, 4]], [10, 1]).tolist()
    [12, 34]
    """
    operands, dtype = in_working_type(a, b)
    x, y = _with_vectors_last(operands, axis)
    if x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"The vectors have {x.shape[-1]} and {y.shape[-1]} elements.")
    return (x.conj() * y).sum(-1).astype(dtype, copy=False)


def cross(a: Any, b: Any, /, *, axis: int = -1) -> Matrix:
    """Return the cross products of the vectors that lie along one axis.

    Parameters
    ----------
    a, b : array_like
        The operands. Both need size 3 along ``axis``, and their other axes broadcast.
    axis
        The axis along which the vectors lie, in each operand and in the result.

    Returns
    -------
    Matrix
        The cross products, in the type of arithmetic on the two.

    Raises
    ------
    ShapeError
        If the vectors do not have three elements.
    DTypeError
        If both operands are bools.

    Examples
    --------
    >>> cl.cross([1, 0, 0], [0, 1, 0]).tolist()
    [0, 0, 1]
    """
    operands, dtype = in_working_type(a, b)
    x, y = _with_vectors_last(operands, axis)
    if (x.shape[-1], y.shape[-1]) != (3, 3):
        raise ShapeError(f"cross takes vectors of 3; got {x.shape[-1]} and {y.shape[-1]} elements.")
    if dtype == dtypes.boolean:
        raise DTypeError("cross subtracts, which bools cannot. Convert them with .astype().")
    parts = [x[..., n - 2] * y[..., n - 1] - x[..., n - 1] * y[..., n - 2] for n in range(3)]
    return stack(parts, axis).astype(dtype, copy=False)


def trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Matrix:
    """Return the sum of a diagonal.

    Parameters
    ----------
    x : array_like
        A matrix with at least two axes.
    offset
        Which diagonal: 0 is the main one, positive ones lie above it and negative ones below.
    axis1, axis2
        The axes that count as the rows and the columns.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.

    Returns
    -------
    Matrix
        The sums, without those two axes. The default type is as for ``sum``.

    Notes
    -----
    As in NumPy, this takes the first two axes by default. ``linalg.trace`` takes the last two.

    Examples
    --------
    >>> int(cl.trace([[1, 2], [3, 4]]))
    5
    """
    return sum(diagonal(x, offset, axis1, axis2), -1, dtype=dtype)


def stored_safely(result: Matrix, out: Any) -> Matrix:
    """Like `stored`, but refuse an `out` of a lower kind, as the element-wise functions do."""
    if isinstance(out, Matrix | np.ndarray):
        check_storable(result.dtype, dtypes.resolve(out.dtype))
    return stored(result, out)


def _with_vectors_last(operands: list[Matrix], axis: int) -> list[Matrix]:
    return [moveaxis(x, check_axis(axis, x.ndim), -1) for x in operands]
