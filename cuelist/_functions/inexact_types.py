"""Chooses the float or complex type in which a numerical method computes."""

from typing import Any

from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.working_types import with_result_type
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType


def fits_float32(x: Matrix) -> bool:
    """Return whether float32 holds every value of the type of `x` exactly."""
    return x.dtype == dtypes.float32 or x.itemsize <= 2


def in_inexact_type(*values: Any) -> tuple[list[Matrix], DType]:
    """Return the operands in one float or complex type to compute in, and the result's type.

    Integers give the default float. Wide ones are computed in double precision, since float32 would
    round them before they are subtracted.
    """
    matrices, dtype = with_result_type(*values)
    if dtype not in dtypes.INEXACT:
        dtype = matrices[0].engine.default_float
    has_wide_integers = any(x.dtype in dtypes.INTEGERS and not fits_float32(x) for x in matrices)
    working = dtypes.widest_type(dtype) if has_wide_integers else dtypes.arithmetic_type(dtype)
    return [x.astype(working, copy=False) for x in matrices], dtype


def in_double_precision(value: Any, beside: Matrix) -> Matrix:
    """Convert to float64 or complex128, on the engine of `beside`.

    Python floats keep all their digits, even if the default float is float32.
    """
    dtype = dtypes.complex128 if _holds_complex(value) else dtypes.float64
    return asarray(value, dtype, engine=beside.engine)


def _holds_complex(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_complex, value))
    # The name also serves for the types of other libraries' arrays.
    return isinstance(value, complex) or "complex" in str(getattr(value, "dtype", ""))
