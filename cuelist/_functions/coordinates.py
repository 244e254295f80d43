"""Functions that give the indices of elements, and convert between flat and per-axis indices."""

from math import prod
from typing import Any

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_among
from cuelist._functions.index_arguments import as_indices, on_device, within
from cuelist._functions.joining import stack
from cuelist._functions.ranges import arange
from cuelist._functions.select import nonzero
from cuelist._functions.special_matrices import tri
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.ops.checks import check_choice, diagonal_offset, integer, integers


def argwhere(a: Any) -> Matrix:
    """Return the indices of the elements that are not zero, with a row for each element.

    Parameters
    ----------
    a : array_like
        The values.

    Returns
    -------
    Matrix
        An int64 matrix with a column for each axis of ``a``. The rows are in row-major order.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``. There, stack the results of ``nonzero(a, size=n)``.

    Examples
    --------
    >>> cl.argwhere([[0, 7], [8, 0]]).tolist()
    [[0, 1], [1, 0]]
    """
    x = as_matrix(a)
    return stack(nonzero(x), 1) if x.ndim else argwhere(x[None])[:, :0]


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, engine: Engine | None = None
) -> tuple[Matrix, ...]:
    """Return the indices of the lower triangle of a matrix of a given shape.

    Parameters
    ----------
    n
        The number of rows.
    k
        The highest diagonal to include. The main one is 0, and those above it are positive.
    m
        The number of columns. The default is ``n``.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    tuple of Matrix
        The rows and the columns, as two int64 vectors in row-major order.

    Examples
    --------
    >>> [part.tolist() for part in cl.tril_indices(2)]
    [[0, 1, 1], [0, 0, 1]]
    """
    is_lower = tri(n, m, k, dtypes.boolean, engine=engine)
    return nonzero(is_lower, size=_lower_count(is_lower.shape, diagonal_offset(k, "k")))


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Matrix, ...]:
    """Return the indices of the lower triangle of a matrix.

    Parameters
    ----------
    arr : array_like
        A matrix with two axes. Its values are not read.
    k
        The highest diagonal to include. The main one is 0, and those above it are positive.

    Returns
    -------
    tuple of Matrix
        The rows and the columns, as two int64 vectors in row-major order.

    Examples
    --------
    >>> x = cl.asarray([[1, 2], [3, 4]])
    >>> x[cl.tril_indices_from(x)].tolist()
    [1, 3, 4]
    """
    x = _with_two_axes(arr)
    return tril_indices(x.shape[0], k, x.shape[1], engine=x.engine)


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, engine: Engine | None = None
) -> tuple[Matrix, ...]:
    """Return the indices of the upper triangle of a matrix of a given shape.

    Parameters
    ----------
    n
        The number of rows.
    k
        The lowest diagonal to include. The main one is 0, and those above it are positive.
    m
        The number of columns. The default is ``n``.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    tuple of Matrix
        The rows and the columns, as two int64 vectors in row-major order.

    Examples
    --------
    >>> [part.tolist() for part in cl.triu_indices(2)]
    [[0, 0, 1], [0, 1, 1]]
    """
    below = diagonal_offset(k, "k") - 1
    is_lower = tri(n, m, below, dtypes.boolean, engine=engine)
    return nonzero(~is_lower, size=is_lower.size - _lower_count(is_lower.shape, below))


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Matrix, ...]:
    """Return the indices of the upper triangle of a matrix.

    Parameters
    ----------
    arr : array_like
        A matrix with two axes. Its values are not read.
    k
        The lowest diagonal to include. The main one is 0, and those above it are positive.

    Returns
    -------
    tuple of Matrix
        The rows and the columns, as two int64 vectors in row-major order.

    Examples
    --------
    >>> x = cl.asarray([[1, 2], [3, 4]])
    >>> x[cl.triu_indices_from(x)].tolist()
    [1, 2, 4]
    """
    x = _with_two_axes(arr)
    return triu_indices(x.shape[0], k, x.shape[1], engine=x.engine)


def diag_indices(n: int, ndim: int = 2, *, engine: Engine | None = None) -> tuple[Matrix, ...]:
    """Return the indices of the main diagonal of a matrix whose axes all have one size.

    Parameters
    ----------
    n
        The size of each axis.
    ndim
        The number of axes.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    tuple of Matrix
        The same int64 vector for each axis, which counts from 0 to ``n - 1``.

    Examples
    --------
    >>> cl.asarray([[1, 2], [3, 4]])[cl.diag_indices(2)].tolist()
    [1, 4]
    """
    return (arange(integer(n, "n", 0), engine=engine),) * integer(ndim, "ndim", 0)


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Matrix, ...]:
    """Convert indices into a flattened matrix to an index along each of its axes.

    Parameters
    ----------
    indices : array_like of int
        The flat indices, in any shape.
    shape : int or tuple of int
        The shape of the matrix.
    order : {"C", "F"}
        Whether flat indices count along the last axis first, or along the first.

    Returns
    -------
    tuple of Matrix
        For each axis, int64 indices in the shape of ``indices``.

    Raises
    ------
    ArgumentError
        If an index is negative or too large. For one in a matrix, the error comes at the next wait
        or read.

    Examples
    --------
    >>> x = cl.asarray([[1, 2], [9, 4]])
    >>> [int(index) for index in cl.unravel_index(x.argmax(), x.shape)]
    [1, 0]
    """
    sizes = _checked_sizes(shape)
    strides = _strides(sizes, order)
    flat = within(as_indices(indices, "indices"), 0, prod(sizes) - 1, "the shape", ArgumentError)
    places = on_device(flat, engine_of(runtime_among([indices])))
    return tuple([places // stride % size for size, stride in zip(sizes, strides, strict=True)])


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Matrix:
    """Convert an index along each axis of a matrix to indices into the flattened matrix.

    Parameters
    ----------
    multi_index : sequence of array_like of int
        The indices along each axis. They broadcast together.
    dims : int or tuple of int
        The shape of the matrix.
    mode : {"raise", "wrap", "clip"}, or a sequence with one for each axis
        What an index that is negative or too large does: it is an error, wraps around, or stands
        for the nearest end.
    order : {"C", "F"}
        Whether flat indices count along the last axis first, or along the first.

    Returns
    -------
    Matrix
        The int64 flat indices.

    Raises
    ------
    ArgumentError
        If an index is negative or too large. For one in a matrix, the error comes at the next wait
        or read.

    Examples
    --------
    >>> cl.ravel_multi_index(([0, 1], [2, 0]), (2, 3)).tolist()
    [2, 3]
    """
    sizes = _checked_sizes(dims)
    given = _one_for_each_axis(multi_index, sizes, "multi_index")
    modes = (
        [mode] * len(sizes) if isinstance(mode, str) else _one_for_each_axis(mode, sizes, "mode")
    )
    engine, terms = engine_of(runtime_among(given)), []
    for index, size, stride, rule in zip(given, sizes, _strides(sizes, order), modes, strict=True):
        places = as_indices(index, "multi_index")
        if check_choice(rule, "mode", "raise", "wrap", "clip") == "raise" or not size:
            places = within(places, 0, size - 1, "its axis of dims", ArgumentError)
        else:
            places = places % size if rule == "wrap" else places.clip(0, size - 1)
        terms.append(on_device(places, engine) * stride)
    return sum(terms[1:], terms[0])


def _lower_count(shape: Shape, k: int) -> int:
    """Return how many elements lie on or below diagonal ``k``. Knowing it saves a wait."""
    rows, columns = shape

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    def in_rows_up_to(length: int) -> int:
        """Count the elements of rows of the lengths 1 to ``length``, cut off at the last column."""
        return triangle(length) - triangle(length - columns)

    return in_rows_up_to(rows + k) - in_rows_up_to(k)


def _with_two_axes(value: Any) -> Matrix:
    if (x := as_matrix(value)).ndim != 2:
        raise ShapeError(f"arr needs two axes; the shape is {x.shape}.")
    return x


def _checked_sizes(shape: Any) -> Shape:
    """Check a shape that no matrix need have, so that only the range of int64 limits it."""
    sizes = integers(shape, "A shape")
    if min(sizes, default=0) < 0 or prod(filter(None, sizes)) >= 2**63:
        raise ShapeError(
            f"A shape has no negative sizes and under 2**63 elements; got {shape!r:.60}."
        )
    return sizes


def _strides(sizes: Shape, order: str) -> list[int]:
    """Return how far the flat index moves for a step along each axis."""
    by_rows = check_choice(order, "order", "C", "F") == "C"
    return [prod(sizes[axis + 1 :] if by_rows else sizes[:axis]) for axis in range(len(sizes))]


def _one_for_each_axis(items: Any, sizes: Shape, name: str) -> list[Any]:
    is_sequence = isinstance(items, list | tuple) or getattr(items, "ndim", 0) > 0
    if not is_sequence or not sizes or len(items) != len(sizes):
        raise ArgumentError(f"{name} needs one item for each axis of the shape {sizes}.")
    return list(items)
