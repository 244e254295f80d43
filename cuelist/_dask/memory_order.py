"""NumPy's `order`: how the axes of a chunk lie in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

import cuelist as cl
from cuelist.ops.checks import check_choice


def outermost_first(x: cl.Matrix, order: Any, rank: int) -> list[int]:
    """Returns the order in memory that NumPy gives the axes of a result that is made from `x`.

    The result has `rank` axes. The one with the largest stride comes first.
    """
    order, axes, strides = _letter(order), list(range(rank)), x._view.layout.strides
    if order == "F" or (order == "A" and has_order(x, "F") and not has_order(x, "C")):
        return axes[::-1]
    if order == "K" and rank == x.ndim and all(strides) and not has_order(x, "C"):
        return sorted(axes, key=lambda axis: -abs(strides[axis]))
    return axes


def has_order(x: cl.Matrix, order: Any) -> bool:
    by_rows, by_columns = x._view.layout.is_contiguous, x.T._view.layout.is_contiguous
    return {"C": by_rows, "F": by_columns, "A": by_rows or by_columns, "K": True}[_letter(order)]


def reordered(x: Any, axes: list[int], copy: Callable[[Any], Any]) -> Any:
    """Copies `x` so that its axes lie in memory in the order `axes`. `copy` copies row-major."""
    if axes == sorted(axes):
        return copy(x)
    return copy(x.transpose(axes)).transpose(np.argsort(axes).tolist())


def copy_in_order(x: cl.Matrix, order: Any = "C", dtype: Any = None) -> Any:
    dtype = x.dtype if dtype is None else dtype
    return reordered(x, outermost_first(x, order, x.ndim), lambda moved: moved.astype(dtype))


def _letter(order: Any) -> str:
    letter = "K" if order is None else order.upper() if isinstance(order, str) else order
    return check_choice(letter, "order", "C", "F", "A", "K")
