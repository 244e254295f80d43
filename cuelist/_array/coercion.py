"""Converts arguments to matrices, for the public functions that are composed of other ones."""

from numbers import Real
from typing import Any

from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import as_operands, as_views
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.elementwise.record import as_type, escapes_half, full
from cuelist.ops.promotion import Number, NumPyInteger, check_real, result_type


def as_matrix(value: Any) -> Matrix:
    return value if isinstance(value, Matrix) else asarray(value)


def as_real_matrix(name: str, value: Any) -> Matrix:
    """Converts to a matrix for the function `name`, which refuses complex numbers."""
    x = as_matrix(value)
    check_real(name, x.dtype)
    return x


def as_matrices(*values: Any) -> list[Matrix]:
    """Converts each value to a matrix, on the engine of the first matrix among them."""
    return list(map(Matrix, as_views(*values)))


def promoted(*values: Any) -> list[Matrix]:
    """Converts the values to matrices of the one type that arithmetic on all of them would have."""
    operands = as_operands(*values)
    views = [operand for operand in operands if isinstance(operand, View)]
    numbers = [operand for operand in operands if not isinstance(operand, View)]
    runtime, types = views[0].runtime, [view.layout.dtype for view in views]
    dtype = result_type(types, map(type, numbers), runtime.default_float)
    if dtype == dtypes.float16 and any(map(escapes_half, numbers)):
        dtype = dtypes.float32
    return [
        Matrix(as_type(x, dtype) if isinstance(x, View) else full(runtime, (), x, dtype))
        for x in operands
    ]


def comparable(x: Any, y: Any) -> list[Matrix]:
    """Converts two values to matrices that compare as `x < y` would. Their types may differ.

    A Python number keeps its exact value, unless it is a float that meets a matrix of floats.
    """
    operands = as_operands(x, y, is_compared=True)
    given = [Matrix(value) if isinstance(value, View) else value for value in operands]
    matrix = next(value for value in given if isinstance(value, Matrix))
    if matrix.dtype in dtypes.INEXACT and not {float, complex}.isdisjoint(map(type, given)):
        return promoted(*given)
    return [
        value
        if isinstance(value, Matrix)
        else asarray(value, _exact_type(value), engine=matrix.engine)
        for value in given
    ]


def in_floats(value: Any) -> Matrix:
    """Converts to a matrix of floats or complex numbers. Others get the default float."""
    x = as_matrix(value)
    return x if x.dtype in dtypes.INEXACT else x.astype(x.engine.default_float)


def widened(x: Matrix) -> Matrix:
    """Converts 16-bit floats to float32, so that work of several steps rounds only at its end."""
    return x.astype(dtypes.arithmetic_type(x.dtype), copy=False)


def unrounded(x: Matrix) -> Matrix:
    """Converts to floats that are wide enough for work that subtracts close values.

    Integers of 32 bits or more become float64, since float32 would round the large ones.
    """
    is_large = x.dtype in dtypes.INTEGERS and x.itemsize > 2
    return x.astype(dtypes.float64) if is_large else widened(in_floats(x))


def is_under_gradient(x: Any) -> bool:
    """Whether `x` is a matrix, and this thread is taking a gradient on its engine."""
    if not isinstance(x, Matrix) or not x._view.runtime.scopes:
        return False
    return x._view.runtime.scope.derivative_order > 0


def one_of(**names: Any) -> Any:
    """Returns whichever of several synonymous arguments was given, or None.

    NumPy and the array API standard name some arguments differently, and we take both names.
    """
    given = [value for value in names.values() if value is not None]
    if len(given) > 1:
        raise ArgumentError(f"{' and '.join(names)} mean the same. Pass only one.")
    return given[0] if given else None


def real_number(value: Any, name: str) -> float:
    if type(value) not in (float, int) and not isinstance(value, Real):
        raise ArgumentError(f"{name} is a real number; got {value!r:.60}.")
    try:
        return float(value)
    except OverflowError:
        raise ArgumentError(f"{name} is too large for a float.") from None


def _exact_type(number: Number | NumPyInteger) -> DType:
    if isinstance(number, complex):
        return dtypes.complex128
    if isinstance(number, float) or not -(2**63) <= number < 2**64:
        return dtypes.float64
    return dtypes.int64 if number < 2**63 else dtypes.uint64
