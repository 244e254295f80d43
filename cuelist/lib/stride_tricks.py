"""Views whose elements overlap in memory."""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix
from cuelist._array.missing_names import missing_name
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.layout import replaced
from cuelist.ops.checks import check_axis, check_rank, check_shape, check_view_size, flag, integers

__all__ = ["sliding_window_view"]


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, writeable: bool = False
) -> Matrix:
    """Return every position of a window that slides over a matrix, without copying it.

    Parameters
    ----------
    x : array_like
        The matrix.
    window_shape : int or tuple of int
        The size of the window along each axis that it slides on.
    axis : int or tuple of int, optional
        The axis for each of those sizes. The default is all the axes of ``x``.
    writeable
        Must be False. Windows overlap, so parallel writes to them would race.

    Returns
    -------
    Matrix
        A read-only view. Its first axes are those of ``x``, shortened to the positions where the
        window fits. The window's own axes follow.

    Examples
    --------
    >>> windows = cl.lib.stride_tricks.sliding_window_view(cl.arange(4), 3)
    >>> windows.tolist(), windows.sum(axis=-1).tolist()
    ([[0, 1, 2], [1, 2, 3]], [3, 6])
    """
    if flag(writeable, "writeable"):
        raise ArgumentError("Windows overlap, so writeable must be False. Write to slices of x.")
    x, sizes = as_matrix(x), check_shape(window_shape)
    axes = range(x.ndim) if axis is None else integers(axis, "axis")
    if len(axes) != len(sizes):
        raise ShapeError(f"window_shape needs a size for each of {len(axes)} axes; got {sizes}.")
    layout = x._view.layout
    for size, given in zip(sizes, axes, strict=True):
        number = check_axis(given, x.ndim)
        if (positions := layout.shape[number] - size + 1) < 1:
            raise ShapeError(f"A window of shape {sizes} does not fit in the shape {x.shape}.")
        layout = layout._replace(shape=replaced(layout.shape, number, positions))
        layout = layout.insert_axis(len(layout.shape), size, layout.strides[number])
    check_view_size(check_rank(layout.shape))
    return Matrix(x._view.with_layout(layout, writable=False))


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> NoReturn:
        raise missing_name(__name__, name, np.lib.stride_tricks)
