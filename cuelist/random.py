"""Random generators with the interface of NumPy's, which draw their values on the device.

The values for a given seed are not NumPy's.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import as_number, runtime_of
from cuelist._functions.elementwise import where
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.ops.checks import check_shape, common_shape, flag
from cuelist.ops.random import record
from cuelist.ops.refusal import refuse_where

__all__ = ["Generator", "default_rng"]


class Generator:
    """A stream of random values that is independent of the engine's own.

    It draws on the engine that was current when it was made. ``default_rng`` is the usual way to
    make one.

    Parameters
    ----------
    seed : optional
        Anything that NumPy's ``default_rng`` takes, such as an integer from 0 up or a sequence
        of them. Without a seed, each generator differs, whatever the engine's ``seed``.

    Notes
    -----
    The parameters of a distribution may be numbers, arrays or matrices. They broadcast with each
    other and to ``size``. A bad value raises ``ArgumentError``: at the next wait or read if it is
    in a matrix, and otherwise at once.

    Draws can be captured, and each replay draws new values. If the captured function itself makes
    the generator from a seed, each replay starts from that seed again, as each plain call would.

    Examples
    --------
    >>> first, second = cl.random.Generator(7), cl.random.Generator(7)
    >>> first.random(3).tolist() == second.random(3).tolist()
    True
    """

    def __init__(self, seed: Any = None) -> None:
        try:
            key = int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))
        except (TypeError, ValueError):
            raise ArgumentError(
                f"A seed is None, or one or more integers from 0 up; got {seed!r:.60}."
            ) from None
        state = Matrix(record.new_state(runtime_of(None), key))
        # A function that seeds a generator starts from that seed at each call. The copy is
        # recorded, so each replay of such a function does too.
        self._state = state if seed is None else state.copy()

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
        return self._standard("rand", size, dtype, out)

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
        return self._standard("randn", size, dtype, out)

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
        shape = _shape(size, low, high)
        with np.errstate(all="ignore"):
            width = high - low
        is_valid = (width >= 0) & (width < np.inf)
        check = _Check(~is_valid, "uniform needs high - low to be finite, and 0 or more.")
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
        shape = _shape(size, loc, scale)
        check = _Check(scale < 0, "normal needs a scale of 0 or more.")
        return self._result(check.guard(self._floats("randn", shape, dtype) * scale + loc))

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
        low, high = _whole(low, "low"), _whole(high, "high")
        shape, dtype = _shape(size, low, high), dtypes.resolve(int if dtype is None else dtype)
        if dtype not in (*dtypes.INTEGERS, dtypes.boolean):
            raise DTypeError(f"integers makes integers or bools, not {dtype.name}.")
        is_bool, excluded = dtype == dtypes.boolean, int(not flag(endpoint, "endpoint"))
        least, most = (0, 1) if is_bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        message = (
            f"integers needs low {'<' if excluded else '<='} high, "
            f"and values that fit {dtype.name}: from {least} to {most}."
        )
        if isinstance(high, int):  # 2**64 is a valid bound, but no matrix can be compared with it
            high, excluded = high - excluded, 0
        for bound in (low, high):
            _Check(isinstance(bound, int) and not least <= bound <= most, message)
        is_empty = low >= high if excluded else low > high
        check = _Check(is_empty | (low < least) | (high > min(most + excluded, 2**64 - 1)), message)
        state = self._state._view
        if isinstance(low, int) and isinstance(high, int):
            drawn = dtypes.uint8 if is_bool else dtype
            values = Matrix(record.draw_integers(state.runtime, low, high + 1, shape, drawn, state))
        else:
            first, last = self._as_words(low), self._as_words(high) - excluded
            values = first + self._below(last - first + 1, shape)
        return self._result(check.guard(values.astype(dtype, copy=False)))

    @property
    def _default_float(self) -> DType:
        return self._state.engine.default_float

    def _result(self, values: Matrix) -> Matrix:
        """Return a draw as the user gets it. Dask's generator overrides this to give a chunk."""
        return values if values.ndim else values[()]  # one value is a scalar, as in NumPy

    def _standard(self, distribution: str, size: Any, dtype: Any, out: Any) -> Matrix:
        if out is None:
            dtype = self._default_float if dtype is None else dtypes.resolve(dtype)
            return self._result(self._floats(distribution, _shape(size), dtype))
        if not isinstance(out, Matrix | np.ndarray):
            raise DTypeError(f"out is a matrix or an array; got {out!r:.60}.")
        if size is not None and check_shape(size) != out.shape:
            raise ShapeError(f"out has the shape {out.shape}, but size is {size}.")
        if dtype is not None and (dtype := dtypes.resolve(dtype)) != out.dtype:
            raise DTypeError(f"out has the type {out.dtype}, but dtype is {dtype}.")
        out[...] = self._floats(distribution, out.shape, dtypes.resolve(out.dtype))
        return out  # type: ignore[return-value]

    def _floats(self, distribution: str, shape: Shape, dtype: DType) -> Matrix:
        if dtype not in dtypes.FLOATS:
            raise DTypeError(f"This distribution makes floats, not {dtype.name}. Use integers().")
        state = self._state._view
        return Matrix(record.draw_floats(state.runtime, distribution, shape, dtype, state))

    def _in_floats(self, **given: Any) -> tuple[DType, list[Any]]:
        """Return the type of the result, and the parameters converted to it.

        It is the default float, unless a parameter is a float64 array or matrix.
        """
        parameters = [_parameter(value, name) for name, value in given.items()]
        is_wide = any(
            as_number(value) is None and hasattr(value, "dtype") and x.dtype == dtypes.float64
            for value, x in zip(given.values(), parameters, strict=True)
        )
        dtype = dtypes.float64 if is_wide else self._default_float
        return dtype, [x.astype(dtype, copy=False)[()] for x in parameters]

    def _as_words(self, bound: Any) -> Matrix:
        """Return a bound as uint64. Sums wrap there, so negative bounds come out right too."""
        words = np.uint64(bound % 2**64) if isinstance(bound, int) else bound.astype(np.uint64)
        return asarray(words, dtypes.uint64, engine=self._state.engine)

    def _below(self, count: Matrix, shape: Shape) -> Matrix:
        """Uniform values below `count`, where 0 stands for 2**64.

        This is the whole part of `count` times a random fraction of 128 bits. With only 64, the
        values below a vast count would not be equally likely.
        """
        state = self._state._view
        upper, lower = [
            Matrix(record.draw_integers(state.runtime, 0, 2**64, shape, dtypes.uint64, state))
            for _ in range(2)
        ]
        middle = upper * count
        carry = middle + _high_word(lower, count) < middle
        return where(count == 0, upper, _high_word(upper, count) + carry)


def default_rng(seed: Any = None) -> Generator:
    """Make a random generator that draws on the current engine.

    Parameters
    ----------
    seed : optional
        Anything that NumPy's ``default_rng`` takes, such as an integer from 0 up or a sequence
        of them. Without a seed, each generator differs. A ``Generator`` is returned as it is.

    Returns
    -------
    Generator
        It has ``random``, ``standard_normal``, ``uniform``, ``normal`` and ``integers``. Its
        values are not those that NumPy draws from the same seed.

    Examples
    --------
    >>> rng = cl.random.default_rng(42)
    >>> rng.normal(size=(2, 3)).shape
    (2, 3)
    """
    if isinstance(seed, Generator):
        return seed
    # Dask passes its backend's bit generator as the seed. That names the subclass to use, whose
    # draws are Dask's chunks.
    generator: Generator = getattr(seed, "generator_type", Generator)(seed)
    return generator


class _Check:
    """A check of a distribution's parameters. ``is_bad`` is true wherever one is invalid.

    If it is on the host, making the check raises at once. If it is a matrix, ``guard`` records the
    check on the device, so that a failure is raised by a later wait or read.
    """

    def __init__(self, is_bad: Any, message: str) -> None:
        if not isinstance(is_bad, Matrix) and np.any(is_bad):
            raise ArgumentError(message)
        self._is_bad, self._message = is_bad, message

    def guard(self, result: Matrix) -> Matrix:
        """Return ``result``, after recording that it has failed if the check on the device does."""
        if isinstance(self._is_bad, Matrix):
            refuse_where(self._is_bad._view, ArgumentError, self._message, result=result._view)
        return result


def _parameter(value: Any, name: str) -> Any:
    """Return a parameter as a plain matrix, or as a NumPy array if its values are on the host.

    Values that stay on the host can be checked at once.
    """
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic):
        return Matrix(as_matrix(value)._view)
    number = as_number(value)
    if number is not None:
        return np.asarray(float(number))
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" and array.dtype != dtypes.bfloat16:
        raise DTypeError(f"{name} is a real number, an array or a matrix; got {value!r:.60}.")
    return array


def _whole(value: Any, name: str) -> Any:
    """Return a bound as a Python int, or an array or a matrix of integers. 1e6 is accepted."""
    number = as_number(value)
    if number is not None and number % 1 == 0:
        return int(number)
    bound = _parameter(value, name)
    if bound.dtype.kind not in "biu":
        raise DTypeError(f"{name} holds integers; got {bound.dtype}. Round it and convert it.")
    return bound if bound.ndim or isinstance(bound, Matrix) else int(bound)


def _shape(size: Any, *parameters: Any) -> Shape:
    """Return the shape of a draw: ``size`` if given, and else that of the parameters together."""
    common = common_shape(*[getattr(parameter, "shape", ()) for parameter in parameters])
    if size is None:
        return common
    shape = check_shape(size)
    if common_shape(shape, common) != shape:
        raise ShapeError(f"Parameters of the shape {common} do not broadcast to the size {shape}.")
    return shape


def _high_word(x: Matrix, y: Matrix) -> Matrix:
    """The upper 64 bits of the product of two uint64 matrices, from their 32-bit halves."""
    mask = 2**32 - 1
    (x_high, x_low), (y_high, y_low) = (x >> 32, x & mask), (y >> 32, y & mask)
    first = x_high * y_low + (x_low * y_low >> 32)
    second = x_low * y_high + (first & mask)
    return x_high * y_high + (first >> 32) + (second >> 32)
