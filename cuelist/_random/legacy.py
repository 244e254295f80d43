"""NumPy's older interface: `RandomState`, and the one behind the functions of `cuelist.random`."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_of
from cuelist._functions.elementwise import maximum, minimum
from cuelist._random.generator import Generator, key_of
from cuelist.ops.random import record


class RandomState(Generator):
    """A generator that also has the names of NumPy's older interface, such as ``randn``.

    Parameters
    ----------
    seed : optional
        An integer from 0 up, or a sequence of them. Without a seed, each generator differs.

    Examples
    --------
    >>> cl.random.RandomState(0).randn(2, 3).shape
    (2, 3)
    """

    random_sample = Generator.random

    def __init__(self, seed: Any = None) -> None:
        super().__init__(seed)

    def seed(self, seed: Any = None) -> None:
        """Start the stream again from a seed.

        ``cl.random.seed`` does so for the current engine's own stream, from which ``cl.rand`` and
        the functions of ``cl.random`` draw. Other engines, even later ones, keep their own seeds.

        Parameters
        ----------
        seed : optional
            An integer from 0 up, or a sequence of them. With None, the values that follow differ
            on every run.

        Notes
        -----
        Seeding is a recorded operation. Plans and ``jit`` functions that were made earlier follow
        the new seed, and one that calls ``seed`` itself starts again at each replay.

        Examples
        --------
        >>> cl.random.seed(5)
        >>> first = cl.random.rand(3)
        >>> cl.random.seed(5)
        >>> cl.random.rand(3).tolist() == first.tolist()
        True
        """
        key, state = np.uint64(self._key(seed)).view(np.int64), Matrix(self._stream)
        with state._view.runtime.lock:
            if seed is None:
                # A replay would repeat this key, so it is added to the state instead of stored.
                state[:1] += key
            else:
                state[0], state[1] = key, 0

    def rand(self, *shape: int) -> Matrix:
        """Draw values that are uniform from 0 up to, but without, 1.

        Parameters
        ----------
        *shape
            The size of each axis. With none, the result is a single 0-d value.

        Returns
        -------
        Matrix
            Values in the engine's default float.

        Examples
        --------
        >>> cl.random.rand(2, 3).shape
        (2, 3)
        """
        return self.random(shape)

    def randn(self, *shape: int) -> Matrix:
        """Draw values from the normal distribution with mean 0 and standard deviation 1.

        Parameters
        ----------
        *shape
            The size of each axis. With none, the result is a single 0-d value.

        Returns
        -------
        Matrix
            Values in the engine's default float.

        Examples
        --------
        >>> cl.random.randn(2, 3).shape
        (2, 3)
        """
        return self.standard_normal(shape)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = None) -> Matrix:
        """Draw integers from ``low`` up to, but without, ``high``, each being equally likely.

        Parameters
        ----------
        low : int or array_like
            The least value. If it is the only bound, it is taken as ``high``, and the least
            value is 0.
        high : int or array_like, optional
            One more than the greatest value. The range must not be empty.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.
        dtype : dtype, optional
            An integer type, or bool, that holds the whole range. The default is int64.

        Returns
        -------
        Matrix
            A new matrix.

        Examples
        --------
        >>> int(cl.random.randint(1, 7, size=1000).max())
        6
        """
        return self.integers(low, high, size, dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Matrix:
        """Draw values that are uniform between two bounds, which may come in either order.

        Parameters
        ----------
        low, high : float or array_like
            The bounds. Their difference must be finite. The greater one is never drawn.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> cl.floor(cl.random.uniform([0, 11], [1, 10])).tolist()
        [0.0, 10.0]
        """
        dtype, (low, high) = self._in_floats(low=low, high=high)
        if isinstance(low, Matrix) or isinstance(high, Matrix):
            return self._uniform(minimum(low, high), maximum(low, high), size, dtype)
        return self._uniform(np.minimum(low, high), np.maximum(low, high), size, dtype)

    def _key(self, seed: Any) -> int:
        return key_of(seed)


class EngineRandomState(RandomState):
    """Draws from the stream of whichever engine is current at the call, and holds no state."""

    def __init__(self) -> None:
        pass

    @property
    def _state(self) -> Matrix:  # type: ignore[override]
        return Matrix(record.engine_state(runtime_of(None)))

    def _key(self, seed: Any) -> int:
        """An integer gives the stream that `Engine(seed=...)` starts with."""
        return int(seed) if isinstance(seed, Integral) and 0 <= int(seed) < 2**64 else key_of(seed)
