"""What the functions of `linalg` share: checks of shapes, and the types that they work in."""

from collections.abc import Iterable

from cuelist._array.matrix import Matrix
from cuelist._functions.create import empty, eye
from cuelist._functions.views import broadcast_to, row_major
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import LinAlgError, ShapeError
from cuelist.engine.runtime.runtime import View


class MatrixShapeError(ShapeError, LinAlgError):
    """NumPy raises a LinAlgError for a matrix that is not square."""


def two_axes(x: Matrix) -> Matrix:
    if x.ndim < 2:
        raise MatrixShapeError(f"This needs matrices in the last two axes; the shape is {x.shape}.")
    return x


def square(x: Matrix) -> Matrix:
    if two_axes(x).shape[-1] != x.shape[-2]:
        raise MatrixShapeError(f"This needs square matrices; the shape is {x.shape}.")
    return x


def identity_like(x: Matrix, rows: int, columns: int | None = None) -> Matrix:
    """An identity for each matrix of `x`, as a read-only view."""
    one = eye(rows, columns, x.dtype, engine=x.engine)
    return broadcast_to(one, x.shape[:-2] + one.shape)


def no_values(x: Matrix, dtype: DType | None = None) -> Matrix:
    """The eigenvalues, singular values or pivots of an empty `x`."""
    return empty((*x.shape[:-2], min(x.shape[-2:])), dtype or x.dtype, engine=x.engine)


def as_results(views: Iterable[View], dtype: DType) -> list[Matrix]:
    """Contiguous matrices, rounded to `dtype` if the work was done in a wider type."""
    return [row_major(Matrix(view).astype(dtype, copy=False)) for view in views]
