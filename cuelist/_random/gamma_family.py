"""The gamma distribution, and those that are made from it."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._functions.elementwise import sqrt, where
from cuelist._random.parameters import Check, draw_shape
from cuelist._random.source import Source
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.layout import Shape

ONE, TWO = np.float64(1), np.float64(2)


class GammaFamily(Source):
    """The generator's methods for the gamma, beta, chi-squared and t distributions."""

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = None, out: Any = None
    ) -> Matrix:
        """Draw values from a gamma distribution with a scale of 1.

        Parameters
        ----------
        shape : float or array_like
            The shape parameter, which is also the mean. It must be finite, and 0 or more.
        size : int or tuple of int, optional
            The shape of the result. The default is that of ``out``, or else of the parameter.
        dtype : dtype, optional
            A float type. The default is that of ``out``, or else the one that ``gamma`` gives.
        out : Matrix or numpy.ndarray, optional
            Where to write the values. It must agree with ``size`` and ``dtype``. Writing to a
            NumPy array waits for the device.

        Returns
        -------
        Matrix
            A new matrix, or ``out``.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).standard_gamma(4, size=10_000).mean()))
        4
        """
        usual_type, (shape,) = self._with_float_type(shape=shape)

        def draw(result_shape: Shape, dtype: DType) -> Matrix:
            real = dtypes.arithmetic_type(dtype)
            return self._by_rejection("gamma", result_shape, real, shape, ONE).astype(
                dtype, copy=False
            )

        dtype = usual_type if dtype is None and out is None else dtype
        return self._standard(draw, size, dtype, out, shape)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Matrix:
        """Draw values from a gamma distribution, whose mean is ``shape * scale``.

        Parameters
        ----------
        shape : float or array_like
            The shape parameter. It must be finite, and 0 or more.
        scale : float or array_like
            The factor by which the values are stretched. It must be 0 or more.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Notes
        -----
        With a tiny shape, many values are too small for the type and round to 0. At 0.001, those
        are 90% of the values in float32, and 47% in float64.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).gamma(2, 3, size=10_000).mean()))
        6
        """
        dtype, given = self._with_float_type(shape=shape, scale=scale)
        return self._result(self._by_rejection("gamma", draw_shape(size, *given), dtype, *given))

    def beta(self, a: Any, b: Any, size: Any = None) -> Matrix:
        """Draw values from 0 to 1 from a beta distribution, whose mean is ``a / (a + b)``.

        Parameters
        ----------
        a, b : float or array_like
            The shape parameters. They must be finite, and above 0.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).beta(2, 8, size=10_000).mean()), 1)
        0.2
        """
        dtype, given = self._with_float_type(a=a, b=b)
        return self._result(self._by_rejection("beta", draw_shape(size, *given), dtype, *given))

    def chisquare(self, df: Any, size: Any = None) -> Matrix:
        """Draw values from a chi-squared distribution.

        Parameters
        ----------
        df : float or array_like
            The degrees of freedom. They must be finite, and above 0.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).chisquare(3, size=10_000).mean()))
        3
        """
        dtype, half, check = self._half_of(df, "chisquare")
        values = self._by_rejection("gamma", draw_shape(size, half), dtype, half, TWO)
        return self._result(check.guard(values))

    def standard_t(self, df: Any, size: Any = None) -> Matrix:
        """Draw values from Student's t distribution.

        Parameters
        ----------
        df : float or array_like
            The degrees of freedom. They must be finite, and above 0.
        size : int or tuple of int, optional
            The shape of the result. The default is the shape that the parameters broadcast to.

        Returns
        -------
        Matrix
            Values in the engine's default float, or in float64 if a parameter is a float64 array
            or matrix.

        Examples
        --------
        >>> round(float(cl.random.default_rng(0).standard_t(10, size=10_000).var()))
        1
        """
        dtype, half, check = self._half_of(df, "standard_t")
        shape = draw_shape(size, half)
        # In float32 the gamma values would underflow long before the results overflow.
        variance = self._by_rejection("gamma", shape, dtypes.float64, half, ONE) / half
        values = self._floats("randn", shape, dtype) / sqrt(variance)
        return self._result(check.guard(values.astype(dtype, copy=False)))

    def _half_of(self, df: Any, name: str) -> tuple[DType, Any, Check]:
        """Return the result's type, the gamma shape that `df` stands for, and the check of `df`."""
        dtype, (df,) = self._with_float_type(df=df)
        is_valid = (df > 0) & (df < inf)
        check = Check(~is_valid, f"{name} needs df to be finite, and above 0.")
        half = df.astype(dtypes.float64) / 2
        # A bad value is replaced, or the gamma sampler would report it first, under its own name.
        return dtype, where(is_valid, half, 1) if isinstance(df, Matrix) else half, check
