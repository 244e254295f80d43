"""The distributions of integers."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.elementwise import ceil, log1p, maximum, where
from cuelist._random.parameters import Check, as_parameter, draw_shape, whole
from cuelist._random.source import Source
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DTypeError
from cuelist.engine.layout import Shape
from cuelist.ops.checks import (
    flag,
)
from cuelist.ops.random import record


class Discrete(Source):
    """The generator's methods for uniform integers and counts."""

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Matrix:
        """Draw integers, each value in a range being equally likely.

        Parameters
        ----------
        low : int or array_like
            The least value. If it is the only bound, it is taken as ``high``, and the least
            value is 0.
        high : int or array_like, optional
            The upper bound, which only ``endpoint`` includes. The range must not be empty.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.
        dtype : dtype, optional
            An integer type, or bool, that holds the whole range. The default is int64.
        endpoint
            Whether ``high`` itself can be drawn.

        Returns
        -------
        Matrix
            A new matrix.

        Examples
        --------
        >>> dice = cl.random.default_rng(0).integers(1, 6, size=1000, endpoint=True)
        >>> int(dice.min()), int(dice.max())
        (1, 6)
        """
        low, high = (0, low) if high is None else (low, high)
        low, high = whole(low, "low"), whole(high, "high")
        shape, dtype = draw_shape(size, low, high), dtypes.resolve(int if dtype is None else dtype)
        is_bool, excluded = dtype == dtypes.boolean, int(not flag(endpoint, "endpoint"))
        least, most, message = _limits(dtype, excluded)
        if isinstance(high, int):  # 2**64 is a valid bound, but no matrix can be compared with it
            high, excluded = high - excluded, 0
        for bound in (low, high):
            Check(isinstance(bound, int) and not least <= bound <= most, message)
        is_empty = low >= high if excluded else low > high
        check = Check(is_empty | (low < least) | (high > min(most + excluded, 2**64 - 1)), message)
        state = self._stream
        if isinstance(low, int) and isinstance(high, int):
            drawn = dtypes.uint8 if is_bool else dtype
            values = Matrix(record.draw_integers(state, low, high + 1, shape, drawn))
        else:
            first, last = self._as_words(low), self._as_words(high) - excluded
            values = first + self._below(last - first + 1, shape)
        return self._result(check.guard(values.astype(dtype, copy=False)))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Matrix:
        """Draw counts from a Poisson distribution.

        Parameters
        ----------
        lam : float or array_like
            The mean, from 0 to ``2**52``.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Counts in int64.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).poisson(4, size=10_000).mean()))
        4
        """
        lam, unused = as_parameter(lam, "lam"), np.float64(0)
        shape = draw_shape(size, lam)
        return self._result(self._by_rejection("poisson", shape, dtypes.int64, lam, unused))

    def binomial(self, n: Any, p: Any, size: Any = None) -> Matrix:
        """Draw the numbers of successes in ``n`` independent trials.

        Parameters
        ----------
        n : int or array_like
            The number of trials: a whole number from 0 up to, but without, ``2**53``.
        p : float or array_like
            The chance of success in each, from 0 to 1.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Counts in int64.

        Examples
        --------
        >>> cl.random.default_rng(0).binomial(10, [0, 1]).tolist()
        [0, 10]
        """
        n, p = as_parameter(n, "n"), as_parameter(p, "p")
        shape = draw_shape(size, n, p)
        return self._result(self._by_rejection("binomial", shape, dtypes.int64, n, p))

    def geometric(self, p: Any, size: Any = None) -> Matrix:
        """Draw the numbers of trials up to and including the first success.

        Parameters
        ----------
        p : float or array_like
            The chance of success in each trial: above 0, and at most 1.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Counts in int64. One that is too large for that type becomes its greatest value.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).geometric(0.25, size=10_000).mean()))
        4
        """
        p = as_parameter(p, "p")
        shape = draw_shape(size, p)
        check = Check(~((p > 0) & (p <= 1)), "geometric needs p above 0, and at most 1.")
        rate = -log1p(-self._on_device(p, dtypes.float64))
        trials = maximum(ceil(self._exponentials(shape, dtypes.float64) / rate), 1)
        counts = where(trials < 2.0**63, trials.astype(dtypes.int64), 2**63 - 1)
        return self._result(check.guard(counts))

    def _as_words(self, bound: Any) -> Matrix:
        """Return a bound as uint64. Sums wrap there, so negative bounds come out right too."""
        words = np.uint64(bound % 2**64) if isinstance(bound, int) else bound.astype(np.uint64)
        return asarray(words, dtypes.uint64, engine=self._state.engine)

    def _below(self, count: Matrix, shape: Shape) -> Matrix:
        """Uniform values below `count`, where 0 stands for 2**64.

        This is the whole part of `count` times a random fraction of 128 bits. With only 64, the
        values below a vast count would not be equally likely.
        """
        state = self._stream
        upper, lower = [
            Matrix(record.draw_integers(state, 0, 2**64, shape, dtypes.uint64)) for _ in range(2)
        ]
        middle = upper * count
        carry = middle + _high_word(lower, count) < middle
        return where(count == 0, upper, _high_word(upper, count) + carry)


@cache
def _limits(dtype: DType, excluded: int) -> tuple[int, int, str]:
    """Return the least and the greatest value of a type, and the error message for bad bounds."""
    if dtype not in (*dtypes.INTEGERS, dtypes.boolean):
        raise DTypeError(f"integers makes integers or bools, not {dtype.name}.")
    least, most = (0, 1) if dtype == dtypes.boolean else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    message = (
        f"integers needs low {'<' if excluded else '<='} high, "
        f"and values that fit {dtype.name}: from {least} to {most}."
    )
    return least, most, message


def _high_word(x: Matrix, y: Matrix) -> Matrix:
    """The upper 64 bits of the product of two uint64 matrices, from their 32-bit halves."""
    mask = 2**32 - 1
    (x_high, x_low), (y_high, y_low) = (x >> 32, x & mask), (y >> 32, y & mask)
    first = x_high * y_low + (x_low * y_low >> 32)
    second = x_low * y_high + (first & mask)
    return x_high * y_high + (first >> 32) + (second >> 32)
