"""The array API standard's namespace: `cuelist`, but where the standard differs from NumPy."""

import builtins
from typing import Any

import cuelist as cl
from cuelist import *  # noqa: F403
from cuelist import __array_api_version__, __array_namespace_info__  # noqa: F401
from cuelist._array.coercion import as_matrix

__all__ = cl.__all__


def clip(x: Any, /, min: Any = None, max: Any = None) -> cl.Matrix:  # type: ignore[no-redef]
    """As `cl.clip`, but always in the type of `x`."""
    return cl.clip(x := as_matrix(x), min, max).astype(x.dtype, copy=False)


def from_dlpack(  # type: ignore[no-redef]
    source: Any, /, *, device: Any = None, copy: builtins.bool | None = None
) -> cl.Matrix:
    """As `cl.from_dlpack`, but with `copy=None` it copies what it cannot share."""
    try:
        return cl.from_dlpack(source, device=device, copy=copy)
    except cl.ArgumentError:
        if copy is not None:
            raise
    return cl.from_dlpack(source, device=device, copy=True)
