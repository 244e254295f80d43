"""Functions that call Python once for each element or line, as NumPy's do.

They exist so that scripts run unchanged. Arithmetic on whole matrices is far quicker.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from itertools import islice
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import runtime_among
from cuelist._functions.joining import stack
from cuelist._functions.views import moveaxis
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import check_axis, integer


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Matrix:
    """Call a function on each line of a matrix along an axis, and put the results together.

    Parameters
    ----------
    func1d
        It takes a vector, and returns a number or a matrix of one shape for every line.
    axis
        The axis along which the lines run.
    arr : array_like
        The values.
    *args, **kwargs
        Further arguments for ``func1d``.

    Returns
    -------
    Matrix
        The results, whose axes stand in place of ``axis``. Their type holds all of them, whereas
        NumPy converts them to the type of the first.

    Examples
    --------
    >>> cl.apply_along_axis(lambda line: line[-1] - line[0], 1, [[1, 5], [2, 3]]).tolist()
    [4, 1]
    """
    axis = check_axis(axis, (x := as_matrix(arr)).ndim)
    lines = moveaxis(x, axis, -1)
    others = lines.shape[:-1]
    if 0 in others:
        raise ShapeError(f"The shape {x.shape} has no lines along axis {axis} to call it on.")
    found = [func1d(lines[index], *args, **kwargs) for index in np.ndindex(others)]
    results = stack([asarray(result, engine=x.engine) for result in found])
    added = results.ndim - 1
    whole = results.reshape(others + results.shape[1:])
    return moveaxis(whole, range(-added, 0), range(axis, axis + added))


def vectorize(pyfunc: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Make a function of matrices from a Python function of single numbers.

    Parameters
    ----------
    pyfunc
        It is called on the host, once for each element of the broadcast arguments.
    **options
        Those of ``numpy.vectorize``, such as ``otypes``.

    Returns
    -------
    callable
        A function that returns a matrix, or a tuple of them, in the types that NumPy would give.

    Notes
    -----
    Each call copies its arguments to the host, so it waits and cannot be captured.

    Examples
    --------
    >>> cl.vectorize(lambda n: n // 2 if n % 2 == 0 else 3 * n + 1)(cl.arange(1, 4)).tolist()
    [4, 1, 10]
    """
    on_host = np.vectorize(pyfunc, **options)

    @wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        engine = engine_of(runtime_among([*args, *kwargs.values()]))
        results = on_host(*args, **kwargs)
        if isinstance(results, tuple):
            return tuple([asarray(result, engine=engine) for result in results])
        return asarray(results, engine=engine)

    return vectorized


def fromiter(
    iter: Iterable[Any], dtype: Any, count: int = -1, *, engine: Engine | None = None
) -> Matrix:
    """Make a vector from the numbers that an iterable gives.

    Parameters
    ----------
    iter
        The source of the numbers.
    dtype : dtype
        The type of the result.
    count
        How many numbers to take. A negative count takes them all.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        A new vector.

    Examples
    --------
    >>> cl.fromiter((n * n for n in range(3)), cl.int32).tolist()
    [0, 1, 4]
    """
    if not isinstance(iter, Iterable):
        raise ArgumentError(f"fromiter takes an iterable; got {iter!r:.60}.")
    count = integer(count, "count")
    values = asarray(list(iter if count < 0 else islice(iter, count)), dtype, engine=engine)
    if values.ndim != 1 or len(values) < count:
        raise ShapeError(f"fromiter needs enough single numbers; got the shape {values.shape}.")
    return values
