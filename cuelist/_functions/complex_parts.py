"""Types and parts, for functions that take real and complex operands alike."""

from typing import Any

from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.composites import conj
from cuelist._functions.create import empty
from cuelist._functions.working_types import with_result_type
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DTypeError


def is_complex(x: Matrix) -> bool:
    return x.dtype.kind == "c"


def is_inexact(x: Matrix) -> bool:
    """Return whether `x` holds real or complex floats, and so can hold NaN."""
    return x.dtype in dtypes.FLOATS or is_complex(x)


def require_real(name: str, *matrices: Matrix) -> None:
    if any(map(is_complex, matrices)):
        raise DTypeError(f"{name} takes real numbers. Pass the .real or the abs of complex ones.")


def conjugated(x: Matrix) -> Matrix:
    """Return the complex conjugate. Unlike `conj`, it does not copy a real matrix."""
    return conj(x) if is_complex(x) else x


def squared_magnitude(x: Matrix) -> Matrix:
    return x.real * x.real + x.imag * x.imag if is_complex(x) else x * x


def from_parts(real: Matrix, imag: Matrix) -> Matrix:
    """Join two parts of one shape and type. `real + 1j * imag` would turn an Inf into NaN."""
    dtype = dtypes.complex128 if real.dtype == dtypes.float64 else dtypes.complex64
    result = empty(real.shape, dtype, engine=real.engine)
    result.real[...], result.imag[...] = real, imag
    return result


def in_inexact_type(*values: Any) -> tuple[list[Matrix], DType]:
    """Return the operands in one real or complex float type to compute in, and the result's type.

    Integers give the default float. Wide ones are computed in float64, since float32 would round
    them before they are subtracted.
    """
    matrices, dtype = with_result_type(*values)
    if dtype.kind in "biu":
        dtype = matrices[0].engine.default_float
    working = dtypes.arithmetic_type(dtype)
    if any(x.dtype in dtypes.INTEGERS and x.itemsize > 2 for x in matrices):
        working = dtypes.complex128 if dtype.kind == "c" else dtypes.float64
    return [x.astype(working, copy=False) for x in matrices], dtype


def in_double_precision(value: Any, beside: Matrix) -> Matrix:
    """Convert to float64 or complex128, on the engine of `beside`.

    Python floats keep all their digits, even if the default float is float32.
    """
    holds_complex = is_complex(value) if isinstance(value, Matrix) else _holds_complex(value)
    return asarray(
        value, dtypes.complex128 if holds_complex else dtypes.float64, engine=beside.engine
    )


def _holds_complex(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_complex, value))
    return isinstance(value, complex) or "complex" in str(getattr(value, "dtype", ""))
