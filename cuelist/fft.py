"""Discrete Fourier transforms of any length, with the names and the conventions of ``numpy.fft``.

They are recorded like any other operation, so they work in captures, ``jit`` functions and loops.
On a GPU they call cuFFT, which comes with ``pip install "cuelist[fft]"``.

The forward transform of ``n`` points is ``sum(a[m] * exp(-2j * pi * m * k / n))``, and the inverse
has the opposite sign. ``norm`` names the direction that is also divided by ``n``: ``"backward"``,
the default, or ``"forward"``. With ``"ortho"`` both are divided by ``sqrt(n)``.

A transform keeps the precision of its operand. 16-bit floats are transformed as float32, and
integers as the engine's default float. The operand is never changed.

Examples
--------
>>> signal = cl.cos(2 * cl.pi * 3 * cl.arange(16) / 16)
>>> cl.argmax(abs(cl.fft.rfft(signal))).item()
3
"""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from cuelist._array.coercion import as_matrix, real_number
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.missing_names import missing_name
from cuelist._array.operands import as_number, engine_for
from cuelist._functions.arrange import roll
from cuelist._functions.create import type_or
from cuelist._functions.fourier import along_axes, along_one_axis, hermitian
from cuelist._functions.ranges import arange
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.ops.checks import check_axis, integer, integers
from cuelist.ops.promotion import check_real

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def fft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the discrete Fourier transform along one axis.

    Parameters
    ----------
    a : array_like
        The signals, real or complex.
    n
        The length to which ``a`` is first cropped, or padded with zeros. By default its own.
    axis
        The axis to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex spectra, in the order that `fftfreq` gives.

    Examples
    --------
    >>> cl.fft.fft([1.0, 2.0, 3.0, 4.0]).real.tolist()
    [10.0, -2.0, -2.0, -2.0]
    """
    return along_one_axis(a, n, axis, norm, out, is_inverse=False)


def ifft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the inverse of `fft`.

    Parameters
    ----------
    a : array_like
        The spectra.
    n
        The length to which ``a`` is first cropped, or padded with zeros. By default its own.
    axis
        The axis to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex signals.

    Examples
    --------
    >>> cl.fft.ifft([0, 4, 0, 0]).imag.astype(int).tolist()
    [0, 1, 0, -1]
    """
    return along_one_axis(a, n, axis, norm, out, is_inverse=True)


def rfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the terms of a real signal's spectrum that have no negative frequency.

    The other terms are their conjugates, so this takes half the time and memory of `fft`.

    Parameters
    ----------
    a : array_like
        The real signals.
    n
        The length to which ``a`` is first cropped, or padded with zeros. By default its own.
    axis
        The axis to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        ``n // 2 + 1`` complex terms along the axis, in the order that `rfftfreq` gives.

    Examples
    --------
    >>> abs(cl.fft.rfft([0.0, 1.0, 0.0, -1.0])).round(3).tolist()
    [0.0, 2.0, 0.0]
    """
    return along_one_axis(a, n, axis, norm, out, is_inverse=False, is_real=True)


def irfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the inverse of `rfft`.

    The imaginary part of the first term is ignored, and for an even ``n`` that of the last.

    Parameters
    ----------
    a : array_like
        The half spectra.
    n
        The length of the result. ``a`` is cropped or padded to ``n // 2 + 1`` terms. The default
        is ``2 * (m - 1)`` for ``m`` terms, so an odd length must be given.
    axis
        The axis to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The real signals.

    Examples
    --------
    >>> cl.fft.irfft(cl.fft.rfft([1.0, 2.0, 3.0]), 3).round(3).tolist()
    [1.0, 2.0, 3.0]
    """
    return along_one_axis(a, n, axis, norm, out, is_inverse=True, is_real=True)


def hfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the real spectrum of a signal whose second half mirrors the conjugate of its first.

    Parameters
    ----------
    a : array_like
        The first half of each signal.
    n
        The length of the result. ``a`` is cropped or padded to ``n // 2 + 1`` terms. The default
        is ``2 * (m - 1)`` for ``m`` terms, so an odd length must be given.
    axis
        The axis to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The real spectra.

    Examples
    --------
    >>> cl.fft.hfft([5.0, 1j, 0.0]).round(3).tolist()
    [5.0, 7.0, 5.0, 3.0]
    """
    return hermitian(a, n, axis, norm, out, gives_real=True)


def ihfft(
    a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the inverse of `hfft`.

    Parameters
    ----------
    a : array_like
        The real spectra.
    n
        The length to which ``a`` is first cropped, or padded with zeros. By default its own.
    axis
        The axis to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The first ``n // 2 + 1`` complex elements of each signal.

    Examples
    --------
    >>> abs(cl.fft.ihfft([5.0, 7.0, 5.0, 3.0])).round(3).tolist()
    [5.0, 1.0, 0.0]
    """
    return hermitian(a, n, axis, norm, out, gives_real=False)


def fft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the discrete Fourier transform along two axes.

    Parameters
    ----------
    a : array_like
        The signals, real or complex.
    s : sequence of int, optional
        The length to which each of ``axes`` is first cropped, or padded with zeros. -1 keeps it.
    axes : sequence of int
        The axes to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex spectra.

    Examples
    --------
    >>> cl.fft.fft2(cl.ones((2, 4))).real[0, 0].item()
    8.0
    """
    return along_axes(a, s, axes, norm, out, is_inverse=False)


def ifft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the inverse of `fft2`.

    Parameters
    ----------
    a : array_like
        The spectra.
    s : sequence of int, optional
        The length to which each of ``axes`` is first cropped, or padded with zeros. -1 keeps it.
    axes : sequence of int
        The axes to transform.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex signals.

    Examples
    --------
    >>> cl.fft.ifft2(cl.ones((2, 4))).real[0, 0].item()
    1.0
    """
    return along_axes(a, s, axes, norm, out, is_inverse=True)


def rfft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return half the spectrum of real signals, along two axes.

    Parameters
    ----------
    a : array_like
        The real signals.
    s : sequence of int, optional
        The length to which each of ``axes`` is first cropped, or padded with zeros. -1 keeps it.
    axes : sequence of int
        The axes to transform. The last of them is the halved one.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex spectra, with ``n // 2 + 1`` terms along the halved axis of length ``n``.

    Examples
    --------
    >>> cl.fft.rfft2(cl.ones((2, 4))).shape
    (2, 3)
    """
    return along_axes(a, s, axes, norm, out, is_inverse=False, is_real=True)


def irfft2(
    a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the inverse of `rfft2`.

    It is `ifft` along all the axes but the last, and then `irfft` along that one.

    Parameters
    ----------
    a : array_like
        The half spectra.
    s : sequence of int, optional
        The length of the result along each of ``axes``. The default for the last is
        ``2 * (m - 1)`` for ``m`` terms, so an odd length must be given. -1 keeps a length.
    axes : sequence of int
        The axes to transform. The last of them is the halved one.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The real signals.

    Examples
    --------
    >>> cl.fft.irfft2(cl.ones((2, 3))).shape
    (2, 4)
    """
    return along_axes(a, s, axes, norm, out, is_inverse=True, is_real=True)


def fftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the discrete Fourier transform along any number of axes.

    Parameters
    ----------
    a : array_like
        The signals, real or complex.
    s : sequence of int, optional
        The length to which each of ``axes`` is first cropped, or padded with zeros. -1 keeps it.
    axes : sequence of int, optional
        The axes to transform. By default the last ``len(s)``, or else all.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex spectra.

    Examples
    --------
    >>> cl.fft.fftn(cl.ones((2, 2, 4))).real[0, 0, 0].item()
    16.0
    """
    return along_axes(a, s, axes, norm, out, is_inverse=False)


def ifftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the inverse of `fftn`.

    Parameters
    ----------
    a : array_like
        The spectra.
    s : sequence of int, optional
        The length to which each of ``axes`` is first cropped, or padded with zeros. -1 keeps it.
    axes : sequence of int, optional
        The axes to transform. By default the last ``len(s)``, or else all.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex signals.

    Examples
    --------
    >>> cl.fft.ifftn(cl.ones((2, 2, 4))).real[0, 0, 0].item()
    1.0
    """
    return along_axes(a, s, axes, norm, out, is_inverse=True)


def rfftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return half the spectrum of real signals, along any number of axes.

    Parameters
    ----------
    a : array_like
        The real signals.
    s : sequence of int, optional
        The length to which each of ``axes`` is first cropped, or padded with zeros. -1 keeps it.
    axes : sequence of int, optional
        The axes to transform. By default the last ``len(s)``, or else all.
        The last of them is the halved one.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The complex spectra, with ``n // 2 + 1`` terms along the halved axis of length ``n``.

    Examples
    --------
    >>> cl.fft.rfftn(cl.ones((2, 2, 4))).shape
    (2, 2, 3)
    """
    return along_axes(a, s, axes, norm, out, is_inverse=False, is_real=True)


def irfftn(
    a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Matrix | None = None
) -> Matrix:
    """Return the inverse of `rfftn`.

    It is `ifft` along all the axes but the last, and then `irfft` along that one.

    Parameters
    ----------
    a : array_like
        The half spectra.
    s : sequence of int, optional
        The length of the result along each of ``axes``. The default for the last is
        ``2 * (m - 1)`` for ``m`` terms, so an odd length must be given. -1 keeps a length.
    axes : sequence of int, optional
        The axes to transform. By default the last ``len(s)``, or else all.
        The last of them is the halved one.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is divided by the number of points. See `cuelist.fft`.
    out : Matrix, optional
        A matrix of the result's shape to store it in.

    Returns
    -------
    Matrix
        The real signals.

    Examples
    --------
    >>> cl.fft.irfftn(cl.ones((2, 2, 3))).shape
    (2, 2, 4)
    """
    return along_axes(a, s, axes, norm, out, is_inverse=True, is_real=True)


def fftfreq(
    n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None, engine: Engine | None = None
) -> Matrix:
    """Return the frequency of each term that `fft` gives.

    Parameters
    ----------
    n
        The length of the signal.
    d : float or Matrix
        The distance between its samples. A matrix, such as ``x[1] - x[0]``, is not waited for.
    device : cuelist.Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.
    dtype : dtype, optional
        A float type for the result. The default is the engine's default float, or float64 if ``d``
        is a matrix of that.
    engine
        The engine that holds the result. The default is that of ``d``, or the current one.

    Returns
    -------
    Matrix
        ``n`` frequencies, in cycles for each unit of ``d``: 0, the positive ones, and then the
        negative ones in rising order.

    Examples
    --------
    >>> cl.fft.fftfreq(4, 0.5).tolist()
    [0.0, 0.5, -1.0, -0.5]
    """
    return _frequencies(n, d, engine_for(engine, device), dtype, is_halved=False)


def rfftfreq(
    n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None, engine: Engine | None = None
) -> Matrix:
    """Return the frequency of each term that `rfft` gives.

    Parameters
    ----------
    n
        The length of the signal.
    d : float or Matrix
        The distance between its samples. A matrix, such as ``x[1] - x[0]``, is not waited for.
    device : cuelist.Engine or str, optional
        The array API standard's name for ``engine``. It may also be the name of that engine's
        device, such as ``"cpu"``.
    dtype : dtype, optional
        A float type for the result. The default is the engine's default float, or float64 if ``d``
        is a matrix of that.
    engine
        The engine that holds the result. The default is that of ``d``, or the current one.

    Returns
    -------
    Matrix
        ``n // 2 + 1`` frequencies from 0 up, in cycles for each unit of ``d``.

    Examples
    --------
    >>> cl.fft.rfftfreq(4, 0.5).tolist()
    [0.0, 0.5, 1.0]
    """
    return _frequencies(n, d, engine_for(engine, device), dtype, is_halved=True)


def fftshift(x: Any, axes: Any = None) -> Matrix:
    """Move the term of frequency 0 to the middle, so that the frequencies rise.

    Parameters
    ----------
    x : array_like
        The spectra, in the order of `fft`.
    axes : int or sequence of int, optional
        The axes to shift. By default all.

    Returns
    -------
    Matrix
        A copy, rolled forward by half of each axis.

    Examples
    --------
    >>> cl.fft.fftshift([0, 1, 2, -2, -1]).tolist()
    [-2, -1, 0, 1, 2]
    """
    return _rolled_by_half(as_matrix(x), axes, 1)


def ifftshift(x: Any, axes: Any = None) -> Matrix:
    """Undo `fftshift`. For an even length the two are the same.

    Parameters
    ----------
    x : array_like
        The spectra, with frequency 0 in the middle.
    axes : int or sequence of int, optional
        The axes to shift. By default all.

    Returns
    -------
    Matrix
        A copy, rolled back by half of each axis.

    Examples
    --------
    >>> cl.fft.ifftshift([-2, -1, 0, 1, 2]).tolist()
    [0, 1, 2, -2, -1]
    """
    return _rolled_by_half(as_matrix(x), axes, -1)


def _frequencies(n: Any, d: Any, engine: Engine | None, dtype: Any, *, is_halved: bool) -> Matrix:
    n, is_double = integer(n, "n", 1), False
    if as_number(d) is None:
        if engine is not None or not isinstance(d, Matrix):
            d = asarray(d, engine=engine)
        check_real("d", d.dtype)
        engine, is_double, d = d.engine, d.dtype == dtypes.float64, d.astype(dtypes.float64)
    elif (d := real_number(as_number(d), "d")) == 0:
        raise ArgumentError("d is the distance between samples, so it cannot be 0.")
    if is_halved:
        cycles = arange(n // 2 + 1, engine=engine)
    else:
        cycles = arange(n // 2, n // 2 + n, engine=engine) % n - n // 2
    dtype = type_or(dtype, dtypes.float64 if is_double else cycles.engine.default_float)
    if dtype not in dtypes.FLOATS:
        raise DTypeError(f"Frequencies have a float type; got dtype={dtype.name}.")
    frequencies: Matrix = cycles.astype(dtypes.float64) * (1 / (n * d))
    return frequencies.astype(dtype, copy=False)


def _rolled_by_half(x: Matrix, axes: Any, sign: int) -> Matrix:
    numbers = range(x.ndim) if axes is None else integers(axes, "axes")
    shifts = [sign * (x.shape[check_axis(axis, x.ndim)] // 2) for axis in numbers]
    return roll(x, shifts, tuple(numbers))


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> NoReturn:
        raise missing_name(__name__, name, np.fft)
