"""What users pass, as matrices, for the functions that are written in terms of others."""

from numbers import Real
from typing import Any

from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import as_operands, as_views
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.elementwise.record import as_type, full
from cuelist.ops.promotion import result_type


def as_matrix(value: Any) -> Matrix:
    return value if isinstance(value, Matrix) else asarray(value)


def as_matrices(*values: Any) -> list[Matrix]:
    """On the engine of the matrices among them."""
    return list(map(Matrix, as_views(*values)))


def promoted(*values: Any) -> list[Matrix]:
    """In the type that they would have in arithmetic together."""
    operands = as_operands(*values)
    views = [operand for operand in operands if isinstance(operand, View)]
    numbers = [type(operand) for operand in operands if not isinstance(operand, View)]
    runtime = views[0].runtime
    dtype = result_type([view.layout.dtype for view in views], numbers, runtime.default_float)
    return [
        Matrix(as_type(x, dtype) if isinstance(x, View) else full(runtime, (), x, dtype))
        for x in operands
    ]


def in_floats(value: Any) -> Matrix:
    """Integers and bools become the default float."""
    x = as_matrix(value)
    return x if x.dtype in dtypes.FLOATS else x.astype(x.engine.default_float)


def widened(x: Matrix) -> Matrix:
    """For work of several steps, which should round to 16 bits only at its end."""
    return x.astype(dtypes.arithmetic_type(x.dtype), copy=False)


def real_number(value: Any, name: str) -> float:
    if not isinstance(value, Real):
        raise ArgumentError(f"{name} is a number; got {value!r:.60}.")
    try:
        return float(value)
    except OverflowError:
        raise ArgumentError(f"{name} is too large for a float.") from None
