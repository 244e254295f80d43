"""Grids of coordinates, and the objects that build matrices from what stands in their brackets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cuelist._array.coercion import promoted
from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_among
from cuelist._functions.arrange import meshgrid
from cuelist._functions.create import empty, type_or
from cuelist._functions.index_arguments import left_in_place, on_device, true_places
from cuelist._functions.joining import concat, stack
from cuelist._functions.ranges import arange, linspace
from cuelist._functions.views import with_rank
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import check_shape, flag

s_ = np.s_
index_exp = np.index_exp


def indices(
    dimensions: Any, dtype: Any = None, sparse: bool = False, *, engine: Engine | None = None
) -> Any:
    """Return the index along each axis, for every element of a shape.

    Parameters
    ----------
    dimensions : tuple of int
        The shape.
    dtype : dtype, optional
        The type of the result. The default is int64.
    sparse
        If true, return a matrix for each axis, which has size 1 along all the other axes.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix or tuple of Matrix
        One matrix of shape ``(len(dimensions), *dimensions)``, or with ``sparse`` a tuple.

    Examples
    --------
    >>> rows, columns = cl.indices((2, 3))
    >>> (10 * rows + columns).tolist()
    [[0, 1, 2], [10, 11, 12]]
    """
    dtype = type_or(dtype, dtypes.int64)
    vectors = [arange(size, dtype=dtype, engine=engine) for size in check_shape(dimensions)]
    if flag(sparse, "sparse"):
        return _open_grid(vectors)
    return stack(meshgrid(*vectors, indexing="ij")) if vectors else empty(0, dtype, engine=engine)


def fromfunction(
    function: Callable[..., Any],
    shape: Any,
    *,
    dtype: Any = None,
    engine: Engine | None = None,
    **kwargs: Any,
) -> Any:
    """Call a function once, with the coordinates of every element of a shape.

    Parameters
    ----------
    function
        It gets a matrix of that shape for each axis, which holds the index along that axis.
    shape : tuple of int
        The shape.
    dtype : dtype, optional
        The type of the coordinates. The default is the engine's default float.
    engine
        The engine that holds the coordinates. The default is the current engine.
    **kwargs
        Further arguments for ``function``.

    Returns
    -------
    Any
        Whatever ``function`` returns.

    Examples
    --------
    >>> cl.fromfunction(lambda i, j: i * j, (2, 3)).tolist()
    [[0.0, 0.0, 0.0], [0.0, 1.0, 2.0]]
    """
    if not callable(function):
        raise DTypeError(f"function must be callable; got {function!r:.60}.")
    vectors = [arange(float(size), dtype=dtype, engine=engine) for size in check_shape(shape)]
    return function(*meshgrid(*vectors, indexing="ij"), **kwargs)


def ix_(*args: Any) -> tuple[Matrix, ...]:
    """Shape vectors of indices so that, as an index, they pick every combination.

    Parameters
    ----------
    *args : array_like
        For each axis, a vector of indices or a mask.

    Returns
    -------
    tuple of Matrix
        The indices for each axis, with size 1 along all the other axes.

    Notes
    -----
    With a mask in a matrix, the shape of the result depends on the data. The call then waits for
    the device, and inside a capture raises ``StateError``.

    Examples
    --------
    >>> x = cl.arange(9).reshape(3, 3)
    >>> x[cl.ix_([0, 2], [1, 2])].tolist()
    [[1, 2], [7, 8]]
    """
    engine, vectors = engine_of(runtime_among(args)), []
    for given in args:
        vector = left_in_place(given, "an argument of ix_")
        if vector.ndim != 1:
            raise ShapeError(f"ix_ takes vectors; got the shape {vector.shape}.")
        if vector.dtype == dtypes.boolean:
            vector = true_places(vector, "ix_")
        elif vector is not given and not vector.size:  # NumPy makes floats of an empty list
            vector = vector.astype(dtypes.int64)
        vectors.append(on_device(vector, engine))
    return _open_grid(vectors)


class GridBuilder:
    """``mgrid`` and ``ogrid``, which turn slices into the coordinates of a grid.

    Each slice gives the values along one axis, as ``arange`` would. An imaginary step such as
    ``50j`` is a number of points instead, and then the stop is included, as by ``linspace``.

    ``mgrid`` gives one matrix, whose first axis runs over the slices. ``ogrid`` gives a tuple of
    matrices that only broadcast to the grid. For a single slice, both give a vector. The type is
    int64 if all the numbers are integers, and otherwise the engine's default float.

    Examples
    --------
    >>> cl.mgrid[0:2, 0:1:3j].tolist()
    [[[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]], [[0.0, 0.5, 1.0], [0.0, 0.5, 1.0]]]
    >>> [part.tolist() for part in cl.ogrid[:2, :3]]
    [[[0], [1]], [[0, 1, 2]]]
    """

    def __init__(self, *, sparse: bool) -> None:
        self._is_sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _slice_values(key)
        if not (isinstance(key, tuple) and key and all(isinstance(x, slice) for x in key)):
            raise ArgumentError(f"A grid takes slices, such as [0:5, 0:1:50j]; got {key!r:.60}.")
        vectors = promoted(*map(_slice_values, key))
        return _open_grid(vectors) if self._is_sparse else stack(meshgrid(*vectors, indexing="ij"))


class JoinBuilder:
    """``r_`` and ``c_``, which join the matrices, numbers and slices in their brackets.

    ``r_`` joins along the first axis. ``c_`` joins along the last, and takes a vector as a column.
    A slice stands for its values, as in ``mgrid``.

    A leading string such as ``"0,2,-1"`` holds up to three options: the axis to join along, the
    least number of axes that each part is given, and where among those its own axes start.
    NumPy's strings ``"r"`` and ``"c"`` are refused, since they ask for an ``np.matrix``.

    Examples
    --------
    >>> cl.r_[5, 0:1:3j, [7, 8]].tolist()
    [5.0, 0.0, 0.5, 1.0, 7.0, 8.0]
    >>> cl.c_[0:2, [7, 8]].tolist()
    [[0, 7], [1, 8]]
    """

    def __init__(self, axis: int, least_rank: int, first_own_axis: int) -> None:
        self._options = (axis, least_rank, first_own_axis)

    def __getitem__(self, key: Any) -> Matrix:
        items, options = list(key) if isinstance(key, tuple) else [key], self._options
        if items and isinstance(items[0], str):
            given = _join_options(items.pop(0))
            options = (*given, *options[len(given) :])  # type: ignore[assignment]
        if not items:
            raise ArgumentError("There is nothing to join in these brackets.")
        axis, least_rank, first_own_axis = options
        engine = engine_of(runtime_among(items))
        # Like a Python float, a range of floats keeps all its digits beside a 64-bit matrix.
        types = [x.dtype for x in items if isinstance(x, Matrix | np.ndarray)]
        floats = dtypes.float64 if {dtypes.float64, dtypes.complex128} & set(types) else None
        items = [_slice_values(x, floats, engine) if isinstance(x, slice) else x for x in items]
        parts = [_with_axes(part, least_rank, first_own_axis) for part in promoted(*items)]
        return concat(parts, axis)


mgrid = GridBuilder(sparse=False)
ogrid = GridBuilder(sparse=True)
r_ = JoinBuilder(axis=0, least_rank=1, first_own_axis=-1)
c_ = JoinBuilder(axis=-1, least_rank=2, first_own_axis=0)


def _open_grid(vectors: Sequence[Matrix]) -> tuple[Matrix, ...]:
    """Return views in which vector number n runs along axis n, and all other axes have size 1."""
    return tuple([_with_axes(x, len(vectors), axis) for axis, x in enumerate(vectors)])


def _slice_values(item: slice, dtype: DType | None = None, engine: Engine | None = None) -> Matrix:
    """Return the values that a slice stands for. A ``dtype`` of None leaves their default type."""
    start = 0 if item.start is None else item.start
    step = 1 if item.step is None else item.step
    if isinstance(step, complex | np.complexfloating):
        return linspace(start, item.stop, int(abs(complex(step))), dtype=dtype, engine=engine)
    return arange(start, item.stop, step, dtype, engine=engine)


def _join_options(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",", 2)]
    except ValueError:
        raise ArgumentError(
            f"A leading string holds up to three integers, such as '0,2'; got {text!r:.60}."
        ) from None


def _with_axes(x: Matrix, least_rank: int, first_own_axis: int) -> Matrix:
    """Add axes of size 1 up to ``least_rank``, so that the axes of ``x`` start at a given one.

    A negative ``first_own_axis`` counts back from the last place where they could start.
    """
    added = least_rank - x.ndim
    if added <= 0 or not x.ndim:
        return with_rank(x, least_rank)
    if not -added - 1 <= first_own_axis <= added:
        raise ShapeError(
            f"The shape {x.shape} cannot start at axis {first_own_axis} of {least_rank} axes."
        )
    before = first_own_axis % (added + 1)
    return x.reshape((1,) * before + x.shape + (1,) * (added - before))
