"""Random matrices from the engine's own stream. ``cuelist.random`` has NumPy's interface."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_of
from cuelist._functions.create import type_or
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine
from cuelist.ops.checks import check_shape, integers
from cuelist.ops.elementwise.numpy_scalars import as_array
from cuelist.ops.random import record as random


def rand(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Draw random values that are uniform from 0 up to, but without, 1.

    Parameters
    ----------
    shape : int or tuple of int
        The size of each axis. A matrix has at most 32 axes.
    dtype : dtype, optional
        A float type. The default is the engine's default float.
    engine
        The engine that draws the values. The default is the current engine.

    Returns
    -------
    Matrix
        A new matrix.

    Notes
    -----
    The values are drawn on the device, by the Philox generator, from the engine's ``seed``. They
    are not NumPy's. Each replay of a plan draws new ones. The shape is one argument, where
    ``np.random.rand`` takes one for each axis.

    Examples
    --------
    >>> x = cl.rand((2, 3))
    >>> x.shape, bool(cl.all((x >= 0) & (x < 1)))
    ((2, 3), True)
    """
    return _draw_floats("rand", shape, dtype, engine)


def randn(shape: Any, dtype: Any = None, *, engine: Engine | None = None) -> Matrix:
    """Draw random values from the normal distribution with mean 0 and standard deviation 1.

    Parameters
    ----------
    shape : int or tuple of int
        The size of each axis. A matrix has at most 32 axes.
    dtype : dtype, optional
        A float type. The default is the engine's default float.
    engine
        The engine that draws the values. The default is the current engine.

    Returns
    -------
    Matrix
        A new matrix.

    Notes
    -----
    As with ``rand``, the values follow from the engine's ``seed``, and each replay of a plan
    draws new ones.

    Examples
    --------
    >>> round(float(cl.randn(10_000).std()))
    1
    """
    return _draw_floats("randn", shape, dtype, engine)


def randint(
    low: int, high: int, shape: Any, dtype: Any = None, *, engine: Engine | None = None
) -> Matrix:
    """Draw random integers, each value in a range being equally likely.

    Parameters
    ----------
    low
        The least value.
    high
        One more than the greatest value. It must exceed ``low``.
    shape : int or tuple of int
        The size of each axis. A matrix has at most 32 axes.
    dtype : dtype, optional
        An integer type that holds the whole range. The default is int64.
    engine
        The engine that draws the values. The default is the current engine.

    Returns
    -------
    Matrix
        A new matrix.

    Notes
    -----
    As with ``rand``, the values follow from the engine's ``seed``, and each replay of a plan
    draws new ones.

    Examples
    --------
    >>> dice = cl.randint(1, 7, 1000)
    >>> int(dice.min()), int(dice.max())
    (1, 6)
    """
    low, high = integers((low, high), "(low, high)")
    dtype = type_or(dtype, dtypes.int64)
    state = random.engine_state(runtime_of(engine))
    drawn = random.draw_integers(state, low, high, check_shape(shape), dtype)
    return Matrix(as_array(drawn))


def _draw_floats(distribution: str, shape: Any, dtype: Any, engine: Engine | None) -> Matrix:
    runtime = runtime_of(engine)
    dtype = type_or(dtype, runtime.default_float)
    state = random.engine_state(runtime)
    return Matrix(as_array(random.draw_floats(state, distribution, check_shape(shape), dtype)))
