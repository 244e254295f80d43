"""Converts and checks arguments that hold indices, for the functions that take them.

Indices from the host stay there until they have been checked, so that an error comes at the user's
line and the call can be captured. Indices in a matrix are checked on the device, without a wait.
"""

from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.select import flatnonzero
from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.engine import Engine
from cuelist.engine.errors import Error, OutOfRangeError, ShapeError
from cuelist.ops.indexing.selection import IndexTypeError
from cuelist.ops.refusal import refuse_where

Indices = Matrix | Array


def left_in_place(value: Any, name: str) -> Indices:
    """Return a matrix as it is, and anything else as a NumPy array on the host."""
    if isinstance(value, Matrix):
        return value
    try:
        return np.asarray(value)
    except ValueError:
        raise ShapeError(f"The rows of {name} must have one length; got {value!r:.60}.") from None


def as_indices(value: Any, name: str) -> Indices:
    """Return int64 indices, in a matrix if they came in one and otherwise on the host."""
    indices = left_in_place(value, name)
    if indices.size and indices.dtype.kind not in "iu":
        raise IndexTypeError(f"{name} holds integers of up to 64 bits; got {indices.dtype.name}.")
    if indices.dtype == dtypes.uint64:  # the largest must not wrap around to negative indices
        indices = indices.clip(None, 2**63 - 1)
    if isinstance(indices, Matrix):
        return indices.astype(dtypes.int64, copy=False)
    return np.asarray(indices, dtypes.int64)


def within(
    indices: Indices, low: int, high: int, what: str, kind: type[Error] = OutOfRangeError
) -> Indices:
    """Return the indices, after checking that each is from ``low`` to ``high``, inclusive.

    For a matrix the error comes at the next wait or read. Until then the bad indices are replaced
    by good ones, so that later work does not report a second, misleading error.
    """
    message = f"Index {{}} is out of range for {what}."
    if not isinstance(indices, Matrix):
        if (bad := indices[(indices < low) | (indices > high)]).size:
            raise kind(message.format(bad[0]))
        return indices
    is_bad = (indices < low) | (indices > high)
    safe: Matrix = indices.clip(low, high)
    refuse_where(is_bad._view, kind, message, value=indices.copy()._view, result=safe._view)
    return safe


def on_device(indices: Indices, engine: Engine) -> Matrix:
    return indices if isinstance(indices, Matrix) else asarray(indices, engine=engine)


def true_places(mask: Indices, name: str) -> Indices:
    """Return the indices at which a vector is true. For a matrix, this waits for the device."""
    if mask.ndim != 1:
        raise ShapeError(f"A mask for {name} has one axis; the shape is {mask.shape}.")
    return flatnonzero(mask) if isinstance(mask, Matrix) else np.flatnonzero(mask)
