"""NumPy versions of the functions of complex numbers that NumPy lacks, or computes poorly.

The CPU device runs these. kernels_cu/common/complex_functions.cuh has the same for the GPU.
"""

from typing import Any

import numpy as np


def make_complex(real: Any, imaginary: Any) -> Any:
    """Join two parts. `real + 1j * imaginary` would turn an infinite part into NaN."""
    shape = np.broadcast_shapes(real.shape, imaginary.shape)
    result = np.empty(shape, np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imaginary
    return result


def expm1(z: Any) -> Any:
    """NumPy's formula overflows early for complex numbers, and gives NaN for infinite ones."""
    if z.dtype.kind != "c":
        return np.expm1(z)
    return np.where(np.abs(z.real) < 1, np.expm1(z), np.exp(z) - 1)


def log1p(z: Any) -> Any:
    """NumPy adds 1 to a complex number first, which loses the digits of a small one."""
    if z.dtype.kind != "c":
        return np.log1p(z)
    x, y = z.real, z.imag
    near_zero = make_complex(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x))
    is_small = (np.abs(x) < 0.5) & (np.abs(y) < 0.5)
    return np.where(is_small, near_zero, np.log(make_complex(1 + x, y)))


def divide(a: Any, b: Any) -> Any:
    """NumPy overflows on the way to a complex quotient if a part is huge or the divisor is tiny."""
    if b.dtype.kind != "c":
        return np.divide(a, b)
    info, divisor = np.finfo(b.dtype), _larger_part(b)
    is_huge = np.fmax(_larger_part(a), divisor) > info.max / 8
    scale = np.where(divisor < info.tiny, 1 / info.eps, np.where(is_huge, 0.125, 1))
    scale = np.where(divisor == 0, 1, scale)
    return np.divide(_scaled(a, scale), _scaled(b, scale))


def sign(z: Any) -> Any:
    """NumPy divides a complex number by its magnitude, which may overflow."""
    if z.dtype.kind != "c":
        return np.sign(z)
    return np.sign(_scaled(z, np.where(_larger_part(z) > 2, 0.5, 1)))


def _larger_part(z: Any) -> Any:
    return np.fmax(np.abs(z.real), np.abs(z.imag))


def _scaled(z: Any, factor: Any) -> Any:
    factor = factor.astype(z.real.dtype)
    return make_complex(z.real * factor, z.imag * factor)
