"""Reads and writes through indices, in NumPy."""

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import bad_device_index
from cuelist.engine.ir.launch import Frame


def gather(table: Array, index: Array, frame: Frame) -> Array:
    """`index` picks along the table's first axis, and broadcasts over the others."""
    index, is_valid = _checked(index, len(table), frame)
    if not is_valid.any():
        return np.zeros((), table.dtype)
    if index.size == 1:
        return np.array(table[index.item()])
    values: Array = np.take_along_axis(table, index[None], 0)[0]
    return values if is_valid.all() else np.where(is_valid, values, table.dtype.type(0))


def scatter(
    table: Array, frame: Frame, index: Array, values: Array, is_last_write: Array | None = None
) -> None:
    index, is_valid = _checked(index, len(table), frame)
    if is_last_write is None:
        if is_valid.all():
            table[index.item()] = values
        return
    shape = table.shape[1:]
    chosen = np.nonzero(np.broadcast_to(is_valid & is_last_write, shape))
    rows, values = (np.broadcast_to(array, shape)[chosen] for array in (index, values))
    table[(rows, *chosen)] = values


def last_writes(indices: Array, extent: int) -> Array:
    rows = indices.astype(np.int64)
    rows = np.where((-extent <= rows) & (rows < 0), rows + extent, rows)
    is_last = np.zeros(len(rows), bool)
    is_last[len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]] = True
    return is_last


def _checked(index: Array, extent: int, frame: Frame) -> tuple[Array, Array]:
    """The index with 0 in place of each bad entry, and where it was good."""
    index = index.astype(np.int64)
    is_valid = np.asarray((-extent <= index) & (index < extent))
    if not is_valid.all():
        frame.fail(bad_device_index(int(np.asarray(index)[~is_valid][0]), extent))
    return np.where(is_valid, index, 0), is_valid
