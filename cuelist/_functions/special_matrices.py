"""Functions that make matrices of a well-known form, and the windows of signal processing."""

from math import pi
from typing import Any

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix
from cuelist._functions.arrange import diag
from cuelist._functions.create import eye, type_or
from cuelist._functions.cumulative import cumprod
from cuelist._functions.elementwise import cos, where
from cuelist._functions.ranges import arange
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine
from cuelist.engine.errors import ShapeError
from cuelist.ops.checks import diagonal_offset, flag, integer
from cuelist.ops.promotion import promote


def identity(n: int, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Make a square matrix with ones on the main diagonal and zeros elsewhere.

    Parameters
    ----------
    n
        The number of rows and of columns.
    dtype : dtype, optional
        The type of the result. The default is the engine's default float.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        A new matrix of shape ``(n, n)``.

    Examples
    --------
    >>> cl.identity(2).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return eye(n, dtype=dtype, engine=engine)


def tri(
    N: int,  # noqa: N803 (NumPy's name)
    M: int | None = None,  # noqa: N803
    k: int = 0,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
) -> Matrix:
    """Make a matrix with ones on and below a diagonal, and zeros above it.

    Parameters
    ----------
    N
        The number of rows.
    M
        The number of columns. The default is ``N``.
    k
        The highest diagonal of ones. The main one is 0, and those above it are positive.
    dtype : dtype, optional
        The type of the result. The default is the engine's default float.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        A new matrix of shape ``(N, M)``.

    Examples
    --------
    >>> cl.tri(2, 3, dtype=cl.int32).tolist()
    [[1, 0, 0], [1, 1, 0]]
    """
    rows = arange(integer(N, "N", 0), engine=engine)
    columns = rows if M is None else arange(integer(M, "M", 0), engine=engine)
    is_lower = columns - rows[:, None] <= diagonal_offset(k, "k")
    return is_lower.astype(type_or(dtype, rows.engine.default_float), copy=False)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Matrix:  # noqa: N803
    """Make a Vandermonde matrix, whose columns are the powers of a vector.

    Parameters
    ----------
    x : array_like
        A vector.
    N
        The number of columns, which hold the powers 0 to ``N - 1``. The default is ``len(x)``.
    increasing
        Whether the power 0 comes first. By default it comes last.

    Returns
    -------
    Matrix
        A new matrix of shape ``(len(x), N)``. Integers give int64.

    Notes
    -----
    Floats keep their type, where NumPy gives float64.

    Examples
    --------
    >>> cl.vander([2, 3], 3).tolist()
    [[4, 2, 1], [9, 3, 1]]
    """
    x, increasing = as_matrix(x), flag(increasing, "increasing")
    if x.ndim != 1:
        raise ShapeError(f"vander takes a vector; the shape is {x.shape}.")
    exponents = arange(len(x) if N is None else integer(N, "N", 0), engine=x.engine)
    bases = x.astype(promote(x.dtype, dtypes.int64), copy=False)
    powers = cumprod(where(exponents == 0, 1, bases[:, None]), axis=1)
    return powers if increasing else powers[:, ::-1].copy()


def diagflat(v: Any, k: int = 0) -> Matrix:
    """Make a square matrix with all the elements of another on one diagonal.

    Parameters
    ----------
    v : array_like
        The values, of any shape. They are taken in row-major order.
    k
        Which diagonal: 0 is the main one, positive ones lie above it and negative ones below.

    Returns
    -------
    Matrix
        A new matrix of the type of ``v``, with zeros off that diagonal.

    Examples
    --------
    >>> cl.diagflat([[1], [2]]).tolist()
    [[1, 0], [0, 2]]
    """
    return diag(as_matrix(v).reshape(-1), k)


def hanning(M: int, *, engine: Engine | None = None) -> Matrix:  # noqa: N803
    """Make a Hann window: one period of a cosine, raised so that it runs from 0 to 1 and back.

    Parameters
    ----------
    M
        The number of points. Fewer than 1 give an empty vector.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        A symmetric vector in the engine's default float.

    Examples
    --------
    >>> cl.hanning(5).round(3).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    return _in_default_float(0.5 + 0.5 * cos(pi * _window_positions(M, engine)))


def hamming(M: int, *, engine: Engine | None = None) -> Matrix:  # noqa: N803
    """Make a Hamming window: one period of a cosine, raised so that its ends are 0.08.

    Parameters
    ----------
    M
        The number of points. Fewer than 1 give an empty vector.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        A symmetric vector in the engine's default float.

    Examples
    --------
    >>> (cl.hamming(5) * 100).round().tolist()
    [8.0, 54.0, 100.0, 54.0, 8.0]
    """
    return _in_default_float(0.54 + 0.46 * cos(pi * _window_positions(M, engine)))


def blackman(M: int, *, engine: Engine | None = None) -> Matrix:  # noqa: N803
    """Make a Blackman window, whose second cosine gives it lower side lobes than Hann's.

    Parameters
    ----------
    M
        The number of points. Fewer than 1 give an empty vector.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        A symmetric vector in the engine's default float.

    Examples
    --------
    >>> (cl.blackman(5) * 100).round().astype(cl.int32).tolist()
    [0, 34, 100, 34, 0]
    """
    angles = pi * _window_positions(M, engine)
    return _in_default_float(0.42 + 0.5 * cos(angles) + 0.08 * cos(2 * angles))


def bartlett(M: int, *, engine: Engine | None = None) -> Matrix:  # noqa: N803
    """Make a Bartlett window: a triangle that runs from 0 to 1 and back.

    Parameters
    ----------
    M
        The number of points. Fewer than 1 give an empty vector.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        A symmetric vector in the engine's default float.

    Examples
    --------
    >>> cl.bartlett(5).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    return _in_default_float(1 - abs(_window_positions(M, engine)))


def _window_positions(points: int, engine: Engine | None) -> Matrix:
    """Return evenly spaced positions from -1 to 1 in float64. A single point lies at 0."""
    count = integer(points, "M")
    return arange(1 - count, count, 2, dtypes.float64, engine=engine) / max(count - 1, 1)


def _in_default_float(x: Matrix) -> Matrix:
    return x.astype(x.engine.default_float, copy=False)
