"""Functions that copy a matrix, or copy values into some of its elements in place."""

from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices, as_matrix
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import as_assigned, as_destination
from cuelist._functions import elementwise
from cuelist._functions.arrange import tile
from cuelist._functions.data_types import can_cast
from cuelist._functions.index_arguments import as_indices, left_in_place
from cuelist._functions.ranges import arange
from cuelist._functions.views import broadcast_to, diagonal, flat_or_axis, row_major, with_rank
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.engine import Engine
from cuelist.engine.errors import DTypeError, OutOfRangeError, ShapeError
from cuelist.engine.layout import ceil_div
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_broadcast, check_choice, check_writable, flag
from cuelist.ops.promotion import DEFAULT_TYPES, kind_of, result_type


def copy(a: Any, order: str = "K") -> Matrix:
    """Return a copy of a matrix, on its device.

    Parameters
    ----------
    a : array_like
        The values.
    order : {"K", "A", "C", "F"}
        How the copy lies in memory: ``"C"`` by rows, and ``"F"`` by columns. The other two mean
        by columns if ``a`` lies so, as a transposed matrix does, and otherwise by rows.

    Returns
    -------
    Matrix
        A matrix with storage of its own.

    Examples
    --------
    >>> x = cl.zeros(2)
    >>> kept = cl.copy(x)
    >>> x += 1
    >>> kept.tolist()
    [0.0, 0.0]
    """
    x, order = as_matrix(a), check_choice(order, "order", "K", "A", "C", "F")
    is_by_columns = order == "F" or (order != "C" and x.T._view.layout.is_contiguous)
    return x.T.copy().T if is_by_columns and x.ndim > 1 else asarray(x, copy=True)


def ascontiguousarray(a: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Return a matrix whose elements lie in memory in row-major order, with no gaps.

    Parameters
    ----------
    a : array_like
        The values.
    dtype : dtype, optional
        The type of the result. The default is what ``asarray`` would give.
    engine
        The engine that holds the result. By default a matrix stays on its own, and anything else
        goes to the current one.

    Returns
    -------
    Matrix
        A matrix with at least one axis. It shares the storage of ``a`` if no copy is needed.

    Examples
    --------
    >>> x = cl.zeros((2, 3))
    >>> cl.ascontiguousarray(x) is x, cl.ascontiguousarray(x.T).shape
    (True, (3, 2))
    """
    x = asarray(a, dtype, engine=engine)
    return row_major(x) if x.ndim else with_rank(x, 1)


asanyarray = asarray  # they differ in NumPy only for subclasses, and Matrix has none


def copyto(dst: Matrix, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Copy values into a matrix, in place.

    Parameters
    ----------
    dst
        The matrix to write to.
    src : array_like
        The values. They broadcast to the shape of ``dst``, and may overlap it.
    casting : {"same_kind", "safe", "unsafe", "no", "equiv"}
        Which conversions are allowed. ``"same_kind"`` allows those that ``+=`` does, ``"safe"``
        those that lose nothing, ``"unsafe"`` all, and the last two none.
    where : array_like of bool
        The elements to write. It broadcasts to the shape of ``dst``, and needs no wait.

    Raises
    ------
    DTypeError
        If ``casting`` does not allow the conversion.

    Examples
    --------
    >>> x = cl.zeros(3)
    >>> cl.copyto(x, [1, 2, 3], where=[True, False, True])
    >>> x.tolist()
    [1.0, 0.0, 3.0]
    """
    target = as_destination(dst, "dst")
    _check_casting(_source_type(src, dst), dst.dtype, casting)
    if where is True:
        dst[...] = src
        return
    mask = where if isinstance(where, Matrix) else asarray(where, engine=dst.engine)
    if mask.dtype != dtypes.boolean and mask.size:
        raise DTypeError(f"where holds bools; got {mask.dtype.name}. Pass where != 0.")
    check_broadcast(mask.shape, target.layout.shape)
    dst[...] = elementwise.where(mask, _as_values(src, dst), dst)


def put(a: Matrix, ind: Any, v: Any, mode: str = "raise") -> None:
    """Write values at indices into the flattened matrix, in place.

    Parameters
    ----------
    a
        The matrix to write to.
    ind : array_like of int
        The indices, in row-major order. If one is repeated, its last value counts.
    v : array_like
        The values. They are flattened, and repeated or cut to give one for each index.
    mode : {"raise", "wrap", "clip"}
        What an index that is out of range does: it is an error, wraps around, or stands for the
        nearest end. A negative index counts from the end, except that ``"clip"`` makes it 0.

    Raises
    ------
    OutOfRangeError
        If an index is out of range. For one in a matrix, the error comes at the next wait or read.

    Examples
    --------
    >>> x = cl.zeros((2, 2), cl.int32)
    >>> cl.put(x, [0, 3], [7, 8])
    >>> x.tolist()
    [[7, 0], [0, 8]]
    """
    check_writable(as_destination(a, "a"))
    check_choice(mode, "mode", "raise", "wrap", "clip")
    places, values = as_indices(ind, "ind").reshape(-1), _as_values(v, a)
    if places.size and not a.size:
        raise OutOfRangeError(f"No index is in range for the shape {a.shape}.")
    if not places.size or not values.size:
        return
    if mode != "raise":
        places = places % a.size if mode == "wrap" else places.clip(0, a.size - 1)
    flat = a.reshape(-1)
    flat[places] = _repeated_to(values, places.size)
    _write_back(flat, a)


def putmask(a: Matrix, /, mask: Any, values: Any) -> None:
    """Overwrite the elements at which a mask is true, in place.

    Parameters
    ----------
    a
        The matrix to write to.
    mask : array_like
        It has as many elements as ``a``.
    values : array_like
        They are flattened, and repeated to the size of ``a``. Each element takes the value at its
        own place.

    Examples
    --------
    >>> x = cl.arange(4)
    >>> cl.putmask(x, x > 1, x * 10)
    >>> x.tolist()
    [0, 1, 20, 30]
    """
    check_writable(as_destination(a, "a"))
    chosen, source = as_matrices(a, mask)[1], _as_values(values, a)
    if chosen.size != a.size:
        raise ShapeError(f"The mask {chosen.shape} needs the size of the matrix {a.shape}.")
    if source.size and a.size:
        repeated = broadcast_to(_repeated_to(source, a.size), a.size).reshape(a.shape)
        a[...] = elementwise.where(chosen.reshape(a.shape), repeated, a)


def put_along_axis(arr: Matrix, indices: Any, values: Any, axis: int | None) -> None:
    """Write values along an axis, in place, with separate indices for each line along it.

    This is the reverse of ``take_along_axis``. For two axes and ``axis=1``, it sets
    ``arr[i, indices[i, j]]`` to ``values[i, j]``.

    Parameters
    ----------
    arr
        The matrix to write to.
    indices : array_like of int
        The indices, such as ``argsort`` gives. They have as many axes as ``arr``, and broadcast
        with it on all but ``axis``. If one is repeated in a line, its last value counts.
    values : array_like
        What to write. It broadcasts to the shape of the indices.
    axis
        The axis that they index. With None, they index the flattened matrix.

    Raises
    ------
    OutOfRangeError
        If an index is out of range. For one in a matrix, the error comes at the next wait or read.

    Examples
    --------
    >>> x = cl.asarray([[1, 9], [8, 2]])
    >>> cl.put_along_axis(x, x.argmax(1, keepdims=True), 0, axis=1)
    >>> x.tolist()
    [[1, 0], [0, 2]]
    """
    check_writable(as_destination(arr, "arr"))
    (table, axis), places = flat_or_axis(arr, axis), as_indices(indices, "indices")
    if places.ndim != table.ndim:
        raise ShapeError(f"The indices {places.shape} need the rank of {table.shape}.")
    index = [
        places if number == axis else _counting_along(table, number) for number in range(table.ndim)
    ]
    table[*index] = values
    _write_back(table, arr)


def fill_diagonal(a: Matrix, val: Any, wrap: bool = False) -> None:
    """Write values to the main diagonal, in place.

    Parameters
    ----------
    a
        The matrix to write to. It has two axes, or more that all have one size. The diagonal is
        the elements whose indices are all equal.
    val : array_like
        The values. They are flattened, and repeated or cut to the length of the diagonal.
    wrap
        Whether the diagonal of a tall matrix starts again after it reaches the last column. It
        then skips one row each time.

    Examples
    --------
    >>> x = cl.ones((2, 3), cl.int32)
    >>> cl.fill_diagonal(x, 0)
    >>> x.tolist()
    [[0, 1, 1], [1, 0, 1]]
    """
    check_writable(as_destination(a, "a"))
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"fill_diagonal takes two axes, or more of one size; got {a.shape}.")
    values = _as_values(val, a)
    if flag(wrap, "wrap") and a.shape[0] > a.shape[1]:
        put(a, arange(0, a.size, a.shape[1] + 1, engine=a.engine), values)
    elif values.size:
        line = a
        while line.ndim > 1:
            line = diagonal(line)
        line[...] = _repeated_to(values, line.size)


def _source_type(source: Any, target: Matrix) -> DType:
    """Return the type that casting rules see. A Python number has the target's, if of its kind."""
    if type(source) in DEFAULT_TYPES:
        return result_type([target.dtype], [type(source)], dtypes.float64)
    if hasattr(source, "__dlpack__") and not isinstance(source, Matrix | np.ndarray):
        return asarray(source, engine=target.engine).dtype
    return dtypes.resolve(left_in_place(source, "src").dtype)


def _check_casting(source: DType, target: DType, casting: str) -> None:
    check_choice(casting, "casting", "same_kind", "safe", "unsafe", "no", "equiv")
    if source == target or casting == "unsafe":
        return
    is_same_kind = kind_of(source) <= kind_of(target) and (source.kind, target.kind) != ("i", "u")
    if not {"same_kind": is_same_kind, "safe": can_cast(source, target)}.get(casting):
        raise DTypeError(
            f"casting={casting!r} does not allow {source.name} to be copied into {target.name}. "
            "Convert it with .astype(), or pass casting='unsafe'."
        )


def _as_values(values: Any, target: Matrix) -> Matrix:
    """Convert values to the type and the engine of ``target``, as assigning them to it would."""
    operand = as_assigned(values, target._view)
    if isinstance(operand, View):
        return Matrix(operand).astype(target.dtype, copy=False)
    return asarray(operand, target.dtype, engine=target.engine)


def _repeated_to(values: Matrix, count: int) -> Matrix:
    """Flatten the values, and repeat or cut them so that they broadcast to ``count``."""
    flat = values.reshape(-1)
    return (tile(flat, ceil_div(count, flat.size)) if 1 < flat.size < count else flat)[:count]


def _counting_along(x: Matrix, axis: int) -> Matrix:
    """Return the indices of one axis, in a shape that broadcasts to that of ``x``."""
    return arange(x.shape[axis], engine=x.engine)[:, *[None] * (x.ndim - 1 - axis)]


def _write_back(flat: Matrix, original: Matrix) -> None:
    """Pass on what was written to a flattened matrix, if flattening had to copy the original."""
    if flat._view.buffer is not original._view.buffer:
        original[...] = flat.reshape(original.shape)
