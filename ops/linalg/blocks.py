"""Parts of a batch of matrices, and their way into a kernel's parameters.

Every region here has the shape [batch, rows, columns].
"""

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.parameters import Output, Value

ROWS, COLUMNS = 1, 2


def rows_of(matrix: Region, start: int, end: int | None = None) -> Region:
    return _part(matrix, ROWS, start, end)


def columns_of(matrix: Region, start: int, end: int | None = None) -> Region:
    return _part(matrix, COLUMNS, start, end)


def split_columns(matrix: Region, at: int) -> tuple[Region, Region]:
    return columns_of(matrix, 0, at), columns_of(matrix, at)


def split_rows(matrix: Region, at: int) -> tuple[Region, Region]:
    return rows_of(matrix, 0, at), rows_of(matrix, at)


def transposed(matrix: Region) -> Region:
    return Region(matrix.slot, matrix.layout.swap_last_axes())


def reversed_along(matrix: Region, *axes: int) -> Region:
    layout = matrix.layout
    for axis in axes:
        extent = layout.shape[axis]
        layout = layout.narrow(axis, extent - 1, extent, -1)
    return Region(matrix.slot, layout)


def first_half(count: int, multiple: int) -> int:
    """Where to split `count` columns, so that the first part is made of whole `multiple`s."""
    return ceil_div(count, 2 * multiple) * multiple


def pitch(dtype: DType, count: int) -> int:
    """The elements from one row of `count` to the next, in a kernel's shared memory.

    It is an odd number of 16-byte vectors, so that neighbouring rows start in different banks.
    """
    per_vector = 16 // dtype.itemsize
    return (ceil_div(count, per_vector) | 1) * per_vector


def inputs(**matrices: Region) -> dict[str, Value]:
    """The address and the strides of each, as `matrix_of` in linalg/matrix.cuh takes them."""
    return {**matrices, **_strides(matrices)}


def outputs(**matrices: Region) -> dict[str, Value]:
    """Like `inputs`, for matrices that the kernel writes, and may also read."""
    return {**{name: Output(matrix) for name, matrix in matrices.items()}, **_strides(matrices)}


def _strides(matrices: dict[str, Region]) -> dict[str, Value]:
    return {f"{name}_strides": [*matrix.layout.strides] for name, matrix in matrices.items()}


def _part(matrix: Region, axis: int, start: int, end: int | None) -> Region:
    count = (matrix.layout.shape[axis] if end is None else end) - start
    return Region(matrix.slot, matrix.layout.narrow(axis, start, count))
