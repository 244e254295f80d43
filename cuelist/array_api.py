"""The array API standard's namespace: `cuelist`, but for the few places where they disagree."""

import builtins
from functools import wraps
from types import ModuleType
from typing import Any

import cuelist as cl
from cuelist import *  # noqa: F403
from cuelist import __array_api_version__, __array_namespace_info__  # noqa: F401
from cuelist._array.coercion import as_matrix
from cuelist._array.operands import engine_for

__all__ = cl.__all__


def asarray(  # type: ignore[no-redef]
    values: Any, /, dtype: Any = None, *, device: Any = None, copy: builtins.bool | None = None
) -> cl.Matrix:
    """As `cl.asarray`, but a matrix is copied only if it must be."""
    if isinstance(values, cl.Matrix) and not copy:
        is_here = engine_for(None, device) in (None, values.engine)
        if is_here and (dtype is None or values.dtype == dtype):
            return values
    return cl.asarray(values, dtype, device=device, copy=copy)


def clip(x: Any, /, min: Any = None, max: Any = None) -> cl.Matrix:  # type: ignore[no-redef]
    """As `cl.clip`, but always in the type of `x`."""
    return cl.clip(x := as_matrix(x), min, max).astype(x.dtype, copy=False)


def _unsigned(function: Any) -> Any:
    """With uint8 added up as uint64, like the other unsigned types."""

    @wraps(function)
    def total(x: Any, /, *arguments: Any, **options: Any) -> Any:
        if (x := as_matrix(x)).dtype == cl.uint8:
            x = x.astype(cl.uint64)
        return function(x, *arguments, **options)

    return total


for _name in ("sum", "prod", "cumulative_sum", "cumulative_prod"):
    globals()[_name] = _unsigned(getattr(cl, _name))

linalg = ModuleType(f"{__name__}.linalg", cl.linalg.__doc__)
vars(linalg).update({name: getattr(cl.linalg, name) for name in cl.linalg.__all__})
vars(linalg)["trace"] = _unsigned(cl.linalg.trace)
