"""Running totals, and differences."""

from typing import Any

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix, stored
from cuelist._functions.create import full
from cuelist._functions.joining import concat
from cuelist._functions.reduction_options import total_type_for
from cuelist._functions.views import along, broadcast_to, flat_or_axis, row_major
from cuelist._functions.working_types import in_working_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.ops.checks import check_axis, flag, integer
from cuelist.ops.promotion import total_type
from cuelist.ops.scan.record import scan


def cumsum(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Matrix:
    """Return the running sums along an axis.

    Parameters
    ----------
    x : array_like
        The values.
    axis
        The axis to sum along. By default ``x`` is flattened first.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.

    Returns
    -------
    Matrix
        At each index, the sum of the values up to and including it.
        Without ``dtype``, floats keep their type, unsigned integers give uint64, and other
        integers and bools give int64.

    Examples
    --------
    >>> x = cl.asarray([[1, 2], [3, 4]])
    >>> cl.cumsum(x).tolist()
    [1, 3, 6, 10]
    >>> cl.cumsum(x, axis=0).tolist()
    [[1, 2], [4, 6]]
    """
    return stored(
        _running(*flat_or_axis(x, axis), total_type_for(dtype, out), multiplies=False), out
    )


def cumprod(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Matrix:
    """Return the running products along an axis.

    Parameters
    ----------
    x : array_like
        The values.
    axis
        The axis to multiply along. By default ``x`` is flattened first.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.

    Returns
    -------
    Matrix
        At each index, the product of the values up to and including it.
        Without ``dtype``, floats keep their type, unsigned integers give uint64, and other
        integers and bools give int64.

    Examples
    --------
    >>> cl.cumprod([1, 2, 3, 4]).tolist()
    [1, 2, 6, 24]
    """
    return stored(
        _running(*flat_or_axis(x, axis), total_type_for(dtype, out), multiplies=True), out
    )


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Matrix:
    """Return the running sums along an axis, by the array API standard's rules.

    Parameters
    ----------
    x : array_like
        The values.
    axis
        The axis to sum along. Unlike in ``cumsum``, it is required if ``x`` has several.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.
    include_initial
        Whether the result starts with a 0, which makes the axis one longer.

    Returns
    -------
    Matrix
        The running sums, in the type that ``cumsum`` gives.

    Examples
    --------
    >>> cl.cumulative_sum([1, 2, 3], include_initial=True).tolist()
    [0, 1, 3, 6]
    """
    x, axis = _vector_or_axis(x, axis)
    totals = cumsum(x, axis, total_type_for(dtype, out))
    has_initial = flag(include_initial, "include_initial")
    return stored(_after(0, totals, axis) if has_initial else totals, out)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Matrix:
    """Return the running products along an axis, by the array API standard's rules.

    Parameters
    ----------
    x : array_like
        The values.
    axis
        The axis to multiply along. Unlike in ``cumprod``, it is required if ``x`` has several.
    dtype : dtype, optional
        The type that ``x`` is converted to first, and that the result has.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.
    include_initial
        Whether the result starts with a 1, which makes the axis one longer.

    Returns
    -------
    Matrix
        The running products, in the type that ``cumprod`` gives.

    Examples
    --------
    >>> cl.cumulative_prod([2, 3, 4], include_initial=True).tolist()
    [1, 2, 6, 24]
    """
    x, axis = _vector_or_axis(x, axis)
    totals = cumprod(x, axis, total_type_for(dtype, out))
    has_initial = flag(include_initial, "include_initial")
    return stored(_after(1, totals, axis) if has_initial else totals, out)


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Matrix:
    """Subtract from each element the one before it.

    Parameters
    ----------
    x : array_like
        The values.
    n
        How many times to take differences. With 0, ``x`` itself is returned.
    axis
        The axis along which the neighbours lie.
    prepend, append : array_like, optional
        Values to join to the start or the end of that axis first. A number counts as one slice
        that is filled with it.

    Returns
    -------
    Matrix
        The differences. Each of the ``n`` rounds shortens the axis by one. For bools, the result
        says whether the neighbours differ.

    Examples
    --------
    >>> cl.diff([1, 4, 9, 16]).tolist()
    [3, 5, 7]
    >>> cl.diff([1, 4, 9, 16], prepend=0).tolist()
    [1, 3, 5, 7]
    """
    x, n = as_matrix(x), integer(n, "n", 0)
    if not n:
        return x
    axis = check_axis(axis, x.ndim)
    given = [part for part in (prepend, x, append) if part is not None]
    parts, dtype = in_working_type(*given, rounds_once=n == 1)
    result = concat([m if m.ndim else broadcast_to(m, _one_layer(x, axis)) for m in parts], axis)
    for _ in range(min(n, result.shape[axis])):
        later, earlier = along(result, axis, 1, None), along(result, axis, 0, -1)
        result = later != earlier if result.dtype == dtypes.boolean else later - earlier
    return result.astype(dtype, copy=False)


def _running(x: Matrix, axis: int, dtype: Any, *, multiplies: bool) -> Matrix:
    x = x if dtype is None else x.astype(dtype, copy=False)
    total = total_type(x.dtype) if dtype is None or x.dtype == dtypes.boolean else x.dtype
    result = row_major(Matrix(scan(x._view, axis, total, multiplies=multiplies)))
    return result if dtype is None else result.astype(dtype, copy=False)


def _vector_or_axis(x: Any, axis: int | None) -> tuple[Matrix, int]:
    if axis is None and (x := as_matrix(x)).ndim > 1:
        raise ArgumentError(f"A matrix of shape {x.shape} needs an axis. cumsum flattens it.")
    return flat_or_axis(x, axis)


def _after(initial: int, x: Matrix, axis: int) -> Matrix:
    """Return ``x`` with one slice of the value ``initial`` before it along ``axis``."""
    return concat([full(_one_layer(x, axis), initial, x.dtype, engine=x.engine), x], axis)


def _one_layer(x: Matrix, axis: int) -> tuple[int, ...]:
    """Return the shape of ``x`` with size 1 along ``axis``."""
    return (*x.shape[:axis], 1, *x.shape[axis + 1 :])
