"""Writes the gradient of max pooling as element-wise work, which fuses with what follows it.

Along one axis, cut the input into cells as long as the stride. The windows that touch cell q are
then q + d, for the same few shifts d in every cell. An element takes the gradient of each of those
windows whose index names it. With windows of 3, a stride of 2 and a padding of 1:

    cell 0      cell 1      cell 2
    [x0  x1]    [x2  x3]    [x4  x5]      window 1 covers x1 to x3, so the shifts are 0 and 1
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from torch.nn.functional import pad

from cuelist._torch.table import DECOMPOSITIONS
from cuelist._torch.values import is_symbolic, widened_tensor
from cuelist.engine.layout import ceil_div

MAX_SHIFTS = 9  # each adds two reads for every element, so larger windows stay in PyTorch
NO_ELEMENT = -1


def _max_pool_backward(
    gradient: Any,
    x: Any,
    window: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
    indices: Any,
) -> Any:
    """Returns the input's gradient, or NotImplemented to leave the operator in PyTorch.

    The work has the axes (row of cells, row in the cell, column of cells, column in the cell).
    """
    if is_symbolic(x.shape) or not x.is_floating_point() or not x.is_contiguous():
        return NotImplemented
    height, width = x.shape[-2:]
    strides = _pair(stride or window)
    shifts = list(map(_shifts, _pair(window), strides, _pair(padding), _pair(dilation)))
    if len(shifts[0]) * len(shifts[1]) > MAX_SHIFTS:
        return NotImplemented
    rows, columns = map(ceil_div, (height, width), strides)
    margins = []  # as `pad` takes them, from the last axis backwards
    for axis, cells in ((-1, columns), (-2, rows)):
        margins += [-shifts[axis][0], cells + shifts[axis][-1] - gradient.shape[axis]]
    indices = pad(indices, margins, value=NO_ELEMENT)
    gradient = widened_tensor(pad(gradient, margins))
    row = torch.arange(rows * strides[0], device=x.device).view(rows, -1, 1, 1)
    column = torch.arange(columns * strides[1], device=x.device).view(columns, -1)
    place, total = row * width + column, None
    for top, left in product(*[range(len(each)) for each in shifts]):
        cut = ..., slice(top, top + rows), None, slice(left, left + columns), None
        term = torch.where(indices[cut] == place, gradient[cut], 0)
        total = term if total is None else total + term
    assert total is not None
    whole = total.flatten(-4, -3).flatten(-2)
    return whole[..., :height, :width].to(x.dtype).contiguous()


def _shifts(window: int, stride: int, padding: int, dilation: int) -> range:
    """Returns each d for which window q + d can overlap cell q."""
    reach = (window - 1) * dilation
    return range(ceil_div(padding - reach, stride), (padding + stride - 1) // stride + 1)


def _pair(sizes: Sequence[int]) -> list[int]:
    return [sizes[0], sizes[-1]]


DECOMPOSITIONS[torch.ops.aten.max_pool2d_with_indices_backward.default] = _max_pool_backward
