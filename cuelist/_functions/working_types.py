"""The type that a function computes in, and the type that it rounds its result to."""

from typing import Any

from cuelist._array.coercion import as_matrices
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.ops.promotion import result_type


def with_result_type(*values: Any) -> tuple[list[Matrix], DType]:
    """Return the operands, each in its own type, and the type of a result made from them.

    NumPy's functions turn a number into an array first, so a Python int counts as an int64. A float
    keeps the type of a float matrix, as it does in arithmetic.
    """
    matrices = as_matrices(*values)
    types, numbers = [], []
    for value, matrix in zip(values, matrices, strict=True):
        if type(value) is not Matrix and (kind := type(as_number(value))) in (float, complex):
            numbers.append(kind)
        else:
            types.append(matrix.dtype)
    return matrices, result_type(types, numbers, matrices[0]._view.runtime.default_float)


def in_working_type(*values: Any, rounds_once: bool = False) -> tuple[list[Matrix], DType]:
    """Return the operands in one type to compute in, and the type of the result.

    The two differ if the result has 16 bits: then the work is done in float32, so that only the
    result is rounded. Work that `rounds_once` anyway, such as one matrix product, keeps 16-bit
    operands as they are if all have that type.
    """
    matrices, dtype = with_result_type(*values)
    if rounds_once and {matrix.dtype for matrix in matrices} == {dtype}:
        return matrices, dtype
    working = dtypes.arithmetic_type(dtype)
    return [matrix.astype(working, copy=False) for matrix in matrices], dtype


def float64_if_default(x: Matrix, otherwise: DType) -> DType:
    """Return the type for a result that NumPy always gives in float64.

    That is float64 if the engine of ``x`` has it as its default float, and else ``otherwise``.
    """
    if x.engine.default_float != dtypes.float64:
        return otherwise
    return dtypes.complex128 if otherwise in dtypes.COMPLEXES else dtypes.float64
