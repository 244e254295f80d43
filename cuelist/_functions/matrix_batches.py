"""What the functions of `linalg` share: checks of shapes, and the types that they work in."""

from collections.abc import Iterable

from cuelist._array.matrix import Matrix
from cuelist._functions.create import empty, eye
from cuelist._functions.views import broadcast_to, row_major
from cuelist.engine.dtypes import HALF_FLOATS, DType, real_type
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
    """The eigenvalues, singular values or pivots of an empty `x`. By default they are real."""
    return empty((*x.shape[:-2], min(x.shape[-2:])), dtype or real_type(x.dtype), engine=x.engine)


def as_results(views: Iterable[View], dtype: DType) -> list[Matrix]:
    """Contiguous matrices, rounded to `dtype` if the work was done in a wider type.

    Only a 16-bit `dtype` is ever widened, and a complex result has no such type to go back to.
    """
    results = [Matrix(view) for view in views]
    if dtype in HALF_FLOATS:
        results = [x if x.dtype.kind == "c" else x.astype(dtype) for x in results]
    return [row_major(x) for x in results]
