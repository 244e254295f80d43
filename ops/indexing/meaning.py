"""Finds the last write of each repeated index in NumPy."""

import numpy as np

from cuelist.engine.dtypes import Array


def last_writes(indices: Array, extent: int) -> Array:
    rows = indices.astype(np.int64)
    rows = np.where((-extent <= rows) & (rows < 0), rows + extent, rows)
    is_last = np.zeros(len(rows), bool)
    is_last[len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]] = True
    return is_last & (rows >= 0) & (rows < extent)
