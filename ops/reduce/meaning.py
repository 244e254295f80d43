"""Reductions in NumPy."""

from typing import Any

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array


def reduce(kind: str, values: Array, is_reduced: tuple[bool, ...]) -> Any:
    axes = tuple([axis for axis, reduced in enumerate(is_reduced) if reduced])
    values = values.astype(dtypes.arithmetic_type(values.dtype), copy=False)
    if kind in ("sum", "mean"):
        # NumPy adds rows one after another, which in float32 would lose more than the GPU does.
        wide = np.float64 if kind == "mean" or values.dtype.kind == "f" else np.int64
        return getattr(np, kind)(values, axes, wide)
    if kind in ("max", "min"):
        return getattr(np, kind)(values, axes)
    if not axes:
        return np.zeros(values.shape, np.int64)
    return getattr(np, kind)(values, axes[0] if len(axes) == 1 else None)
