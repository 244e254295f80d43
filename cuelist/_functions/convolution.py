"""Convolution and correlation of vectors.

Each result is as accurate as a sum of its own terms, which is how NumPy computes it. On a GPU, long
operands take a matrix product or Fourier transforms. Those give only a draft, because they would
spread one NaN far, and a transform would also drown the tails of a distribution. The direct kernel
then computes again what the draft cannot be trusted for.
"""

from math import isqrt
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._functions.complex_numbers import from_parts
from cuelist._functions.create import full
from cuelist._functions.joining import concat
from cuelist._functions.products import matmul_nt
from cuelist._functions.views import broadcast_to, with_rank
from cuelist._functions.working_types import with_result_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ShapeError
from cuelist.engine.layout import Layout, ceil_div, round_up
from cuelist.ops.checks import check_choice
from cuelist.ops.reduce.correlation import correlate as correlate_directly
from cuelist.ops.reduce.correlation import correlate_by_fourier, correlate_by_reduction

# On a GPU, the direct kernel takes all work with fewer taps than this.
MANY_TAPS = 512
# With fewer results than this, it would leave most of the GPU idle.
FEW_RESULTS = 4096
# A matrix product pays for its extra launches from this many multiply-adds.
LEAST_PRODUCT_WORK = 2**30
# Fourier transforms are quicker than that product from this many taps and multiply-adds.
LEAST_FOURIER_TAPS, LEAST_FOURIER_WORK = 2048, 2**34
# The rows of the Toeplitz matrix, and the most columns in one product, which bounds its copy.
LEAST_BAND_ROWS, MOST_BAND_ROWS, MOST_BAND_COLUMNS = 128, 1024, 16384


def convolve(a: Any, v: Any, mode: str = "full") -> Matrix:
    """Return the convolution of two vectors: at ``n``, the sum of ``a[m] * v[n - m]``.

    Parameters
    ----------
    a, v : array_like
        The vectors, in either order. Neither may be empty.
    mode : {"full", "same", "valid"}
        With "full", there is a result wherever the two overlap. "same" keeps the middle of that,
        with the length of the longer vector. "valid" keeps those where they overlap wholly.

    Returns
    -------
    Matrix
        A vector, in the common type of the operands.

    Notes
    -----
    As in NumPy, a NaN or a huge value affects only the sums that it is part of. The engine's
    ``precision`` does not lower the accuracy. On a GPU with cuFFT, long vectors of floats take
    Fourier transforms wherever those are about as accurate as direct sums. Elsewhere, as in a quiet
    stretch next to a loud one, the time grows with the product of the two lengths.

    Examples
    --------
    >>> cl.convolve([1, 2, 3], [1, 10]).tolist()
    [1, 12, 23, 30]
    >>> cl.convolve([1, 2, 3], [1, 10], "valid").tolist()
    [12, 23]
    """
    (x, y), dtype = with_result_type(a, v)
    x, y = _vectors("convolve", with_rank(x, 1), with_rank(y, 1))
    signal, taps = (y, x) if len(y) > len(x) else (x, y)
    return _sliding_sums(signal, taps[::-1], mode, len(taps) // 2, dtype)


def correlate(a: Any, v: Any, mode: str = "valid") -> Matrix:
    """Return the cross-correlation of two vectors: at ``k``, the sum of ``a[n + k] * conj(v[n])``.

    Parameters
    ----------
    a, v : array_like
        The vectors. Neither may be empty.
    mode : {"valid", "same", "full"}
        Which results to keep, as in ``convolve``. The default differs from that function's.

    Returns
    -------
    Matrix
        A vector, in the common type of the operands.

    Examples
    --------
    >>> cl.correlate([1, 2, 3], [1, 10]).tolist()
    [21, 32]
    """
    (x, y), dtype = with_result_type(a, v)
    x, y = _vectors("correlate", x, y.conj())
    if len(y) > len(x):  # then `a` slides along `v`, from its far end
        return _sliding_sums(y[::-1], x[::-1], mode, (len(x) - 1) // 2, dtype)
    return _sliding_sums(x, y, mode, len(y) // 2, dtype)


def _vectors(name: str, x: Matrix, y: Matrix) -> tuple[Matrix, Matrix]:
    if x.ndim != 1 or y.ndim != 1 or not x.size or not y.size:
        raise ShapeError(f"{name} takes two vectors that are not empty; got {x.shape}, {y.shape}.")
    return x, y


def _sliding_sums(
    signal: Matrix, taps: Matrix, mode: str, centre: int, dtype: dtypes.DType
) -> Matrix:
    """Return the dot products of `taps` with the windows of `signal` that `mode` asks for.

    In the mode "same", tap number `centre` lies over the signal's element at the result's index.
    """
    length, overhang = len(signal), len(taps) - 1
    start, count = {
        "full": (-overhang, length + overhang),
        "same": (-centre, length),
        "valid": (0, length - overhang),
    }[check_choice(mode, "mode", "full", "same", "valid")]
    working = dtypes.register_type(dtype)
    x, y = signal.astype(working, copy=False), taps.astype(working, copy=False)
    if x.dtype not in dtypes.COMPLEXES:
        return _real_sums(x, y, start, count).astype(dtype, copy=False)
    real = _real_sums(x.real, y.real, start, count) - _real_sums(x.imag, y.imag, start, count)
    imag = _real_sums(x.real, y.imag, start, count) + _real_sums(x.imag, y.real, start, count)
    return from_parts(real, imag)


def _real_sums(signal: Matrix, taps: Matrix, start: int, count: int) -> Matrix:
    """Choose the quickest way to compute `count` windows, of which the first begins at `start`."""
    draft = None
    if len(taps) >= MANY_TAPS and not signal._view.runtime.device.target.is_cpu:
        if count < FEW_RESULTS and start == 0:
            return Matrix(correlate_by_reduction(signal._view, taps._view))
        work = count * len(taps)
        if signal.dtype in dtypes.FLOATS and work >= LEAST_PRODUCT_WORK:
            suits_fourier = (
                min(len(taps), count) >= LEAST_FOURIER_TAPS and work >= LEAST_FOURIER_WORK
            )
            if suits_fourier and (
                sums := correlate_by_fourier(signal._view, taps._view, start, count)
            ):
                return Matrix(sums)
            draft = _as_matrix_product(signal, taps, start, count)._view
    return Matrix(correlate_directly(signal._view, taps._view, start, count, draft))


def _as_matrix_product(signal: Matrix, taps: Matrix, start: int, count: int) -> Matrix:
    """Compute the windows on tensor cores. A result that is not finite may be wrong.

    A run of neighbouring results is a stretch of the signal times a banded Toeplitz matrix, whose
    rows are the taps, each shifted by one more. For the taps (u, v) and runs of 2:

        [[y0, y1],   =   [[x0, x1, x2],   @   [[u, v, 0],
         [y2, y3]]        [x2, x3, x4]]        [0, u, v]].T

    Both matrices are overlapping views of padded vectors.
    """
    # A longer run makes the product quicker for its size, but adds zeros, which are wasted work.
    longest = MOST_BAND_ROWS if signal.dtype == dtypes.float32 else LEAST_BAND_ROWS
    run = round_up(min(len(taps) // 8, isqrt(count), longest), LEAST_BAND_ROWS)
    runs, width = ceil_div(count, run), round_up(len(taps) + run - 1, LEAST_BAND_ROWS)
    padded_signal = _among_zeros(signal, -start, (runs - 1) * run + width)
    padded_taps = _among_zeros(taps, run - 1, run - 1 + width)
    stretches = _overlapping_rows(padded_signal, (runs, width), run)
    band = _overlapping_rows(padded_taps, (run, width), 1)[::-1]
    step = round_up(ceil_div(width, ceil_div(width, MOST_BAND_COLUMNS)), LEAST_BAND_ROWS)
    total = matmul_nt(stretches[:, :step], band[:, :step], precision="fp32")
    for first in range(step, width, step):
        columns = slice(first, first + step)
        total += matmul_nt(stretches[:, columns], band[:, columns], precision="fp32")
    return total.reshape(-1)[:count]


def _among_zeros(x: Matrix, before: int, length: int) -> Matrix:
    """Return a contiguous vector of this length, which is `x` with zeros before and after it."""
    zero = full((), 0, x.dtype, engine=x.engine)
    return concat([broadcast_to(zero, before), x, broadcast_to(zero, length - before - len(x))])


def _overlapping_rows(x: Matrix, shape: tuple[int, int], distance: int) -> Matrix:
    """View a contiguous vector as rows whose starts are `distance` apart."""
    layout = Layout(x.dtype, shape, (distance, 1), x._view.layout.offset)
    return Matrix(x._view.with_layout(layout, writable=False))
