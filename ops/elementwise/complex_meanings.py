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
