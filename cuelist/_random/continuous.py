"""The distributions of real numbers that are a formula of uniform or normal values.

With numbers as parameters, the common ones apply that formula in the kernel that draws. With arrays
or matrices it is recorded as arithmetic, which gives the same values.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._functions.elementwise import exp, where
from cuelist._random.parameters import Check, draw_shape
from cuelist._random.source import Source
from cuelist.engine.dtypes import DType
from cuelist.ops.checks import (
    check_choice,
)


class Continuous(Source):
    """The generator's methods for uniform, normal and exponential values, and their kin."""

    def random(self, size: Any = None, dtype: Any = None, out: Any = None) -> Matrix:
        """Draw values that are uniform from 0 up to, but without, 1.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result. The default is that of ``out``, or else a single 0-d value.
        dtype : dtype, optional
            A float type. The default is that of ``out``, or else the engine's default float.
        out : Matrix or numpy.ndarray, optional
            Where to write the values. It must agree with ``size`` and ``dtype``. Writing to a
            NumPy array waits for the device.

        Returns
        -------
        Matrix
            A new matrix, or ``out``.

        Examples
        --------
        >>> x = cl.random.default_rng(0).random((2, 3))
        >>> x.shape, bool(cl.all((x >= 0) & (x < 1)))
        ((2, 3), True)
        """
        return self._standard(partial(self._floats, "rand"), size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = None, out: Any = None) -> Matrix:
        """Draw values from the normal distribution with mean 0 and standard deviation 1.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result. The default is that of ``out``, or else a single 0-d value.
        dtype : dtype, optional
            A float type. The default is that of ``out``, or else the engine's default float.
        out : Matrix or numpy.ndarray, optional
            Where to write the values. It must agree with ``size`` and ``dtype``. Writing to a
            NumPy array waits for the device.

        Returns
        -------
        Matrix
            A new matrix, or ``out``.

        Examples
        --------
        >>> x = cl.random.default_rng(0).standard_normal(10_000)
        >>> round(float(x.std()))
        1
        """
        return self._standard(partial(self._floats, "randn"), size, dtype, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Matrix:
        """Draw values that are uniform from ``low`` up to, but without, ``high``.

        Parameters
        ----------
        low, high : float or array_like
            The bounds. ``high - low`` must be finite, and 0 or more.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a bound is a float64 array or
            matrix.

        Examples
        --------
        >>> x = cl.random.default_rng(0).uniform([0, 10], [1, 11])
        >>> cl.floor(x).tolist()
        [0.0, 10.0]
        """
        dtype, (low, high) = self._in_floats(low=low, high=high)
        return self._uniform(low, high, size, dtype)

    def _uniform(self, low: Any, high: Any, size: Any, dtype: DType) -> Matrix:
        shape = draw_shape(size, low, high)
        with np.errstate(all="ignore"):
            width = high - low
        is_valid = (width >= 0) & (width < np.inf)
        check = Check(~is_valid, "uniform needs high - low to be finite, and 0 or more.")
        if _are_numbers(low, high):
            return self._result(self._floats("uniform", shape, dtype, low, high))
        values = self._floats("rand", shape, dtype) * width + low
        # Rounding may carry a value up to `high`, which the range excludes.
        return self._result(check.guard(where(values < high, values, low)))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Matrix:
        """Draw values from a normal distribution.

        Parameters
        ----------
        loc : float or array_like
            The mean.
        scale : float or array_like
            The standard deviation, which must be 0 or more.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> x = cl.random.default_rng(0).normal(50, 2, size=10_000)
        >>> round(float(x.mean())), round(float(x.std()))
        (50, 2)
        """
        dtype, (loc, scale) = self._in_floats(loc=loc, scale=scale)
        shape = draw_shape(size, loc, scale)
        check = Check(scale < 0, "normal needs a scale of 0 or more.")
        if _are_numbers(loc, scale):
            return self._result(self._floats("normal", shape, dtype, loc, scale))
        return self._result(check.guard(self._floats("randn", shape, dtype) * scale + loc))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Matrix:
        """Draw values whose logarithms have a normal distribution.

        Parameters
        ----------
        mean : float or array_like
            The mean of the logarithms.
        sigma : float or array_like
            Their standard deviation, which must be 0 or more.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> x = cl.random.default_rng(0).lognormal(3, 1, size=10_000)
        >>> round(float(cl.log(x).mean()))
        3
        """
        dtype, (mean, sigma) = self._in_floats(mean=mean, sigma=sigma)
        shape = draw_shape(size, mean, sigma)
        check = Check(sigma < 0, "lognormal needs a sigma of 0 or more.")
        if _are_numbers(mean, sigma):
            return self._result(self._floats("lognormal", shape, dtype, mean, sigma))
        return self._result(check.guard(exp(self._floats("randn", shape, dtype) * sigma + mean)))

    def standard_exponential(
        self, size: Any = None, dtype: Any = None, method: str = "inv", out: Any = None
    ) -> Matrix:
        """Draw values from the exponential distribution with mean 1.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result. The default is that of ``out``, or else a single 0-d value.
        dtype : dtype, optional
            A float type. The default is that of ``out``, or else the engine's default float.
        method
            Only ``"inv"``, for inversion. NumPy's ``"zig"`` is refused.
        out : Matrix or numpy.ndarray, optional
            Where to write the values. It must agree with ``size`` and ``dtype``. Writing to a
            NumPy array waits for the device.

        Returns
        -------
        Matrix
            A new matrix, or ``out``.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).standard_exponential(10_000).mean()))
        1
        """
        check_choice(method, "method", "inv")
        return self._standard(self._exponentials, size, dtype, out)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Matrix:
        """Draw values from an exponential distribution.

        Parameters
        ----------
        scale : float or array_like
            The mean, which is 1 over the rate. It must be 0 or more.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).exponential(5, size=10_000).mean()))
        5
        """
        dtype, (scale,) = self._in_floats(scale=scale)
        shape = draw_shape(size, scale)
        check = Check(scale < 0, "exponential needs a scale of 0 or more.")
        if isinstance(scale, np.generic):
            return self._result(self._floats("exponential", shape, dtype, scale))
        return self._result(check.guard(self._exponentials(shape, dtype) * scale))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Matrix:
        """Draw values from a Laplace distribution, which is exponential on each side of its peak.

        Parameters
        ----------
        loc : float or array_like
            The position of the peak.
        scale : float or array_like
            The mean distance from it, which must be 0 or more.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> round(float(abs(cl.random.default_rng(0).laplace(0, 3, size=10_000)).mean()))
        3
        """
        dtype, (loc, scale) = self._in_floats(loc=loc, scale=scale)
        shape = draw_shape(size, loc, scale)
        check = Check(scale < 0, "laplace needs a scale of 0 or more.")
        standard = self._exponentials(shape, dtype) - self._exponentials(shape, dtype)
        return self._result(check.guard(standard * scale + loc))


def _are_numbers(first: Any, second: Any) -> bool:
    return isinstance(first, np.generic) and isinstance(second, np.generic)
